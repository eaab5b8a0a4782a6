//! A path of steps as the messages that a model sees.

use std::sync::Arc;

use offshoot_history::{OpeningPrompt, Step};
use offshoot_model::Message;

pub(super) struct Conversation<'a> {
    pub messages: Vec<Message<'a>>,
    /// How many messages are shared with the parent attempt.
    pub branch_point: Option<usize>,
}

/// History only ever grows at its end, because caches and reasoning blocks are bound to the exact prefix.
pub(super) fn of<'a>(
    opening: &'a OpeningPrompt,
    path: &'a [Arc<Step>],
    inherited: usize,
    note: Option<&'a str>,
) -> Conversation<'a> {
    let mut messages = vec![Message::User(&opening.task)];
    let mut branch_point = None;
    for (index, step) in path.iter().enumerate() {
        if let Some(task) = &step.compaction {
            (messages, branch_point) = (vec![Message::User(task)], None);
            continue;
        }
        messages.extend(step.note.as_deref().map(Message::User));
        messages.push(Message::Assistant(&step.turn));
        if !step.results.is_empty() {
            messages.push(Message::ToolResults(&step.results));
        }
        messages.extend(step.nudge.as_deref().map(Message::User));
        if index + 1 == inherited {
            branch_point = Some(messages.len());
        }
    }
    messages.extend(note.map(Message::User));
    Conversation { messages, branch_point }
}
