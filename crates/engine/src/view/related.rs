//! Takes patches, and gives the code outside them that decides whether they are right, as the code graph finds it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use offshoot_history::text;
use offshoot_patch::{FileDiff, LineKind};
use offshoot_syntax::words::identifiers;
use offshoot_syntax::{CodeGraph, Definition, FileEdit, Kind, Role, View, Wanted, is_test_path};

use super::PatchView;
use super::functions::{Outline, numbered};
use crate::candidate::Candidate;
use crate::error::Result;
use crate::services::ReadingServices;

const MOST_BYTES: usize = 7_000;
const MOST_FUNCTIONS: usize = 4;
const MOST_USED_NAMES: usize = 10;
const MOST_CALLERS: usize = 4;
/// A name with more definitions or callers than these is too common for a match by name to mean anything.
const MOST_NAMESAKES: usize = 3;
const MOST_CALLS: usize = 25;
const LINES_AROUND_A_CALL: usize = 5;
const LONGEST_EXCERPT: usize = 60;
const PLACES_FOR_THE_ISSUE: usize = 3;

/// Some lines of a file, and why they are shown.
struct Excerpt {
    why: String,
    path: String,
    lines: RangeInclusive<usize>,
}

/// A name that an edited line calls.
struct Call<'a> {
    name: String,
    path: &'a str,
    /// It comes after an object or a module.
    is_qualified: bool,
}

/// Excerpts from the repository with the patch applied, if there is one. Nothing that `view` shows is repeated.
pub(crate) fn related_code(services: ReadingServices, candidate: &Candidate, view: &PatchView) -> Result<String> {
    let Some(graph) = services.graph else { return Ok(String::new()) };
    let edits: Vec<_> = candidate.changes.iter().map(FileEdit::from).collect();
    let whole = graph.view(&edits);
    let fix: Vec<_> = view.files.iter().filter(|file| !is_test_path(file.path())).collect();
    let changed: Vec<_> = fix.iter().flat_map(|file| changed_functions(&whole, file)).take(MOST_FUNCTIONS).collect();
    let calls = calls_in(&fix);
    let names = changed.iter().map(|function| function.name.as_str()).chain(calls.iter().map(|call| &*call.name));
    let code = whole.narrowed_to(&names.collect::<Vec<_>>());
    let places = services.models.memos.get_or_compute("places", || Ok(places_for(graph, &services.settings.issue)))?;
    let kinds = [
        calls.iter().flat_map(|call| definition_of(&code, call)).collect(),
        changed.iter().flat_map(|function| callers(&code, function)).collect(),
        places.iter().flat_map(|(path, name)| place(&code, path, name)).collect(),
        changed.iter().flat_map(|function| namesakes(&code, function)).collect::<Vec<_>>(),
    ];
    let hunks = view.files.iter().flat_map(|file| file.hunks.iter().map(move |hunk| (file.path(), &hunk.new)));
    let mut shown: Vec<_> = hunks.map(|(path, lines)| (path, lines.start + 1..=lines.end)).collect();
    let mut related = String::new();
    // The kinds take turns, so that each gets some of the room.
    let longest = kinds.iter().map(Vec::len).max().unwrap_or_default();
    for excerpt in (0..longest).flat_map(|rank| kinds.iter().filter_map(move |kind| kind.get(rank))) {
        let middle = excerpt.lines.start().midpoint(*excerpt.lines.end());
        if shown.iter().any(|(path, lines)| *path == excerpt.path && lines.contains(&middle)) {
            continue;
        }
        let text = excerpt.text(&code);
        if related.len() + text.len() <= MOST_BYTES {
            related.push_str(&text);
            shown.push((&excerpt.path, excerpt.lines.clone()));
        }
    }
    Ok(related.trim_end().to_owned())
}

impl Excerpt {
    fn of(definition: &Definition, why: String) -> Excerpt {
        Excerpt { why, path: definition.path.clone(), lines: definition.start_line..=definition.end_line }
    }

    /// Every line is numbered, so none can pass for a part of the request.
    fn text(&self, code: &View) -> String {
        let all = code.code_lines(&self.path, self.lines.clone());
        let lines: String =
            all.iter().take(LONGEST_EXCERPT).map(|(number, line)| format!("{number} {line}\n")).collect();
        let more = all.len().saturating_sub(LONGEST_EXCERPT);
        let rest = if more > 0 { format!("[{more} more lines]\n") } else { String::new() };
        format!("{}\n{lines}{rest}\n", text::headline(&format!("{}, {}:", self.path, self.why), 300))
    }
}

fn changed_functions(code: &View, file: &FileDiff) -> Vec<Definition> {
    let outline = Outline::of(code, file.path());
    let edited = file.hunks.iter().flat_map(numbered).filter(|(_, line)| line.kind != LineKind::Context);
    let mut functions: Vec<_> = edited.filter_map(|(number, _)| outline.function_at(number)).collect();
    functions.dedup_by_key(|function| function.line);
    functions.into_iter().cloned().collect()
}

/// The names that the added lines call, and then those that the removed lines did.
fn calls_in<'a>(fix: &[&'a FileDiff]) -> Vec<Call<'a>> {
    let of_kind = |kind| fix.iter().flat_map(move |file| file.lines(kind).map(|line| (file.path(), line)));
    let (mut seen, mut calls) = (BTreeSet::new(), Vec::new());
    for (path, line) in of_kind(LineKind::Added).chain(of_kind(LineKind::Removed)) {
        let line = String::from_utf8_lossy(line);
        for name in identifiers(&line).filter(|name| name.len() > 3 && line.contains(&format!("{name}("))) {
            let is_qualified = ['.', ':', '>'].iter().any(|mark| line.contains(&format!("{mark}{name}(")));
            calls.extend(seen.insert(name.to_owned()).then(|| Call { name: name.to_owned(), path, is_qualified }));
            if calls.len() == MOST_USED_NAMES {
                return calls;
            }
        }
    }
    calls
}

/// The one definition that the call must mean: the only one in its file, or else the only one at all.
fn definition_of(code: &View, call: &Call) -> Option<Excerpt> {
    let mut found = code.outline(call.path).map(|outline| outline.definitions).unwrap_or_default();
    found.retain(|definition| definition.name == call.name);
    if found.is_empty() {
        found = code.exact_definitions(&call.name, Wanted::Any, 2).0;
        // A bare name that matches only a method elsewhere is one of the language's own functions.
        found.retain(|it| call.is_qualified || it.kind != Kind::Method);
    }
    let [definition] = &found[..] else { return None };
    Some(Excerpt::of(definition, format!("the definition of {}", definition.qualified_name)))
}

fn callers(code: &View, function: &Definition) -> Vec<Excerpt> {
    let mut calls = code.references(&function.qualified_name, Some(Role::Call), MOST_CALLS).references;
    if calls.len() == MOST_CALLS {
        calls.retain(|call| call.path == function.path);
    }
    calls.sort_by_key(|call| call.path != function.path);
    let excerpts = calls.into_iter().take(MOST_CALLERS).map(|call| Excerpt {
        why: format!("a call of {} in {}", function.name, call.within.as_deref().unwrap_or("the file")),
        lines: call.line.saturating_sub(LINES_AROUND_A_CALL).max(1)..=call.line + LINES_AROUND_A_CALL,
        path: call.path,
    });
    excerpts.collect()
}

/// Overrides and twins of a changed function, which often have the same fault.
fn namesakes(code: &View, function: &Definition) -> Vec<Excerpt> {
    let (found, more) = code.exact_definitions(&function.name, Wanted::Functions, MOST_NAMESAKES + 1);
    let others = found.iter().filter(|_| !more);
    others.map(|other| Excerpt::of(other, format!("{}, named like a changed function", other.qualified_name))).collect()
}

/// The paths and names of the definitions that best match the issue's words. A patch in the wrong place looks right
/// until the right place is seen.
fn places_for(graph: &CodeGraph, issue: &str) -> Vec<(String, String)> {
    let chunks = graph.view(&[]).search(issue, 2 * PLACES_FOR_THE_ISSUE).chunks.into_iter();
    let source = chunks.filter(|chunk| !is_test_path(&chunk.path));
    source.filter_map(|chunk| Some((chunk.path, chunk.name?))).take(PLACES_FOR_THE_ISSUE).collect()
}

fn place(code: &View, path: &str, name: &str) -> Option<Excerpt> {
    let found = code.outline(path).ok()?.definitions.into_iter().find(|it| it.qualified_name == name)?;
    Some(Excerpt::of(&found, format!("{name}, found by the issue's words")))
}
