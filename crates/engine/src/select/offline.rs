//! Choosing with no model and no tests: by `vote` if that is the selector, and otherwise by `evidence`.

use std::sync::Arc;

use super::field::{Field, Filter};
use super::reading::{self, Reading};
use super::{Standing, Verdict, by_vote};
use crate::candidate::Candidate;
use crate::evidence::Checks;
use crate::settings::Selector;

/// Candidates need only a `patch` and a `family`. Those that have `changes` too are compared by syntax trees, and the
/// rest by tokens.
pub fn choose_offline(selector: Selector, candidates: &[Candidate]) -> Verdict {
    choose(selector, Field::new(candidates, false))
}

/// Candidates that are parsed once, for many choices among some of them.
pub struct ReadPool {
    pub candidates: Vec<Candidate>,
    readings: Vec<Reading>,
}

impl ReadPool {
    pub fn new(candidates: Vec<Candidate>) -> ReadPool {
        ReadPool { readings: reading::read(&candidates), candidates }
    }

    /// Chooses among the candidates at these indices, each in the given family. Returns an index into the pool.
    pub fn choose(&self, selector: Selector, drawn: &[(usize, usize)]) -> Option<usize> {
        let candidate = |&(index, family): &(usize, usize)| Candidate { family, ..self.candidates[index].clone() };
        let candidates: Vec<_> = drawn.iter().map(candidate).collect();
        let readings: Arc<[Reading]> = drawn.iter().map(|&(index, _)| self.readings[index].clone()).collect();
        choose(selector, Field::already_read(&candidates, readings, false)).winner.map(|winner| drawn[winner].0)
    }
}

fn choose(selector: Selector, mut field: Field) -> Verdict {
    field.apply_checks(vec![Checks::default(); field.remaining.len()], Filter::Fewest);
    match selector {
        _ if field.remaining.is_empty() => field.into_verdict_without_winner(),
        Selector::Vote => by_vote(field),
        _ => Standing::by_overlap(field).into_verdict(),
    }
}
