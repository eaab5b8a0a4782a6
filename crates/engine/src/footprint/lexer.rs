//! Words and comments in fragments of source. A hunk is no whole file, so it cannot be given to a parser.

use std::sync::LazyLock;

use offshoot_syntax::Language;
use regex::bytes::Regex;

const STRING: &str = r#""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"#;

/// A string that follows the colon of a definition is its docstring.
static HASH_COMMENTS: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!(r#":[ \t\r]*\n\s*(r?"""(?s:.*?)(?:"""|\z))|(#.*)|"""(?s:.*?)"""|{STRING}"#)));
static SLASH_COMMENTS: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!(r"(/\*(?s:.*?)(?:\*/|\z))|(//.*)|{STRING}")));

fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the pattern is a constant")
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// Comments start with `#`, and indentation may carry meaning.
    Hash,
    Slash,
    Unknown,
}

impl Style {
    pub fn of(path: &str) -> Style {
        match Language::of(path).and_then(Language::line_comment) {
            Some("#") => Style::Hash,
            Some("//") => Style::Slash,
            _ => Style::Unknown,
        }
    }

    /// Overwrites comments with spaces, so that every line stays where it was.
    pub fn blank_comments(self, text: &[u8]) -> Vec<u8> {
        let mut code = text.to_vec();
        let pattern = match self {
            Style::Hash => &HASH_COMMENTS,
            Style::Slash => &SLASH_COMMENTS,
            Style::Unknown => return code,
        };
        for comment in pattern.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2))) {
            code[comment.range()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        }
        code
    }
}

/// Words, and each mark of punctuation by itself.
pub(super) fn tokens(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    line.chunk_by(move |a, b| is_word(a) && is_word(b)).filter(|token| !token[0].is_ascii_whitespace())
}
