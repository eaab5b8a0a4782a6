//! Starting a shorter conversation when the context is full.
//!
//! The summary is cut from the steps themselves. That costs nothing, cannot overflow in its turn, and invents nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use offshoot_history::{OpeningPrompt, Step, path, text};
use offshoot_model::Turn;
use serde_json::json;
use text::clip;

use super::Agent;
use crate::error::Result;
use crate::prompt::prompt;

const LONGEST_SUMMARY: usize = 32_000;

/// The step that restarts the conversation, or `None` if that would not make it shorter.
pub(super) fn compact(agent: &Agent) -> Result<Option<Step>> {
    let (services, opening, steps, outlines) = (agent.services, &agent.opening, &agent.path, agent.outlines());
    let size = conversation_size(opening, steps);
    // A fifth of what overflowed leaves the new conversation room to work in.
    let room = (size.saturating_sub(opening.task.len()) / 5).min(LONGEST_SUMMARY);
    let explored: BTreeSet<_> = steps.iter().flat_map(|step| &step.explored).map(String::as_str).collect();
    let notes: Vec<_> = steps.iter().filter_map(|step| step.note.as_deref()).collect();
    let values = json!({
        "task": opening.task,
        "notes": clip(&notes.join("\n\n"), room),
        "explored": clip(&Vec::from_iter(explored).join(", "), room / 8),
        "steps": latest_steps(steps, room / 2),
        "diff": clip(&path::patch(&outlines).unwrap_or_default(), room / 2),
    });
    let task = services.prompts.render(prompt!("compaction"), values)?;
    if task.len() >= size - size / 20 {
        return Ok(None);
    }
    let mut step = Step::new(Turn::synthetic("", Vec::new()), path::checkpoint(&outlines));
    step.compaction = Some(task);
    Ok(Some(step))
}

fn conversation_size(opening: &OpeningPrompt, steps: &[Arc<Step>]) -> usize {
    steps.iter().fold(opening.task.len(), |size, step| match &step.compaction {
        Some(task) => task.len(),
        None => {
            let calls = step.turn.calls.iter().map(|call| call.arguments.len());
            let results = step.results.iter().map(|result| result.content.len());
            size + step.turn.text.len() + step.turn.reasoning.len() + calls.chain(results).sum::<usize>()
        }
    })
}

/// As many of the last steps as fit, in outline, oldest first.
fn latest_steps(steps: &[Arc<Step>], mut room: usize) -> Vec<String> {
    let piece = (room / 8).clamp(40, 500);
    let mut outlines = Vec::new();
    for step in steps.iter().rev().filter(|step| step.compaction.is_none()) {
        let mut outline = clip(&step.turn.text, piece).into_owned();
        for (call, result) in step.turn.calls.iter().zip(&step.results) {
            outline +=
                &format!("\n{} {}\n=> {}", call.name, clip(&call.arguments, piece), clip(&result.content, piece));
        }
        let Some(left) = room.checked_sub(outline.len() + 2) else { break };
        room = left;
        outlines.push(outline.trim().to_owned());
    }
    outlines.reverse();
    outlines
}
