//! What an edit does to a file's syntax tree.

mod data;
mod digest;
pub mod identity;
mod known;
mod reparse;

use std::collections::HashMap;
use std::sync::OnceLock;

use offshoot_patch::Change;
use rayon::prelude::*;
use tree_sitter::Tree;

use crate::grammar::Grammar;
use digest::{Digest, Subtrees};

/// One file before and after a change. `None` means that it does not exist.
#[derive(Clone, Copy, Debug)]
pub struct FileEdit<'a> {
    /// Relative to the repository.
    pub path: &'a str,
    /// The original content.
    pub before: Option<&'a [u8]>,
    /// The edited content.
    pub after: Option<&'a [u8]>,
}

impl<'a> From<&'a Change> for FileEdit<'a> {
    fn from(change: &'a Change) -> Self {
        let [before, after] = [&change.before, &change.after].map(|blob| blob.as_ref().map(|blob| &blob.bytes[..]));
        FileEdit { path: &change.path, before, after }
    }
}

/// What an edit does to one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EditEffect {
    /// The edited file has syntax errors that the original did not.
    pub breaks_syntax: bool,
    /// See [`fingerprint`].
    pub fingerprint: Option<[u8; 32]>,
}

/// Whether a file is free of syntax errors. `None` if its language is unknown or it is too large to parse.
pub fn parses(path: &str, source: &[u8]) -> Option<bool> {
    Parsed::new(path, source).map(|parsed| parsed.digest.errors == 0)
}

/// A hash of the path and the edited syntax tree, less comments and layout. `None` if the tree is unchanged.
///
/// Files in other languages, and edits that add syntax errors, are compared by their bytes.
pub fn fingerprint(edit: &FileEdit) -> Option<[u8; 32]> {
    Original::new(edit).judge(edit.after).fingerprint
}

/// Judges many edits, in parallel, and returns their effects in order.
///
/// Each original is parsed once, each edit of it costs only a reparse of what changed, and one that was judged lately
/// costs no parse.
pub fn judge_edits(edits: &[FileEdit]) -> Vec<EditEffect> {
    let mut by_original: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, edit) in edits.iter().enumerate() {
        by_original.entry((edit.path, edit.before)).or_default().push(index);
    }
    let mut effects: Vec<(usize, EditEffect)> = by_original
        .into_par_iter()
        .flat_map(|(_, group)| {
            let original = Original::new(&edits[group[0]]);
            let effect = |index: usize| known::get_or_judge(&edits[index], || original.judge(edits[index].after));
            group.into_par_iter().map(|index| (index, effect(index))).collect::<Vec<_>>()
        })
        .collect();
    effects.sort_unstable_by_key(|(index, _)| *index);
    effects.into_iter().map(|(_, effect)| effect).collect()
}

struct Original<'a> {
    path: &'a str,
    bytes: Option<&'a [u8]>,
    /// A deletion, and an edit that is known, need no parse.
    parsed: OnceLock<Option<Parsed<'a>>>,
}

impl<'a> Original<'a> {
    fn new(edit: &FileEdit<'a>) -> Self {
        Self { path: edit.path, bytes: edit.before, parsed: OnceLock::new() }
    }

    fn judge(&self, after: Option<&[u8]>) -> EditEffect {
        if after == self.bytes {
            return EditEffect::default();
        }
        let Some(after) = after else { return self.changed("deleted", &[]) };
        let parsed = self.parsed.get_or_init(|| Parsed::new(self.path, self.bytes.unwrap_or_default()));
        let Some((before, digest)) = parsed.as_ref().and_then(|parsed| Some((parsed, parsed.edited(after)?))) else {
            let was_sound = || self.bytes.is_none_or(|before| data::parses(self.path, before) == Some(true));
            let breaks_syntax = data::parses(self.path, after) == Some(false) && was_sound();
            return EditEffect { breaks_syntax, ..self.changed("bytes", after) };
        };
        if digest.errors > before.digest.errors {
            // Where macros already defeat the grammar, one more error says nothing about the edit.
            let macros = matches!(before.language, Grammar::C | Grammar::Cpp) && before.digest.errors > 0;
            EditEffect { breaks_syntax: !macros, ..self.changed("bytes", after) }
        } else if self.bytes.is_some() && digest.hash == before.digest.hash {
            EditEffect::default()
        } else {
            self.changed("tree", &digest.hash)
        }
    }

    fn changed(&self, form: &str, content: &[u8]) -> EditEffect {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{}\0{form}\0", self.path).as_bytes()).update(content);
        EditEffect { breaks_syntax: false, fingerprint: Some(hasher.finalize().into()) }
    }
}

struct Parsed<'a> {
    language: Grammar,
    source: &'a [u8],
    tree: Tree,
    digest: Digest,
    subtrees: Subtrees,
}

impl<'a> Parsed<'a> {
    fn new(path: &str, source: &'a [u8]) -> Option<Self> {
        let language = Grammar::of(path)?;
        let tree = language.parse(source, None)?;
        let (digest, subtrees) = digest::digest(language, &tree, source, &Subtrees::new());
        Some(Self { language, source, tree, digest, subtrees })
    }

    fn edited(&self, after: &[u8]) -> Option<Digest> {
        let mut tree = self.language.parse(after, Some(&reparse::edited_tree(&self.tree, self.source, after)))?;
        if tree.root_node().has_error() {
            // Error recovery depends on what was reused, and a effect must not.
            tree = self.language.parse(after, None)?;
        }
        Some(digest::digest(self.language, &tree, after, &self.subtrees).0)
    }
}
