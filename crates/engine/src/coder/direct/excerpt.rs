//! Chooses the code to show.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use offshoot_sandbox::Sandbox;
use offshoot_syntax::{CodeGraph, FileEdit, Kind, is_test_path, parses};

use super::encoding;
use super::outline::{Code, Item};
use super::splice::overlap;
use crate::error::Result;
use offshoot_syntax::words::has_word;

const MOST_HITS: usize = 24;
/// A hit that scores less than this share of the best is more likely to distract than to help.
const WEAKEST_SHARE: f64 = 0.5;
/// The best hit is shown whole even if it takes this many times the room.
const OVERRUN: usize = 3;

/// A file, with the lines of it that the model sees.
pub struct Shown {
    pub path: String,
    /// `None` if there is no such file yet.
    pub original: Option<Vec<u8>>,
    pub code: Code,
    /// In order, and apart from each other.
    pub excerpts: Vec<Range<usize>>,
}

impl Shown {
    pub fn new(graph: &CodeGraph, path: &str, original: Option<Vec<u8>>) -> Shown {
        let code = Code::of_file(graph, path, encoding::to_lines(original.as_deref().unwrap_or_default()));
        Shown { path: path.to_owned(), original, code, excerpts: Vec::new() }
    }

    /// `None` if the file is there but cannot be read, since it must not be taken for a new one.
    pub fn read(graph: &CodeGraph, sandbox: &mut Sandbox, path: &str) -> Result<Option<Shown>> {
        Ok(match sandbox.read(Path::new(path))? {
            Err(error) if error.kind() != ErrorKind::NotFound => None,
            read => Some(Shown::new(graph, path, read.ok())),
        })
    }

    /// What a block may be a version of: each excerpt and each definition.
    pub fn pieces(&self) -> impl Iterator<Item = String> {
        let definitions = self.code.all_items().map(|item| &item.lines);
        self.excerpts.iter().chain(definitions).map(|lines| self.code.text(lines))
    }

    fn size(&self, excerpts: &[Range<usize>]) -> usize {
        excerpts.iter().flat_map(|lines| &self.code.lines[lines.clone()]).map(|line| line.len() + 1).sum()
    }

    /// The excerpts with `hit` added: the whole of a small file, and never part of a function.
    fn including(&self, hit: &Range<usize>, room: usize) -> Vec<Range<usize>> {
        let whole = vec![Range { start: 0, end: self.code.lines.len() }];
        if self.size(&whole) <= room / 2 {
            return whole;
        }
        let functions = self.code.all_items().filter(|item| item.members.is_empty()).map(|item| &item.lines);
        let mut added = hit.start.min(whole[0].end)..hit.end.min(whole[0].end);
        for lines in functions.chain(&self.excerpts) {
            if overlap(lines, &added) {
                added = added.start.min(lines.start)..added.end.max(lines.end);
            }
        }
        let mut excerpts: Vec<_> = self.excerpts.iter().filter(|lines| !overlap(lines, &added)).cloned().collect();
        excerpts.push(added);
        excerpts.sort_by_key(|lines| lines.start);
        excerpts
    }
}

/// The code likeliest to need changing, best file first, in about `room` bytes.
pub fn choose(graph: &CodeGraph, sandbox: &mut Sandbox, query: &str, room: usize) -> Result<Vec<Shown>> {
    let mut hits = search(graph, sandbox, query)?;
    if hits.is_empty() {
        hits = any_source(sandbox)?;
    }
    let mut files: Vec<Shown> = Vec::new();
    let mut used = 0;
    for (path, lines) in hits {
        if files.iter().all(|file| file.path != path) {
            files.extend(Shown::read(graph, sandbox, &path)?);
        }
        let Some(file) = files.iter_mut().find(|file| file.path == path) else { continue };
        let excerpts = file.including(&lines, room);
        let added = file.size(&excerpts) - file.size(&file.excerpts);
        if added > 0 && used + added <= if used == 0 { OVERRUN * room } else { room } {
            file.excerpts = excerpts;
            used += added;
        }
    }
    files.retain(|file| !file.excerpts.is_empty());
    Ok(files)
}

/// The one function that the fault can be in, with its text up to its parameters: the only one that `query` names,
/// provided that it uses nothing else that is shown.
pub fn sole_suspect<'a>(files: &'a [Shown], query: &str) -> Option<(&'a Shown, &'a str)> {
    let is_shown = |file: &Shown, item: &Item| file.excerpts.iter().any(|lines| lines.contains(&item.name_line));
    let items = files.iter().flat_map(|file| file.code.all_items().map(move |item| (file, item)));
    let leaves = items.filter(|(file, item)| item.members.is_empty() && is_shown(file, item));
    let (named, others): (Vec<_>, Vec<_>) = leaves.partition(|(_, item)| has_word(query, &item.name));
    let [(file, item)] = named[..] else { return None };
    let (body, line) = (file.code.text(&item.lines), &file.code.lines[item.name_line]);
    let stands_alone = !others.iter().any(|(_, other)| has_word(&body, &other.name));
    let start = line.find(&format!("{}(", item.name)).map(|at| &line[..=at + item.name.len()])?;
    (stands_alone && matches!(item.kind, Kind::Function | Kind::Method)).then_some((file, start))
}

fn is_source(path: &str) -> bool {
    !is_test_path(path) && parses(path, b"").is_some()
}

fn search(graph: &CodeGraph, sandbox: &mut Sandbox, query: &str) -> Result<Vec<(String, Range<usize>)>> {
    let changes = sandbox.changes()?.files;
    let edits: Vec<_> = changes.iter().map(FileEdit::from).collect();
    let mut chunks = graph.view(&edits).search(query, MOST_HITS).chunks;
    chunks.retain(|chunk| !is_test_path(&chunk.path));
    // Documents share an issue's words without being at fault, so other files count only if named or alone.
    if chunks.iter().any(|chunk| is_source(&chunk.path)) {
        let is_named = |path: &str| path.rsplit('/').next().is_some_and(|name| query.contains(name));
        chunks.retain(|chunk| is_source(&chunk.path) || is_named(&chunk.path));
    }
    let weakest = chunks.first().map_or(0.0, |best| best.score * WEAKEST_SHARE);
    let strong = chunks.into_iter().filter(|chunk| chunk.score >= weakest);
    Ok(strong.map(|chunk| (chunk.path, chunk.start_line - 1..chunk.end_line)).collect())
}

/// An issue may share no word with the code. A small project can still be shown whole.
fn any_source(sandbox: &mut Sandbox) -> Result<Vec<(String, Range<usize>)>> {
    let listing = sandbox.run("git ls-files -z --cached --others --exclude-standard", Duration::from_secs(30))?.text;
    let listing = String::from_utf8_lossy(&listing);
    let sources: Vec<_> = listing.split('\0').filter(|path| is_source(path)).take(MOST_HITS + 1).collect();
    let whole = |path: &str| (path.to_owned(), 0..usize::MAX);
    Ok(if sources.len() > MOST_HITS { Vec::new() } else { sources.into_iter().map(whole).collect() })
}
