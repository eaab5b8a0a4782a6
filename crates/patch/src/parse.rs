//! Turns a patch file, as people save them, into a diff for each file that it changes.

use std::borrow::Cow;

use bstr::ByteSlice;
use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchSet};

use crate::change::Blob;
use crate::diff::{FileDiff, Hunk, Line, LineKind, Side};
use crate::error::PatchError;
use crate::names;

/// A longer patch is refused unread.
pub const MAX_PATCH_BYTES: usize = 256 << 20;

const GIT_HEADER: &[u8] = b"diff --git ";

/// Takes git's format and plain unified diffs. Text around them, such as mail headers or a code fence, is passed over.
pub fn parse(patch: &[u8]) -> Result<Vec<FileDiff>, PatchError> {
    sections(patch)?.iter().map(|section| Ok(file_diff(section, &parse_section(section)?))).collect()
}

/// Reads one file's headers and hunks, which must be in the strict form that the library takes.
pub(crate) fn parse_section(text: &[u8]) -> Result<FilePatch<'_, [u8]>, PatchError> {
    let options = if text.starts_with(GIT_HEADER) { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    // The library stops at a header line that it does not know, and would leave the change out without a word.
    let hunks = text.lines().filter(|line| line.starts_with(b"@@ ")).count();
    let reason = match PatchSet::parse_bytes(text, options).next() {
        Some(Ok(file)) if file.patch().as_text().is_none_or(|text| text.hunks().len() == hunks) => return Ok(file),
        Some(Ok(_)) => "a stray line comes before its hunks".to_owned(),
        Some(Err(error)) => error.to_string(),
        None => "it is empty".to_owned(),
    };
    let header = text.lines().next().unwrap_or_default().to_str_lossy();
    Err(PatchError::Malformed(format!("{reason}, in the part headed {header:?}")))
}

fn file_diff(section: &[u8], file: &FilePatch<'_, [u8]>) -> FileDiff {
    let side = |name: &[u8], mode: Option<&FileMode>, has_prefix: bool| {
        let name = names::from_bytes(name);
        let path = name.strip_prefix("a/").or(name.strip_prefix("b/")).filter(|_| has_prefix).unwrap_or(&name);
        let mode = mode.map(|mode| match mode {
            FileMode::Executable => Blob::EXECUTABLE,
            FileMode::Symlink => Blob::LINK,
            FileMode::Gitlink => Blob::SUBMODULE,
            _ => Blob::FILE,
        });
        Side { path: path.to_owned(), mode, name }
    };
    let (old, new, has_prefix) = match file.operation() {
        FileOperation::Create(name) => (None, Some(name), true),
        FileOperation::Delete(name) => (Some(name), None, true),
        FileOperation::Modify { original, modified } => (Some(original), Some(modified), true),
        FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => (Some(from), Some(to), false),
    };
    let is_body = |line: &&[u8]| ["@@ ", "GIT binary patch", "Binary files "].iter().any(|it| line.starts_with_str(it));
    let (header, body) =
        section.split_at(section.lines_with_terminator().take_while(|it| !is_body(it)).map(<[u8]>::len).sum());
    let text = file.patch().as_text();
    FileDiff {
        old: old.map(|name| side(name, file.old_mode(), has_prefix)),
        new: new.map(|name| side(name, file.new_mode(), has_prefix)),
        is_copy: file.operation().is_copy(),
        is_rename: file.operation().is_rename(),
        header: header.to_str_lossy().into_owned(),
        hunks: text.iter().flat_map(|text| text.hunks()).map(hunk).collect(),
        binary: text.is_none().then(|| body.to_str_lossy().into_owned()),
    }
}

fn hunk(hunk: &diffy::Hunk<'_, [u8]>) -> Hunk {
    // An empty range is named by the line before it.
    let [old, new] = [hunk.old_range(), hunk.new_range()].map(|range| {
        let start = range.start().saturating_sub(usize::from(!range.is_empty()));
        start..start.saturating_add(range.len())
    });
    let line = |line: &diffy::Line<'_, [u8]>| match line {
        diffy::Line::Context(text) => Line { kind: LineKind::Context, text: text.to_vec() },
        diffy::Line::Delete(text) => Line { kind: LineKind::Removed, text: text.to_vec() },
        diffy::Line::Insert(text) => Line { kind: LineKind::Added, text: text.to_vec() },
    };
    let heading = hunk.function_context().unwrap_or_default().to_str_lossy().trim_end_matches('\n').to_owned();
    Hunk { old, new, heading, lines: hunk.lines().iter().map(line).collect() }
}

/// Splits a patch into one piece of text for each file, repaired for [`parse_section`].
fn sections(patch: &[u8]) -> Result<Vec<Vec<u8>>, PatchError> {
    if patch.len() > MAX_PATCH_BYTES {
        return Err(PatchError::Malformed(format!("it is larger than {} MB", MAX_PATCH_BYTES >> 20)));
    }
    let patch = as_written(patch)?;
    let mut lines = &patch.lines_with_terminator().collect::<Vec<_>>()[..];
    let mut sections: Vec<Vec<u8>> = Vec::new();
    let mut is_in_git_header = false;
    while let Some(line) = lines.split_off_first() {
        let has_names = line.starts_with(b"--- ") && lines.first().is_some_and(|next| next.starts_with(b"+++ "));
        if line.starts_with(GIT_HEADER) || (has_names && !is_in_git_header) {
            sections.push(Vec::new());
            is_in_git_header = line.starts_with(GIT_HEADER);
        }
        if line.starts_with(b"diff --cc ") || (line.starts_with(b"Binary files ") && !is_in_git_header) {
            return Err(PatchError::Malformed(format!(
                "{:?} has no change that can be applied",
                line.trim().as_bstr()
            )));
        }
        let Some(text) = sections.last_mut() else { continue };
        if has_names {
            text.extend([(*line).into(), dated_as_absent(lines.split_off_first().unwrap_or(line))].concat());
            is_in_git_header = false;
        } else if line.starts_with(b"@@ ") {
            copy_hunk(line, &mut lines, text)?;
        } else if is_in_git_header {
            text.extend_from_slice(line);
        }
    }
    if sections.is_empty() && !patch.trim().is_empty() {
        let cause = if patch.contains_str("\x1b[") { "it was saved with colours" } else { "it holds no unified diff" };
        return Err(PatchError::Malformed(cause.into()));
    }
    Ok(sections)
}

/// Undoes what editors and shells do to a saved file.
fn as_written(patch: &[u8]) -> Result<Cow<'_, [u8]>, PatchError> {
    if patch.starts_with(b"\xff\xfe") || patch.starts_with(b"\xfe\xff") {
        return Err(PatchError::Malformed(
            "it was saved as UTF-16, as PowerShell's `>` does, and must be UTF-8".into(),
        ));
    }
    let mut patch = Cow::Borrowed(patch.strip_prefix("\u{feff}".as_bytes()).unwrap_or(patch));
    // A patch of a CRLF file has carriage returns too, but never on its headers.
    let header = patch.lines_with_terminator().find(|line| line.starts_with(GIT_HEADER) || line.starts_with(b"+++ "));
    if header.is_some_and(|line| line.ends_with(b"\r\n")) {
        patch = patch.replace(b"\r\n", b"\n").into();
    }
    if !patch.ends_with(b"\n") {
        patch.to_mut().push(b'\n');
    }
    Ok(patch)
}

/// `diff -N` marks a deleted file by dating it at the epoch, in local time. A new file is known by its hunk.
fn dated_as_absent(line: &[u8]) -> Cow<'_, [u8]> {
    match line.split_once_str("\t") {
        Some((_, date)) if date.starts_with(b"1970-01-01 ") || date.starts_with(b"1969-12-31 ") => {
            [&line[..4], b"/dev/null\n"].concat().into()
        }
        _ => line.into(),
    }
}

/// Copies as many lines as the header promises, restoring blank lines of context that were trimmed away.
fn copy_hunk(header: &[u8], lines: &mut &[&[u8]], text: &mut Vec<u8>) -> Result<(), PatchError> {
    let miscounted =
        || PatchError::Malformed(format!("the hunk {:?} has the wrong number of lines", header.trim().as_bstr()));
    let length =
        |range: &[u8]| range.split_once_str(",").map_or(Some(1), |(_, length)| length.to_str().ok()?.parse().ok());
    let mut lengths = header.fields().skip(1).map(length);
    let (Some(Some(mut old)), Some(Some(mut new))): (Option<Option<usize>>, _) = (lengths.next(), lengths.next())
    else {
        return Err(miscounted());
    };
    text.extend_from_slice(header);
    let mut restored = 0;
    while old > 0 || new > 0 || lines.first().is_some_and(|line| line.starts_with(b"\\")) {
        let line = lines.split_off_first().copied().unwrap_or_else(|| {
            restored += 1;
            b"\n"
        });
        let (in_old, in_new, line): (_, _, &[u8]) = match line[0] {
            b'\n' if restored <= 3 => (1, 1, b" \n"),
            b' ' => (1, 1, line),
            b'-' => (1, 0, line),
            b'+' => (0, 1, line),
            b'\\' => (0, 0, b"\\ No newline at end of file\n"),
            _ => return Err(miscounted()),
        };
        (old, new) = usize::checked_sub(old, in_old).zip(usize::checked_sub(new, in_new)).ok_or_else(miscounted)?;
        text.extend_from_slice(line);
    }
    // Git would drop such a line without a word, and with it part of the change.
    let is_header = |line: &[u8]| line.starts_with(b"--- ") || line.trim_end() == b"--" || line.trim_end() == b"---";
    match lines.first() {
        Some(line) if b"+-".contains(&line[0]) && !is_header(line) => Err(miscounted()),
        _ => Ok(()),
    }
}
