//! The candidates that are still in, and the stages that put others out: validity, acceptance, regressions and hints.

use std::collections::HashMap;
use std::sync::Arc;

use offshoot_history::{
    Assessment, Checks, CrossRun, Dropped, Matrix, Row, Stage, StageRecord, TestOutcome, Verdict, Verified, text,
};
use text::count;

use crate::candidate::Candidate;
use crate::error::OUT_OF_TIME;
use crate::footprint::{AGREEMENT, PatchFacts, read_facts};
use crate::view::Judged;

#[derive(Clone)]
pub(super) struct CandidateSet<'a> {
    pub candidates: &'a [Candidate],
    pub facts: Arc<[PatchFacts]>,
    /// In an order that depends on their content alone. The one that speaks for a cluster comes first in it.
    pub remaining: Vec<usize>,
    /// Those whose regressions do not put them out, because they pass a rival's rewriting of the same tests.
    pub excused_by_rival: Vec<usize>,
    /// Whether a leader has failed its final run and the time limit is used up.
    pub is_out_of_time: bool,
    pub verdict: Verdict,
}

/// Which candidates stay when some fail a test that passed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RegressionFilter {
    Fewest,
    /// Those that fail none, or else all.
    CleanOrAll,
    /// All, whatever the tests say.
    Off,
}

impl<'a> CandidateSet<'a> {
    /// The candidates that apply, parse and change something.
    pub fn new(candidates: &'a [Candidate], has_accept: bool) -> CandidateSet<'a> {
        CandidateSet::with_facts(candidates, read_facts(candidates).into(), has_accept)
    }

    pub fn with_facts(candidates: &'a [Candidate], facts: Arc<[PatchFacts]>, has_accept: bool) -> CandidateSet<'a> {
        let mut numbers = HashMap::new();
        let assess = |(index, facts): (usize, &PatchFacts)| {
            let alone = unusable(&candidates[index]).map(|_| index);
            let next = numbers.len();
            Assessment { cluster: *numbers.entry((facts.key, alone)).or_insert(next), ..Assessment::default() }
        };
        let verdict = Verdict { assessments: facts.iter().enumerate().map(assess).collect(), ..Verdict::default() };
        let mut remaining: Vec<_> = (0..candidates.len()).collect();
        remaining.sort_by_cached_key(|&index| {
            let (candidate, facts) = (&candidates[index], &facts[index]);
            (facts.key, candidate.patch.as_ref().map(String::len), &candidate.patch)
        });
        let mut set =
            CandidateSet { candidates, facts, remaining, excused_by_rival: Vec::new(), is_out_of_time: false, verdict };
        set.drop(Stage::Validity, |_, index| unusable(&candidates[index]));
        // The acceptance command may be about documentation or tests, so it has the first word on those.
        if !has_accept {
            set.drop_those_that_change_no_code(Stage::Validity);
        }
        // A grammar can reject valid code, so a fault that all have is left for the tests to judge.
        set.drop_unless_all(Stage::Validity, |set, index| set.broken_syntax(index));
        let usable = format!("{} of {} usable", set.remaining.len(), count(candidates.len(), "candidate"));
        set.record(Stage::Validity, usable);
        set
    }

    pub fn checks(&self, index: usize) -> &Checks {
        &self.verdict.assessments[index].checks
    }

    pub fn label(&self, index: usize) -> &'a str {
        &self.candidates[index].label
    }

    /// `matrix` has a column for each remaining candidate.
    pub fn keep_cross_run(&mut self, matrix: Matrix) {
        self.verdict.cross_run = Some(CrossRun { candidates: self.remaining.clone(), matrix });
    }

    /// The tests written for this issue on which the candidate had this outcome.
    pub fn cross_run_tests(&self, index: usize, outcome: TestOutcome) -> Vec<&Row> {
        let Some(CrossRun { candidates, matrix }) = &self.verdict.cross_run else { return Vec::new() };
        let Some(position) = candidates.iter().position(|&other| other == index) else { return Vec::new() };
        matrix.rows.iter().filter(|row| row.outcomes[position] == outcome).collect()
    }

    /// The candidate as a model is shown it.
    pub fn judged(&self, index: usize) -> Judged<'_> {
        Judged { candidate: &self.candidates[index], facts: &self.facts[index], checks: self.checks(index) }
    }

    /// Candidates with the same family share one vote. One that repeats a patch that it was shown joins that family.
    pub fn family(&self, index: usize) -> usize {
        let Candidate { family, shown_families, .. } = &self.candidates[index];
        let is_copied = |&earlier: &usize| {
            shown_families.contains(&self.candidates[earlier].family)
                && self.facts[earlier].footprint.agreement(&self.facts[index].footprint) >= AGREEMENT
        };
        let copied = if shown_families.is_empty() { None } else { (0..index).find(is_copied) };
        copied.map_or(*family, |earlier| self.family(earlier))
    }

    /// Runs the stages that follow from `checks`, which has an entry for each remaining candidate.
    pub fn apply_checks(&mut self, checks: Vec<Checks>, filter: RegressionFilter) {
        for (&index, mut checks) in self.remaining.iter().zip(checks) {
            let reported = self.candidates[index].reported_regressions.iter();
            let unseen: Vec<_> = reported.filter(|test| !checks.regressions.contains(test)).cloned().collect();
            checks.regressions.extend(unseen);
            self.verdict.assessments[index].checks = checks;
        }
        self.require_acceptance();
        if filter != RegressionFilter::Off {
            self.refuse_regressions(filter);
            let failing = self.drop_unless_all(Stage::Regressions, |set, index| set.checks(index).other_failure());
            if failing + self.drop_unless_all(Stage::Regressions, |set, index| set.checks(index).removal()) > 0 {
                let reason = format!("{} failed no other check", count(self.remaining.len(), "candidate"));
                self.record(Stage::Regressions, reason);
            }
        }
        let unhinted = |set: &CandidateSet, index: usize| {
            (!set.candidates[index].hinted).then(|| "was made before the hint was given".to_owned())
        };
        if self.drop_unless_all(Stage::Hint, unhinted) > 0 {
            self.record(Stage::Hint, format!("{} followed the hint", count(self.remaining.len(), "attempt")));
        }
        if self.is_out_of_time {
            self.prefer_tested();
        }
    }

    /// Each untested leader would be run past the limit, so one that has passed its tests goes first.
    fn prefer_tested(&mut self) {
        let untested =
            |set: &CandidateSet, index| set.is_untested(index).then(|| format!("was not tested: {OUT_OF_TIME}"));
        let has_passed = |&index: &usize| self.checks(index).ran && self.checks(index).passed();
        if self.remaining.iter().any(has_passed) && self.drop(Stage::Regressions, untested) > 0 {
            let reason = format!("there was time to test only {} of those left", self.remaining.len());
            self.record(Stage::Regressions, reason);
        }
    }

    fn is_untested(&self, index: usize) -> bool {
        self.checks(index).out_of_time && !self.checks(index).ran
    }

    fn require_acceptance(&mut self) {
        if self.remaining.iter().all(|&index| self.checks(index).accepted.is_none()) {
            return;
        }
        let passing = self.remaining.iter().filter(|&&index| self.checks(index).accepted == Some(true)).count();
        let reason = format!("{passing} of {} passed the acceptance command", self.remaining.len());
        self.drop_unless_all(Stage::Accept, |set, index| set.rejection(index));
        self.drop_those_that_change_no_code(Stage::Accept);
        self.record(Stage::Accept, reason);
    }

    fn refuse_regressions(&mut self, filter: RegressionFilter) {
        let broken = |set: &CandidateSet, index: usize| {
            if set.is_excused_by_rival(index) { 0 } else { set.checks(index).regressions.len() }
        };
        let Some(fewest) = self.remaining.iter().map(|&index| broken(self, index)).min() else { return };
        if self.remaining.iter().all(|&index| !self.checks(index).ran && broken(self, index) == 0) {
            return self.record(Stage::Regressions, "no existing test judged the patches".into());
        }
        if fewest > 0 && filter == RegressionFilter::CleanOrAll {
            return self.record(Stage::Regressions, "every candidate breaks a test, so all are kept".into());
        }
        let before = self.remaining.len();
        self.drop(Stage::Regressions, |set, index| set.regression(index).filter(|_| broken(set, index) > fewest));
        let kept = self.remaining.len();
        let untested = self.remaining.iter().filter(|&&index| self.is_untested(index)).count();
        let checks = || self.remaining.iter().map(|&index| self.checks(index));
        let excused = checks().filter(|it| it.unexcused().chain(&it.waived).next().is_some()).count();
        let tests = if checks().all(Checks::ran_whole) { "existing test" } else { "test that ran" };
        let reason = match (fewest, excused) {
            (0, _) if untested > 0 => {
                format!("{kept} of {before} are kept, {untested} of them before there was time to test")
            }
            (0, 0) => format!("{kept} of {before} broke no {tests}"),
            (0, _) => {
                format!("{kept} of {before} are kept, {excused} of them with a waived, contested or removed test")
            }
            _ => format!("every candidate breaks a test; {kept} of {before} broke the fewest ({fewest})"),
        };
        self.record(Stage::Regressions, reason);
    }

    pub fn is_excused_by_rival(&self, index: usize) -> bool {
        self.excused_by_rival.contains(&index)
    }

    fn drop_those_that_change_no_code(&mut self, stage: Stage) {
        self.drop_unless_all(stage, |set, index| {
            let reason = "changes only comments, layout, tests, documentation or scratch files";
            (!set.facts[index].changes_code).then(|| reason.to_owned())
        });
    }

    fn broken_syntax(&self, index: usize) -> Option<String> {
        self.facts[index].broken_file.as_ref().map(|path| format!("leaves a syntax error in {path}"))
    }

    fn rejection(&self, index: usize) -> Option<String> {
        (self.checks(index).accepted == Some(false)).then(|| "fails the acceptance command".to_owned())
    }

    fn regression(&self, index: usize) -> Option<String> {
        let checks = self.checks(index);
        let (first, others) = checks.regressions.split_first()?;
        let hidden =
            if checks.hides_regressions { ", and the suite passes only because it edits the tests" } else { "" };
        Some(match others.len() {
            0 => format!("breaks {first}{hidden}"),
            more => format!("breaks {first} and {}{hidden}", count(more, "other test")),
        })
    }

    /// Puts out each candidate for which `fault` gives a reason, and says how many that was.
    fn drop(&mut self, stage: Stage, fault: impl Fn(&CandidateSet, usize) -> Option<String>) -> usize {
        let before = self.remaining.len();
        for index in std::mem::take(&mut self.remaining) {
            match fault(self, index) {
                Some(reason) => self.verdict.assessments[index].dropped = Some(Dropped { stage, reason }),
                None => self.remaining.push(index),
            }
        }
        before - self.remaining.len()
    }

    pub fn drop_unless_all(&mut self, stage: Stage, fault: impl Fn(&CandidateSet, usize) -> Option<String>) -> usize {
        if self.remaining.iter().all(|&index| fault(self, index).is_some()) { 0 } else { self.drop(stage, fault) }
    }

    pub fn record(&mut self, stage: Stage, reason: String) {
        let mut remaining = self.remaining.clone();
        remaining.sort_unstable();
        self.verdict.stages.push(StageRecord { stage, reason, remaining });
    }

    /// The first stage after which only one cluster was left, if there is one.
    pub fn first_stage_with_one_cluster(&self) -> Option<&StageRecord> {
        let cluster = |index: &usize| self.verdict.assessments[*index].cluster;
        let is_one_cluster =
            |record: &&StageRecord| record.remaining.windows(2).all(|pair| cluster(&pair[0]) == cluster(&pair[1]));
        self.verdict.stages.iter().find(is_one_cluster)
    }

    pub fn into_verdict_without_winner(self) -> Verdict {
        let faults = self.candidates.iter().filter(|it| !it.is_outdated).filter_map(|candidate| {
            let fault = candidate.fault.as_ref()?;
            Some(format!("{}: {fault}", candidate.label))
        });
        let reason = match faults.take(3).collect::<Vec<_>>() {
            faults if faults.is_empty() => "no candidate changed anything".to_owned(),
            faults => format!("no candidate can be used ({})", faults.join("; ")),
        };
        Verdict { reason, ..self.verdict }
    }

    pub fn into_verdict(mut self, decision: Winner) -> Verdict {
        let Winner { winner, stage, mut reason } = decision;
        self.verdict.winner = Some(winner);
        self.verdict.verify();
        // Passing a check that needs the fix shows that the grammar was wrong, and not the patch.
        let syntax = self.broken_syntax(winner).filter(|_| self.verdict.verified < Verified::Reproduction);
        let failure = self.rejection(winner).or_else(|| self.regression(winner));
        let failure = failure.or(syntax).or_else(|| self.checks(winner).other_failure());
        // The user's own command outranks a model's opinion.
        let failure = failure.or_else(|| self.doubt(winner).filter(|_| self.verdict.verified != Verified::Accept));
        if !self.facts[winner].changes_code {
            reason.push_str("; it changes no code, only comments, layout, tests, documentation or scratch files");
        }
        Verdict { decided_by: Some(stage), reason, failure, ..self.verdict }
    }
}

/// A winner, and the stage that made it one.
pub(super) struct Winner {
    pub winner: usize,
    pub stage: Stage,
    pub reason: String,
}

fn unusable(candidate: &Candidate) -> Option<String> {
    let is_empty = candidate.patch.as_ref().is_none_or(|patch| patch.trim().is_empty());
    candidate.fault.clone().or_else(|| is_empty.then(|| "has no patch".to_owned()))
}
