//! Text on which a grammar would abort the process, read out of bounds, or see an error that is not there.
//!
//! The parser is given a harmless stand-in of the same length, so the tree's ranges still fit the real source.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::Grammar;

/// The scanner's state overflows at about 380 open blocks. Python itself allows 100.
const MAX_PYTHON_INDENT: usize = 380;
/// The scanner keeps a delimiter's length in a byte, and all open delimiters in a small buffer.
const MAX_RUBY_DELIMITER_BYTES: usize = 255;
const RUBY_BYTES_BESIDE_A_DELIMITER: usize = 4;

pub(crate) fn defuse(language: Grammar, source: &[u8]) -> Cow<'_, [u8]> {
    match language {
        Grammar::Python => without_deep_indents(source),
        Grammar::Ruby => without_long_delimiters(source),
        Grammar::C | Grammar::Cpp => without_blanks_after_directives(source),
        _ => source.into(),
    }
}

/// The Bash scanner looks up whole code points in a table of bytes.
pub(crate) fn defuse_shell(command: &str) -> Vec<u8> {
    command.bytes().map(|byte| if byte.is_ascii() { byte } else { b'x' }).collect()
}

/// The grammars can miss the end of `#include <a.h> `, so its newline is moved before the blanks.
fn without_blanks_after_directives(source: &[u8]) -> Cow<'_, [u8]> {
    let mut defused = Cow::Borrowed(source);
    let mut start = 0;
    for line in source.lines_with_terminator() {
        let length = line.trim_ascii_end().len();
        if matches!(line[length..], [b' ' | b'\t', .., b'\n']) && line.trim_ascii_start().starts_with(b"#") {
            defused.to_mut()[start + length..start + line.len()].rotate_right(1);
        }
        start += line.len();
    }
    defused
}

/// A form feed takes the indentation back to nothing, and changes no parse inside brackets or strings.
fn without_deep_indents(source: &[u8]) -> Cow<'_, [u8]> {
    let mut defused = Cow::Borrowed(source);
    for start in source.find_iter("\n").map(|newline| newline + 1) {
        let blanks = source[start..].iter().take_while(|byte| matches!(byte, b' ' | b'\t'));
        if blanks.clone().map(|byte| if *byte == b'\t' { 8 } else { 1 }).sum::<usize>() >= MAX_PYTHON_INDENT {
            defused.to_mut()[start + blanks.count() - 1] = b'\x0c';
        }
    }
    defused
}

/// Mostly `<<'` with no closing quote nearby. Where that starts no heredoc, `>>` parses just as it does.
fn without_long_delimiters(source: &[u8]) -> Cow<'_, [u8]> {
    let mut defused = Cow::Borrowed(source);
    let mut used_on_line = 0;
    for at in memchr::memchr2_iter(b'<', b'\n', source) {
        let rest = match &source[at..] {
            [b'<', b'<', b'-' | b'~', rest @ ..] | [b'<', b'<', rest @ ..] => rest,
            [b'\n', ..] => {
                used_on_line = 0;
                continue;
            }
            _ => continue,
        };
        let mut bytes = rest.iter().take(MAX_RUBY_DELIMITER_BYTES + 1);
        let length = match bytes.next() {
            Some(quote @ (b'\'' | b'"' | b'`')) => bytes.take_while(|byte| *byte != quote).count(),
            _ => rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count(),
        };
        match used_on_line + length + RUBY_BYTES_BESIDE_A_DELIMITER {
            _ if length == 0 => {}
            used @ ..=MAX_RUBY_DELIMITER_BYTES => used_on_line = used,
            _ => defused.to_mut()[at..at + 2].fill(b'>'),
        }
    }
    defused
}
