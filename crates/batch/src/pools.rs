//! Tasks with several patches each, in JSON Lines: our labelled pools, and Trae's candidate files.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use offshoot_engine::Submission;
use offshoot_engine::candidate::Candidate;
use offshoot_history::text;
use serde::Deserialize;
use serde_json::Value;

use crate::input;

pub(crate) const LARGEST_FILE: u64 = 1 << 30;

/// All that a selector may know of a task. The labels are kept beside it, so that they cannot reach one.
pub struct Task {
    /// The task's name in its data set.
    pub instance_id: String,
    /// `owner/name`
    pub repo: String,
    /// The commit that the patches are against.
    pub base_commit: Option<String>,
    /// Empty if the file does not have it.
    pub issue: String,
    /// The candidates.
    pub patches: Vec<Submission>,
}

/// A task, and apart from it the labels of its patches.
pub struct Pool {
    /// What selectors may see.
    pub task: Task,
    /// Whether each patch resolves the issue, if the file says.
    pub resolved: Option<Vec<bool>>,
}

impl Task {
    /// The patches as candidates without a repository, each independent of the others.
    pub fn offline_candidates(&self) -> Vec<Candidate> {
        let candidate = |(family, patch): (usize, &Submission)| Candidate {
            label: patch.label.clone(),
            patch: Some(text::decode(&patch.bytes).into_owned()),
            reported_regressions: patch.regressions.clone(),
            family,
            ..Candidate::default()
        };
        self.patches.iter().enumerate().map(candidate).collect()
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Line {
    #[serde(default)]
    instance_id: String,
    repo: Option<String>,
    base_commit: Option<String>,
    problem_statement: Option<String>,
    candidates: Option<Vec<LabelledPatch>>,
    issue: Option<String>,
    patches: Option<Vec<Option<String>>>,
    success_id: Option<Vec<Value>>,
    regressions: Option<Vec<Option<Vec<String>>>>,
}

#[derive(Deserialize)]
struct LabelledPatch {
    patch: Option<String>,
    resolved: Option<Value>,
}

/// Labels are written as `true` or as `1`. One in any other form must not stop `select`, which needs none.
fn label(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| Some(value.as_f64()? != 0.0))
}

impl Line {
    fn into_pool(self) -> Result<Pool> {
        let (patches, resolved): (Vec<_>, Option<Vec<_>>) = match (self.candidates, self.patches) {
            (Some(candidates), _) => {
                let resolved = candidates.iter().map(|candidate| label(candidate.resolved.as_ref()?)).collect();
                (candidates.into_iter().map(|candidate| candidate.patch).collect(), resolved)
            }
            (None, Some(patches)) => (patches, self.success_id.and_then(|ids| ids.iter().map(label).collect())),
            (None, None) => bail!("it has neither `candidates` nor `patches`"),
        };
        let regressions = self.regressions.filter(|lists| !lists.is_empty());
        let regressions = regressions.unwrap_or_else(|| vec![None; patches.len()]);
        ensure!(regressions.len() == patches.len(), "`regressions` must have one list for each patch");
        let submission = |(index, (patch, regressions)): (usize, (Option<String>, Option<_>))| Submission {
            label: format!("patch {}", index + 1),
            bytes: patch.unwrap_or_default().into_bytes(),
            regressions: regressions.unwrap_or_default(),
        };
        // SWE-bench names a task `owner__name-number`.
        let named = self.instance_id.rsplit_once('-').map_or(&*self.instance_id, |(repo, _)| repo).replace("__", "/");
        let task = Task {
            repo: self.repo.unwrap_or(named),
            instance_id: self.instance_id,
            base_commit: self.base_commit,
            issue: self.problem_statement.or(self.issue).unwrap_or_default(),
            patches: patches.into_iter().zip(regressions).enumerate().map(submission).collect(),
        };
        Ok(Pool { resolved: resolved.filter(|labels| labels.len() == task.patches.len()), task })
    }
}

/// A field that went unread for its capitals would lose a patch or its regressions without a word.
fn with_plain_names(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.into_iter().map(|(name, value)| (name.trim().to_lowercase(), with_plain_names(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(with_plain_names).collect(),
        other => other,
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<Pool>> {
    parse(path, &input::read_bytes(path, LARGEST_FILE)?)
}

/// The pools in `bytes`. `path` names them in errors.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Vec<Pool>> {
    let (file, mut pools) = (path.display(), Vec::new());
    let add = |line, record: Result<Value>| {
        let pool = record.and_then(|record| serde_json::from_value::<Line>(with_plain_names(record))?.into_pool());
        let task = pools.len() + 1;
        pools.push(pool.with_context(|| format!("task {task} of {file}, on line {line}, is not a set of candidates")));
    };
    input::json_records(bytes, add).with_context(|| format!("cannot read {file}"))?;
    ensure!(!pools.is_empty(), "{file} holds no task. Give a file with one JSON object on each line");
    pools.into_iter().collect()
}
