//! The files, traceback frames and identifiers that a query names outright.

use regex::regex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::grammar::Grammar;
use crate::graph::files::File;
use crate::graph::prefilter::could_define;
use crate::graph::text::words;

/// Files that stand for their directory.
const PACKAGE_STEMS: &[&str] = &["__init__", "mod", "index"];

#[derive(Default)]
pub(super) struct NamedFile {
    /// From 0 to 1. A name that fits several files is shared among them.
    pub certainty: f64,
    pub lines: Vec<usize>,
}

pub(super) fn named_files<'a>(query: &str, paths: &[&'a str]) -> FxHashMap<&'a str, NamedFile> {
    let mut by_stem: FxHashMap<&str, Vec<(&str, Vec<&str>)>> = FxHashMap::default();
    for path in paths {
        let module = module_of(path);
        by_stem.entry(module.last().copied().unwrap_or_default()).or_default().push((path, module));
    }
    let mut named: FxHashMap<&str, NamedFile> = FxHashMap::default();
    // A path or a dotted name, and the line number after it as tracebacks, compilers and links write one.
    let places = regex!(r#"([A-Za-z0-9_-]+(?:(?:[./\\]|::)[A-Za-z0-9_-]+)+)(?:(?:", line |:|#L|\()([0-9]{1,7}))?"#);
    for place in places.captures_iter(query) {
        let parts: Vec<&str> = place[1].split(['.', '/', '\\', ':']).filter(|part| !part.is_empty()).collect();
        let mut fits = Vec::new();
        for (end, stem) in parts.iter().enumerate() {
            for (path, module) in by_stem.get(stem).into_iter().flatten() {
                let shared = module.iter().rev().zip(parts[..=end].iter().rev()).take_while(|(a, b)| a == b).count();
                let has_extension = parts.get(end + 1).is_some_and(|next| path.rsplit('.').next() == Some(next));
                fits.push((shared + usize::from(has_extension), *path));
            }
        }
        // One part alone, as in `models.Model`, is too often a variable.
        let best = fits.iter().map(|fit| fit.0).max().unwrap_or_default().max(2);
        fits.retain(|fit| fit.0 == best);
        for (_, path) in &fits {
            let file = named.entry(path).or_default();
            file.certainty = file.certainty.max(1.0 / fits.len() as f64);
            file.lines.extend(place.get(2).and_then(|line| line.as_str().parse::<usize>().ok()));
        }
    }
    named
}

fn module_of(path: &str) -> Vec<&str> {
    let mut parts: Vec<&str> = path.rsplit_once('.').map_or(path, |(stem, _)| stem).split('/').collect();
    parts.pop_if(|stem| PACKAGE_STEMS.contains(stem));
    parts
}

/// The words of a query that are written like code, each with how much it counts.
pub(super) struct Identifiers<'a>(FxHashMap<&'a [u8], f64>);

impl<'a> Identifiers<'a> {
    pub fn of_query(query: &'a str) -> Self {
        let text = query.trim().as_bytes();
        let title_end = memchr::memchr(b'\n', text).unwrap_or(text.len());
        let mut weights = FxHashMap::default();
        for range in words(text).filter(|range| range.len() > 2) {
            let (before, word, after) = (&text[..range.start], &text[range.clone()], &text[range.end..]);
            let like_code = word.contains(&b'_')
                || word[1..].iter().any(u8::is_ascii_uppercase)
                || matches!(before.last(), Some(b'.' | b'`' | b':'))
                || matches!(after, [b'(' | b'`', ..] | [b'.', b'a'..=b'z' | b'_', ..])
                || (word[0].is_ascii_uppercase() && matches!(before, [.., b'a'..=b'z', b' ']))
                || word.len() == text.len();
            if like_code {
                weights.entry(word).or_insert(if range.start < title_end { 1.0 } else { 0.4 });
            }
        }
        Self(weights)
    }

    pub fn weight(&self, name: &[u8]) -> f64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    /// Those that a file seems to define, without parsing it.
    pub fn defined_in(&self, file: &File) -> Vec<&'a [u8]> {
        let Some(language) = Grammar::of(file.path).filter(|_| !self.0.is_empty()) else { return Vec::new() };
        let defined = words(&file.bytes).filter_map(|word| {
            let (name, _) = self.0.get_key_value(&file.bytes[word.clone()])?;
            could_define(language, &file.bytes, word).then_some(*name)
        });
        let mut names: Vec<_> = defined.collect::<FxHashSet<_>>().into_iter().collect();
        names.sort_unstable();
        names
    }
}
