//! The stages that use the reviewer: a review of each patch, and a comparison of those that no review was sure of.

use std::cmp::Reverse;

use offshoot_history::{Ballot, Checks, Choice, Review, Verdict, text};

use super::RankedSet;
use super::agents::decided;
use super::candidate_set::CandidateSet;
use crate::error::Result;
use crate::footprint::AGREEMENT;
use crate::hash::hash;
use crate::review::{self, Reviewer};
use crate::view::Judged;

const MOST_FINALISTS: usize = 4;
const LONGEST_EXPLANATION: usize = 4_000;

/// Where a comparison leaves the choice.
pub(super) enum Compared<'a> {
    Settled(Verdict),
    Unclear(RankedSet<'a>),
}

impl Compared<'_> {
    /// If the comparison did not decide, the highest confidence does.
    pub fn into_verdict(self) -> Verdict {
        match self {
            Compared::Settled(verdict) => verdict,
            Compared::Unclear(ranked_set) => ranked_set.into_verdict(),
        }
    }
}

impl CandidateSet<'_> {
    /// Reviews the remaining candidates, and applies the waivers to `checks`, which has an entry for each.
    pub fn add_reviews(&mut self, reviewer: &Reviewer, checks: &mut [Checks]) -> Result<()> {
        let mut wanted: Vec<_> = self.remaining.iter().copied().zip(checks).collect();
        wanted.retain(|(_, checks)| review::could_pass(checks));
        let judged = wanted.iter().map(|(index, checks)| Judged { checks, ..self.judged(*index) });
        let reviews = reviewer.review(&judged.collect::<Vec<_>>())?;
        for ((index, checks), review) in wanted.into_iter().zip(reviews) {
            checks.apply_review(review.as_ref());
            self.verdict.assessments[index].review = review;
        }
        Ok(())
    }

    pub fn review(&self, index: usize) -> Option<&Review> {
        self.verdict.assessments[index].review.as_ref()
    }

    /// The candidate's confidence. With no review of its own, it is as doubted as a patch that it builds on or resembles.
    fn confidence(&self, index: usize) -> Option<u8> {
        let is_related = |&other: &usize| {
            self.candidates[other].family == self.candidates[index].family
                || self.facts[other].footprint.agreement(&self.facts[index].footprint) >= AGREEMENT
        };
        let doubted = (0..self.candidates.len()).filter(|&other| self.review(other).is_some_and(Review::is_doubted));
        let review = self.review(index).or_else(|| self.review(doubted.into_iter().find(is_related)?));
        review.map(|review| review.confidence)
    }

    /// Lower is better. A patch of unknown confidence goes before one that is doubted, and after the rest.
    pub fn review_rank(&self, index: usize) -> (Reverse<u8>, usize) {
        let faults = self.review(index).map_or(usize::MAX, |review| review.faults.len());
        (Reverse(self.confidence(index).unwrap_or(Review::DOUBTED)), faults)
    }

    /// Why the reviewer's opinion fails the candidate, as it completes "it …".
    pub fn doubt(&self, index: usize) -> Option<String> {
        let confidence = self.confidence(index).filter(|confidence| *confidence < Review::DOUBTED)?;
        Some(match self.review(index) {
            Some(_) => format!("fails its review: the reviewer's confidence is {confidence} of 100"),
            None => format!("has no review, and is like a patch whose confidence is {confidence} of 100"),
        })
    }
}

impl<'a> RankedSet<'a> {
    /// The patches worth another call. There are none if a review is confident, or if no review was given.
    pub(super) fn finalists_in_doubt(&self) -> Vec<usize> {
        let (set, mut finalists) = (&self.set, self.finalists());
        let leader = finalists[0];
        if set.review(leader).is_some_and(Review::is_confident) || finalists.iter().all(|&it| set.review(it).is_none())
        {
            return Vec::new();
        }
        // A doubted patch would fail the run, so it may not displace one that would not.
        finalists.retain(|&index| set.doubt(index).is_some() == set.doubt(leader).is_some());
        finalists.truncate(MOST_FINALISTS);
        finalists
    }

    /// One call on the finalists in doubt, if there are several.
    pub(super) fn compare_finalists(mut self, reviewer: &Reviewer) -> Result<Compared<'a>> {
        let mut shown = self.finalists_in_doubt();
        if shown.len() < 2 {
            return Ok(Compared::Settled(self.into_verdict()));
        }
        // Models favour some places in a list, so the order must say nothing about the patches.
        shown.sort_by_key(|&index| hash(("comparison", self.set.facts[index].key)));
        let patches: Vec<_> = shown.iter().map(|&index| (self.set.judged(index), self.set.review(index))).collect();
        let answer = reviewer.compare(&patches)?;
        let winner = answer.as_ref().and_then(|answer| shown.get(answer.choice.checked_sub(1)?)).copied();
        let reason = answer.map_or("gave no readable answer, or could not be afforded".into(), |it| it.explanation);
        let (reason, count) = (text::clip(&reason, LONGEST_EXPLANATION).into_owned(), shown.len());
        let choice = winner.map_or(Choice::Abstained, Choice::Candidate);
        self.set.verdict.ballots.push(Ballot { voter: "comparison".into(), shown, choice, reason });
        let Some(winner) = winner else { return Ok(Compared::Unclear(self)) };
        let reason = format!(
            "no review was confident, and of {count} side by side the reviewer chose {}",
            self.set.label(winner)
        );
        Ok(Compared::Settled(decided(self.set, winner, reason)))
    }
}
