//! The default: reviews, then a comparison, then the tester and the voters, each only if the lead is still unclear.

use offshoot_history::{Role, Verdict};

use super::{ModelUse, Selector};
use crate::error::Result;
use crate::select::Chooser;
use crate::select::reviews::Compared;

struct Auto;

inventory::submit!(&Auto as &dyn Selector);

impl Selector for Auto {
    fn name(&self) -> &'static str {
        "auto"
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::IfPresent
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        let ranked_set = chooser.ranked_by_evidence(&[])?;
        let (Some(reviewer), Some(model)) = (&chooser.reviewer, chooser.services.models.of_role(Role::Reviewer)) else {
            return Ok(ranked_set.into_verdict());
        };
        let unclear = match ranked_set.compare_finalists(reviewer)? {
            Compared::Settled(verdict) => return Ok(verdict),
            Compared::Unclear(ranked_set) => ranked_set,
        };
        let voter = chooser.services.models.of_role(Role::Selector).unwrap_or(model);
        let tests = chooser.consult_tester(&unclear.set, &unclear.finalists_in_doubt())?;
        let mut ranked_set = chooser.ranked_by_evidence(&tests)?;
        ranked_set.set.verdict.ballots = unclear.set.verdict.ballots;
        match ranked_set.finalists_in_doubt() {
            finalists if finalists.len() < 2 => Ok(ranked_set.into_verdict()),
            finalists => chooser.put_to_vote(voter, ranked_set.set, &finalists, &tests),
        }
    }
}
