//! The base's own tests on a patch, compared with the base test by test.

use offshoot_history::Checks;
use offshoot_sandbox::Change;

use super::TestPlan;
use super::executor::{Code, Job, TestExecutor};
use crate::error::Result;
use offshoot_testrun::{COMMAND, Limits, Report, Status, Subset, Suite};

/// Further runs of an apparent regression, on the patch and on the base.
const RERUNS: usize = 2;
/// A suite this quick is repeated whole, which keeps failures that depend on the order of tests.
const QUICK_SECONDS: f64 = 5.0;
const FAILURES_QUOTED: usize = 3;

/// One patch and the base under the same tests.
pub struct Comparison<'a> {
    executor: TestExecutor<'a>,
    code: &'a Code,
    job: Job<'a>,
    limits: Limits,
    pub base: Report,
    pub patched: Report,
}

impl<'a> Comparison<'a> {
    /// `None`, with a notice, if there are no tests to compare by.
    pub fn new(executor: TestExecutor<'a>, suite: &'a Suite, code: &'a Code, plan: &TestPlan) -> Result<Option<Self>> {
        let (base, job) = match executor.whole_base(suite)? {
            Some(base) => (base, Job::new(suite, Subset::default())),
            None => {
                executor
                    .checker
                    .journal
                    .notice("The test suite is slow, so each patch gets the tests nearest to the files it changes.")?;
                let files = executor.near(suite, code)?.into_iter().chain(plan.chosen.iter().cloned());
                let job = Job::new(suite, executor.without_files_that_stop_the_runner(suite, Subset::of_files(files))?);
                if job.subset.files.is_empty() {
                    return Ok(None);
                }
                (executor.test(&Code::default(), &job, executor.limits())?, job)
            }
        };
        if let Some(caveat) = caveat(&base) {
            executor.checker.journal.notice(format!("On the base, `{}` {caveat}.", suite.command))?;
        }
        if base.exit.is_none() && base.named(Status::Passed).next().is_none() {
            return Ok(None);
        }
        let limits = executor.limits_after(&base, code, suite);
        let patched = executor.test(code, &job, limits)?;
        Ok(Some(Self { executor, code, job, limits, base, patched }))
    }

    /// What fails on the base and passes with the patch, twice over, so that a flaky test is not taken for a fix.
    pub fn fixed(&self) -> Result<Vec<String>> {
        let tests = self.base.named(Status::Failed).filter(|name| self.patched.passes(name));
        let mut fixed: Vec<String> = tests.map(String::from).collect();
        if fixed.is_empty() && !self.base.passes(COMMAND) && self.patched.passes(COMMAND) {
            fixed.push(COMMAND.into());
        }
        if !fixed.is_empty() {
            let job = Job { round: 1, ..self.job_for(&fixed) };
            let base = self.executor.test(&Code::default(), &job, self.executor.limits())?;
            let patched = self.executor.test(self.code, &job, self.limits)?;
            fixed.retain(|name| patched.passes(name) && !base.passes(name));
        }
        Ok(fixed)
    }

    /// `own_tests` are the patch's changes to tests.
    pub fn checks(&self, own_tests: &[Change], plan: &TestPlan) -> Result<Checks> {
        let lost = self.base.lost_in(&self.patched);
        let job = self.job_for(&lost);
        let (steady, flaky) = self.set_aside_flaky(lost, &job)?;
        let (waived, rest): (_, Vec<_>) = steady.into_iter().partition(|name| plan.waives(name));
        let (upheld, unjudged) = rest.into_iter().partition(|name| plan.judged.contains(name));
        let (contested, regressions) = self.set_aside_contested(unjudged, Job { tests: own_tests, ..job })?;
        let regressions = [upheld, regressions].concat();

        let quote = |name: &String| format!("{name}\n{}\n", self.patched.explain(name).trim_end());
        let by_status_alone = self.job.suite.runner().is_none() && self.base.tests.is_empty();
        let any_pass = |report: &Report| {
            report.named(Status::Passed).next().is_some() || by_status_alone && report.passes(COMMAND)
        };
        Ok(Checks {
            accepted: None,
            ran: any_pass(&self.base) || any_pass(&self.patched) || !regressions.is_empty(),
            failure_output: regressions.iter().take(FAILURES_QUOTED).map(quote).collect(),
            fixed: self.fixed()?,
            regressions,
            contested,
            waived,
            flaky,
            ..Checks::default()
        })
    }

    /// The job narrowed to the files of these tests, where that is possible and worth it.
    fn job_for(&self, tests: &[String]) -> Job<'a> {
        let suite = self.job.suite;
        let file = |name: &String| self.base.tests.get(name)?.file.clone().filter(|file| suite.can_run(file));
        match tests.iter().map(file).collect::<Option<Vec<_>>>() {
            Some(files) if self.base.seconds > QUICK_SECONDS => Job::new(suite, Subset::of_files(files)),
            _ => self.job.clone(),
        }
    }

    /// A test is flaky if it ever passes on the patch or ever fails on the base.
    fn set_aside_flaky(&self, mut steady: Vec<String>, job: &Job) -> Result<(Vec<String>, Vec<String>)> {
        let mut flaky = Vec::new();
        // A busy machine can look like a hang, so there is more time now; a real hang is not waited out a third time.
        let limits = Limits { command: self.limits.command.mul_f64(1.5), test: self.limits.test * 2, ..self.limits };
        let hung =
            self.patched.exit.is_none() || self.patched.seconds > self.base.seconds + self.limits.test.as_secs_f64();
        for round in 1..=if hung { 1 } else { RERUNS } {
            let job = Job { round, ..job.clone() };
            if !steady.is_empty() {
                let patched = self.executor.test(self.code, &job, limits)?;
                flaky.extend(steady.extract_if(.., |name| patched.passes(name)));
            }
            if !steady.is_empty() {
                let base = self.executor.test(&Code::default(), &job, limits)?;
                flaky.extend(steady.extract_if(.., |name| !base.passes(name)));
            }
        }
        Ok((steady, flaky))
    }

    /// A failure is contested if the patch's own version of the test passes patched and fails on the base: its author
    /// changed the behaviour on purpose. A test that was merely weakened passes on both.
    fn set_aside_contested(&self, mut failures: Vec<String>, job: Job) -> Result<(Vec<String>, Vec<String>)> {
        if failures.is_empty() || job.tests.is_empty() {
            return Ok((Vec::new(), failures));
        }
        let patched = self.executor.test(self.code, &job, self.limits)?;
        if !failures.iter().any(|name| patched.passes(name)) {
            return Ok((Vec::new(), failures));
        }
        let base = self.executor.test(&Code::default(), &job, self.limits)?;
        let fails_on_base = |name: &str| match base.outcome(name) {
            Some(Status::Passed) => false,
            Some(Status::Skipped) => name == COMMAND,
            Some(Status::Failed) | None => true,
        };
        let contested = failures.extract_if(.., |name| patched.passes(name) && fails_on_base(name)).collect();
        Ok((contested, failures))
    }
}

fn caveat(base: &Report) -> Option<&'static str> {
    let any_pass = base.named(Status::Passed).next().is_some();
    Some(match base.exit {
        None if any_pass => "ran out of time, so only the tests that passed before then count. Raise --test-timeout",
        None => "ran out of time, so no patch is tested. Raise --test-timeout, or give a quicker --test",
        Some(0) if base.tests.is_empty() => "reports no single tests, so only its exit status counts",
        Some(_) if base.tests.is_empty() => "fails and reports no single tests, so it can show a fix but no regression",
        Some(_) if !any_pass => "has no passing test, so it can show a fix but no regression",
        Some(_) if base.tests.values().any(|test| test.message.contains("no result after")) => {
            "has tests that hang or are very slow; they are set aside. Raise --test-timeout to include them"
        }
        Some(_) => return None,
    })
}
