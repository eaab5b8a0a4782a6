//! A reply in each dialect's wire format.

use serde_json::{Value, json};

use crate::agents::CODE_TOOL;
use crate::{Call, Dialect, HttpReply, Prompt, Reply, Usage};

impl Reply {
    /// The HTTP reply to `prompt`, one chunk an event, which a test may go on to cut or slow down.
    pub fn render(&self, prompt: &Prompt) -> HttpReply {
        if let Some(reply) = &self.http {
            return reply.clone();
        }
        let turn = Turn { reply: self, model: &prompt.model, depth: prompt.depth(), usage: self.usage_for(prompt) };
        match prompt.dialect {
            Dialect::Chat if prompt.body["stream"] == true => turn.chat_stream(),
            Dialect::Chat => turn.chat_whole(),
            Dialect::Anthropic if prompt.body["stream"] == true => turn.anthropic(),
            Dialect::Anthropic => turn.anthropic_whole(),
            Dialect::Responses => turn.responses(),
            Dialect::Gemini => turn.gemini(),
        }
    }
}

/// Ids and signatures depend only on the depth, so that the same script gives the same bytes in every run.
struct Turn<'a> {
    reply: &'a Reply,
    model: &'a str,
    depth: usize,
    usage: Usage,
}

impl Turn<'_> {
    fn calls(&self) -> impl Iterator<Item = (String, &Call)> {
        self.reply.calls.iter().enumerate().map(|(index, call)| (format!("call_{}_{index}", self.depth), call))
    }

    fn signature(&self) -> String {
        format!("signature{}", self.depth)
    }

    fn stop_reason(&self, [cut_off, calls, done]: [&'static str; 3]) -> &'static str {
        match (self.reply.cut_off, self.reply.calls.is_empty()) {
            (true, _) => cut_off,
            (false, false) => calls,
            (false, true) => done,
        }
    }

    fn chat_message(&self) -> Value {
        let mut message = json!({"role": "assistant", "content": self.reply.text});
        if !self.reply.reasoning.is_empty() {
            message["reasoning_content"] = json!(self.reply.reasoning);
        }
        if !self.reply.calls.is_empty() {
            let wire = |(index, (id, call)): (usize, (String, &Call))| {
                let function = json!({"name": call.name, "arguments": call.arguments});
                json!({"index": index, "id": id, "type": "function", "function": function})
            };
            message["tool_calls"] = self.calls().enumerate().map(wire).collect();
        }
        message
    }

    fn chat_envelope(&self, object: &str, choice: Value) -> Value {
        json!({"id": "chatcmpl-0", "object": object, "created": 0, "model": self.model, "choices": [choice]})
    }

    /// The object that carries the stop reason and the usage.
    fn chat_ending(&self, object: &str, field: &str, content: Value) -> Value {
        let finish_reason = self.stop_reason(["length", "tool_calls", "stop"]);
        let mut ending =
            self.chat_envelope(object, json!({"index": 0, field: content, "finish_reason": finish_reason}));
        ending["usage"] = self.openai_usage("prompt", "completion");
        ending
    }

    fn chat_whole(&self) -> HttpReply {
        HttpReply::json(200, &self.chat_ending("chat.completion", "message", self.chat_message()))
    }

    fn chat_stream(&self) -> HttpReply {
        const CHUNK: &str = "chat.completion.chunk";
        HttpReply::stream()
            .data(&self.chat_envelope(CHUNK, json!({"index": 0, "delta": self.chat_message(), "finish_reason": null})))
            .data(&self.chat_ending(CHUNK, "delta", json!({})))
            .body("data: [DONE]\n\n")
    }

    fn openai_usage(&self, input: &str, output: &str) -> Value {
        let usage = self.usage;
        json!({
            format!("{input}_tokens"): usage.total_input(),
            format!("{input}_tokens_details"): {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            format!("{output}_tokens"): usage.output,
            format!("{output}_tokens_details"): {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.total_input() + usage.output,
        })
    }

    /// Each content block as it starts, with its deltas.
    fn anthropic_blocks(&self) -> Vec<(Value, Vec<Value>)> {
        let mut blocks = Vec::new();
        if !self.reply.reasoning.is_empty() {
            let deltas = vec![
                json!({"type": "thinking_delta", "thinking": self.reply.reasoning}),
                json!({"type": "signature_delta", "signature": self.signature()}),
            ];
            blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas));
        }
        if !self.reply.text.is_empty() {
            let delta = json!({"type": "text_delta", "text": self.reply.text});
            blocks.push((json!({"type": "text", "text": ""}), vec![delta]));
        }
        for (id, call) in self.calls() {
            let delta = json!({"type": "input_json_delta", "partial_json": call.arguments});
            blocks.push((json!({"type": "tool_use", "id": id, "name": call.name, "input": {}}), vec![delta]));
        }
        blocks
    }

    fn anthropic_whole(&self) -> HttpReply {
        let text = (!self.reply.text.is_empty()).then(|| json!({"type": "text", "text": self.reply.text}));
        let calls = self.calls().map(|(id, call)| {
            let input: Value = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
            json!({"type": "tool_use", "id": id, "name": call.name, "input": input})
        });
        let message = json!({
            "id": format!("msg_{}", self.depth), "type": "message", "role": "assistant", "model": self.model,
            "content": Vec::from_iter(text.into_iter().chain(calls)),
            "stop_reason": self.stop_reason(["max_tokens", "tool_use", "end_turn"]),
            "usage": {"input_tokens": self.usage.total_input(), "output_tokens": self.usage.output},
        });
        HttpReply::json(200, &message)
    }

    fn anthropic(&self) -> HttpReply {
        let usage = json!({
            "input_tokens": self.usage.input,
            "cache_read_input_tokens": self.usage.cache_read,
            "cache_creation_input_tokens": self.usage.cache_write + self.usage.cache_write_hour,
            "cache_creation": {
                "ephemeral_5m_input_tokens": self.usage.cache_write,
                "ephemeral_1h_input_tokens": self.usage.cache_write_hour,
            },
            "output_tokens": self.usage.output.min(1),
        });
        let message = json!({
            "id": format!("msg_{}", self.depth), "type": "message", "role": "assistant", "model": self.model,
            "content": [], "usage": usage,
        });
        let mut stream = HttpReply::stream().event(&json!({"type": "message_start", "message": message}));
        for (index, (block, deltas)) in self.anthropic_blocks().into_iter().enumerate() {
            stream = stream.event(&json!({"type": "content_block_start", "index": index, "content_block": block}));
            for delta in deltas {
                stream = stream.event(&json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
            stream = stream.event(&json!({"type": "content_block_stop", "index": index}));
        }
        let delta = json!({"stop_reason": self.stop_reason(["max_tokens", "tool_use", "end_turn"])});
        stream
            .event(&json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": self.usage.output}}))
            .event(&json!({"type": "message_stop"}))
    }

    fn response_items(&self) -> Vec<Value> {
        let mut items = Vec::new();
        if !self.reply.reasoning.is_empty() {
            items.push(json!({
                "type": "reasoning", "id": format!("rs_{}", self.depth), "encrypted_content": self.signature(),
                "summary": [{"type": "summary_text", "text": self.reply.reasoning}],
            }));
        }
        if !self.reply.text.is_empty() {
            items.push(json!({
                "type": "message", "id": format!("msg_{}", self.depth), "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": self.reply.text, "annotations": []}],
            }));
        }
        items.extend(self.calls().map(|(id, call)| {
            let (kind, field) =
                if call.name == CODE_TOOL { ("custom_tool_call", "input") } else { ("function_call", "arguments") };
            json!({
                "type": kind, "id": format!("fc_{id}"), "call_id": id, "status": "completed",
                "name": call.name, field: call.arguments,
            })
        }));
        items
    }

    fn responses(&self) -> HttpReply {
        let mut response = json!({"id": "resp_0", "object": "response", "model": self.model, "status": "in_progress"});
        let mut stream = HttpReply::stream().event(&json!({"type": "response.created", "response": response}));
        let items = self.response_items();
        for (index, item) in items.iter().enumerate() {
            stream = stream.event(&json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        let status = self.stop_reason(["incomplete", "completed", "completed"]);
        response["status"] = json!(status);
        response["output"] = json!(items);
        response["usage"] = self.openai_usage("input", "output");
        response["incomplete_details"] = json!(self.reply.cut_off.then(|| json!({"reason": "max_output_tokens"})));
        stream.event(&json!({"type": format!("response.{status}"), "response": response}))
    }

    fn gemini(&self) -> HttpReply {
        let mut parts = Vec::new();
        if !self.reply.reasoning.is_empty() {
            parts.push(json!({"text": self.reply.reasoning, "thought": true}));
        }
        if !self.reply.text.is_empty() {
            parts.push(json!({"text": self.reply.text}));
        }
        for (index, call) in self.reply.calls.iter().enumerate() {
            // Gemini carries arguments as an object, so malformed text has no form of its own.
            let args: Value = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
            let mut part = json!({"functionCall": {"name": call.name, "args": args}});
            if index == 0 {
                part["thoughtSignature"] = json!(self.signature());
            }
            parts.push(part);
        }
        let usage = json!({
            "promptTokenCount": self.usage.total_input(),
            "cachedContentTokenCount": self.usage.cache_read,
            "candidatesTokenCount": self.usage.output - self.usage.reasoning,
            "thoughtsTokenCount": self.usage.reasoning,
        });
        let finish_reason = self.stop_reason(["MAX_TOKENS", "STOP", "STOP"]);
        let ending = json!({"content": {"role": "model", "parts": []}, "finishReason": finish_reason});
        HttpReply::stream()
            .data(&json!({"candidates": [{"content": {"role": "model", "parts": parts}}]}))
            .data(&json!({"candidates": [ending], "usageMetadata": usage}))
    }
}
