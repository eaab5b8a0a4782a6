//! One suite on a patch, compared with the base test by test.
//!
//! The patch runs twice if it changes tests: as it will be applied, and with the base's tests put back, so that it
//! cannot pass by editing them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use offshoot_history::text::count;
use offshoot_history::{Checks, SuiteCounts};
use offshoot_testrun::{COMMAND, Limits, Report, Status, Subset, Suite};
use parking_lot::Mutex;

use super::executor::{Code, Job, SLOW_SHARE, TestExecutor, if_time};
use super::names::{RenamedFunctions, own_name, place, stands_for};
use super::narrowing;
use super::removals::Removals;
use super::scope::{self, Depth, Scope};
use crate::error::{Error, OUT_OF_TIME, Result};
use offshoot_history::TestPlan;

/// A suite this quick is repeated whole, which keeps failures that depend on the order of tests.
pub const QUICK_SECONDS: f64 = 5.0;
/// Further runs of the base that look for a flaky test: if the patch fails it again, and if the patch does not.
const BASE_RERUNS: [usize; 2] = [2, 6];
/// A failure that was seen in one of several runs is looked for in this many times as many runs of the base.
const BASE_RERUNS_FOR_EACH_REPEAT: usize = 4;
/// How often the winner's tests are repeated at most: all of them, and the nearest files.
const MOST_REPEATS: [usize; 2] = [4, 8];
const FILES_REPEATED: usize = 2;
/// Optional runs are made while all the runs of a patch take less than this many times the suite's time.
const SUITES_TO_A_VERDICT: f64 = 2.3;
const FAILURES_QUOTED: usize = 5;
const HUNG: &str = "no result after";

/// A patch in the two forms that are run.
pub struct Patch {
    /// As it will be applied.
    pub applied: Code,
    /// With the base's tests put back.
    pub code: Code,
}

/// One patch and the base under the same tests.
pub struct Comparison<'a> {
    pub executor: TestExecutor<'a>,
    pub patch: &'a Patch,
    pub job: Job<'a>,
    pub limits: Limits,
    pub base: Report,
    /// The patch's code under the base's tests.
    pub patched: Report,
    applied: Report,
    narrowed_because: Option<String>,
    /// The names that two runs on the base both had, and those that only one had.
    names: (BTreeSet<String>, BTreeSet<String>),
    /// If the clock stopped the patch's runs, how many tests that pass on the base they had got through.
    pub stopped_after: Option<usize>,
    /// Whether the clock stopped some later run.
    is_out_of_time: AtomicBool,
    /// How long the patch's runs and those that followed took.
    seconds: Mutex<f64>,
}

impl<'a> Comparison<'a> {
    /// `None` if the suite is too slow to give any test to compare by.
    pub fn new(
        executor: TestExecutor<'a>,
        suite: &'a Suite,
        patch: &'a Patch,
        plan: &TestPlan,
        depth: Depth,
    ) -> Result<Option<Self>> {
        let forms = [&patch.applied, &patch.code];
        let Some(Scope { job, base, narrowed_because }) = scope::choose(executor, suite, forms, plan, depth)? else {
            return Ok(None);
        };
        if base.exit.is_none() && base.named(Status::Passed).next().is_none() {
            return Ok(None);
        }
        let limits = executor.limits_after(&base, &patch.code, suite);
        // A slow suite that has to run whole is not stopped halfway, only to be started again for the winner.
        let needed = executor.to_the_end().within(Duration::from_secs_f64(3.0 * base.seconds));
        let executor = if narrowed_because.is_none() && needed.until > executor.until { needed } else { executor };
        let hurried = executor.taking(scope::RUN_SHARE);
        let run = |&(code, is_exact): &(&Code, bool)| {
            let test = if is_exact { TestExecutor::test_exactly } else { TestExecutor::test };
            let report = match test(hurried, code, &job, limits) {
                Err(Error::OutOfTime(part)) if part.seconds >= limits.command.as_secs_f64() => *part,
                Err(Error::OutOfTime(part)) if !part.tests.is_empty() => return Ok(filled_in(&base, *part)),
                other => other?,
            };
            // A busy machine can look like a hang, so one that the base does not have gets a second run with more time.
            let longer = Limits { command: limits.command.mul_f64(1.5), test: limits.test * 2, ..limits };
            let is_new_hang = report.exit.is_none() && base.exit.is_some() || hung(&report) > hung(&base);
            let again = if_time(is_new_hang.then(|| test(hurried, code, &job.in_round(1), longer)).transpose())?;
            Ok((again.flatten().unwrap_or(report), None))
        };
        let mut reports =
            executor.checker.workers.map(&[(&patch.applied, depth == Depth::Final), (&patch.code, false)], run)?;
        let ((patched, patched_count), (applied, applied_count)) = (reports.remove(1), reports.remove(0));
        let is_serial = executor.checker.workers.0 < 2 && patch.applied.identity != patch.code.identity;
        let mut comparison = Self {
            seconds: Mutex::new(applied.seconds + if is_serial { patched.seconds } else { 0.0 }),
            stopped_after: patched_count.into_iter().chain(applied_count).min(),
            is_out_of_time: AtomicBool::new(false),
            names: Default::default(),
            executor,
            patch,
            job,
            limits,
            base,
            patched,
            applied,
            narrowed_because,
        };
        let found = comparison.find_unstable_names();
        comparison.if_time(found)?;
        Ok(Some(comparison))
    }

    /// `None` if the time ran out, which the checks will say.
    pub fn if_time<T>(&self, result: Result<T>) -> Result<Option<T>> {
        let value = if_time(result)?;
        self.is_out_of_time.fetch_or(value.is_none(), Ordering::Relaxed);
        Ok(value)
    }

    pub fn is_out_of_time(&self) -> bool {
        self.stopped_after.is_some() || self.is_out_of_time.load(Ordering::Relaxed)
    }

    /// For optional runs: it has the time that keeps the verdict prompt, and at least `seconds`.
    pub fn in_spare_time(&self, seconds: f64) -> TestExecutor<'a> {
        let most = self.executor.limits().command.as_secs_f64() * SLOW_SHARE / 2.0;
        let spare = (SUITES_TO_A_VERDICT * self.applied.seconds - *self.seconds.lock()).min(most);
        self.executor.taking(0.5).within(Duration::from_secs_f64(spare.max(seconds)))
    }

    /// If some names went and others came, a second run on the base tells whether they do so by themselves.
    fn find_unstable_names(&mut self) -> Result<()> {
        let has_own = |one: &Report, other: &Report| one.tests.keys().any(|name| other.outcome(name).is_none());
        if has_own(&self.base, &self.patched) && has_own(&self.patched, &self.base) {
            let again = self.executor.test(&Code::default(), &self.job.in_round(1), self.executor.limits())?;
            if !has_own(&again, &self.base) {
                return Ok(());
            }
            self.names = self.base.tests.keys().cloned().partition(|name| again.outcome(name).is_some());
            for report in [&mut self.base, &mut self.patched, &mut self.applied] {
                *report = std::mem::take(report).with_lasting_names(&self.names.0, &self.names.1);
            }
        }
        Ok(())
    }

    /// Whether tests pass as the patch will be applied, and none does once the base's tests are put back.
    pub fn only_own_tests_run(&self) -> bool {
        self.patched.tests.is_empty() && passed(&self.applied) > 0
    }

    pub fn run_with(&self, executor: TestExecutor, code: &Code, job: &Job, limits: Limits) -> Result<Report> {
        let report = executor.test(code, job, limits);
        if let Ok(report) = &report {
            *self.seconds.lock() += report.seconds;
        } else if let Err(Error::OutOfTime(part)) = &report {
            *self.seconds.lock() += part.seconds;
        }
        Ok(report?.with_lasting_names(&self.names.0, &self.names.1))
    }

    fn run(&self, code: &Code, job: &Job, limits: Limits) -> Result<Report> {
        self.run_with(self.executor, code, job, limits)
    }

    fn run_base(&self, job: &Job) -> Result<Report> {
        self.run(&Code::default(), job, self.executor.limits())
    }

    /// Adds this suite's findings to `checks`.
    pub fn add_to(&self, checks: &mut Checks, plan: &TestPlan) -> Result<()> {
        let (mut lost, mut removed) = (Vec::new(), BTreeSet::new());
        let evidence = [&self.patched, &self.applied];
        for (place, report) in evidence.iter().enumerate() {
            for name in self.base.lost_in(report) {
                match self.was_only_removed(&name, report, place > 0) {
                    true => _ = removed.insert(name),
                    false => lost.push(name),
                }
            }
        }
        lost.sort();
        lost.dedup();
        removed.retain(|name| !self.applied.passes(name) && lost.binary_search(name).is_err());
        // The status is named only where no test explains it, and new tests that fail are named below.
        let failing_new: Vec<_> =
            self.applied.named(Status::Failed).filter(|name| self.base.outcome(name).is_none()).collect();
        let failing_new = Vec::from_iter(failing_new.into_iter().filter(|it| !self.was_failing(it, &self.applied)));
        if lost.len() > 1 || !failing_new.is_empty() && self.patched.passes(COMMAND) {
            lost.retain(|name| name != COMMAND);
        }
        let mut flaky = Vec::new();
        self.if_time(self.extract_flaky(&mut lost, &mut flaky))?;
        let (mut waived, rest): (Vec<_>, Vec<_>) = lost.into_iter().partition(|name| plan.waives(name));
        let (upheld, mut regressions): (Vec<_>, Vec<_>) = rest.into_iter().partition(|name| plan.judged.contains(name));
        let contested = self.extract_rewritten(&mut regressions, &mut checks.rewritten_as);
        let contested = self.if_time(contested)?.unwrap_or_default();
        regressions.splice(0..0, upheld);

        let (code, tests) =
            (&self.patch.code.changes, &self.executor.setup.splitter.tests(&self.patch.applied.changes));
        let removals = Removals { base: &self.base, patched: &self.patched, applied: &self.applied, code, tests };
        let (excused, removed): (Vec<_>, Vec<_>) =
            removals.without_successor(removed).into_iter().partition(|name| plan.waives(name));
        // Where most tests fail for want of something in the sandbox, so will a new one.
        let failing_new = failing_new.into_iter().find(|_| regressions.is_empty() && !self.base.is_mostly_red());
        checks.fault = checks.fault.take().or(failing_new.map(|name| format!("adds a test that fails: {name}")));

        let failures = regressions.iter().chain(&contested).map(String::as_str).chain(failing_new);
        for name in failures.take(FAILURES_QUOTED) {
            let report = evidence.iter().find(|it| it.outcome(name) == Some(Status::Failed));
            let report = report.or_else(|| evidence.iter().find(|it| !it.passes(name))).unwrap_or(&evidence[1]);
            checks.failure_output += &format!("{name}\n{}\n", report.explain(name).trim_end());
        }
        waived.extend(excused);
        for name in removed.iter().take(FAILURES_QUOTED) {
            let known = if self.patched.passes(name) { "which still passes" } else { "so it did not run" };
            checks.failure_output += &format!("{name}\nThe patch deletes or skips this test, {known}.\n");
        }
        checks.removal_fails |= removals.is_wholesale(&removed) || removed.iter().any(|it| plan.judged.contains(it));
        checks.removed.extend(removed);
        checks.fixed.extend(self.if_time(self.fixed())?.unwrap_or_default());
        checks.hides_regressions |= !regressions.is_empty() && !tests.is_empty() && self.applied.passes(COMMAND);
        checks.regressions.extend(regressions);
        checks.contested.extend(contested);
        checks.waived.extend(waived);
        checks.flaky.extend(flaky);
        checks.suites.push(self.counts());
        Ok(())
    }

    /// Repeats the tests nearest to the change while there is time to spare, to find a failure that comes and goes.
    pub fn repeat(&self, checks: &mut Checks, plan: &TestPlan) -> Result<()> {
        let (spare, suite) = (self.in_spare_time(1.0), self.job.suite);
        let fits = |seconds: f64| seconds < spare.time_left().as_secs_f64();
        let (mut job, mut rounds, mut seconds) = (self.job.clone(), MOST_REPEATS[0], self.applied.seconds);
        if !fits(2.0 * seconds) && scope::can_narrow(spare, suite) {
            let nearest = narrowing::near(spare, suite, &self.patch.code, (FILES_REPEATED, u64::MAX), "")?;
            if !nearest.is_empty() {
                (job, rounds, seconds) = (self.job_in(nearest), MOST_REPEATS[1], 0.0);
            }
        }
        for round in 1..=rounds {
            let run = || self.run_with(spare, &self.patch.applied, &job.in_round(round), self.limits);
            let Some(report) = if_time(fits(seconds).then(run).transpose())?.flatten() else { break };
            seconds = report.seconds;
            let has_failed = |name: &&str| report.outcome(name) == Some(Status::Failed);
            let failed = report.named(Status::Failed).chain([COMMAND]).filter(has_failed);
            let is_lost =
                |name: &&str| self.base.passes(name) && self.applied.passes(name) && self.patched.passes(name);
            let mut lost: Vec<String> = failed.filter(is_lost).map(String::from).collect();
            lost.retain(|name| !plan.waives(name) && !checks.flaky.contains(name));
            // The same job on the base also clears a test that fails for want of the files that were left out.
            let base_rounds = 1..=(round + 1) * BASE_RERUNS_FOR_EACH_REPEAT;
            self.if_time(self.look_for_variation(&job, base_rounds, &mut lost, &mut checks.flaky))?;
            for name in lost.iter().take(FAILURES_QUOTED) {
                let why = report.explain(name);
                checks.failure_output += &format!("{name}\nIt fails only in some runs.\n{}\n", why.trim_end());
            }
            if !lost.is_empty() {
                checks.regressions.extend(lost);
                break;
            }
        }
        Ok(())
    }

    /// Whether a test is missing from a run that went well, because the patch renames or removes it.
    fn was_only_removed(&self, name: &str, report: &Report, has_own_tests: bool) -> bool {
        let went_well = report.exit == self.base.exit
            && report.named(Status::Failed).all(|failed| self.was_failing(failed, report));
        // Examples in documentation and cases made from the product's own tables change with the code.
        let is_in_the_code = || self.patch.code.changes.iter().any(|change| name.contains(&change.path));
        let is_one_case =
            || report.named(Status::Passed).any(|it| (place(it), own_name(it)) == (place(name), own_name(name)));
        // Some runners fail when they are left with no test, or with none where they look.
        let is_deleted = || {
            let mut deleted = self.patch.applied.changes.iter().filter(|change| change.after.is_none());
            let file = self.base.tests.get(name).and_then(|test| test.file.as_ref());
            report.tests.is_empty() && deleted.any(|change| Some(&change.path) == file)
        };
        let changes_tests = has_own_tests && self.patch.applied.identity != self.patch.code.identity;
        match report.outcome(name) {
            _ if name == COMMAND => false,
            None | Some(Status::Skipped) if changes_tests && self.patched.passes(name) => {
                went_well || report.exit == Some(0) || is_deleted()
            }
            None => went_well && (passed(report) >= passed(&self.base) || is_in_the_code() || is_one_case()),
            Some(_) => false,
        }
    }

    /// Whether a test of `report` fails on the base, in this place or in one that it has left.
    fn was_failing(&self, name: &str, report: &Report) -> bool {
        match self.base.outcome(name) {
            None => self
                .base
                .named(Status::Failed)
                .any(|old| own_name(old) == own_name(name) && report.outcome(old).is_none()),
            outcome => outcome == Some(Status::Failed),
        }
    }

    /// What fails on the base and passes with the patch, twice over, so that a flaky test is not taken for a fix.
    fn fixed(&self) -> Result<Vec<String>> {
        let tests = self.base.named(Status::Failed).filter(|name| self.patched.passes(name));
        let mut fixed: Vec<String> = tests.map(String::from).collect();
        if fixed.is_empty() && !self.base.passes(COMMAND) && self.patched.passes(COMMAND) {
            fixed.push(COMMAND.into());
        }
        if !fixed.is_empty() {
            let job = self.job_for(&fixed).in_round(1);
            let (base, patched) = (self.run_base(&job)?, self.run(&self.patch.code, &job, self.limits)?);
            fixed.retain(|name| patched.passes(name) && !base.passes(name));
        }
        Ok(fixed)
    }

    /// The job narrowed to the files of these tests, where that is possible and worth it.
    fn job_for(&self, tests: &[String]) -> Job<'a> {
        let suite = self.job.suite;
        let result = |name: &String| self.base.tests.get(name).or(self.applied.tests.get(name));
        let file = |name: &String| result(name)?.file.clone().filter(|file| suite.can_run(file));
        match tests.iter().map(file).collect::<Option<Vec<_>>>() {
            Some(files) if self.base.seconds > QUICK_SECONDS => self.job_in(files),
            _ => self.job.clone(),
        }
    }

    /// Those of the job's tests that are in these files.
    pub fn job_in(&self, files: Vec<String>) -> Job<'a> {
        Job::new(self.job.suite, Subset { functions: self.job.subset.functions.clone(), ..Subset::of_files(files) })
    }

    /// Takes out the tests that are seen to vary on the base. To vary with the patch alone is a regression.
    fn extract_flaky(&self, lost: &mut Vec<String>, flaky: &mut Vec<String>) -> Result<()> {
        if lost.is_empty() {
            return Ok(());
        }
        // A test that needs others before it fails in a narrowed run, which is no proof that it varies.
        let narrowed = self.job_for(lost);
        let alone = self.run_base(&narrowed.in_round(1))?;
        let job = if lost.iter().all(|name| alone.passes(name)) { narrowed } else { self.job.clone() };
        let [few, many] = BASE_RERUNS.map(|rounds| if alone.seconds > QUICK_SECONDS { rounds / 2 } else { rounds });
        self.look_for_variation(&job, 1..=few, lost, flaky)?;
        // A hang is not waited out once more.
        if !lost.is_empty() && self.patched.exit.is_some() && hung(&self.patched) == 0 {
            let again = self.run(&self.patch.applied, &job.in_round(1), self.limits)?;
            if lost.iter().any(|name| {
                again.passes(name) != self.applied.passes(name) || again.passes(name) && self.patched.passes(name)
            }) {
                self.look_for_variation(&job, few + 1..=many, lost, flaky)?;
            }
        }
        Ok(())
    }

    /// Moves to `flaky` each lost test that does not pass in one of these runs of the base.
    fn look_for_variation(
        &self,
        job: &Job,
        mut rounds: std::ops::RangeInclusive<usize>,
        lost: &mut Vec<String>,
        flaky: &mut Vec<String>,
    ) -> Result<()> {
        while let Some(round) = rounds.next().filter(|_| !lost.is_empty()) {
            let base = self.run_base(&job.in_round(round))?;
            let varies = |name: &str| {
                base.outcome(name).is_some_and(|it| it != Status::Passed && Some(it) != self.base.outcome(name))
            };
            flaky.extend(lost.extract_if(.., |name| varies(name)));
        }
        Ok(())
    }

    /// Takes out the failures whose test the patch rewrites so that it passes patched and fails on the base: there its
    /// author changed the behaviour on purpose. A test that was merely weakened passes on both, and stays.
    fn extract_rewritten(&self, failures: &mut Vec<String>, new_names: &mut Vec<String>) -> Result<Vec<String>> {
        let tests = self.executor.setup.splitter.tests(&self.patch.applied.changes);
        if tests.is_empty() || failures.is_empty() {
            return Ok(Vec::new());
        }
        // A name that holds the expected value, or the name of a function, changes with it.
        let renamed = RenamedFunctions::of(&self.patch.code.changes);
        let is_new_form = |old: &str, new: &str| {
            (old == new || self.base.outcome(new).is_none())
                && (stands_for(old, new, &self.applied)
                    || self.applied.outcome(old).is_none() && renamed.explain(old, new))
                && self.applied.passes(new)
        };
        let new_forms = |old: &str| -> Vec<String> {
            let names = self.applied.tests.keys().map(String::as_str).chain([old]);
            names.filter(|new| !self.patched.passes(old) && is_new_form(old, new)).map(String::from).collect()
        };
        let forms: Vec<_> = failures.iter().flat_map(|name| new_forms(name)).collect();
        if forms.is_empty() {
            return Ok(Vec::new());
        }
        let base = self.run_base(&Job { tests: &tests, ..self.job_for(&forms) })?;
        let fails_on_base = |name: &str| match base.outcome(name) {
            Some(Status::Passed) => false,
            Some(Status::Skipped) => name == COMMAND,
            Some(Status::Failed) | None => true,
        };
        // One new test stands for one old test.
        let mut taken = BTreeSet::new();
        let mut take = |old: &str| new_forms(old).into_iter().any(|new| fails_on_base(&new) && taken.insert(new));
        let rewritten = failures.extract_if(.., |name| take(name)).collect();
        new_names.extend(taken.into_iter().filter(|new| self.base.outcome(new).is_none()));
        Ok(rewritten)
    }

    fn counts(&self) -> SuiteCounts {
        let (base, counts) = (&self.base, counts(self.job.suite, &self.base));
        let ran = base
            .named(Status::Passed)
            .filter(|name| self.patched.outcome(name).is_some_and(|it| it != Status::Skipped));
        let ran_on_patch = if base.tests.is_empty() { counts.passed_on_base } else { ran.count() };
        let ran_on_patch = self.stopped_after.unwrap_or(ran_on_patch);
        let reasons = [
            self.narrowed_because.clone(),
            base.exit.is_none().then(|| {
                "the suite runs out of time on the base, and its later tests never start. Raise --test-timeout".into()
            }),
            base.died_in().map(|test| format!("the run dies on the base in {test}, and later tests never start")),
            (hung(base) > 0).then(|| {
                format!("{} on the base would hang or be very slow. Raise --test-timeout", count(hung(base), "test"))
            }),
            self.stopped_after.map(|_| OUT_OF_TIME.into()),
            (ran_on_patch < counts.passed_on_base && self.stopped_after.is_none())
                .then(|| "with the patch, some are skipped, renamed or never reached".into()),
        ];
        SuiteCounts {
            ran_on_patch,
            not_run_because: reasons.into_iter().flatten().reduce(|a, b| format!("{a}; {b}")),
            ..counts
        }
    }
}

/// A stopped run with the base's results for the tests that it did not finish, so that only real failures differ, and
/// how many that pass on the base it did finish.
fn filled_in(base: &Report, mut part: Report) -> (Report, Option<usize>) {
    part.drop_unfinished();
    let finished = base.named(Status::Passed).filter(|name| part.tests.contains_key(*name)).count();
    let tests = base.tests.clone().into_iter().chain(part.tests).collect();
    (Report { tests, exit: base.exit, rest_fails: base.rest_fails, ..part }, Some(finished))
}

/// How a suite does on the base.
pub fn counts(suite: &Suite, base: &Report) -> SuiteCounts {
    let by_status = base.tests.is_empty() && suite.runner().is_none();
    SuiteCounts {
        command: suite.command.clone(),
        passed_on_base: passed(base) + usize::from(by_status && base.passes(COMMAND)),
        failed_on_base: base.named(Status::Failed).count() + usize::from(by_status && !base.passes(COMMAND)),
        skipped_on_base: base.named(Status::Skipped).count(),
        ..SuiteCounts::default()
    }
}

fn passed(report: &Report) -> usize {
    report.named(Status::Passed).count()
}

fn hung(report: &Report) -> usize {
    report.tests.values().filter(|test| test.message.contains(HUNG)).count()
}
