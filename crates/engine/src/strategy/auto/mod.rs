//! The default: one attempt, and more only while there is doubt.
//!
//! A reviewer settles the doubt if the run has one. If it has none, independent attempts must agree.

mod agreement;
pub(crate) mod repair;

use offshoot_history::{Attempt, AttemptCrossRun, Event, Review, StopReason, Tests, Tree};

use super::{Decision, Strategy, attempts_left, from_root, wave_of};
use crate::candidate::Candidate;
use crate::checks::Checker;
use crate::error::Result;
use crate::footprint::read_facts;
use crate::review::{self, Reviewer};
use crate::services::Services;
use crate::view::Judged;

/// One attempt that finds nothing to change may have misread the issue.
const ENOUGH_FOR_NO_CHANGE: usize = 2;

struct Auto;

inventory::submit!(&Auto as &dyn Strategy);

impl Strategy for Auto {
    fn name(&self) -> &'static str {
        "auto"
    }

    fn default_selector(&self) -> &'static str {
        "auto"
    }

    fn prepare(&self, services: &Services, checker: &Checker) -> Result<()> {
        if let Some(reviewer) = Reviewer::of(services.reading()) {
            review_new_attempts(&reviewer, services, checker)?;
            // The search must not stop at a patch that will then fail its final run.
            while run_final_checks(services, checker)? {
                review_new_attempts(&reviewer, services, checker)?;
            }
        }
        cross_run_unreviewed(services, checker)
    }

    fn next(&self, tree: &Tree) -> Decision {
        if let Some(reason) = reason_to_stop(tree) {
            return Decision::Stop(reason);
        }
        let has_reviewer = review::is_wanted(&tree.settings);
        let mut branches = if has_reviewer { repair::starts(tree) } else { agreement::branches(tree) }.into_iter();
        let mut starts = Vec::new();
        for _ in 0..wave_size(tree, has_reviewer).min(attempts_left(tree)) {
            // A fresh attempt is told nothing, so that it can see the issue in a new way.
            starts.push(branches.next().unwrap_or_else(|| from_root(tree, &starts)));
        }
        wave_of(starts)
    }
}

fn reason_to_stop(tree: &Tree) -> Option<StopReason> {
    let no_change = (0..tree.attempts.len()).filter(|&index| tree.attempts[index].no_change().is_some());
    let from_scratch = no_change.filter(|&index| tree.attempts[index].start.from.is_none());
    let is_accepted = |attempt: &Attempt| {
        agreement::counts(attempt) && attempt.checks.as_ref().is_some_and(|checks| checks.accepted == Some(true))
    };
    // A command that passes on the base too gives no result, and so cannot end the run.
    let accept_decides = tree.attempts.iter().any(|it| it.checks.as_ref().is_some_and(|it| it.accepted.is_some()));
    if tree.attempts.iter().any(is_confident) {
        Some(StopReason::Confident)
    } else if from_scratch.count() >= ENOUGH_FOR_NO_CHANGE && !tree.attempts.iter().any(Attempt::has_patch) {
        Some(StopReason::NoChange)
    } else if accept_decides {
        tree.attempts[tree.doubted..].iter().any(is_accepted).then_some(StopReason::Accepted)
    } else {
        agreement::is_reached(tree).then_some(StopReason::Agreement)
    }
}

fn is_confident(attempt: &Attempt) -> bool {
    attempt.is_sound() && attempt.review.as_ref().is_some_and(Review::is_confident)
}

/// The fewest attempts that could end the run, and then more at a time as a hard issue shows itself.
fn wave_size(tree: &Tree, has_reviewer: bool) -> usize {
    match tree.attempts.len() {
        0 if has_reviewer || tree.settings.accept.is_some() => 1,
        0 => 2,
        made => (made / 2).clamp(1, tree.settings.jobs),
    }
}

fn candidates_where(services: &Services, is_wanted: impl Fn(&Attempt) -> bool) -> Vec<Candidate> {
    let tree = services.journal.tree();
    let current = tree.follow_up().unwrap_or(0)..tree.attempts.len();
    let attempts: Vec<_> = current.filter(|&index| is_wanted(&tree.attempts[index])).collect();
    drop(tree);
    attempts.into_iter().map(|index| Candidate::of_attempt(services, index)).collect()
}

fn review_new_attempts(reviewer: &Reviewer, services: &Services, checker: &Checker) -> Result<()> {
    let is_new = |attempt: &Attempt| !attempt.is_reviewed && attempt.checks.as_ref().is_some_and(review::could_pass);
    let candidates = candidates_where(services, is_new);
    let (facts, checks) = (read_facts(&candidates), services.workers.map(&candidates, |it| checker.check(it))?);
    let judged = |index: usize| Judged { candidate: &candidates[index], facts: &facts[index], checks: &checks[index] };
    reviewer.review(&Vec::from_iter((0..candidates.len()).map(judged))).map(drop)
}

/// Gives each patch that could end the search its final run, and says whether that found anything new.
fn run_final_checks(services: &Services, checker: &Checker) -> Result<bool> {
    for candidate in candidates_where(services, is_confident) {
        let Some(attempt) = candidate.attempt else { continue };
        let checks = checker.final_run(&candidate)?;
        let mut waived = checks.clone();
        waived.apply_review(services.journal.tree().attempts[attempt].review.as_ref());
        if waived.passed() {
            break;
        }
        services.journal.record(Event::Checked { attempt, checks: Box::new(checks) })?;
        return Ok(true);
    }
    Ok(false)
}

/// Runs on one another the reproductions of attempts that can only agree. The selector finds the same runs stored.
fn cross_run_unreviewed(services: &Services, checker: &Checker) -> Result<()> {
    if services.settings.tests == Tests::Off || services.settings.accept.is_some() {
        return Ok(());
    }
    let candidates = candidates_where(services, agreement::counts);
    if candidates.len() < 2 {
        return Ok(());
    }
    services.journal.doing(None, "running the attempts' reproductions on one another")?;
    let matrix = checker.cross_run(&Vec::from_iter(&candidates), &[])?;
    let attempts = candidates.iter().filter_map(|candidate| candidate.attempt).collect();
    services.journal.record(Event::Compared(AttemptCrossRun { attempts, matrix }))
}

#[cfg(test)]
mod tests;
