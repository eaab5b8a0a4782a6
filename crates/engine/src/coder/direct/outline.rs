//! Lines of code with the definitions in them.

use std::ops::Range;

use offshoot_syntax::{CodeGraph, FileEdit, Kind};

/// A definition. Lines count from 0.
pub struct Item {
    pub name: String,
    pub qualified_name: String,
    pub kind: Kind,
    pub lines: Range<usize>,
    /// The line of its name, after any decorators.
    pub name_line: usize,
    /// Empty for a function, which is only ever replaced whole.
    pub members: Vec<Item>,
}

impl Item {
    pub fn is_container(&self) -> bool {
        matches!(self.kind, Kind::Class | Kind::Interface | Kind::Module | Kind::Impl)
    }

    /// Itself, then its members at every depth.
    pub fn family(&self) -> Vec<&Item> {
        [self].into_iter().chain(self.members.iter().flat_map(Item::family)).collect()
    }
}

pub struct Code {
    pub lines: Vec<String>,
    pub items: Vec<Item>,
}

impl Code {
    pub fn of_file(graph: &CodeGraph, path: &str, lines: Vec<String>) -> Code {
        Code { items: outline(graph, path, &lines.join("\n"), 0), lines }
    }

    /// Code from a reply, meant for the file `path`. `None` if it does not parse.
    pub fn of_fragment(graph: &CodeGraph, path: &str, lines: &[&str]) -> Option<Code> {
        // A Python method parses only without the indentation that it has in its class.
        let indent = lines.iter().find(|line| !line.trim().is_empty()).map_or("", |line| indent_of(line));
        let text = lines.iter().map(|line| line.strip_prefix(indent).unwrap_or(line)).collect::<Vec<_>>().join("\n");
        let needs_tag = path.to_ascii_lowercase().ends_with(".php") && !text.contains("<?");
        let tag = if needs_tag { "<?php " } else { "" };
        // In several languages a method parses only inside a class.
        let readings = [(format!("{tag}{text}\n"), 0), (format!("{tag}class Wrapper {{ {text}\n}};\n"), 1)];
        let items = readings
            .iter()
            .filter(|(source, _)| offshoot_syntax::parses(path, source.as_bytes()) != Some(false))
            .map(|(source, depth)| outline(graph, path, source, *depth))
            .reduce(|plain, wrapped| if plain.is_empty() { wrapped } else { plain })?;
        Some(Code { lines: lines.iter().map(|&line| line.to_owned()).collect(), items })
    }

    pub fn text(&self, lines: &Range<usize>) -> String {
        self.lines[lines.clone()].join("\n")
    }

    /// The text of `lines` that is in none of `items`.
    pub fn text_around(&self, lines: &Range<usize>, items: &[Item]) -> String {
        let loose = lines.clone().filter(|line| !items.iter().any(|item| item.lines.contains(line)));
        loose.map(|line| self.lines[line].as_str()).collect::<Vec<_>>().join("\n")
    }

    pub fn all_items(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().flat_map(Item::family)
    }

    pub fn indent(&self, line: usize) -> &str {
        indent_of(&self.lines[line])
    }

    /// The first line of the comments and attributes just above `line`.
    pub fn start_of_comments(&self, line: usize) -> usize {
        let is_comment =
            |line: &&String| ["//", "/*", "*", "# ", "#["].iter().any(|m| line.trim_start().starts_with(m));
        line - self.lines[..line].iter().rev().take_while(is_comment).count()
    }
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// The definitions from `depth` down.
fn outline(graph: &CodeGraph, path: &str, source: &str, depth: usize) -> Vec<Item> {
    let edits = [FileEdit { path, before: None, after: Some(source.as_bytes()) }];
    let definitions = graph.view(&edits).outline(path).map(|outline| outline.definitions).unwrap_or_default();
    let mut items = Vec::new();
    for definition in definitions.into_iter().filter(|definition| definition.depth >= depth) {
        let item = Item {
            qualified_name: definition.qualified_name.split('.').skip(depth).collect::<Vec<_>>().join("."),
            name: definition.name,
            kind: definition.kind,
            lines: definition.start_line - 1..definition.end_line,
            name_line: definition.line - 1,
            members: Vec::new(),
        };
        nest(&mut items, item);
    }
    items
}

/// Edits are made by whole lines, so a definition that shares a line with another counts as part of it.
fn nest(siblings: &mut Vec<Item>, item: Item) {
    match siblings.last_mut().filter(|last| item.lines.start < last.lines.end) {
        Some(outer) if outer.is_container() && item.lines.start > outer.name_line => nest(&mut outer.members, item),
        Some(outer) => outer.lines.end = outer.lines.end.max(item.lines.end),
        None => siblings.push(item),
    }
}
