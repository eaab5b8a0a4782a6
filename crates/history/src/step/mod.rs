//! One turn of a model, with all that it said and all that came of it.

mod outline;

use crate::checks::Reproduction;
use crate::tool_calls::thought_of;
use bstr::BString;
use offshoot_model::{ToolResult, ToolSpec, Turn};
use offshoot_sandbox::Checkpoint;
pub use outline::StepOutline;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Stands in for paragraphs where a provider hides the reasoning and reports only its length.
const TOKENS_PER_PARAGRAPH: u64 = 100;

/// How a conversation opens. It is stored so that a later release resends the same prefix.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OpeningPrompt {
    /// The system prompt.
    pub system: String,
    /// The first user message.
    pub task: String,
    /// The tools on offer, with the one that ends the task last.
    pub tools: Vec<ToolSpec>,
}

/// One turn of a model and what came of it. Steps never change, so attempts share their prefixes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Step {
    /// The user message that came just before the turn: a hint, feedback, or the direct coder's question.
    pub note: Option<String>,
    /// The model's reply.
    pub turn: Turn,
    /// One for each call of the turn.
    pub results: Vec<ToolResult>,
    /// The user message that followed the results, when the model had to be put back on course.
    pub nudge: Option<String>,
    /// Set on a compaction step, which has an empty turn: the task from which the conversation starts again.
    pub compaction: Option<String>,
    /// No call of the turn could be carried out as it was written.
    pub malformed: bool,
    /// Files of the base that the step read or edited, relative to the root.
    pub explored: Vec<String>,
    /// Files whose difference from the base changed in this step.
    pub edits: Vec<EditedFile>,
    /// What the step did to the editor's history.
    pub undo: Vec<UndoChange>,
    /// The arguments of the call that ended the task.
    pub conclusion: Option<serde_json::Value>,
    /// The check that the model declared on ending the task.
    pub reproduction: Option<Reproduction>,
    /// The sandbox after the step.
    pub checkpoint: Checkpoint,
}

/// One file's whole difference from the base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EditedFile {
    /// Relative to the root.
    pub path: String,
    /// `None` once the file is as it was in the base.
    pub diff: Option<String>,
    /// The base has no such file.
    pub is_new: bool,
}

impl Step {
    /// A step in which nothing has happened but the turn.
    pub fn new(turn: Turn, checkpoint: Checkpoint) -> Step {
        Step { turn, checkpoint, ..Step::default() }
    }

    /// Whether a call was malformed or failed.
    pub fn has_error(&self) -> bool {
        self.malformed || self.results.iter().any(|result| result.is_error)
    }

    /// How much the model reasoned in this step.
    pub fn paragraphs(&self) -> usize {
        let reasoning = match count_paragraphs(&self.turn.reasoning) {
            0 => self.turn.usage.reasoning_tokens.div_ceil(TOKENS_PER_PARAGRAPH) as usize,
            visible => visible,
        };
        let thoughts = self.turn.calls.iter().filter_map(thought_of).map(|thought| count_paragraphs(&thought));
        reasoning + count_paragraphs(&self.turn.text) + thoughts.sum::<usize>()
    }
}

fn count_paragraphs(text: &str) -> usize {
    let lines: Vec<_> = text.lines().collect();
    lines.split(|line| line.trim().is_empty()).filter(|block| !block.is_empty()).count()
}

/// A change to the editor's history.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the variants' fields are named for what they hold")]
pub enum UndoChange {
    /// An edit can now be undone.
    Edited(Undo),
    /// The last edit of this file was undone.
    Undone { path: String },
}

/// How to take back one edit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undo {
    /// Absolute, inside the sandbox.
    pub path: String,
    /// The hash of the file just after the edit. A splice means nothing on any other content.
    pub applies_to: String,
    /// `None` if the edit created the file.
    pub splice: Option<Splice>,
}

/// Puts `text` in the place of `range`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Splice {
    /// The bytes to replace.
    pub range: Range<usize>,
    /// What replaces them.
    pub text: BString,
}

impl Splice {
    /// `file` with the splice made.
    pub fn apply(&self, file: &[u8]) -> Vec<u8> {
        [&file[..self.range.start], self.text.as_slice(), &file[self.range.end..]].concat()
    }

    /// The splice that takes this one back, once it has been applied to `file`.
    pub fn inverse(&self, file: &[u8]) -> Splice {
        Splice { range: self.range.start..self.range.start + self.text.len(), text: file[self.range.clone()].into() }
    }
}
