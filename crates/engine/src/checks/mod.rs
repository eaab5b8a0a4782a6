//! Runs tests on a patch: it takes a candidate, and gives its [`Checks`]. It calls no model.
//!
//! "Breaks no test" must mean that tests judged the patch, so there are four rules:
//!
//! 1. The winner is run as it will be applied, on all the tests that fit in the time limit (`scope`, `regressions`).
//! 2. Tests count only if they are shown to reach the changed code (`reach`).
//! 3. The result says how many tests ran, and names what did not.
//! 4. A failure is excused only with proof: it varied on the base, or it was waived.

mod commands;
mod executor;
mod faults;
mod matrix;
mod near;
mod own_tests;
mod private_names;
mod probe;
mod reach;
mod regressions;
mod scope;
mod setup;
mod split;
mod subset;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use executor::TestExecutor;
use offshoot_history::{Checks, Matrix, Reproduction, Settings, SuiteCounts, TestPlan, Tests, text};
use offshoot_sandbox::{Change, Workspace};
use offshoot_syntax::{ChangeKey, bytes_key};
pub use offshoot_testrun::COMMAND;
use offshoot_testrun::{Report, Status};
use parking_lot::Mutex;
use scope::Depth;
use setup::Setup;

use crate::candidate::Candidate;
use crate::error::Result;
use crate::services::{Journal, Memos, Services, Workers};

const MOST_FAILING: usize = 20;
const LONGEST_NAME: usize = 200;

/// Runs tests on a run's patches. It calls no model.
pub struct Checker {
    settings: Arc<Settings>,
    journal: Arc<Journal>,
    memos: Arc<Memos>,
    workspace: Arc<Workspace>,
    workers: Workers,
    setup: OnceLock<Setup>,
    failing_on_base: OnceLock<String>,
    /// What the suites said of each patch at the greatest depth that was asked for, and whether there was a plan.
    results: Mutex<HashMap<ChangeKey, (Depth, bool, Checks)>>,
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
            failing_on_base: OnceLock::new(),
            results: Mutex::default(),
        }
    }

    /// Fails if one of the user's commands cannot run, and tells of one that will show little. No model is called before.
    pub(crate) fn probe(&self) -> Result<()> {
        if self.runs_anything() || self.settings.service.is_some() { probe::all(self.executor()) } else { Ok(()) }
    }

    /// How the `--accept` command fails on the base. It is an error if it does not.
    pub(crate) fn failure_of_accept(&self) -> Result<String> {
        probe::failure_of_accept(self.executor())
    }

    /// Runs the base's tests ahead of the first check. Errors are not remembered, so that check meets any that this does.
    pub(crate) fn run_base_early(&self) {
        // Where sandboxes take turns, this would only hold up the first attempt.
        if self.settings.tests != Tests::Off && self.workspace.max_sandboxes().is_none() {
            let main = self.executor().setup.main.as_ref();
            main.and_then(|suite| scope::whole_base(self.executor(), suite).ok()?).inspect(|it| self.keep_failing(it));
        }
    }

    /// A sentence on what fails on the base, or an empty one. `None` until the whole of the main suite has run there.
    pub(crate) fn failing_on_base(&self) -> Option<&str> {
        self.failing_on_base.get().map(String::as_str)
    }

    fn keep_failing(&self, base: &Report) {
        let names: Vec<_> = base.named(Status::Failed).map(|name| text::headline(name, LONGEST_NAME)).collect();
        let sentence = match base.exit {
            None => return,
            Some(0) if names.is_empty() => String::new(),
            _ if names.is_empty() => "The test command fails already, before any change.".into(),
            _ => format!("These tests fail already, before any change: {}", text::some_of(&names, MOST_FAILING)),
        };
        self.failing_on_base.get_or_init(|| sentence);
    }

    /// How the base's tests do in the sandbox: those of the project or, if it has no suite of its own, of each package.
    pub(crate) fn count_base(&self) -> Result<Vec<SuiteCounts>> {
        self.probe()?;
        if self.settings.tests == Tests::Off {
            return Ok(Vec::new());
        }
        let executor = self.executor();
        let suites = executor.setup.main.clone().map_or_else(|| executor.setup.package_suites(), |main| vec![main]);
        self.workers.map(&suites, |suite| {
            let base = scope::first_try(executor, suite)?;
            let cannot_run = suite.why_it_cannot_run(&base, &executor.setup.project, "");
            let cut_short = base.exit.is_none().then(|| format!("it was stopped after {:.0} s", base.seconds));
            Ok(SuiteCounts { not_run_because: cannot_run.or(cut_short), ..regressions::counts(suite, &base) })
        })
    }

    /// The command that builds the project and runs its tests, given or detected.
    pub fn test_command(&self) -> Option<&str> {
        (self.settings.tests != Tests::Off).then(|| self.executor().setup.main_with_build.as_deref()).flatten()
    }

    /// Checks a patch: in a slow suite, by the tests nearest to it. It is safe to call from many threads, and again.
    pub fn check(&self, candidate: &Candidate) -> Result<Checks> {
        self.check_at_least(candidate, Depth::Screening)
    }

    /// [`Checker::check`] with as much of each suite as fits in the time limit. From now on `check` gives this result.
    pub fn final_run(&self, candidate: &Candidate) -> Result<Checks> {
        let checks = self.check_at_least(candidate, Depth::Final)?;
        for SuiteCounts { command, not_run_because, .. } in checks.suites.iter().filter(|_| checks.passed()) {
            let tell =
                |because| self.journal.notice(format!("Not all of `{command}` ran on {}: {because}.", candidate.label));
            not_run_because.iter().try_for_each(tell)?;
        }
        for untested in &checks.untested {
            self.journal.notice(format!("Not tested in {}: {untested}.", candidate.label))?;
        }
        Ok(checks)
    }

    fn check_at_least(&self, candidate: &Candidate, depth: Depth) -> Result<Checks> {
        if candidate.changes.is_empty() {
            return Ok(Checks::default());
        }
        let (executor, key, changes) = (self.executor(), bytes_key(&candidate.changes), &candidate.changes);
        let plan = self.journal.tree().test_plan.clone();
        let known = self.results.lock().get(&key).cloned();
        let depth = known.as_ref().map_or(depth, |(known, ..)| depth.max(*known));
        let mut checks = match known {
            Some((known, had_plan, checks)) if (known, had_plan) == (depth, plan.is_some()) => checks,
            _ => self.check_changes(changes, &plan.clone().unwrap_or_default(), depth)?,
        };
        let mut results = self.results.lock();
        if results.get(&key).is_none_or(|(known, ..)| *known <= depth) {
            results.insert(key, (depth, plan.is_some(), checks.clone()));
        }
        drop(results);
        if candidate.changed_for_follow_up.as_ref().is_some_and(Vec::is_empty) {
            checks.fault = Some("is the same as before the follow-up".into());
        }
        if self.settings.tests != Tests::Off && checks.passed() {
            checks.reproduction = own_tests::run_reproduction(executor, candidate, &checks)?;
        }
        Ok(checks)
    }

    fn check_changes(&self, changes: &[Change], plan: &TestPlan, depth: Depth) -> Result<Checks> {
        let (executor, mut checks) = (self.executor(), Checks::default());
        if self.settings.tests != Tests::Off {
            reach::run_suites(executor, changes, plan, depth, &mut checks)?;
        }
        commands::run(executor, changes, &mut checks)?;
        checks.product_files = self.product_files(changes);
        checks.fault =
            checks.fault.take().or_else(|| faults::find(executor.setup, changes, &self.settings.issue, &checks));
        Ok(checks)
    }

    fn runs_anything(&self) -> bool {
        self.settings.tests != Tests::Off || self.settings.accept.is_some() || self.settings.check.is_some()
    }

    /// The changed files that are named like tests, and are product code.
    pub fn product_files(&self, changes: &[Change]) -> Vec<String> {
        let named_like_tests = changes.iter().filter(|change| offshoot_syntax::is_test_path(&change.path));
        named_like_tests
            .filter(|change| !self.executor().setup.splitter.is_test(change))
            .map(|it| it.path.clone())
            .collect()
    }

    /// Runs each candidate's tests and reproduction, and the `extra` ones, on the base and on every candidate.
    /// Cells are stored, so a later call pays only for newcomers.
    pub fn cross_run(&self, candidates: &[&Candidate], extra: &[Reproduction]) -> Result<Matrix> {
        match self.settings.tests {
            Tests::Off => Ok(Matrix::default()),
            _ => matrix::cross_run(self.executor(), candidates, extra),
        }
    }

    /// The patch with the base's tests and test configuration put back.
    pub fn code_of(&self, changes: &[Change]) -> Vec<Change> {
        self.executor().setup.splitter.code(changes)
    }

    /// The existing test file that `test` names, relative to the root, if the suite can be narrowed to it.
    pub fn test_file(&self, test: &str) -> Option<String> {
        let Setup { project, main: suite, .. } = self.executor().setup;
        let path = project.resolve("", test.split("::").next().unwrap_or(test));
        (project.has(&path) && suite.iter().any(|suite| suite.can_run(&path))).then_some(path)
    }

    fn executor(&self) -> TestExecutor<'_> {
        TestExecutor { checker: self, setup: self.setup.get_or_init(|| Setup::new(self)) }
    }
}
