//! Runs a command or a suite on some version of the files. Every run is in a fresh sandbox and is stored under what
//! went into it, so none is made twice, whether by another thread, a later wave or a resumed process.

use std::time::{Duration, Instant};

use offshoot_history::{ReproductionFile, text};
use offshoot_sandbox::{Backend, Change, Checkpoint, Sandbox};
use offshoot_syntax::paths::directory;
use offshoot_syntax::{Family, bytes_key, code_key};
use offshoot_testrun::{Limits, Report, Subset, Suite, start_service};
use serde::Serialize;

use super::Checker;
use super::setup::Setup;
use crate::error::{Error, Result};

/// A suite is slow once it takes this share of the time limit, and one of its tests hangs at half of that.
pub const SLOW_SHARE: f64 = 0.1;

/// A run that had this share of some time would gain little from a try with all of it. So the base has timed out once
/// it is stopped that late. A patch has not: a timeout is held against it, and needs the whole limit.
const FAIR_TRY: f64 = 0.75;

/// Tests that commit need an author, and the user's own settings are out of the sandbox's sight.
const GIT_IDENTITY: &str =
    r"[ -e ~/.gitconfig ] || printf '[user]\nname = Offshoot\nemail = offshoot@localhost\n' >~/.gitconfig";

/// A version of the files: the base with some changes.
#[derive(Clone, Default)]
pub struct Code {
    pub changes: Vec<Change>,
    /// Versions with the same identity share their runs. It is empty for the base.
    pub identity: String,
}

impl Code {
    /// A version that shares its runs with no other.
    pub fn exactly(changes: Vec<Change>) -> Code {
        Code { identity: key("bytes", &bytes_key(&changes)), changes }
    }
}

/// Tests to run, and what to lay over the code first.
#[derive(Clone)]
pub struct Job<'a> {
    pub suite: &'a Suite,
    pub subset: Subset,
    /// An author's changes to tests.
    pub tests: &'a [Change],
    pub files: &'a [ReproductionFile],
    /// Repeats of one job are told apart by this.
    pub round: usize,
}

impl<'a> Job<'a> {
    pub fn new(suite: &'a Suite, subset: Subset) -> Self {
        Self { suite, subset, tests: &[], files: &[], round: 0 }
    }

    pub fn in_round(&self, round: usize) -> Self {
        Self { round, ..self.clone() }
    }

    pub fn key(&self, code: &Code) -> String {
        key(
            "tests",
            &(&code.identity, &self.suite.command, &self.subset, bytes_key(self.tests), self.files, self.round),
        )
    }
}

#[derive(Clone, Copy)]
pub struct TestExecutor<'a> {
    pub checker: &'a Checker,
    pub setup: &'a Setup,
    /// The clock's reading at which runs end with [`Error::OutOfTime`]. Stored runs are still given after it.
    pub until: Duration,
}

impl TestExecutor<'_> {
    pub fn time_left(self) -> Duration {
        self.until.saturating_sub(self.checker.clock.reading())
    }

    /// With only this share of the time left.
    pub fn taking(self, share: f64) -> Self {
        self.within(self.time_left().mul_f64(share))
    }

    /// With at most this long.
    pub fn within(self, time: Duration) -> Self {
        Self { until: self.until.min(self.checker.clock.reading().saturating_add(time)), ..self }
    }

    /// With all the time there is, if it has any: for work that no patch can be judged without.
    pub fn to_the_end(self) -> Self {
        if self.time_left().is_zero() { self } else { Self { until: self.until.max(self.checker.clock.end), ..self } }
    }

    /// With none of the time that was given past the limit.
    pub fn inside_the_limit(self) -> Self {
        Self { until: self.until.min(self.checker.clock.end), ..self }
    }

    /// Calls `run`, which runs the base with `changes`, with `limit` or with the time left if that is less.
    fn in_time(
        self,
        changes: &[Change],
        limit: Duration,
        run: impl FnOnce(Duration) -> Result<Report>,
    ) -> Result<Report> {
        let given = self.require_time()?.min(limit);
        let report = run(given)?;
        let was_stopped =
            report.exit.is_none() && given < if changes.is_empty() { limit.mul_f64(FAIR_TRY) } else { limit };
        if was_stopped { Err(Error::OutOfTime(Box::new(report))) } else { Ok(report) }
    }

    fn require_time(self) -> Result<Duration> {
        Some(self.time_left()).filter(|left| !left.is_zero()).ok_or_else(|| Error::OutOfTime(Box::default()))
    }

    /// A run that was stopped is not stored, and is made again only with clearly more time than it had.
    fn unless_stopped_before(self, key: &str, run: impl FnOnce() -> Result<Report>) -> Result<Report> {
        let left = self.time_left();
        let is_enough = |had: Duration| had >= left.mul_f64(FAIR_TRY);
        if let Some((_, report)) = self.checker.stopped_runs.lock().get(key).filter(|(had, _)| is_enough(*had)) {
            return Err(Error::OutOfTime(report.clone()));
        }
        run().inspect_err(|error| {
            if let Error::OutOfTime(report) = error {
                self.checker.stopped_runs.lock().insert(key.to_owned(), (left, report.clone()));
            }
        })
    }

    /// A version that shares its runs with all that make the same change.
    pub fn version(self, changes: Vec<Change>) -> Result<Code> {
        let compute = || Ok(key("", &code_key(&changes).unwrap_or_else(|| bytes_key(&changes))));
        let identity = self.checker.memos.get_or_compute(&key("cluster", &bytes_key(&changes)), compute)?;
        Ok(Code { identity: if changes.is_empty() { String::new() } else { identity }, changes })
    }

    /// A patch's code under the base's tests.
    pub fn code(self, changes: &[Change]) -> Result<Code> {
        self.version(self.setup.splitter.code(changes))
    }

    pub fn test(self, code: &Code, job: &Job, limits: Limits) -> Result<Report> {
        self.stored_run(code, job, || self.test_afresh(code, job, limits)).map(|(_, report)| report)
    }

    /// The run of these very bytes, and not of another patch that differs in comments or layout.
    pub fn test_exactly(self, code: &Code, job: &Job, limits: Limits) -> Result<Report> {
        let exact = Code::exactly(code.changes.clone());
        match self.stored_run(code, job, || self.test_afresh(code, job, limits))? {
            (ran_on, report) if ran_on == exact.identity => Ok(report),
            _ => self.test(&exact, job, limits),
        }
    }

    /// The job's report, with the bytes that it was made on. `run` is called if there is none yet.
    pub fn stored_run(self, code: &Code, job: &Job, run: impl FnOnce() -> Result<Report>) -> Result<(String, Report)> {
        let (bytes, key) = (key("bytes", &bytes_key(&code.changes)), job.key(code));
        self.checker.memos.get_or_compute(&key, || Ok((bytes, self.unless_stopped_before(&key, run)?)))
    }

    pub fn test_afresh(self, code: &Code, job: &Job, limits: Limits) -> Result<Report> {
        let changes = self.setup.splitter.combine(&code.changes, job.tests);
        let Some(subset) = self.subset_after(job, &changes) else {
            return Ok(Report { exit: Some(0), ..Report::default() });
        };
        // A trial must be quick, and so does not wait for a compiler.
        let from = if limits.trial.is_some() { Checkpoint::default() } else { self.compiled()? };
        let mut sandbox = match self.prepare(&from, Some(job.suite), &changes)? {
            Ok(sandbox) => sandbox,
            Err(failure) => return Ok(failure),
        };
        for file in job.files {
            // A file that cannot be written fails its test on the base and on every patch alike.
            let _ = sandbox.write(file.path.as_ref(), file.text.as_bytes())?;
        }
        if !changes.is_empty() {
            // Compiling takes as long as it takes; only the tests are held to the base's pace.
            self.compile(job.suite, &mut sandbox)?;
        }
        self.in_time(&changes, limits.command, |command| {
            Ok(job.suite.run(&mut sandbox, &self.setup.project, &subset, Limits { command, ..limits })?)
        })
    }

    /// The job's tests where the changes leave them. `None` if all of its files are deleted.
    fn subset_after(self, job: &Job, changes: &[Change]) -> Option<Subset> {
        let mut subset = job.subset.clone();
        if subset.files.is_empty() || job.suite.narrows_by_source() {
            return Some(subset);
        }
        let tests = || changes.iter().filter(|it| job.suite.can_run(&it.path) && self.setup.splitter.is_test(it));
        // Tests may have moved from an edited file to any new one.
        let may_move = tests().any(|change| change.before.is_some());
        let is_beside = |path: &str| job.subset.files.iter().any(|file| directory(file) == directory(path));
        for change in tests() {
            if change.after.is_none() {
                subset.files.remove(&change.path);
            } else if change.before.is_none() && (may_move || is_beside(&change.path)) {
                subset.files.insert(change.path.clone());
            }
        }
        Some(subset).filter(|subset| !subset.files.is_empty())
    }

    /// Runs one of the user's commands as it was typed, after the build and the service.
    pub fn command(self, command: &str, changes: &[Change], limit: Duration) -> Result<Report> {
        let key = key("command", &(command, bytes_key(changes), limit.as_secs()));
        let run = || {
            let from = if changes.is_empty() { Checkpoint::default() } else { self.compiled()? };
            self.prepare(&from, None, changes)?.map_or_else(Ok, |mut it| self.timed(&mut it, changes, command, limit))
        };
        self.checker.memos.get_or_compute(&key, || self.unless_stopped_before(&key, run))
    }

    /// A sandbox with the changes made and built, and the service running, or else the report of what failed.
    fn prepare(self, from: &Checkpoint, suite: Option<&Suite>, changes: &[Change]) -> Result<Result<Sandbox, Report>> {
        // Found first, since trying a build takes a sandbox and some backends have only one.
        let builds = self.builds(suite, changes)?;
        self.require_time()?;
        let mut sandbox = self.checker.workspace.fork(from)?;
        sandbox.apply(changes)?;
        if self.checker.settings.sandbox.chosen_backend() != Backend::None {
            sandbox.run(GIT_IDENTITY, self.limits().command)?;
        }
        for build in builds {
            let report = self.timed(&mut sandbox, changes, &build, self.limits().command)?;
            if report.exit != Some(0) {
                return Ok(Err(Report { output: format!("The build `{build}` failed:\n{}", report.output), ..report }));
            }
        }
        if let Some(service) = &self.checker.settings.service
            && let Err(said) = start_service(&mut sandbox, service)?
        {
            return Ok(Err(Report {
                exit: Some(1),
                output: format!("--service failed:\n{said}"),
                ..Report::default()
            }));
        }
        Ok(Ok(sandbox))
    }

    /// The user's build, or else the detected ones that work on the base.
    fn builds(self, suite: Option<&Suite>, changes: &[Change]) -> Result<Vec<String>> {
        if let Some(build) = &self.checker.settings.build {
            return Ok(vec![build.clone()]);
        }
        let mut working = Vec::new();
        for build in self.setup.builds_for(suite, changes) {
            let works = self.checker.memos.get_or_compute(&key("build", &build), || {
                self.require_time()?;
                let mut sandbox = self.checker.workspace.fork(&Checkpoint::default())?;
                let report = self.to_the_end().timed(&mut sandbox, &[], &build, self.limits().command)?;
                if report.exit != Some(0) {
                    let said = last_line(&report.output);
                    self.checker.journal.notice(format!(
                        "`{build}` fails on the base, so it is not run: {said}. Name a build with --build."
                    ))?;
                }
                Ok(report.exit == Some(0))
            })?;
            working.extend(works.then_some(build));
        }
        Ok(working)
    }

    /// Dependencies are compiled once, below every patch.
    fn compiled(self) -> Result<Checkpoint> {
        let Some(suite) = self.setup.main.as_ref().filter(|suite| suite.compiles()) else {
            return Ok(Checkpoint::default());
        };
        self.require_time()?;
        let mut compiled = self.setup.compiled.lock();
        if compiled.is_none() {
            let mut sandbox = self.checker.workspace.fork(&Checkpoint::default())?;
            self.to_the_end().compile(suite, &mut sandbox)?;
            *compiled = Some(sandbox.checkpoint()?);
        }
        Ok(compiled.clone().unwrap_or_default())
    }

    fn compile(self, suite: &Suite, sandbox: &mut Sandbox) -> Result<()> {
        let command = self.require_time()?.min(self.limits().command);
        Ok(suite.build(sandbox, &self.setup.project, Limits { command, ..self.limits() })?)
    }

    fn timed(self, sandbox: &mut Sandbox, changes: &[Change], command: &str, limit: Duration) -> Result<Report> {
        self.in_time(changes, limit, |limit| {
            let started = Instant::now();
            let output = sandbox.run(command, limit)?;
            Ok(Report::of_command(&output, started.elapsed().as_secs_f64()))
        })
    }

    /// For a run with nothing to compare its pace to.
    pub fn limits(self) -> Limits {
        let command = Duration::from_secs(self.checker.settings.test_timeout_seconds);
        let test = command.mul_f64(SLOW_SHARE / 2.0).max(Duration::from_secs(1));
        Limits { command, test, until_failure: false, trial: None, offline: !self.checker.settings.sandbox.network }
    }

    /// Generous for a patch that keeps the pace of `earlier`, so that one which hangs is stopped soon.
    pub fn limits_after(self, earlier: &Report, code: &Code, suite: &Suite) -> Limits {
        let usual = self.limits();
        let is_compiled = |change: &Change| Family::of(&change.path).is_some_and(Family::is_compiled);
        let may_rebuild = !suite.compiles() && code.changes.iter().any(is_compiled);
        let slack = usual.command.mul_f64(if may_rebuild { 0.25 } else { SLOW_SHARE / 3.0 });
        Limits {
            command: (Duration::from_secs_f64(earlier.seconds * 4.0) + slack).min(usual.command.mul_f64(1.25)),
            test: Duration::from_secs_f64(earlier.slowest_seconds * 5.0).max(usual.test / 3),
            ..usual
        }
    }
}

/// `None` if the time ran out.
pub fn if_time<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::OutOfTime(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// The last line that says anything, which is where most programs put the cause of a failure.
pub fn last_line(output: &str) -> String {
    text::headline(output.lines().rfind(|line| line.contains(char::is_alphabetic)).unwrap_or("it printed nothing"), 200)
}

pub fn key(kind: &str, inputs: &impl Serialize) -> String {
    format!("{kind}:{}", blake3::hash(&serde_json::to_vec(inputs).unwrap_or_default()))
}
