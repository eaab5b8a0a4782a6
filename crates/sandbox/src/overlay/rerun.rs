//! Finds the files that a command spoils by being run a second time, to restart its background process in a branch.
//!
//! A file is put back if a later command had changed or removed it, or if the second run only added to it. Any other
//! is that command's own output, such as a file that names a port, and the new version is the true one.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType};

use super::snapshot::{is_opaque, open_directory};
use crate::{clock, files, names};

/// A file's absolute path in the sandbox, and what it should hold, if anything.
pub(super) type Repair = (String, Option<Vec<u8>>);

/// One overlay mount, as the supervisor sees it.
pub(super) struct Stack {
    pub target: PathBuf,
    pub upper: PathBuf,
    /// Newest first.
    pub layers: Vec<PathBuf>,
}

enum Saved {
    File(PathBuf),
    Removed,
}

impl Stack {
    /// What undoes a change to `path` by a command that first ended at the time `ended`.
    /// A file that a process has `open`, such as its log, belongs to that process.
    pub fn repair(&self, path: &Path, ended: i128, open: &HashSet<PathBuf>) -> Option<Repair> {
        let inside = Some(self.target.join(path)).filter(|inside| !open.contains(inside))?;
        let now = files::inspect(&self.upper, path).ok()?.into_blob().filter(|blob| !blob.is_link());
        let content = match self.saved(path)? {
            Saved::Removed => now.map(|_| None)?,
            Saved::File(file) => {
                let (metadata, then) = (file.metadata().ok()?, files::read_regular(&file).ok()?);
                let is_later_work = clock::modification_time(&metadata) >= ended;
                let is_appended_to =
                    now.is_some_and(|now| now.bytes.len() > then.len() && now.bytes.starts_with(&then));
                (is_later_work || is_appended_to).then_some(Some(then))?
            }
        };
        Some((names::from_path(&inside), content))
    }

    /// What the checkpoint has at `path`, if a command had put a regular file there or removed what was there.
    fn saved(&self, path: &Path) -> Option<Saved> {
        for layer in &self.layers {
            let mut directory: OwnedFd = open_directory(CWD, layer).ok()?;
            let mut hides_older = false;
            for (name, place) in path.iter().zip(1..) {
                let Ok(stat) = rustix::fs::statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW) else { break };
                match (FileType::from_raw_mode(stat.st_mode), place == path.iter().count()) {
                    (FileType::CharacterDevice, _) => return Some(Saved::Removed),
                    (FileType::RegularFile, true) => return Some(Saved::File(layer.join(path))),
                    (FileType::Directory, false) => directory = open_directory(&directory, name).ok()?,
                    _ => return None,
                }
                hides_older |= is_opaque(&directory);
            }
            if hides_older {
                return None;
            }
        }
        None
    }
}
