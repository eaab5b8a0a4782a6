//! Takes a Chat Completions history, and gives it in the shape that one particular server has shown that it needs.

use serde_json::{Value, json};

use super::{items, text};

const STANDARD_FIELDS: [&str; 6] = ["role", "content", "tool_calls", "id", "type", "function"];

/// One change to every history that a server is sent.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Reshape {
    /// Leaves out a field that the server put in its own turns.
    DropField(String),
    /// Lets a user's message follow only the model's.
    AlternateRoles,
    SystemAsUser,
    /// Gives a turn that lacks this field a blank one.
    FillField(&'static str),
    /// Nine letters and digits, as Mistral's templates demand.
    ShortIds,
}

impl Reshape {
    /// The changes that a complaint may call for. `names` says whether it holds a word, and `turns` are the server's own.
    pub fn called_for<'a>(turns: impl Iterator<Item = &'a str>, names: impl Fn(&str) -> bool) -> Vec<Reshape> {
        let any = |words: &[&str]| words.iter().any(|word| names(word));
        let turns: Vec<Value> = turns.filter_map(|raw| serde_json::from_str(raw).ok()).collect();
        let objects = turns.iter().flat_map(|turn| items(&turn["tool_calls"]).iter().chain([turn]));
        let fields = objects.filter_map(Value::as_object).flat_map(|object| object.keys());
        let is_vague = any(&["unknown", "unrecognized", "extra", "additional"])
            && !fields.clone().any(|it| !STANDARD_FIELDS.contains(&it.as_str()) && names(it));
        let refused = fields.filter(|field| !STANDARD_FIELDS.contains(&field.as_str()) && (names(field) || is_vague));
        let mut changes: Vec<_> = refused.cloned().map(Reshape::DropField).collect();
        if any(&["missing", "required", "passed_back", "nil", "null", "none", "empty"]) {
            let field = ["reasoning_content", "content"].into_iter().find(|field| names(field));
            changes.splice(..0, field.map(Reshape::FillField));
        }
        if any(&["tool_call_id", "tool_call_ids"]) && any(&["length", "long", "alphanumeric"]) {
            changes.push(Reshape::ShortIds);
        }
        if any(&["role", "roles", "message", "messages"])
            && any(&["after", "alternate", "follow", "successive", "consecutive"])
        {
            changes.push(Reshape::AlternateRoles);
        }
        if names("system") && any(&["role", "message", "messages", "prompt"]) {
            changes.push(Reshape::SystemAsUser);
        }
        changes
    }

    pub fn describe(&self) -> String {
        match self {
            Reshape::DropField(field) => format!("sending the history without `{field}`"),
            Reshape::AlternateRoles => "sending the history with strictly alternating roles".into(),
            Reshape::FillField(field) => format!("sending `{field}` with every turn"),
            Reshape::ShortIds => "sending short ids for tool calls".into(),
            Reshape::SystemAsUser => "sending the system prompt as a user's message".into(),
        }
    }

    pub(super) fn apply(&self, messages: &mut Vec<Value>) {
        match self {
            Reshape::DropField(field) => {
                let remove = |object: &mut Value| drop(object.as_object_mut().map(|fields| fields.shift_remove(field)));
                for message in messages.iter_mut().filter(|message| message["role"] == "assistant") {
                    message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten().for_each(remove);
                    remove(message);
                }
            }
            Reshape::FillField(field) => {
                let lacks_it = |message: &&mut Value| {
                    message["role"] == "assistant" && (message[field].is_null() || message[field] == "")
                };
                messages.iter_mut().filter(lacks_it).for_each(|message| message[field] = " ".into());
            }
            Reshape::ShortIds => {
                let shorten = |id: &mut Value| *id = blake3::hash(text(id).as_bytes()).to_hex()[..9].into();
                for message in messages {
                    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
                    calls.filter_map(|call| call.get_mut("id")).for_each(shorten);
                    message.get_mut("tool_call_id").map(shorten);
                }
            }
            Reshape::SystemAsUser => {
                messages.iter_mut().filter(|it| it["role"] == "system").for_each(|it| it["role"] = "user".into());
                Reshape::AlternateRoles.apply(messages);
            }
            Reshape::AlternateRoles => {
                for message in std::mem::take(messages) {
                    match messages.last_mut().filter(|_| message["role"] == "user") {
                        Some(last) if last["role"] == "user" => {
                            last["content"] = [text(&last["content"]), text(&message["content"])].join("\n\n").into();
                        }
                        Some(last) if last["role"] == "tool" => {
                            messages.extend([json!({"role": "assistant", "content": "I have the result."}), message]);
                        }
                        _ => messages.push(message),
                    }
                }
            }
        }
    }
}
