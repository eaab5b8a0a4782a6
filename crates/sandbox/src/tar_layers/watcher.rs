//! Finds the paths that changed in a tree, on file systems that keep no upper layer to look at.
//!
//! The truth is in change times, which no program can set, and in each directory's list of names. Inotify only says
//! which directories are worth reading; without it (its limits are shared by the whole machine) all of them are read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::clock::{self, change_time};

/// File times come from a clock that may lag the real one by a scheduler tick.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Debug, Default, PartialEq)]
pub struct Delta {
    pub removed: Vec<PathBuf>,
    pub written: BTreeSet<PathBuf>,
}

impl Delta {
    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.written.is_empty()
    }

    /// Adds what happened afterwards.
    pub fn extend(&mut self, later: Delta) {
        let removed: BTreeSet<&Path> = later.removed.iter().map(PathBuf::as_path).collect();
        self.written.retain(|path| !path.ancestors().any(|above| removed.contains(above)));
        self.removed.extend(later.removed);
        self.written.extend(later.written);
    }
}

/// A directory's names, each with its inode if it is a directory too.
type Listing = BTreeMap<OsString, Option<u64>>;

pub struct TreeWatcher {
    skipped: Vec<PathBuf>,
    directories: BTreeMap<PathBuf, Listing>,
    /// In nanoseconds: whatever changed earlier has been reported.
    since: i128,
    watcher: Option<Inotify>,
}

impl TreeWatcher {
    pub fn start(root: &Path, skipped: Vec<PathBuf>) -> TreeWatcher {
        TreeWatcher::with_watcher(root, skipped, Inotify::new())
    }

    fn with_watcher(root: &Path, skipped: Vec<PathBuf>, watcher: Option<Inotify>) -> TreeWatcher {
        let mut tree = TreeWatcher { skipped, directories: BTreeMap::new(), since: 0, watcher };
        // Otherwise what was written just now would count as a change.
        std::thread::sleep(CLOCK_TICK);
        tree.since = clock::coarse_now();
        tree.learn(root, &mut |_| ());
        tree
    }

    /// What changed since the last call.
    pub fn take(&mut self) -> Delta {
        if self.watcher.is_none() {
            std::thread::sleep(CLOCK_TICK);
        }
        let now = clock::coarse_now();
        let dirty = self.watcher.as_mut().and_then(Inotify::dirty);
        let mut delta = Delta::default();
        // A file with several names changes under all of them, and inotify tells only of the one that was used.
        let has_other_names = |path: &PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_file() && it.nlink() > 1);
        let is_complete = dirty.is_some_and(|dirty| {
            self.compare_all(dirty, &mut delta);
            !delta.written.iter().any(has_other_names)
        });
        if !is_complete {
            self.compare_all(self.directories.keys().cloned().collect(), &mut delta);
        }
        self.since = now;
        delta
    }

    fn compare_all(&mut self, mut dirty: BTreeSet<PathBuf>, delta: &mut Delta) {
        // Parents first, so that a directory that is gone or replaced is not read under its old listing.
        while let Some(directory) = dirty.pop_first() {
            self.compare(&directory, &mut dirty, delta);
        }
    }

    fn compare(&mut self, directory: &Path, dirty: &mut BTreeSet<PathBuf>, delta: &mut Delta) {
        let Some(before) = self.directories.remove(directory) else { return };
        let after = self.list(directory).unwrap_or_else(|| before.clone());
        for name in before.iter().filter(|(name, inode)| after.get(*name) != Some(inode)).map(|(name, _)| name) {
            self.forget(&directory.join(name));
            delta.removed.push(directory.join(name));
        }
        for (name, inode) in &after {
            let path = directory.join(name);
            let is_new = before.get(name) != Some(inode);
            let touched = || fs::symlink_metadata(&path).is_ok_and(|it| change_time(&it) >= self.since);
            if !is_new && !touched() {
                continue;
            }
            match inode {
                // What a moved directory holds keeps its old change times.
                Some(_) if is_new => self.learn(&path, &mut |inner| _ = delta.written.insert(inner)),
                // It may have been deleted and made again on the same inode, which drops its watch.
                Some(_) => _ = dirty.insert(path.clone()),
                None => {}
            }
            delta.written.insert(path);
        }
        self.directories.insert(directory.to_owned(), after);
    }

    fn learn(&mut self, top: &Path, found: &mut dyn FnMut(PathBuf)) {
        let mut pending = vec![top.to_owned()];
        while let Some(directory) = pending.pop() {
            let listing = self.list(&directory).unwrap_or_default();
            for (name, inode) in &listing {
                pending.extend(inode.map(|_| directory.join(name)));
                found(directory.join(name));
            }
            self.directories.insert(directory, listing);
        }
    }

    fn forget(&mut self, top: &Path) {
        let below = self.directories.range(top.to_owned()..).map(|(path, _)| path);
        for path in below.take_while(|path| path.starts_with(top)).cloned().collect::<Vec<_>>() {
            self.directories.remove(&path);
        }
    }

    /// Watches before reading, so that nothing falls between the two.
    fn list(&mut self, directory: &Path) -> Option<Listing> {
        self.watcher.take_if(|watcher| !watcher.watch(directory));
        let entries = fs::read_dir(directory).ok()?.flatten().filter_map(|entry| {
            let is_directory = entry.file_type().ok()?.is_dir();
            let skipped = is_directory && self.skipped.contains(&entry.path());
            (!skipped).then(|| (entry.file_name(), is_directory.then(|| entry.ino())))
        });
        Some(entries.collect())
    }
}

struct Inotify {
    events: OwnedFd,
    watched: HashMap<i32, PathBuf>,
}

impl Inotify {
    fn new() -> Option<Inotify> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Inotify { events, watched: HashMap::new() })
    }

    /// False if the machine has no watches left.
    fn watch(&mut self, directory: &Path) -> bool {
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let contents = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
        let watch = inotify::add_watch(&self.events, directory, names | contents | WatchFlags::DONT_FOLLOW);
        self.watched.extend(watch.ok().map(|watch| (watch, directory.to_owned())));
        !matches!(watch, Err(Errno::NOSPC | Errno::NOMEM))
    }

    /// The directories in which something happened, or `None` if events were lost.
    fn dirty(&mut self) -> Option<BTreeSet<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        let (mut watches, mut complete) = (BTreeSet::new(), true);
        while let Ok(event) = reader.next() {
            complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            watches.insert(event.wd());
        }
        complete.then(|| watches.iter().filter_map(|watch| self.watched.get(watch).cloned()).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, symlink};

    use super::*;
    use crate::files;
    use crate::tar_layers::layer;

    fn contents(root: &Path) -> Vec<(PathBuf, u32, Vec<u8>)> {
        let entries = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter().map(Result::unwrap);
        let describe = |entry: walkdir::DirEntry| {
            let name = entry.path().strip_prefix(root).unwrap().to_owned();
            (name, entry.metadata().unwrap().mode(), fs::read(entry.path()).unwrap_or_default())
        };
        entries.map(describe).collect()
    }

    /// Many of these fail, as a path's parent is missing or is a file; enough succeed.
    fn change_at_random(root: &Path, random: &mut fastrand::Rng) {
        let mut path =
            || (0..random.usize(1..4)).fold(root.to_owned(), |path, _| path.join(random.u8(..3).to_string()));
        let (first, second) = (path(), path());
        let _ = match random.u8(..9) {
            0 | 1 => fs::create_dir_all(first),
            2 | 3 => fs::write(first, [random.u8(..)]),
            4 => fs::rename(first, second),
            5 => files::remove_tree(&first),
            6 => files::remove_tree(&first).and_then(|()| fs::create_dir(&first)),
            7 => fs::hard_link(first, second),
            _ => symlink("/nowhere/at/all", first),
        };
    }

    #[test]
    fn layers_rebuild_any_history_with_or_without_inotify() {
        for seed in 0..8 {
            let (original, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
            let watcher = if seed % 2 == 0 { Inotify::new() } else { None };
            let mut tree = TreeWatcher::with_watcher(original.path(), Vec::new(), watcher);
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..20 {
                let mut delta = Delta::default();
                for _ in 0..random.u8(1..3) {
                    (0..random.u8(1..12)).for_each(|_| change_at_random(original.path(), &mut random));
                    delta.extend(tree.take());
                }
                let mut archive = Vec::new();
                layer::pack(original.path(), &delta, &mut archive).unwrap();
                layer::unpack(copy.path(), archive.as_slice()).unwrap();
                assert_eq!(contents(copy.path()), contents(original.path()), "seed {seed}");
            }
            assert_eq!(tree.take(), Delta::default());
        }
    }
}
