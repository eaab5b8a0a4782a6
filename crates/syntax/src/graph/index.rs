//! What one parse of one file yields. The queries in `queries/` say where to look, with these captures:
//!
//! | Capture | Marks |
//! |---|---|
//! | `@class`, `@function` and the other [`Kind`]s | a definition, named by `@name` and perhaps a member of `@owner` |
//! | `@wrapper` | decorators, `export` or `template` around a definition, which belong to its text |
//! | `@call` | the name in a call |
//! | `@bases`, `@import` | text in which a name is inherited from, or imported |
//! | `@prose` | comments and strings, in which a name is no reference |

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use strum::EnumCount;
use tree_sitter::{Node, Query, QueryCursor, StreamingIterator};

use super::text::name_parts;
use crate::grammar::Grammar;

/// Bounds qualified names, whose total size would otherwise be quadratic in the depth of nesting.
const MAX_OWNERS: usize = 8;
/// Queries slow down quadratically in very deep trees, such as a chain of thousands of `+`.
const MAX_QUERY_DEPTH: u32 = 200;

/// What a definition defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    /// Also a struct, union, enum or record.
    Class,
    /// Also a trait.
    Interface,
    /// Another named type, such as an alias.
    Type,
    /// A module or namespace.
    Module,
    /// A Rust `impl` block.
    Impl,
    /// A function outside any class.
    Function,
    /// A function of a class.
    Method,
    /// A macro.
    Macro,
    /// A constant, a top-level variable or a property.
    Variable,
}

impl Kind {
    pub(super) fn has_methods(self) -> bool {
        matches!(self, Self::Class | Self::Interface | Self::Impl)
    }

    /// Whether it is a function, a method or a macro.
    pub fn is_callable(self) -> bool {
        matches!(self, Self::Function | Self::Method | Self::Macro)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Symbol {
    pub name: String,
    /// What it is a member of, outermost first.
    pub owners: Vec<String>,
    pub kind: Kind,
    pub bytes: Range<usize>,
    pub name_bytes: Range<usize>,
    /// The position in [`Index::symbols`] of the definition around it.
    pub parent: Option<usize>,
}

impl Symbol {
    pub fn qualified_name(&self) -> String {
        self.owners.iter().chain([&self.name]).map(String::as_str).collect::<Vec<_>>().join(".")
    }
}

/// Every list is in source order.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Index {
    pub symbols: Vec<Symbol>,
    /// Where each called name ends.
    pub calls: Vec<usize>,
    pub bases: Vec<Range<usize>>,
    pub imports: Vec<Range<usize>>,
    pub prose: Vec<Range<usize>>,
}

impl Index {
    /// `None` if the parse gave up.
    pub fn build(language: Grammar, source: &[u8]) -> Option<Self> {
        let tree = language.parse(source, None)?;
        let mut index = Self::default();
        let query = query(language);
        let mut wrapper_starts = HashMap::new();
        let mut cursor = QueryCursor::new();
        cursor.set_max_start_depth(Some(MAX_QUERY_DEPTH));
        let mut matches = cursor.matches(query, tree.root_node(), source);
        while let Some(found) = matches.next() {
            let (mut definition, mut name, mut owner) = (None, None, None);
            for capture in found.captures() {
                let node = capture.node;
                match query.capture_names()[capture.index as usize] {
                    "call" => index.calls.push(node.end_byte()),
                    "prose" => index.prose.push(node.byte_range()),
                    "bases" => index.bases.push(node.byte_range()),
                    "import" => index.imports.push(node.byte_range()),
                    "wrapper" => drop(wrapper_starts.insert(node.end_byte(), node.start_byte())),
                    "name" => {
                        let part = declared_name(node).byte_range();
                        name = Some(name.map_or(part.start, |first: Range<usize>| first.start)..part.end);
                    }
                    "owner" => owner = Some(declared_name(node).byte_range()),
                    other => definition = other.parse().ok().map(|kind| (kind, node)),
                }
            }
            if let (Some((kind, node)), Some(name)) = (definition, name) {
                index.symbols.extend(symbol(kind, node, name, owner, source));
            }
        }
        index.calls.sort_unstable();
        for ranges in [&mut index.bases, &mut index.imports, &mut index.prose] {
            ranges.sort_unstable_by_key(|range| range.start);
        }
        if matches!(language, Grammar::C | Grammar::Cpp) {
            super::recovery::add_hidden_functions(&mut index, source);
        }
        index.nest(wrapper_starts);
        Some(index)
    }

    /// Sorts the symbols, and qualifies each by those around it.
    fn nest(&mut self, mut wrapper_starts: HashMap<usize, usize>) {
        // Where two patterns match one name, the more specific kind wins.
        self.symbols.sort_by_key(|symbol| (symbol.name_bytes.start, symbol.kind as u8));
        self.symbols.dedup_by_key(|symbol| symbol.name_bytes.start);
        self.symbols.sort_by_key(|symbol| (symbol.bytes.start, Reverse(symbol.bytes.end)));
        let mut open: Vec<usize> = Vec::new();
        for position in 0..self.symbols.len() {
            let (earlier, [symbol, ..]) = self.symbols.split_at_mut(position) else { break };
            while open.pop_if(|outer| !surrounds(&earlier[*outer].bytes, &symbol.bytes)).is_some() {}
            symbol.parent = open.last().copied();
            let parent = symbol.parent.map(|parent| &earlier[parent]);
            if let Some(start) = wrapper_starts.get(&symbol.bytes.end).copied()
                && parent.is_none_or(|parent| parent.bytes.start < start)
            {
                wrapper_starts.remove(&symbol.bytes.end);
                symbol.bytes.start = symbol.bytes.start.min(start);
            }
            if let Some(parent) = parent {
                symbol.owners.splice(..0, parent.owners.iter().chain([&parent.name]).cloned());
                symbol.owners.drain(..symbol.owners.len().saturating_sub(MAX_OWNERS));
                if symbol.kind == Kind::Function && parent.kind.has_methods() {
                    symbol.kind = Kind::Method;
                }
            }
            open.push(position);
        }
    }

    pub fn is_prose(&self, place: &Range<usize>) -> bool {
        around(&self.prose, place).is_some()
    }

    /// The innermost definition around an offset.
    pub fn symbol_at(&self, offset: usize) -> Option<&Symbol> {
        let last_begun = self.symbols.partition_point(|symbol| symbol.bytes.start <= offset).checked_sub(1);
        self.outwards(last_begun).find(|symbol| symbol.bytes.contains(&offset))
    }

    /// A symbol, then those around it.
    pub fn outwards(&self, from: Option<usize>) -> impl Iterator<Item = &Symbol> {
        std::iter::successors(from, |position| self.symbols[*position].parent).map(|position| &self.symbols[position])
    }
}

/// The one of some sorted ranges that holds `place`.
pub(super) fn around<'a>(ranges: &'a [Range<usize>], place: &Range<usize>) -> Option<&'a Range<usize>> {
    let begun = &ranges[..ranges.partition_point(|range| range.start <= place.start)];
    begun.last().filter(|range| place.end <= range.end)
}

/// Equal ranges are siblings, as in `const a, b = 1, 2`.
fn surrounds(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer != inner && inner.end <= outer.end
}

fn symbol(kind: Kind, node: Node, name: Range<usize>, owner: Option<Range<usize>>, source: &[u8]) -> Option<Symbol> {
    let parts = |place: Range<usize>| name_parts(&String::from_utf8_lossy(&source[place]));
    let mut owners: Vec<String> = owner.into_iter().chain([name.clone()]).flat_map(parts).collect();
    let own_name = owners.pop()?;
    owners.retain(|owner| !matches!(owner.as_str(), "prototype" | "this" | "module" | "exports"));
    let kind = if kind == Kind::Function && !owners.is_empty() { Kind::Method } else { kind };
    Some(Symbol { name: own_name, owners, kind, bytes: node.byte_range(), name_bytes: name, parent: None })
}

/// Finds the name inside a C declarator or a type, as in `*(*name)(int)` and `&Name<T>`. Queries cannot recurse.
fn declared_name(mut node: Node) -> Node {
    loop {
        let inner = match node.kind() {
            "pointer_type" | "reference_declarator" | "parenthesized_declarator" => {
                node.named_children(&mut node.walk()).last()
            }
            "attributed_declarator" => node.named_child(0),
            "generic_type" | "reference_type" => node.child_by_field_name("type"),
            // `MACRO Type name()` is read as `Type::name` with the colons missing.
            "qualified_identifier" if node.has_error() => node.child_by_field_name("name"),
            "operator_cast" => None,
            _ => node.child_by_field_name("declarator"),
        };
        let Some(inner) = inner else { return node };
        node = inner;
    }
}

pub(super) fn query_source(language: Grammar) -> &'static str {
    macro_rules! queries {
        ($($name:literal),+) => { concat!($(include_str!(concat!("queries/", $name, ".scm"))),+) };
    }
    match language {
        Grammar::Python => queries!("python"),
        Grammar::JavaScript => queries!("ecmascript", "javascript"),
        Grammar::TypeScript | Grammar::Tsx => queries!("ecmascript", "typescript"),
        Grammar::Rust => queries!("rust"),
        Grammar::Go => queries!("go"),
        Grammar::Java => queries!("java"),
        Grammar::C => queries!("c"),
        Grammar::Cpp => queries!("c", "cpp"),
        Grammar::CSharp => queries!("c_sharp"),
        Grammar::Ruby => queries!("ruby"),
        Grammar::Php => queries!("php"),
    }
}

/// Compiled on first use: that takes longer than most lookups.
fn query(language: Grammar) -> &'static Query {
    static QUERIES: [OnceLock<Query>; Grammar::COUNT] = [const { OnceLock::new() }; Grammar::COUNT];
    QUERIES[language as usize].get_or_init(|| {
        Query::new(&language.grammar(), query_source(language)).expect("the built-in queries match their grammars")
    })
}
