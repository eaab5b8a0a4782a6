//! Records what an overlay's upper directory holds, and compares two such records.
//!
//! Background processes may be changing the directory meanwhile, so every step goes from an open directory to a name
//! in it and follows no link.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};

use crate::error::{Context, Result};
use crate::{SandboxError, clock, files, names};

pub(super) const OPAQUE: &CStr = c"user.overlay.opaque";
const MAX_ENTRIES: u64 = 1_000_000;
const MAX_DEPTH: usize = 256;
const DIGEST_BYTES: u64 = 1 << 20;

pub(super) enum Node {
    /// An opaque directory hides whatever the layers below have at its path.
    Directory {
        mode: u32,
        is_opaque: bool,
        children: BTreeMap<CString, Node>,
    },
    /// Marks a deletion.
    Whiteout,
    Leaf(Leaf),
}

pub(super) struct Leaf {
    inode: u64,
    size: u64,
    /// Its share of the disk space that its names have between them.
    allocated: u64,
    changed: i128,
    /// Taken while the file is so fresh that another write might leave its times the same.
    digest: Option<u64>,
    /// Equal in two scans if the file did not change in between.
    version: u64,
}

/// What a layer must hold to turn one record into another.
pub(super) enum Delta<'a> {
    Directory { is_opaque: bool, children: Vec<(&'a CStr, Delta<'a>)> },
    Removed,
    Written { bytes: u64 },
}

#[derive(Default)]
pub(super) struct Scanner {
    /// The disk space that the last scan found in use.
    pub bytes: u64,
    entries: u64,
    version: u64,
    now: i128,
}

impl Node {
    pub fn child(&self, name: &str) -> Option<&Node> {
        self.children()?.get(&CString::new(name).ok()?)
    }

    fn children(&self) -> Option<&BTreeMap<CString, Node>> {
        if let Node::Directory { children, .. } = self { Some(children) } else { None }
    }
}

pub(super) fn open_directory(parent: impl AsFd, name: impl rustix::path::Arg) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?)
}

pub(super) fn open_file(parent: impl AsFd, name: &CStr) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?.into())
}

/// Treats an entry that was removed or replaced under us as never having been there.
pub(super) fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if files::is_absent(&error) || error.raw_os_error() == Some(libc::ELOOP) => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn is_opaque(directory: impl AsFd) -> bool {
    let mut value = [0];
    rustix::fs::fgetxattr(directory, OPAQUE, &mut value[..]).is_ok() && value == *b"y"
}

impl Scanner {
    pub fn scan(&mut self, path: &Path, earlier: Option<&Node>) -> Result<Node> {
        (self.bytes, self.entries, self.now) = (0, 0, clock::coarse_now());
        self.version += 1;
        match open_directory(CWD, path).and_then(|root| self.directory(root, 0, earlier, 0)) {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(SandboxError::lost(format!(
                "the sandbox was ended for making more than {MAX_ENTRIES} files, or directories over {MAX_DEPTH} deep"
            ))),
            result => result.at("read", path),
        }
    }

    fn directory(&mut self, directory: OwnedFd, mode: u32, earlier: Option<&Node>, depth: usize) -> io::Result<Node> {
        let is_opaque = is_opaque(&directory);
        let mut listing = Dir::new(directory)?;
        let mut children = BTreeMap::new();
        while let Some(Ok(entry)) = listing.read() {
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            self.entries += 1;
            if self.entries > MAX_ENTRIES || depth > MAX_DEPTH {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let earlier = earlier.and_then(|node| node.children()?.get(name));
            if let Some(node) = unless_gone(self.entry(listing.fd()?, name, earlier, depth))? {
                children.insert(name.to_owned(), node);
            }
        }
        Ok(Node::Directory { mode, is_opaque, children })
    }

    fn entry(&mut self, parent: impl AsFd, name: &CStr, earlier: Option<&Node>, depth: usize) -> io::Result<Node> {
        let stat = rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
        self.bytes += allocated(&stat);
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => self.directory(open_directory(parent, name)?, stat.st_mode, earlier, depth + 1),
            FileType::CharacterDevice => Ok(Node::Whiteout),
            _ => Ok(Node::Leaf(self.leaf(parent, name, &stat, earlier))),
        }
    }

    fn leaf(&self, parent: impl AsFd, name: &CStr, stat: &Stat, earlier: Option<&Node>) -> Leaf {
        let (inode, size) = (stat.st_ino, stat.st_size as u64);
        let changed = clock::nanoseconds(stat.st_ctime, stat.st_ctime_nsec);
        let same = match earlier {
            Some(Node::Leaf(leaf)) if (leaf.inode, leaf.size, leaf.changed) == (inode, size, changed) => Some(leaf),
            _ => None,
        };
        let is_fresh = clock::may_change_unseen(changed, self.now);
        let digest = (is_fresh || same.is_some_and(|leaf| leaf.digest.is_some())).then(|| digest(parent, name, stat));
        let same = same.filter(|leaf| leaf.digest.is_none() || leaf.digest == digest);
        let version = same.map_or(self.version, |leaf| leaf.version);
        Leaf { inode, size, allocated: allocated(stat), changed, digest: digest.filter(|_| is_fresh), version }
    }
}

#[allow(clippy::unnecessary_cast, reason = "the link count is narrower on Arm")]
fn allocated(stat: &Stat) -> u64 {
    stat.st_blocks as u64 * 512 / (stat.st_nlink as u64).max(1)
}

fn digest(parent: impl AsFd, name: &CStr, stat: &Stat) -> u64 {
    use std::hash::{DefaultHasher, Hash, Hasher};
    let mut content = Vec::new();
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => {
            drop(open_file(parent, name).and_then(|file| file.take(DIGEST_BYTES).read_to_end(&mut content)))
        }
        _ => content = rustix::fs::readlinkat(parent, name, []).unwrap_or_default().into_bytes(),
    }
    let mut hasher = DefaultHasher::new();
    (content, stat.st_mode, stat.st_mtime, stat.st_mtime_nsec).hash(&mut hasher);
    hasher.finish()
}

/// `None` if nothing changed. A directory's time alone is no change: any temporary file moves it.
pub(super) fn difference<'a>(old: Option<&'a Node>, new: &'a Node) -> Option<Delta<'a>> {
    let (mode, is_opaque, children) = match (old, new) {
        (Some(Node::Whiteout), Node::Whiteout) => return None,
        (_, Node::Whiteout) => return Some(Delta::Removed),
        (Some(Node::Leaf(old)), Node::Leaf(new)) if old.version == new.version => return None,
        (_, Node::Leaf(leaf)) => return Some(Delta::Written { bytes: leaf.allocated }),
        (_, Node::Directory { mode, is_opaque, children }) => (*mode, *is_opaque, children),
    };
    let (old_mode, old_children) = match old {
        Some(Node::Directory { mode, is_opaque: was_opaque, children }) if *was_opaque || !is_opaque => {
            (Some(*mode), Some(children))
        }
        _ => (None, None),
    };
    let changed = children.iter().filter_map(|(name, node)| {
        Some((name.as_c_str(), difference(old_children.and_then(|old| old.get(name)), node)?))
    });
    let removed = old_children.into_iter().flat_map(BTreeMap::keys).filter(|name| !children.contains_key(*name));
    let children: Vec<_> = changed.chain(removed.map(|name| (name.as_c_str(), Delta::Removed))).collect();
    let is_opaque = old_mode.is_none() && (is_opaque || old.is_some());
    (old_mode != Some(mode) || !children.is_empty()).then_some(Delta::Directory { is_opaque, children })
}

impl Delta<'_> {
    /// The disk space that its files will take.
    pub fn bytes(&self) -> u64 {
        match self {
            Delta::Directory { children, .. } => children.iter().map(|(_, child)| child.bytes()).sum(),
            Delta::Removed => 0,
            Delta::Written { bytes } => *bytes,
        }
    }

    /// Adds each path that was written, removed or replaced.
    pub fn list(&self, path: &str, paths: &mut Vec<String>) {
        if !matches!(self, Delta::Directory { is_opaque: false, .. }) {
            paths.push(path.to_owned());
        }
        if let Delta::Directory { children, .. } = self {
            for (name, child) in children.iter().filter(|(name, _)| *name != c".git") {
                child.list(&names::join(path, &names::from_bytes(name.to_bytes())), paths);
            }
        }
    }
}
