//! The patch that SWE-Search's value model scores highest.

use offshoot_history::{Stage, Value, Verdict};

use super::{ModelUse, Selector};
use crate::error::Result;
use crate::select::{CandidateSet, Chooser, RankedSet, RegressionFilter, agents::decided};
use crate::strategy;

struct HighestValue;

inventory::submit!(&HighestValue as &dyn Selector);

impl Selector for HighestValue {
    fn name(&self) -> &'static str {
        "value"
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::Required
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        let (ranked_set, ranked) = chooser.ranked_by_value()?;
        Ok(match ranked.first() {
            None => ranked_set.into_verdict(),
            Some(best) => by_value_alone(ranked_set.set, best, ""),
        })
    }
}

/// A distinct patch, with what the value model made of it.
pub(super) struct Valued {
    pub index: usize,
    pub score: f64,
    pub explanation: String,
}

impl<'a> Chooser<'a> {
    /// The distinct patches that pass the checks, the best valued first. One alone needs no value, and gives none.
    pub(super) fn ranked_by_value(&self) -> Result<(RankedSet<'a>, Vec<Valued>)> {
        // In the paper, tests inform the value agent and put no patch out.
        let filter = if self.services.settings.mcts.paper { RegressionFilter::Off } else { RegressionFilter::Fewest };
        let mut ranked_set = RankedSet::by_overlap(self.checked(filter)?);
        let finalists = ranked_set.finalists();
        if finalists.len() == 1 {
            return Ok((ranked_set, Vec::new()));
        }
        self.model()?;
        let value = |&index: &usize| self.value_of(&ranked_set.set, index);
        let mut ranked: Vec<_> = self.services.workers.map(&finalists, value)?;
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        let scores: Vec<_> =
            ranked.iter().map(|it| format!("{} {:.0}", ranked_set.set.label(it.index), it.score)).collect();
        ranked_set.set.record(Stage::Models, format!("values: {}", scores.join(", ")));
        Ok((ranked_set, ranked))
    }

    fn value_of(&self, set: &CandidateSet, index: usize) -> Result<Valued> {
        let candidate = &set.candidates[index];
        let from_search = candidate.attempt.and_then(|attempt| {
            let tree = self.services.journal.tree();
            let tip = tree.valued.tip(attempt);
            let is_valued = tree.valued.nodes[tip].depth == tree.attempts[attempt].steps.len();
            let value = tree.valued.nodes[tip].value.clone().filter(|_| is_valued)?;
            // The paper ranks by the mean along the path, which also rewards easy reads.
            Some(if self.services.settings.mcts.paper {
                Value { reward: Some(tree.valued.path_mean(tip)), ..value }
            } else {
                value
            })
        });
        let value = from_search
            .map_or_else(|| strategy::mcts::value::review_patch(self.services, candidate, set.checks(index)), Ok)?;
        Ok(Valued { index, score: value.reward.unwrap_or_default(), explanation: value.explanation })
    }
}

pub(super) fn by_value_alone(set: CandidateSet, best: &Valued, preamble: &str) -> Verdict {
    let reason = format!("{preamble}{} has the highest value ({:.0})", set.label(best.index), best.score);
    decided(set, best.index, reason)
}
