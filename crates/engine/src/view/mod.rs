//! Takes a candidate, and gives what a model that judges it is shown: its diff, and the code that bears on it.
//!
//! The reviewer, the judge and the voters all read patches through this module. It never shows who made a patch.

mod functions;
mod related;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use functions::WholeFile;
use offshoot_history::{Checks, text};
use offshoot_patch::{Change, FileDiff, Hunk, LineKind};
use offshoot_syntax::paths::{is_prose, stem_and_extension};
use offshoot_syntax::{CodeGraph, FileEdit};
use rayon::prelude::*;
pub(crate) use related::related_code;

use crate::candidate::Candidate;
use crate::footprint::PatchFacts;

/// How far from an edit its function is followed. The later ones are for patches that would not fit otherwise.
const REACHES: [usize; 3] = [100, 25, 3];
const MOST_NAMES: usize = 20;

/// A patch without its noise.
#[derive(Default)]
pub(crate) struct PatchView {
    /// The fix, and the edits to existing tests that change what they expect.
    files: Vec<FileDiff>,
    /// The rest is only named: new tests, documentation, lock files and scratch files.
    pub other_files: Vec<String>,
    /// The most bytes of its text.
    limit: usize,
}

impl PatchView {
    /// With no `graph` there is no repository, so the hunks stay as the patch has them.
    pub fn of(patch: Judged, graph: Option<&CodeGraph>, limit: usize) -> PatchView {
        let (mut view, diffs) = (PatchView::default(), diffs(patch, graph));
        for reach in REACHES {
            view = PatchView { limit, ..PatchView::default() };
            diffs(reach).into_iter().for_each(|file| view.add(file, patch));
            if view.files.iter().map(|file| file.to_string().len()).sum::<usize>() <= limit {
                break;
            }
        }
        view.other_files = some_of(&view.other_files);
        view
    }

    fn add(&mut self, mut file: FileDiff, Judged { candidate, facts, checks }: Judged) {
        let path = file.path().to_owned();
        // A follow-up often asks for the tests or documentation that are otherwise only named.
        let is_asked_for = candidate.changed_for_follow_up.iter().flatten().any(|it| *it == path);
        let is_fix = !facts.changes_code || facts.footprint.includes(&path) || is_asked_for;
        let is_edited_test = !is_fix && file.old.is_some() && !is_prose(&path);
        // A line that is only added can still disable a test, and the checks say when one has.
        if is_edited_test && checks.unexcused().next().is_none() {
            file.hunks.retain(|hunk| hunk.lines.iter().any(|line| line.kind == LineKind::Removed));
        }
        if is_lock_file(&path) || !is_fix && (!is_edited_test || file.hunks.is_empty()) {
            return self.other_files.push(path);
        }
        file.header = file.header.split_inclusive('\n').filter(|line| !line.starts_with("index ")).collect();
        file.binary = file.binary.map(|_| "Binary files differ\n".into());
        self.files.push(file);
    }

    /// The edited lines that it shows beyond what makes two patches "the same change", as in existing tests.
    pub fn lines_beyond_the_fix(&self, facts: &PatchFacts) -> Vec<&[u8]> {
        let others = self.files.iter().filter(|file| facts.changes_code && !facts.footprint.includes(file.path()));
        others.flat_map(|file| file.lines(LineKind::Removed).chain(file.lines(LineKind::Added))).collect()
    }

    /// A unified diff. Past the limit the longest files are cut, so that a generated file cannot hide the others.
    pub fn text(&self) -> String {
        let mut texts: Vec<_> = self.files.iter().map(FileDiff::to_string).collect();
        let mut by_size: Vec<_> = texts.iter_mut().collect();
        by_size.sort_by_key(|text| text.len());
        let (mut room, files) = (self.limit, by_size.len());
        for (done, text) in by_size.into_iter().enumerate() {
            let share = room / (files - done);
            room -= text.len().min(share);
            *text = text::clip(text, share).into_owned();
        }
        // Very many files pass the limit by their marks of what was cut alone.
        text::clip(texts.concat().trim_end_matches('\n'), 2 * self.limit).into_owned()
    }
}

/// A candidate, and what is known about it.
#[derive(Clone, Copy)]
pub(crate) struct Judged<'a> {
    pub candidate: &'a Candidate,
    pub facts: &'a PatchFacts,
    pub checks: &'a Checks,
}

/// Replaces each hunk that an earlier patch has too by a pointer to that patch, so that the differences stand out.
pub(crate) fn show_shared_hunks_once(views: &mut [PatchView]) {
    let mut first_seen = HashMap::new();
    for (number, view) in (1..).zip(views) {
        for file in &mut view.files {
            let path = file.path().to_owned();
            for hunk in &mut file.hunks {
                let first = *first_seen.entry((path.clone(), hunk.old.clone(), lines_of(hunk))).or_insert(number);
                if first != number {
                    hunk.heading = format!("{} [the same edit as in patch {first}]", hunk.heading).trim().to_owned();
                    hunk.lines.clear();
                }
            }
        }
    }
}

/// The first few names, each on one line, and how many more there are.
pub(crate) fn some_of(names: &[String]) -> Vec<String> {
    let more = (names.len() > MOST_NAMES).then(|| format!("and {} more", names.len() - MOST_NAMES));
    names.iter().take(MOST_NAMES).map(|name| text::headline(name, 300)).chain(more).collect()
}

fn lines_of(hunk: &Hunk) -> String {
    hunk.lines.iter().map(ToString::to_string).collect()
}

/// Compares and parses the files once, and gives their diffs at any reach.
fn diffs<'a>(patch: Judged<'a>, graph: Option<&CodeGraph>) -> impl Fn(usize) -> Vec<FileDiff> + use<'a> {
    let Judged { candidate, facts, .. } = patch;
    let files = graph.filter(|_| !candidate.changes.is_empty()).map(|graph| {
        let edits: Vec<_> = candidate.changes.iter().map(FileEdit::from).collect();
        let code = graph.view(&edits);
        candidate.changes.par_iter().map(|change| WholeFile::new(change, &code)).collect::<Vec<_>>()
    });
    move |reach| {
        let Some(files) = &files else {
            return offshoot_patch::parse(candidate.patch.as_deref().unwrap_or_default().as_bytes())
                .unwrap_or_default();
        };
        let diff = |(change, file): (&Change, &WholeFile)| {
            file.diff(if facts.footprint.includes(&change.path) { reach } else { reach.min(25) })
        };
        candidate.changes.iter().zip(files).flat_map(diff).collect()
    }
}

fn is_lock_file(path: &str) -> bool {
    let (stem, extension) = stem_and_extension(path);
    matches!(extension.as_str(), "lock" | "sum") || stem.ends_with("-lock")
}
