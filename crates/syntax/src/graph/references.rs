//! Where a name is used. Matching is by name: the graph does not infer types.

use std::ops::Range;

use serde::Serialize;

use super::View;
use super::files::{File, tier};
use super::index::{Index, Kind, Symbol, around};
use super::prefilter::could_be_base;
use super::text::{Lines, name_parts, occurrences};
use crate::grammar::Grammar;

/// How a name is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It is extended, implemented or embedded.
    Subclass,
    /// It is called.
    Call,
    /// It is imported.
    Import,
    /// Any other use.
    Use,
}

/// One use of a name.
#[derive(Clone, Debug, Serialize)]
pub struct Reference {
    /// Its file, relative to the repository.
    pub path: String,
    /// From 1.
    pub line: usize,
    /// How the name is used.
    pub role: Role,
    /// The qualified name of the definition around it: the caller, or the subclass.
    pub within: Option<String>,
    /// The line's text.
    pub text: String,
}

/// The uses of a name.
#[derive(Debug, Serialize)]
pub struct References {
    /// In order of file and line.
    pub references: Vec<Reference>,
    /// Whether the limit left some out.
    pub more: bool,
}

impl View<'_> {
    /// Uses of a name outside comments and strings, one for each line, source before tests.
    ///
    /// For `Owner.name`, files that also mention `Owner` come first.
    pub fn references(&self, name: &str, role: Option<Role>, limit: usize) -> References {
        let mut qualifiers = name_parts(name);
        let name = qualifiers.pop().unwrap_or_default();
        let mut files = self.scan_sources(|file| {
            let language = Grammar::of(file.path)?;
            let mentions = |word: &str| occurrences(&file.bytes, word).next().is_some();
            occurrences(&file.bytes, &name)
                .any(|place| role != Some(Role::Subclass) || could_be_base(language, &file.bytes, place.start))
                .then(|| (tier(file.path), !qualifiers.last().is_none_or(|owner| mentions(owner)), file.path))
        });
        files.sort_unstable();
        let paths: Vec<&str> = files.into_iter().map(|(_, _, path)| path).collect();
        let (references, more) = self.first_results(&paths, limit, |file| self.references_in(file, &name, role, limit));
        References { references, more }
    }

    fn references_in(&self, file: &File, name: &str, wanted: Option<Role>, limit: usize) -> Vec<Reference> {
        let (index, lines) = (self.index(file), Lines::new(&file.bytes));
        let mut uses: Vec<(usize, Role, usize)> = occurrences(&file.bytes, name)
            .filter_map(|place| {
                Some((lines.number_at(place.start), role_at(&index, &file.bytes, &place)?, place.start))
            })
            .filter(|(_, role, _)| wanted.is_none_or(|wanted| wanted == *role))
            .collect();
        uses.sort_unstable();
        uses.dedup_by_key(|(line, ..)| *line);
        let references = uses.into_iter().take(limit.saturating_add(1)).map(|(line, role, offset)| Reference {
            path: file.path.to_owned(),
            line,
            role,
            within: index.symbol_at(offset).map(Symbol::qualified_name),
            text: lines.shown(line, line).trim().to_owned(),
        });
        references.collect()
    }
}

/// `None` for a definition's own name, and in comments and strings.
fn role_at(index: &Index, source: &[u8], place: &Range<usize>) -> Option<Role> {
    let is_defined_here = |symbol: &Symbol| symbol.name_bytes.end == place.end && symbol.kind != Kind::Impl;
    if index.symbol_at(place.start).is_some_and(is_defined_here) || index.is_prose(place) {
        None
    } else if around(&index.bases, place).is_some_and(|bases| is_base(source, bases, place)) {
        Some(Role::Subclass)
    } else if index.calls.binary_search(&place.end).is_ok() {
        Some(Role::Call)
    } else {
        Some(around(&index.imports, place).map_or(Role::Use, |_| Role::Import))
    }
}

/// In `(a.B, List<C>, metaclass=D)`, only `B` and `List` are bases.
fn is_base(source: &[u8], bases: &Range<usize>, place: &Range<usize>) -> bool {
    let (before, after) = (&source[bases.start..place.start], &source[place.end..bases.end]);
    let count = |brackets: &[u8]| before.iter().filter(|byte| brackets.contains(byte)).count();
    let qualifies = [&b"."[..], b"::", b"\\"].iter().any(|separator| after.starts_with(separator));
    count(b"<[") == count(b">]") && !before.contains(&b'=') && !after.starts_with(b"=") && !qualifies
}
