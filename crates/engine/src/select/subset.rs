//! Trae's regression filter: it takes the candidates, and keeps those that pass one subset of the existing tests, which
//! the tester picks from the issue alone.

use std::collections::BTreeMap;

use offshoot_history::{Stage, TestPlan};

use super::Chooser;
use super::candidate_set::{CandidateSet, RegressionFilter};
use crate::error::Result;

impl<'a> Chooser<'a> {
    /// If all fail, all stay. With no subset that can be run, every test that is not waived counts.
    pub(super) fn checked_by_one_subset(&self) -> Result<CandidateSet<'a>> {
        let all = self.checked(RegressionFilter::Off)?;
        let differ = all.remaining.windows(2).any(|pair| all.facts[pair[0]].key != all.facts[pair[1]].key);
        let plan = match differ || self.has_regressions(&all) {
            true => self.plan_of_tester(&all, &all.remaining)?,
            false => TestPlan::default(),
        };
        let run = |&index: &usize| {
            let lost = self.checker.tests_lost_in(&plan.chosen, &all.candidates[index])?;
            Ok(lost.map(|lost| (index, lost.into_iter().find(|test| !plan.waives(test)))))
        };
        let results = self.services.workers.map(&all.remaining, run)?;
        let Some(first_lost) = results.into_iter().collect::<Option<BTreeMap<_, _>>>() else {
            return self.checked(RegressionFilter::CleanOrAll);
        };
        // The checks are read again, for the tester's waivers.
        let mut set = self.checked(RegressionFilter::Off)?;
        set.drop_unless_all(Stage::Regressions, |_, index| {
            Some(format!("breaks {}", first_lost.get(&index)?.as_ref()?))
        });
        let passing = first_lost.values().filter(|lost| lost.is_none()).count();
        let tests = plan.chosen.join(", ");
        set.record(Stage::Regressions, format!("{passing} of {} pass the tester's subset: {tests}", first_lost.len()));
        Ok(set)
    }
}
