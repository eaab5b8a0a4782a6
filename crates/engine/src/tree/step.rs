use offshoot_model::{ToolResult, ToolSpec, Turn};
use offshoot_sandbox::Checkpoint;
use serde::{Deserialize, Serialize};

use super::Omitted;
use crate::candidate::Reproduction;
use crate::tools::{UndoChange, thought_of};

/// Stands in for paragraphs where a provider hides the reasoning and reports only its length.
const TOKENS_PER_PARAGRAPH: u64 = 100;

/// How a conversation opens. It is stored so that a later release resends the same prefix.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Brief {
    pub system: String,
    pub task: String,
    pub tools: Vec<ToolSpec>,
}

/// One turn of a model and what came of it. Steps never change, so attempts share their prefixes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    /// The user message that came just before the turn: a hint, feedback, or the direct coder's question.
    pub note: Option<String>,
    pub turn: Turn,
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
    pub edits: Vec<FileDiff>,
    pub undo: Vec<UndoChange>,
    /// The arguments of the call that ended the task.
    pub conclusion: Option<serde_json::Value>,
    pub reproduction: Option<Reproduction>,
    /// The sandbox after the step.
    pub checkpoint: Checkpoint,
    /// Set on a step in outline, whose messages, output and undo history are only in the store.
    #[serde(skip)]
    pub omitted: Option<Omitted>,
}

/// One file's whole difference from the base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileDiff {
    pub path: String,
    /// `None` once the file is as it was in the base.
    pub diff: Option<String>,
    pub is_new: bool,
}

impl Step {
    /// A step in which nothing has happened but the turn.
    pub fn new(turn: Turn, checkpoint: Checkpoint) -> Step {
        Step {
            note: None,
            turn,
            results: Vec::new(),
            nudge: None,
            compaction: None,
            malformed: false,
            explored: Vec::new(),
            edits: Vec::new(),
            undo: Vec::new(),
            conclusion: None,
            reproduction: None,
            checkpoint,
            omitted: None,
        }
    }

    /// Whether a call was malformed or failed.
    pub fn has_error(&self) -> bool {
        self.malformed || self.results.iter().any(|result| result.is_error)
    }

    /// Whether the step changed existing code, as opposed to tests and new files, which are mostly scratch at first.
    pub fn edits_source(&self) -> bool {
        self.edits.iter().any(|edit| !edit.is_new && !offshoot_syntax::is_test_path(&edit.path))
    }

    /// How much the model reasoned in this step.
    pub fn paragraphs(&self) -> usize {
        if let Some(omitted) = self.omitted {
            return omitted.paragraphs;
        }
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
