//! Lets a patch back in if every test that it breaks is one that a rival rewrites, and it passes the rewritten versions.

use offshoot_history::{Author, Row, Stage, TestOutcome};

use super::Chooser;
use super::candidate_set::{CandidateSet, RegressionFilter};
use crate::error::Result;

impl<'a> Chooser<'a> {
    /// The set after the checks, with those back in that pass a survivor's rewriting of every test that they break.
    pub(super) fn checked_with_contests(&self) -> Result<CandidateSet<'a>> {
        let set = self.checked(RegressionFilter::Fewest)?;
        let rechecked: Vec<_> =
            self.valid.remaining.iter().copied().filter(|&index| breaks_only_rewritten_tests(&set, index)).collect();
        if rechecked.is_empty() {
            return Ok(set);
        }
        // The ranking needs these runs anyway, and finds them stored.
        let heard = set.remaining.iter().chain(&rechecked).map(|&index| &set.candidates[index]);
        let rows = self.checker.cross_run(&Vec::from_iter(heard), &[])?.rows;
        let survivors = set.remaining.len();
        let is_rewriting =
            |row: &&Row| row.shows_fix() && matches!(row.author, Author::Candidate(at) if at < survivors);
        let is_upheld = |&(column, index): &(usize, usize)| {
            let passed = rows.iter().filter(is_rewriting).filter(|row| row.outcomes[column] == TestOutcome::Pass);
            set.checks(index).regressions.iter().all(|test| passed.clone().any(|row| row.name == *test))
        };
        let excused_by_rival = (survivors..).zip(rechecked).filter(is_upheld).map(|(_, index)| index).collect();
        let checks = self.valid.remaining.iter().map(|&index| set.checks(index).clone()).collect();
        let mut reheard = CandidateSet { excused_by_rival, ..self.valid.clone() };
        reheard.apply_checks(checks, RegressionFilter::Fewest);
        Ok(reheard)
    }
}

/// Whether the candidate is out only for breaking tests that a sound rival rewrites. The rival must have had the same
/// hint or lack of one, since hinted attempts go first whatever the tests say.
fn breaks_only_rewritten_tests(set: &CandidateSet, index: usize) -> bool {
    let is_peer =
        |other: &&usize| set.checks(**other).passed() && set.candidates[**other].hinted == set.candidates[index].hinted;
    let is_contested =
        |test| set.remaining.iter().filter(is_peer).any(|&other| set.checks(other).contested.contains(test));
    set.verdict.assessments[index].dropped.as_ref().is_some_and(|dropped| dropped.stage == Stage::Regressions)
        && !set.checks(index).regressions.is_empty()
        && set.checks(index).regressions.iter().all(is_contested)
}
