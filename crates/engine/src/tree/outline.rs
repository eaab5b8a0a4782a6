//! Steps without their conversation, which is how a live run's tree holds them.
//!
//! Output and reasoning are nearly all of a step's size, and only an agent at work needs them. It reads them back with
//! [`Run::whole`](crate::Run::whole).

use std::sync::Arc;

use offshoot_model::{ToolResult, Turn};

use super::{Event, Step};

/// What stands for the parts that a step in outline lacks.
#[derive(Clone, Copy)]
pub struct Omitted {
    /// The stored event that holds the whole step.
    pub event: i64,
    pub paragraphs: usize,
}

impl Event {
    /// The event with its step in outline, if it has one. `number` is what it is stored under.
    pub(crate) fn in_outline(&self, number: i64) -> Option<Event> {
        let Event::Stepped { actor, step } = self else { return None };
        Some(Event::Stepped { actor: actor.clone(), step: Arc::new(step.outline(number)) })
    }
}

impl Step {
    /// Keeps what the step did: its calls, which of them failed, its files and its cost.
    fn outline(&self, event: i64) -> Step {
        let Turn { calls, stop, usage, .. } = &self.turn;
        let verdict = |result: &ToolResult| ToolResult { is_error: result.is_error, ..ToolResult::default() };
        let emptied = |text: &Option<String>| text.as_ref().map(|_| String::new());
        Step {
            omitted: Some(Omitted { event, paragraphs: self.paragraphs() }),
            note: emptied(&self.note),
            turn: Turn { calls: calls.clone(), stop: *stop, usage: *usage, ..Turn::default() },
            results: self.results.iter().map(verdict).collect(),
            nudge: emptied(&self.nudge),
            compaction: emptied(&self.compaction),
            malformed: self.malformed,
            explored: self.explored.clone(),
            edits: self.edits.clone(),
            undo: Vec::new(),
            conclusion: self.conclusion.clone(),
            reproduction: self.reproduction.clone(),
            checkpoint: self.checkpoint.clone(),
        }
    }
}
