//! Takes a patch and the checkout as it is, and gives the writes that apply it in place of any other of its run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use bstr::ByteSlice;
use offshoot_patch::Change;

use super::record::{Record, Records};
use crate::error::{Context, Result};
use crate::files::{self, Found};
use crate::names;

#[derive(Default)]
pub(super) struct Plan {
    /// From each file as it is to what it should be. Removals come first, since a directory may take a file's name.
    pub steps: Vec<Change>,
    pub conflicts: BTreeSet<String>,
    pub record: Record,
    /// The label of the patch that is taken back.
    pub replaced: Option<String>,
}

impl Plan {
    /// `patch` and `rivals`, the run's other patches, have their changes from the base.
    pub fn new(root: &Path, patch: &Record, rivals: &[Record], records: &Records) -> Result<Plan> {
        let mut plan = Plan { record: Record { changes: Vec::new(), ..patch.clone() }, ..Plan::default() };
        let mut steps = BTreeMap::new();
        if let Some(earlier) = records.newest_first().find(|record| record.run == patch.run) {
            plan.take_back(root, &earlier, &mut steps)?;
        }
        // One may be there with no record, as after `git apply`.
        let is_there =
            |change: &Change| merge(root, change, None).is_ok_and(|step| step.is_some_and(|it| it.before == it.after));
        let is_present = |rival: &&Record| !rival.changes.is_empty() && rival.changes.iter().all(is_there);
        if steps.is_empty() && plan.record.changes.is_empty() && !patch.changes.iter().all(is_there) {
            let present = rivals.iter().filter(is_present).max_by_key(|rival| rival.changes.len());
            present.map_or(Ok(()), |rival| plan.take_back(root, rival, &mut steps))?;
        }
        let settled: HashSet<String> = plan.record.changes.iter().map(|change| change.path.clone()).collect();
        for change in patch.changes.iter().filter(|change| !settled.contains(&change.path)) {
            let taken_back = steps.get(&change.path);
            let Some(merged) = merge(root, change, taken_back)? else {
                plan.conflicts.insert(change.path.clone());
                continue;
            };
            let before = taken_back.map_or(&merged.before, |step| &step.before).clone();
            steps.insert(change.path.clone(), Change { before, ..merged.clone() });
            plan.record.changes.extend((merged.before != merged.after).then_some(merged));
        }
        plan.steps = steps.into_values().filter(|step| step.before != step.after).collect();
        plan.steps.sort_by_key(|step| step.after.is_some());
        let removed: HashSet<&str> =
            plan.steps.iter().filter(|it| it.after.is_none()).map(|it| it.path.as_str()).collect();
        let blocked = plan.steps.iter().filter(|step| step.before.is_none() && is_blocked(root, &step.path, &removed));
        plan.conflicts.extend(blocked.map(|step| step.path.clone()));
        Ok(plan)
    }

    fn take_back(&mut self, root: &Path, earlier: &Record, steps: &mut BTreeMap<String, Change>) -> Result<()> {
        let is_same = earlier.digest == self.record.digest;
        for change in &earlier.changes {
            match merge(root, &change.reversed(), None)? {
                Some(step) if step.before == step.after => {}
                Some(step) => {
                    self.replaced = (!is_same).then(|| earlier.label.clone());
                    steps.insert(change.path.clone(), step);
                }
                // The user has since edited its lines, or next to them.
                None => match remaining_lines(root, change) {
                    (0, added) if added > 0 => {}
                    (remaining, added) if is_same && remaining == added => self.record.changes.push(change.clone()),
                    _ => _ = self.conflicts.insert(change.path.clone()),
                },
            }
        }
        Ok(())
    }
}

/// Merges a change into its file, as that is on disk or will be after the `earlier` step. `None` is a conflict.
fn merge(root: &Path, change: &Change, earlier: Option<&Change>) -> Result<Option<Change>> {
    let now = match earlier {
        Some(step) => step.after.clone(),
        None => match files::inspect(root, &names::to_path(&change.path)).at("read", change.path.as_ref())? {
            Found::TooLarge => return Ok(None),
            found => found.into_blob(),
        },
    };
    Ok(change.merged_into(now))
}

/// How many of the lines that `change` added the file still has, and how many it added.
fn remaining_lines(root: &Path, change: &Change) -> (usize, usize) {
    let now = files::inspect(root, &names::to_path(&change.path)).ok().and_then(Found::into_blob);
    let [before, after, now] = [&change.before, &change.after, &now]
        .map(|it| it.iter().flat_map(|blob| blob.bytes.lines()).collect::<HashSet<_>>());
    // A line that the user has only added to is still there.
    let remains = |line: &&&[u8]| now.contains(*line) || now.difference(&after).any(|edited| edited.starts_with(line));
    (after.difference(&before).filter(remains).count(), after.difference(&before).count())
}

/// Whether something that is not being removed is in the way of a new file.
fn is_blocked(root: &Path, path: &str, removed: &HashSet<&str>) -> bool {
    let is_obstacle = |parent: &&str| root.join(names::to_path(parent)).symlink_metadata().is_ok_and(|it| !it.is_dir());
    if let Some(obstacle) = names::parents(path).find(is_obstacle) {
        return !removed.contains(obstacle);
    }
    let inside = walkdir::WalkDir::new(root.join(names::to_path(path))).into_iter().flatten();
    let mut files = inside.filter(|entry| !entry.file_type().is_dir());
    files.any(|entry| !entry.path().strip_prefix(root).is_ok_and(|name| removed.contains(&*names::from_path(name))))
}
