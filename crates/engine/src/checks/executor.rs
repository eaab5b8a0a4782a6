//! Runs tests on a tree. Every run is in a fresh sandbox and is stored under what went into it, so no run is made
//! twice, whether by another thread, a later wave or a resumed process.

use offshoot_syntax::paths::is_prose;
use offshoot_syntax::{Family, bytes_key};
use std::collections::BTreeSet;
use std::time::Duration;

use offshoot_history::{ReproductionFile, Tests};
use offshoot_sandbox::{Change, Checkpoint, Sandbox};
use parking_lot::Mutex;
use serde::Serialize;

use super::Checker;
use super::near::tests_near;
use super::split::Splitter;
use crate::error::Result;
use offshoot_testrun::{Limits, Project, Report, Subset, Suite};

/// Test code beyond this size usually takes minutes, so the whole suite is not even tried.
const LARGE_SUITE_BYTES: u64 = 2 << 20;
/// A suite is slow once it takes this share of the time limit, and one of its tests hangs at half of that.
const SLOW_SHARE: f64 = 0.1;

/// What is known about the project's tests before any is run.
pub struct Setup {
    pub project: Project,
    pub suite: Option<Suite>,
    pub splitter: Splitter,
    /// The base with its tests compiled, for runners that compile.
    built: Mutex<Option<Checkpoint>>,
}

impl Setup {
    pub fn new(checker: &Checker) -> Self {
        let settings = &checker.settings;
        let project =
            Project::open(checker.workspace.root(), checker.workspace.base_dir(), settings.sandbox.image.is_none());
        let suite = match &settings.tests {
            Tests::Detect => Suite::detect(&project),
            Tests::Command(command) => Some(Suite::new(command, &project)),
            Tests::Off => None,
        };
        let commands = suite.iter().map(|suite| suite.command.as_str()).chain(settings.accept.as_deref());
        Self { splitter: Splitter::new(commands, &project.root), project, suite, built: Mutex::default() }
    }
}

/// A patch without its tests.
#[derive(Default)]
pub struct Code {
    pub changes: Vec<Change>,
    /// Equal for patches with the same syntax trees; empty for the base.
    pub cluster: String,
}

/// Tests to run, and what to lay over the code first.
#[derive(Clone)]
pub struct Job<'a> {
    pub suite: &'a Suite,
    pub subset: Subset,
    /// An author's changes to tests. Without any, the base's tests are run.
    pub tests: &'a [Change],
    pub files: &'a [ReproductionFile],
    /// Repeats of one job are told apart by this.
    pub round: usize,
}

impl<'a> Job<'a> {
    pub fn new(suite: &'a Suite, subset: Subset) -> Self {
        Self { suite, subset, tests: &[], files: &[], round: 0 }
    }

    fn key(&self, code: &Code) -> String {
        key("tests", &(&code.cluster, &self.suite.command, &self.subset, bytes_key(self.tests), self.files, self.round))
    }
}

#[derive(Clone, Copy)]
pub struct TestExecutor<'a> {
    pub checker: &'a Checker,
    pub setup: &'a Setup,
}

impl<'a> TestExecutor<'a> {
    pub fn code(self, changes: &[Change]) -> Result<Code> {
        let changes = self.setup.splitter.code(changes);
        let compute = || Ok(key("", &offshoot_syntax::code_key(&changes).unwrap_or_else(|| bytes_key(&changes))));
        let cluster = self.checker.memos.get_or_compute(&key("cluster", &bytes_key(&changes)), compute)?;
        Ok(Code { cluster: if changes.is_empty() { String::new() } else { cluster }, changes })
    }

    pub fn test(self, code: &Code, job: &Job, limits: Limits) -> Result<Report> {
        self.checker.memos.get_or_compute(&job.key(code), || self.test_afresh(code, job, limits))
    }

    pub fn test_afresh(self, code: &Code, job: &Job, limits: Limits) -> Result<Report> {
        let changes = self.setup.splitter.combine(&code.changes, job.tests);
        let mut sandbox = match limits.trial {
            Some(_) => self.checker.workspace.fork(&Checkpoint::default())?,
            None => self.sandbox(&changes)?,
        };
        for file in job.files {
            // A file that cannot be written fails its test on the base and on every patch alike.
            let _ = sandbox.write(file.path.as_ref(), file.text.as_bytes())?;
        }
        if !changes.is_empty() {
            // Compiling takes as long as it takes; only the tests are held to the base's pace.
            job.suite.build(&mut sandbox, &self.setup.project, self.limits())?;
        }
        Ok(job.suite.run(&mut sandbox, &self.setup.project, &job.subset, limits)?)
    }

    pub fn sandbox(self, changes: &[Change]) -> Result<Sandbox> {
        let mut sandbox = self.checker.workspace.fork(&self.built()?)?;
        sandbox.apply(changes)?;
        Ok(sandbox)
    }

    /// Dependencies are compiled once, below every patch.
    fn built(self) -> Result<Checkpoint> {
        let Some(suite) = self.setup.suite.as_ref().filter(|suite| suite.compiles()) else {
            return Ok(Checkpoint::default());
        };
        let mut built = self.setup.built.lock();
        if built.is_none() {
            let mut sandbox = self.checker.workspace.fork(&Checkpoint::default())?;
            suite.build(&mut sandbox, &self.setup.project, self.limits())?;
            *built = Some(sandbox.checkpoint()?);
        }
        Ok(built.clone().unwrap_or_default())
    }

    /// For a run with nothing to compare its pace to.
    pub fn limits(self) -> Limits {
        let command = Duration::from_secs(self.checker.settings.test_timeout_seconds);
        let test = command.mul_f64(SLOW_SHARE / 2.0).max(Duration::from_secs(1));
        Limits { command, test, trial: None, offline: !self.checker.settings.sandbox.network }
    }

    /// Generous for a patch that keeps the pace of `earlier`, so that one which hangs is stopped soon.
    pub fn limits_after(self, earlier: &Report, code: &Code, suite: &Suite) -> Limits {
        let usual = self.limits();
        let is_compiled = |change: &Change| Family::of(&change.path).is_some_and(Family::is_compiled);
        let may_rebuild = !suite.compiles() && code.changes.iter().any(is_compiled);
        let slack = usual.command.mul_f64(if may_rebuild { 0.5 } else { SLOW_SHARE / 3.0 });
        Limits {
            command: (Duration::from_secs_f64(earlier.seconds * 4.0) + slack).min(usual.command.mul_f64(1.25)),
            test: Duration::from_secs_f64(earlier.slowest_seconds * 5.0).max(usual.test / 3),
            ..usual
        }
    }

    pub fn test_files(self, suite: &Suite) -> Vec<&'a str> {
        self.setup.project.paths().filter(|path| suite.can_run(path)).collect()
    }

    pub fn is_large(self, suite: &Suite) -> bool {
        // Cargo's test files are all of its sources, which says nothing about their pace.
        let sizes = self.test_files(suite).into_iter().map(|path| self.setup.project.files[path]);
        suite.can_narrow() && !suite.narrows_by_source() && sizes.sum::<u64>() > LARGE_SUITE_BYTES
    }

    /// The whole suite on the base, unless it is slow and can be narrowed.
    pub fn whole_base(self, suite: &Suite) -> Result<Option<Report>> {
        if self.is_large(suite) {
            return Ok(None);
        }
        let usual = self.limits();
        let can_narrow = suite.can_narrow() && !self.test_files(suite).is_empty();
        let command = if can_narrow { usual.command.mul_f64(SLOW_SHARE) } else { usual.command };
        let report = self.test(&Code::default(), &Job::new(suite, Subset::default()), Limits { command, ..usual })?;
        Ok(Some(report).filter(|report| report.exit.is_some() || !can_narrow))
    }

    /// Stores a run that was made some other way as the whole suite's result on the base.
    pub fn keep_as_whole_base(self, suite: &Suite, report: Report) -> Result<()> {
        self.checker
            .memos
            .get_or_compute(&Job::new(suite, Subset::default()).key(&Code::default()), || Ok(report))
            .map(drop)
    }

    /// A file that needs what this machine lacks can stop the runner before any test, and must not hide the others.
    pub fn without_files_that_stop_the_runner(self, suite: &Suite, subset: Subset) -> Result<Subset> {
        let stops_the_runner = |subset: Subset| -> Result<bool> {
            let report = self.test(&Code::default(), &Job::new(suite, subset), self.limits())?;
            Ok(report.tests.is_empty() && report.exit.is_some_and(|status| status != 0))
        };
        if subset.files.len() < 2 || !stops_the_runner(subset.clone())? {
            return Ok(subset);
        }
        let mut sound = Vec::new();
        for file in &subset.files {
            if !stops_the_runner(Subset::of_files([file.clone()]))? {
                sound.push(file.clone());
            }
        }
        // If all do, the bug may be the cause, and a patch can still show a fix.
        Ok(if sound.is_empty() { subset } else { Subset::of_files(sound) })
    }

    pub fn near(self, suite: &Suite, code: &Code) -> Result<Vec<String>> {
        // New files are reached through the existing ones that changed with them, and are often scratch work.
        let paths = |wanted: fn(&Change) -> bool| -> BTreeSet<&str> {
            code.changes.iter().filter(|change| wanted(change)).map(|change| change.path.as_str()).collect()
        };
        let is_source = |change: &Change| change.before.is_some() && !is_prose(&change.path);
        let changed = Some(paths(is_source)).filter(|paths| !paths.is_empty()).unwrap_or_else(|| paths(|_| true));
        self.checker.memos.get_or_compute(&key("near", &changed), || {
            let project = &self.setup.project;
            Ok(match suite.narrows_by_source() {
                true => changed.iter().map(|path| path.to_string()).collect(),
                false => tests_near(project, &self.test_files(suite), &changed, &self.checker.settings.issue),
            })
        })
    }
}

pub fn key(kind: &str, inputs: &impl Serialize) -> String {
    format!("{kind}:{}", blake3::hash(&serde_json::to_vec(inputs).unwrap_or_default()))
}
