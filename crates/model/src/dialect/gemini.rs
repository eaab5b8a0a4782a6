//! Google's generateContent API.

use serde_json::{Value, json};

use super::history::{Entry, content};
use super::{
    Api, Bill, Call, Decoder, Dialect, History, INVENTED_ID, Profile, Reply, append, arguments_object, call_name,
    count, non_empty, objects, take, text, thinking_budget,
};
use crate::catalog::Reasoning;
use crate::{Stop, ToolResult, Turn};

/// Google's documented stand-in for the signature of a call that Gemini did not make.
const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";

pub(crate) struct Gemini;

impl Dialect for Gemini {
    fn profile(&self) -> Profile {
        Profile {
            api: Api::Gemini,
            cap_names: &["/generationConfig/maxOutputTokens"],
            optional: &[
                "/generationConfig/temperature",
                "/generationConfig/thinkingConfig/thinkingLevel",
                "/generationConfig/thinkingConfig/thinkingBudget",
                "/generationConfig/thinkingConfig",
                "/generationConfig/responseJsonSchema",
                "/generationConfig/responseMimeType",
            ],
            schema_parameter: "/generationConfig/responseJsonSchema",
            ..Profile::default()
        }
    }

    fn route(&self, model: &str) -> (String, Option<(&'static str, &'static str)>) {
        (format!("/models/{}:streamGenerateContent", model.trim_start_matches("models/")), Some(("alt", "sse")))
    }

    fn parameters(&self, call: &Call, output_cap: Option<u32>) -> Value {
        let Call { request, spec, .. } = call;
        let functions = request.tools.iter().map(
            |tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}),
        );
        let effort = spec.effort.as_deref();
        let thinking = match call.reasoning.unwrap_or_default() {
            Reasoning::Adaptive | Reasoning::OnRequest => json!({"includeThoughts": true, "thinkingLevel": effort}),
            Reasoning::Budget => json!({"includeThoughts": true, "thinkingBudget": effort.map(thinking_budget)}),
            Reasoning::None => Value::Null,
        };
        json!({
            "continuationToken": call.continuation,
            "generationConfig": {
                "maxOutputTokens": output_cap,
                "temperature": spec.temperature,
                "thinkingConfig": thinking,
                "responseMimeType": request.schema.map(|_| "application/json"),
                "responseJsonSchema": request.schema.map(|wanted| &wanted.schema),
            },
            "tools": non_empty(functions.collect()).map(|functions| json!([{"functionDeclarations": functions}])),
            "systemInstruction": (!request.system.is_empty()).then(|| json!({"parts": [{"text": request.system}]})),
        })
    }

    fn history(&self, call: &Call) -> History {
        let mut history = History::new("contents");
        for entry in call.entries() {
            match entry {
                Entry::User(text) => history.push(&json!({"role": "user", "parts": [{"text": text}]})),
                Entry::Raw(parts) => history.push_raw(&[r#"{"role":"model","parts":"#, parts, "}"]),
                Entry::Foreign(turn, text) => history.push(&rebuilt(turn, text)),
                Entry::Results { results: [], .. } => {}
                Entry::Results { results, after_raw } => {
                    let parts: Vec<Value> = results.iter().map(|result| result_part(result, after_raw)).collect();
                    history.push(&json!({"role": "user", "parts": parts}));
                }
            }
        }
        history
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(ContentDecoder::default())
    }
}

fn rebuilt(turn: &Turn, text: &str) -> Value {
    let calls = turn.calls.iter().map(|call| {
        let function = json!({"name": call_name(&call.name), "args": arguments_object(&call.arguments)});
        json!({"functionCall": function, "thoughtSignature": FOREIGN_SIGNATURE})
    });
    let parts: Vec<Value> = (!text.is_empty()).then(|| json!({"text": text})).into_iter().chain(calls).collect();
    json!({"role": "model", "parts": parts})
}

fn result_part(result: &ToolResult, after_raw: bool) -> Value {
    let field = if result.is_error { "error" } else { "output" };
    let mut response = json!({"name": call_name(&result.name), "response": {field: content(result)}});
    if after_raw && !result.call_id.starts_with(INVENTED_ID) {
        response["id"] = result.call_id.as_str().into();
    }
    json!({"functionResponse": response})
}

#[derive(Default)]
struct ContentDecoder {
    parts: Vec<Value>,
    usage: Value,
    finish_reason: Option<String>,
    continuation: Option<String>,
}

/// Text with no signature. Only such parts may be joined or dropped: a signature stays on the part it came with.
fn is_bare_text(part: &Value) -> bool {
    part["text"].is_string()
        && part.as_object().into_iter().flatten().all(|(field, _)| field == "text" || field == "thought")
}

impl Decoder for ContentDecoder {
    fn event(&mut self, mut event: Value) {
        if event["usageMetadata"]["promptTokenCount"].is_number() {
            self.usage = take(&mut event, "/usageMetadata");
        }
        if let Some(token) = event["candidates"][0]["continuationToken"].as_str() {
            self.continuation = Some(token.to_owned());
        }
        let reason = event["candidates"][0]["finishReason"].as_str();
        if let Some(reason) = reason.or(event["promptFeedback"]["blockReason"].as_str().map(|_| "SAFETY")) {
            self.finish_reason = Some(reason.to_owned());
        }
        let mut parts = objects(take(&mut event, "/candidates/0/content/parts")).into_iter().peekable();
        // Only the first part of an event can go on with the last part of the one before.
        if let Some(last) = self.parts.last_mut().filter(|last| is_bare_text(last))
            && let Some(more) = parts.next_if(|part| is_bare_text(part) && part["thought"] == last["thought"])
        {
            append(&mut last["text"], text(&more["text"]));
        }
        self.parts.extend(parts.filter(|part| !is_bare_text(part) || part["text"] != ""));
    }

    fn whole(&mut self, body: Value) {
        // Without server-sent events, the stream is one array.
        let events = if body.is_array() { objects(body) } else { vec![body] };
        events.into_iter().for_each(|event| self.event(event));
        if !self.parts.is_empty() {
            self.finish_reason.get_or_insert_default();
        }
    }

    fn go_on_from(&mut self, paused: &Reply) {
        self.parts = serde_json::from_str(&paused.raw).unwrap_or_default();
    }

    fn bill(&self) -> Option<Bill> {
        let field = |name| count(&self.usage[name]);
        let prompt = field("promptTokenCount").saturating_add(field("toolUsePromptTokenCount"));
        let thoughts = field("thoughtsTokenCount");
        let output = field("candidatesTokenCount").saturating_add(thoughts);
        self.usage.is_object().then(|| Bill::inclusive(prompt, field("cachedContentTokenCount"), 0, output, thoughts))
    }

    fn finish(&mut self, position: usize) -> Option<Reply> {
        let reason = self.finish_reason.take()?;
        let stop = match reason.as_str() {
            "MAX_TOKENS" | "CONTINUATION" => Stop::Length,
            "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "MODEL_ARMOR" => Stop::Refusal,
            "LANGUAGE" | "ESCALATION" | "PUP_LIMITED_DISABLED" => Stop::Refusal,
            // The server kept the call to itself, so there is nothing to answer: only another try helps.
            "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL" if self.parts.is_empty() => {
                return None;
            }
            _ => Stop::Complete,
        };
        let continuation = self.continuation.take().filter(|_| reason == "CONTINUATION");
        let mut reply = Reply { stop, continuation, refusal: reason, ..Reply::default() };
        for part in &mut self.parts {
            if let Some(call) = part.get_mut("functionCall").filter(|call| call.is_object()) {
                reply.add_call(position, &call["id"], &call["name"], &call["args"]);
                if !call["args"].is_null() && !call["args"].is_object() {
                    call["args"] = json!({});
                }
            } else if part["thought"] == true {
                reply.add_reasoning(text(&part["text"]));
            } else {
                reply.text.push_str(text(&part["text"]));
            }
        }
        Some(reply.with_blocks(std::mem::take(&mut self.parts)))
    }
}
