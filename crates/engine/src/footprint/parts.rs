//! Which of a patch's files are the fix, as opposed to its tests, documentation and leftovers.

use std::collections::HashSet;

use super::lexer::tokens;
use offshoot_patch::{FileDiff, LineKind};

const PROSE: &[&str] = &["md", "rst", "adoc", "markdown"];
const PROSE_DIRECTORIES: &[&str] = &["doc", "docs", "changelog", "changes", "newsfragments"];
const PROSE_NAMES: &[&str] = &["authors", "changelog", "changes", "contributors", "history", "news", "readme"];
const LEFTOVERS: &[&str] = &["bak", "backup", "orig", "rej", "patch", "diff", "log", "out", "tmp", "pyc", "swp"];
const SCRATCH_WORDS: &[&str] = &["debug", "repro", "reproduce", "reproduction", "scratch", "test", "tmp", "verify"];
/// In these languages a file is part of the build without being named by another.
const BUILT_BY_DIRECTORY: &[&str] = &["go", "java", "kt", "scala", "cs", "swift", "c", "cc", "cpp"];

/// Whether a file of this path can be part of a fix to the code.
pub(super) fn may_be_code(path: &str) -> bool {
    !offshoot_syntax::is_test_path(path) && !is_prose(path)
}

/// A new test file at the top of a repository is most often a script that its author forgot to delete.
pub(super) fn is_stray_test(path: &str) -> bool {
    !path.contains('/') && path.ends_with(".py") && offshoot_syntax::is_test_path(path)
}

/// Drops the new files that the fix does not need: those that no other added line names, and that look like scratch.
pub(super) fn without_scratch(files: Vec<FileDiff>) -> Vec<FileDiff> {
    let edits_existing_code = files.iter().any(|file| file.old.is_some());
    let (mut doubtful, mut fix): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.old.is_none() && looks_like_scratch(file.path(), edits_existing_code));
    doubtful.retain(|file| !LEFTOVERS.contains(&name(file.path()).1.as_str()));
    let mut read = 0;
    while !doubtful.is_empty() && read < fix.len() {
        let words: HashSet<&[u8]> =
            fix[read..].iter().flat_map(|file| file.lines(LineKind::Added)).flat_map(tokens).collect();
        let is_named = |file: &mut FileDiff| tokens(name(file.path()).0.as_bytes()).all(|word| words.contains(word));
        let named: Vec<_> = doubtful.extract_if(.., is_named).collect();
        read = fix.len();
        fix.extend(named);
    }
    fix.sort_by(|a, b| a.path().cmp(b.path()));
    fix
}

fn looks_like_scratch(path: &str, patch_edits_existing_code: bool) -> bool {
    let extension = name(path).1;
    let lower = path.to_ascii_lowercase();
    let stray = patch_edits_existing_code && !path.contains('/') && !BUILT_BY_DIRECTORY.contains(&extension.as_str());
    stray
        || LEFTOVERS.contains(&extension.as_str())
        || lower.split(|letter: char| !letter.is_alphabetic()).any(|word| SCRATCH_WORDS.contains(&word))
}

fn is_prose(path: &str) -> bool {
    let (stem, extension) = name(path);
    let top = path.split_once('/').map(|(top, _)| top.to_ascii_lowercase()).unwrap_or_default();
    let is_plain = matches!(extension.as_str(), "" | "txt");
    PROSE.contains(&extension.as_str())
        || is_plain
            && (PROSE_DIRECTORIES.contains(&top.as_str()) || PROSE_NAMES.contains(&stem.to_lowercase().as_str()))
}

/// A file's stem, and its extension in lower case.
pub(super) fn name(path: &str) -> (&str, String) {
    let file = path.rsplit('/').next().unwrap_or(path);
    let (stem, extension) = file.rsplit_once('.').unwrap_or((file, ""));
    (stem, extension.to_ascii_lowercase())
}
