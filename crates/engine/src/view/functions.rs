//! Takes a change to one file, and gives its diff with each edit inside its whole function.

use std::ops::RangeInclusive;

use offshoot_patch::{Change, FileDiff, Hunk, Line, LineKind};
use offshoot_syntax::Definition;

/// The lines shown on each side of an edit that is in no function.
const MARGIN: usize = 6;

/// The diff of `change`. An edit brings its function with it, but no line that is further than `reach` from it.
///
/// `outline` lists the definitions of the file as it is after the change.
pub(super) fn diff(change: &Change, outline: &[Definition], reach: usize) -> Vec<FileDiff> {
    let mut files = FileDiff::of(change, usize::MAX);
    for file in &mut files {
        file.hunks = file.hunks.iter().flat_map(|whole| split(whole, outline, reach)).collect();
    }
    files
}

/// The outermost function that holds this line, so that an edit in a closure is seen with the code that calls it.
pub(super) fn function_at(outline: &[Definition], line: usize) -> Option<&Definition> {
    outline.iter().find(|definition| definition.kind.is_callable() && span(definition).contains(&line))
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
fn split(whole: &Hunk, outline: &[Definition], reach: usize) -> Vec<Hunk> {
    let lines: Vec<_> = numbered(whole).collect();
    let mut is_shown = vec![false; whole.new.end + 1];
    for &(number, _) in lines.iter().filter(|(_, line)| line.kind != LineKind::Context) {
        let around = function_at(outline, number).map_or(number.saturating_sub(MARGIN)..=number + MARGIN, span);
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
fn heading(outline: &[Definition], line: usize) -> String {
    let around = outline.iter().filter(|definition| span(definition).contains(&line)).take(3);
    around.map(|definition| definition.signature.chars().take(100).collect()).collect::<Vec<String>>().join(" ")
}
