//! Identifiers in source code and prose.

use regex::Regex;

/// For the literal patterns of statics, each of which the tests compile.
pub fn pattern(literal: &'static str) -> Regex {
    Regex::new(literal).expect("a literal pattern is valid")
}

/// Runs of letters, digits and underscores.
pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '_').filter(|word| !word.is_empty())
}

/// Whether `name` is one of the text's identifiers.
pub fn has_word(text: &str, name: &str) -> bool {
    identifiers(text).any(|word| word == name)
}

/// A file's text, which is empty if there is no file.
pub fn text_of(blob: Option<&offshoot_patch::Blob>) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(blob.map_or(&[], |blob| &blob.bytes))
}
