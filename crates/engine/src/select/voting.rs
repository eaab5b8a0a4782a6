//! Voting by several selector agents: rounds, ties, early stops, and groups with a final.

use std::collections::BTreeMap;

use offshoot_history::{Ballot, Choice};

use crate::error::Result;
use crate::services::Workers;

pub(super) const VOTERS: usize = 3;
pub(super) const ROUNDS: usize = 3;
/// The most patches that one voter compares.
pub(super) const GROUP: usize = 10;

/// What a voting made of its candidates.
#[derive(Debug, PartialEq)]
pub(super) enum VoteResult {
    Winner(usize),
    NoneOfThese,
    /// The voters abstained or stayed tied. These were still in.
    Undecided(Vec<usize>),
}

pub(super) struct Voting<'a> {
    /// Takes the voter's name and the candidates.
    pub ask: &'a (dyn Fn(&str, &[usize]) -> Result<Ballot> + Sync),
    /// The most that are asked in a round.
    pub voters: usize,
    /// A tie earns another round, among those that tied, until there have been this many.
    pub rounds: usize,
    pub workers: Workers,
    pub ballots: Vec<Ballot>,
}

impl Voting<'_> {
    /// Decides among `ranked`, which the evidence has put in order, and which is not empty.
    pub fn decide(&mut self, ranked: &[usize]) -> Result<VoteResult> {
        let mut ranked = ranked.to_vec();
        let mut group_number = 0;
        while ranked.len() > GROUP {
            let groups = ranked.len().div_ceil(GROUP);
            let mut qualified = Vec::new();
            for first in 0..groups {
                // The best ranked are spread over the groups, so that they meet only in the last vote.
                let group: Vec<_> = ranked.iter().copied().skip(first).step_by(groups).collect();
                group_number += 1;
                match self.hold_rounds(&format!(" in group {group_number}"), group)? {
                    VoteResult::Winner(index) => qualified.push(index),
                    VoteResult::Undecided(tied) => qualified.push(tied[0]),
                    VoteResult::NoneOfThese => {}
                }
            }
            ranked.retain(|index| qualified.contains(index));
        }
        if ranked.is_empty() { Ok(VoteResult::NoneOfThese) } else { self.hold_rounds("", ranked) }
    }

    fn hold_rounds(&mut self, place: &str, mut ranked: Vec<usize>) -> Result<VoteResult> {
        for round in 1..=self.rounds {
            let leaders = self.hold_round(&format!("of round {round}{place}"), &ranked)?;
            match leaders[..] {
                [] => break,
                [Choice::Candidate(index)] => return Ok(VoteResult::Winner(index)),
                [_] => return Ok(VoteResult::NoneOfThese),
                _ => ranked.retain(|index| leaders.contains(&Choice::Candidate(*index))),
            }
        }
        Ok(VoteResult::Undecided(ranked))
    }

    /// The choices with the most votes. Only as many voters are asked at a time as could complete a majority.
    fn hold_round(&mut self, round: &str, candidates: &[usize]) -> Result<Vec<Choice>> {
        let mut tally: BTreeMap<Choice, usize> = BTreeMap::new();
        let mut asked = 0;
        loop {
            let most = tally.values().copied().max().unwrap_or(0);
            let wanted = (self.voters / 2 + 1).saturating_sub(most).min(self.voters - asked);
            if wanted == 0 {
                return Ok(tally.into_iter().filter(|(_, votes)| *votes == most).map(|(choice, _)| choice).collect());
            }
            let ask = |voter: &usize| (self.ask)(&format!("voter {} {round}", voter + 1), candidates);
            for ballot in self.workers.map(&Vec::from_iter(asked..asked + wanted), ask)? {
                if ballot.choice != Choice::Abstained {
                    *tally.entry(ballot.choice).or_default() += 1;
                }
                self.ballots.push(ballot);
            }
            asked += wanted;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide(candidates: usize, choose: impl Fn(&str, &[usize]) -> Choice + Sync) -> (VoteResult, Vec<Ballot>) {
        let ask = |voter: &str, shown: &[usize]| {
            let choice = choose(voter, shown);
            Ok(Ballot { voter: voter.into(), shown: shown.into(), choice, reason: String::new() })
        };
        let mut voting = Voting { ask: &ask, voters: VOTERS, rounds: ROUNDS, workers: Workers(2), ballots: Vec::new() };
        (voting.decide(&(0..candidates).collect::<Vec<_>>()).unwrap(), voting.ballots)
    }

    #[test]
    fn a_tie_that_never_breaks_ends_after_the_last_round() {
        let (result, ballots) = decide(5, |voter, _| Choice::Candidate(voter[6..7].parse().unwrap()));
        assert_eq!(result, VoteResult::Undecided(vec![1, 2, 3]));
        assert_eq!(ballots.len(), VOTERS * ROUNDS);
        assert_eq!(ballots.last().unwrap().shown, [1, 2, 3]);
    }

    #[test]
    fn the_best_of_a_large_pool_comes_through_groups_and_a_final() {
        for candidates in [11, 25, 130] {
            let (result, ballots) = decide(candidates, |_, shown| Choice::Candidate(*shown.last().unwrap()));
            assert_eq!(result, VoteResult::Winner(candidates - 1));
            assert!(ballots.iter().all(|ballot| ballot.shown.len() <= GROUP));
            assert!((0..candidates).all(|index| ballots.iter().any(|ballot| ballot.shown.contains(&index))));
        }
    }

    #[test]
    fn no_final_is_held_when_every_group_is_refused() {
        let (result, ballots) = decide(20, |_, _| Choice::NoneOfThese);
        assert_eq!((result, ballots.len()), (VoteResult::NoneOfThese, 4));
    }
}
