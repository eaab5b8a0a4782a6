//! The one definition of "the same change": patches that share a key here share a cluster and their test results.

use bstr::ByteSlice;
use offshoot_patch::Change;

use super::{EditEffect, FileEdit, judge_edits};
use crate::language::Family;

/// A hash of what a patch does. It is the same in every release that parses the files alike.
pub type ChangeKey = [u8; 32];

/// Equal for changes that leave the same syntax trees, file modes and documentation tests. `None` if they change none.
pub fn code_key(changes: &[Change]) -> Option<ChangeKey> {
    code_key_of_judged(changes.iter().zip(judge_edits(&Vec::from_iter(changes.iter().map(FileEdit::from)))))
}

/// [`code_key`] for changes that [`judge_edits`] has already parsed.
pub fn code_key_of_judged<'a>(changes: impl IntoIterator<Item = (&'a Change, EditEffect)>) -> Option<ChangeKey> {
    let differences = changes.into_iter().filter_map(|(change, effect)| {
        let [before, after] = [&change.before, &change.after].map(|blob| blob.as_ref().map(|blob| blob.mode));
        let examples = changed_doc_tests(&FileEdit::from(change));
        let differs = effect.fingerprint.is_some() || before != after || examples.is_some();
        differs.then(|| format!("{:?}", (&change.path, effect.fingerprint, after, examples)))
    });
    let mut differences: Vec<_> = differences.collect();
    differences.sort_unstable();
    (!differences.is_empty()).then(|| blake3::hash(differences.concat().as_bytes()).into())
}

/// Equal for changes that leave the same bytes and file modes.
pub fn bytes_key(changes: &[Change]) -> ChangeKey {
    let state = |change: &Change| {
        format!("{:?}", (&change.path, change.after.as_ref().map(|blob| (blob.mode, blake3::hash(&blob.bytes)))))
    };
    blake3::hash(changes.iter().map(state).collect::<String>().as_bytes()).into()
}

/// A Rust file's doc comments, if they hold examples and have changed: there, a comment is a test.
fn changed_doc_tests<'a>(edit: &FileEdit<'a>) -> Option<Vec<&'a [u8]>> {
    let [before, after] = [edit.before, edit.after].map(|source| {
        let lines = source.filter(|_| Family::of(edit.path) == Some(Family::Rust)).unwrap_or_default().lines();
        Vec::from_iter(
            lines.map(<[u8]>::trim_ascii).filter(|line| line.starts_with(b"///") || line.starts_with(b"//!")),
        )
    });
    (before != after && before.iter().chain(&after).any(|line| line.contains_str("```"))).then_some(after)
}
