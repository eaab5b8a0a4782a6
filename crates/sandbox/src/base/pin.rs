//! Builds the tree that a manifest describes, linking to an earlier tree's files where they are unchanged.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Mode};

use super::git;
use super::manifest::{Entry, Kind, Manifest};
use crate::error::{Context, Result};
use crate::{clock, files, names};

/// A finished tree of the same repository.
pub(super) struct Earlier {
    pub tree: PathBuf,
    /// The paths that it lacks, or has another version of.
    pub changed: HashSet<String>,
}

/// False if a power cut or a cleaner of temporary files has damaged the tree.
pub(super) fn is_complete(tree: &Path, manifest: &Manifest) -> bool {
    manifest
        .entries
        .par_iter()
        .all(|(name, entry)| git::is_rewritten(name) || is_copy(&tree.join(names::to_path(name)), entry))
}

fn is_copy(path: &Path, entry: &Entry) -> bool {
    path.symlink_metadata().is_ok_and(|copy| entry.is_copied_as(&copy))
}

/// The disk space that the tree will take beyond what it shares with `earlier`.
pub(super) fn bytes_needed(manifest: &Manifest, earlier: Option<&Earlier>) -> u64 {
    const BLOCK: u64 = 4096;
    let bytes = |(name, entry): (&String, &Entry)| match entry.kind {
        Kind::File(_) if earlier.is_some_and(|old| !old.changed.contains(name)) => 0,
        Kind::File(_) => entry.allocated().next_multiple_of(BLOCK),
        _ => BLOCK,
    };
    manifest.entries.par_iter().map(bytes).sum()
}

/// Fills `tree`. A file that changed or vanished since the scan is corrected in `manifest`.
///
/// `meanwhile` is called once `.git` is there, while the rest is copied.
pub(super) fn build(
    root: &Path,
    tree: &Path,
    manifest: &mut Manifest,
    earlier: Option<&Earlier>,
    meanwhile: impl FnOnce(&Manifest) + Send,
) -> Result<()> {
    // What the umask leaves of a mode. Most modes then need no call of their own.
    let usual_mode = fs::create_dir_all(tree).and_then(|()| tree.metadata()).at("create", tree)?.mode() & 0o7777;
    let copier = Copier { root, tree, earlier, usual_mode };
    let place_all = |is_git: bool| -> Result<Vec<_>> {
        let place = |(name, entry): (&String, &Entry)| {
            let copied = copier.place(name, entry).at("pin", &root.join(name))?;
            Ok((copied.as_ref() != Some(entry)).then(|| (name.clone(), copied)))
        };
        let entries = manifest.entries.par_iter().filter(|(name, _)| name.starts_with(".git/") == is_git);
        entries.map(place).filter_map(Result::transpose).collect()
    };
    let in_git = place_all(true)?;
    let ((), others) = rayon::join(|| meanwhile(manifest), || place_all(false));
    for (name, entry) in in_git.into_iter().chain(others?) {
        match entry {
            Some(entry) => manifest.entries.insert(name, entry),
            None => manifest.entries.remove(&name),
        };
    }
    // Only now, because adding an entry changes its directory's time.
    manifest.entries.par_iter().filter(|(_, entry)| !matches!(entry.kind, Kind::File(_))).try_for_each(
        |(name, entry)| {
            let path = tree.join(names::to_path(name));
            let mode = match entry.kind {
                Kind::Link(_) => None,
                Kind::Directory => Some(entry.mode | 0o700).filter(|mode| *mode != usual_mode),
                _ => Some(entry.mode | 0o400),
            };
            mode.map_or(Ok(()), |mode| rustix::fs::chmod(&path, Mode::from_raw_mode(mode))).at("pin", &path)?;
            rustix::fs::utimensat(CWD, &path, &clock::times(entry.modified), AtFlags::SYMLINK_NOFOLLOW).at("pin", &path)
        },
    )
}

struct Copier<'a> {
    root: &'a Path,
    tree: &'a Path,
    earlier: Option<&'a Earlier>,
    usual_mode: u32,
}

impl Copier<'_> {
    /// Returns what was in fact placed.
    fn place(&self, name: &str, entry: &Entry) -> io::Result<Option<Entry>> {
        let Copier { root, tree, earlier, .. } = *self;
        let relative = names::to_path(name);
        let target = tree.join(&relative);
        let attempt = || {
            match &entry.kind {
                Kind::Directory => fs::create_dir_all(&target)?,
                Kind::Link(destination) => std::os::unix::fs::symlink(names::to_path(destination), &target)?,
                Kind::Text(text) => fs::write(&target, names::to_bytes(text))?,
                Kind::File(original) => {
                    let same = earlier
                        .filter(|old| !old.changed.contains(name) && !git::is_rewritten(name))
                        .map(|old| old.tree.join(&relative));
                    match same.filter(|old| is_copy(old, entry)).map(|old| fs::hard_link(old, &target)) {
                        Some(Ok(())) => {}
                        Some(Err(error)) if files::is_absent(&error) => return Err(error),
                        _ => {
                            let source =
                                root.join(original.elsewhere.as_deref().map_or(relative.clone(), names::to_path));
                            return self.copy(&source, &target, original.elsewhere.clone());
                        }
                    }
                }
            }
            Ok(Some(entry.clone()))
        };
        // Entries are sorted, so the parent is missing only where another thread has yet to reach it.
        attempt().or_else(|error| match target.parent() {
            Some(parent) if files::is_absent(&error) => fs::create_dir_all(parent).and_then(|()| attempt()),
            _ => Err(error),
        })
    }

    fn copy(&self, source: &Path, target: &Path, elsewhere: Option<String>) -> io::Result<Option<Entry>> {
        let source = match File::open(source) {
            Err(error) if files::is_absent(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(None);
            }
            source => source?,
        };
        let metadata = source.metadata()?;
        let entry = Entry::file(&metadata, elsewhere);
        let mode = entry.mode | 0o400;
        let copy = files::copy_file(&source, target, &metadata, mode)?;
        if mode & !self.usual_mode != 0 {
            rustix::fs::fchmod(&copy, Mode::from_raw_mode(mode))?;
        }
        Ok(Some(entry))
    }
}
