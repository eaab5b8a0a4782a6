//! Takes the paths that a sandbox touched, and gives the difference between its repository and the base.

mod needed;
mod scratch;
mod tracker;

use bstr::ByteSlice;
use offshoot_patch::Change;

pub(crate) use tracker::{Baseline, Tracker};

use crate::{file_kind, names};

/// What an attempt has done to the repository.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    /// Sorted by path.
    pub files: Vec<Change>,
    /// New files that are backups, captured output or throwaway scripts. They are not in `files`.
    pub scratch: Vec<Change>,
    /// Every path that was written and is not in `files`, but for ignored build products: scratch, ignored files, other
    /// build products and oversized files. A whole directory is one entry that ends in `/`.
    pub left_out: Vec<String>,
}

fn is_with_tests(path: &str) -> bool {
    const DIRECTORIES: &str = "test tests testdata fixtures __fixtures__ spec __tests__ examples docs";
    names::parents(path).any(|it| file_kind::is_among(names::file_name(it), DIRECTORIES))
}

/// Whether `word` is in `text`, and not just as part of a longer name.
fn has_word(text: &[u8], word: &str) -> bool {
    let is_part = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    !word.is_empty()
        && text.find_iter(word).any(|at| !is_part(text[..at].last()) && !is_part(text.get(at + word.len())))
}
