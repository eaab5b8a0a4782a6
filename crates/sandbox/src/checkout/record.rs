//! Keeps what each application did to a checkout, so that it can be taken back later without the user's later edits.
//! Records are only added: one that takes patches back names them.
//!
//! ```text
//! HOME/applied/REPOSITORY/TIME          a record
//! HOME/applied/REPOSITORY/TIME.patch    from what was overwritten to what was written, for `git apply -R`
//! ```

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use offshoot_patch::Change;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::{files, names};

const FORMAT: u32 = 2;
const MOST_RECORDS: usize = 100;

/// A patch as it was applied to a checkout.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// The run that made it.
    pub run: String,
    /// Its name in the run, such as "attempt 2".
    pub label: String,
    /// A hash of the patch.
    pub digest: String,
    /// From each whole file of the checkout without the patch to that file with it. Merging the reverse of these
    /// into the checkout takes the patch back, and keeps edits made since.
    pub changes: Vec<Change>,
    /// When it was written, which also identifies it.
    pub(super) time: Option<SystemTime>,
    /// The records whose patches were taken back at that time.
    pub(super) takes_back: Vec<SystemTime>,
    /// The label of the patch that was there already, if `changes` only add the rest to it.
    pub on_top_of: Option<String>,
    /// In that case, the whole patch from the run's base.
    pub(super) whole: Vec<Change>,
}

impl Record {
    /// A patch that is yet to be applied. Its changes are from the run's base.
    pub fn new(run: &str, label: &str, changes: Vec<Change>) -> Self {
        let digest = files::short_hash(&postcard::to_stdvec(&changes).unwrap_or_default());
        Self { run: run.to_owned(), label: label.to_owned(), digest, changes, ..Self::default() }
    }
}

/// The files of the checkout that applied patches have written, from its root.
pub(crate) fn patched_paths(home: &Path, repository: &Path) -> HashSet<PathBuf> {
    let records = Records::open(home, repository).into_iter().flat_map(|(_, records)| records.newest_first());
    records.flat_map(|record| record.changes).map(|change| names::to_path(&change.path)).collect()
}

/// The records of one checkout.
#[derive(Serialize, Deserialize)]
pub(super) struct Records(PathBuf);

impl Records {
    /// The repository's real path, and its records. `home` is the state directory.
    pub fn open(home: &Path, repository: &Path) -> Result<(PathBuf, Self)> {
        let root = repository.canonicalize().at("open", repository)?;
        let name = files::short_hash(root.as_os_str().as_encoded_bytes());
        Ok((root, Self(std::path::absolute(home).at("find", home)?.join("applied").join(name))))
    }

    /// Reads them as they are asked for.
    pub fn newest_first(&self) -> impl Iterator<Item = Record> + use<> {
        let stored = self.paths().into_iter().filter_map(|path| files::load::<(u32, Record)>(&path));
        stored.filter(|(format, _)| *format == FORMAT).map(|(_, record)| record)
    }

    /// The patches that Offshoot has not taken back, the latest first. The user may have.
    pub(super) fn applied(&self) -> impl Iterator<Item = Record> + use<> {
        self.applied_or(|_| false)
    }

    /// The same, and those taken back that have returned since.
    pub(super) fn applied_or<F: Fn(&Record) -> bool>(&self, is_back: F) -> impl Iterator<Item = Record> + use<F> {
        let mut taken_back = HashSet::new();
        self.newest_first().filter(move |record| {
            taken_back.extend(record.takes_back.iter().copied());
            !record.changes.is_empty() && record.time.is_some_and(|time| !taken_back.contains(&time) || is_back(record))
        })
    }

    /// Returns once the record is on disk, with the path of the patch that holds what `steps` overwrite.
    pub(super) fn add(&self, record: &Record, steps: &[Change]) -> Result<PathBuf> {
        self.paths().iter().skip(MOST_RECORDS - 1).for_each(|old| Self::remove(old));
        let now = SystemTime::now();
        let time = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let path = files::private_directory(&self.0)?.join(format!("{time:020}"));
        let backup = path.with_extension("patch");
        fs::write(&backup, offshoot_patch::render(steps))
            .and_then(|()| File::open(&backup)?.sync_all())
            .at("write", &backup)?;
        files::save(&path, &(FORMAT, Record { time: Some(now), ..record.clone() })).map(|()| backup)
    }

    /// Takes either file of a record. What cannot be removed does no harm, since the checkout is always looked at too.
    pub(super) fn remove(path: &Path) {
        ["", "patch"].iter().for_each(|extension| drop(fs::remove_file(path.with_extension(extension))));
    }

    fn paths(&self) -> Vec<PathBuf> {
        let is_record = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
        };
        let mut paths: Vec<_> = files::list(&self.0).filter(is_record).collect();
        paths.sort_by(|a, b| b.cmp(a));
        paths
    }
}
