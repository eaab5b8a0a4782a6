//! SWE-Search's value agent: a reward and an explanation for each new step.

mod duplicates;
mod review;
mod rule;

use std::sync::Arc;

use duplicates::Duplicates;
use offshoot_history::{Attempt, Event, StepOutline, Value, tool_calls};
pub(crate) use review::review_patch;

use crate::checks::Checker;
use crate::error::Result;
use crate::services::Services;

/// What a step did. Any kind may follow any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    /// Reading, searching or running something.
    Search,
    Plan,
    Edit,
    Finish,
}

impl Action {
    /// The kind of the step at `index`. A path that a limit ended is judged as a finish too.
    pub fn of(attempt: &Attempt, index: usize) -> Action {
        let step = &attempt.steps[index];
        if step.conclusion.is_some() || (attempt.is_finished() && index + 1 == attempt.steps.len()) {
            Action::Finish
        } else if step.edits_source() {
            Action::Edit
        } else if step.calls.iter().all(|call| tool_calls::thought_of(call).is_some()) {
            Action::Plan
        } else {
            Action::Search
        }
    }
}

/// A step that has no value yet.
struct Pending {
    attempt: usize,
    /// It is the last of these.
    path: Vec<Arc<StepOutline>>,
    action: Action,
    duplicate_of: Option<String>,
}

/// Values every step that has no value yet. They are recorded in order of attempts, so timing cannot change the tree.
pub(crate) fn value_new_steps(services: &Services, checker: &Checker) -> Result<()> {
    let pending = pending_steps(services);
    let values = services.workers.map(&pending, |step| value(services, checker, step))?;
    pending
        .iter()
        .zip(values)
        .try_for_each(|(step, value)| services.journal.record(Event::Valued { attempt: step.attempt, value }))
}

fn pending_steps(services: &Services) -> Vec<Pending> {
    let tree = services.journal.tree();
    let mut duplicates = Duplicates::among_valued(&tree);
    let mut pending = Vec::new();
    for (index, attempt) in tree.attempts.iter().enumerate() {
        for position in tree.valued.nodes[tree.valued.tip(index)].depth..attempt.steps.len() {
            pending.push(Pending {
                attempt: index,
                path: attempt.steps[..=position].to_vec(),
                action: Action::of(attempt, position),
                duplicate_of: duplicates.check(index, position).map(|original| original.to_string()),
            });
        }
    }
    pending
}

fn value(services: &Services, checker: &Checker, step: &Pending) -> Result<Value> {
    if let Some(original) = &step.duplicate_of {
        let explanation = format!("It comes to the same as step {original}.");
        return Ok(Value { reward: None, explanation, feedback: String::new(), by_model: false });
    }
    let changes_the_patch = matches!(step.action, Action::Edit | Action::Finish);
    if changes_the_patch || services.settings.mcts.paper {
        return review::review_step(services, checker, step.attempt, &step.path, step.action);
    }
    Ok(rule::value(&step.path, step.action, None))
}
