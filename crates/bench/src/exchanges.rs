//! Replies recorded from the real providers: each must decode, and go back unchanged in the next request.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, bail, ensure};
use offshoot_model::{Budget, Message, Meter, Model, ModelError, ModelSpec, Purse, Request, ToolResult, Turn};
use offshoot_testkit::{HttpReply, Server, read_json_lines};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Context, Report};

/// Each file of recordings, with a model that speaks its dialect.
const FILES: [(&str, &str); 4] = [
    ("anthropic_messages", "anthropic/m"),
    ("openai_responses", "openai/m"),
    ("openai_chat", "chat/m"),
    ("gemini", "gemini/m"),
];

#[derive(Deserialize)]
struct Exchange {
    request: Value,
    status: u16,
    response_kind: String,
    response: Value,
}

impl Exchange {
    fn events(&self) -> Vec<Value> {
        let lines = self.response.as_str().unwrap_or_default().lines();
        lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()).collect()
    }

    /// The feature that it relies on, if that is one which is never asked for.
    fn unused_feature(&self) -> Option<&'static str> {
        if self.request["background"] == true {
            Some("background mode")
        } else if !self.request["context_management"].is_null() {
            Some("compaction on the server")
        } else if self.request["tools"][0]["type"] == "mcp" {
            Some("hosted MCP tools")
        } else if self.response_kind == "text" {
            Some("not recorded as JSON or events")
        } else {
            None
        }
    }

    /// The assistant's turn, where the recording holds it whole.
    fn whole_turn(&self, name: &str) -> Option<Value> {
        let done = self.events().into_iter().filter(|event| event["type"] == "response.output_item.done");
        match (name, &*self.response_kind) {
            ("openai/m", "sse") => Some(done.map(|event| event["item"].clone()).collect()),
            (_, "sse") => None,
            ("openai/m", _) => Some(self.response["output"].clone()),
            ("anthropic/m", _) => Some(self.response["content"].clone()),
            ("gemini/m", _) => Some(self.response["candidates"][0]["content"]["parts"].clone()),
            _ => Some(chat_turn(&self.response["choices"][0]["message"])),
        }
    }
}

fn chat_turn(message: &Value) -> Value {
    json!([message["content"], message["tool_calls"], message["refusal"]])
}

/// The assistant's turn in the request that followed it.
fn echoed_turn(name: &str, body: &Value) -> Value {
    match name {
        "chat/m" => chat_turn(&body["messages"][2]),
        "anthropic/m" => body["messages"][1]["content"].clone(),
        "gemini/m" => body["contents"][1]["parts"].clone(),
        _ => {
            let is_theirs = |item: &&Value| item["role"] != "user" && item["type"] != "function_call_output";
            body["input"].as_array().into_iter().flatten().filter(is_theirs).cloned().collect()
        }
    }
}

/// Every string under one of these names, joined in order by name. A stream and its turn must agree on them.
fn strings(value: &Value, found: &mut BTreeMap<String, String>) {
    const NAMES: [&str; 8] =
        ["text", "content", "thinking", "signature", "thoughtSignature", "data", "name", "arguments"];
    match value {
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match field.as_str() {
                    Some(text) if NAMES.contains(&&**name) && !text.is_empty() => {
                        found.entry(name.clone()).or_default().push_str(text);
                    }
                    // Arguments arrive as text and go back parsed; citations annotate tools that are never offered.
                    _ if matches!(&**name, "input" | "citation" | "citations") => {}
                    _ => strings(field, found),
                }
            }
        }
        _ => {}
    }
}

fn stream_matches(exchange: &Exchange, name: &str, body: &Value) -> bool {
    let places = ["/content_block", "/delta", "/choices/0/delta", "/candidates/0/content/parts"];
    let (mut sent, mut echoed) = (BTreeMap::new(), BTreeMap::new());
    for event in exchange.events() {
        places.iter().filter_map(|place| event.pointer(place)).for_each(|piece| strings(piece, &mut sent));
    }
    strings(&if name == "chat/m" { body["messages"][2].clone() } else { echoed_turn(name, body) }, &mut echoed);
    sent == echoed
}

/// Asks, and then sends the request that follows the answer. Also says whether the client had anything to remark.
fn converse(name: &str, server: &Server) -> Result<(Turn, bool), ModelError> {
    let spec = ModelSpec { base_url: Some(server.url()), ..ModelSpec::named(name) };
    let model = Model::connect_in(&spec, &|name| (name == "OFFSHOOT_RETRY_SECONDS").then(|| "0.001".into()))?;
    let remarked = AtomicBool::new(false);
    let meter = Meter {
        budget: &Budget::new(None, 0.0, 0.0),
        purse: Purse::Attempts,
        on_charge: &|_| {},
        on_estimate: &|_| {},
        on_notice: &|_| remarked.store(true, Relaxed),
    };
    let send =
        |messages: &[Message]| model.complete(&Request { system: "Be brief.", messages, ..Request::default() }, &meter);
    let turn = send(&[Message::User("Hello")])?;
    let results: Vec<_> = (turn.calls.iter().cloned())
        .map(|call| ToolResult { call_id: call.id, name: call.name, content: String::new(), is_error: false })
        .collect();
    let answer = if results.is_empty() { Message::User("Go on") } else { Message::ToolResults(&results) };
    send(&[Message::User("Hello"), Message::Assistant(&turn), answer])?;
    Ok((turn, remarked.load(Relaxed)))
}

fn check(exchange: &Exchange, name: &str) -> Result<&'static str> {
    let body = exchange.response.as_str().map_or_else(|| exchange.response.to_string(), str::to_owned);
    let reply = HttpReply::new(exchange.status).body(body);
    let server = Server::start(move |_| reply.clone());
    let blocked = &exchange.response["candidates"][0]["finishReason"];
    let complaint = exchange.response["error"]["message"].as_str().or(blocked.as_str().filter(|it| *it == "SAFETY"));
    let (turn, remarked) = match (converse(name, &server), complaint) {
        (Err(error), Some(said)) if error.to_string().contains(said.trim_end_matches('.')) => {
            return Ok("an error, reported in its own words");
        }
        (outcome, _) => outcome?,
    };
    let has_usage = turn.usage.prompt_tokens() > 0 || exchange.response["usage"]["total_tokens"] == 0;
    ensure!(has_usage && !remarked, "usage was not read: {:?}", turn.usage);
    let body = &server.prompts()[1].body;
    // As text, since equal values may still differ in the order of their fields.
    let echoed = echoed_turn(name, body).to_string();
    match exchange.whole_turn(name) {
        _ if turn.raw.is_empty() && turn.text.is_empty() && turn.calls.is_empty() => {
            Ok("an empty turn, sent as a placeholder")
        }
        Some(sent) if sent.to_string().as_bytes() == echoed.as_bytes() => Ok("sent back unchanged"),
        None if stream_matches(exchange, name, body) => Ok("sent back unchanged"),
        _ => bail!("changed: {echoed:.400}"),
    }
}

pub fn run(context: &Context, report: &mut Report) -> Result<()> {
    let (mut passed, mut failed) = (0, 0);
    for (file, name) in FILES {
        let exchanges: Vec<Exchange> = read_json_lines(&context.data()?.join(format!("exchanges/{file}.jsonl.gz")))?;
        let mut tally: BTreeMap<String, usize> = BTreeMap::new();
        report.heading(format!("{file}: {} exchanges", exchanges.len()));
        for (line, exchange) in (1..).zip(&exchanges) {
            let outcome = match (check(exchange, name), exchange.unused_feature()) {
                (Ok(outcome), _) => {
                    passed += 1;
                    outcome.to_owned()
                }
                (Err(_), Some(feature)) => format!("left out: {feature}"),
                (Err(failure), None) => {
                    failed += 1;
                    report.note(format!("line {line}: {failure}"));
                    "failed".to_owned()
                }
            };
            *tally.entry(outcome).or_default() += 1;
        }
        tally.iter().for_each(|(outcome, count)| report.figure(outcome, count));
    }
    report.heading("all");
    report.all_of("Exchanges that pass, of those not left out", passed, passed + failed);
    Ok(())
}
