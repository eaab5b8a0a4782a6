//! Where a patch edits code, and which tokens it adds and removes there.

mod facts;
mod lexer;
mod parts;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use bstr::ByteSlice;
pub(crate) use facts::{PatchFacts, read_facts};
use lexer::{Style, tokens};
use offshoot_patch::{Change, FileDiff, Hunk, Line, LineKind};
use rayon::prelude::*;

use crate::candidate::Candidate;
use crate::hash::hash;

/// The [`Footprint::agreement`] at which two independent attempts count as having found the same fix.
pub const AGREEMENT: f64 = 0.5;

/// The edits of a patch's fix, less its tests, documentation and scratch files, in a form that can be compared.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// The files of the fix, in order.
    paths: Vec<String>,
    places: Vec<Place>,
    /// Sorted hashes of file, token and repeat. A token that only moves within its file is in neither.
    added: Vec<u64>,
    removed: Vec<u64>,
    pub(crate) scratch_files: usize,
}

/// A run of changed code. It lies before line `start` of the base if it removes nothing.
#[derive(Clone, Debug, Hash)]
struct Place {
    file: u64,
    start: usize,
    end: usize,
    new_code: u64,
}

/// Enough to see where the docstring or block comment around an edit opens.
const CONTEXT_LINES: usize = 60;

/// The candidate's edits to the `wanted` paths, in order of path. With no repository, they are read from its patch.
fn diffs(candidate: &Candidate, wanted: impl Fn(&str) -> bool + Sync) -> Vec<FileDiff> {
    let mut files = match &candidate.patch {
        _ if candidate.fault.is_some() => Vec::new(),
        Some(patch) if candidate.changes.is_empty() => offshoot_patch::parse(patch.as_bytes()).unwrap_or_default(),
        _ => {
            let changes = candidate.changes.par_iter().filter(|change| wanted(&change.path));
            changes.flat_map_iter(|change| FileDiff::of(change, CONTEXT_LINES)).collect()
        }
    };
    files.retain(|file| wanted(file.path()));
    files.sort_by(|a, b| a.path().cmp(b.path()));
    files
}

/// The new files of a patch that look like scratch work, and that the issue does not name.
pub fn strays(candidate: &Candidate, issue: &str) -> Vec<String> {
    if !candidate.changes.is_empty() && candidate.changes.iter().all(|change| change.before.is_some()) {
        return Vec::new();
    }
    let files = diffs(candidate, |path| parts::may_be_code(path) || parts::is_stray_test(path));
    let mut strays: Vec<_> =
        files.iter().filter(|file| file.old.is_none()).map(|file| file.path().to_owned()).collect();
    strays.retain(|path| !issue.contains(offshoot_syntax::paths::file_name(path)));
    let fix = parts::without_scratch(files);
    strays.retain(|path| fix.binary_search_by(|file| file.path().cmp(path)).is_err());
    // A module that only the patch's tests import is still product code.
    let tests = diffs(candidate, offshoot_syntax::is_test_path);
    strays.retain(|path| {
        let stem = offshoot_syntax::paths::stem_and_extension(path).0;
        let mut added = tests.iter().filter(|test| test.path() != path).flat_map(|test| test.lines(LineKind::Added));
        !added.any(|line| offshoot_syntax::words::has_word(&line.to_str_lossy(), stem))
    });
    strays
}

impl Footprint {
    /// Reads the candidate's changes or, if it has none, its patch.
    pub fn of(candidate: &Candidate) -> Footprint {
        let is_product = |path: &str| candidate.product_files.iter().any(|it| it == path);
        let files = diffs(candidate, |path| parts::may_be_code(path) || is_product(path));
        let is_stray_test = |change: &&Change| change.before.is_none() && parts::is_stray_test(&change.path);
        let before = files.len() + candidate.changes.iter().filter(is_stray_test).count();
        let fix = parts::without_scratch(files);
        let mut footprint = Footprint { scratch_files: before - fix.len(), ..Footprint::default() };
        fix.iter().for_each(|file| footprint.add_file(file));
        footprint.added.sort_unstable();
        footprint.removed.sort_unstable();
        footprint
    }

    /// From 0 to 1: the geometric mean of the shares of places, added tokens and removed tokens that each of two
    /// patches has of the other's. Patches that put different code on the same line do not agree.
    pub fn agreement(&self, other: &Footprint) -> f64 {
        let shares: Vec<f64> = self.shares_of(other).into_iter().chain(other.shares_of(self)).flatten().collect();
        if shares.is_empty() { 0.0 } else { shares.iter().product::<f64>().powf(1.0 / shares.len() as f64) }
    }

    /// How much this patch has of the other's places, added tokens and removed tokens. Doing more costs nothing.
    pub(crate) fn coverage(&self, other: &Footprint) -> [f64; 3] {
        self.shares_of(other).map(|share| share.unwrap_or(1.0))
    }

    /// The shares of the other's places, added tokens and removed tokens, where it has any, that this one has too.
    fn shares_of(&self, other: &Footprint) -> [Option<f64>; 3] {
        let is_touched = |theirs: &&Place| {
            let first = self.places.partition_point(|ours| (ours.file, ours.end) < (theirs.file, theirs.start));
            self.places.get(first).is_some_and(|ours| ours.file == theirs.file && ours.start <= theirs.end)
        };
        let common =
            |ours: &[u64], theirs: &[u64]| theirs.iter().filter(|token| ours.binary_search(token).is_ok()).count();
        let share = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        [
            share(other.places.iter().filter(is_touched).count(), other.places.len()),
            share(common(&self.added, &other.added), other.added.len()),
            share(common(&self.removed, &other.removed), other.removed.len()),
        ]
    }

    /// The candidate's changes less its tests, documentation and scratch files.
    pub(crate) fn changes<'a>(&self, candidate: &'a Candidate) -> impl Iterator<Item = &'a Change> {
        candidate.changes.iter().filter(|change| self.includes(&change.path))
    }

    pub(crate) fn includes(&self, path: &str) -> bool {
        self.paths.binary_search_by(|ours| ours.as_str().cmp(path)).is_ok()
    }

    /// Equal for the same tokens in the same places, and `None` if no code changes.
    pub(crate) fn digest(&self) -> Option<u64> {
        (!self.places.is_empty()).then(|| hash(&self.places))
    }

    fn add_file(&mut self, file: &FileDiff) {
        let (id, style) = (hash(file.path()), Style::of(file.path()));
        let mut balance: HashMap<u64, i64> = HashMap::new();
        let mut places = Vec::new();
        for block in file.hunks.iter().flat_map(|hunk| blocks(hunk, style)) {
            block.new.tokens.iter().for_each(|token| *balance.entry(*token).or_default() += 1);
            block.old.tokens.iter().for_each(|token| *balance.entry(*token).or_default() -= 1);
            places.push(Place { file: id, start: block.start, end: block.end, new_code: hash(&block.new) });
        }
        if let Some(binary) = &file.binary {
            places.push(Place { file: id, start: 1, end: 1, new_code: hash(binary) });
            balance.insert(hash(binary), 1);
        }
        let at = self.places.partition_point(|place| place.file < id);
        self.places.splice(at..at, places);
        for (token, net) in balance {
            let side = if net > 0 { &mut self.added } else { &mut self.removed };
            side.extend((0..net.abs()).map(|repeat| hash((id, token, repeat))));
        }
        self.paths.push(file.path().to_owned());
    }
}

/// The code that one run of changed lines takes out and puts in.
#[derive(Default)]
struct Block {
    start: usize,
    end: usize,
    old: Code,
    new: Code,
}

#[derive(Default, PartialEq, Hash)]
struct Code {
    tokens: Vec<u64>,
    /// For each line that opens a statement, where indentation carries meaning.
    indents: Vec<usize>,
    open_brackets: i64,
}

impl Code {
    fn push(&mut self, line: &[u8], style: Style) {
        if style == Style::Hash && self.open_brackets <= 0 {
            self.indents.push(line.len() - line.trim_ascii_start().len());
        }
        for token in tokens(line) {
            self.open_brackets += i64::from(b"([{".contains(&token[0])) - i64::from(b")]}".contains(&token[0]));
            self.tokens.push(hash(token));
        }
    }
}

/// The hunk's runs of changed lines, less those that change only comments or layout.
fn blocks(hunk: &Hunk, style: Style) -> Vec<Block> {
    let [before, after] = [LineKind::Added, LineKind::Removed].map(|other_side| {
        style.blank_comments(&bstr::join("\n", hunk.lines_without(other_side).into_iter().map(<[u8]>::trim_ascii_end)))
    });
    let (mut before, mut after) = (before.lines(), after.lines());
    let mut number = hunk.old.start.saturating_add(1);
    let mut blocks = Vec::new();
    for run in hunk.lines.chunk_by(|a, b| (a.kind == LineKind::Context) == (b.kind == LineKind::Context)) {
        let mut block = Block { start: number, end: number, ..Block::default() };
        for Line { kind: tag, .. } in run {
            let has_code = |line: &&[u8]| *tag != LineKind::Context && !line.trim_ascii().is_empty();
            if *tag != LineKind::Removed
                && let Some(line) = after.next().filter(has_code)
            {
                block.new.push(line, style);
            }
            if *tag == LineKind::Added {
                continue;
            }
            number = number.saturating_add(1);
            if let Some(line) = before.next().filter(has_code) {
                block.start = if block.old.tokens.is_empty() { number - 1 } else { block.start };
                block.end = number;
                block.old.push(line, style);
            }
        }
        if block.old != block.new {
            blocks.push(block);
        }
    }
    blocks
}
