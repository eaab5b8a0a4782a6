//! Which of a patch's files are the fix, as opposed to its tests, documentation and leftovers.

use offshoot_syntax::Family;
use offshoot_syntax::paths::{is_prose, stem_and_extension};
use std::collections::HashSet;

use super::lexer::tokens;
use offshoot_patch::{FileDiff, LineKind};

const LEFTOVERS: &[&str] = &["bak", "backup", "orig", "rej", "patch", "diff", "log", "out", "tmp", "pyc", "swp"];
const SCRATCH_WORDS: &[&str] = &["debug", "repro", "reproduce", "reproduction", "scratch", "test", "tmp", "verify"];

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
    doubtful.retain(|file| !LEFTOVERS.contains(&stem_and_extension(file.path()).1.as_str()));
    let mut read = 0;
    while !doubtful.is_empty() && read < fix.len() {
        let words: HashSet<&[u8]> =
            fix[read..].iter().flat_map(|file| file.lines(LineKind::Added)).flat_map(tokens).collect();
        let is_named =
            |file: &mut FileDiff| tokens(stem_and_extension(file.path()).0.as_bytes()).all(|word| words.contains(word));
        let named: Vec<_> = doubtful.extract_if(.., is_named).collect();
        read = fix.len();
        fix.extend(named);
    }
    fix.sort_by(|a, b| a.path().cmp(b.path()));
    fix
}

fn looks_like_scratch(path: &str, patch_edits_existing_code: bool) -> bool {
    let extension = stem_and_extension(path).1;
    let lower = path.to_ascii_lowercase();
    // In these languages a file is part of the build without being named by another.
    let is_built_unnamed = Family::of(path).is_some_and(|family| family.is_compiled() && family != Family::Rust);
    let stray = patch_edits_existing_code && !path.contains('/') && !is_built_unnamed;
    stray
        || LEFTOVERS.contains(&extension.as_str())
        || lower.split(|letter: char| !letter.is_alphabetic()).any(|word| SCRATCH_WORDS.contains(&word))
}
