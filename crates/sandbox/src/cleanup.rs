//! Takes runs' directories, and counts or frees the space that their sandboxes and bases hold.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::{self, Sizes};
use crate::error::{Context, Result};
use crate::{disk_space, files, names};

pub(crate) const PROBE_PREFIX: &str = "probe-";
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
const SIZE: &str = "size";

/// Where in a run's directory this crate keeps its files.
pub(crate) fn sandbox_directory(run_dir: &Path) -> PathBuf {
    run_dir.join("sandbox")
}

/// Whether a run has files that [`release_run`] would remove.
pub fn holds_files(run_dir: &Path) -> bool {
    files::list(&sandbox_directory(run_dir)).any(|path| !base::is_release_marker(&path))
}

/// Removes a run's checkpoints and gives up its base, after which it cannot be resumed or retried.
///
/// The run must not be in progress. Follow with [`remove_unused`]. Both return the space that they freed.
pub fn release_run(run_dir: &Path) -> Result<u64> {
    base::release(&sandbox_directory(run_dir))
}

/// Lets a released run make its base anew. That is right only for one whose base is a commit or an image.
pub fn renew_run(run_dir: &Path) -> Result<()> {
    let directory = sandbox_directory(run_dir);
    if files::list(&directory).any(|path| base::is_release_marker(&path)) {
        files::remove_tree(&directory).at("remove", &directory)?;
    }
    Ok(())
}

/// Removes the bases that no run uses, and what killed probes have left. Safe at any time.
pub fn remove_unused(home: &Path) -> Result<u64> {
    let is_probe = |path: &PathBuf| names::file_name(&names::from_path(path)).starts_with(PROBE_PREFIX);
    let age = |path: &PathBuf| path.metadata().ok()?.modified().ok()?.elapsed().ok();
    let abandoned = files::list(home).filter(|path| is_probe(path) && age(path) > Some(ABANDONED_AFTER));
    Ok(disk_space::reclaim_all(abandoned)? + base::remove_unused_bases(home)?)
}

/// Adds up the disk space that runs hold, from sizes that were recorded once. What they share counts once.
#[derive(Default)]
pub struct Ledger {
    /// The bases met so far, and the directories that hold them.
    seen: HashSet<PathBuf>,
    total: u64,
}

impl Ledger {
    /// Counts a run that is not in progress, and returns the total so far. Count the newest first.
    pub fn add(&mut self, run_dir: &Path) -> u64 {
        let directory = sandbox_directory(run_dir);
        self.total += files::load(&directory.join(SIZE)).unwrap_or_else(|| {
            let bytes = disk_space::disk_usage(&directory);
            // Without the record, the next look only takes longer.
            let _ = files::save(&directory.join(SIZE), &bytes);
            bytes
        });
        if let Some(base) = base::claimed_base(&directory).filter(|base| self.seen.insert(base.clone())) {
            let (sizes, is_first) = (Sizes::of(&base), self.seen.insert(base.with_file_name("")));
            self.total += if is_first { sizes.whole } else { sizes.added };
        }
        self.total
    }
}

/// Called when a run is taken up, since it is about to grow.
pub(crate) fn forget_size(sandbox_directory: &Path) -> Result<()> {
    files::remove_tree(&sandbox_directory.join(SIZE)).at("write in", sandbox_directory)
}
