//! Reads another program's history: what is new since the model last spoke, and which prefixes it has.

use serde_json::Value;

use super::{ForeignRequest, Route};
use crate::dialect::{items, text};
use crate::{ToolCall, ToolResult};

/// For the marks around one message or block.
const FRAMING_BYTES: u64 = 16;

impl ForeignRequest {
    /// Whether the model is offered any tool.
    pub fn has_tools(&self) -> bool {
        [&self.body].into_iter().chain(self.history()).any(|part| !items(&part["tools"]).is_empty())
    }

    /// The results that it gives for `calls`, which are those of the model's last turn.
    pub fn results(&self, calls: &[ToolCall]) -> Vec<ToolResult> {
        let parts = self
            .news()
            .iter()
            .flat_map(|entry| [entry].into_iter().chain(items(&entry["content"])).chain(items(&entry["parts"])));
        let mut given: Vec<_> = parts.filter_map(result_in).collect();
        let result = |call: &ToolCall| {
            // Gemini's results may have no id, and are then in the order of the calls.
            let position = given.iter().position(|result| result.call_id == call.id || result.call_id.is_empty())?;
            Some(ToolResult { call_id: call.id.clone(), name: call.name.clone(), ..given.remove(position) })
        };
        calls.iter().filter_map(result).collect()
    }

    /// What the user's side has said since the model's last turn, apart from results.
    pub fn last_words(&self) -> String {
        let said = self.news().iter().filter(|entry| entry["role"] == "user");
        let texts: Vec<_> = said.map(|entry| joined(&entry["content"]) + &joined(&entry["parts"])).collect();
        texts.join("\n\n")
    }

    /// For each prefix of the prompt, shortest first, its hash and the most tokens that the rest can be.
    pub(crate) fn prefixes(&self) -> Vec<(blake3::Hash, u64)> {
        let mut hasher = blake3::Hasher::new();
        let fields = self.body.as_object().into_iter().flatten();
        let opening = fields.filter(|(name, value)| *name != self.history_name() || !value.is_array());
        opening.filter(|(name, _)| !name.ends_with("metadata")).for_each(|(_, value)| digest(value, &mut hasher));
        let mut prefixes: Vec<_> = (self.history().iter())
            .map(|entry| {
                digest(entry, &mut hasher);
                (hasher.finalize(), size(entry))
            })
            .collect();
        let mut rest = 0;
        for (_, bytes) in prefixes.iter_mut().rev() {
            rest += std::mem::replace(bytes, rest);
        }
        prefixes
    }

    fn history_name(&self) -> &'static str {
        match self.route {
            Route::Messages | Route::Chat => "messages",
            Route::Responses => "input",
            Route::Generate { .. } => "contents",
        }
    }

    fn history(&self) -> &[Value] {
        items(&self.body[self.history_name()])
    }

    fn news(&self) -> &[Value] {
        let is_models = |entry: &Value| {
            matches!(text(&entry["role"]), "assistant" | "model") || text(&entry["type"]).ends_with("_call")
        };
        let history = self.history();
        &history[history.iter().rposition(is_models).map_or(0, |last| last + 1)..]
    }
}

fn result_in(part: &Value) -> Option<ToolResult> {
    let (id, content) = match &part["functionResponse"] {
        Value::Null if part["type"] == "tool_result" => (&part["tool_use_id"], joined(&part["content"])),
        Value::Null if part["role"] == "tool" => (&part["tool_call_id"], joined(&part["content"])),
        Value::Null if text(&part["type"]).ends_with("_output") => (&part["call_id"], joined(&part["output"])),
        Value::Null => return None,
        answer => {
            let output = answer["response"]["output"].as_str();
            (&answer["id"], output.map_or_else(|| answer["response"].to_string(), str::to_owned))
        }
    };
    Some(ToolResult { call_id: text(id).to_owned(), name: String::new(), content, is_error: part["is_error"] == true })
}

/// The text of a string, or of a list of blocks.
fn joined(content: &Value) -> String {
    items(content).iter().map(|block| text(&block["text"])).chain([text(content)]).collect()
}

/// Takes in the texts alone: programs move cache marks, and write one message now as a string and now as a block.
fn digest(value: &Value, hasher: &mut blake3::Hasher) {
    match value {
        Value::String(text) => drop(hasher.update(text.as_bytes()).update(&[0])),
        Value::Array(values) => values.iter().for_each(|value| digest(value, hasher)),
        Value::Object(fields) => {
            let told = fields.iter().filter(|(name, _)| !matches!(name.as_str(), "cache_control" | "type"));
            told.for_each(|(_, value)| digest(value, hasher));
        }
        _ => {}
    }
}

/// At least its length as JSON, escapes aside.
fn size(value: &Value) -> u64 {
    FRAMING_BYTES
        + match value {
            Value::String(text) => text.len() as u64,
            Value::Array(values) => values.iter().map(size).sum(),
            Value::Object(fields) => fields.iter().map(|(name, value)| name.len() as u64 + size(value)).sum(),
            _ => 0,
        }
}
