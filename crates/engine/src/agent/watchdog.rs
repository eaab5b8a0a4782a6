//! Noticing a model that has stopped making progress. It is warned before it is stopped.

use std::sync::Arc;

use offshoot_history::{Ending, OpeningPrompt, Step};
use offshoot_model::Stop;

const MOST_SILENT_TURNS: usize = 4;
const MOST_MALFORMED_TURNS: usize = 8;
const REPEATS_BEFORE_WARNING: usize = 3;
/// Polling a slow build looks like a loop, so there is room for it.
const MOST_REPEATS: usize = 8;
/// Wide enough to see a cycle of three different calls go round `MOST_REPEATS` times.
const WINDOW: usize = 3 * MOST_REPEATS;

/// How the steps have ended, if they have. It reads only stored steps, so a resumed run comes to the same answer.
pub(super) fn ending(steps: &[Arc<Step>]) -> Option<Ending> {
    let (last, earlier) = steps.split_last()?;
    let turns = || steps.iter().rev().filter(|step| step.compaction.is_none());
    let fruitless = turns().take_while(|step| step.malformed || step.turn.calls.is_empty()).count();
    if last.conclusion.is_some() {
        Some(Ending::Done)
    } else if turns().take_while(|step| step.turn.calls.is_empty()).count() >= MOST_SILENT_TURNS {
        Some(Ending::NoToolCalls)
    } else if fruitless >= MOST_MALFORMED_TURNS {
        Some(Ending::MalformedCalls)
    } else if occurrences(earlier, last) >= MOST_REPEATS {
        Some(Ending::Looping)
    } else {
        None
    }
}

/// What to say to the model after `step`, if it needs putting back on course.
pub(super) fn nudge(earlier: &[Arc<Step>], step: &Step, opening: &OpeningPrompt) -> Option<String> {
    let finish = opening.tools.last().map_or("", |tool| &tool.name);
    if step.turn.calls.is_empty() {
        let fault =
            if step.turn.stop == Stop::Length { "was cut off before any tool call" } else { "had no tool call" };
        return Some(format!("Your reply {fault}. Go on with a tool, or call `{finish}` if the work is complete."));
    }
    let times = occurrences(earlier, step);
    (times >= REPEATS_BEFORE_WARNING && step.conclusion.is_none()).then(|| {
        format!(
            "You have now made this call {times} times with the same result, and will be stopped at {MOST_REPEATS}. \
             Try another way. If you are waiting for something, wait inside one command with a longer `timeout`."
        )
    })
}

/// How often `step`'s calls have had this outcome since the last edit. After an edit, the same check is progress.
fn occurrences(earlier: &[Arc<Step>], step: &Step) -> usize {
    if step.turn.calls.is_empty() || !step.edits.is_empty() {
        return 0;
    }
    let since_edit = earlier.iter().rev().take(WINDOW).take_while(|other| other.edits.is_empty());
    1 + since_edit.filter(|other| exchanges(other).eq(exchanges(step))).count()
}

fn exchanges(step: &Step) -> impl Iterator<Item = [&String; 3]> {
    step.turn.calls.iter().zip(&step.results).map(|(call, result)| [&call.name, &call.arguments, &result.content])
}
