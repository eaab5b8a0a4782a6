//! Keeps what each application did to a checkout, so that it can be taken back later without the user's later edits.
//!
//! ```text
//! HOME/applied/REPOSITORY/TIME          a record
//! HOME/applied/REPOSITORY/TIME.patch    from what was overwritten to what was written, for `git apply -R`
//! ```

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use offshoot_patch::Change;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::files;

const FORMAT: u32 = 1;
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
}

impl Record {
    /// A patch that is yet to be applied. Its changes are from the run's base.
    pub fn new(run: &str, label: &str, changes: Vec<Change>) -> Self {
        let digest = files::short_hash(&postcard::to_stdvec(&changes).unwrap_or_default());
        Self { run: run.to_owned(), label: label.to_owned(), digest, changes }
    }
}

/// The records of one checkout.
#[derive(Serialize, Deserialize)]
pub struct Records(PathBuf);

impl Records {
    /// `home` is the state directory, and `repository` a real path.
    pub fn of(home: &Path, repository: &Path) -> Self {
        Self(home.join("applied").join(files::short_hash(repository.as_os_str().as_encoded_bytes())))
    }

    /// Reads them as they are asked for.
    pub fn newest_first(&self) -> impl Iterator<Item = Record> + use<> {
        self.paths().into_iter().filter_map(|path| files::load::<(u32, Record)>(&path)).map(|(_, record)| record)
    }

    /// Returns once the record is on disk, with the path of the patch that holds what `steps` overwrite.
    pub(super) fn add(&self, record: &Record, steps: &[Change]) -> Result<PathBuf> {
        self.paths().iter().skip(MOST_RECORDS - 1).for_each(|old| Self::remove(old));
        let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let path = files::private_directory(&self.0)?.join(format!("{time:020}"));
        let backup = path.with_extension("patch");
        fs::write(&backup, offshoot_patch::render(steps))
            .and_then(|()| File::open(&backup)?.sync_all())
            .at("write", &backup)?;
        files::save(&path, &(FORMAT, record)).map(|()| backup)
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
