//! The stages that ask agents, which several selectors share: the tester and the voters. Each falls back on the evidence.

use offshoot_history::{Ballot, Choice, Reproduction, Role, Stage, TestPlan, Tests, Verdict, text};
use offshoot_model::{ErrorKind, Model};
use text::count;

use super::candidate_set::{CandidateSet, RegressionFilter, Winner};
use super::ranking::{Ranking, VoteWeighting};
use super::voting::{GROUP, ROUNDS, VOTERS, VoteResult, Voting};
use super::{Chooser, RankedSet, ballot};
use crate::error::{Error, Result};
use crate::hash::generator;

const MOST_REGRESSING_SHOWN: usize = 5;

impl<'a> Chooser<'a> {
    pub(super) fn model(&self) -> Result<&'a Model> {
        self.services.models.of_role(Role::Selector).ok_or_else(|| {
            let selector = &self.services.settings.selector;
            Error::Usage(format!("--selector {selector} needs a model. Name one with -m, or use --selector evidence."))
        })
    }

    /// Clusters in order of one vote an attempt. Overlap orders only those that tie.
    pub(super) fn syntax_vote(&self) -> Result<RankedSet<'a>> {
        let mut set = self.checked(RegressionFilter::CleanOrAll)?;
        let mut ranking = Ranking::by_votes(&mut set, VoteWeighting::PerAttempt);
        ranking.weigh_overlap(&mut set);
        ranking.clusters.sort_by(|a, b| b.votes.total_cmp(&a.votes));
        Ok(RankedSet { set, ranking })
    }

    /// The valid candidates that fail an existing test and nothing else.
    fn regressing(&self, set: &CandidateSet) -> Vec<usize> {
        let regresses = |index: &usize| {
            let checks = set.checks(*index);
            !checks.lost_tests().is_empty() && checks.accepted != Some(false)
        };
        self.valid.remaining.iter().copied().filter(regresses).collect()
    }

    pub(super) fn has_regressions(&self, set: &CandidateSet) -> bool {
        !self.regressing(set).is_empty()
    }

    /// Shows the tester the finalists and the patches that break a test, and returns the tests that it wrote.
    pub(super) fn consult_tester(&self, set: &CandidateSet, finalists: &[usize]) -> Result<Vec<Reproduction>> {
        let mut regressing = self.regressing(set);
        regressing.extend(set.remaining.iter().filter(|&&index| !set.checks(index).contested.is_empty()));
        regressing.dedup_by_key(|index| set.facts[*index].key);
        regressing.retain(|index| finalists.iter().all(|other| set.facts[*other].key != set.facts[*index].key));
        let shown = finalists.iter().take(GROUP).chain(regressing.iter().take(MOST_REGRESSING_SHOWN));
        Ok(self.plan_of_tester(set, &Vec::from_iter(shown.copied()))?.tests)
    }

    /// The plan is empty if tests are off, or the tester cannot answer.
    pub(super) fn plan_of_tester(&self, set: &CandidateSet, candidates: &[usize]) -> Result<TestPlan> {
        if self.services.settings.tests == Tests::Off {
            return Ok(TestPlan::default());
        }
        let candidates: Vec<_> = candidates.iter().map(|&index| &set.candidates[index]).collect();
        match super::tester::consult(self.services, self.checker, &candidates) {
            Err(error) if is_abstention(&error) => {
                self.services.journal.notice(format!("The tester was left out: {error}")).map(|()| TestPlan::default())
            }
            result => result,
        }
    }

    pub(super) fn put_to_vote(
        &self,
        model: &Model,
        mut set: CandidateSet,
        ranked: &[usize],
        tests: &[Reproduction],
    ) -> Result<Verdict> {
        let ask = |voter: &str, candidates: &[usize]| ballot::vote(self.services, model, &set, voter, candidates);
        let settings = &self.services.settings;
        let follows_trae = settings.follows_paper("agents");
        let (voters, rounds) = if follows_trae { (set.candidates.len(), 1) } else { (VOTERS, ROUNDS) };
        let (voters, ballots) = (settings.voters.unwrap_or(voters), set.verdict.ballots.clone());
        let mut voting = Voting { ask: &ask, voters, rounds, workers: self.services.workers, ballots };
        let result = voting.decide(ranked)?;
        let ballots = voting.ballots;
        match result {
            VoteResult::Winner(winner) => {
                let votes = ballots.iter().filter(|ballot| ballot.choice == Choice::Candidate(winner)).count();
                let (label, answers) = (set.label(winner), count(ballots.len(), "answer"));
                set.verdict.ballots = ballots;
                Ok(decided(set, winner, format!("the selector agents chose {label}, in {votes} of {answers}")))
            }
            VoteResult::NoneOfThese => {
                let verdict = self.fall_back(ballots, "the selector agents found no patch right", tests, None)?;
                Ok(Verdict { none_of_these: true, ..verdict })
            }
            VoteResult::Undecided(tied) if follows_trae && ballots.iter().any(|it| it.choice != Choice::Abstained) => {
                let winner = tied[generator(settings.seed, "tie of the voters").usize(..tied.len())];
                let reason =
                    format!("{} was drawn from the {} on which the agents tied", set.label(winner), tied.len());
                set.verdict.ballots = ballots;
                Ok(decided(set, winner, reason))
            }
            VoteResult::Undecided(tied) => {
                self.fall_back(ballots, "the selector agents did not decide", tests, Some(&tied))
            }
        }
    }

    /// Lets the evidence decide, among the candidates that tied if there are such.
    pub(super) fn fall_back(
        &self,
        ballots: Vec<Ballot>,
        why: &str,
        tests: &[Reproduction],
        tied: Option<&[usize]>,
    ) -> Result<Verdict> {
        let RankedSet { mut set, ranking } = self.ranked_by_evidence(tests)?;
        let mut decision = ranking.winner(&set);
        let is_tied = |index: &usize| {
            tied.is_none_or(|tied| tied.iter().any(|other| set.facts[*other].key == set.facts[*index].key))
        };
        if let Some(best) =
            ranking.clusters.iter().map(|cluster| cluster.best).find(is_tied).filter(|best| *best != decision.winner)
        {
            let reason = format!("{} has the best evidence of those that tied", set.label(best));
            decision = Winner { winner: best, stage: Stage::Models, reason };
        }
        decision.reason = format!("{why}, so the evidence decided: {}", decision.reason);
        set.record(Stage::Models, why.to_owned());
        set.verdict.ballots = ballots;
        Ok(set.into_verdict(decision))
    }
}

pub(super) fn decided(mut set: CandidateSet, winner: usize, reason: String) -> Verdict {
    set.remaining = vec![winner];
    set.record(Stage::Models, reason.clone());
    set.into_verdict(Winner { winner, stage: Stage::Models, reason })
}

/// Whether selection can go on without this model's answer. A provider that is down stops the run, to be resumed.
pub(super) fn is_abstention(error: &Error) -> bool {
    matches!(error.model_kind(), Some(ErrorKind::OverBudget | ErrorKind::ContextFull | ErrorKind::NoToolSupport))
}
