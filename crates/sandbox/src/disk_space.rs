//! Measures disk space, and frees it.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use walkdir::WalkDir;

use crate::error::{Context, Result};
use crate::files;

/// Removing a file mostly waits for the disk, so more threads than processors help.
const THREADS: usize = 16;
static REMOVERS: LazyLock<Option<ThreadPool>> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(THREADS).build().ok());

/// The space that this user may still take on the disk that holds `path`.
pub fn free_bytes(path: &Path) -> u64 {
    let disk = path.ancestors().find_map(|existing| rustix::fs::statvfs(existing).ok());
    disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The disk space taken under `path`. A file with several names counts once.
pub fn disk_usage(path: &Path) -> u64 {
    usage(WalkDir::new(path), |_| 1)
}

/// Removes `path` as [`files::remove_tree`] does, but many parts at once. Returns the space that this freed.
pub fn reclaim(path: &Path) -> io::Result<u64> {
    let walk = |path: &Path| WalkDir::new(path).follow_root_links(false);
    let remove = |part: &Path| {
        let bytes = usage(walk(part), fs::Metadata::nlink);
        files::remove_tree(part).map(|()| bytes)
    };
    let at_depth = |depth| Vec::from_iter(walk(path).min_depth(depth).max_depth(depth).into_iter().flatten());
    // Most of a repository is often in one directory.
    let parts = (1..=3).map(at_depth).find(|parts| parts.len() >= THREADS).unwrap_or_else(|| at_depth(1));
    // What fails here is tried again with the rest, which reports it.
    let remove_parts = || parts.par_iter().with_max_len(1).filter_map(|part| remove(part.path()).ok()).sum();
    let freed: u64 = if parts.is_empty() { 0 } else { REMOVERS.as_ref().map_or(0, |pool| pool.install(remove_parts)) };
    Ok(freed + remove(path)?)
}

/// In order, and no further than the first failure.
pub(crate) fn reclaim_all(paths: impl Iterator<Item = PathBuf>) -> Result<u64> {
    paths.map(|path| reclaim(&path).at("remove", &path)).sum()
}

/// A file with several names counts when `names` of them have been met.
fn usage(walk: WalkDir, names: fn(&fs::Metadata) -> u64) -> u64 {
    let mut met = HashMap::new();
    let counts = |file: &fs::Metadata| {
        file.is_dir()
            || file.nlink() == 1
            || *met.entry((file.dev(), file.ino())).and_modify(|count| *count += 1).or_insert(1) == names(file)
    };
    walk.into_iter()
        .filter_map(|entry| entry.ok()?.metadata().ok())
        .filter(counts)
        .map(|file| file.blocks() * 512)
        .sum()
}
