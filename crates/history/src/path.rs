//! What can be read off a path of steps from the root.

use crate::step::{EditedFile, StepOutline};
use std::collections::BTreeMap;
use std::sync::Arc;

use offshoot_sandbox::Checkpoint;

/// Each changed file's difference from the base at the end of `steps`, by path.
pub fn diffs(steps: &[Arc<StepOutline>]) -> BTreeMap<&str, &EditedFile> {
    let mut latest: BTreeMap<_, _> =
        steps.iter().flat_map(|step| &step.edits).map(|edit| (edit.path.as_str(), edit)).collect();
    latest.retain(|_, edit| edit.diff.is_some());
    latest
}

/// The patch at the end of `steps`, unless nothing differs from the base.
pub fn patch(steps: &[Arc<StepOutline>]) -> Option<String> {
    let patch: String = diffs(steps).values().filter_map(|edit| edit.diff.as_deref()).collect();
    (!patch.is_empty()).then_some(patch)
}

/// The sandbox at the end of `steps`.
pub fn checkpoint(steps: &[Arc<StepOutline>]) -> Checkpoint {
    steps.last().map(|step| step.checkpoint.clone()).unwrap_or_default()
}

/// The steps that count towards `--max-steps`.
pub fn turns(steps: &[Arc<StepOutline>]) -> usize {
    steps.iter().filter(|step| !step.is_compaction).count()
}

/// The index of the step where the fix begins.
pub fn first_edit(steps: &[Arc<StepOutline>]) -> Option<usize> {
    let is_code = |edit: &EditedFile| !offshoot_syntax::is_test_path(&edit.path);
    // A fix may consist of new files alone.
    let only_new_files = || steps.iter().position(|step| step.edits.iter().any(is_code));
    steps.iter().position(|step| step.edits_source()).or_else(only_new_files)
}
