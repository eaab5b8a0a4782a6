//! A run in a few fields, so that listing a thousand runs opens no database.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{StoreError, StoredRun};
use crate::text;
use crate::tree::Tree;

/// One line of `offshoot runs`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The run's id.
    pub run: String,
    /// The root of the checkout.
    pub repository: PathBuf,
    /// The issue's first line.
    pub title: String,
    /// How far it got.
    pub state: RunState,
    /// Attempts and given patches.
    pub candidates: usize,
    /// `None` if unpriced.
    pub cost_usd: Option<f64>,
}

/// How far a run got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "kebab-case")]
pub enum RunState {
    /// A process is working on it.
    Running,
    /// Cut short; it can be resumed.
    Interrupted,
    /// A patch was chosen that fails no check.
    Solved,
    /// The best patch fails a check.
    FailsCheck,
    /// No candidate could be used.
    NoPatch,
}

impl Summary {
    /// Reads it from the tree of the run with that id.
    pub fn of(run: &str, tree: &Tree) -> Summary {
        let state = match &tree.verdict {
            None => RunState::Interrupted,
            Some(verdict) if verdict.winner.is_none() => RunState::NoPatch,
            Some(verdict) if verdict.failure.is_some() => RunState::FailsCheck,
            Some(_) => RunState::Solved,
        };
        Summary {
            run: run.to_owned(),
            repository: tree.settings.repository.clone(),
            title: text::headline(&tree.settings.issue, 100),
            state,
            candidates: tree.given.len() + tree.attempts.len(),
            cost_usd: tree.usage().cost_usd,
        }
    }
}

impl StoredRun {
    /// `None` if the directory holds no readable run.
    pub fn summary(&self) -> Option<Summary> {
        let cached = fs::read(self.summary_path()).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let summary = cached.or_else(|| Some(Summary::of(&self.id, &self.database().ok()?.tree().ok()?)))?;
        Some(self.with_live_state(summary))
    }

    /// Only the lock tells a run that is going on from one that was cut short.
    pub fn with_live_state(&self, mut summary: Summary) -> Summary {
        if summary.state == RunState::Interrupted && self.is_in_use() {
            summary.state = RunState::Running;
        }
        summary
    }

    /// Brings the figures of an unfinished run up to date, since its summary is not written after every call.
    pub fn refreshed(&self, summary: Summary) -> Summary {
        let changed = |name: &str| fs::metadata(self.dir.join(name)).and_then(|file| file.modified()).ok();
        let is_stale = || changed("run.db").max(changed("run.db-wal")) >= changed("summary.json");
        if !matches!(summary.state, RunState::Running | RunState::Interrupted) || !is_stale() {
            return summary;
        }
        let Ok(tree) = self.database().and_then(|database| database.tree()) else { return summary };
        // With the lock free, nobody has written a newer one meanwhile. Failing to write only costs time.
        if summary.state == RunState::Interrupted && !self.is_in_use() {
            _ = self.write_summary(&tree);
        }
        Summary { state: summary.state, ..Summary::of(&self.id, &tree) }
    }

    /// The file is only a cache: a reader that finds it torn or missing turns to the database.
    pub fn write_summary(&self, tree: &Tree) -> Result<(), StoreError> {
        let path = self.summary_path();
        let json = serde_json::to_vec(&Summary::of(&self.id, tree)).map_err(std::io::Error::from);
        json.and_then(|json| fs::write(&path, json)).map_err(StoreError::at(&path))
    }

    pub(super) fn summary_path(&self) -> PathBuf {
        self.dir.join("summary.json")
    }
}
