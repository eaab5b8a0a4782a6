//! Carries out a strategy's waves, then has a patch chosen.

mod allowance;
mod wave;

use std::collections::BTreeSet;
use std::sync::Arc;

use allowance::Allowance;
use offshoot_model::Purse;

use crate::candidate::Candidate;
use crate::settings::{Strategy, Tests};
use crate::strategy::auto::Comparison;
use crate::strategy::{self, Decision, StopReason};
use crate::tree::{Attempt, Ending, Event, Tree};
use crate::{Error, Result, Run, select, value};

/// Takes a run from wherever it stands to its verdict. After an error, calling this again goes on from there.
pub fn solve(run: &Arc<Run>) -> Result<()> {
    if run.tree().verdict.is_some() {
        return Ok(());
    }
    if run.settings.only_chooses && run.tree().given.is_empty() {
        return Err(Error::Usage(
            "this run was cut short before it had its patches. Run `offshoot select` again.".into(),
        ));
    }
    run.keep_settings()?;
    run.workspace.opening_notices().into_iter().try_for_each(|notice| run.notice(notice))?;
    run.evidence.probe(run)?;
    search_and_choose(run)
}

fn search_and_choose(run: &Run) -> Result<()> {
    loop {
        search(run)?;
        run.doing(None, "choosing a patch")?;
        let verdict = select::choose(run, &Candidate::gather(run))?;
        if verdict.none_of_these && may_try_more(run) {
            run.record(Event::Doubted)?;
            continue;
        }
        run.workspace.notices().into_iter().try_for_each(|notice| run.notice(notice))?;
        return run.record(Event::Chosen(Arc::new(verdict)));
    }
}

fn may_try_more(run: &Run) -> bool {
    let tree = run.tree();
    tree.stopped_early() && tree.attempts.len() < run.settings.attempts && can_afford_an_attempt(run, &tree)
}

fn search(run: &Run) -> Result<()> {
    if run.settings.strategy == Strategy::Replay && run.settings.attempts < 3 {
        run.notice("With fewer than 3 attempts, replay has little to branch from or to vote on.")?;
    }
    while run.tree().stop.is_none() {
        wave::finish(run)?;
        match run.settings.strategy {
            Strategy::Mcts => value::value_new_steps(run)?,
            Strategy::Auto => compare_attempts(run)?,
            Strategy::Sample | Strategy::Replay => {}
        }
        let decision = decide(&run.tree());
        match decision {
            Decision::Wave(moves) => {
                warn_if_all_regress(run)?;
                run.record(Event::Planned(moves))?;
            }
            Decision::Stop(reason) => run.record(Event::Stopped(reason))?,
        }
    }
    Ok(())
}

fn decide(tree: &Tree) -> Decision {
    let is_cut_short = |attempt: &Attempt| attempt.ending == Some(Ending::Budget);
    // Moves are left waiting only when they cannot be afforded.
    if !tree.waiting.is_empty() || (!tree.retried && tree.attempts.iter().any(is_cut_short)) {
        return Decision::Stop(StopReason::Budget);
    }
    strategy::next(tree)
}

pub(crate) fn can_afford_an_attempt(run: &Run, tree: &Tree) -> bool {
    let remaining = run.budget.remaining(Purse::Attempts);
    remaining.is_none_or(|remaining| Allowance::of(tree, remaining).covers_a_start(&BTreeSet::new()))
}

fn warn_if_all_regress(run: &Run) -> Result<()> {
    let all_regress = {
        let tree = run.tree();
        let mut checks = tree.attempts.iter().filter_map(|attempt| attempt.checks.as_ref()).peekable();
        checks.peek().is_some() && checks.all(|checks| !checks.regressions.is_empty())
    };
    if all_regress && run.settings.strategy == Strategy::Replay {
        run.notice("Every patch so far breaks a test, so attempts start afresh until one does not.")?;
    }
    Ok(())
}

/// Runs the sound attempts' reproductions on one another. The selector needs the same runs, and finds them cached.
fn compare_attempts(run: &Run) -> Result<()> {
    let attempts: Vec<_> = {
        let tree = run.tree();
        (0..tree.attempts.len()).filter(|&index| tree.attempts[index].is_sound()).collect()
    };
    if attempts.len() < 2 || run.settings.tests == Tests::Off || run.settings.accept.is_some() {
        return Ok(());
    }
    run.doing(None, "running the attempts' reproductions on one another")?;
    let candidates: Vec<_> = attempts.iter().map(|&index| Candidate::of_attempt(run, index)).collect();
    let matrix = run.evidence.cross_run(run, &Vec::from_iter(&candidates), &[])?;
    run.record(Event::Compared(Comparison { attempts, matrix }))
}
