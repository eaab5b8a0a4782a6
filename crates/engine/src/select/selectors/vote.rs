//! SWE-Replay's selector: the change that most attempts made, among those that pass the checks.

use offshoot_history::Verdict;

use super::{ModelUse, Selector};
use crate::error::Result;
use crate::select::{Chooser, RankedSet, Ranking, RegressionFilter, VoteWeighting, by_vote};

struct Vote;

inventory::submit!(&Vote as &dyn Selector);

impl Selector for Vote {
    fn name(&self) -> &'static str {
        "vote"
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::Never
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        let mut set = chooser.checked(RegressionFilter::Fewest)?;
        if !chooser.services.settings.follows_paper(self.name()) {
            return Ok(by_vote(set));
        }
        let mut ranking = Ranking::by_votes(&mut set, VoteWeighting::PerAttempt);
        ranking.prefer_earliest(&mut set);
        Ok(RankedSet { set, ranking }.into_verdict())
    }
}
