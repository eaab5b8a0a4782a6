//! Keeps the store small. Only checkpoints, copies of repositories and caches ever go: a run's database, which holds
//! its conversations and patches, is never touched.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use offshoot_sandbox::{self as sandbox, Ledger};

use super::{RunState, Store, StoreError, StoredRun};

type Result<T> = std::result::Result<T, StoreError>;

const DEFAULT_LIMIT: u64 = 10 << 30;
/// Each run that keeps its files is looked at after every run, so their number is bounded too.
const MOST_RUNS_WITH_FILES: usize = 200;
const DAY: Duration = Duration::from_secs(24 * 3600);
/// An unfinished run has been paid for, so it stays resumable for this many days whatever its size.
const DAYS_TO_RESUME: u32 = 30;
/// The code graph's cache may take this part of the limit.
const CACHE_SHARE: u64 = 10;

/// What happened to the runs that had files.
#[derive(Default)]
pub struct Collected {
    /// Runs whose files were removed.
    pub released: usize,
    /// Runs that were kept so that they can be resumed.
    pub unfinished: usize,
    /// Runs that a process is working on.
    pub in_use: usize,
    /// The disk space that this gave back.
    pub freed_bytes: u64,
}

impl Store {
    /// 10 GB, or less on a disk that is nearly full.
    pub fn default_limit(&self) -> u64 {
        DEFAULT_LIMIT.min(sandbox::free_bytes(self.home()) / 2)
    }

    /// Removes all that can go: the files of finished runs, or with `unfinished_too` of every run not in progress.
    pub fn collect(&self, unfinished_too: bool) -> Result<Collected> {
        let mut collected = Collected::default();
        for run in self.runs_with_files()? {
            if !unfinished_too && run.state() == Some(RunState::Interrupted) {
                collected.unfinished += 1;
            } else if let Some(bytes) = run.release()? {
                collected.released += 1;
                collected.freed_bytes += bytes;
            } else {
                collected.in_use += 1;
            }
        }
        collected.freed_bytes += sandbox::remove_unused(self.home())? + remove(&self.graph_cache())?;
        Ok(collected)
    }

    /// Removes the files of the runs used longest ago until the rest fit in `limit`. The latest run always stays.
    pub fn trim(&self, limit: u64) -> Result<()> {
        let mut ledger = Ledger::default();
        for (place, run) in self.runs_with_files()?.iter().filter(|run| !run.is_in_use()).enumerate() {
            let fits = ledger.add(&run.dir) <= limit && place < MOST_RUNS_WITH_FILES;
            let is_awaited =
                || run.state() == Some(RunState::Interrupted) && !is_older(run.last_used(), DAYS_TO_RESUME * DAY);
            if place > 0 && !fits && !is_awaited() {
                run.release()?;
            }
        }
        sandbox::remove_unused(self.home())?;
        self.trim_graph_cache(limit / CACHE_SHARE)
    }

    /// Measuring takes a look at every file, so it is done once a day.
    fn trim_graph_cache(&self, limit: u64) -> Result<()> {
        let cache = self.graph_cache();
        let stamp = cache.join("measured");
        if !cache.exists() || !is_older(modified(&stamp), DAY) {
            return Ok(());
        }
        if sandbox::disk_usage(&cache) > limit {
            return remove(&cache).map(drop);
        }
        fs::write(&stamp, "").map_err(StoreError::at(&stamp))
    }

    /// The last used first.
    fn runs_with_files(&self) -> Result<Vec<StoredRun>> {
        let mut runs = self.runs()?;
        runs.retain(|run| sandbox::holds_files(&run.dir));
        runs.sort_by_cached_key(|run| Reverse(run.last_used()));
        Ok(runs)
    }
}

impl StoredRun {
    fn state(&self) -> Option<RunState> {
        self.summary().map(|summary| summary.state)
    }

    fn last_used(&self) -> Option<SystemTime> {
        modified(&self.summary_path())
    }

    /// The space freed, or `None` if the run is in use.
    fn release(&self) -> Result<Option<u64>> {
        let _lock = match self.lock() {
            Err(StoreError::Busy(_)) => return Ok(None),
            lock => lock?,
        };
        Ok(Some(sandbox::release_run(&self.dir)?))
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

fn is_older(time: Option<SystemTime>, age: Duration) -> bool {
    time.is_none_or(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

fn remove(cache: &Path) -> Result<u64> {
    match sandbox::reclaim(cache) {
        // A run in progress has just added to it.
        Err(error) if error.kind() == std::io::ErrorKind::DirectoryNotEmpty => Ok(0),
        removed => removed.map_err(StoreError::at(cache)),
    }
}
