//! When attempts agree well enough for the run to stop.

use std::collections::BTreeSet;

use offshoot_history::Tree;

use crate::candidate::Candidate;
use crate::footprint::{AGREEMENT, Footprint};

/// One model repeats its own mistakes, so where tests could have shown a fix and none does, it takes this many.
const AGREEING_WITHOUT_PROOF: usize = 3;

pub(super) fn is_reached(tree: &Tree) -> bool {
    let comparison = &tree.cross_run;
    let footprint =
        |index: usize| Footprint::of(&Candidate { patch: tree.attempts[index].patch(), ..Default::default() });
    let sound = (0..tree.attempts.len()).filter(|&index| tree.attempts[index].is_sound());
    let sound_patches: Vec<_> = sound.map(|index| (index, tree.family(index), footprint(index))).collect();
    // Patches that the selector has found wrong can back a new one, but cannot end the run among themselves.
    sound_patches.iter().filter(|(attempt, ..)| *attempt >= tree.doubted).any(|(attempt, family, footprint)| {
        let allies = sound_patches.iter().filter(|(other, other_family, other_footprint)| {
            other_family != family
                && footprint.agreement(other_footprint) >= AGREEMENT
                && !comparison.divides([*attempt, *other])
        });
        let unrefuted = allies.clone().filter(|(other, ..)| is_unrefuted(tree, *other));
        let families: BTreeSet<_> = unrefuted.map(|(_, family, _)| family).collect();
        allies.clone().any(|(other, ..)| comparison.proves([*attempt, *other]))
            || (is_unrefuted(tree, *attempt) && families.len() + 1 >= agreeing_needed(tree))
    })
}

/// Neither a rival's test nor its own reproduction speaks against the attempt.
fn is_unrefuted(tree: &Tree, attempt: usize) -> bool {
    let fails_its_own = tree.attempts[attempt].reproduction().is_some() && tree.cross_run.finds_no_fix_in(attempt);
    !fails_its_own && tree.cross_run.unfixed(attempt).next().is_none()
}

fn agreeing_needed(tree: &Tree) -> usize {
    let tests_run = tree.attempts.iter().any(|attempt| attempt.checks.as_ref().is_some_and(|checks| checks.ran));
    // Only an agent has an opening prompt. The direct coder cannot write a reproduction, so none is asked of it.
    if tests_run && tree.opening_prompt.is_some() { AGREEING_WITHOUT_PROOF } else { 2 }
}
