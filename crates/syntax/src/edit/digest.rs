//! Hashes a syntax tree, less comments and layout, and counts its errors.
//!
//! The tree is written out as bytes, and any subtree that comes to more than a few hundred is replaced by its hash.
//! An edited tree shares most subtrees with its original, so those hashes are looked up instead of recomputed.

use std::collections::HashMap;

use bstr::ByteSlice;
use tree_sitter::{Node, Tree};

use crate::grammar::Grammar;

const MAX_INLINE_BYTES: usize = 256;

/// How comments that a compiler, loader or bundler obeys begin, after the comment marker.
const DIRECTIVES: &[&str] = &[
    "go:",
    "+build",
    "<reference",
    "<amd-",
    "@ts-",
    "@jsx",
    "@flow",
    "__PURE__",
    "@__PURE__",
    "webpack",
    "@vite-ignore",
    "-*-",
    "coding:",
    "coding=",
    "encoding:",
    "vim: set fileencoding",
    "frozen_string_literal:",
    "shareable_constant_value:",
    "cython:",
    "distutils:",
];

#[derive(Clone, Copy)]
pub(super) struct Digest {
    pub hash: [u8; 32],
    pub errors: usize,
}

/// Digests by node id, which stay valid while the tree lives.
pub(super) type Subtrees = HashMap<usize, Digest>;

#[derive(Clone, Copy)]
enum Tag {
    Open,
    Close,
    Text,
    Hash,
}

pub(super) fn digest(language: Grammar, tree: &Tree, source: &[u8], known: &Subtrees) -> (Digest, Subtrees) {
    let mut writer =
        Writer { language, source, known, found: Subtrees::new(), open: Vec::new(), out: Vec::new(), at: 0, errors: 0 };
    let mut cursor = tree.walk();
    loop {
        if writer.enter(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                // Some errors are in hidden nodes, which a cursor does not visit.
                let errors = writer.errors.max(tree.root_node().has_error().into());
                return (Digest { hash: blake3::hash(&writer.out).into(), errors }, writer.found);
            }
            writer.leave(cursor.node());
        }
    }
}

struct Writer<'a> {
    language: Grammar,
    source: &'a [u8],
    known: &'a Subtrees,
    found: Subtrees,
    /// The length of `out`, and `errors`, when each unfinished node was entered.
    open: Vec<(usize, usize)>,
    out: Vec<u8>,
    /// How much of the source is accounted for.
    at: usize,
    errors: usize,
}

impl Writer<'_> {
    /// Writes the node, or only opens it and returns true if its children are to follow.
    fn enter(&mut self, node: Node) -> bool {
        self.write_gap(node.start_byte());
        let kind = node.kind();
        let text = &self.source[node.byte_range()];
        if self.language == Grammar::Python && matches!(kind, "module" | "block") {
            self.errors += usize::from(is_misindented(node, self.source));
        }
        if node.is_extra() && (kind.ends_with("comment") || kind == "line_continuation") {
            if self.is_directive(node, text) {
                self.write_text(text.trim_ascii());
            }
        } else if node.is_error() || node.is_missing() || (node.is_named() && is_literal(kind)) {
            self.errors += usize::from(node.has_error());
            self.write_text(text);
        } else if node.child_count() == 0 && !self.open.is_empty() {
            self.write_text(text.trim_ascii());
        } else if let Some(digest) = self.known.get(&node.id()) {
            self.errors += digest.errors;
            self.write_hash(&digest.hash);
        } else if node.child_count() > 0 {
            self.open.push((self.out.len(), self.errors));
            self.out.push(Tag::Open as u8);
            self.out.extend(node.kind_id().to_le_bytes());
            return true;
        }
        self.at = self.at.max(node.end_byte());
        false
    }

    fn leave(&mut self, node: Node) {
        self.write_gap(node.end_byte());
        self.out.push(Tag::Close as u8);
        let Some((start, errors)) = self.open.pop() else { return };
        if self.open.is_empty() && self.out.len() == size_of::<u16>() + 2 {
            // A file of comments is an empty file.
            self.out.clear();
        } else if self.out.len() - start > MAX_INLINE_BYTES {
            let hash = blake3::hash(&self.out[start..]).into();
            self.out.truncate(start);
            self.write_hash(&hash);
            self.found.insert(node.id(), Digest { hash, errors: self.errors - errors });
        }
    }

    /// Grammars hide some tokens, which then show only as text between nodes.
    fn write_gap(&mut self, end: usize) {
        if end > self.at {
            let gap = self.source[self.at..end].trim_ascii();
            if !gap.iter().all(|byte| *byte == b'\\' || byte.is_ascii_whitespace()) {
                self.write_text(gap);
            }
            self.at = end;
        }
    }

    fn write_text(&mut self, text: &[u8]) {
        if !text.is_empty() {
            self.out.push(Tag::Text as u8);
            self.out.extend((text.len() as u32).to_le_bytes());
            self.out.extend(text);
        }
    }

    fn write_hash(&mut self, hash: &[u8; 32]) {
        self.out.push(Tag::Hash as u8);
        self.out.extend(hash);
    }

    fn is_directive(&self, comment: Node, text: &[u8]) -> bool {
        let body = text.trim_start_with(|c| "/*# \t".contains(c));
        (comment.start_byte() == 0 && text.starts_with(b"#!"))
            || DIRECTIVES.iter().any(|directive| body.starts_with(directive.as_bytes()))
            || (self.language == Grammar::Go && (text.starts_with(b"//export ") || self.is_cgo_preamble(comment)))
    }

    /// The comments directly above `import "C"` are C source.
    fn is_cgo_preamble(&self, comment: Node) -> bool {
        let rest = self.source[comment.end_byte()..].lines().skip(1).map(<[u8]>::trim_ascii);
        rest.take(200).find(|line| !line.starts_with(b"//")).is_some_and(|line| line.starts_with(b"import \"C\""))
    }
}

/// Whether every byte of such a node counts, spaces included.
fn is_literal(kind: &str) -> bool {
    match kind {
        "concatenated_string" | "chained_string" => false,
        "text" | "jsx_text" | "regex" | "subshell" | "shell_command_expression" | "uninterpreted" => true,
        "heredoc" | "heredoc_body" | "nowdoc" | "delimited_symbol" | "template_literal_type" => true,
        "char_literal" | "character_literal" | "rune_literal" | "interpolated_string_expression" => true,
        kind => kind.ends_with("string") || kind.ends_with("string_literal"),
    }
}

/// The Python grammar accepts empty blocks and stray indentation, which Python does not.
fn is_misindented(suite: Node, source: &[u8]) -> bool {
    let mut cursor = suite.walk();
    let mut statements = suite.named_children(&mut cursor).filter(|child| !child.is_extra()).peekable();
    let is_module = suite.kind() == "module";
    if statements.peek().is_none() {
        return !is_module;
    }
    let mut expected = is_module.then_some(&[][..]);
    statements.any(|statement| {
        let start = statement.start_byte();
        let indent = &source[start.saturating_sub(statement.start_position().column)..start];
        let begins_line = indent.iter().all(|byte| matches!(byte, b' ' | b'\t'));
        begins_line && *expected.get_or_insert(indent) != indent
    })
}
