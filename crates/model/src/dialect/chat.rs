//! OpenAI's Chat Completions, as the many servers that imitate it speak it.

use serde_json::{Map, Value, json};

use super::history::{Entry, content};
use super::{
    Bill, Call, Decoder, Dialect, History, Profile, Reply, append, arguments_text, call_name, count, items, non_empty,
    objects, schema, take, text,
};
use crate::{Stop, ToolCall};

pub(crate) struct Chat {
    openrouter: bool,
}

impl Chat {
    pub const PLAIN: Chat = Chat { openrouter: false };
    pub const OPENROUTER: Chat = Chat { openrouter: true };
}

impl Dialect for Chat {
    fn profile(&self) -> Profile {
        Profile {
            cap_names: &["/max_tokens", "/max_completion_tokens"],
            optional: &[
                "/temperature",
                "/seed",
                "/stream_options",
                "/reasoning_effort",
                "/reasoning",
                "/prompt_cache_key",
                "/cache_control",
                "/response_format",
                "/stream",
            ],
            schema_parameter: "/response_format",
            reshapes: true,
            ..Profile::default()
        }
    }

    fn route(&self, _model: &str) -> (String, Option<(&'static str, &'static str)>) {
        ("/chat/completions".to_owned(), None)
    }

    fn parameters(&self, call: &Call, output_cap: Option<u32>) -> Value {
        let Call { request, spec, .. } = call;
        let tools = request.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        let format = request.schema.map(|wanted| {
            let (schema, strict) = schema::closed(&wanted.schema);
            json!({"type": "json_schema", "json_schema": {"name": wanted.name, "schema": schema, "strict": strict}})
        });
        let mut parameters = json!({
            "model": call.model,
            "stream": true,
            "stream_options": {"include_usage": true},
            "max_tokens": output_cap,
            "temperature": spec.temperature,
            "seed": request.seed.map(|seed| seed % i32::MAX as u64),
            "response_format": format,
            "tools": non_empty(tools),
        });
        if self.openrouter {
            parameters["reasoning"] = json!({"effort": call.effort()});
            parameters["prompt_cache_key"] = json!(Some(request.cache_key).filter(|key| !key.is_empty()));
            if call.model.starts_with("anthropic/") {
                parameters["cache_control"] = json!({"type": "ephemeral"});
            }
        } else {
            parameters["reasoning_effort"] = json!(spec.effort);
        }
        parameters
    }

    fn history(&self, call: &Call) -> History {
        let mut history = History::new("messages");
        if !call.request.system.is_empty() {
            history.push(&json!({"role": "system", "content": call.request.system}));
        }
        for entry in call.entries() {
            match entry {
                Entry::User(text) => history.push(&json!({"role": "user", "content": text})),
                Entry::Raw(message) => history.push_raw(&[message]),
                Entry::Foreign(turn, text) => {
                    let mut message = json!({"role": "assistant", "content": text});
                    if !turn.calls.is_empty() {
                        message["tool_calls"] = turn.calls.iter().map(tool_call).collect();
                    }
                    history.push(&message);
                }
                Entry::Results { results, .. } => {
                    for result in results {
                        history
                            .push(&json!({"role": "tool", "tool_call_id": result.call_id, "content": content(result)}));
                    }
                }
            }
        }
        if call.reshapes.is_empty() {
            return history;
        }
        history.rewritten(|messages| call.reshapes.iter().for_each(|reshape| reshape.apply(messages)))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(ChatDecoder { trusts_cost: self.openrouter, ..ChatDecoder::default() })
    }
}

fn tool_call(call: &ToolCall) -> Value {
    let function = json!({"name": call_name(&call.name), "arguments": arguments_text(&call.arguments)});
    json!({"id": call.id, "type": "function", "function": function})
}

struct StreamedCall {
    /// The index that its pieces carry, if they carry one.
    index: Option<u64>,
    /// With its arguments so far, joined.
    fields: Value,
    /// Where in the arguments each later piece starts that could be the start of them.
    restarts: Vec<usize>,
}

impl StreamedCall {
    /// Some servers send the arguments so far in every piece, or all of them twice, or `{}` before them.
    fn drop_repeats(&mut self) {
        let joined = text(&self.fields["function"]["arguments"]);
        let Some(&first) = self.restarts.first().filter(|_| !is_json(joined)) else { return };
        let opening = joined[..first].trim_end_matches(['"', '}']);
        let mut again = self.restarts.iter().map(|&start| &joined[start..]);
        if let Some(whole) = again.find(|rest| rest.starts_with(opening) && is_json(rest)).map(Value::from) {
            self.fields["function"]["arguments"] = whole;
        }
    }
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

#[derive(Default)]
struct ChatDecoder {
    trusts_cost: bool,
    message: Map<String, Value>,
    /// Reasoning that came among the parts of `content`, as Mistral sends it.
    thinking: String,
    calls: Vec<StreamedCall>,
    finish_reason: Option<String>,
    answered: bool,
    usage: Value,
}

impl ChatDecoder {
    fn add_delta(&mut self, delta: Value) {
        let Value::Object(delta) = delta else { return };
        self.answered = true;
        for (field, value) in delta {
            match (field.as_str(), value) {
                ("role", _) | (_, Value::Null) => {}
                ("tool_calls", pieces) => objects(pieces).into_iter().for_each(|piece| self.add_call_piece(piece)),
                ("content" | "reasoning" | "reasoning_content" | "refusal", Value::String(more)) => {
                    append(self.message.entry(field).or_insert(Value::Null), &more);
                }
                ("content", parts @ Value::Array(_)) => {
                    self.thinking.extend(items(&parts).iter().map(|part| joined(&part["thinking"])));
                    append(self.message.entry(field).or_insert(Value::Null), &joined(&parts));
                }
                ("reasoning_details", Value::Array(pieces)) => {
                    extend_details(self.message.entry(field).or_insert(Value::Null), pieces);
                }
                // Output only: strict servers refuse them in a request.
                ("annotations" | "audio" | "function_call", _) => {}
                (_, opaque) => drop(self.message.insert(field, opaque)),
            }
        }
    }

    fn add_call_piece(&mut self, mut piece: Value) {
        let index = piece.as_object_mut().and_then(|fields| fields.shift_remove("index")?.as_u64());
        let by_index = self.calls.iter().rposition(|call| index.is_none() || call.index == index);
        // Some servers give the rest of a call another index than its head.
        let is_rest = text(&piece["id"]).is_empty() && text(&piece["function"]["name"]).is_empty();
        let open = by_index.or(self.calls.len().checked_sub(1).filter(|_| is_rest)).map(|at| &mut self.calls[at]);
        let Some(StreamedCall { fields: call, restarts, .. }) = open.filter(|call| continues(&call.fields, &piece))
        else {
            if !piece["function"].is_object() {
                piece["function"] = json!({});
            }
            return self.calls.push(StreamedCall { index, fields: piece, restarts: Vec::new() });
        };
        match take(&mut piece, "/function/arguments") {
            Value::String(more) => {
                let so_far = text(&call["function"]["arguments"]).len();
                restarts.extend((so_far > 0 && more.starts_with('{')).then_some(so_far));
                append(&mut call["function"]["arguments"], &more);
            }
            Value::Null => {}
            whole => (call["function"]["arguments"], *restarts) = (whole, Vec::new()),
        }
        if text(&call["function"]["name"]).is_empty() {
            call["function"]["name"] = take(&mut piece, "/function/name");
        }
        for (field, value) in piece.as_object().into_iter().flatten() {
            if !value.is_null() && (call[field].is_null() || call[field] == "") {
                call[field] = value.clone();
            }
        }
    }
}

/// Servers leave out indexes or ids, or give every call index 0, so a new call is also known by its id or name.
fn continues(call: &Value, piece: &Value) -> bool {
    let has_name = |value: &Value| !text(&value["function"]["name"]).is_empty();
    if !has_name(piece) || !has_name(call) {
        return true;
    }
    let (id, new_id) = (text(&call["id"]), text(&piece["id"]));
    let arguments = &call["function"]["arguments"];
    let is_whole = arguments.is_object() || is_json(text(arguments));
    let starts_again = is_whole && !matches!(piece["function"]["arguments"].as_str(), Some(""));
    (new_id.is_empty() || id == new_id) && call["function"]["name"] == piece["function"]["name"] && !starts_again
}

/// Joins the pieces of OpenRouter's reasoning blocks, whose signature covers the whole text.
fn extend_details(details: &mut Value, pieces: Vec<Value>) {
    let mut blocks = objects(details.take());
    for piece in objects(Value::Array(pieces)) {
        let same_block = |block: &&mut Value| {
            block["type"] == piece["type"] && block["index"] == piece["index"] && piece["data"].is_null()
        };
        let Some(block) = blocks.last_mut().filter(same_block) else {
            blocks.push(piece);
            continue;
        };
        for (field, value) in piece.as_object().into_iter().flatten() {
            match (field.as_str(), value) {
                ("text" | "summary", Value::String(more)) => append(&mut block[field], more),
                _ if value.is_null() || value == "" => {}
                _ => block[field] = value.clone(),
            }
        }
    }
    *details = Value::Array(blocks);
}

/// The text of a string, or of a list of parts.
fn joined(value: &Value) -> String {
    let parts = items(value).iter().flat_map(|part| [text(&part["text"]), text(&part["summary"])]);
    parts.chain([text(value)]).collect()
}

/// With the user's own key for the upstream provider, OpenRouter's `cost` is only its fee.
fn stated_cost(usage: &Value) -> Option<f64> {
    let (cost, upstream) = (usage["cost"].as_f64()?, usage["cost_details"]["upstream_inference_cost"].as_f64());
    let is_own_key = usage["is_byok"] == true || upstream.is_some_and(|upstream| upstream > 2.0 * cost);
    if is_own_key { Some(cost + upstream.filter(|upstream| *upstream > 0.0)?) } else { Some(cost) }
}

impl Decoder for ChatDecoder {
    fn event(&mut self, mut event: Value) {
        if event["usage"].is_object() {
            self.usage = take(&mut event, "/usage");
        }
        let mut choice = take(&mut event, "/choices/0");
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason.to_owned());
        }
        match take(&mut choice, "/delta") {
            Value::Null if !self.answered => self.add_delta(take(&mut choice, "/message")),
            delta => self.add_delta(delta),
        }
    }

    fn whole(&mut self, mut body: Value) {
        // Whole calls must not be taken for pieces of one another.
        let calls = body.pointer_mut("/choices/0/message/tool_calls").and_then(Value::as_array_mut);
        for (index, call) in calls.into_iter().flatten().filter(|call| call.is_object()).enumerate() {
            call["index"] = index.into();
        }
        self.event(body);
        self.done();
    }

    fn done(&mut self) {
        if self.answered {
            self.finish_reason.get_or_insert_default();
        }
    }

    fn bill(&self) -> Option<Bill> {
        let usage = &self.usage;
        // Some servers fill in zeros for what they do not count.
        ["prompt_tokens", "completion_tokens"].into_iter().find(|name| count(&usage[name]) > 0)?;
        let details = &usage["prompt_tokens_details"];
        let read = count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"]));
        let prompt = count(&usage["prompt_tokens"]);
        // Some servers count reasoning in the total alone.
        let output = count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]).saturating_sub(prompt));
        let reasoning = count(&usage["completion_tokens_details"]["reasoning_tokens"]);
        let mut bill = Bill::inclusive(prompt, read, count(&details["cache_write_tokens"]), output, reasoning);
        bill.usage.cost_usd = stated_cost(usage).filter(|cost| self.trusts_cost && *cost >= 0.0);
        Some(bill)
    }

    fn finish(&mut self, position: usize) -> Option<Reply> {
        let reason = self
            .finish_reason
            .take()
            .filter(|reason| !["error", "abort", "insufficient"].iter().any(|word| reason.contains(word)))?;
        let mut message = json!({"role": "assistant", "content": null});
        for (field, value) in std::mem::take(&mut self.message) {
            message[field] = value;
        }
        let refusal = text(&message["refusal"]);
        // Some servers add their own cause, as in "content_filter: PROHIBITED_CONTENT", or pass on only that.
        let stop = match reason.to_lowercase().split([':', ' ']).next().unwrap_or_default() {
            "length" | "max_tokens" | "model_length" => Stop::Length,
            "content_filter" | "sensitive" | "refusal" | "safety" => Stop::Refusal,
            "prohibited_content" | "recitation" | "blocklist" | "spii" | "content_filtered" => Stop::Refusal,
            _ if !refusal.is_empty() => Stop::Refusal,
            _ => Stop::Complete,
        };
        let mut thoughts =
            ["reasoning_content", "reasoning", "reasoning_details"].map(|field| joined(&message[field])).into_iter();
        let reasoning = thoughts.find(|thought| !thought.is_empty()).unwrap_or_else(|| self.thinking.clone());
        let (said, refusal) = (joined(&message["content"]), refusal.to_owned());
        if !self.thinking.is_empty() {
            let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": self.thinking}]});
            let said = (!said.is_empty()).then(|| json!({"type": "text", "text": said}));
            message["content"] = [thinking].into_iter().chain(said).collect();
        }
        let mut reply = Reply { text: said, reasoning, stop, refusal, ..Reply::default() };
        self.calls.iter_mut().for_each(StreamedCall::drop_repeats);
        for StreamedCall { fields: call, .. } in &self.calls {
            let function = &call["function"];
            reply.add_call(position, &call["id"], &function["name"], &function["arguments"]);
        }
        if !reply.calls.is_empty() {
            let sent = self.calls.drain(..).zip(&reply.calls).map(|(StreamedCall { fields: mut sent, .. }, call)| {
                sent["id"] = call.id.as_str().into();
                sent["type"] = "function".into();
                sent["function"]["name"] = call_name(&call.name).into();
                sent["function"]["arguments"] = arguments_text(&call.arguments).into();
                sent
            });
            message["tool_calls"] = sent.collect();
        }
        if !reply.calls.is_empty() || !joined(&message["content"]).trim().is_empty() {
            reply.raw = message.to_string();
        }
        Some(reply)
    }
}
