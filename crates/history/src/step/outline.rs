//! A step without its conversation, which is how the tree holds it.
//!
//! Output and reasoning are nearly all of a step's size, and only an agent at work or a reader needs them.

use offshoot_model::{ToolCall, Usage};
use offshoot_sandbox::Checkpoint;

use super::{EditedFile, Step};
use crate::checks::Reproduction;

/// What a step did. [`Database::step`](crate::store::Database::step) gives the whole [`Step`].
#[derive(Clone, Default)]
pub struct StepOutline {
    /// The number of the stored event that holds the whole step.
    pub event: i64,
    /// The tools that the model called.
    pub calls: Vec<ToolCall>,
    /// What the turn was billed.
    pub usage: Usage,
    /// See [`Step::paragraphs`].
    pub paragraphs: usize,
    /// See [`Step::has_error`].
    pub has_error: bool,
    /// See [`Step::malformed`].
    pub malformed: bool,
    /// The model had to be put back on course after it.
    pub was_nudged: bool,
    /// It only shortened the conversation.
    pub is_compaction: bool,
    /// See [`Step::explored`].
    pub explored: Vec<String>,
    /// See [`Step::edits`].
    pub edits: Vec<EditedFile>,
    /// See [`Step::conclusion`].
    pub conclusion: Option<serde_json::Value>,
    /// See [`Step::reproduction`].
    pub reproduction: Option<Reproduction>,
    /// The sandbox after the step.
    pub checkpoint: Checkpoint,
}

impl StepOutline {
    /// Whether the step changed existing code, as opposed to tests and new files, which are mostly scratch at first.
    pub fn edits_source(&self) -> bool {
        self.edits.iter().any(|edit| !edit.is_new && !offshoot_syntax::is_test_path(&edit.path))
    }
}

impl Step {
    /// The outline of this step, which is stored in the event of that number.
    pub fn outline(&self, event: i64) -> StepOutline {
        StepOutline {
            event,
            calls: self.turn.calls.clone(),
            usage: self.turn.usage,
            paragraphs: self.paragraphs(),
            has_error: self.has_error(),
            malformed: self.malformed,
            was_nudged: self.nudge.is_some(),
            is_compaction: self.compaction.is_some(),
            explored: self.explored.clone(),
            edits: self.edits.clone(),
            conclusion: self.conclusion.clone(),
            reproduction: self.reproduction.clone(),
            checkpoint: self.checkpoint.clone(),
        }
    }
}
