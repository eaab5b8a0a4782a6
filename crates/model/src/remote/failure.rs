//! Sorts what went wrong with a try by what to do about it.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

/// In lower case, from Anthropic, OpenAI, Gemini, vLLM, llama.cpp, Ollama, LM Studio, TGI, Bedrock and others.
const CONTEXT_FULL: &[&str] = &[
    "context_length",
    "context length",
    "context window",
    "context_window",
    "context limit",
    "context size",
    "context_size",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum number of tokens",
    "maximum prompt length",
    "maximum model length",
    "model token limit",
    "reduce the length",
    "request_too_large",
    "`inputs` tokens +",
];
const QUOTA_SPENT: &[&str] = &[
    "insufficient_quota",
    "credit_balance",
    "credit balance",
    "spend_limit",
    "usage limits",
    "insufficient credits",
    "insufficient balance",
    "billing_",
    "perday",
];
const NO_TOOLS: &[&str] = &[
    "not support tool",
    "n't support tool",
    "not support function",
    "tools are not supported",
    "tools is not supported",
    "tools not supported",
    "tool use is not supported",
    "tool calling is not supported",
    "function calling is not",
    "that support tool use",
    "--enable-auto-tool-choice",
    "--jinja",
    "unsupported parameter: 'tools'",
    "unsupported param: tools",
    "argument supplied: tools",
];
/// Together with one of [`TOO_LARGE`], in an error that nothing else explains, these mean a full context.
const INPUT: &[&str] = &["input", "prompt", "context", "token", "conversation", "request body", "payload"];
const TOO_LARGE: &[&str] = &["length", "too long", "too large", "too many", "exceed", "longer than", "overflow"];
/// One prompt or reply was declined on grounds of policy.
const DECLINED: &[&str] = &[
    "_policy",
    "content policy",
    "management policy",
    "usage polic",
    "policy violation",
    "content_filter",
    "content filter",
    "flagged",
    "moderation",
    "guardrail",
    "safety",
    "inappropriate",
];
/// With one of [`MODELS_OUTPUT`], the server could not make sense of what its own model wrote.
const UNPARSABLE: &[&str] =
    &["parse", "parsing", "_failed", "failed_", "failed to call", "validation failed", "malformed"];
const MODELS_OUTPUT: &[&str] =
    &["tool call", "tool_call", "tool_use", "function", "generat", "output", "json_validate"];
/// A 403 with one of these is about the key or the account, and so about every request.
const ABOUT_ACCESS: &[&str] =
    &["key", "token", "authoriz", "authent", "credential", "permission", "access to", "account", "region"];
const BAD_KEY: &[&str] = &["authentication_error", "invalid_api_key", "api key not valid", "permission_error"];
const BUSY: &[&str] = &["overloaded", "rate_limit", "rate limit", "slow_down", "resource_exhausted"];
const LONGEST_MESSAGE: usize = 600;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// Rate limits and overload, which pass.
    Busy,
    /// Any other fault of the server.
    Server,
    /// A reply that was cut, stalled or unreadable, and may have been billed.
    Broken,
    Unreachable,
    ContextFull,
    NoTools,
    QuotaSpent,
    BadKey,
    NotFound,
    /// The server could not parse its own model's reply. Another draw may do better.
    Unparsable,
    /// Declined on grounds of policy.
    Refused,
    /// The server objects to the request.
    Rejected,
}

#[derive(Debug)]
pub(super) struct Failure {
    pub cause: Cause,
    pub message: String,
    /// The message with the error's type, code and parameter, in lower case.
    pub clues: String,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Failure {
        Failure { cause, message: message.into(), clues: String::new(), retry_after: None }
    }

    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Failure {
        let parsed: Value = serde_json::from_str(body).unwrap_or_else(|_| body.into());
        let parsed = parsed.get(0).unwrap_or(&parsed);
        let mut failure = Failure::from_error(Some(status), error_in(parsed).unwrap_or(parsed));
        failure.message = format!("HTTP {status}: {}", failure.message);
        failure.retry_after = retry_after(headers).or(failure.retry_after);
        match (headers.get("x-should-retry").map(|value| value.as_bytes()), failure.cause) {
            // Credit that is only held by requests in flight comes back.
            (_, Cause::QuotaSpent) if status == 402 && failure.retry_after.is_some() => failure.cause = Cause::Busy,
            (Some(b"true"), Cause::Rejected) => failure.cause = Cause::Server,
            (Some(b"false"), Cause::Server | Cause::Busy) => failure.cause = Cause::Rejected,
            _ => {}
        }
        failure
    }

    /// The error that an event or body holds, although its status was 200.
    pub fn within(event: &Value) -> Option<Failure> {
        let error = error_in(event)?;
        let status =
            error["code"].as_u64().and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code));
        let mut failure = Failure::from_error(status, error);
        if failure.cause == Cause::Server {
            failure.cause = Cause::Broken;
        }
        Some(failure)
    }

    fn from_error(status: Option<u16>, error: &Value) -> Failure {
        let said = error.as_str().or(error["message"].as_str()).map_or_else(|| error.to_string(), str::to_owned);
        // A gateway passes on the provider's own words here.
        let said = [said.as_str(), error["metadata"]["raw"].as_str().unwrap_or_default()].join(" ");
        let labels = ["type", "code", "param", "status"].map(|field| error[field].as_str().unwrap_or_default());
        let details = crate::json::items(&error["details"]);
        let quotas = details.iter().filter_map(|detail| detail["violations"][0]["quotaId"].as_str());
        let clues =
            [said.as_str()].into_iter().chain(labels).chain(quotas).collect::<Vec<_>>().join(" ").to_lowercase();
        let retry_after =
            details.iter().find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?, 1.0));
        Failure { cause: cause(status, &clues), message: one_line(&said), clues, retry_after }
    }

    /// Whether the words speak of too large an input, in none of the known phrases.
    pub fn hints_at_size(&self) -> bool {
        let is_unexplained = matches!(self.cause, Cause::Rejected | Cause::Server | Cause::Broken);
        is_unexplained
            && self.mentions(INPUT)
            && self.mentions(TOO_LARGE)
            && !self.mentions(&["deadline", "timeout", "timed out", "quota"])
    }

    /// Whether it is a 403 that does not speak of the key or the account.
    pub fn is_bare_denial(&self) -> bool {
        self.message.starts_with("HTTP 403") && !self.mentions(ABOUT_ACCESS)
    }

    pub fn mentions(&self, phrases: &[&str]) -> bool {
        mentions(&self.clues, phrases)
    }
}

fn mentions(clues: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| clues.contains(phrase))
}

fn error_in(value: &Value) -> Option<&Value> {
    let places = [&value["error"], &value["response"]["error"], &value["choices"][0]["error"]];
    // MiniMax reports success in the same place, with the code 0.
    if value["base_resp"]["status_code"].as_u64().is_some_and(|code| code != 0) {
        return Some(&value["base_resp"]["status_msg"]);
    }
    let says_something = |error: &&Value| match error {
        Value::Object(fields) => !fields.is_empty(),
        _ => error.as_str().is_some_and(|text| !text.is_empty()),
    };
    let nested = places.into_iter().find(says_something);
    nested.or((value["type"] == "error" || value["object"] == "error").then_some(value))
}

fn cause(status: Option<u16>, clues: &str) -> Cause {
    match status {
        Some(402) if mentions(clues, &["in-flight", "in_flight", "in flight"]) => Cause::Busy,
        _ if mentions(clues, QUOTA_SPENT) => Cause::QuotaSpent,
        // One request above a limit on tokens a minute never passes, however long it waits.
        Some(429) if clues.starts_with("request too large") => Cause::ContextFull,
        Some(429 | 503 | 529) => Cause::Busy,
        _ if mentions(clues, CONTEXT_FULL) => Cause::ContextFull,
        _ if mentions(clues, NO_TOOLS) => Cause::NoTools,
        None | Some(400 | 403 | 422 | 451) if mentions(clues, DECLINED) => Cause::Refused,
        // An error that points into the request is not about the reply.
        _ if mentions(clues, UNPARSABLE) && mentions(clues, MODELS_OUTPUT) && !clues.contains("messages") => {
            Cause::Unparsable
        }
        // A chat template's complaint comes with whatever status the server gives to an exception.
        Some(404 | 500) if mentions(clues, &["must alternate", "role not supported", "tool call id"]) => {
            Cause::Rejected
        }
        _ if mentions(clues, BAD_KEY) => Cause::BadKey,
        Some(403) if mentions(clues, &["blocked", "violat", "prompt", "input"]) && !mentions(clues, ABOUT_ACCESS) => {
            Cause::Refused
        }
        Some(401 | 403) => Cause::BadKey,
        Some(402) => Cause::QuotaSpent,
        Some(404 | 405) => Cause::NotFound,
        Some(413) => Cause::ContextFull,
        None | Some(500..) if mentions(clues, BUSY) => Cause::Busy,
        None if mentions(clues, &["invalid_request", "invalid_prompt"]) => Cause::Rejected,
        None | Some(408 | 409 | 500..) => Cause::Server,
        Some(_) => Cause::Rejected,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    header("retry-after-ms").and_then(|text| seconds(text, 1e-3)).or_else(|| {
        let text = header("retry-after")?;
        seconds(text, 1.0).or_else(|| {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            date.duration_since(jiff::Timestamp::now()).try_into().ok()
        })
    })
}

fn seconds(text: &str, unit: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? * unit).ok()
}

/// A server's words, fit for a terminal. They are cut between words, so that no key survives in part, unmasked.
fn one_line(text: &str) -> String {
    let mut room = LONGEST_MESSAGE;
    let words =
        text.split(|letter: char| letter.is_whitespace() || letter.is_control()).filter(|word| !word.is_empty());
    let fits = |word: &&str| room.checked_sub(word.len() + 1).inspect(|left| room = *left).is_some();
    words.take_while(fits).collect::<Vec<_>>().join(" ")
}
