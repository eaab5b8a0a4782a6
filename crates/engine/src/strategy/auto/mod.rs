//! The default: a few independent attempts, and more only while they disagree.

mod consensus;

use std::collections::HashSet;

use offshoot_history::{Attempt, AttemptCrossRun, BranchPoint, Event, Start, StopReason, Tests, Tree, path};

use crate::candidate::Candidate;
use crate::checks::Checker;
use crate::error::Result;
use crate::services::Services;

use super::{Decision, Strategy, attempts_left, branch, from_root, hindsight, wave_of};

struct Auto;

inventory::submit!(&Auto as &dyn Strategy);

impl Strategy for Auto {
    fn name(&self) -> &'static str {
        "auto"
    }

    fn default_selector(&self) -> &'static str {
        "auto"
    }

    /// Runs the sound attempts' reproductions on one another. The selector needs the same runs, and finds them cached.
    fn prepare(&self, services: &Services, checker: &Checker) -> Result<()> {
        let attempts: Vec<_> = {
            let tree = services.journal.tree();
            (0..tree.attempts.len()).filter(|&index| tree.attempts[index].is_sound()).collect()
        };
        if attempts.len() < 2 || services.settings.tests == Tests::Off || services.settings.accept.is_some() {
            return Ok(());
        }
        services.journal.doing(None, "running the attempts' reproductions on one another")?;
        let candidates: Vec<_> = attempts.iter().map(|&index| Candidate::of_attempt(services, index)).collect();
        let matrix = checker.cross_run(&Vec::from_iter(&candidates), &[])?;
        services.journal.record(Event::Compared(AttemptCrossRun { attempts, matrix }))
    }

    fn next(&self, tree: &Tree) -> Decision {
        if let Some(reason) = reason_to_stop(tree) {
            return Decision::Stop(reason);
        }
        let mut points = if branches_repeat(tree) { Vec::new() } else { unused_branch_points(tree) }.into_iter();
        let mut starts = Vec::new();
        for _ in 0..wave_size(tree).min(attempts_left(tree)) {
            starts.push(match points.next() {
                Some(point) => Start { note: hindsight::note(tree), ..branch(tree, point) },
                // A fresh attempt is told nothing, so that it can see the issue in a new way.
                None => from_root(tree, &starts),
            });
        }
        wave_of(starts)
    }
}

fn reason_to_stop(tree: &Tree) -> Option<StopReason> {
    if tree.settings.accept.is_none() {
        return consensus::is_reached(tree).then_some(StopReason::Agreement);
    }
    let is_accepted = |attempt: &Attempt| attempt.checks.as_ref().is_some_and(|checks| checks.accepted == Some(true));
    let mut undoubted = tree.attempts[tree.doubted..].iter();
    undoubted.any(|attempt| is_accepted(attempt) && attempt.is_sound()).then_some(StopReason::Accepted)
}

/// The fewest attempts that could end the run, and then more at a time as a hard issue shows itself.
fn wave_size(tree: &Tree) -> usize {
    match tree.attempts.len() {
        0 if tree.settings.accept.is_some() => 1,
        0 => 2,
        made => (made / 2).clamp(1, tree.settings.jobs),
    }
}

fn branches_repeat(tree: &Tree) -> bool {
    tree.attempts.last().is_some_and(|last| last.start.from.is_some()) && super::last_branch_repeated(tree)
}

/// The ends of the explorations that no branch has used yet, the most promising first.
///
/// Among equals the latest comes first, because its prefix is the likeliest to be in the provider's cache still.
fn unused_branch_points(tree: &Tree) -> Vec<BranchPoint> {
    let is_fresh = |attempt: &Attempt| attempt.start.from.is_none();
    let used: HashSet<_> = tree.attempts.iter().filter_map(|attempt| Some(attempt.start.from?.attempt)).collect();
    let unused = tree.attempts.iter().enumerate().rev().filter(|(index, it)| is_fresh(it) && !used.contains(index));
    let mut points: Vec<_> =
        unused.filter_map(|(attempt, it)| Some(BranchPoint { attempt, kept: end_of_exploration(it)? })).collect();
    points.sort_by_key(|point| (!tree.attempts[point.attempt].is_sound(), !tree.attempts[point.attempt].has_patch()));
    // A branch needs steps left to make and check its own edit.
    points.retain(|point| point.kept <= tree.settings.max_steps * 3 / 4);
    points
}

/// Just before the first edit or, for an attempt that made none, just after it last found a new file.
fn end_of_exploration(attempt: &Attempt) -> Option<usize> {
    let last_discovery = || {
        let mut seen = HashSet::new();
        let found = attempt.steps.iter().map(|step| step.explored.iter().filter(|file| seen.insert(*file)).count());
        found.collect::<Vec<_>>().iter().rposition(|&files| files > 0).map(|index| index + 1)
    };
    // Rejected replies, which are all that precedes a direct coder's edit, are nothing to build on.
    let is_useful = |kept: usize| attempt.steps[..kept].iter().any(|step| !step.malformed);
    path::first_edit(&attempt.steps)
        .or_else(last_discovery)
        .filter(|&kept| kept < attempt.steps.len() && is_useful(kept))
}

#[cfg(test)]
mod tests;
