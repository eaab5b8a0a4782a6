//! Choosing one patch: the cheapest evidence first, and models last.

mod ballot;
mod contests;
mod debate;
mod field;
mod footprint;
mod given;
mod models;
mod offline;
mod panel;
mod ranking;
mod reading;
#[cfg(test)]
mod tests;
mod verdict;

use field::{Field, Filter};
pub(crate) use footprint::hash;
pub use footprint::{AGREEMENT, Footprint, strays};
pub use given::{Submission, submit};
pub use offline::{ReadPool, choose_offline};
use ranking::{Franchise, Ranking};
pub use verdict::{Assessment, Ballot, Choice, Coverage, CrossRun, Dropped, Stage, StageRecord, Verdict, Verified};

use crate::candidate::Candidate;
use crate::evidence::{Matrix, TestSet, in_parallel};
use crate::settings::{Selector, Tests};
use crate::{Result, Run};

/// Chooses among the candidates with the run's selector.
pub fn choose(run: &Run, candidates: &[Candidate]) -> Result<Verdict> {
    let valid = Field::new(candidates, run.settings.accept.is_some());
    if valid.remaining.is_empty() {
        return Ok(valid.into_verdict_without_winner());
    }
    let selection = Selection::new(run, valid)?;
    let verdict = match run.settings.selector {
        Selector::Vote => Ok(by_vote(selection.checked(Filter::Fewest)?)),
        Selector::Evidence => Ok(selection.weighed(&[])?.into_verdict()),
        Selector::Judge => selection.by_judge(),
        Selector::Agents => selection.by_agents(),
        Selector::Value => selection.by_value(),
        Selector::Debate => selection.by_debate(),
        Selector::Auto => selection.by_evidence_then_agents(),
    }?;
    for test in verdict.winner.iter().flat_map(|&winner| &verdict.assessments[winner].checks.contested) {
        run.notice(format!("The chosen patch changes what {test} expects. Check that the issue asks for that."))?;
    }
    Ok(verdict)
}

fn by_vote(mut field: Field) -> Verdict {
    let ranking = Ranking::by_votes(&mut field, Franchise::OneVoteAnAttempt);
    Standing { field, ranking }.into_verdict()
}

/// A run's choice among at least one valid candidate.
struct Selection<'a> {
    run: &'a Run,
    valid: Field<'a>,
    /// For work that needs a sandbox each.
    workers: rayon::ThreadPool,
}

impl<'a> Selection<'a> {
    fn new(run: &'a Run, valid: Field<'a>) -> Result<Selection<'a>> {
        let workers = run.workers(run.settings.jobs)?;
        Ok(Selection { run, valid, workers })
    }

    /// The field after the acceptance command and the base's tests.
    fn checked(&self, filter: Filter) -> Result<Field<'a>> {
        let mut field = self.valid.clone();
        let check = |&index: &usize| self.run.evidence.check(self.run, &field.candidates[index]);
        let checks = in_parallel(self.run, &field.remaining, check)?;
        field.apply_checks(checks, filter);
        Ok(field)
    }

    /// Every stage that needs no model, with the tester's tests if it wrote any.
    fn weighed(&self, extra: &[TestSet]) -> Result<Standing<'a>> {
        let Standing { mut field, mut ranking } = Standing::by_overlap(self.checked_with_contests()?);
        if let Some(matrix) = self.cross_run(&field, extra)? {
            ranking.weigh_tests(&mut field, matrix);
        }
        Ok(Standing { field, ranking })
    }

    /// The survivors' own tests and the `extra` ones on every survivor, unless tests are off.
    fn cross_run(&self, field: &Field, extra: &[TestSet]) -> Result<Option<Matrix>> {
        if self.run.settings.tests == Tests::Off {
            return Ok(None);
        }
        self.run.doing(None, "running the patches' own tests on one another")?;
        let survivors: Vec<_> = field.remaining.iter().map(|&index| &field.candidates[index]).collect();
        self.run.evidence.cross_run(self.run, &survivors, extra).map(Some)
    }
}

/// A field whose survivors are in order.
struct Standing<'a> {
    field: Field<'a>,
    ranking: Ranking,
}

impl<'a> Standing<'a> {
    fn by_overlap(mut field: Field<'a>) -> Standing<'a> {
        let mut ranking = Ranking::by_votes(&mut field, Franchise::OneVoteAFamily);
        ranking.weigh_overlap(&mut field);
        Standing { field, ranking }
    }

    /// One candidate for each cluster, the leader first.
    fn finalists(&self) -> Vec<usize> {
        self.ranking.clusters.iter().map(|cluster| cluster.best).collect()
    }

    fn into_verdict(self) -> Verdict {
        let decision = self.ranking.decision(&self.field);
        self.field.into_verdict(decision)
    }
}
