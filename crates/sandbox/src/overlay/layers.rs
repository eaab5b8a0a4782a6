//! Saves what one checkpoint changed as a layer that names the one below it, and lists a checkpoint's layers.

use std::collections::{HashMap, HashSet};
use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{OnceLock, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, FileType, Gid, Mode, OFlags, Stat, Uid, XattrFlags};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::snapshot::{self, Delta, open_directory, unless_gone};
use crate::backend::{State, UNSAVED_DIRECTORY};
use crate::error::{Context, Result};
use crate::{SandboxError, clock, files, names};

/// By then the next model call is in flight, and the disk is idle.
const SYNC_DELAY: Duration = Duration::from_secs(1);
const RECORD: &str = "seal";

/// Written when the layer is complete.
#[derive(Serialize, Deserialize)]
struct Record {
    parent: State,
    mounts: Vec<usize>,
    tally: Tally,
}

/// Files that a power cut kept from the disk come back missing or short, which changes this.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    entries: u64,
    bytes: u64,
}

pub(super) fn directory(sandbox_directory: &Path) -> PathBuf {
    sandbox_directory.join("layers")
}

/// The main process's view of a run's layers.
pub(super) struct Layers {
    directory: PathBuf,
    verified: Mutex<HashSet<String>>,
    unsynced: OnceLock<Syncer>,
}

/// The thread that writes layers to disk.
struct Syncer {
    layers: mpsc::Sender<(Instant, PathBuf)>,
    /// Dropping this ends the thread's waiting.
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Drop for Layers {
    fn drop(&mut self) {
        if let Some(Syncer { layers, stop, thread }) = self.unsynced.take() {
            drop((layers, stop));
            let _ = thread.join();
        }
    }
}

impl Layers {
    pub fn new(sandbox_directory: &Path) -> Self {
        Self { directory: directory(sandbox_directory), verified: Mutex::default(), unsynced: OnceLock::new() }
    }

    pub fn is_intact(&self, top: &str) -> bool {
        let mut verified = self.verified.lock();
        let (mut next, mut chain) = (Some(top.to_owned()), Vec::new());
        while let Some(name) = next.filter(|name| name == top || !verified.contains(name)) {
            let layer = self.directory.join(&name);
            let Some(record) =
                files::load::<Record>(&layer.join(RECORD)).filter(|record| record.tally == tally(&layer))
            else {
                return false;
            };
            chain.push(name);
            next = record.parent;
        }
        verified.extend(chain);
        true
    }

    /// Has a thread write the layer to disk. Nothing waits for it: `is_intact` notices what did not get there.
    pub fn sync_later(&self, layer: &str) {
        let syncer = self.unsynced.get_or_init(|| {
            let ((layers, unsynced), (stop, stopped)) = (mpsc::channel::<(Instant, PathBuf)>(), mpsc::channel());
            let goes_on_after = move |pause| stopped.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout);
            let thread = std::thread::spawn(move || {
                for (saved, layer) in unsynced {
                    let entries = WalkDir::new(layer).contents_first(true).into_iter().flatten();
                    let entries = entries.take_while(|_| goes_on_after(SYNC_DELAY.saturating_sub(saved.elapsed())));
                    for entry in entries.filter(|entry| entry.file_type().is_file() || entry.file_type().is_dir()) {
                        let _ = File::open(entry.path()).and_then(|file| file.sync_all());
                    }
                }
            });
            Syncer { layers, stop, thread }
        });
        let _ = syncer.layers.send((Instant::now(), self.directory.join(layer)));
    }
}

/// Leaves out what is in directories that their owner cannot read, so that it comes out the same with any privileges.
fn tally(layer: &Path) -> Tally {
    let (mut tally, mut pending) = (Tally::default(), vec![layer.to_owned()]);
    while let Some(directory) = pending.pop() {
        for path in files::list(&directory).filter(|path| !(directory == layer && path.ends_with(RECORD))) {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            tally.entries += 1;
            if metadata.is_file() {
                tally.bytes = tally.bytes.wrapping_add(metadata.len());
            } else if metadata.is_dir() && metadata.mode() & 0o500 == 0o500 {
                pending.push(path);
            }
        }
    }
    tally
}

/// For each mount, the directories of the layers that changed it, newest first.
pub(super) fn stacks(layers: &Path, top: &State, mounts: usize) -> Result<Vec<Vec<String>>> {
    let (mut stacks, mut next) = (vec![Vec::new(); mounts], top.clone());
    while let Some(name) = next {
        let record = files::load::<Record>(&layers.join(&name).join(RECORD));
        let record = record.filter(|record| record.mounts.iter().all(|number| *number < mounts)).ok_or_else(|| {
            SandboxError::lost(
                "the checkpoint was lost in a crash or removed by `offshoot gc`; start from an earlier step",
            )
        })?;
        record.mounts.iter().for_each(|number| stacks[*number].push(format!("{name}/{number}")));
        next = record.parent;
    }
    Ok(stacks)
}

/// Copies `delta` out of `upper` into a new layer. Returns its name.
pub(super) fn save(layers: &Path, upper: &Path, delta: &Delta<'_>, parent: State) -> Result<String> {
    let name = files::unique_name();
    let layer = layers.join(&name);
    let children = if let Delta::Directory { children, .. } = delta { children.as_slice() } else { &[] };
    let write = || {
        fs::create_dir(&layer)?;
        // The root is the first mount.
        let unsaved = layer.join(format!("0{UNSAVED_DIRECTORY}"));
        let mut copier = Copier { linked: HashMap::new(), place: layer.clone(), unsaved };
        copier.children(&open_directory(CWD, upper)?, &open_directory(CWD, &layer)?, children)?;
        let mounts = children.iter().filter_map(|(name, _)| name.to_str().ok()?.parse().ok()).collect();
        let record = Record { parent, mounts, tally: tally(&layer) };
        fs::write(layer.join(RECORD), postcard::to_stdvec(&record).map_err(io::Error::other)?)?;
        io::Result::Ok(name)
    };
    write().inspect_err(|_| drop(files::remove_tree(&layer))).doing("save a checkpoint")
}

struct Copier {
    /// The first copy of each file that has several names.
    linked: HashMap<u64, PathBuf>,
    /// The path of the entry being made.
    place: PathBuf,
    unsaved: PathBuf,
}

impl Copier {
    fn children(&mut self, from: &OwnedFd, to: &OwnedFd, children: &[(&CStr, Delta<'_>)]) -> io::Result<()> {
        for (name, delta) in children {
            self.place.push(names::to_path(&names::from_bytes(name.to_bytes())));
            unless_gone(match delta {
                _ if self.place == self.unsaved => Ok(()),
                Delta::Removed => whiteout(to, *name),
                Delta::Written { .. } => self.leaf(from, to, name),
                Delta::Directory { is_opaque, children } => self.directory(from, to, name, *is_opaque, children),
            })?;
            self.place.pop();
        }
        Ok(())
    }

    fn directory(
        &mut self,
        from: &OwnedFd,
        to: &OwnedFd,
        name: &CStr,
        is_opaque: bool,
        children: &[(&CStr, Delta<'_>)],
    ) -> io::Result<()> {
        let source = open_directory(from, name)?;
        rustix::fs::mkdirat(to, name, Mode::RWXU)?;
        let copy = open_directory(to, name)?;
        self.children(&source, &copy, children)?;
        finish_directory(&source, &copy, is_opaque)
    }

    fn leaf(&mut self, from: &OwnedFd, to: &OwnedFd, name: &CStr) -> io::Result<()> {
        let stat = rustix::fs::statat(from, name, AtFlags::SYMLINK_NOFOLLOW)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => return self.file(from, to, name),
            FileType::Symlink => rustix::fs::symlinkat(rustix::fs::readlinkat(from, name, [])?, to, name)?,
            FileType::Fifo => {
                rustix::fs::mknodat(to, name, FileType::Fifo, Mode::empty(), 0)?;
                rustix::fs::chmodat(to, name, Mode::from_raw_mode(stat.st_mode), AtFlags::empty())?;
            }
            // A copy of a socket would lead nowhere, and would stop a restarted server from making its own.
            _ => return Ok(()),
        }
        Ok(rustix::fs::utimensat(to, name, &modified(&stat), AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn file(&mut self, from: &OwnedFd, to: &OwnedFd, name: &CStr) -> io::Result<()> {
        let source = snapshot::open_file(from, name)?;
        let metadata = source.metadata()?;
        let link = |first: &PathBuf| rustix::fs::linkat(CWD, first, to, name, AtFlags::empty()).is_ok();
        if !metadata.is_file() || (metadata.nlink() > 1 && self.linked.get(&metadata.ino()).is_some_and(link)) {
            return Ok(());
        }
        if metadata.nlink() > 1 {
            self.linked.insert(metadata.ino(), self.place.clone());
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let copy = File::from(rustix::fs::openat(to, name, flags, Mode::RUSR | Mode::WUSR)?);
        files::copy_content(&source, &copy, &metadata)?;
        copy_attributes(&source, &copy)
    }
}

pub(super) fn whiteout(directory: impl AsFd, name: impl rustix::path::Arg) -> io::Result<()> {
    Ok(rustix::fs::mknodat(directory, name, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// Called after the directory is filled, since that changes its time.
pub(super) fn finish_directory(source: &OwnedFd, copy: &OwnedFd, is_opaque: bool) -> io::Result<()> {
    if is_opaque {
        rustix::fs::fsetxattr(copy, snapshot::OPAQUE, b"y", XattrFlags::empty())?;
    }
    copy_attributes(source, copy)
}

fn copy_attributes(source: impl AsFd, copy: impl AsFd) -> io::Result<()> {
    let stat = rustix::fs::fstat(&source)?;
    if rustix::process::geteuid().is_root() && (stat.st_uid, stat.st_gid) != (0, 0) {
        rustix::fs::fchown(&copy, Some(Uid::from_raw(stat.st_uid)), Some(Gid::from_raw(stat.st_gid)))?;
    }
    let mut names = [0; 4096];
    let length = rustix::fs::flistxattr(&source, &mut names[..]).unwrap_or(0);
    // The overlay's own attributes describe one mount, and would mislead another.
    let is_users = |name: &&[u8]| name.starts_with(b"user.") && !name.starts_with(b"user.overlay.");
    for name in names[..length].split(|byte| *byte == 0).filter(is_users) {
        let mut value = vec![0; 1 << 16];
        if let Ok(length) = rustix::fs::fgetxattr(&source, name, &mut value[..]) {
            rustix::fs::fsetxattr(&copy, name, &value[..length], XattrFlags::empty())?;
        }
    }
    rustix::fs::fchmod(&copy, Mode::from_raw_mode(stat.st_mode))?;
    Ok(rustix::fs::futimens(&copy, &modified(&stat))?)
}

fn modified(stat: &Stat) -> rustix::fs::Timestamps {
    clock::times(clock::nanoseconds(stat.st_mtime, stat.st_mtime_nsec))
}
