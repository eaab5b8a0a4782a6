//! Takes a patch in which secret values are masked, and gives it with the values that the checkout has.
//!
//! An attempt can move or copy a mask to any file. A run notes only the names of the files that it masked, and the
//! values are read from those when a patch is applied.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use offshoot_patch::{Blob, Change};

use super::record::{Record, Records};
use crate::error::Result;
use crate::secrets::{Area, Masks, Untracked};
use crate::{files, names};

const MASKED_RECORD: &str = "masked-files";

/// Records, for after the run's sandboxes have been cleaned up, which files attempts saw masked.
pub(crate) fn note_masked(run_dir: &Path, paths: Vec<&str>) -> Result<()> {
    if paths.is_empty() { Ok(()) } else { files::save(&run_dir.join(MASKED_RECORD), &paths) }
}

pub(super) fn masked_files(run_dir: &Path) -> Vec<String> {
    files::load(&run_dir.join(MASKED_RECORD)).unwrap_or_default()
}

/// `patches` are of one run, which masked the files `masked`.
pub(super) fn reveal(root: &Path, patches: &mut [&mut Record], masked: &[String], records: &Records) {
    let has_mask = |blob: &Blob| Masks::found_in(&blob.bytes).next().is_some();
    let changes = patches.iter().flat_map(|patch| &patch.changes);
    let with_masks: Vec<_> = changes.filter(|it| it.before.iter().chain(&it.after).any(has_mask)).collect();
    if with_masks.is_empty() {
        return;
    }
    let mut masks = Masks::default();
    let mut learn = |path: &str, text: &[u8]| {
        for is_ignored in [false, true] {
            masks.extend(Untracked { path, is_ignored, area: Area::User }.masks(root, text));
        }
    };
    for path in with_masks.iter().map(|change| &change.path).chain(masked).collect::<BTreeSet<_>>() {
        learn(path, &files::read_regular(&root.join(names::to_path(path))).unwrap_or_default());
    }
    // A patch that was applied earlier may have removed the only file that had a value.
    for change in records.newest_first().filter(|record| record.run == patches[0].run).flat_map(|it| it.changes) {
        change.before.iter().for_each(|blob| learn(&change.path, &blob.bytes));
    }
    let changes = patches.iter_mut().flat_map(|patch| &mut patch.changes);
    for blob in changes.flat_map(|it| it.before.iter_mut().chain(&mut it.after)).filter(|blob| has_mask(blob)) {
        blob.bytes = masks.reveal(&blob.bytes);
    }
}

/// The files, quoted, to which `changes` add a mask. A run that masked nothing has none, whatever looks like one.
pub(super) fn gaining_masks(changes: &[Change], masked: &[String]) -> Vec<String> {
    let gains = |change: &&Change| {
        let [before, after] = [&change.before, &change.after]
            .map(|it| it.iter().flat_map(|blob| Masks::found_in(&blob.bytes)).collect::<HashSet<_>>());
        !masked.is_empty() && !after.is_subset(&before)
    };
    changes.iter().filter(gains).map(|change| names::quote(&change.path)).collect()
}
