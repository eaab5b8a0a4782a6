//! Finds a file's functions and methods, and those that an edit changes.

use std::ops::Range;

use tree_sitter::Node;

use crate::edit::FileEdit;
use crate::grammar::Grammar;

/// A function or method.
#[derive(Clone, Debug)]
pub struct Function {
    /// Empty if it has none.
    pub name: String,
    /// Its bytes, decorators included.
    pub span: Range<usize>,
    /// The bytes of its body.
    pub body: Range<usize>,
    /// Where its first statement starts, after any docstring or call of another constructor.
    pub(crate) entry: usize,
}

/// The outermost functions of a file, in order. There are none if its language is unknown.
pub fn functions(path: &str, source: &[u8]) -> Vec<Function> {
    find(path, source, false)
}

pub(crate) fn find(path: &str, source: &[u8], nested_too: bool) -> Vec<Function> {
    let Some(tree) = Grammar::of_source(path, source).and_then(|grammar| grammar.parse(source, None)) else {
        return Vec::new();
    };
    let (mut found, mut pending) = (Vec::new(), vec![tree.root_node()]);
    while let Some(node) = pending.pop() {
        let is_function = ["function", "method", "constructor", "func_"].iter().any(|word| node.kind().contains(word));
        let body = node.child_by_field_name("body").filter(|_| is_function);
        if body.is_none() || nested_too {
            pending.extend(node.named_children(&mut node.walk()));
        }
        let Some(body) = body else { continue };
        let whole = node.parent().filter(|parent| parent.kind() == "decorated_definition").unwrap_or(node);
        let name = name_of(node).map(|name| String::from_utf8_lossy(&source[name.byte_range()]).into_owned());
        found.push(Function {
            name: name.unwrap_or_default(),
            span: whole.byte_range(),
            body: body.byte_range(),
            entry: entry_of(body, source),
        });
    }
    found.sort_by_key(|function| function.span.start);
    found
}

/// The functions of the edited file that are new or different.
pub fn changed_functions(edit: &FileEdit) -> Vec<Function> {
    let (before, after) = (edit.before.unwrap_or_default(), edit.after.unwrap_or_default());
    let old = functions(edit.path, before);
    let old: std::collections::HashSet<_> = old.iter().map(|function| &before[function.span.clone()]).collect();
    let mut changed = functions(edit.path, after);
    changed.retain(|function| !old.contains(&after[function.span.clone()]));
    changed
}

fn entry_of(body: Node, source: &[u8]) -> usize {
    let mut cursor = body.walk();
    let mut statements = body.named_children(&mut cursor).filter(|statement| !statement.is_extra());
    let (first, has_braces) = (statements.next(), source.get(body.start_byte()) == Some(&b'{'));
    let is_docstring =
        |node: &Node| node.named_child_count() == 1 && node.named_child(0).is_some_and(|it| it.kind() == "string");
    match first {
        Some(call) if call.kind() == "explicit_constructor_invocation" => call.end_byte(),
        _ if has_braces => body.start_byte() + 1,
        Some(docstring) if body.kind() == "block" && is_docstring(&docstring) => {
            statements.next().unwrap_or(docstring).start_byte()
        }
        _ => body.start_byte(),
    }
}

/// In C, the name is at the bottom of nested declarators.
fn name_of(function: Node) -> Option<Node> {
    let declarators = std::iter::successors(Some(function), |node| node.child_by_field_name("declarator"));
    function.child_by_field_name("name").or_else(|| declarators.skip(1).last())
}
