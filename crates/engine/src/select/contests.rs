//! A second hearing for patches that make a rival's change of behaviour, and leave the old test of it failing.

use super::Selection;
use super::field::{Field, Filter};
use super::verdict::Stage;
use crate::Result;
use crate::evidence::{Author, Row, Verdict as Outcome};

impl<'a> Selection<'a> {
    /// The field after the checks, with those back in that pass a survivor's rewriting of every test that they break.
    pub(super) fn checked_with_contests(&self) -> Result<Field<'a>> {
        let field = self.checked(Filter::Fewest)?;
        let appellants: Vec<_> =
            self.valid.remaining.iter().copied().filter(|&index| may_appeal(&field, index)).collect();
        if appellants.is_empty() {
            return Ok(field);
        }
        // The ranking needs these runs anyway, and finds them stored.
        let heard = field.remaining.iter().chain(&appellants).map(|&index| &field.candidates[index]);
        let rows = self.run.evidence.cross_run(self.run, &Vec::from_iter(heard), &[])?.rows;
        let survivors = field.remaining.len();
        let is_rewriting =
            |row: &&Row| row.shows_fix() && matches!(row.author, Author::Candidate(at) if at < survivors);
        let is_upheld = |&(column, index): &(usize, usize)| {
            let passed = rows.iter().filter(is_rewriting).filter(|row| row.verdicts[column] == Outcome::Pass);
            field.checks(index).regressions.iter().all(|test| passed.clone().any(|row| row.name == *test))
        };
        let spared = (survivors..).zip(appellants).filter(is_upheld).map(|(_, index)| index).collect();
        let checks = self.valid.remaining.iter().map(|&index| field.checks(index).clone()).collect();
        let mut reheard = Field { spared, ..self.valid.clone() };
        reheard.apply_checks(checks, Filter::Fewest);
        Ok(reheard)
    }
}

/// It is out only for tests that a clean survivor contests, and with a hint it would stand where that one does.
fn may_appeal(field: &Field, index: usize) -> bool {
    let is_peer = |other: &&usize| {
        field.checks(**other).passed() && field.candidates[**other].hinted == field.candidates[index].hinted
    };
    let is_contested =
        |test| field.remaining.iter().filter(is_peer).any(|&other| field.checks(other).contested.contains(test));
    field.verdict.assessments[index].dropped.as_ref().is_some_and(|dropped| dropped.stage == Stage::Regressions)
        && field.checks(index).regressions.iter().all(is_contested)
}
