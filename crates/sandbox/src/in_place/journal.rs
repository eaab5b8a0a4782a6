//! A copy of the checkout from before an attempt, by which the checkout is put back.
//!
//! ```text
//! HOME/journals/REPOSITORY/lock   held while the checkout is not the user's
//! HOME/journals/REPOSITORY/tree   the copy
//! HOME/journals/REPOSITORY/open   exists from before the first change until after the last repair
//! HOME/journals/REPOSITORY/kept-* what a late repair replaced, in case the user had written it
//! ```

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::error::{Context, Result};
use crate::mirror::Mirror;
use crate::{clock, files, names};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Journal {
    pub repository: PathBuf,
    pub directory: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Opened {
    time: i128,
    skipped: Vec<PathBuf>,
    tracked: Vec<String>,
}

impl Journal {
    pub fn of(repository: &Path, home: &Path) -> Self {
        let name = files::short_hash(repository.as_os_str().as_encoded_bytes());
        Self { repository: repository.to_owned(), directory: home.join("journals").join(name) }
    }

    /// Waits until no sandbox of any run is using the checkout.
    pub fn lock(&self) -> Result<File> {
        let file = self.lock_file()?;
        file.lock().at("lock", &self.directory)?;
        Ok(file)
    }

    pub fn try_lock(&self) -> Option<File> {
        self.lock_file().ok().filter(|file| file.try_lock().is_ok())
    }

    fn lock_file(&self) -> Result<File> {
        File::create(files::private_directory(&self.directory)?.join("lock")).at("lock", &self.directory)
    }

    pub fn is_open(&self) -> bool {
        self.marker().exists()
    }

    /// Copies the checkout but for `skipped`, in which it copies only `covered`. `tracked` lists its source files, in order.
    pub fn open(&self, skipped: &[PathBuf], covered: &[PathBuf], tracked: &[String]) -> Result<()> {
        let (tree, time) = (self.tree(), clock::coarse_now());
        let skips = |path: &Path| skipped.iter().any(|skipped| skipped == path);
        let is_git_object = |path: &Path| path.starts_with(".git/objects") && !path.starts_with(".git/objects/info");
        let mut mirror = Mirror::new(&self.repository, &tree);
        (mirror.skips, mirror.links) = (&skips, &is_git_object);
        mirror.copy(Path::new(""))?;
        skipped.iter().try_for_each(|path| files::remove_tree(&tree.join(path))).at("clear", &tree)?;
        for path in covered {
            files::private_directory(&tree.join(path.parent().unwrap_or(path)))?;
            mirror.copy(path)?;
        }
        files::save(&self.marker(), &Opened { time, skipped: skipped.to_vec(), tracked: tracked.to_vec() })
    }

    /// Puts the checkout back, if it needs that. What is replaced or removed is first copied to `rescue`.
    pub fn close(&self, rescue: Option<&Path>) -> Result<()> {
        let Some(opened) = files::load::<Opened>(&self.marker()) else { return Ok(()) };
        let tree = self.tree();
        // Mirroring from a copy that someone has deleted would delete the checkout.
        fs::metadata(tree.join(".git")).at("put the checkout back from", &tree)?;
        let skips = |path: &Path| opened.skipped.iter().any(|skipped| skipped == path);
        let mut mirror = Mirror::new(&tree, &self.repository);
        (mirror.skips, mirror.suspect_since, mirror.rescue) = (&skips, opened.time, rescue);
        mirror.copy(Path::new(""))?;
        let covered = opened.skipped.iter().flat_map(|path| WalkDir::new(tree.join(path))).flatten();
        for entry in covered.filter(|entry| entry.file_type().is_file()) {
            let path = entry.path().strip_prefix(&tree).unwrap_or(entry.path());
            fs::create_dir_all(self.repository.join(names::parent(&names::from_path(path)))).at("put back", path)?;
            mirror.copy(path)?;
        }
        touch_sources(&self.repository, &mirror.written, &opened.tracked);
        fs::remove_file(self.marker()).at("remove", &self.marker())
    }

    /// Closes a journal that a crash left open. Returns a notice if that changed anything.
    pub fn recover(&self) -> Result<Option<String>> {
        let rescue = self.directory.join(format!("kept-{}", files::unique_name()));
        self.close(Some(&rescue))?;
        Ok(rescue.exists().then(|| {
            let (repository, rescue) = (self.repository.display(), rescue.display());
            format!("an interrupted run had left changes in {repository}; they were undone, and are kept in {rescue}")
        }))
    }

    /// Deletes the copy, which holds the checkout's secret files too.
    pub fn discard(&self) {
        if let Some(_lock) = self.try_lock().filter(|_| !self.is_open()) {
            let _ = files::remove_tree(&self.tree());
        }
    }

    fn tree(&self) -> PathBuf {
        self.directory.join("tree")
    }

    fn marker(&self) -> PathBuf {
        self.directory.join("open")
    }
}

/// Makes restored sources newer than anything built from another attempt's, wherever that was cached. Other files
/// keep their times, so that a restored build product does not look up to date when it was not.
pub(super) fn touch_sources(root: &Path, restored: &[PathBuf], tracked: &[String]) {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    for path in restored.iter().filter(|path| tracked.binary_search(&names::from_path(path)).is_ok()) {
        // A layer lists what it removed too.
        let _ = rustix::fs::utimensat(CWD, root.join(path), &times, AtFlags::SYMLINK_NOFOLLOW);
    }
}
