//! Tests that live in the same file as the code they test.

use std::ops::Range;

use tree_sitter::Node;

use crate::grammar::Grammar;

/// The test-only items of a Rust file, attributes included, each with the path of the inline module around it.
/// Other languages have none.
pub fn inline_tests(path: &str, source: &[u8]) -> Vec<(String, Range<usize>)> {
    let may_have_some = Grammar::of(path) == Some(Grammar::Rust) && memchr::memmem::find(source, b"test").is_some();
    let Some(tree) = may_have_some.then(|| Grammar::Rust.parse(source, None)).flatten() else {
        return Vec::new();
    };
    let text = |node: Node| String::from_utf8_lossy(&source[node.byte_range()]);
    let mut found = Vec::new();
    let mut modules = vec![(String::new(), tree.root_node())];
    while let Some((module, body)) = modules.pop() {
        let (mut start, mut is_test) = (None, false);
        for item in body.named_children(&mut body.walk()).filter(|item| !item.is_extra()) {
            let first_byte = *start.get_or_insert(item.start_byte());
            if item.kind() == "attribute_item" {
                is_test |= marks_a_test(&text(item));
                continue;
            }
            if is_test {
                found.push((module.clone(), first_byte..item.end_byte()));
            } else if let ("mod_item", Some(name), Some(body)) =
                (item.kind(), item.child_by_field_name("name"), item.child_by_field_name("body"))
            {
                modules.push((format!("{module}::{}", text(name)), body));
            }
            (start, is_test) = (None, false);
        }
    }
    found.sort_by_key(|(_, range)| range.start);
    found
}

fn marks_a_test(attribute: &str) -> bool {
    let attribute: String = attribute.split_whitespace().collect();
    ["#[test]", "#[cfg(test)]"].contains(&attribute.as_str())
        || attribute.starts_with("#[cfg(all(test,")
        || attribute.split(['(', ']']).next().is_some_and(|name| name.ends_with("::test"))
}
