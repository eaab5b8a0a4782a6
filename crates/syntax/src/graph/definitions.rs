//! Definitions by name, near misses, and outlines.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use serde::Serialize;

use super::View;
use super::files::{File, is_source, tier};
use super::index::{Kind, Symbol};
use super::prefilter::could_define;
use super::text::{Lines, is_word_byte, name_parts, occurrences, words};
use crate::grammar::Grammar;
use crate::paths;

/// Of a docstring, these say what the function is for.
const OPENING_LINES: usize = 3;
const MAX_NEAR_MISSES: usize = 5;
const MIN_SIMILARITY: f64 = 0.7;
/// Longer text is not a mistyped name.
const MAX_NAME_BYTES: usize = 200;

/// Which definitions a lookup returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// Any kind of definition.
    Any,
    /// Classes, interfaces, other types and modules.
    Classes,
    /// Functions, methods and macros.
    Functions,
}

impl Wanted {
    fn admits(self, kind: Kind) -> bool {
        match self {
            Self::Any => kind != Kind::Impl,
            Self::Classes => matches!(kind, Kind::Class | Kind::Interface | Kind::Type | Kind::Module),
            Self::Functions => kind.is_callable(),
        }
    }
}

/// Lines count from 1, and ranges include both ends.
#[derive(Clone, Debug, Serialize)]
pub struct Definition {
    /// Its file, relative to the repository.
    pub path: String,
    /// Its own name, without its owner's.
    pub name: String,
    /// With the names around it, joined by dots in every language.
    pub qualified_name: String,
    /// What it defines.
    pub kind: Kind,
    /// Its first line, from 1.
    pub start_line: usize,
    /// Its last line.
    pub end_line: usize,
    /// The line of the name, which is after any decorators.
    pub line: usize,
    /// The text of that line.
    pub signature: String,
    /// How many definitions are around it.
    pub depth: usize,
    /// Its text. Left out of outlines, members and near misses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// What a class or module defines.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Definition>,
}

/// The definitions of a name.
#[derive(Debug, Serialize)]
pub struct Definitions {
    /// The best match first.
    pub definitions: Vec<Definition>,
    /// Whether the limit left some out.
    pub more: bool,
    /// When nothing was found: the name under another owner or of another kind, or names spelled much like it.
    pub near_misses: Vec<Definition>,
}

/// What one file defines.
#[derive(Debug, Serialize)]
pub struct Outline {
    /// Relative to the repository.
    pub path: String,
    /// In order of lines.
    pub definitions: Vec<Definition>,
}

/// Why a file has no outline.
#[derive(Debug, thiserror::Error)]
pub enum OutlineError {
    /// There is no such file.
    #[error("{0:?} is not a regular file in the repository; give a path relative to its root")]
    NotFound(String),
    /// No grammar reads it.
    #[error("{0:?} is not in a language that the code graph reads; view the file instead")]
    UnknownLanguage(String),
    /// It is too large, or not text.
    #[error("{0:?} is binary, minified, unreadable or over 4 MiB, so it has no outline; search it with grep")]
    NotSource(String),
}

impl View<'_> {
    /// Looks up a name, which may be qualified by classes, modules or directories. Source comes before tests.
    pub fn definitions(&self, name: &str, wanted: Wanted, limit: usize) -> Definitions {
        // People and models often write `class Name` or `def name`.
        let keywords = ["class ", "def ", "fn ", "func ", "function ", "struct "];
        let name = keywords.iter().find_map(|keyword| name.trim().strip_prefix(keyword)).unwrap_or(name);
        let (definitions, more) = self.exact_definitions(name, wanted, limit);
        let name = name_parts(name).pop().unwrap_or_default();
        let missed = definitions.is_empty() && !more && (1..=MAX_NAME_BYTES).contains(&name.len());
        Definitions { definitions, more, near_misses: if missed { self.near_misses(&name) } else { Vec::new() } }
    }

    /// The first `limit` definitions of exactly this name, and whether there are more.
    pub fn exact_definitions(&self, name: &str, wanted: Wanted, limit: usize) -> (Vec<Definition>, bool) {
        let mut qualifiers = name_parts(name);
        let name = qualifiers.pop().unwrap_or_default();
        let candidates = self.files_that_could_define(&name, &qualifiers);
        self.first_results(&candidates, limit, |file| {
            self.describe(file, true, |symbol| {
                symbol.name == name && wanted.admits(symbol.kind) && is_qualified_by(symbol, file.path, &qualifiers)
            })
        })
    }

    /// Some lines, with their numbers from 1, of a file that another query named. The middle of each long docstring or
    /// block comment is left out.
    pub fn code_lines(&self, path: &str, wanted: RangeInclusive<usize>) -> Vec<(usize, String)> {
        let Some(file) = self.read(path) else { return Vec::new() };
        let (index, lines) = (self.index(&file), Lines::new(&file.bytes));
        let middle = |prose: &Range<usize>| lines.number_at(prose.start) + OPENING_LINES..lines.number_at(prose.end);
        let hidden: Vec<_> = index.prose.iter().map(middle).filter(|middle| middle.len() > 1).collect();
        let text = lines.shown(*wanted.start(), *wanted.end());
        let numbered = wanted.zip(text.lines().map(String::from));
        numbered.filter(|(number, _)| !hidden.iter().any(|middle| middle.contains(number))).collect()
    }

    /// Every definition of a file, in source order.
    pub fn outline(&self, path: &str) -> Result<Outline, OutlineError> {
        let path = paths::join("", path);
        if !self.edits.get(path.as_str()).map_or_else(|| self.is_file_of_base(&path), Option::is_some) {
            return Err(OutlineError::NotFound(path));
        }
        if Grammar::of(&path).is_none() {
            return Err(OutlineError::UnknownLanguage(path));
        }
        let file =
            self.read(&path).filter(|file| !file.is_minified()).ok_or_else(|| OutlineError::NotSource(path.clone()))?;
        Ok(Outline { definitions: self.describe(&file, false, |_| true), path: path.clone() })
    }

    fn is_file_of_base(&self, path: &str) -> bool {
        let (Ok(root), Ok(file)) = (self.graph.root.canonicalize(), self.graph.root.join(path).canonicalize()) else {
            return false;
        };
        file.starts_with(root) && file.is_file()
    }

    fn files_that_could_define(&self, name: &str, qualifiers: &[String]) -> Vec<&str> {
        // The source may have spaces in it, as in `operator ==`.
        let is_operator = name.strip_prefix("operator").is_some_and(|sign| !sign.bytes().all(is_word_byte));
        let mut files = self.scan(is_source, |file| {
            let language = Grammar::of(file.path)?;
            let mentions = |word: &String| file.path.contains(word) || occurrences(&file.bytes, word).next().is_some();
            let could = occurrences(&file.bytes, name).any(|place| could_define(language, &file.bytes, place))
                || (is_operator && occurrences(&file.bytes, "operator").next().is_some());
            (could && qualifiers.iter().all(mentions)).then(|| (file.is_minified(), file.path))
        });
        files.sort_by_cached_key(|&(minified, path)| {
            (minified, tier(path), !stem(path).eq_ignore_ascii_case(name), path.split('/').count())
        });
        files.into_iter().map(|(_, path)| path).collect()
    }

    fn near_misses(&self, name: &str) -> Vec<Definition> {
        let target = folded(name.as_bytes());
        let mut by_file = self.scan_sources(|file| {
            let language = Grammar::of(file.path)?;
            let mut seen = HashSet::new();
            let similar = words(&file.bytes)
                .filter(|word| word.len() * 3 >= target.len() * 2 && word.len() <= name.len() * 2 + 4)
                .filter(|word| could_define(language, &file.bytes, word.clone()))
                .map(|word| &file.bytes[word])
                .filter(|word| seen.insert(*word))
                .map(|word| (similarity(&target, &folded(word)), word))
                .max_by(|a, b| a.0.total_cmp(&b.0))?;
            (similar.0 >= MIN_SIMILARITY).then(|| (similar.0, file.path, similar.1.to_vec()))
        });
        by_file.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| tier(a.1).cmp(&tier(b.1))));
        let confirmed = by_file.iter().take(4 * MAX_NEAR_MISSES).filter_map(|(_, path, word)| {
            let is_it = |symbol: &Symbol| symbol.name.as_bytes() == word && Wanted::Any.admits(symbol.kind);
            self.describe(&self.read(path)?, false, is_it).into_iter().next()
        });
        confirmed.take(MAX_NEAR_MISSES).collect()
    }

    fn describe(&self, file: &File, in_full: bool, wanted: impl Fn(&Symbol) -> bool) -> Vec<Definition> {
        let (index, lines, is_minified) = (self.index(file), Lines::new(&file.bytes), file.is_minified());
        let brief = |symbol: &Symbol| {
            let line = lines.number_at(symbol.name_bytes.start);
            Definition {
                path: file.path.to_owned(),
                name: symbol.name.clone(),
                qualified_name: symbol.qualified_name(),
                kind: symbol.kind,
                start_line: lines.number_at(symbol.bytes.start),
                end_line: lines.number_at(symbol.bytes.end.saturating_sub(1)),
                line,
                signature: lines.shown(line, line).trim().to_owned(),
                depth: index.outwards(symbol.parent).count(),
                body: None,
                members: Vec::new(),
            }
        };
        let chosen = index.symbols.iter().enumerate().filter(|(_, symbol)| wanted(symbol));
        let described = chosen.map(|(position, symbol)| {
            let mut definition = brief(symbol);
            if in_full {
                definition.body = Some(if is_minified {
                    Lines::new(&file.bytes[symbol.bytes.clone()]).shown(1, usize::MAX)
                } else {
                    lines.shown(definition.start_line, definition.end_line)
                });
                let inside = index.symbols[position..].iter().take_while(|inner| inner.bytes.start < symbol.bytes.end);
                definition.members = inside.filter(|inner| inner.parent == Some(position)).map(brief).collect();
            }
            definition
        });
        described.collect()
    }
}

/// Qualifiers must come in order among the directories, the file's stem and the owners. Any may be skipped, because
/// packages re-export their modules' names.
fn is_qualified_by(symbol: &Symbol, path: &str, qualifiers: &[String]) -> bool {
    let mut scopes = path.split(['/', '.']).chain(symbol.owners.iter().map(String::as_str));
    qualifiers.iter().all(|qualifier| scopes.any(|scope| scope == qualifier))
}

fn stem(path: &str) -> &str {
    std::path::Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or(path)
}

/// Makes `getValue` and `get_value` equal.
fn folded(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_lowercase().replace('_', "")
}

fn similarity(target: &str, candidate: &str) -> f64 {
    let spelling = 1.0 - strsim::osa_distance(target, candidate) as f64 / target.len().max(1) as f64;
    if target.len() > 3 && candidate.contains(target) { spelling.max(MIN_SIMILARITY) } else { spelling }
}
