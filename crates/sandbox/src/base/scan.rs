//! Walks a checkout and decides what to pin, what stays live, and what is withheld.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rayon::prelude::*;

use super::git::{self, GitDirectory};
use super::ignores::Ignores;
use super::manifest::{Entry, Kind, Manifest};
use super::withhold::Screen;
use crate::error::{Context, Result};
use crate::secrets::{self, Area, Decision, Untracked};
use crate::{Options, SandboxError, clock, files, names};

const MAX_ENTRIES: usize = 2_000_000;
const MAX_PINNED_BYTES: u64 = 50 << 30;
/// Against the allowance for ignored directories, each entry counts as this many bytes more: about what could have
/// been copied in the time that it takes to create.
const ENTRY_COST: u64 = 16 << 10;
/// Each live directory is a mount, so a small one is pinned even when the allowance is spent.
const SMALL_SHARE_OF_ALLOWANCE: u64 = 32;

pub(super) struct Scanner<'a> {
    root: &'a Path,
    /// Our own directories, which may lie in the checkout.
    skipped: Vec<&'a Path>,
    exposed: Vec<PathBuf>,
    user_home: Option<PathBuf>,
    allowance: u64,
    distrusts_checkout: bool,
    listing: Mutex<Listing>,
    screen: Screen<'a>,
}

/// The sum of a directory that may be too large to keep a list of.
#[derive(Default)]
pub(super) struct Measure {
    cost: u64,
    /// Changes when anything in the directory does.
    pub fingerprint: u64,
}

#[derive(Default)]
struct Listing {
    entries: BTreeMap<String, Entry>,
    /// Directories that were not entered.
    deferred: Vec<String>,
    repositories: Vec<String>,
}

impl<'a> Scanner<'a> {
    pub fn new(root: &'a Path, own_directories: [&'a Path; 2], bases: &Path, options: &Options) -> Self {
        Self {
            root,
            skipped: own_directories.into_iter().filter(|path| path.starts_with(root)).collect(),
            exposed: options.expose.iter().filter_map(|path| files::real_location(path)).collect(),
            user_home: std::env::home_dir()
                .and_then(|home| home.canonicalize().ok())
                .filter(|home| home.starts_with(root)),
            allowance: options.limits.pinned_ignored_bytes,
            distrusts_checkout: options.distrusts_checkout,
            listing: Mutex::default(),
            screen: Screen::new(root, bases),
        }
    }

    /// Returns the manifest, and a fingerprint of each live directory in it.
    pub fn scan(self) -> Result<(Manifest, Vec<u64>)> {
        let mut manifest = Manifest::default();
        let global_excludes = git::global_excludes();
        let ours = GitDirectory::of(self.root);
        // A `.git` can lead to any repository or file of the user's.
        let is_trusted = |git: &GitDirectory| !self.distrusts_checkout || ours.as_ref().is_some_and(|it| it.holds(git));
        let describe = |top: &str, manifest: &mut Manifest| {
            GitDirectory::of(&self.root.join(names::to_path(top)))
                .filter(|git| top.is_empty() || is_trusted(git))
                .map(|git| git.describe(top, &global_excludes, manifest))
        };
        describe("", &mut manifest);
        let ignores = Ignores::new(self.root, manifest.excludes.clone());
        self.list("", &|name| self.may_stay_live(name, &ignores, &manifest.tracked))?;
        let describe_nested = |manifest: &mut Manifest| {
            let mut tops = std::mem::take(&mut self.listing.lock().repositories);
            tops.sort();
            tops.iter().filter(|top| !top.is_empty()).for_each(|top| _ = describe(top, manifest));
        };
        describe_nested(&mut manifest);
        self.check_size(&self.listing.lock().entries)?;
        let ignores = Ignores::new(self.root, manifest.excludes.clone());
        self.screen_listed(&manifest.tracked, &ignores);
        let deferred = std::mem::take(&mut self.listing.lock().deferred);
        let (live, pinned) = self.divide(deferred);
        pinned.par_iter().try_for_each(|name| self.list(name, &|_| false))?;
        describe_nested(&mut manifest);
        let mut entries = std::mem::take(&mut self.listing.lock().entries);
        entries.extend(manifest.entries);
        manifest.entries = entries;
        self.screen_home(&manifest);
        self.check_size(&manifest.entries)?;
        let fingerprints;
        (manifest.live, fingerprints) = live.into_iter().map(|(name, measure)| (name, measure.fingerprint)).unzip();
        self.screen.finish(&mut manifest, &self.exposed);
        Ok((manifest, fingerprints))
    }

    fn may_stay_live(&self, directory: &str, ignores: &Ignores, tracked: &BTreeSet<String>) -> bool {
        if super::has_under(tracked, directory) || tracked.contains(directory) {
            return false;
        }
        let path = self.root.join(names::to_path(directory));
        // Some tools ignore their directory from within, with a `.gitignore` that says `*`.
        let is_ignored = ignores.matches(directory, true) || ignores.matches(&format!("{directory}/\u{1}"), false);
        is_ignored
            && !needs_a_copy_to_be_written(&path)
            && !self.skipped.iter().copied().chain(self.user_home.as_deref()).any(|own| own.starts_with(&path))
    }

    /// Splits ignored directories into those that stay live and those to pin.
    fn divide(&self, directories: Vec<String>) -> (Vec<(String, Measure)>, Vec<String>) {
        let mut measured: Vec<_> = directories
            .into_par_iter()
            .map(|name| (measure(self.root, &name, Some((&self.screen, self.area_of(names::parent(&name))))), name))
            .collect();
        measured.sort_by(|(a, a_name), (b, b_name)| (a.cost, a_name).cmp(&(b.cost, b_name)));
        let (mut live, mut pinned, mut spent) = (Vec::new(), Vec::new(), 0);
        for (measure, name) in measured {
            spent += measure.cost;
            if spent > self.allowance && measure.cost > self.allowance / SMALL_SHARE_OF_ALLOWANCE {
                live.push((name, measure));
            } else {
                pinned.push(name);
            }
        }
        live.sort_by(|(a, _), (b, _)| a.cmp(b));
        (live, pinned)
    }

    fn list(&self, directory: &str, defer: &(dyn Fn(&str) -> bool + Sync)) -> Result<()> {
        let path = self.root.join(names::to_path(directory));
        let (mut entries, mut deferred, mut below) = (Vec::new(), Vec::new(), Vec::new());
        for (file_name, metadata) in children(&path).at("list", &path)? {
            let name = names::join(directory, &file_name);
            let entry = if file_name == ".git" {
                self.listing.lock().repositories.push(directory.to_owned());
                continue;
            } else if metadata.is_file() {
                Entry::file(&metadata, None)
            } else if metadata.is_symlink() {
                let Ok(target) = fs::read_link(path.join(names::to_path(&file_name))) else { continue };
                Entry::new(Kind::Link(names::from_path(&target)), &metadata)
            } else if metadata.is_dir() && !self.skipped.iter().any(|own| *own == self.root.join(&name)) {
                if defer(&name) { &mut deferred } else { &mut below }.push(name.clone());
                Entry::new(Kind::Directory, &metadata)
            } else {
                continue;
            };
            entries.push((name, entry));
        }
        let mut listing = self.listing.lock();
        listing.entries.extend(entries);
        listing.deferred.extend(deferred);
        if listing.entries.len() > MAX_ENTRIES {
            return Err(self.too_large(&format!("{MAX_ENTRIES} files")));
        }
        drop(listing);
        below.par_iter().try_for_each(|name| self.list(name, defer))
    }

    /// The area of a directory that has been listed.
    fn area_of(&self, directory: &str) -> Area {
        let listing = self.listing.lock();
        let enter = |area: Area, it| area.enter(it, |name| listing.entries.contains_key(&names::join(it, name)));
        names::parents(directory).chain([directory]).filter(|it| !it.is_empty()).fold(Area::User, enter)
    }

    /// Screens the untracked files that have been listed. Those in ignored directories are screened as they are measured.
    fn screen_listed(&self, tracked: &BTreeSet<String>, ignores: &Ignores) {
        let mut untracked: BTreeMap<String, Vec<(String, Kind)>> = BTreeMap::new();
        let mut tracked = tracked.iter().peekable();
        for (path, entry) in &self.listing.lock().entries {
            while tracked.next_if(|known| *known < path).is_some() {}
            if entry.kind != Kind::Directory && tracked.peek() != Some(&path) {
                untracked.entry(names::parent(path).to_owned()).or_default().push((path.clone(), entry.kind.clone()));
            }
        }
        untracked.par_iter().for_each(|(directory, files)| {
            let area = self.area_of(directory);
            files.par_iter().for_each(|(path, kind)| match kind {
                Kind::File(it) => {
                    let file = Untracked { path, is_ignored: ignores.matches(path, false), area };
                    self.screen.look_at_file(file, it.inode, it.size, it.changed);
                }
                _ => self.screen.look_at_link(path, area),
            });
        });
    }

    /// A repository of dotfiles holds the whole home directory.
    fn screen_home(&self, manifest: &Manifest) {
        let Some(home) = self.user_home.as_ref().and_then(|home| home.strip_prefix(self.root).ok()) else { return };
        for name in secrets::CREDENTIAL_NAMES.split_whitespace().map(|name| names::from_path(&home.join(name))) {
            let entries = manifest.entries.range(names::under(&name)).chain(manifest.entries.get_key_value(&name));
            for (path, _) in entries.filter(|(_, entry)| entry.kind != Kind::Directory) {
                self.screen.withhold(path, Decision::Withhold);
            }
        }
    }

    fn check_size(&self, entries: &BTreeMap<String, Entry>) -> Result<()> {
        if entries.values().map(Entry::allocated).sum::<u64>() > MAX_PINNED_BYTES {
            return Err(self.too_large(&format!("{} GB", MAX_PINNED_BYTES >> 30)));
        }
        Ok(())
    }

    fn too_large(&self, limit: &str) -> SandboxError {
        SandboxError::config(format!(
            "{} holds more than {limit} outside its ignored directories; move the bulk into a directory that git ignores",
            self.root.display()
        ))
    }
}

/// Whether the user can write to a directory only by way of another user's or group's rights, which commands lack.
fn needs_a_copy_to_be_written(directory: &Path) -> bool {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let is_own = |found: Metadata| found.uid() == user.as_raw() && (user.is_root() || found.gid() == group.as_raw());
    !directory.metadata().is_ok_and(is_own) && rustix::fs::access(directory, rustix::fs::Access::WRITE_OK).is_ok()
}

/// What vanishes meanwhile, or what the user could not read either, is passed over.
fn children(directory: &Path) -> io::Result<Vec<(String, Metadata)>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if files::is_absent(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    let describe = |entry: fs::DirEntry| Some((names::from_path(entry.file_name().as_ref()), entry.metadata().ok()?));
    Ok(entries.flatten().filter_map(describe).collect())
}

/// Adds up an ignored directory. With a screen, and the area of the directory's parent, it also screens its files.
pub(super) fn measure(root: &Path, directory: &str, screen: Option<(&Screen, Area)>) -> Measure {
    let add = |a: Measure, b: Measure| Measure {
        cost: a.cost + b.cost,
        fingerprint: a.fingerprint.wrapping_add(b.fingerprint),
    };
    let children = children(&root.join(names::to_path(directory))).unwrap_or_default();
    let screen =
        screen.map(|(screen, area)| (screen, area.enter(directory, |name| children.iter().any(|it| it.0 == name))));
    let screen = screen.filter(|(_, area)| *area != Area::Installed);
    let measure_child = |(name, metadata): &(String, Metadata)| {
        let version = [metadata.ino(), metadata.len(), metadata.mtime() as u64, metadata.mtime_nsec() as u64];
        let own =
            Measure { cost: ENTRY_COST + metadata.blocks() * 512, fingerprint: files::stable_hash(name, version) };
        let path = || names::join(directory, name);
        match screen {
            _ if metadata.is_dir() => return add(own, measure(root, &path(), screen)),
            Some((screen, area)) if metadata.is_file() => {
                let file = Untracked { path: &path(), is_ignored: true, area };
                screen.look_at_file(file, metadata.ino(), metadata.len(), clock::change_time(metadata));
            }
            Some((screen, area)) if metadata.is_symlink() => screen.look_at_link(&path(), area),
            _ => {}
        }
        own
    };
    children.par_iter().map(measure_child).reduce(Measure::default, add)
}
