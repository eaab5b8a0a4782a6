//! A candidate's edits as runs of lines, from its files or, where there is no repository, from its patch.

use std::borrow::Cow;

use bstr::ByteSlice;
use offshoot_sandbox::Change;
use offshoot_sandbox::patch::{self, FileDiff, Line, LineKind};
use similar::{Algorithm, ChangeTag};

use crate::candidate::{Candidate, file_edit};

/// Enough to see where the docstring or block comment around an edit opens.
const CONTEXT_LINES: usize = 60;
/// Larger files are data or generated code, and are compared whole.
const LARGEST_SOURCE: usize = 1 << 20;

pub(super) struct EditedFile<'a> {
    pub path: Cow<'a, str>,
    pub is_new: bool,
    pub hunks: Vec<Hunk<'a>>,
}

pub(super) struct Hunk<'a> {
    /// The number of the first line in the base, from 1.
    pub start: usize,
    pub lines: Vec<(ChangeTag, Cow<'a, [u8]>)>,
}

impl EditedFile<'_> {
    pub fn added_lines(&self) -> impl Iterator<Item = &[u8]> {
        let lines = self.hunks.iter().flat_map(|hunk| &hunk.lines);
        lines.filter(|(tag, _)| *tag == ChangeTag::Insert).map(|(_, line)| line.as_ref())
    }
}

/// The files that the candidate edits, in order of path, of those whose path is `wanted`.
pub(super) fn edited_files(candidate: &Candidate, wanted: impl Fn(&str) -> bool) -> Vec<EditedFile<'_>> {
    let mut files: Vec<_> = match &candidate.patch {
        _ if candidate.fault.is_some() => Vec::new(),
        Some(patch) if candidate.changes.is_empty() => {
            let files = patch::parse(patch.as_bytes()).unwrap_or_default();
            files.into_iter().map(from_patch).filter(|file| wanted(&file.path)).collect()
        }
        _ => candidate.changes.iter().filter(|change| wanted(&change.path)).map(from_change).collect(),
    };
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}

fn from_patch(file: FileDiff) -> EditedFile<'static> {
    let line = |Line { kind, text }| match kind {
        LineKind::Context => (ChangeTag::Equal, text.into()),
        LineKind::Removed => (ChangeTag::Delete, text.into()),
        LineKind::Added => (ChangeTag::Insert, text.into()),
    };
    let path = file.path().to_owned().into();
    let hunk = |hunk: patch::Hunk| Hunk {
        start: hunk.old.start.saturating_add(1),
        lines: hunk.lines.into_iter().map(line).collect(),
    };
    EditedFile { path, is_new: file.old.is_none(), hunks: file.hunks.into_iter().map(hunk).collect() }
}

fn from_change(change: &Change) -> EditedFile<'_> {
    let edit = file_edit(change);
    let (before, after) = (edit.before.unwrap_or_default(), edit.after.unwrap_or_default());
    let is_source = |bytes: &[u8]| bytes.len() <= LARGEST_SOURCE && bytes.find_byte(0).is_none();
    let hunks = if is_source(before) && is_source(after) {
        diff(before, after)
    } else {
        let digest = blake3::hash(after).to_string().into_bytes();
        vec![Hunk { start: 1, lines: vec![(ChangeTag::Insert, digest.into())] }]
    };
    EditedFile { path: change.path.as_str().into(), is_new: edit.before.is_none(), hunks }
}

fn diff<'a>(before: &'a [u8], after: &'a [u8]) -> Vec<Hunk<'a>> {
    let [before, after] = [before, after].map(|text| text.lines_with_terminator().collect::<Vec<_>>());
    let operations = similar::capture_diff_slices(Algorithm::Myers, &before, &after);
    let groups = similar::group_diff_ops(operations, CONTEXT_LINES);
    let hunk = |group: &Vec<similar::DiffOp>| {
        let changes = group.iter().flat_map(|operation| operation.iter_changes(&before, &after));
        Hunk {
            start: group.first().map_or(0, |operation| operation.old_range().start) + 1,
            lines: changes.map(|change| (change.tag(), Cow::Borrowed(change.value()))).collect(),
        }
    };
    groups.iter().map(hunk).collect()
}
