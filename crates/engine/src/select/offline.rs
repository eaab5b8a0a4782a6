//! Choosing with no model and no tests: by `vote` if that is the selector, and otherwise by `evidence`.

use std::sync::Arc;

use offshoot_history::{Checks, Verdict};

use super::candidate_set::{CandidateSet, RegressionFilter};
use super::facts::{self, PatchFacts};
use super::{RankedSet, by_vote};
use crate::candidate::Candidate;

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
        ParsedPool { facts: facts::read(&candidates), candidates }
    }

    /// Chooses among the candidates at these indices, each in the given family. Returns an index into the pool.
    pub fn choose(&self, selector: &str, drawn: &[(usize, usize)]) -> Option<usize> {
        let candidate = |&(index, family): &(usize, usize)| Candidate { family, ..self.candidates[index].clone() };
        let candidates: Vec<_> = drawn.iter().map(candidate).collect();
        let facts: Arc<[PatchFacts]> = drawn.iter().map(|&(index, _)| self.facts[index].clone()).collect();
        choose(selector, CandidateSet::with_facts(&candidates, facts, false)).winner.map(|winner| drawn[winner].0)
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
