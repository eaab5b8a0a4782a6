//! OpenAI's Responses API, with nothing stored on the server.

use serde_json::{Value, json};

use super::history::{Entry, content};
use super::{
    Bill, Call, Decoder, Dialect, History, Profile, Reply, arguments_text, call_name, count, items, non_empty, objects,
    schema, take, text,
};
use crate::catalog::Reasoning;
use crate::{Stop, ToolSpec};

/// The API refuses a smaller cap.
pub(super) const LEAST_OUTPUT_CAP: u32 = 16;

pub(crate) struct Responses;

impl Dialect for Responses {
    fn profile(&self) -> Profile {
        Profile {
            cap_names: &["/max_output_tokens"],
            optional: &[
                "/temperature",
                "/reasoning/summary",
                "/reasoning/effort",
                "/include",
                "/reasoning",
                "/prompt_cache_key",
                "/text/format",
                "/stream",
            ],
            schema_parameter: "/text/format",
            ..Profile::default()
        }
    }

    fn route(&self, _model: &str) -> (String, Option<(&'static str, &'static str)>) {
        ("/responses".to_owned(), None)
    }

    fn parameters(&self, call: &Call, output_cap: Option<u32>) -> Value {
        let Call { request, spec, .. } = call;
        // Strict is this API's default, and would make every optional argument required.
        let tools = request.tools.iter().map(|ToolSpec { name, description, parameters }| {
            json!({
                "type": "function", "name": name, "description": description, "parameters": parameters, "strict": false,
            })
        });
        let format = request.schema.map(|wanted| {
            let (schema, strict) = schema::closed(&wanted.schema);
            json!({"type": "json_schema", "name": wanted.name, "schema": schema, "strict": strict})
        });
        let reasons = call.reasoning != Some(Reasoning::None);
        json!({
            "model": call.model,
            "stream": true,
            "store": false,
            "max_output_tokens": output_cap.map(|cap| cap.max(LEAST_OUTPUT_CAP)),
            "temperature": spec.temperature,
            "reasoning": reasons.then(|| json!({"effort": call.effort(), "summary": "auto"})),
            "include": reasons.then_some(["reasoning.encrypted_content"]),
            "prompt_cache_key": Some(request.cache_key).filter(|key| !key.is_empty()),
            "text": {"format": format},
            "tools": non_empty(tools.collect()),
            "instructions": Some(request.system).filter(|system| !system.is_empty()),
        })
    }

    fn history(&self, call: &Call) -> History {
        let mut history = History::new("input");
        for entry in call.entries() {
            match entry {
                Entry::User(text) => history.push(&json!({"role": "user", "content": text})),
                Entry::Raw(list) => history.push_raw(&[list.trim_start_matches('[').trim_end_matches(']')]),
                Entry::Foreign(turn, text) => {
                    if !text.is_empty() {
                        let part = json!({"type": "output_text", "text": text, "annotations": []});
                        history.push(&json!({"type": "message", "role": "assistant", "content": [part]}));
                    }
                    for call in &turn.calls {
                        let (name, arguments) = (call_name(&call.name), arguments_text(&call.arguments));
                        history.push(
                            &json!({"type": "function_call", "call_id": call.id, "name": name, "arguments": arguments}),
                        );
                    }
                }
                Entry::Results { results, .. } => {
                    for result in results {
                        let (id, output) = (&result.call_id, content(result));
                        history.push(&json!({"type": "function_call_output", "call_id": id, "output": output}));
                    }
                }
            }
        }
        history
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(ResponseDecoder::default())
    }
}

#[derive(Default)]
struct ResponseDecoder {
    /// From `response.output_item.done`; earlier copies of an item may be incomplete.
    streamed: Vec<Value>,
    /// The final state of the response.
    response: Value,
}

impl Decoder for ResponseDecoder {
    fn event(&mut self, mut event: Value) {
        match text(&event["type"]) {
            "response.output_item.done" if event["item"].is_object() => self.streamed.push(take(&mut event, "/item")),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.response = take(&mut event, "/response");
            }
            _ => {}
        }
    }

    fn whole(&mut self, body: Value) {
        if body["output"].is_array() || body["usage"].is_object() {
            self.response = body;
        }
    }

    fn bill(&self) -> Option<Bill> {
        let usage = self.response.get("usage").filter(|usage| usage.is_object())?;
        let details = &usage["input_tokens_details"];
        Some(Bill::inclusive(
            count(&usage["input_tokens"]),
            count(&details["cached_tokens"]),
            count(&details["cache_write_tokens"]),
            count(&usage["output_tokens"]),
            count(&usage["output_tokens_details"]["reasoning_tokens"]),
        ))
    }

    fn finish(&mut self, position: usize) -> Option<Reply> {
        let response = Some(&self.response).filter(|response| response.is_object())?;
        let stop = match text(&response["status"]) {
            "failed" | "cancelled" | "queued" | "in_progress" => return None,
            "incomplete" if response["incomplete_details"]["reason"] == "content_filter" => Stop::Refusal,
            "incomplete" => Stop::Length,
            _ => Stop::Complete,
        };
        let mut reply = Reply { stop, ..Reply::default() };
        let listed = objects(take(&mut self.response, "/output"));
        let mut output = if self.streamed.len() < listed.len() { listed } else { std::mem::take(&mut self.streamed) };
        for item in &mut output {
            read_item(item, position, &mut reply);
        }
        // Reasoning is refused without the item that followed it.
        while output.last().is_some_and(|item| item["type"] == "reasoning") {
            output.pop();
        }
        Some(reply.with_blocks(output))
    }
}

fn read_item(item: &mut Value, position: usize, reply: &mut Reply) {
    match text(&item["type"]) {
        "message" => {
            for part in items(&item["content"]) {
                reply.text.extend([text(&part["text"]), text(&part["refusal"])]);
                if part["type"] == "refusal" {
                    (reply.stop, reply.refusal) = (Stop::Refusal, text(&part["refusal"]).to_owned());
                }
            }
        }
        "reasoning" => {
            let shown = if items(&item["content"]).is_empty() { &item["summary"] } else { &item["content"] };
            items(shown).iter().for_each(|part| reply.add_reasoning(text(&part["text"])));
        }
        // Only other programs offer tools that take plain text.
        "custom_tool_call" => {
            reply.add_call(position, &item["call_id"], &item["name"], &json!({"command": item["input"]}));
        }
        "function_call" => {
            item["call_id"] = reply.add_call(position, &item["call_id"], &item["name"], &item["arguments"]).into();
            if let Some(call) = reply.calls.last() {
                item["name"] = call_name(&call.name).into();
                item["arguments"] = arguments_text(&call.arguments).into();
            }
        }
        _ => {}
    }
}
