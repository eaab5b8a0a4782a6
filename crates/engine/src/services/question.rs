//! One model call whose answer is JSON: a value, a judgement, a turn in a debate.

use offshoot_history::Actor;
use offshoot_model::{ErrorKind, Message, Model, Request, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Models;
use crate::error::Result;

/// A single request, with no tools and no sandbox.
pub struct Question<'a> {
    /// Who is charged for it.
    pub actor: Actor,
    /// Who is asked.
    pub model: &'a Model,
    /// The system prompt.
    pub system: &'a str,
    /// Sent as one user message each. Put what several questions share first, so that the provider can cache it.
    pub parts: &'a [&'a str],
    /// The shape of the answer.
    pub schema: Schema,
}

impl Question<'_> {
    /// The answer, or `None` if the reply is broken or cannot be afforded. No question is paid for twice in a run.
    pub fn ask<T: DeserializeOwned>(&self, models: &Models) -> Result<Option<T>> {
        let identity = json!([self.actor, self.model.spec().name, self.system, self.parts]);
        let key = format!("question {}", blake3::hash(identity.to_string().as_bytes()));
        let messages: Vec<_> = self.parts.iter().copied().map(Message::User).collect();
        let shared = [messages.len().saturating_sub(1)];
        let request = Request {
            system: self.system,
            messages: &messages,
            schema: Some(&self.schema),
            branch_points: if messages.len() > 1 { &shared } else { &[] },
            seed: Some(models.request_seed(&self.actor, 0)),
            ..Request::default()
        };
        models.journal.doing(Some(&self.actor), "thinking")?;
        match models.memos.get_or_compute(&key, || Ok(models.call(&self.actor, self.model, &request)?.text)) {
            Ok(reply) => Ok(first_object(&reply)),
            Err(error) => match error.model_kind() {
                Some(ErrorKind::OverBudget) => Ok(None),
                Some(ErrorKind::ContextFull | ErrorKind::Rejected | ErrorKind::Refused) => {
                    models.journal.notice(format!("The {} gave no answer: {error}", self.actor.role())).map(|()| None)
                }
                _ => Err(error),
            },
        }
    }
}

/// The schema of an object that has all of these properties, and no others.
pub fn object_schema(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(|fields| fields.keys()).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

/// Servers that ignore the schema let the model wrap its JSON in prose or a code fence.
fn first_object<T: DeserializeOwned>(reply: &str) -> Option<T> {
    let read = |(start, _)| serde_json::Deserializer::from_str(&reply[start..]).into_iter().next()?.ok();
    reply.match_indices('{').take(64).find_map(read)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::first_object;

    #[test]
    fn json_is_found_inside_prose() {
        let found: BTreeMap<String, u32> = first_object("I {think} so:\n```json\n{\"patch\": 2}\n```").unwrap();
        assert_eq!(found["patch"], 2);
        assert_eq!(first_object::<BTreeMap<String, u32>>("{\"patch\": "), None);
    }
}
