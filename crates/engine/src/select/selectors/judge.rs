//! One model call on the distinct patches that pass the checks.

use offshoot_history::{Choice, Verdict};

use super::{ModelUse, Selector};
use crate::error::Result;
use crate::select::{Chooser, RankedSet, RegressionFilter, agents::decided, ballot, voting::GROUP};

struct Judge;

inventory::submit!(&Judge as &dyn Selector);

impl Selector for Judge {
    fn name(&self) -> &'static str {
        "judge"
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::Required
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        let mut ranked_set = RankedSet::by_overlap(chooser.checked(RegressionFilter::Fewest)?);
        let mut finalists = ranked_set.finalists();
        finalists.truncate(MOST_FOR_JUDGE);
        if finalists.len() == 1 {
            return Ok(ranked_set.into_verdict());
        }
        let ballot = ballot::judge(chooser.services, chooser.model()?, &ranked_set.set, &finalists)?;
        ranked_set.set.verdict.ballots.push(ballot.clone());
        match ballot.choice {
            Choice::Candidate(winner) => {
                let (label, count) = (ranked_set.set.label(winner), finalists.len());
                let reason = format!("the judge read {count} distinct patches, and chose {label}");
                Ok(decided(ranked_set.set, winner, reason))
            }
            _ => chooser.fall_back(vec![ballot], "the judge gave no usable answer", &[], None),
        }
    }
}

/// The most patches in the judge's one request.
const MOST_FOR_JUDGE: usize = 2 * GROUP;
