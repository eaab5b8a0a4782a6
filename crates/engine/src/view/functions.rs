//! Takes a change to one file, and gives its diff with each edit inside its whole function.

use std::ops::RangeInclusive;

use offshoot_patch::{Change, FileDiff, Hunk, Line, LineKind};
use offshoot_syntax::{Definition, View};

/// The lines shown on each side of an edit that is in no function.
const MARGIN: usize = 6;

/// A change with all of its file around it.
pub(super) struct WholeFile {
    /// Each diff, and apart from it its hunks.
    diffs: Vec<(FileDiff, Vec<Hunk>)>,
    outline: Outline,
}

impl WholeFile {
    /// `code` is the repository after the change.
    pub fn new(change: &Change, code: &View) -> WholeFile {
        let outline = Outline::of(code, &change.path);
        let apart = |file: FileDiff| (FileDiff { hunks: Vec::new(), ..file }, file.hunks);
        WholeFile { diffs: FileDiff::of(change, usize::MAX).into_iter().map(apart).collect(), outline }
    }

    /// An edit brings its function with it, but no line that is further than `reach` from it.
    pub fn diff(&self, reach: usize) -> Vec<FileDiff> {
        let cut = |(file, hunks): &(FileDiff, Vec<Hunk>)| FileDiff {
            hunks: hunks.iter().flat_map(|whole| split(whole, &self.outline, reach)).collect(),
            ..file.clone()
        };
        self.diffs.iter().map(cut).collect()
    }
}

/// A file's definitions by line. A generated file may have as many of them as it has edited lines.
pub(super) struct Outline {
    definitions: Vec<Definition>,
    /// For each line, the positions of the definitions around it.
    around: Vec<Vec<usize>>,
}

impl Outline {
    /// It is empty for a file that cannot be parsed.
    pub fn of(code: &View, path: &str) -> Outline {
        let definitions = code.outline(path).map(|outline| outline.definitions).unwrap_or_default();
        let mut around = vec![Vec::new(); definitions.iter().map(|it| it.end_line + 1).max().unwrap_or(0)];
        for (position, definition) in definitions.iter().enumerate() {
            span(definition).for_each(|line| around[line].push(position));
        }
        Outline { definitions, around }
    }

    /// Outermost first.
    fn around(&self, line: usize) -> impl Iterator<Item = &Definition> {
        self.around.get(line).into_iter().flatten().map(|&position| &self.definitions[position])
    }

    /// The outermost function that holds this line, so that an edit in a closure is seen with the code that calls it.
    pub fn function_at(&self, line: usize) -> Option<&Definition> {
        self.around(line).find(|definition| definition.kind.is_callable())
    }
}

/// Each line of a hunk with its number in the new file. A removed line has the number of the line before it.
pub(super) fn numbered(hunk: &Hunk) -> impl Iterator<Item = (usize, &Line)> {
    hunk.lines.iter().scan(hunk.new.start, |number, line| {
        *number += usize::from(line.kind != LineKind::Removed);
        Some((*number, line))
    })
}

fn span(definition: &Definition) -> RangeInclusive<usize> {
    definition.start_line..=definition.end_line
}

/// Cuts a hunk that covers its whole file into the parts worth showing.
fn split(whole: &Hunk, outline: &Outline, reach: usize) -> Vec<Hunk> {
    let lines: Vec<_> = numbered(whole).collect();
    let mut is_shown = vec![false; whole.new.end + 1];
    for &(number, _) in lines.iter().filter(|(_, line)| line.kind != LineKind::Context) {
        let around = outline.function_at(number).map_or(number.saturating_sub(MARGIN)..=number + MARGIN, span);
        let first = number.saturating_sub(reach).max(*around.start());
        let last = (number + reach).min(*around.end()).min(whole.new.end);
        is_shown[first..=last].fill(true);
    }
    let (mut old, mut new, mut hunks) = (0, 0, Vec::new());
    for run in lines.chunk_by(|a, b| is_shown[a.0] == is_shown[b.0]) {
        let without = |kind| run.iter().filter(|(_, line)| line.kind != kind).count();
        let (old_lines, new_lines) = (old..old + without(LineKind::Added), new..new + without(LineKind::Removed));
        (old, new) = (old_lines.end, new_lines.end);
        if let Some(&(edited, _)) = run.iter().find(|(_, line)| line.kind != LineKind::Context) {
            let lines = run.iter().map(|(_, line)| (*line).clone()).collect();
            hunks.push(Hunk { old: old_lines, new: new_lines, heading: heading(outline, edited), lines });
        }
    }
    hunks
}

/// The first lines of the definitions around a line, outermost first, as in `class Cart: def total(self):`.
fn heading(outline: &Outline, line: usize) -> String {
    let around = outline.around(line).take(3);
    around.map(|definition| definition.signature.chars().take(100).collect()).collect::<Vec<String>>().join(" ")
}
