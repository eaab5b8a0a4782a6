//! Identifiers in source code and prose.

use regex::Regex;

/// For the literal patterns of statics, each of which the tests compile.
pub fn pattern(literal: &'static str) -> Regex {
    Regex::new(literal).expect("a literal pattern is valid")
}

pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '_').filter(|word| !word.is_empty())
}

pub fn has_word(text: &str, name: &str) -> bool {
    identifiers(text).any(|word| word == name)
}

pub fn text_of(blob: Option<&offshoot_sandbox::Blob>) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(blob.map_or(&[], |blob| &blob.bytes))
}
