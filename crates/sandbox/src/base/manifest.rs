//! A description of a checkout, exact enough to tell whether a pinned copy of it can be used again.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use crate::clock;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// Everything in the pinned tree, by its path from the root. First, as [`Manifest::changed_since`] needs.
    pub entries: BTreeMap<String, Entry>,
    /// The paths in the index of the repository and of each one nested in it.
    pub tracked: BTreeSet<String>,
    /// Ignore rules from outside the working tree, by the directory of the repository that they apply to.
    pub excludes: BTreeMap<String, String>,
    pub live: Vec<String>,
    pub withheld: Vec<String>,
    pub object_stores: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub kind: Kind,
    pub mode: u32,
    /// In nanoseconds. Build tools depend on it.
    pub modified: i128,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    Directory,
    File(Original),
    Link(String),
    /// A file that we make up: part of the private `.git`, or the stand-in for a file that holds secrets.
    Text(String),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Original {
    /// Where it is, if that is not its own path in the checkout.
    pub elsewhere: Option<String>,
    pub size: u64,
    pub allocated: u64,
    pub inode: u64,
    /// The time of the last change of any kind, which no program can set back.
    pub changed: i128,
}

/// A saved manifest is compared as it is read, since a second one in memory would double the peak.
impl Manifest {
    pub fn is_live(&self, path: &str) -> bool {
        crate::names::parents(path).any(|directory| self.live.iter().any(|live| live == directory))
    }

    pub fn is_saved_as(&self, saved: &[u8]) -> bool {
        postcard::to_io(self, blake3::Hasher::new()).is_ok_and(|ours| ours.finalize() == blake3::hash(saved))
    }

    /// The paths for which a saved manifest has another entry, or none that can be read.
    pub fn changed_since(&self, saved: &[u8]) -> HashSet<String> {
        let (count, mut rest) = postcard::take_from_bytes::<usize>(saved).unwrap_or_default();
        let read = |_| {
            let (entry, after) = postcard::take_from_bytes::<(&str, Entry)>(rest).ok()?;
            rest = after;
            Some(entry)
        };
        let mut old = (0..count).map_while(read).peekable();
        let has_changed = |(name, entry): &(&String, &Entry)| {
            while old.next_if(|(earlier, _)| *earlier < name.as_str()).is_some() {}
            !old.peek().is_some_and(|(old_name, old_entry)| *old_name == name.as_str() && old_entry == *entry)
        };
        self.entries.iter().filter(has_changed).map(|(name, _)| name.clone()).collect()
    }
}

impl Entry {
    pub fn new(kind: Kind, metadata: &Metadata) -> Self {
        Self { kind, mode: metadata.mode() & 0o777, modified: clock::modification_time(metadata) }
    }

    pub fn file(metadata: &Metadata, elsewhere: Option<String>) -> Self {
        let changed = clock::change_time(metadata);
        let (size, allocated, inode) = (metadata.len(), metadata.len().min(metadata.blocks() * 512), metadata.ino());
        Self::new(Kind::File(Original { elsewhere, size, allocated, inode, changed }), metadata)
    }

    pub fn made_up(kind: Kind) -> Self {
        Self { mode: if kind == Kind::Directory { 0o755 } else { 0o644 }, kind, modified: 0 }
    }

    pub fn size(&self) -> u64 {
        match &self.kind {
            Kind::Directory => 0,
            Kind::File(original) => original.size,
            Kind::Link(text) | Kind::Text(text) => crate::names::to_bytes(text).len() as u64,
        }
    }

    pub fn allocated(&self) -> u64 {
        if let Kind::File(original) = &self.kind { original.allocated } else { 0 }
    }

    /// Whether a pinned file that has this metadata is complete.
    pub fn is_copied_as(&self, copy: &Metadata) -> bool {
        match &self.kind {
            Kind::Directory => copy.is_dir(),
            Kind::Link(_) => copy.is_symlink(),
            Kind::Text(_) | Kind::File(_) => copy.len() == self.size(),
        }
    }
}
