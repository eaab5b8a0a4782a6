//! What running tests said about patches: about one in [`Checks`], and about several at once in a [`Matrix`].

use serde::{Deserialize, Serialize};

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
    /// Failures that were set aside because the test's result varies.
    pub flaky: Vec<String>,
    /// Tests that fail on the base and pass with the patch.
    pub fixed: Vec<String>,
    /// What the failed acceptance command and the first regressions printed.
    pub failure_output: String,
}

impl Checks {
    /// Whether no check faults the patch.
    pub fn passed(&self) -> bool {
        self.accepted != Some(false) && self.regressions.is_empty()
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
