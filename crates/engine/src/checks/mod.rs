//! What running tests says about a patch: the acceptance command, regressions against the base, and everyone's new
//! tests on everyone's code.

mod accept;
mod executor;
mod matrix;
mod near;
mod own_tests;
mod private_names;
mod probe;
mod regressions;
mod split;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use executor::{Setup, TestExecutor};
use offshoot_history::{Checks, Matrix, Reproduction, Settings, Tests};
use offshoot_sandbox::{Change, Workspace};
pub use offshoot_testrun::COMMAND;
use offshoot_testrun::{Project, Suite};
use parking_lot::Mutex;
use regressions::Comparison;
use serde::{Deserialize, Serialize};

use crate::candidate::Candidate;
use crate::error::Result;
use crate::services::{Journal, Memos, Services, Workers};

/// The test command that a run would find in the checkout as it is now.
pub fn detect_test_command(settings: &Settings) -> Option<String> {
    let project = Project::open(&settings.repository, &settings.repository, settings.sandbox.image.is_none());
    Suite::detect(&project).map(|suite| suite.command)
}

/// What the tester decided about the tests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestPlan {
    /// Existing test files. They join the nearest ones when the suite is too slow to run whole.
    pub chosen: Vec<String>,
    /// Failing tests that do not count.
    pub waivers: Vec<Waiver>,
    /// The broken tests that it was shown. No patch can contest one of them: it is waived, or it stands.
    #[serde(default)]
    pub judged: BTreeSet<String>,
    /// For [`Checker::cross_run`].
    pub tests: Vec<Reproduction>,
}

/// An existing test that the issue contradicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiver {
    /// The test's name.
    pub test: String,
    /// What in the issue contradicts it.
    pub reason: String,
}

impl TestPlan {
    /// A waiver covers every parameter and subtest of its test.
    fn waives(&self, name: &str) -> bool {
        let covers =
            |test: &str| name.strip_prefix(test).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '/']));
        self.waivers.iter().any(|waiver| waiver.test == name || waiver.test.contains("::") && covers(&waiver.test))
    }
}

/// Runs tests on a run's patches. It calls no model.
pub struct Checker {
    settings: Arc<Settings>,
    journal: Arc<Journal>,
    memos: Arc<Memos>,
    workspace: Arc<Workspace>,
    workers: Workers,
    setup: OnceLock<Setup>,
    plan: Mutex<Arc<TestPlan>>,
}

impl Checker {
    pub(crate) fn new(services: &Services) -> Checker {
        Checker {
            settings: Arc::clone(&services.settings),
            journal: Arc::clone(&services.journal),
            memos: Arc::clone(&services.memos),
            workspace: Arc::clone(&services.workspace),
            workers: services.workers,
            setup: OnceLock::new(),
            plan: Mutex::default(),
        }
    }

    /// Fails if the test command or the acceptance command cannot run.
    pub fn probe(&self) -> Result<()> {
        if let Some(command) = &self.settings.accept {
            probe::accept(self.executor(), command)?;
        }
        if self.settings.tests == Tests::Off {
            return Ok(());
        }
        let executor = self.executor();
        let Some(suite) = &executor.setup.suite else {
            return self
                .journal
                .notice("No tests were found, so nothing checks for regressions. Name a command with --test.");
        };
        self.journal.doing(None, format!("trying `{}`", suite.command))?;
        self.memos.get_or_compute(&executor::key("probe", &suite.command), || probe::suite(executor, suite))?;
        Ok(())
    }

    /// Runs the base's tests ahead of the first check. Errors are not remembered, so that check meets any that this does.
    pub(crate) fn run_base_early(&self) {
        if self.settings.tests == Tests::Off {
            return;
        }
        let executor = self.executor();
        // Where sandboxes take turns, this would only hold up the first attempt.
        let suite = executor.setup.suite.as_ref().filter(|_| self.workspace.max_sandboxes().is_none());
        suite.filter(|suite| !executor.is_large(suite)).inspect(|suite| drop(executor.whole_base(suite)));
    }

    /// The command that runs the project's tests, given or detected.
    pub fn test_command(&self) -> Option<&str> {
        let suite = (self.settings.tests != Tests::Off).then(|| self.executor().setup.suite.as_ref()).flatten();
        suite.map(|suite| suite.command.as_str())
    }

    /// Safe to call from many threads, and again: a syntax cluster's tests run once.
    pub fn check(&self, candidate: &Candidate) -> Result<Checks> {
        let mut checks = Checks::default();
        if candidate.changes.is_empty() || self.settings.tests == Tests::Off && self.settings.accept.is_none() {
            return Ok(checks);
        }
        let (executor, plan) = (self.executor(), self.plan());
        if let Some(suite) = &executor.setup.suite {
            let code = executor.code(&candidate.changes)?;
            if let Some(comparison) = Comparison::new(executor, suite, &code, &plan)? {
                checks = comparison.checks(&executor.setup.splitter.tests(&candidate.changes), &plan)?;
            }
        }
        if let Some(command) = &self.settings.accept {
            let failure = accept::failure(executor, command, &candidate.changes)?;
            checks.accepted = Some(failure.is_none());
            checks.failure_output.insert_str(0, &failure.unwrap_or_default());
        }
        Ok(checks)
    }

    /// [`Checker::check`] with as much of each suite as fits in the time limit. From now on `check` gives this result.
    pub fn final_run(&self, candidate: &Candidate) -> Result<Checks> {
        self.check(candidate)
    }

    /// Runs each candidate's tests and reproduction, and the `extra` ones, on the base and on every candidate.
    /// Cells are stored, so a later call pays only for newcomers.
    pub fn cross_run(&self, candidates: &[&Candidate], extra: &[Reproduction]) -> Result<Matrix> {
        match self.settings.tests {
            Tests::Off => Ok(Matrix::default()),
            _ => matrix::cross_run(self.executor(), candidates, extra, &self.plan()),
        }
    }

    /// Makes every check from now on honour `plan`.
    pub fn set_plan(&self, plan: TestPlan) {
        *self.plan.lock() = Arc::new(plan);
    }

    /// The patch with the base's tests and test configuration put back.
    pub fn code_of(&self, changes: &[Change]) -> Vec<Change> {
        self.executor().setup.splitter.code(changes)
    }

    /// The existing test file that `test` names, relative to the root, if the suite can be narrowed to it.
    pub fn test_file(&self, test: &str) -> Option<String> {
        let Setup { project, suite, .. } = self.executor().setup;
        let path = project.resolve("", test.split("::").next().unwrap_or(test));
        (project.has(&path) && suite.iter().any(|suite| suite.can_run(&path))).then_some(path)
    }

    fn plan(&self) -> Arc<TestPlan> {
        Arc::clone(&self.plan.lock())
    }

    fn executor(&self) -> TestExecutor<'_> {
        TestExecutor { checker: self, setup: self.setup.get_or_init(|| Setup::new(self)) }
    }
}
