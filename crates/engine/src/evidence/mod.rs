//! What running tests says about a patch: the acceptance command, regressions against the base, and everyone's new
//! tests on everyone's code.

mod accept;
mod lab;
mod matrix;
mod near;
mod own_tests;
mod parallel;
mod private_names;
mod probe;
mod regressions;
mod runner;
mod split;
pub mod tester;
mod words;

use std::sync::{Arc, OnceLock};

use lab::{Lab, Setup};
pub use matrix::{Author, Matrix, Row, Verdict};
pub(crate) use parallel::in_parallel;
use parking_lot::Mutex;
use regressions::Comparison;
use serde::{Deserialize, Serialize};
use tester::Plan;
pub(crate) use words::{has_word, pattern};

use crate::candidate::Candidate;
use crate::settings::{Settings, Tests};
use crate::{Result, Run};

/// Files and the command that runs them. With an empty command, the project's runner is pointed at the files.
pub type TestSet = crate::candidate::Reproduction;

/// The acceptance command and the base's tests, on one candidate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checks {
    /// `None` without `--accept`.
    pub accepted: Option<bool>,
    /// Whether any test was able to show a regression.
    pub ran: bool,
    /// Tests that pass on the base, and with the patch steadily fail, are skipped or are gone.
    pub regressions: Vec<String>,
    /// Failures of tests that the patch changes on purpose.
    pub contested: Vec<String>,
    /// Failures of tests that the tester found to contradict the issue.
    pub waived: Vec<String>,
    pub flaky: Vec<String>,
    /// Tests that fail on the base and pass with the patch.
    pub fixed: Vec<String>,
    /// What the failed acceptance command and the first regressions printed.
    pub failure_output: String,
}

impl Checks {
    pub fn passed(&self) -> bool {
        self.accepted != Some(false) && self.regressions.is_empty()
    }
}

/// The test command that a run would find in the checkout as it is now.
pub fn detect_test_command(settings: &Settings) -> Option<String> {
    let project = runner::Project::open(&settings.repository, &settings.repository);
    runner::detect(&project, settings.sandbox.image.is_none()).map(|suite| suite.command)
}

#[derive(Default)]
pub struct Evidence {
    setup: OnceLock<Setup>,
    plan: Mutex<Arc<Plan>>,
}

impl Evidence {
    /// Fails if the test command or the acceptance command cannot run, and otherwise leaves the base's tests running.
    pub fn probe(&self, run: &Arc<Run>) -> Result<()> {
        if let Some(command) = &run.settings.accept {
            probe::accept(self.lab(run), command)?;
        }
        if run.settings.tests == Tests::Off {
            return Ok(());
        }
        let lab = self.lab(run);
        let Some(suite) = &lab.setup.suite else {
            return run.notice("No tests were found, so nothing checks for regressions. Name a command with --test.");
        };
        run.doing(None, format!("trying `{}`", suite.command))?;
        run.memo(&lab::key("probe", &suite.command), || probe::suite(lab, suite))?;
        // Where sandboxes take turns, a run in the background would only hold up the first attempt.
        if run.workspace.max_sandboxes().is_none() && !lab.is_large(suite) {
            let (run, suite) = (Arc::clone(run), suite.clone());
            // Errors are not remembered, so the first check meets any that this one does.
            std::thread::spawn(move || drop(run.evidence.lab(&run).whole_base(&suite)));
        }
        Ok(())
    }

    /// The command that runs the project's tests, given or detected.
    pub fn test_command<'a>(&'a self, run: &'a Run) -> Option<&'a str> {
        let suite = (run.settings.tests != Tests::Off).then(|| self.lab(run).setup.suite.as_ref()).flatten();
        suite.map(|suite| suite.command.as_str())
    }

    /// Safe to call from many threads, and again: a syntax cluster's tests run once.
    pub fn check(&self, run: &Run, candidate: &Candidate) -> Result<Checks> {
        let mut checks = Checks::default();
        if candidate.changes.is_empty() || run.settings.tests == Tests::Off && run.settings.accept.is_none() {
            return Ok(checks);
        }
        let (lab, plan) = (self.lab(run), self.plan());
        if let Some(suite) = &lab.setup.suite {
            let code = lab.code(&candidate.changes)?;
            if let Some(comparison) = Comparison::new(lab, suite, &code, &plan)? {
                checks = comparison.checks(&lab.setup.splitter.tests(&candidate.changes), &plan)?;
            }
        }
        if let Some(command) = &run.settings.accept {
            let failure = accept::failure(lab, command, &candidate.changes)?;
            checks.accepted = Some(failure.is_none());
            checks.failure_output.insert_str(0, &failure.unwrap_or_default());
        }
        Ok(Checks { failure_output: run.mask(checks.failure_output), ..checks })
    }

    /// Runs each candidate's tests and reproduction, and the `extra` ones, on the base and on every candidate.
    /// Cells are stored, so a later call pays only for newcomers.
    pub fn cross_run(&self, run: &Run, candidates: &[&Candidate], extra: &[TestSet]) -> Result<Matrix> {
        match run.settings.tests {
            Tests::Off => Ok(Matrix::default()),
            _ => matrix::cross_run(self.lab(run), candidates, extra, &self.plan()),
        }
    }

    fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.plan.lock())
    }

    fn lab<'a>(&'a self, run: &'a Run) -> Lab<'a> {
        Lab { run, setup: self.setup.get_or_init(|| Setup::new(run)) }
    }
}
