//! From a reply to the new contents of files, all or nothing.

use std::collections::BTreeMap;

use offshoot_syntax::{CodeGraph, FileEdit, judge_edits};
use serde::Serialize;

use super::encoding;
use super::excerpt::Shown;
use super::outline::Code;
use super::reply::Block;
use super::splice::splice;
use crate::error::Result;

/// Why a reply was not used. The prompt template puts each into words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rejection {
    /// It has no code, or none that is a version of what was shown.
    Unplaced,
    Unchanged,
    Syntax,
    Encoding,
    CutOff,
    Unwritable,
}

/// The files that `blocks` change, by path.
pub fn rewrite<'a>(
    graph: &CodeGraph,
    files: &'a [Shown],
    blocks: &[Block],
) -> Result<BTreeMap<&'a str, Vec<u8>>, Rejection> {
    let mut drafts = BTreeMap::<usize, Code>::new();
    // A block that fits nowhere may be an example or a log. It matters only if nothing else was usable.
    let mut worst = Rejection::Unplaced;
    for block in blocks {
        match place(graph, files, &drafts, block) {
            Ok((index, lines)) => drop(drafts.insert(index, Code::of_file(graph, &files[index].path, lines))),
            Err(rejection) => worst = worst.max(rejection),
        }
    }
    let mut contents = BTreeMap::new();
    for (index, draft) in drafts {
        let (path, before) = (files[index].path.as_str(), files[index].original.as_deref());
        let after = encoding::to_bytes(&draft.lines, before.unwrap_or_default()).ok_or(Rejection::Encoding)?;
        let effect = judge_edits(&[FileEdit { path, before, after: Some(&after) }])[0];
        match effect.fingerprint {
            _ if effect.breaks_syntax => return Err(Rejection::Syntax),
            Some(_) => drop(contents.insert(path, after)),
            None => worst = worst.max(Rejection::Unchanged),
        }
    }
    let changes_a_file = files.iter().any(|file| file.original.is_some() && contents.contains_key(&*file.path));
    if changes_a_file { Ok(contents) } else { Err(worst) }
}

/// Which file the block is for, and that file's lines with it.
fn place(
    graph: &CodeGraph,
    files: &[Shown],
    drafts: &BTreeMap<usize, Code>,
    block: &Block,
) -> Result<(usize, Vec<String>), Rejection> {
    let is_named = |file: &Shown| block.path.is_some_and(|path| is_name_of(path, &file.path));
    let any_named = files.iter().any(is_named);
    let is_eligible = |file: &Shown| if any_named { is_named(file) } else { !file.excerpts.is_empty() };
    let text = block.lines.join("\n");
    let mut worst = Rejection::Unplaced;
    let mut placings = Vec::new();
    for (index, file) in files.iter().enumerate().filter(|(_, file)| is_eligible(file)) {
        // Replies quote the faulty code, before or after the fix.
        if file.pieces().any(|piece| piece.trim() == text.trim()) {
            return Err(Rejection::Unchanged);
        }
        let Some(new) = Code::of_fragment(graph, &file.path, &block.lines) else {
            worst = Rejection::Syntax;
            continue;
        };
        let current = drafts.get(&index).unwrap_or(&file.code);
        let lines = if file.original.is_some() { splice(current, &new, &file.excerpts) } else { Some(new.lines) };
        placings.extend(lines.map(|lines| (index, lines)));
    }
    // Where several files define the name, it is the one that the block resembles.
    let likeness =
        |index: usize| files[index].pieces().map(|piece| strsim::sorensen_dice(&text, &piece)).fold(0.0, f64::max);
    placings.into_iter().min_by(|a, b| likeness(b.0).total_cmp(&likeness(a.0))).ok_or(worst)
}

/// Models shorten paths to their last parts.
pub fn is_name_of(name: &str, path: &str) -> bool {
    std::path::Path::new(path).ends_with(name)
}
