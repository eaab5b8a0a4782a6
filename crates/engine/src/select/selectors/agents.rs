//! Trae's pipeline: the tester's regression filter, the syntax vote, verification of its leader, and then voting.

use offshoot_history::{Choice, Verdict};

use super::{ModelUse, Selector};
use crate::error::Result;
use crate::select::{Chooser, RankedSet, agents::decided, ballot};

struct Agents;

inventory::submit!(&Agents as &dyn Selector);

impl Selector for Agents {
    fn name(&self) -> &'static str {
        "agents"
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::Required
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        let model = chooser.model()?;
        if chooser.services.settings.follows_paper(self.name()) {
            // The paper has no syntax vote and no verifier. Those are from the authors' blog.
            let ranked_set = RankedSet::by_overlap(chooser.checked_by_one_subset()?);
            return match ranked_set.finalists() {
                finalists if finalists.len() == 1 => Ok(ranked_set.into_verdict()),
                finalists => chooser.put_to_vote(model, ranked_set.set, &finalists, &[]),
            };
        }
        let mut ranked_set = chooser.syntax_vote()?;
        let mut tests = Vec::new();
        if ranked_set.ranking.clusters.len() > 1 || chooser.has_regressions(&ranked_set.set) {
            tests = chooser.consult_tester(&ranked_set.set, &ranked_set.finalists())?;
            ranked_set = chooser.syntax_vote()?;
        }
        // These results do not rank the patches here, but the agents are told of them.
        if let Some(matrix) = chooser.cross_run(&ranked_set.set, &tests)? {
            ranked_set.set.keep_cross_run(matrix);
        }
        let finalists = ranked_set.finalists();
        if finalists.len() == 1 {
            return Ok(ranked_set.into_verdict());
        }
        let ballot = ballot::verify(chooser.services, model, &ranked_set.set, finalists[0])?;
        let is_confirmed = ballot.choice == Choice::Candidate(finalists[0]);
        ranked_set.set.verdict.ballots.push(ballot);
        if is_confirmed {
            let reason =
                format!("{} led the syntax vote, and an agent confirmed it", ranked_set.set.label(finalists[0]));
            return Ok(decided(ranked_set.set, finalists[0], reason));
        }
        chooser.put_to_vote(model, ranked_set.set, &finalists, &tests)
    }
}
