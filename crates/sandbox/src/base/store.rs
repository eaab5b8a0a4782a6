//! Where pinned bases are kept, and which runs use them.
//!
//! ```text
//! HOME/bases/REPOSITORY/latest        the name of the newest base
//! HOME/bases/REPOSITORY/harmless-N    the untracked files that were read and hold no secret
//! HOME/bases/REPOSITORY/listing-*     the files of the last commit
//! HOME/bases/REPOSITORY/BASE/tree     never changes; shares unchanged files with earlier bases by hard links
//! HOME/bases/REPOSITORY/BASE/sizes
//! HOME/bases/REPOSITORY/BASE/uncommitted
//! HOME/bases/REPOSITORY/BASE/manifest written last
//! HOME/bases/REPOSITORY/BASE/users/*  each names a run's directory
//! RUN/sandbox/base                    the run's claim
//! RUN/sandbox/fingerprints            what its live directories held when it began
//! ```

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::manifest::{Kind, Manifest};
use super::pin::{self, Earlier};
use super::private_head::{self, Repository};
use super::scan::Scanner;
use crate::error::{Context, Result};
use crate::{Options, SandboxError, clock, disk_space, files};

pub(super) const FINGERPRINTS: &str = "fingerprints";
pub(super) const UNCOMMITTED: &str = "uncommitted";
const RELEASED: &str = "released";
/// The name of the one base of a repository that was copied out of an image.
const OF_IMAGE: &str = "image";

/// Earlier releases wrote more fields after these, which reading passes over.
#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    pub repository: PathBuf,
    pub base: PathBuf,
}

/// The disk space that a base takes alone, and what it added to the one before it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sizes {
    pub whole: u64,
    pub added: u64,
}

impl Sizes {
    pub fn of(base: &Path) -> Self {
        files::load(&base.join("sizes")).unwrap_or_default()
    }
}

/// The base that the run in `directory` uses.
pub(crate) fn claimed_base(directory: &Path) -> Option<PathBuf> {
    files::load::<Claim>(&claim_file(directory)).map(|claim| claim.base)
}

pub(super) fn tree(base: &Path) -> PathBuf {
    base.join("tree")
}

/// Where the tree will be for `root`, a copy of an image's repository. A container can mount it beforehand.
pub(crate) fn tree_of_image(root: &Path, home: &Path) -> PathBuf {
    tree(&bases_of(root, home).join(OF_IMAGE))
}

fn bases_of(root: &Path, home: &Path) -> PathBuf {
    home.join("bases").join(files::short_hash(root.as_os_str().as_encoded_bytes()))
}

fn claim_file(directory: &Path) -> PathBuf {
    directory.join("base")
}

/// Left in place of a claim, so that a run which was cleaned up is not resumed on a different base.
fn released_file(directory: &Path) -> PathBuf {
    directory.join(RELEASED)
}

pub(crate) fn is_release_marker(path: &Path) -> bool {
    path.ends_with(RELEASED)
}

pub(super) fn reopen(directory: &Path) -> Result<Option<(Claim, Manifest)>> {
    if !claim_file(directory).exists() && !released_file(directory).exists() {
        return Ok(None);
    }
    let found = files::load(&claim_file(directory)).and_then(|claim: Claim| {
        let manifest = files::load(&claim.base.join("manifest"))?;
        pin::is_complete(&tree(&claim.base), &manifest).then_some((claim, manifest))
    });
    found.map(Some).ok_or_else(|| {
        SandboxError::config(
            "this run's copy of the repository was cleaned up or damaged, so the run cannot go on; \
             `offshoot show` and `offshoot apply` still work on it, and `offshoot solve` starts a new one",
        )
    })
}

pub(super) fn pin(root: &Path, home: &Path, directory: &Path, options: &Options) -> Result<(Claim, Manifest)> {
    if home == root {
        return Err(SandboxError::config("OFFSHOOT_HOME is the repository itself; point it at a directory of its own"));
    }
    let run_dir = directory.parent().filter(|run_dir| *run_dir != root).unwrap_or(directory);
    let bases = files::private_directory(&bases_of(root, home))?;
    let lock = lock_file(&bases)?;
    lock.lock().at("lock", &bases)?;
    let started = clock::coarse_now();
    let (mut manifest, fingerprints) = Scanner::new(root, [home, run_dir], &bases, options).scan()?;
    let base = match latest(&bases) {
        Some((base, saved))
            if base.join(UNCOMMITTED).exists()
                && manifest.is_saved_as(&saved)
                && pin::is_complete(&tree(&base), &manifest) =>
        {
            base
        }
        latest => {
            let (name, earlier) = if options.in_image {
                // Nothing will write to that copy again, so links to its files are as good as more copies.
                (OF_IMAGE.to_owned(), Some(Earlier { tree: root.to_owned(), changed: Default::default() }))
            } else {
                let earlier = |(base, saved): (PathBuf, Vec<u8>)| Earlier {
                    tree: tree(&base),
                    changed: manifest.changed_since(&saved),
                };
                (files::unique_name(), latest.map(earlier))
            };
            let (earlier, base) = (earlier.as_ref(), bases.join(&name));
            // A killed process may have begun it.
            files::list(&tree(&base)).try_for_each(|path| files::remove_tree(&path)).at("clean", &base)?;
            let sizes =
                Sizes { whole: pin::bytes_needed(&manifest, None), added: pin::bytes_needed(&manifest, earlier) };
            check_room(home, sizes.added)?;
            let list_head =
                |manifest: &Manifest| drop(Repository { tree: &tree(&base), manifest, top: "" }.list(&bases));
            pin::build(root, &tree(&base), &mut manifest, earlier, list_head)
                .inspect_err(|_| drop(files::remove_tree(&base)))?;
            files::save(&base.join(UNCOMMITTED), &private_head::commit(&tree(&base), &manifest, &bases))?;
            distrust_fresh_files(&mut manifest, started);
            files::save(&base.join("sizes"), &sizes)?;
            files::save(&base.join("manifest"), &manifest)?;
            files::save(&bases.join("latest"), &name)?;
            base
        }
    };
    files::save(&base.join("users").join(files::unique_name()), &directory)?;
    let claim = Claim { repository: root.to_owned(), base };
    if !fingerprints.is_empty() {
        files::save(&directory.join(FINGERPRINTS), &fingerprints)?;
    }
    files::save(&claim_file(directory), &claim)?;
    Ok((claim, manifest))
}

/// Finding out by filling the disk would be slow, and would break whatever else is writing to it.
fn check_room(home: &Path, needed: u64) -> Result<()> {
    match disk_space::free_bytes(home) {
        free if free >= needed => Ok(()),
        free => Err(SandboxError::config(format!(
            "a copy of the repository needs {} MB, and only {} MB are free in {}; free some space (`offshoot gc`), \
             or point OFFSHOOT_HOME at a larger disk",
            needed.div_ceil(1 << 20),
            free >> 20,
            home.display()
        ))),
    }
}

/// A file written in the clock tick in which it was copied could change again and look the same.
fn distrust_fresh_files(manifest: &mut Manifest, started: i128) {
    for entry in manifest.entries.values_mut() {
        if let Kind::File(original) = &mut entry.kind
            && clock::may_change_unseen(original.changed, started)
        {
            original.changed = 0;
        }
    }
}

/// The newest base, and its manifest as it was saved.
fn latest(bases: &Path) -> Option<(PathBuf, Vec<u8>)> {
    let base = bases.join(files::load::<String>(&bases.join("latest"))?);
    std::fs::read(base.join("manifest")).ok().map(|saved| (base, saved))
}

/// Locked while a repository's bases are added to or removed. The kernel releases it if we die.
fn lock_file(bases: &Path) -> Result<File> {
    let path = bases.join("lock");
    File::create(&path).at("create", &path)
}

/// Gives up the run's claim on its base, and removes the rest of its files but for the record of that.
pub(crate) fn release(directory: &Path) -> Result<u64> {
    // An empty file can be made on a full disk.
    let marker = released_file(directory);
    File::create(&marker).at("create", &marker)?;
    let paths = [claim_file(directory)].into_iter().chain(files::list(directory).filter(|path| *path != marker));
    disk_space::reclaim_all(paths)
}

/// Removes the pinned bases that no run claims. Safe while other runs start or work.
pub(crate) fn remove_unused_bases(home: &Path) -> Result<u64> {
    let Ok(home) = home.canonicalize() else { return Ok(0) };
    let mut freed = 0;
    for bases in files::list(&home.join("bases")).filter(|path| path.is_dir()) {
        let lock = lock_file(&bases)?;
        if lock.try_lock().is_err() {
            continue;
        }
        for base in files::list(&bases).filter(|path| path.is_dir() && !is_claimed(path)) {
            freed += disk_space::reclaim_all([base.join("manifest"), tree(&base), base].into_iter())?;
        }
    }
    Ok(freed)
}

/// Forgets the users that have gone, so that they are not asked again.
fn is_claimed(base: &Path) -> bool {
    files::list(&base.join("users")).any(|user| {
        let claim = files::load::<PathBuf>(&user).and_then(|directory| claimed_base(&directory));
        let is_ours = claim.is_some_and(|claim| claim == base);
        if !is_ours {
            let _ = std::fs::remove_file(user);
        }
        is_ours
    })
}
