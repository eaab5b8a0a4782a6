//! How `auto` goes with no reviewer: where it branches, and when attempts agree well enough for the run to stop.

use std::collections::HashSet;

use offshoot_history::{Attempt, BranchPoint, Start, Tree, path};

use crate::candidate::Candidate;
use crate::footprint::{AGREEMENT, Footprint};
use crate::strategy::{branch, hindsight, last_branch_repeated};

/// One model repeats its own mistakes, so where tests could have shown a fix and none does, it takes this many.
const AGREEING_WITHOUT_PROOF: usize = 3;

/// Whether agreement can speak for this attempt. Where there is a review, that speaks instead.
pub(super) fn counts(attempt: &Attempt) -> bool {
    attempt.is_sound() && attempt.review.is_none()
}

pub(super) fn is_reached(tree: &Tree) -> bool {
    let cross_run = &tree.cross_run;
    let footprint =
        |index: usize| Footprint::of(&Candidate { patch: tree.attempts[index].patch(), ..Default::default() });
    let sound = (0..tree.attempts.len()).filter(|&index| counts(&tree.attempts[index]));
    let patches: Vec<_> = sound.map(|index| (index, footprint(index))).collect();
    // Patches that the selector has found wrong can back a new one, but cannot end the run among themselves.
    patches.iter().filter(|(attempt, _)| *attempt >= tree.doubted).any(|&(attempt, ref footprint)| {
        let allies = patches.iter().filter(|&&(other, ref theirs)| {
            tree.are_independent(attempt, other)
                && footprint.agreement(theirs) >= AGREEMENT
                && !cross_run.divides([attempt, other])
        });
        let mut agreeing = vec![attempt];
        for &(other, _) in allies.clone().filter(|(other, _)| is_unrefuted(tree, *other)) {
            if agreeing.iter().all(|&counted| tree.are_independent(counted, other)) {
                agreeing.push(other);
            }
        }
        allies.clone().any(|(other, _)| cross_run.proves([attempt, *other]))
            || (is_unrefuted(tree, attempt) && agreeing.len() >= agreeing_needed(tree))
    })
}

/// Branches from just before an earlier attempt's first edit, which are told how the patches so far fared.
pub(super) fn branches(tree: &Tree) -> Vec<Start> {
    let points = if branches_repeat(tree) { Vec::new() } else { unused_branch_points(tree) };
    points.into_iter().take(tree.settings.jobs).map(|point| hindsight::with_note(tree, branch(tree, point))).collect()
}

/// Neither a rival's test nor its own reproduction speaks against the attempt.
fn is_unrefuted(tree: &Tree, attempt: usize) -> bool {
    let fails_its_own = tree.attempts[attempt].reproduction().is_some() && tree.cross_run.finds_no_fix_in(attempt);
    !fails_its_own && tree.cross_run.unfixed(attempt).next().is_none()
}

fn agreeing_needed(tree: &Tree) -> usize {
    let tests_run = tree.attempts.iter().any(|attempt| attempt.checks.as_ref().is_some_and(|checks| checks.ran));
    // The direct coder, which has no opening prompt, cannot write a reproduction, so none is asked of it.
    let has_agent = tree.opening_prompt.is_some() || tree.attempts.iter().any(|attempt| attempt.start.agent.is_some());
    if tests_run && has_agent { AGREEING_WITHOUT_PROOF } else { 2 }
}

fn branches_repeat(tree: &Tree) -> bool {
    tree.attempts.last().is_some_and(|last| last.start.from.is_some()) && last_branch_repeated(tree)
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
