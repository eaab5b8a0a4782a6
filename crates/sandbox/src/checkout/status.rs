//! Takes a checkout and a run, and says which of the run's patches the checkout has.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::plan::Files;
use super::record::{Record, Records};
use crate::error::Result;
use crate::names;

/// What was done to a checkout with the patches of one run.
pub struct RunStatus {
    /// When one was last applied or taken back.
    pub changed_at: Option<SystemTime>,
    /// The last one that was applied and is still there, perhaps with the user's edits.
    pub applied: Option<Record>,
    root: PathBuf,
}

impl RunStatus {
    /// `home` is the state directory.
    pub fn of(repository: &Path, home: &Path, run: &str) -> Result<RunStatus> {
        let (root, records) = Records::open(home, repository)?;
        let changed_at = records.newest_first().find(|record| record.run == run).and_then(|record| record.time);
        let applied = records.applied().find(|record| record.run == run && !Files::new(&root).lack(record));
        Ok(RunStatus { changed_at, applied, root })
    }

    /// The files of the applied patch that the user has edited since.
    pub fn edited(&self) -> Vec<String> {
        let changes = self.applied.iter().flat_map(|record| &record.changes);
        changes.filter(|it| Files::new(&self.root).differ_from(it)).map(|it| names::quote(&it.path)).collect()
    }

    /// Whether the checkout has this patch, whoever applied it.
    pub fn has(&self, patch: &Record) -> bool {
        self.applied.as_ref().is_some_and(|it| it.digest == patch.digest) || Files::new(&self.root).have(patch)
    }
}
