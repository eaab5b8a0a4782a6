//! A file's whole content before and after a patch, and how that merges with a third version.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Larger files are left out of a patch.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

/// What a patch does to one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// From the repository's root, in the form of [`crate::names`].
    pub path: String,
    /// `None` for a new file.
    pub before: Option<Blob>,
    /// `None` for a deleted file.
    pub after: Option<Blob>,
}

/// A file or a symbolic link, as git stores it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    /// The file's content, or the link's target.
    pub bytes: Vec<u8>,
    /// [`Blob::FILE`], [`Blob::EXECUTABLE`] or [`Blob::LINK`].
    pub mode: u32,
}

impl Blob {
    /// The mode of an ordinary file.
    pub const FILE: u32 = 0o100_644;
    /// The mode of a file that can be run.
    pub const EXECUTABLE: u32 = 0o100_755;
    /// The mode of a symbolic link.
    pub const LINK: u32 = 0o120_000;
    /// The mode that git gives a submodule. No blob has it.
    pub const SUBMODULE: u32 = 0o160_000;

    /// Whether this is a symbolic link.
    pub fn is_link(&self) -> bool {
        self.mode == Self::LINK
    }
}

impl Change {
    /// The change that takes this one back.
    pub fn reversed(&self) -> Change {
        Change { path: self.path.clone(), before: self.after.clone(), after: self.before.clone() }
    }

    /// What turns the files that `from` makes into those that `to` makes. Both start from the same files.
    pub fn between(from: &[Change], to: &[Change]) -> Vec<Change> {
        let mut by_path: BTreeMap<_, _> = from.iter().map(|change| (&change.path, change.reversed())).collect();
        for change in to {
            by_path.entry(&change.path).or_insert_with(|| change.clone()).after.clone_from(&change.after);
        }
        by_path.into_values().filter(|change| change.before != change.after).collect()
    }

    /// The same change, made to a file that has since become `now`. `None` is a conflict.
    ///
    /// If `now` has the change already, the result's two sides are equal.
    pub fn merged_into(&self, now: Option<Blob>) -> Option<Change> {
        let after = match (&self.before, &now, &self.after) {
            (before, now, after) if now == before || now == after => after.clone(),
            (Some(before), Some(now), Some(after)) if ![before, now, after].iter().any(|blob| blob.is_link()) => {
                let is_text = ![before, now, after].iter().any(|blob| blob.bytes.contains(&0));
                let bytes = diffy::merge_bytes(&before.bytes, &now.bytes, &after.bytes).ok();
                let bytes = bytes.filter(|bytes| is_text || *bytes == now.bytes || *bytes == after.bytes)?;
                Some(Blob { bytes, mode: if after.mode == before.mode { now.mode } else { after.mode } })
            }
            _ => return None,
        };
        Some(Change { path: self.path.clone(), before: now, after })
    }
}
