//! What a server has refused, so that it is asked only once.

use serde_json::Value;

use super::failure::Failure;
use crate::dialect::{Dialect, Reshape};
use crate::{Message, Request};

const LEAST_OUTPUT_CAP: u32 = 1024;
/// Sub-objects that only group parameters, as opposed to schemas, where nulls and empty objects have a meaning.
const GROUPS: [&str; 6] = ["output_config", "thinking", "reasoning", "text", "generationConfig", "thinkingConfig"];
const CAP_TOO_LARGE: &[&str] = &[">", "too large", "at most", "less than", "maximum", "exceed", "range", "between"];

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Quirks {
    /// JSON pointers of optional parameters.
    refused: Vec<&'static str>,
    /// How many of the dialect's names for the output cap were refused.
    refused_cap_names: usize,
    pub largest_cap: Option<u32>,
    pub reshapes: Vec<Reshape>,
}

impl Quirks {
    pub fn refuses(&self, pointer: &str) -> bool {
        self.refused.contains(&pointer)
    }

    pub fn takes_cap(&self, dialect: &dyn Dialect) -> bool {
        self.refused_cap_names < dialect.profile().cap_names.len()
    }

    /// Leaves out of `parameters` what is unset or was refused.
    pub fn apply(&self, dialect: &dyn Dialect, parameters: &mut Value) {
        let mut remove = |pointer: &str| parameters.pointer_mut(pointer).map(Value::take);
        for pointer in &self.refused {
            remove(pointer);
        }
        if self.refuses("/stream") {
            remove("/stream_options");
        }
        if self.refused_cap_names > 0
            && let Some(cap) = remove(dialect.profile().cap_names[0])
            && let Some(other_name) = dialect.profile().cap_names.get(self.refused_cap_names)
        {
            parameters[&other_name[1..]] = cap;
        }
        drop_unset(parameters);
    }

    /// As [`Quirks::learn`], for an objection to the history.
    pub fn learn_shape(&mut self, request: &Request, failure: &Failure) -> Option<String> {
        let turns = request.messages.iter().filter_map(|message| match message {
            Message::Assistant(turn) => Some(turn.raw.as_str()),
            _ => None,
        });
        let mut changes = Reshape::called_for(turns, |word| names(failure, word)).into_iter();
        let change = changes.find(|change| !self.reshapes.contains(change))?;
        self.reshapes.push(change.clone());
        Some(change.describe())
    }

    /// Learns from the refusal of a request made with `self`, and says what will change. `None` if nothing can.
    pub fn learn(&mut self, dialect: &dyn Dialect, sent: &Value, failure: &Failure) -> Option<String> {
        let was_named = |pointer: &&&str| sent.pointer(pointer).is_some() && names(failure, pointer);
        if let Some(pointer) = dialect.profile().optional.iter().find(was_named) {
            self.refused.push(pointer);
            return Some(format!("going on without `{}`", pointer[1..].replace('/', ".")));
        }
        let pointer = dialect.profile().cap_names.get(self.refused_cap_names).filter(was_named)?;
        if failure.mentions(CAP_TOO_LARGE) || dialect.profile().needs_cap {
            let cap = smaller_cap(sent.pointer(pointer)?.as_u64()? as u32)?;
            self.largest_cap = Some(cap);
            return Some(format!("lowering the output cap to {cap} tokens"));
        }
        self.refused_cap_names += 1;
        Some(match dialect.profile().cap_names.get(self.refused_cap_names) {
            Some(other_name) => format!("sending `{}` instead", &other_name[1..]),
            None => "going on without an output cap, so one very long reply could pass a budget".to_owned(),
        })
    }
}

/// The cap to try when this one is too large.
pub(super) fn smaller_cap(refused: u32) -> Option<u32> {
    Some(1 << refused.saturating_sub(1).checked_ilog2()?).filter(|cap| *cap >= LEAST_OUTPUT_CAP)
}

/// Whether the error names this parameter, in any of the spellings that servers use.
fn names(failure: &Failure, pointer: &str) -> bool {
    let name = pointer.rsplit('/').next().unwrap_or_default();
    let aliases: &[&str] = match name {
        "response_format" | "format" | "responseJsonSchema" => &["jsonschema", "structuredoutput", "structuredoutputs"],
        "stream_options" => &["includeusage"],
        "include" => &["encryptedcontent"],
        "summary" => &["summaries"],
        "thinkingConfig" | "reasoning_effort" => &["thinking"],
        _ => &[],
    };
    let name = name.replace('_', "").to_lowercase();
    let words: Vec<&str> = failure.clues.split(|letter: char| !letter.is_alphanumeric()).collect();
    // `max_output_tokens`, `maxOutputTokens` and "max output tokens" are one name.
    let mut phrases = (1..=3).flat_map(|length| words.windows(length)).map(<[&str]>::concat);
    phrases.any(|phrase| phrase == name || aliases.contains(&phrase.as_str()))
}

fn drop_unset(parameters: &mut Value) {
    let Some(fields) = parameters.as_object_mut() else { return };
    fields.retain(|name, value| {
        if GROUPS.contains(&name.as_str()) {
            drop_unset(value);
        }
        !value.is_null() && value.as_object().is_none_or(|group| !group.is_empty())
    });
}
