//! The results of one run of a test command.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use offshoot_sandbox::{Exit, Output};
use serde::{Deserialize, Serialize};

/// The name under which the command's own exit status counts as a test.
pub const COMMAND: &str = "(the test command)";
pub(crate) const UNFINISHED: &str = "The test started and never finished: it hung, or the process died.";
/// Begins the message of a failure that takes the runner down with it.
pub(crate) const ENDS_THE_RUN: &str = "This failure ended the run.";
/// Between a test's name and that of its subtest. Subtests are listed only for a test that fails.
const SUBTEST: &str = " ⟩ ";
const MESSAGE_BYTES: usize = 2000;

/// How one test ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// It ran and passed.
    Passed,
    /// It failed, hung or could not be loaded.
    Failed,
    /// It did not run, or was expected to fail.
    Skipped,
}

/// One test of a report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestResult {
    /// How it ended.
    pub outcome: Status,
    /// Relative to the repository, where the runner says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Why it failed or was skipped.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl TestResult {
    /// Whether it was under way when the run ended.
    pub fn is_unfinished(&self) -> bool {
        self.message.starts_with(UNFINISHED)
    }
}

/// Results in the order that a reader finds them.
#[derive(Debug, Default)]
pub struct Results {
    /// By name.
    pub tests: BTreeMap<String, TestResult>,
    occurrences: HashMap<String, usize>,
    /// How long the slowest passing test took, where the runner says.
    pub slowest_seconds: f64,
    /// The hook ended the run early, as a trial asks it to.
    pub interrupted: bool,
}

impl Results {
    /// Tests that share a name are numbered, so that one cannot hide another.
    pub fn add(&mut self, name: &str, outcome: Status, file: Option<String>, message: &str) {
        let seen = self.occurrences.entry(name.to_owned()).or_default();
        *seen += 1;
        let name = if *seen == 1 { name.to_owned() } else { format!("{name} #{seen}") };
        let message = if outcome == Status::Passed { String::new() } else { head(message, MESSAGE_BYTES).to_owned() };
        self.tests.insert(name, TestResult { outcome, file, message });
    }
}

/// One run of a test command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// By name.
    pub tests: BTreeMap<String, TestResult>,
    /// `None` if the run was cut short.
    pub exit: Option<i32>,
    /// How long the command took.
    pub seconds: f64,
    /// How long the slowest passing test took, where the runner says.
    pub slowest_seconds: f64,
    /// The end of what it printed.
    pub output: String,
    /// A part of the command other than its test runners failed, so no red test explains the status.
    #[serde(default)]
    pub rest_fails: bool,
}

impl Report {
    /// The report of a command that has no single tests, such as a build.
    pub fn of_command(output: &Output, seconds: f64) -> Self {
        Self::new(Results::default(), &output.exit, seconds, &String::from_utf8_lossy(&output.text))
    }

    pub(crate) fn new(results: Results, exit: &Exit, seconds: f64, output: &str) -> Self {
        let exit = match exit {
            Exit::Code(code) if !results.interrupted => Some(*code),
            _ => None,
        };
        let output = output[output.ceil_char_boundary(output.len().saturating_sub(3 * MESSAGE_BYTES))..].to_owned();
        Self {
            tests: results.tests,
            exit,
            seconds,
            slowest_seconds: results.slowest_seconds,
            output,
            rest_fails: false,
        }
    }

    /// [`COMMAND`] fails when the command does and no failed test explains it. That catches a crash, a printed pass
    /// that the status contradicts, and any command whose tests cannot be read.
    pub fn outcome(&self, name: &str) -> Option<Status> {
        if name != COMMAND {
            let of_parent =
                || name.split_once(SUBTEST).filter(|(parent, _)| self.passes(parent)).map(|_| Status::Passed);
            return self.tests.get(name).map(|test| test.outcome).or_else(of_parent);
        }
        Some(match self.exit {
            Some(0) => Status::Passed,
            _ if !self.rest_fails && self.named(Status::Failed).next().is_some() => Status::Skipped,
            _ => Status::Failed,
        })
    }

    /// The test in which the runner died, if it did, so that later tests never started.
    pub fn died_in(&self) -> Option<&str> {
        let last = self.tests.iter().find(|(_, test)| test.is_unfinished() || test.message.starts_with(ENDS_THE_RUN));
        last.filter(|_| self.exit.is_some()).map(|(name, _)| name.as_str())
    }

    /// Forgets the tests that were under way when the run was stopped.
    pub fn drop_unfinished(&mut self) {
        self.tests.retain(|_, test| !test.is_unfinished());
    }

    /// Whether the test ran and passed.
    pub fn passes(&self, name: &str) -> bool {
        self.outcome(name) == Some(Status::Passed)
    }

    /// The tests that ended so.
    pub fn named(&self, outcome: Status) -> impl Iterator<Item = &str> {
        self.tests.iter().filter(move |(_, test)| test.outcome == outcome).map(|(name, _)| name.as_str())
    }

    /// What passed here and does not in `later`: failed, skipped or gone.
    pub fn lost_in(&self, later: &Self) -> Vec<String> {
        let mut lost: Vec<String> = self.named(Status::Passed).filter(|n| !later.passes(n)).map(Into::into).collect();
        let is_status_worse = match self.outcome(COMMAND) {
            Some(Status::Passed) => later.exit != Some(0),
            // Red tests explained the status here. If none does later, another part of the command fails.
            Some(Status::Skipped) if self.exit.is_some() => later.outcome(COMMAND) == Some(Status::Failed),
            _ => false,
        };
        if lost.is_empty() && is_status_worse {
            lost.push(COMMAND.into());
        }
        lost
    }

    /// Whether most of its tests fail, which points at the environment more than at a bug.
    pub fn is_mostly_red(&self) -> bool {
        let failed = self.named(Status::Failed).count();
        failed >= 3 && failed > self.named(Status::Passed).count()
    }

    /// Gives lasting names to tests whose names change from run to run, as when a parameter is a fresh UUID.
    ///
    /// `stable` are the names that two runs on the base both had, and `unstable` those that only one had. Any other
    /// test beside an unstable one is numbered, passes first, so that two reports compare by how many pass.
    pub fn with_lasting_names(mut self, stable: &BTreeSet<String>, unstable: &BTreeSet<String>) -> Self {
        fn group(name: &str) -> &str {
            let end =
                name.find('[').or_else(|| [SUBTEST, " > ", "::"].iter().find_map(|separator| name.rfind(separator)));
            &name[..end.unwrap_or(0)]
        }
        let groups: BTreeSet<_> = unstable.iter().map(|name| group(name)).collect();
        let is_unstable = |name: &String, _: &mut TestResult| !stable.contains(name) && groups.contains(group(name));
        let mut renamed: Vec<_> = self.tests.extract_if(.., is_unstable).collect();
        renamed.sort_by_key(|(_, test)| test.outcome != Status::Passed);
        let mut counts = HashMap::new();
        for (name, test) in &renamed {
            let count = counts.entry(group(name)).and_modify(|count| *count += 1).or_insert(1);
            self.tests.insert(format!("{}[varying name {count}]", group(name)), test.clone());
        }
        self
    }

    /// Why a test did not pass: its own message, or for one that never ran, whatever else went wrong.
    pub fn explain(&self, name: &str) -> String {
        match self.tests.get(name) {
            Some(test) if test.outcome == Status::Skipped => "skipped".into(),
            Some(test) if !test.message.is_empty() => test.message.clone(),
            _ => {
                let failed = self.tests.values().filter(|test| test.outcome == Status::Failed);
                let others = failed.map(|test| test.message.as_str()).filter(|text| !text.is_empty());
                let ending = self.exit.is_none().then_some("The command ran out of time.");
                others.take(5).chain([self.output.as_str()]).chain(ending).collect::<Vec<_>>().join("\n")
            }
        }
    }
}

fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
