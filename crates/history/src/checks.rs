//! What running tests said about patches: about one in [`Checks`], and about several at once in a [`Matrix`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the user's commands and the project's tests say about one patch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checks {
    /// Whether `--accept` passes. `None` without one, and if it passes on the base too, since that shows nothing.
    pub accepted: Option<bool>,
    /// Whether tests judged the patch: they ran, and were shown to see all the code that it changes.
    pub ran: bool,
    /// Tests that pass on the base, and with the patch's code fail, are skipped or are gone.
    pub regressions: Vec<String>,
    /// Whether the suite passes all the same as the patch will be applied, because it edits or deletes those tests.
    pub hides_regressions: bool,
    /// Tests that the patch deletes or skips, and that were not seen to fail with its code.
    /// They count against it, and it is never said to break none.
    pub removed: Vec<String>,
    /// Whether those fail the patch: they go wholesale, or a model was asked and did not waive them.
    pub removal_fails: bool,
    /// Existing tests whose expectations the patch changes, and that nobody has waived or upheld.
    /// They need a waiver wherever a model can give one. They never verify the patch.
    pub contested: Vec<String>,
    /// Failing tests that a model found to contradict the issue. They never verify the patch either.
    pub waived: Vec<String>,
    /// The names that the patch gives to the tests that it rewrites.
    pub rewritten_as: Vec<String>,
    /// Failing tests that were seen to vary on the base.
    pub flaky: Vec<String>,
    /// Tests that fail on the base and pass with the patch.
    pub fixed: Vec<String>,
    /// What else makes the patch unusable, as it completes "it …": "fails --check", "adds a failing test: x".
    pub fault: Option<String>,
    /// What the failed commands and the first failing tests printed, each under its name.
    pub failure_output: String,
    /// The patch's own reproduction, on the base and on the patch.
    pub reproduction: Option<ReproductionRun>,
    /// How many tests took part, for each test command that applies to the patch.
    pub suites: Vec<SuiteCounts>,
    /// Each change that no test judged, and why, in a sentence.
    pub untested: Vec<String>,
    /// Files of the patch that are named like tests, and are product code.
    pub product_files: Vec<String>,
    /// `--test-timeout` ended the checks early. The other fields hold what they had shown by then.
    pub out_of_time: bool,
}

/// How much of one suite ran on a patch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SuiteCounts {
    /// The test command.
    pub command: String,
    /// Tests that passed on the base. A command that reports no single tests counts as one.
    pub passed_on_base: usize,
    /// Tests that failed on the base, and so can show no regression.
    pub failed_on_base: usize,
    /// Tests that the base skips or expects to fail, which can show none either.
    pub skipped_on_base: usize,
    /// How many of those that passed on the base were run on the patch.
    pub ran_on_patch: usize,
    /// Why some tests were not run, if any were not.
    pub not_run_because: Option<String>,
}

/// A patch's own reproduction, run without and with the patch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReproductionRun {
    /// As its author declared it.
    pub command: String,
    /// Without the patch.
    pub base: CommandRun,
    /// With it.
    pub patched: CommandRun,
    /// It fails on the base, passes with the patch, and fails again when the changed code is made to fail.
    pub shows_fix: bool,
}

/// How a command ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommandRun {
    /// Null if it ran out of time.
    pub status: Option<i32>,
    /// The end of what it printed.
    pub output: String,
}

impl Checks {
    /// Whether no check faults the patch.
    pub fn passed(&self) -> bool {
        self.accepted != Some(false) && self.regressions.is_empty() && self.other_failure().is_none()
    }

    /// What fails the patch besides `--accept` and regressions, as it completes "it …".
    pub fn other_failure(&self) -> Option<String> {
        self.fault.clone().or_else(|| self.removal().filter(|_| self.removal_fails))
    }

    /// The regressions, and then the removed tests.
    pub fn lost_tests(&self) -> Vec<String> {
        [&self.regressions[..], &self.removed].concat()
    }

    /// Names the removed tests, as it completes "it …".
    pub fn removal(&self) -> Option<String> {
        (!self.removed.is_empty()).then(|| format!("deletes or skips {}", crate::text::some_of(&self.removed, 2)))
    }

    /// Whether tests judged the patch, and all that passed on the base still stand and pass.
    pub fn breaks_nothing(&self) -> bool {
        self.ran && self.unexcused().chain(&self.waived).next().is_none()
    }

    /// Whether no test of its suites was left out.
    pub fn ran_whole(&self) -> bool {
        self.suites.iter().all(|suite| suite.not_run_because.is_none())
    }
}

/// A command that its author says fails on the base and passes with the fix.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reproduction {
    /// Run from the repository's root. If it is empty, the project's runner is pointed at the files.
    pub command: String,
    /// What the command needs, beyond the patch.
    pub files: Vec<ReproductionFile>,
}

/// A script or test that a reproduction runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReproductionFile {
    /// Relative to the root, or absolute inside the sandbox.
    pub path: String,
    /// Its content.
    pub text: String,
}

/// The tests that say something about the candidates. Candidates are known by their position in the call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Matrix {
    /// One for each test.
    pub rows: Vec<Row>,
}

/// One test, on the base and on every candidate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The test's name, or the command that is the test.
    pub name: String,
    /// Who wrote it.
    pub author: Author,
    /// On the base.
    pub base: TestOutcome,
    /// On each candidate.
    #[serde(rename = "verdicts")]
    pub outcomes: Vec<TestOutcome>,
    /// How it failed on each candidate, or nothing where it did not.
    #[serde(default)]
    pub failures: Vec<String>,
    /// It may rank patches, but earns none "Verified": it rewrites an existing test, or never runs its author's fix.
    #[serde(default)]
    pub cannot_verify: bool,
}

/// Who wrote a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    /// The candidate at this position.
    Candidate(usize),
    /// The tester agent.
    Tester,
    /// One of the project's own tests, which fails on the base.
    Base,
}

/// What one test says about one patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestOutcome {
    /// It ran and passed.
    Pass,
    /// It ran and failed.
    Fail,
    /// Skipped, not run, or failed on a name that only the test's author defines.
    NoEvidence,
}

impl Row {
    /// Whether a patch that passes this test has fixed something.
    pub fn shows_fix(&self) -> bool {
        self.base == TestOutcome::Fail
    }
}

/// The attempts' own tests and reproductions, run on one another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AttemptCrossRun {
    /// The attempt at each position of the matrix.
    pub attempts: Vec<usize>,
    /// The results.
    pub matrix: Matrix,
}

impl AttemptCrossRun {
    /// The row's result for the attempt, which is no evidence if it was not compared.
    pub fn outcome(&self, row: &Row, attempt: usize) -> TestOutcome {
        let position = self.attempts.iter().position(|&compared| compared == attempt);
        position.map_or(TestOutcome::NoEvidence, |position| row.outcomes[position])
    }

    /// The tests that fail on the base and still fail with this attempt's patch, though another's passes them.
    pub fn unfixed(&self, attempt: usize) -> impl Iterator<Item = &Row> {
        self.matrix.rows.iter().filter(move |row| row.shows_fix() && self.outcome(row, attempt) == TestOutcome::Fail)
    }

    /// Whether the attempt was compared, and passes no test that fails on the base.
    pub fn finds_no_fix_in(&self, attempt: usize) -> bool {
        self.attempts.contains(&attempt) && !self.proves([attempt; 2])
    }

    fn author(&self, row: &Row) -> Option<usize> {
        match row.author {
            Author::Candidate(position) => Some(self.attempts[position]),
            Author::Tester | Author::Base => None,
        }
    }

    /// Whether one of the two fails a test that one of the two wrote, or that the project has.
    pub fn divides(&self, pair: [usize; 2]) -> bool {
        let is_theirs = |row: &Row| self.author(row).is_none_or(|author| pair.contains(&author));
        pair.iter().any(|&attempt| self.unfixed(attempt).any(is_theirs))
    }

    /// Whether both pass a test that fails on the base.
    pub fn proves(&self, pair: [usize; 2]) -> bool {
        let both_pass = |row: &Row| pair.iter().all(|&attempt| self.outcome(row, attempt) == TestOutcome::Pass);
        self.matrix.rows.iter().any(|row| row.shows_fix() && both_pass(row))
    }
}
