//! Takes a patch and the checkout as it is, and gives the writes that apply it in place of any other of its run, or
//! that take it back.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use bstr::ByteSlice;
use offshoot_patch::Change;
use serde::{Deserialize, Serialize};

use super::record::{Record, Records};
use crate::error::{Context, Result};
use crate::files::{self, Found};
use crate::names;

/// A patch to apply, with the other patches of its run. The changes of all are from the run's base.
#[derive(Serialize, Deserialize)]
pub struct Patches {
    /// The one to apply.
    pub chosen: Record,
    /// Those that it refines. If the checkout has one, only the rest is added.
    pub refined: Vec<Record>,
    /// The others. If the checkout has one, that is taken back.
    pub rivals: Vec<Record>,
}

impl From<Record> for Patches {
    fn from(chosen: Record) -> Patches {
        Patches { chosen, refined: Vec::new(), rivals: Vec::new() }
    }
}

#[derive(Default)]
pub(super) struct Plan {
    /// From each file as it is to what it should be. Removals come first, since a directory may take a file's name.
    pub steps: Vec<Change>,
    pub conflicts: BTreeSet<String>,
    pub record: Record,
    /// The label of the patch that is taken back.
    pub replaced: Option<String>,
    /// Files from which the user has removed the patch that is added to.
    pub removed_by_user: Vec<String>,
}

impl Plan {
    pub fn to_apply(root: &Path, patches: &Patches, records: &Records) -> Result<Plan> {
        let Patches { chosen, refined, rivals } = patches;
        let mut plan = Plan { record: Record { changes: Vec::new(), ..chosen.clone() }, ..Plan::default() };
        let (mut files, mut kept) = (Files::new(root), None);
        for earlier in records.applied().filter(|record| record.run == chosen.run) {
            kept = refined.iter().find(|it| it.digest == earlier.digest).filter(|_| !files.lack(&earlier));
            if kept.is_some() {
                break;
            }
            plan.take_back(&mut files, &earlier)?;
        }
        // One may be there with no record, as after `git apply`.
        let kept = kept.or_else(|| files.largest_of(refined));
        let is_untouched = files.steps.is_empty() && plan.record.changes.is_empty();
        if kept.is_none() && is_untouched && !files.have(chosen) {
            files.largest_of(rivals).map_or(Ok(()), |rival| plan.take_back(&mut files, rival))?;
        }
        if let Some(kept) = kept {
            (plan.record.on_top_of, plan.record.whole) = (Some(kept.label.clone()), chosen.changes.clone());
            let removed = kept.changes.iter().filter(|change| files.lack_change(change));
            plan.removed_by_user = removed.map(|change| names::quote(&change.path)).collect();
        }
        let settled: HashSet<String> = plan.record.changes.iter().map(|change| change.path.clone()).collect();
        let rest = Change::between(kept.map_or(&[], |it| &it.changes), &chosen.changes);
        for change in rest.iter().filter(|change| !settled.contains(&change.path)) {
            match files.merge(change)? {
                Some(merged) if merged.before == merged.after => {}
                Some(merged) => {
                    files.add(merged.clone());
                    plan.record.changes.push(merged);
                }
                None => _ = plan.conflicts.insert(change.path.clone()),
            }
        }
        Ok(plan.with_steps(files))
    }

    pub fn to_undo(root: &Path, applied: &Record) -> Result<Plan> {
        let record = Record { run: applied.run.clone(), takes_back: Vec::from_iter(applied.time), ..Record::default() };
        let (mut plan, mut files) = (Plan { record, ..Plan::default() }, Files::new(root));
        for change in files.left_of(applied) {
            match files.merge(&change.reversed())? {
                Some(step) => files.add(step),
                None if files.lack_change(change) => {}
                None => _ = plan.conflicts.insert(change.path.clone()),
            }
        }
        Ok(plan.with_steps(files))
    }

    fn take_back(&mut self, files: &mut Files, earlier: &Record) -> Result<()> {
        let is_same = earlier.digest == self.record.digest;
        self.record.takes_back.extend(earlier.time);
        for change in files.left_of(earlier) {
            match files.merge(&change.reversed())? {
                Some(step) if step.before == step.after => {}
                Some(step) => {
                    self.replaced = self.replaced.take().or_else(|| (!is_same).then(|| earlier.label.clone()));
                    files.add(step);
                }
                // The user has since edited its lines, or next to them.
                None => match files.remaining_lines(change) {
                    (0, added) if added > 0 => {}
                    (remaining, added) if is_same && remaining == added => self.record.changes.push(change.clone()),
                    _ => _ = self.conflicts.insert(change.path.clone()),
                },
            }
        }
        Ok(())
    }

    fn with_steps(mut self, Files { root, steps }: Files) -> Plan {
        self.steps = steps.into_values().filter(|step| step.before != step.after).collect();
        self.steps.sort_by_key(|step| step.after.is_some());
        let removed: HashSet<&str> =
            self.steps.iter().filter(|it| it.after.is_none()).map(|it| it.path.as_str()).collect();
        let blocked = self.steps.iter().filter(|step| step.before.is_none() && is_blocked(root, &step.path, &removed));
        self.conflicts.extend(blocked.map(|step| step.path.clone()));
        self
    }
}

/// The checkout's files as they will be after the steps so far.
pub(super) struct Files<'a> {
    root: &'a Path,
    steps: BTreeMap<String, Change>,
}

impl<'a> Files<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, steps: BTreeMap::new() }
    }

    fn read(&self, path: &str) -> Result<Found> {
        match self.steps.get(path) {
            Some(step) => Ok(step.after.clone().map_or(Found::Nothing, Found::Blob)),
            None => files::inspect(self.root, &names::to_path(path)).at("read", path.as_ref()),
        }
    }

    /// Merges a change into its file. `None` is a conflict.
    pub fn merge(&self, change: &Change) -> Result<Option<Change>> {
        Ok(match self.read(&change.path)? {
            Found::TooLarge => None,
            found => change.merged_into(found.into_blob()),
        })
    }

    fn add(&mut self, step: Change) {
        let after = step.after.clone();
        self.steps.entry(step.path.clone()).or_insert(step).after = after;
    }

    /// Whether the file is no longer as the change left it.
    pub fn differ_from(&self, change: &Change) -> bool {
        self.read(&change.path).is_ok_and(|found| found.into_blob() != change.after)
    }

    /// Whether all of the patch is there.
    pub fn have(&self, patch: &Record) -> bool {
        !patch.changes.is_empty() && patch.changes.iter().all(|change| self.have_change(change))
    }

    fn have_change(&self, change: &Change) -> bool {
        self.merge(change).is_ok_and(|step| step.is_some_and(|it| it.before == it.after))
    }

    /// Of the patches that are wholly there, since one may be a part of another.
    fn largest_of<'p>(&self, patches: &'p [Record]) -> Option<&'p Record> {
        patches.iter().filter(|patch| self.have(patch)).max_by_key(|it| offshoot_patch::render(&it.changes).len())
    }

    /// Whether the user has taken all of the patch back, as opposed to editing it.
    pub fn lack(&self, patch: &Record) -> bool {
        self.left_of(patch).iter().all(|change| self.lack_change(change))
    }

    /// Its changes, unless they went with the patch that they were added to.
    fn left_of<'p>(&self, patch: &'p Record) -> &'p [Change] {
        let is_gone = !patch.whole.is_empty() && patch.whole.iter().all(|change| self.lack_change(change));
        if is_gone { &[] } else { &patch.changes }
    }

    fn lack_change(&self, change: &Change) -> bool {
        let reversed = change.reversed();
        // An edit beside the old lines does not merge, though they are back.
        let has_old_lines = || matches!(self.remaining_lines(&reversed), (back, removed @ 1..) if back == removed);
        self.have_change(&reversed) || self.remaining_lines(change).0 == 0 && has_old_lines()
    }

    /// How many of the lines that `change` added the file still has, and how many it added.
    fn remaining_lines(&self, change: &Change) -> (usize, usize) {
        let now = self.read(&change.path).ok().and_then(Found::into_blob);
        let [before, after, now] = [&change.before, &change.after, &now]
            .map(|it| it.iter().flat_map(|blob| blob.bytes.lines()).collect::<HashSet<_>>());
        // A line that the user has only added to is still there.
        let remains =
            |line: &&&[u8]| now.contains(*line) || now.difference(&after).any(|edited| edited.starts_with(line));
        (after.difference(&before).filter(remains).count(), after.difference(&before).count())
    }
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
