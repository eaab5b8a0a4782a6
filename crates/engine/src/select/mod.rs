//! Chooses one patch: a selector takes the candidates, and gives a verdict. Cheap evidence comes first, and models last.
//!
//! The selectors are in `selectors/`, one to a file. The other modules are the stages that they are made of.

mod agents;
mod ballot;
mod candidate_set;
mod contests;
mod offline;
mod ranking;
mod reviews;
mod selectors;
mod subset;
mod tester;
#[cfg(test)]
pub(crate) mod tests;
mod voting;

use candidate_set::{CandidateSet, RegressionFilter};
pub use offline::{ParsedPool, choose_offline};
use offshoot_history::{Attempt, Matrix, Reproduction, Tests, Tree, Verdict, text};
use ranking::{Ranking, VoteWeighting};
pub use selectors::{COMMAND, ModelUse, Selector, named, names};

use crate::candidate::Candidate;
use crate::checks::Checker;
use crate::error::Result;
use crate::review::Reviewer;
use crate::services::Services;

const LONGEST_REASON: usize = 2_000;

/// Chooses among the candidates with the run's selector.
pub(crate) fn choose(services: &Services, checker: &Checker, candidates: &[Candidate]) -> Result<Verdict> {
    let valid = CandidateSet::new(candidates, services.settings.accept.is_some());
    if valid.remaining.is_empty() {
        return Ok(with_reason_for_no_change(valid.into_verdict_without_winner(), &services.journal.tree()));
    }
    let selector = named(&services.settings.selector)?;
    let mut chooser = Chooser { services, checker, reviewer: Reviewer::of(services.reading()), valid };
    checker.share_time_among(candidates);
    let (mut failed_final_run, mut given_more_time) = (Vec::new(), Vec::new());
    let verdict = loop {
        let mut verdict = selector.choose(&chooser)?;
        // A failure that was found in haste may go once the checks get the time that was kept for the winner.
        let was_rushed = |&winner: &usize| verdict.failure.is_some() && verdict.assessments[winner].checks.out_of_time;
        if let Some(winner) = verdict.winner.filter(|winner| was_rushed(winner) && !given_more_time.contains(winner)) {
            given_more_time.push(winner);
            checker.final_run(&candidates[winner])?;
            continue;
        }
        let Some(winner) =
            verdict.winner.filter(|winner| verdict.failure.is_none() && !failed_final_run.contains(winner))
        else {
            break verdict;
        };
        let mut checks = checker.final_run(&candidates[winner])?;
        if chooser.reviewer.is_some() {
            checks.apply_review(verdict.assessments[winner].review.as_ref());
        }
        // A rival that removes no test goes first, so the choice is made again if only the final run showed this.
        if checks.passed() && checks.removed.len() <= verdict.assessments[winner].checks.removed.len() {
            verdict.assessments[winner].checks = checks;
            verdict.verify();
            break verdict;
        }
        // `check` now gives the final run's result, so choosing again tries the next candidate.
        failed_final_run.push(winner);
        chooser.valid.is_out_of_time = checker.is_out_of_time();
    };
    if let Some(winner) = verdict.winner.filter(|_| verdict.failure.is_none()) {
        checker.tell_of_gaps(&candidates[winner].label, &verdict.assessments[winner].checks)?;
    }
    for test in verdict.winner.iter().flat_map(|&winner| &verdict.assessments[winner].checks.contested) {
        let notice = format!("The chosen patch changes what {test} expects. Check that the issue asks for that.");
        services.journal.notice(notice)?;
    }
    if let Some(removal) = verdict.winner.and_then(|winner| verdict.assessments[winner].checks.removal()) {
        services.journal.notice(format!("The chosen patch {removal}. Check that the issue asks for that."))?;
    }
    Ok(verdict)
}

/// Attempts that ended on purpose with no patch have an answer, which is more use than "nothing changed".
fn with_reason_for_no_change(verdict: Verdict, tree: &Tree) -> Verdict {
    let conclusions: Vec<_> = tree.attempts.iter().filter_map(Attempt::no_change).collect();
    let Some(&(kind, said)) = conclusions.last() else { return verdict };
    let attempts = text::count(tree.attempts.len(), "attempt");
    let reason = format!("{kind}, by {} of {attempts}: {}", conclusions.len(), text::clip(said.trim(), LONGEST_REASON));
    Verdict { no_change: Some(kind), reason, ..verdict }
}

fn by_vote(mut set: CandidateSet) -> Verdict {
    let ranking = Ranking::by_votes(&mut set, VoteWeighting::PerAttempt);
    RankedSet { set, ranking }.into_verdict()
}

/// What a selector works with: at least one valid candidate, and the stages that put others out or rank them.
pub struct Chooser<'a> {
    services: &'a Services,
    checker: &'a Checker,
    /// Only the selectors `auto` and `review` have one.
    reviewer: Option<Reviewer<'a>>,
    valid: CandidateSet<'a>,
}

impl<'a> Chooser<'a> {
    /// The set after the acceptance command and the base's tests, less what the reviewer waives.
    fn checked(&self, filter: RegressionFilter) -> Result<CandidateSet<'a>> {
        let mut set = self.valid.clone();
        let check = |&index: &usize| self.checker.check(&set.candidates[index]);
        let mut checks = self.services.workers.map(&set.remaining, check)?;
        if let Some(reviewer) = &self.reviewer {
            set.add_reviews(reviewer, &mut checks)?;
        }
        set.apply_checks(checks, filter);
        Ok(set)
    }

    /// Ranked by reviews if there are any, and below them by tests and overlap. `extra` are the tester's tests.
    fn ranked_by_evidence(&self, extra: &[Reproduction]) -> Result<RankedSet<'a>> {
        let set = match self.reviewer {
            Some(_) => self.checked(RegressionFilter::Fewest)?,
            None => self.checked_with_contests()?,
        };
        let RankedSet { mut set, mut ranking } = RankedSet::by_overlap(set);
        if let Some(matrix) = self.cross_run(&set, extra)? {
            ranking.weigh_tests(&mut set, matrix);
        }
        ranking.weigh_reviews(&mut set);
        Ok(RankedSet { set, ranking })
    }

    /// The survivors' own tests and the `extra` ones on every survivor, unless tests are off.
    fn cross_run(&self, set: &CandidateSet, extra: &[Reproduction]) -> Result<Option<Matrix>> {
        if self.services.settings.tests == Tests::Off {
            return Ok(None);
        }
        self.services.journal.doing(None, "running the patches' own tests on one another")?;
        let survivors: Vec<_> = set.remaining.iter().map(|&index| &set.candidates[index]).collect();
        self.checker.cross_run(&survivors, extra).map(Some)
    }
}

/// A set whose survivors are in order.
struct RankedSet<'a> {
    set: CandidateSet<'a>,
    ranking: Ranking,
}

impl<'a> RankedSet<'a> {
    fn by_overlap(mut set: CandidateSet<'a>) -> RankedSet<'a> {
        let mut ranking = Ranking::by_votes(&mut set, VoteWeighting::PerFamily);
        ranking.weigh_overlap(&mut set);
        RankedSet { set, ranking }
    }

    /// One candidate for each cluster, the leader first.
    fn finalists(&self) -> Vec<usize> {
        self.ranking.clusters.iter().map(|cluster| cluster.best).collect()
    }

    fn into_verdict(self) -> Verdict {
        let decision = self.ranking.winner(&self.set);
        self.set.into_verdict(decision)
    }
}
