//! Writes a history as JSON. Stored turns are copied in as text, so they cannot change and cost no parsing.

use serde_json::Value;

use super::Call;
use crate::{Message, ToolResult, Turn};

/// A history as a dialect sees it. Nothing in it is empty, since providers refuse that.
pub(super) enum Entry<'a> {
    User(&'a str),
    /// This model's own blocks.
    Raw(&'a str),
    /// A turn to rebuild from its calls and this text, which is empty only if there are calls.
    Foreign(&'a Turn, &'a str),
    Results {
        results: &'a [ToolResult],
        after_raw: bool,
    },
}

impl<'a> Call<'a> {
    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        let mut after_raw = false;
        self.request.messages.iter().map(move |message| match *message {
            Message::User(text) => Entry::User(or_else(text, "(empty)")),
            Message::ToolResults(results) => Entry::Results { results, after_raw },
            Message::Assistant(turn) => {
                after_raw = self.replay_raw && turn.model == self.spec.name && !turn.raw.is_empty();
                if after_raw {
                    Entry::Raw(&turn.raw)
                } else {
                    Entry::Foreign(turn, or_else(&turn.text, if turn.calls.is_empty() { "(no reply)" } else { "" }))
                }
            }
        })
    }
}

pub(super) fn content(result: &ToolResult) -> &str {
    or_else(&result.content, "(no output)")
}

fn or_else<'a>(text: &'a str, fallback: &'a str) -> &'a str {
    if text.trim().is_empty() { fallback } else { text }
}

/// The array of messages in a request's body.
pub(crate) struct History {
    field: &'static str,
    elements: Vec<u8>,
}

impl History {
    pub(super) fn new(field: &'static str) -> History {
        History { field, elements: Vec::new() }
    }

    pub(super) fn push(&mut self, element: &Value) {
        self.push_raw(&[]);
        serde_json::to_writer(&mut self.elements, element).expect("a JSON value can be written to memory");
    }

    /// Adds JSON text, given in pieces.
    pub(super) fn push_raw(&mut self, pieces: &[&str]) {
        if !self.elements.is_empty() {
            self.elements.push(b',');
        }
        for piece in pieces {
            self.elements.extend_from_slice(piece.as_bytes());
        }
    }

    /// The history after `change`, which costs a parse of all of it.
    pub(super) fn rewritten(self, change: impl FnOnce(&mut Vec<Value>)) -> History {
        let Ok(mut elements) = serde_json::from_slice(&[b"[", &self.elements[..], b"]"].concat()) else { return self };
        change(&mut elements);
        let mut history = History::new(self.field);
        elements.iter().for_each(|element| history.push(element));
        history
    }

    pub fn bytes(&self) -> usize {
        self.elements.len()
    }

    /// The whole body: the fields of the object `parameters`, then the history.
    pub fn into_body(self, parameters: &Value) -> Vec<u8> {
        let parameters = parameters.to_string();
        let fields = &parameters[..parameters.len() - 1];
        let comma = if fields == "{" { "" } else { "," };
        [format!("{fields}{comma}\"{}\":[", self.field).as_bytes(), &self.elements, b"]}"].concat()
    }
}
