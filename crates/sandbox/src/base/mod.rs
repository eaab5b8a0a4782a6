//! Takes a checkout, and gives the base: a pinned copy of it as the run began, and what is known about each path.

mod git;
mod ignores;
mod index;
mod lost_work;
mod manifest;
mod pin;
mod private_head;
mod scan;
mod store;
mod withhold;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
pub(crate) use git::{Committed, borrowed_store, list_files, parse_listing, tracked_paths};
pub use git::{is_worktree_of, repository_root};
pub(crate) use ignores::{IGNORE_FILE, Ignores, rules_in};
use manifest::{Kind, Manifest};
use private_head::Uncommitted;
pub(crate) use store::{Sizes, claimed_base, is_release_marker, release, remove_unused_bases, tree_of_image};

use crate::error::{Context, Result};
use crate::files::Found;
use crate::{Options, files, names, secrets};

/// Every request is searched for each value, so their number is bounded.
const MOST_SECRETS: usize = 500;

pub(crate) struct Base {
    repository: PathBuf,
    tree: PathBuf,
    manifest: Manifest,
    ignores: Ignores,
    pub uncommitted: Uncommitted,
    /// What the live directories held when the run began.
    fingerprints: Vec<u64>,
}

impl Base {
    /// The base that the run in `directory` already has, or else a new pin of the repository that holds `repository`.
    pub fn open(repository: &Path, home: &Path, directory: &Path, options: &Options) -> Result<Base> {
        let (claim, manifest) = match store::reopen(directory)? {
            Some(found) => found,
            None => store::pin(&repository_root(repository)?, home, directory, options)?,
        };
        let tree = store::tree(&claim.base);
        let fingerprints = files::load(&directory.join(store::FINGERPRINTS)).unwrap_or_default();
        let uncommitted = files::load(&claim.base.join(store::UNCOMMITTED)).unwrap_or_default();
        let ignores = Ignores::new(&tree, manifest.excludes.clone());
        return_freed_memory();
        Ok(Base { repository: claim.repository, tree, manifest, ignores, uncommitted, fingerprints })
    }

    /// The real path of the user's checkout.
    pub fn repository(&self) -> &Path {
        &self.repository
    }

    /// For a base pinned from a stand-in for the checkout at `repository`.
    pub fn standing_for(self, repository: &Path) -> Base {
        Base { repository: repository.to_owned(), fingerprints: Vec::new(), ..self }
    }

    pub fn tree(&self) -> &Path {
        &self.tree
    }

    /// Ignored directories that were too large to copy, relative to the root. They are empty in the tree.
    pub fn live_directories(&self) -> impl Iterator<Item = PathBuf> {
        self.manifest.live.iter().map(|name| names::to_path(name))
    }

    /// Files that were withheld or masked, from the root. The tree has what attempts see at each path, if anything.
    pub fn secret_files(&self) -> impl Iterator<Item = &str> {
        self.manifest.withheld.iter().map(String::as_str).chain(self.masked())
    }

    pub fn masked(&self) -> impl Iterator<Item = &str> {
        let made_up = self
            .manifest
            .entries
            .iter()
            .filter(|(_, entry)| matches!(&entry.kind, Kind::Text(text) if !text.is_empty()));
        made_up.map(|(name, _)| name.as_str()).filter(|name| names::is_patchable(name) || self.is_live(name))
    }

    /// The secret files in live directories, which a backend must cover with the tree's files of the same paths.
    pub fn stand_ins(&self) -> impl Iterator<Item = PathBuf> {
        self.manifest.live.iter().flat_map(|live| self.files_under(live)).map(names::to_path)
    }

    pub fn is_live(&self, path: &str) -> bool {
        self.manifest.is_live(path)
    }

    /// The values in the secret files as they are now. They are read each time, so that they are never stored.
    pub fn secret_values(&self) -> Vec<String> {
        let read = |name| files::read_regular(&self.repository.join(names::to_path(name))).unwrap_or_default();
        let is_small =
            |name: &&str| self.repository.join(names::to_path(name)).metadata().is_ok_and(|it| it.len() < 1 << 16);
        let values = self
            .secret_files()
            .filter(is_small)
            .take(MOST_SECRETS)
            .flat_map(|name| secrets::distinctive_values(name, &read(name)));
        // The private copy of git's settings has no credentials, but with no isolation the real ones are in reach.
        let config = Some(read(".git/config")).filter(|text| {
            text.lines().any(|it| it.contains_str("extraheader") || it.contains_str("://") && it.contains(&b'@'))
        });
        let in_config = config.iter().flat_map(|text| secrets::distinctive_values("config", text));
        let mut values: Vec<String> = in_config.chain(values).take(MOST_SECRETS).collect();
        // A default that `.env.example` or `compose.yml` has too is no secret, and the model may need to write it.
        let directories: BTreeSet<&str> =
            self.secret_files().map(names::parent).chain([""]).filter(|_| !values.is_empty()).collect();
        let neighbours = directories.into_iter().flat_map(|directory| self.tracked_in(directory)).take(MOST_SECRETS);
        neighbours.filter(is_small).map(read).for_each(|text| values.retain(|value| !text.contains_str(value)));
        values
    }

    /// Python environments in the checkout, relative to the root.
    pub fn virtual_environments(&self) -> impl Iterator<Item = PathBuf> {
        let links = self.manifest.entries.iter().filter(|(_, entry)| matches!(entry.kind, Kind::Link(_)));
        let configured = self.manifest.entries.keys().filter_map(|name| name.strip_suffix("/pyvenv.cfg"));
        let unopened = links.map(|(name, _)| name).chain(&self.manifest.live).map(String::as_str);
        let candidates = configured.chain(unopened.filter(|name| names::parents(name).count() < 3)).map(names::to_path);
        candidates.filter(|path| self.repository.join(path).join("pyvenv.cfg").is_file())
    }

    /// The git object directories that the tree borrows from: where each is, and where the tree expects it.
    pub fn object_stores(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        self.manifest.object_stores.iter().enumerate().map(|(n, store)| (names::to_path(store), git::borrowed_store(n)))
    }

    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match self.tree.join(names::to_path(path)).canonicalize() {
            Ok(real) if real.starts_with(&self.tree) && real.is_file() => {
                files::read_regular(&real).map(Some).at("read", path.as_ref())
            }
            _ => Ok(None),
        }
    }

    pub fn inspect(&self, path: &str) -> Result<Found> {
        if !self.contains(path) {
            return Ok(Found::Nothing);
        }
        files::inspect(&self.tree, &names::to_path(path)).at("read the base's", path.as_ref())
    }

    pub fn files_under(&self, directory: &str) -> impl Iterator<Item = &str> {
        let entries = self.manifest.entries.range(names::under(directory));
        entries.filter(|(_, entry)| entry.kind != Kind::Directory).map(|(name, _)| name.as_str())
    }

    pub fn contains(&self, path: &str) -> bool {
        self.manifest.entries.contains_key(path)
    }

    /// In order.
    pub fn tracked(&self) -> impl Iterator<Item = &str> {
        self.manifest.tracked.iter().map(String::as_str)
    }

    /// The tracked files that are directly in `directory`.
    pub fn tracked_in(&self, directory: &str) -> impl Iterator<Item = &str> {
        self.manifest
            .tracked
            .range(names::under(directory))
            .map(String::as_str)
            .filter(move |it| names::parent(it) == directory)
    }

    pub fn tracks(&self, path: &str) -> bool {
        self.manifest.tracked.contains(path)
    }

    pub fn tracks_under(&self, directory: &str) -> bool {
        has_under(&self.manifest.tracked, directory)
    }

    /// Whether an untracked file at `path` is no part of a patch.
    pub fn ignores(&self, path: &str) -> bool {
        self.withholds(path) || self.ignores.matches(path, false)
    }

    pub fn withholds(&self, path: &str) -> bool {
        self.manifest.withheld.binary_search_by(|secret| secret.as_str().cmp(path)).is_ok()
    }

    pub fn ignore_rules(&self) -> &Ignores {
        &self.ignores
    }

    pub fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        for (name, then) in self.manifest.live.iter().zip(&self.fingerprints) {
            if scan::measure(&self.repository, name, None).fingerprint != *then {
                notices.push(format!(
                    "{name}/ changed during the run. It is too large to pin, so attempts may have seen the change"
                ));
            }
        }
        let withheld = self.manifest.withheld.iter().map(String::as_str).filter(|name| !name.ends_with(".pyc"));
        let groups = [
            ("kept from attempts as secret", Vec::from_iter(withheld)),
            ("shown to attempts with secret values masked", self.masked().collect()),
        ];
        for (treatment, names) in groups.into_iter().filter(|(_, names)| !names.is_empty()) {
            let (shown, rest) = names.split_at(names.len().min(5));
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            notices.push(format!("{treatment}: {}{more} (--expose PATH shows one)", shown.join(", ")));
        }
        notices
    }
}

/// Pinning frees megabytes in small pieces, which glibc would keep for the whole run.
fn return_freed_memory() {
    // SAFETY: it touches only memory that is free.
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "the standard library has no such call")]
    unsafe {
        libc::malloc_trim(0);
    }
}

fn has_under(paths: &BTreeSet<String>, directory: &str) -> bool {
    paths.range(names::under(directory)).next().is_some()
}
