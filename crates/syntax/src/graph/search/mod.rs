//! Search by plain words or a whole issue.
//!
//! Every file is scored from its text alone. Only the best are parsed and cut into chunks, which are scored in turn.

mod chunks;
mod mentions;
mod terms;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::View;
use super::files::{is_source, tier};
use super::text::Lines;
use crate::grammar::Grammar;
use mentions::{Identifiers, NamedFile};
use terms::{Counts, Scorer, Terms};

/// The rest of a longer query is logs or data.
const MAX_QUERY_BYTES: usize = 64 << 10;
const MIN_SHORTLIST: usize = 30;
const MAX_CHUNKS_OF_A_FILE: usize = 3;

// What each sign adds to a score, beside 1 for the best file text and 1 for the best chunk text.
const PATH_WORDS: f64 = 0.3;
const NAMED_FILE: f64 = 0.4;
const NAMED_DEFINITION: f64 = 0.4;
const NAMED_LINE: f64 = 0.1;

/// The terms in a typical function.
const MEAN_CHUNK_LENGTH: f64 = 120.0;

const PROSE: &[&str] = &["md", "rst", "txt", "adoc", "html", "tex", "ipynb", "json", "xml", "csv"];
const SECRETS: &[&str] = &["env", "pem", "key"];
const NOT_CODE: &[&str] = &["po", "pot", "mo", "svg", "lock", "map", "png", "jpg", "gif", "pdf", "gz", "zip"];

/// A function, or a stretch of a file between functions. Lines count from 1, and the range includes both ends.
#[derive(Clone, Debug, Serialize)]
pub struct Chunk {
    /// Its file, relative to the repository.
    pub path: String,
    /// Its first line, from 1.
    pub start_line: usize,
    /// Its last line.
    pub end_line: usize,
    /// The qualified name of the definition that it is, or is part of.
    pub name: Option<String>,
    /// Comparable only within one search.
    pub score: f64,
    /// For display: line endings are `\n`, and very long lines are cut.
    pub text: String,
}

/// The code that best matches some words.
#[derive(Debug, Serialize)]
pub struct SearchResults {
    /// Best first, and at most three of a file.
    pub chunks: Vec<Chunk>,
}

struct Query<'a> {
    terms: Terms,
    identifiers: Identifiers<'a>,
    named_files: FxHashMap<&'a str, NamedFile>,
}

struct Scanned<'a> {
    path: &'a str,
    text: Counts,
    path_words: Counts,
    defines: Vec<&'a [u8]>,
}

/// A chunk whose `score` so far holds only what the query names.
struct Unscored {
    chunk: Chunk,
    text_score: f64,
}

impl View<'_> {
    /// The chunks that best match some words, or a whole issue.
    pub fn search(&self, text: &str, limit: usize) -> SearchResults {
        let text = &text[..text.floor_char_boundary(MAX_QUERY_BYTES)];
        let query = Query {
            terms: Terms::of_query(text),
            identifiers: Identifiers::of_query(text),
            named_files: mentions::named_files(text, &self.paths()),
        };
        let scanned = self.scan(is_searched, |file| {
            if file.is_minified() {
                return None;
            }
            let (text, path_words) = (query.terms.count(&file.bytes), query.terms.count(file.path.as_bytes()));
            Some(Scanned { path: file.path, text, path_words, defines: query.identifiers.defined_in(file) })
        });
        let mut scorer = query.terms.scorer(scanned.iter().map(|file| &file.text));
        let mut shortlist = rank_files(&query, &scanned, &scorer);
        shortlist.truncate(MIN_SHORTLIST.max(limit));

        scorer.mean_length = MEAN_CHUNK_LENGTH;
        let by_file: Vec<_> = shortlist.par_iter().map(|(path, _)| self.best_chunks(path, &query, &scorer)).collect();
        let scale = scale_to_one(by_file.iter().flatten().map(|each| each.text_score * prior(&each.chunk.path)));
        let mut chunks = Vec::new();
        for ((path, file_score), unscored) in shortlist.iter().zip(by_file) {
            chunks.extend(unscored.into_iter().map(|Unscored { chunk, text_score }| Chunk {
                score: file_score + prior(path) * (chunk.score + text_score * scale),
                ..chunk
            }));
        }
        chunks.sort_by(|a, b| b.score.total_cmp(&a.score));
        chunks.truncate(limit);
        SearchResults { chunks }
    }

    fn best_chunks(&self, path: &str, query: &Query, scorer: &Scorer) -> Vec<Unscored> {
        let Some(file) = self.read(path) else { return Vec::new() };
        let (index, lines) = (self.index(&file), Lines::new(&file.bytes));
        let named_lines = query.named_files.get(path).map_or(&[][..], |named| &named.lines);
        let mut scored = Vec::new();
        for span in chunks::spans(&index, &lines) {
            let name = span.symbol.map(|symbol| symbol.qualified_name());
            let text = [name.as_deref().unwrap_or_default().as_bytes(), lines.bytes(span.first, span.last)].join(&b' ');
            let has_line = named_lines.iter().any(|line| (span.first..=span.last).contains(line));
            let is_named = span.symbol.map_or(0.0, |symbol| query.identifiers.weight(symbol.name.as_bytes()));
            let named = NAMED_LINE * (f64::from(u8::from(has_line)) + is_named);
            scored.push((scorer.score(&query.terms.count(&text)), named, name, span));
        }
        let scale = scale_to_one(scored.iter().map(|each| each.0));
        scored.sort_by(|a, b| (b.0 * scale + b.1).total_cmp(&(a.0 * scale + a.1)));
        let matching = scored.iter().filter(|each| each.0 + each.1 > 0.0).count();
        let best = scored.into_iter().take(matching.clamp(1, MAX_CHUNKS_OF_A_FILE));
        best.map(|(text_score, score, name, span)| {
            let text = lines.shown(span.first, span.last);
            let chunk = Chunk { path: path.to_owned(), start_line: span.first, end_line: span.last, name, score, text };
            Unscored { chunk, text_score }
        })
        .collect()
    }
}

/// The files that match at all, best first.
fn rank_files<'a>(query: &Query, files: &[Scanned<'a>], scorer: &Scorer) -> Vec<(&'a str, f64)> {
    let path_scorer = query.terms.scorer(files.iter().map(|file| &file.path_words));
    let text_scale = scale_to_one(files.iter().map(|file| scorer.score(&file.text) * prior(file.path)));
    let path_scale = scale_to_one(files.iter().map(|file| path_scorer.score(&file.path_words) * prior(file.path)));
    let mut definers: FxHashMap<&[u8], f64> = FxHashMap::default();
    for file in files {
        file.defines.iter().for_each(|name| *definers.entry(name).or_default() += 1.0);
    }
    let score = |file: &Scanned| {
        let defines: f64 = file.defines.iter().map(|name| query.identifiers.weight(name) / definers[name]).sum();
        let signs = scorer.score(&file.text) * text_scale
            + PATH_WORDS * path_scorer.score(&file.path_words) * path_scale
            + NAMED_FILE * query.named_files.get(file.path).map_or(0.0, |named| named.certainty)
            + NAMED_DEFINITION * defines.min(1.0);
        signs * prior(file.path)
    };
    let matching = files.iter().filter(|file| !file.text.is_empty() || !file.path_words.is_empty());
    let mut ranked: Vec<_> = matching.map(|file| (file.path, score(file))).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked
}

/// Dotfiles and keys are left out even when the repository does not ignore them, since results go to a model.
fn is_searched(path: &str) -> bool {
    let is_hidden = path.starts_with('.') || path.contains("/.");
    is_source(path) || !(is_hidden || has_extension(path, SECRETS) || has_extension(path, NOT_CODE))
}

/// Tests and documents repeat an issue's words, but the fix is rarely in them.
fn prior(path: &str) -> f64 {
    let in_documentation = matches!(path.split_once('/'), Some(("doc" | "docs" | "examples", _)));
    match tier(path) {
        (true, _) => 0.4,
        _ if in_documentation || has_extension(path, PROSE) || !path.contains('.') => 0.4,
        (_, borrowed) if borrowed || Grammar::of(path).is_none() => 0.7,
        _ => 1.0,
    }
}

fn has_extension(path: &str, extensions: &[&str]) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, extension)| extensions.iter().any(|each| each.eq_ignore_ascii_case(extension)))
}

/// The factor that makes the highest score 1.
fn scale_to_one(scores: impl Iterator<Item = f64>) -> f64 {
    1.0 / scores.fold(f64::EPSILON, f64::max)
}
