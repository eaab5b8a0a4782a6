//! SWE-Replay: explore from the root, or redo a step of an earlier attempt that broke no test.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use offshoot_history::{Attempt, BranchPoint, Settings, StepWeighting, Tree};

use super::{Decision, Strategy, attempts_left, branch, from_root, last_branch_repeated, wave_of};
use crate::checks::Checker;
use crate::error::Result;
use crate::hash::generator;
use crate::services::Services;

struct Replay;

inventory::submit!(&Replay as &dyn Strategy);

impl Strategy for Replay {
    fn name(&self) -> &'static str {
        "replay"
    }

    fn default_selector(&self) -> &'static str {
        "vote"
    }

    fn set_paper_values(&self, settings: &mut Settings) {
        (settings.attempts, settings.max_steps) = (10, 250);
        (settings.replay.explore_when_repeating, settings.replay.archive) = (settings.replay.explore, None);
    }

    fn prepare(&self, Services { settings, journal, .. }: &Services, _: &Checker) -> Result<()> {
        if settings.attempts < 3 {
            journal.notice("With fewer than 3 attempts, replay has little to branch from or to vote on.")?;
        }
        let will_start_afresh = {
            let tree = journal.tree();
            let mut checks = tree.attempts.iter().filter_map(|attempt| attempt.checks.as_ref()).peekable();
            attempts_left(&tree) > 0 && checks.peek().is_some() && checks.all(|checks| !checks.lost_tests().is_empty())
        };
        if will_start_afresh && settings.replay.filters_archive {
            journal.notice("Every patch so far breaks a test, so attempts start afresh until one does not.")?;
        }
        Ok(())
    }

    fn next(&self, tree: &Tree) -> Decision {
        let random = &mut generator(tree.settings.seed, &format!("wave {}", tree.waves));
        // The first trial runs alone, and no wave outgrows the archive that it learns from.
        let at_once = if tree.settings.follows_paper(self.name()) { 1 } else { tree.settings.jobs };
        let size = tree.attempts.len().clamp(1, at_once).min(attempts_left(tree));
        let (states, settings) = (states(tree), &tree.settings.replay);
        let explore = if last_branch_repeated(tree) { settings.explore_when_repeating } else { settings.explore };
        let mut starts = Vec::new();
        for _ in 0..size {
            let explores = random.f64() < explore || states.is_empty();
            let step = (!explores).then(|| sample_step(&states, settings.weighting, random));
            starts.push(step.map_or_else(|| from_root(tree, &starts), |step| branch(tree, step)));
        }
        wave_of(starts)
    }
}

/// A step that could be redone, and the paragraphs of reasoning in it.
type Weighted = (BranchPoint, usize);

/// The archive's steps, grouped by the set of files explored before them.
fn states(tree: &Tree) -> Vec<Vec<Weighted>> {
    let is_good = |attempt: &Attempt| {
        attempt.has_patch() && attempt.checks.as_ref().is_none_or(|checks| checks.lost_tests().is_empty())
    };
    let settings = &tree.settings.replay;
    let latest = tree.attempts.iter().enumerate().rev().filter(|(_, it)| !settings.filters_archive || is_good(it));
    let archive = latest.take(settings.archive.unwrap_or(usize::MAX));
    let mut states: BTreeMap<BTreeSet<&str>, Vec<Weighted>> = BTreeMap::new();
    for (index, attempt) in archive {
        let mut explored = BTreeSet::new();
        for (kept, step) in attempt.steps.iter().enumerate() {
            // A branch from before any file was read is a fresh run by another name.
            if !explored.is_empty() && !step.is_compaction {
                let point = BranchPoint { attempt: index, kept };
                states.entry(explored.clone()).or_default().push((point, step.paragraphs));
            }
            explored.extend(step.explored.iter().map(String::as_str));
        }
    }
    states.into_values().collect()
}

/// Draws a state, and then one of its steps.
fn sample_step(states: &[Vec<Weighted>], weighting: StepWeighting, random: &mut Rng) -> BranchPoint {
    let of_state = |steps: &Vec<Weighted>| match weighting {
        StepWeighting::Both | StepWeighting::Rarity => 1.0 / steps.len() as f64,
        StepWeighting::Reasoning => 0.0,
        // The softmax of this is in proportion to the number of steps.
        StepWeighting::Uniform => (steps.len() as f64).ln(),
    };
    let of_step = |&(_, paragraphs): &Weighted| match weighting {
        StepWeighting::Both | StepWeighting::Reasoning => paragraphs as f64,
        StepWeighting::Rarity | StepWeighting::Uniform => 0.0,
    };
    let state = &states[draw(&softmax(states.iter().map(of_state)), random)];
    state[draw(&softmax(state.iter().map(of_step)), random)].0
}

fn softmax(scores: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let highest = scores.clone().fold(f64::MIN, f64::max);
    let weights = scores.map(|score| (score - highest).exp());
    let total: f64 = weights.clone().sum();
    weights.map(|weight| weight / total).collect()
}

fn draw(probabilities: &[f64], random: &mut Rng) -> usize {
    let mut left = random.f64();
    let reached = probabilities.iter().position(|probability| {
        left -= probability;
        left < 0.0
    });
    reached.unwrap_or(probabilities.len() - 1)
}

#[cfg(test)]
mod tests;
