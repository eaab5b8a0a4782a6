//! What `doctor` and `gc` need.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::{self, Sizes};
use crate::error::{Context, Result};
use crate::workspace::sandbox_directory;
use crate::{Checkpoint, Exit, Options, SandboxError, Workspace, files, names, space};

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const PROBE_PREFIX: &str = "probe-";
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
const SIZE: &str = "size";

/// Tries a write, a checkpoint and a fork in the real state directory. The error says how to fix what failed.
pub fn probe(home: &Path, options: &Options) -> Result<()> {
    let scratch = files::private_directory(&home.join(format!("{PROBE_PREFIX}{}", files::unique_name())));
    let scratch = scratch.map_err(|error| SandboxError::config(format!("{error}; point OFFSHOOT_HOME elsewhere")))?;
    let outcome = probe_in(&scratch, options);
    outcome.and(files::remove_tree(&scratch).at("remove", &scratch))
}

fn probe_in(scratch: &Path, options: &Options) -> Result<()> {
    let repository = scratch.join("repository");
    for (path, text) in [(".git/HEAD", "ref: refs/heads/main\n"), ("old/file", "")] {
        files::write_regular(&repository.join(path), text.as_bytes()).at("write in", scratch)?;
    }
    let options = Options { setup: None, ..options.clone() };
    let workspace = Workspace::open(&repository, &scratch.join("home"), &scratch.join("run"), &options)?;
    let mut checkpoint = Checkpoint::default();
    for command in ["rm -r old && mkdir old && echo new >new", "test -s new && test ! -e old/file"] {
        let mut sandbox = workspace.fork(&checkpoint)?;
        let output = sandbox.run(command, PROBE_TIMEOUT)?;
        if output.exit != Exit::Code(0) {
            return Err(SandboxError::config(format!(
                "the sandbox starts, but `{command}` failed in it; point OFFSHOOT_HOME at a local file system such as \
                 ext4, XFS or Btrfs. {}",
                String::from_utf8_lossy(&output.text).trim_end()
            )));
        }
        checkpoint = sandbox.checkpoint()?;
    }
    Ok(())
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

/// Removes the bases that no run uses, and what killed probes have left. Safe at any time.
pub fn remove_unused(home: &Path) -> Result<u64> {
    let is_probe = |path: &PathBuf| names::file_name(&names::from_path(path)).starts_with(PROBE_PREFIX);
    let age = |path: &PathBuf| path.metadata().ok()?.modified().ok()?.elapsed().ok();
    let abandoned = files::list(home).filter(|path| is_probe(path) && age(path) > Some(ABANDONED_AFTER));
    Ok(space::reclaim_all(abandoned)? + base::remove_unused_bases(home)?)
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
            let bytes = space::disk_usage(&directory);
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
