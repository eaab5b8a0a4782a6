//! Rewards that need no model. None is high, so an edit that a model has praised outranks any read.

use std::sync::Arc;

use offshoot_history::{Checks, StepOutline, Value};

use super::Action;

/// Values the last step of `path`. `checks` are those of its patch, if it has one and they were run.
pub(super) fn value(path: &[Arc<StepOutline>], action: Action, checks: Option<&Checks>) -> Value {
    let (reward, explanation) = match (action, checks) {
        (Action::Edit | Action::Finish, None) => (-50.0, "It leaves no change."),
        (Action::Edit | Action::Finish, Some(checks)) if !checks.passed() => (-50.0, "The change fails a check."),
        (Action::Edit | Action::Finish, Some(_)) => (50.0, "The change fails no check."),
        (Action::Search | Action::Plan, _) => of_exploration(path),
    };
    Value { reward: Some(reward), explanation: explanation.into(), feedback: String::new(), by_model: false }
}

fn of_exploration(path: &[Arc<StepOutline>]) -> (f64, &'static str) {
    let Some((step, earlier)) = path.split_last() else { return (0.0, "Nothing has been done.") };
    let is_new = |file: &String| !earlier.iter().any(|step| step.explored.contains(file));
    if step.malformed || step.was_nudged {
        (-50.0, "It made no usable call, or repeated one.")
    } else if step.has_error {
        (-25.0, "A call failed.")
    } else if step.explored.iter().any(is_new) {
        (50.0, "It read a file that had not been read.")
    } else {
        (25.0, "It read no new file.")
    }
}
