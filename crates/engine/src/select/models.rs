//! The selectors that ask models: `judge`, `agents` and `auto`. Each falls back on the evidence.

use offshoot_model::{ErrorKind, Model};

use super::field::{Decision, Field, Filter};
use super::panel::{Finding, GROUP, Panel};
use super::ranking::{Franchise, Ranking};
use super::verdict::{Ballot, Choice, Stage, Verdict};
use super::{AGREEMENT, Selection, Standing, ballot};
use crate::evidence::{TestSet, tester};
use crate::settings::Tests;
use crate::text::count;
use crate::tree::Role;
use crate::{Error, Result};

/// A rival further than this behind the leader's score is not worth a model's time.
const WITHIN_REACH: f64 = 0.35;
const MOST_CONTENDERS: usize = 5;
/// The most patches in the judge's one request.
const MOST_FOR_JUDGE: usize = 2 * GROUP;

impl<'a> Selection<'a> {
    /// One model call on the distinct patches that pass the checks.
    pub(super) fn by_judge(&self) -> Result<Verdict> {
        let mut standing = Standing::by_overlap(self.checked(Filter::Fewest)?);
        let mut finalists = standing.finalists();
        finalists.truncate(MOST_FOR_JUDGE);
        if finalists.len() == 1 {
            return Ok(standing.into_verdict());
        }
        let ballot = ballot::judge(self.run, self.model()?, &standing.field, &finalists)?;
        standing.field.verdict.ballots.push(ballot.clone());
        match ballot.choice {
            Choice::Candidate(winner) => {
                let reason = format!("the judge chose {} of {}", standing.field.label(winner), finalists.len());
                Ok(decided(standing.field, winner, reason))
            }
            _ => self.fall_back(vec![ballot], "the judge gave no usable answer", &[], None),
        }
    }

    /// Trae's pipeline: the tester's regression filter, the syntax vote, verification of its leader, and then voting.
    pub(super) fn by_agents(&self) -> Result<Verdict> {
        let model = self.model()?;
        let mut standing = self.syntax_vote()?;
        let mut tests = Vec::new();
        if standing.ranking.clusters.len() > 1 || self.has_regressions(&standing.field) {
            tests = self.consult_tester(&standing.field, &standing.finalists())?;
            standing = self.syntax_vote()?;
        }
        // These results do not rank the patches here, but the agents are told of them.
        if let Some(matrix) = self.cross_run(&standing.field, &tests)? {
            standing.field.keep_cross_run(matrix);
        }
        let finalists = standing.finalists();
        if finalists.len() == 1 {
            return Ok(standing.into_verdict());
        }
        let ballot = ballot::verify(self.run, model, &standing.field, finalists[0])?;
        let is_confirmed = ballot.choice == Choice::Candidate(finalists[0]);
        standing.field.verdict.ballots.push(ballot);
        if is_confirmed {
            let reason =
                format!("{} led the syntax vote, and an agent confirmed it", standing.field.label(finalists[0]));
            return Ok(decided(standing.field, finalists[0], reason));
        }
        self.put_to_vote(model, standing.field, &finalists, &tests)
    }

    /// The evidence, then the tester, then the voters, each only if the lead is still unclear.
    pub(super) fn by_evidence_then_agents(&self) -> Result<Verdict> {
        let standing = self.weighed(&[])?;
        let Some(model) = self.run.model(Role::Selector).filter(|model| model.supports_tools()) else {
            return Ok(standing.into_verdict());
        };
        let contenders = standing.contenders();
        if contenders.len() == 1 && !self.may_need_a_waiver(&standing) {
            return Ok(standing.into_verdict());
        }
        let tests = self.consult_tester(&standing.field, &contenders)?;
        let standing = self.weighed(&tests)?;
        match standing.contenders() {
            contenders if contenders.len() == 1 => Ok(standing.into_verdict()),
            contenders => self.put_to_vote(model, standing.field, &contenders, &tests),
        }
    }

    pub(super) fn model(&self) -> Result<&'a Model> {
        self.run.model(Role::Selector).ok_or_else(|| {
            let selector = self.run.settings.selector;
            Error::Usage(format!("--selector {selector} needs a model. Name one with -m, or use --selector evidence."))
        })
    }

    /// Clusters in order of one vote an attempt. Overlap orders only those that tie.
    fn syntax_vote(&self) -> Result<Standing<'a>> {
        let mut field = self.checked(Filter::CleanOrAll)?;
        let mut ranking = Ranking::by_votes(&mut field, Franchise::OneVoteAnAttempt);
        ranking.weigh_overlap(&mut field);
        ranking.clusters.sort_by(|a, b| b.votes.total_cmp(&a.votes));
        Ok(Standing { field, ranking })
    }

    /// The valid candidates that fail an existing test and nothing else.
    fn regressing(&self, field: &Field) -> Vec<usize> {
        let regresses = |index: &usize| {
            let checks = field.checks(*index);
            !checks.regressions.is_empty() && checks.accepted != Some(false)
        };
        self.valid.remaining.iter().copied().filter(regresses).collect()
    }

    fn has_regressions(&self, field: &Field) -> bool {
        !self.regressing(field).is_empty()
    }

    /// Whether the choice hangs on whether the issue contradicts an existing test.
    fn may_need_a_waiver(&self, standing: &Standing) -> bool {
        let (regressing, leader) = (self.regressing(&standing.field), standing.ranking.leader());
        let contests =
            |&index: &usize| !standing.field.checks(index).contested.is_empty() || standing.field.is_spared(index);
        let is_disputed = standing.finalists().iter().any(contests) && !standing.finalists().iter().all(contests);
        is_disputed
            || regressing.contains(&leader.best)
            || !standing.field.is_shown_to_fix(leader.best) && regressing.len() as f64 >= standing.backing()
    }

    /// Shows the tester the finalists and the patches that break a test, and returns the tests that it wrote.
    fn consult_tester(&self, field: &Field, finalists: &[usize]) -> Result<Vec<TestSet>> {
        if self.run.settings.tests == Tests::Off {
            return Ok(Vec::new());
        }
        let mut regressing = self.regressing(field);
        regressing.extend(field.remaining.iter().filter(|&&index| !field.checks(index).contested.is_empty()));
        regressing.dedup_by_key(|index| field.readings[*index].key);
        regressing
            .retain(|index| finalists.iter().all(|other| field.readings[*other].key != field.readings[*index].key));
        let shown = finalists.iter().take(GROUP).chain(regressing.iter().take(MOST_CONTENDERS));
        let shown: Vec<_> = shown.map(|&index| &field.candidates[index]).collect();
        match tester::consult(self.run, &shown) {
            Ok(plan) => Ok(plan.tests),
            Err(error) if is_abstention(&error) => {
                self.run.notice(format!("The tester was left out: {error}")).map(|()| Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    fn put_to_vote(&self, model: &Model, mut field: Field, ranked: &[usize], tests: &[TestSet]) -> Result<Verdict> {
        let ask = |voter: &str, candidates: &[usize]| ballot::vote(self.run, model, &field, voter, candidates);
        let mut panel = Panel { ask: &ask, workers: &self.workers, ballots: field.verdict.ballots.clone() };
        let finding = panel.decide(ranked)?;
        let ballots = panel.ballots;
        match finding {
            Finding::Winner(winner) => {
                let votes = ballots.iter().filter(|ballot| ballot.choice == Choice::Candidate(winner)).count();
                let (label, answers) = (field.label(winner), count(ballots.len(), "answer"));
                field.verdict.ballots = ballots;
                Ok(decided(field, winner, format!("the selector agents chose {label}, in {votes} of {answers}")))
            }
            Finding::NoneOfThese => {
                let verdict = self.fall_back(ballots, "the selector agents found no patch right", tests, None)?;
                Ok(Verdict { none_of_these: true, ..verdict })
            }
            Finding::Undecided(tied) => {
                self.fall_back(ballots, "the selector agents did not decide", tests, Some(&tied))
            }
        }
    }

    /// Lets the evidence decide, among the candidates that tied if there are such.
    fn fall_back(&self, ballots: Vec<Ballot>, why: &str, tests: &[TestSet], tied: Option<&[usize]>) -> Result<Verdict> {
        let Standing { mut field, ranking } = self.weighed(tests)?;
        let mut decision = ranking.decision(&field);
        let is_tied = |index: &usize| {
            tied.is_none_or(|tied| tied.iter().any(|other| field.readings[*other].key == field.readings[*index].key))
        };
        if let Some(best) =
            ranking.clusters.iter().map(|cluster| cluster.best).find(is_tied).filter(|best| *best != decision.winner)
        {
            let reason = format!("{} has the best evidence of those that tied", field.label(best));
            decision = Decision { winner: best, stage: Stage::Models, reason };
        }
        decision.reason = format!("{why}, so the evidence decided: {}", decision.reason);
        field.record(Stage::Models, why.to_owned());
        field.verdict.ballots = ballots;
        Ok(field.into_verdict(decision))
    }
}

impl Standing<'_> {
    /// Patches a token apart can differ in being right, so where tests run, likeness counts only with a shown fix.
    fn agrees_with_leader(&self, index: usize) -> bool {
        let (leader, field) = (self.ranking.leader().best, &self.field);
        let is_alike = || field.readings[leader].footprint.agreement(&field.readings[index].footprint) >= AGREEMENT;
        index == leader || (field.is_shown_to_fix(leader) || !field.checks(leader).ran) && is_alike()
    }

    /// The votes of the leader and of the clusters that agree with it.
    fn backing(&self) -> f64 {
        let allies = self.ranking.clusters.iter().filter(|cluster| self.agrees_with_leader(cluster.best));
        allies.map(|cluster| cluster.votes).sum()
    }

    /// The leader, and the rivals that the evidence has not put clearly behind it.
    fn contenders(&self) -> Vec<usize> {
        let (leader, clusters) = (self.ranking.leader(), &self.ranking.clusters);
        let has_majority = self.backing() > clusters.iter().map(|cluster| cluster.votes).sum::<f64>() / 2.0;
        let rivals = clusters[1..].iter().filter(|rival| {
            let is_close =
                !has_majority && !self.agrees_with_leader(rival.best) && leader.score() - rival.score() < WITHIN_REACH;
            let is_level = rival.test_points == leader.test_points && !self.field.is_spared(rival.best);
            rival.test_points > leader.test_points || is_level && is_close
        });
        [leader].into_iter().chain(rivals).take(MOST_CONTENDERS).map(|cluster| cluster.best).collect()
    }
}

pub(super) fn decided(mut field: Field, winner: usize, reason: String) -> Verdict {
    field.remaining = vec![winner];
    field.record(Stage::Models, reason.clone());
    field.into_verdict(Decision { winner, stage: Stage::Models, reason })
}

/// Whether selection can go on without this model's answer. A provider that is down stops the run, to be resumed.
pub(super) fn is_abstention(error: &Error) -> bool {
    matches!(error.model_kind(), Some(ErrorKind::OverBudget | ErrorKind::ContextFull | ErrorKind::NoToolSupport))
}
