//! Takes the tree, and gives the attempts that should be sent their own patch's faults.

use offshoot_history::{Attempt, BranchPoint, Ending, Start, Tree, path, text};

use super::is_confident;
use crate::review;
use crate::strategy::branch;

/// Enough to read the faults, edit, test and finish.
const LEAST_STEPS_LEFT: usize = 4;
const MOST_TESTS_NAMED: usize = 10;
const LONGEST_OUTPUT: usize = 4_000;

/// A branch from the end of each attempt that has concrete faults and was never sent them, the latest first.
///
/// It resends a prefix that the provider has just cached, so it costs far less than a fresh attempt.
pub(super) fn starts(tree: &Tree) -> Vec<Start> {
    let repaired: Vec<_> = (0..tree.attempts.len()).filter_map(|index| tree.repaired_by(index)).collect();
    let start = |(index, attempt): (usize, &Attempt)| {
        let has_had_its_turn = attempt.start.from.is_some() && !attempt.start.is_follow_up || repaired.contains(&index);
        let has_room = path::turns(&attempt.steps) + LEAST_STEPS_LEFT <= tree.settings.max_steps;
        // The direct coder has no opening prompt, and no conversation to go on with.
        let is_agent = tree.opening_prompt.is_some() || attempt.start.agent.is_some();
        let can_go_on = attempt.ending == Some(Ending::Done) && has_room && is_agent;
        let note = note(attempt).filter(|_| can_go_on && !has_had_its_turn)?;
        Some(Start { note: Some(note), ..branch(tree, BranchPoint { attempt: index, kept: attempt.steps.len() }) })
    };
    tree.attempts.iter().enumerate().rev().filter_map(start).collect()
}

/// The repair of the last attempt, if that took up a follow-up and changed something, and is not accepted.
pub(crate) fn of_follow_up(tree: &Tree) -> Option<Start> {
    let index = tree.follow_up().filter(|index| index + 1 == tree.attempts.len())?;
    let attempt = &tree.attempts[index];
    if !review::is_wanted(&tree.settings) || is_confident(attempt) || attempt.patch() == tree.patch_before_follow_up() {
        return None;
    }
    starts(tree).into_iter().find(|start| start.from.is_some_and(|from| from.attempt == index))
}

/// `None` if neither the checks nor the reviewer have anything concrete to say.
fn note(attempt: &Attempt) -> Option<String> {
    let checks = attempt.checks.as_ref()?;
    let mut faults = Vec::new();
    faults.extend((checks.accepted == Some(false)).then(|| "The command that a fix must satisfy fails.".to_owned()));
    faults.extend(checks.other_failure().iter().map(|fault| format!("The patch {fault}.")));
    if !checks.regressions.is_empty() {
        let tests = checks.regressions[..checks.regressions.len().min(MOST_TESTS_NAMED)].join(", ");
        faults.push(format!("These tests passed as they were written, and now fail or were changed: {tests}"));
    }
    faults.extend(attempt.review.iter().flat_map(|review| &review.faults).map(|fault| format!("A reviewer: {fault}")));
    let output = match text::clip(checks.failure_output.trim(), LONGEST_OUTPUT) {
        output if output.is_empty() || checks.passed() => String::new(),
        output => format!("\n\nThe failures printed:\n{output}"),
    };
    (!faults.is_empty()).then(|| {
        format!(
            "Your patch was checked, and is not accepted yet. It is still in place.\n\n- {}{output}\n\n\
             A reviewer only reads, and can be wrong: try each of its claims before you act on it. Correct what is \
             real, run the tests again, and finish as before.",
            faults.join("\n- ")
        )
    })
}
