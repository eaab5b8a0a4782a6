//! Takes versions of files and gives the decision on each, reading none that an earlier run found harmless.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::{Decision, Untracked};
use crate::{clock, files};

/// Stored decisions are dropped when this changes. Raise it with any change to the rule.
const RULE_VERSION: u32 = 3;

pub(crate) struct DecisionCache {
    record: PathBuf,
    started: i128,
    known: HashSet<u64>,
    harmless: Mutex<Vec<u64>>,
}

impl DecisionCache {
    /// Its file is in `directory`.
    pub fn open(directory: &Path) -> Self {
        let record = directory.join(format!("harmless-{RULE_VERSION}"));
        let known = files::load(&record).unwrap_or_default();
        Self { record, started: clock::coarse_now(), known, harmless: Mutex::default() }
    }

    /// `changed` is the file's change time, which with its inode and size names one version of it.
    pub fn decide(&self, root: &Path, file: Untracked, inode: u64, size: u64, changed: i128) -> Decision {
        let place = u64::from(file.is_ignored) + 2 * file.area as u64;
        let key = files::stable_hash(file.path, [inode, size, changed as u64, place]);
        let decision = if self.known.contains(&key) { Decision::Show } else { file.decide(root) };
        if decision == Decision::Show && !clock::may_change_unseen(changed, self.started) {
            self.harmless.lock().push(key);
        }
        decision
    }

    /// Keeps only the files that were asked about.
    pub fn save(self) {
        let harmless = self.harmless.into_inner();
        if harmless.len() != self.known.len() || !harmless.iter().all(|key| self.known.contains(key)) {
            // Without the record, the next run only takes longer.
            let _ = files::save(&self.record, &harmless);
        }
    }
}
