//! SWE-bench tasks with real patches and real recorded runs, read from a data directory.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Reply, Usage};

/// Where the recorded commands ran.
const RECORDED_ROOT: &str = "/testbed";
/// The recorded agent ends a run by printing this.
const SUBMISSION_MARKER: &str = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT";

/// Every value in a gzipped JSON Lines file.
pub fn read_json_lines<T: DeserializeOwned>(path: &Path) -> io::Result<Vec<T>> {
    let file = File::open(path).map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
    let values = serde_json::Deserializer::from_reader(BufReader::new(MultiGzDecoder::new(file))).into_iter();
    Ok(values.collect::<Result<_, _>>()?)
}

/// A SWE-bench task.
#[derive(Clone, Debug, Deserialize)]
pub struct Task {
    /// Its id.
    pub instance_id: String,
    /// `owner/name`
    pub repo: String,
    /// The commit with the bug.
    pub base_commit: String,
    /// The project's release, if the data set gives it.
    #[serde(default)]
    pub version: String,
    /// The issue.
    pub problem_statement: String,
}

/// A task with patches by several systems, labelled by the official harness.
#[derive(Clone, Debug, Deserialize)]
pub struct Pool {
    /// What the patches are for.
    #[serde(flatten)]
    pub task: Task,
    /// The patches.
    pub candidates: Vec<Candidate>,
}

/// A patch with its label.
#[derive(Clone, Debug, Deserialize)]
pub struct Candidate {
    /// The system that made it.
    pub source: String,
    /// A unified diff.
    pub patch: String,
    /// Whether it passed the benchmark's tests.
    pub resolved: bool,
}

/// One attempt by a real model, a shell command a step.
#[derive(Clone, Debug, Deserialize)]
pub struct RecordedRun {
    /// What the agent worked on.
    #[serde(flatten)]
    pub task: Task,
    /// In order.
    pub steps: Vec<RecordedStep>,
    /// Its final diff.
    pub patch: String,
    /// Whether that passed the benchmark's tests.
    pub resolved: bool,
}

/// One turn of a recorded agent.
#[derive(Clone, Debug, Deserialize)]
pub struct RecordedStep {
    /// What the model said.
    pub text: String,
    /// Its reasoning, where that was recorded.
    pub reasoning: Option<String>,
    /// `None` where the reply was malformed.
    pub command: Option<String>,
    /// What the command printed.
    pub output: String,
    /// The whole prompt, cached or not.
    pub input_tokens: u64,
    /// The reply.
    pub output_tokens: u64,
}

impl RecordedRun {
    /// The run as a [`script`](crate::script) for a checkout at `root`, with its recorded token counts.
    /// Malformed replies ran nothing and are left out. The submission becomes `task_done`.
    pub fn replies(&self, root: &Path) -> Vec<Reply> {
        self.steps.iter().filter_map(|step| step.replies(&root.to_string_lossy())).flatten().collect()
    }
}

impl RecordedStep {
    fn replies(&self, root: &str) -> Option<Vec<Reply>> {
        let command = self.command.as_ref()?.replace(RECORDED_ROOT, root);
        let calls = match command.split_once(&format!("echo {SUBMISSION_MARKER}")) {
            None => vec![Reply::bash(command)],
            Some(("", _)) => vec![Reply::task_done()],
            Some((tidying, _)) => vec![Reply::bash(format!("{tidying} true")), Reply::task_done()],
        };
        let as_recorded = |call: Reply| {
            call.saying(&self.text)
                .thinking(self.reasoning.as_deref().unwrap_or_default())
                .costing(Usage::new(self.input_tokens, self.output_tokens))
        };
        Some(calls.into_iter().map(as_recorded).collect())
    }
}
