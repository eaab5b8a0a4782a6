//! Takes a change and another version of its file, and makes the same edits there, line by line, with no conflicts.

use bstr::ByteSlice;

use crate::change::{Blob, Change};
use crate::diff::{FileDiff, Hunk, LineKind};

impl Change {
    /// What `other` becomes with this change's edits. Unlike a merge, edits may lie next to lines that differ between
    /// the two versions. Where they are on those very lines, or the file is not text, this change wins.
    pub fn transplanted_to(&self, other: Option<&Blob>) -> Option<Blob> {
        let (Some(before), Some(after), Some(other)) = (&self.before, &self.after, other) else {
            return self.after.clone();
        };
        let mode = if after.mode == before.mode { other.mode } else { after.mode };
        let hunks = |to: &Blob| {
            let change = Change { path: String::new(), before: Some(before.clone()), after: Some(to.clone()) };
            match &mut FileDiff::of(&change, 0)[..] {
                [] => Some(Vec::new()),
                [file] if file.binary.is_none() && !before.is_link() => Some(std::mem::take(&mut file.hunks)),
                _ => None,
            }
        };
        let Some((mut edits, differences)) = hunks(after).zip(hunks(other)) else { return Some(after.clone()) };
        let is_overruled = |it: &Hunk| {
            let overlaps = |edit: &Hunk| edit.old.start.max(it.old.start) < edit.old.end.min(it.old.end);
            let repeats = |edit: &Hunk| {
                it.old.is_empty() && edit.old.start == it.old.start && added(edit).starts_with(&added(it))
            };
            edits.iter().any(|edit| overlaps(edit) || repeats(edit))
        };
        let (overruled, kept): (Vec<_>, Vec<_>) = differences.into_iter().partition(is_overruled);
        // Lines that only this change's version has stay out, even where it has edited others among them.
        let removal = |it: &Hunk| Hunk { lines: Vec::new(), ..it.clone() };
        edits.extend(overruled.iter().map(removal).chain(kept));
        edits.sort_by_key(|hunk| (hunk.old.start, !hunk.old.is_empty()));
        let lines: Vec<&[u8]> = before.bytes.lines_with_terminator().collect();
        let (mut pieces, mut copied) = (Vec::new(), 0);
        for hunk in &edits {
            pieces.extend(&lines[copied..hunk.old.start.max(copied)]);
            pieces.extend(added(hunk));
            copied = copied.max(hunk.old.end);
        }
        let mut bytes = Vec::new();
        for line in pieces.iter().chain(&lines[copied..]) {
            bytes.extend(bytes.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
            bytes.extend_from_slice(line);
        }
        Some(Blob { bytes, mode })
    }
}

fn added(hunk: &Hunk) -> Vec<&[u8]> {
    hunk.lines_without(LineKind::Removed)
}
