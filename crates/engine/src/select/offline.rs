//! Choosing with no sandbox, and so with no tests: by `vote`, by `evidence` or by `review`.

use std::sync::Arc;

use offshoot_history::{Checks, Verdict};

use super::candidate_set::{CandidateSet, RegressionFilter};
use super::{RankedSet, by_vote};
use crate::candidate::Candidate;
use crate::error::{Error, Result};
use crate::footprint::{PatchFacts, read_facts};
use crate::review::Reviewer;
use crate::services::ReadingServices;

/// Candidates need only a `patch` and a `family`. Those that have `changes` too are compared by syntax trees, and the
/// rest by tokens.
pub fn choose_offline(selector: &str, candidates: &[Candidate]) -> Verdict {
    choose(selector, CandidateSet::new(candidates, false))
}

/// Candidates that are parsed once, for many choices among some of them.
pub struct ParsedPool {
    /// The whole pool.
    pub candidates: Vec<Candidate>,
    facts: Vec<PatchFacts>,
}

impl ParsedPool {
    /// Parses each candidate.
    pub fn new(candidates: Vec<Candidate>) -> ParsedPool {
        ParsedPool { facts: read_facts(&candidates), candidates }
    }

    /// Chooses among the candidates at these indices, each in the given family. Returns an index into the pool.
    pub fn choose(&self, selector: &str, drawn: &[(usize, usize)]) -> Option<usize> {
        let (candidates, facts) = self.draw(drawn);
        choose(selector, CandidateSet::with_facts(&candidates, facts, false)).winner.map(|winner| drawn[winner].0)
    }

    /// The verdict of the selector `review` on the same candidates. It counts them from the first that was drawn.
    pub fn choose_by_review(&self, services: ReadingServices, drawn: &[(usize, usize)]) -> Result<Verdict> {
        let reviewer = Reviewer::of(services);
        let reviewer = reviewer.ok_or_else(|| Error::Usage("reviews need a model. Name one with -m.".into()))?;
        let (candidates, facts) = self.draw(drawn);
        let mut set = CandidateSet::with_facts(&candidates, facts, false);
        if set.remaining.is_empty() {
            return Ok(set.into_verdict_without_winner());
        }
        let mut checks = vec![Checks::default(); set.remaining.len()];
        set.add_reviews(&reviewer, &mut checks)?;
        set.apply_checks(checks, RegressionFilter::Fewest);
        let RankedSet { mut set, mut ranking } = RankedSet::by_overlap(set);
        ranking.weigh_reviews(&mut set);
        Ok(RankedSet { set, ranking }.compare_finalists(&reviewer)?.into_verdict())
    }

    fn draw(&self, drawn: &[(usize, usize)]) -> (Vec<Candidate>, Arc<[PatchFacts]>) {
        let candidate = |&(index, family): &(usize, usize)| Candidate { family, ..self.candidates[index].clone() };
        (drawn.iter().map(candidate).collect(), drawn.iter().map(|&(index, _)| self.facts[index].clone()).collect())
    }
}

fn choose(selector: &str, mut set: CandidateSet) -> Verdict {
    set.apply_checks(vec![Checks::default(); set.remaining.len()], RegressionFilter::Fewest);
    match selector {
        _ if set.remaining.is_empty() => set.into_verdict_without_winner(),
        "vote" => by_vote(set),
        _ => RankedSet::by_overlap(set).into_verdict(),
    }
}
