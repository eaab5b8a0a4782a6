//! Compares the two sides of a change, and gives a diff or a patch in git's format.

use std::io::Write;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use similar::{Algorithm, DiffOp, DiffTag};

use crate::change::{Blob, Change};
use crate::diff::{FileDiff, Hunk, Line, LineKind, Side};
use crate::names;

const CONTEXT_LINES: usize = 3;
/// The search for a short diff of a huge, shuffled file stops after this. The diff is then longer, and as exact.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);
const BASE85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// A patch that `git apply` takes: each change in turn. A file that is not UTF-8 text gets a binary hunk.
pub fn render(changes: &[Change]) -> String {
    changes.iter().flat_map(|change| FileDiff::of(change, CONTEXT_LINES)).map(|file| file.to_string()).collect()
}

impl FileDiff {
    /// The diff of a change, with this many lines of context around each edit and no headings.
    ///
    /// There is none if nothing changes. There are two if a file becomes a link or the reverse, which git can only
    /// write as a deletion and a creation.
    pub fn of(change: &Change, context: usize) -> Vec<FileDiff> {
        let diff = |before, after| between(&change.path, before, after, context);
        match (change.before.as_ref(), change.after.as_ref()) {
            (before, after) if before == after => Vec::new(),
            (Some(old), Some(new)) if old.is_link() != new.is_link() => {
                vec![diff(Some(old), None), diff(None, Some(new))]
            }
            (before, after) => vec![diff(before, after)],
        }
    }
}

fn between(path: &str, before: Option<&Blob>, after: Option<&Blob>, context: usize) -> FileDiff {
    let [old, new] = [before, after].map(|blob| blob.map_or(&[][..], |blob| &blob.bytes));
    let (hunks, binary) = match as_text(old).zip(as_text(new)) {
        _ if old == new => (Vec::new(), None),
        Some((old, new)) => (hunks(old, new, context), None),
        None => (Vec::new(), Some(format!("GIT binary patch\n{}{}", literal(new), literal(old)))),
    };
    let mut header = git_header(path, before, after);
    if old != new || before.is_none() || after.is_none() {
        let digits = if binary.is_some() { 40 } else { 10 };
        // Git checks these before it applies a binary hunk, and uses them for `git apply --3way`.
        let [old_id, new_id] = [before, after].map(|blob| blob.map_or("0".repeat(40), |blob| object_id(&blob.bytes)));
        header += &format!("index {}..{}", &old_id[..digits], &new_id[..digits]);
        header.extend(
            before.zip(after).filter(|(old, new)| old.mode == new.mode).map(|(old, _)| format!(" {:o}", old.mode)),
        );
        header.push('\n');
    }
    if !hunks.is_empty() {
        header += &name_lines(path, before, after);
    }
    let side =
        |prefix, blob: &Blob| Side { path: path.to_owned(), mode: Some(blob.mode), name: format!("{prefix}/{path}") };
    FileDiff {
        old: before.map(|blob| side("a", blob)),
        new: after.map(|blob| side("b", blob)),
        is_rename: false,
        is_copy: false,
        header,
        hunks,
        binary,
    }
}

/// The `diff --git` line, and the lines about modes.
pub(crate) fn git_header(path: &str, before: Option<&Blob>, after: Option<&Blob>) -> String {
    let modes = match (before, after) {
        (None, Some(new)) => format!("new file mode {:o}\n", new.mode),
        (Some(old), None) => format!("deleted file mode {:o}\n", old.mode),
        (Some(old), Some(new)) if old.mode != new.mode => format!("old mode {:o}\nnew mode {:o}\n", old.mode, new.mode),
        _ => String::new(),
    };
    format!("diff --git {} {}\n{modes}", names::quote(&format!("a/{path}")), names::quote(&format!("b/{path}")))
}

/// The `---` and `+++` lines.
pub(crate) fn name_lines(path: &str, before: Option<&Blob>, after: Option<&Blob>) -> String {
    // A tab tells `patch` where a name with spaces ends.
    let tab = if path.contains(' ') { "\t" } else { "" };
    let [old, new] = [("a", before), ("b", after)].map(|(prefix, blob)| match blob {
        Some(_) => names::quote(&format!("{prefix}/{path}")) + tab,
        None => "/dev/null".to_owned(),
    });
    format!("--- {old}\n+++ {new}\n")
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// The SHA-1 name that git gives a file with this content.
pub fn object_id(bytes: &[u8]) -> String {
    let mut hasher = sha1_smol::Sha1::from(format!("blob {}\0", bytes.len()));
    hasher.update(bytes);
    hasher.digest().to_string()
}

fn hunks(old: &str, new: &str, context: usize) -> Vec<Hunk> {
    // Only a line feed ends a line for git, so the library is given lines and not text.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + DIFF_TIMEOUT));
    let hunk = |group: Vec<DiffOp>| {
        let mut lines = Vec::new();
        let mut push =
            |kind, texts: &[&str]| lines.extend(texts.iter().map(|text| Line { kind, text: text.as_bytes().into() }));
        for (tag, old_range, new_range) in group.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                push(LineKind::Context, &old[old_range]);
            } else {
                push(LineKind::Removed, &old[old_range]);
                push(LineKind::Added, &new[new_range]);
            }
        }
        let (first, last) = (group[0], group[group.len() - 1]);
        let (old, new) = (first.old_range().start..last.old_range().end, first.new_range().start..last.new_range().end);
        Hunk { old, new, heading: String::new(), lines }
    };
    similar::group_diff_ops(in_order(&operations), context.min(old.len())).into_iter().map(hunk).collect()
}

/// The library does not keep up an insertion's place in the old text when it slides the insertion along.
fn in_order(operations: &[DiffOp]) -> Vec<DiffOp> {
    let (mut old_index, mut new_index) = (0, 0);
    let renumber = |operation: &DiffOp| {
        let (old_len, new_len) = (operation.old_range().len(), operation.new_range().len());
        let placed = match operation.tag() {
            DiffTag::Equal => DiffOp::Equal { old_index, new_index, len: old_len },
            _ => DiffOp::Replace { old_index, old_len, new_index, new_len },
        };
        (old_index, new_index) = (old_index + old_len, new_index + new_len);
        placed
    };
    operations.iter().map(renumber).collect()
}

/// Deflated, then in base 85, 52 bytes a line, each line led by a letter for its length.
fn literal(bytes: &[u8]) -> String {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    // Writing to memory cannot fail.
    let deflated = encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap_or_default();
    let mut text = format!("literal {}\n", bytes.len());
    for line in deflated.chunks(52) {
        text.push(char::from(BASE85[9 + line.len()]));
        for group in line.chunks(4) {
            let value = (0..4).fold(0_u32, |value, n| value << 8 | u32::from(group.get(n).copied().unwrap_or(0)));
            text.extend((0..5).rev().map(|power| char::from(BASE85[(value / 85_u32.pow(power) % 85) as usize])));
        }
        text.push('\n');
    }
    text + "\n"
}
