//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::history::{Entry, content};
use super::{
    Api, Bill, Call, Decoder, Dialect, History, Profile, Reply, append, arguments_object, call_name, count, non_empty,
    objects, schema, take, text, thinking_budget,
};
use crate::catalog::Reasoning;
use crate::{Stop, ToolResult, Turn, Usage};

pub(super) const LEAST_THINKING_BUDGET: u32 = 1024;
pub(super) const VERTEX_VERSION: &str = "vertex-2023-10-16";

pub(crate) struct Anthropic {
    /// Vertex takes the model in the path, and the version in the body.
    on_vertex: bool,
}

impl Anthropic {
    pub const DIRECT: Anthropic = Anthropic { on_vertex: false };
    pub const VERTEX: Anthropic = Anthropic { on_vertex: true };
}

impl Dialect for Anthropic {
    fn profile(&self) -> Profile {
        Profile {
            api: Api::Anthropic,
            headers: &[("anthropic-version", "2023-06-01")],
            cap_names: &["/max_tokens"],
            optional: &[
                "/temperature",
                "/output_config/effort",
                "/output_config/format",
                "/thinking/display",
                "/thinking",
            ],
            schema_parameter: "/output_config/format",
            marks_cache: true,
            needs_cap: true,
            ..Profile::default()
        }
    }

    fn route(&self, model: &str) -> (String, Option<(&'static str, &'static str)>) {
        (if self.on_vertex { format!("/models/{model}:streamRawPredict") } else { "/messages".to_owned() }, None)
    }

    fn parameters(&self, call: &Call, output_cap: Option<u32>) -> Value {
        let Call { request, spec, .. } = call;
        let tools = request
            .tools
            .iter()
            .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
        let system = (!request.system.trim().is_empty()).then(|| marked(call, 0, vec![text_block(request.system)]));
        let format =
            request.schema.map(|wanted| json!({"type": "json_schema", "schema": schema::closed(&wanted.schema).0}));
        let effort = spec.effort.as_deref();
        let (thinking, effort) = match call.reasoning.unwrap_or_default() {
            _ if effort == Some("none") => (None, None),
            Reasoning::None => (None, None),
            Reasoning::Adaptive | Reasoning::OnRequest => {
                (Some(json!({"type": "adaptive", "display": "summarized"})), effort)
            }
            Reasoning::Budget => {
                let budget = thinking_budget(effort.unwrap_or("medium")).min(output_cap.unwrap_or(u32::MAX) / 2);
                ((budget >= LEAST_THINKING_BUDGET).then(|| json!({"type": "enabled", "budget_tokens": budget})), None)
            }
        };
        json!({
            "model": (!self.on_vertex).then_some(call.model),
            "anthropic_version": self.on_vertex.then_some(VERTEX_VERSION),
            "stream": true,
            "max_tokens": output_cap,
            "temperature": spec.temperature,
            "thinking": thinking,
            "output_config": {"effort": effort, "format": format},
            "tools": non_empty(tools.collect()),
            "system": system,
        })
    }

    fn history(&self, call: &Call) -> History {
        let mut history = History::new("messages");
        for (index, entry) in call.entries().enumerate() {
            // Always blocks, and never merged, so that a message is the same with and without what follows it.
            let user = |blocks| json!({"role": "user", "content": marked(call, index + 1, blocks)});
            match entry {
                Entry::User(text) => history.push(&user(vec![text_block(text)])),
                Entry::Raw(blocks) => history.push_raw(&[r#"{"role":"assistant","content":"#, blocks, "}"]),
                Entry::Foreign(turn, text) => history.push(&rebuilt(turn, text)),
                Entry::Results { results: [], .. } => {}
                Entry::Results { results, after_raw } => {
                    history.push(&user(results.iter().map(|result| result_block(result, after_raw)).collect()));
                }
            }
        }
        history
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(MessageDecoder::default())
    }
}

/// Puts a cache marker on the last block, if the prefix of `messages` messages is to be cached.
fn marked(call: &Call, messages: usize, mut blocks: Vec<Value>) -> Vec<Value> {
    if let Some(last) = blocks.last_mut().filter(|_| call.markers.contains(&messages)) {
        last["cache_control"] =
            if call.hour_cache { json!({"type": "ephemeral", "ttl": "1h"}) } else { json!({"type": "ephemeral"}) };
    }
    blocks
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn rebuilt(turn: &Turn, text: &str) -> Value {
    let calls = turn.calls.iter().map(|call| {
        let input = arguments_object(&call.arguments);
        json!({"type": "tool_use", "id": plain_id(&call.id), "name": call_name(&call.name), "input": input})
    });
    let blocks: Vec<Value> = (!text.is_empty()).then(|| text_block(text)).into_iter().chain(calls).collect();
    json!({"role": "assistant", "content": blocks})
}

fn result_block(result: &ToolResult, after_raw: bool) -> Value {
    let id = if after_raw { result.call_id.clone() } else { plain_id(&result.call_id) };
    let mut block = json!({"type": "tool_result", "tool_use_id": id, "content": content(result)});
    if result.is_error {
        block["is_error"] = true.into();
    }
    block
}

/// Other providers' ids may hold characters that this one refuses.
fn plain_id(id: &str) -> String {
    id.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

#[derive(Default)]
struct MessageDecoder {
    blocks: BTreeMap<u64, Block>,
    usage: Map<String, Value>,
    stop_reason: Option<String>,
    stop_details: Value,
}

struct Block {
    fields: Value,
    input_json: String,
}

impl MessageDecoder {
    fn add_message(&mut self, mut message: Value) {
        for (index, fields) in (0..).zip(objects(take(&mut message, "/content"))) {
            self.blocks.insert(index, Block { fields, input_json: String::new() });
        }
        self.add_usage(take(&mut message, "/usage"));
    }

    /// Counts are running totals, and an event may repeat only some of them.
    fn add_usage(&mut self, usage: Value) {
        let Value::Object(usage) = usage else { return };
        self.usage.extend(usage.into_iter().filter(|(_, value)| !value.is_null() && *value != 0));
    }

    fn add_delta(&mut self, index: Option<u64>, delta: &Value) {
        let index = index.or(self.blocks.keys().next_back().copied()).unwrap_or(0);
        let Some(block) = self.blocks.get_mut(&index) else { return };
        block.input_json.push_str(text(&delta["partial_json"]));
        for field in ["text", "thinking", "signature"] {
            if let Some(more) = delta[field].as_str() {
                append(&mut block.fields[field], more);
            }
        }
    }
}

impl Decoder for MessageDecoder {
    fn event(&mut self, mut event: Value) {
        let index = event["index"].as_u64();
        match text(&event["type"]) {
            "message_start" => self.add_message(take(&mut event, "/message")),
            "content_block_start" if event["content_block"].is_object() => {
                let block = Block { fields: take(&mut event, "/content_block"), input_json: String::new() };
                self.blocks.insert(index.unwrap_or(self.blocks.len() as u64), block);
            }
            "content_block_delta" => self.add_delta(index, &event["delta"]),
            "message_delta" => {
                self.stop_reason =
                    event["delta"]["stop_reason"].as_str().map(str::to_owned).or(self.stop_reason.take());
                self.stop_details = take(&mut event, "/delta/stop_details");
                self.add_usage(take(&mut event, "/usage"));
            }
            "message_stop" => drop(self.stop_reason.get_or_insert_default()),
            _ => {}
        }
    }

    fn whole(&mut self, body: Value) {
        self.stop_reason = body["content"].is_array().then(|| text(&body["stop_reason"]).to_owned());
        self.stop_details = body["stop_details"].clone();
        self.add_message(body);
    }

    fn bill(&self) -> Option<Bill> {
        let field = |name| self.usage.get(name).unwrap_or(&Value::Null);
        let usage = Usage {
            input_tokens: count(field("input_tokens")),
            cache_read_tokens: count(field("cache_read_input_tokens")),
            cache_write_tokens: count(field("cache_creation_input_tokens")),
            output_tokens: count(field("output_tokens")),
            reasoning_tokens: count(&field("output_tokens_details")["thinking_tokens"]),
            cost_usd: None,
        };
        let hour_writes = field("cache_creation")["ephemeral_1h_input_tokens"].as_u64();
        (usage != Usage::default()).then_some(Bill { usage, hour_writes })
    }

    fn finish(&mut self, position: usize) -> Option<Reply> {
        let stop = match self.stop_reason.as_deref()? {
            "max_tokens" | "model_context_window_exceeded" => Stop::Length,
            "refusal" => Stop::Refusal,
            "schema_enforcement_failed" => return None,
            _ => Stop::Complete,
        };
        let refusal = ["category", "explanation"].map(|field| text(&self.stop_details[field])).join(" ");
        let mut reply = Reply { stop, refusal, ..Reply::default() };
        let mut blocks = Vec::new();
        for Block { mut fields, input_json } in std::mem::take(&mut self.blocks).into_values() {
            let streamed = (!input_json.is_empty()).then(|| Value::String(input_json));
            match text(&fields["type"]) {
                "text" if text(&fields["text"]).is_empty() => continue,
                "text" => reply.text.push_str(text(&fields["text"])),
                "thinking" => reply.add_reasoning(text(&fields["thinking"])),
                "tool_use" => {
                    let arguments = streamed.as_ref().unwrap_or(&fields["input"]);
                    fields["id"] = reply.add_call(position, &fields["id"], &fields["name"], arguments).into();
                    fields["name"] = call_name(text(&fields["name"])).into();
                    if !fields["input"].is_object() {
                        fields["input"] = json!({});
                    }
                }
                _ => {}
            }
            if let Some(input) = streamed {
                fields["input"] = arguments_object(text(&input));
            }
            blocks.push(fields);
        }
        // A turn may not end in thinking, which is also the one place where a block can lack its signature.
        while blocks.last().is_some_and(|block| text(&block["type"]).ends_with("thinking")) {
            blocks.pop();
        }
        if reply.calls.is_empty() && reply.text.trim().is_empty() {
            blocks.clear();
        }
        Some(reply.with_blocks(blocks))
    }
}
