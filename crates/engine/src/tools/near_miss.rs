//! Takes a file and a text that is not in it, and gives the lines of the file that come nearest and differ.
//!
//! Without them a model views the file again, or tries the same text again.

use bstr::ByteSlice;
use offshoot_history::text::clip;

const MOST_LINES: usize = 12;
const LONGEST_LINE: usize = 300;
/// A shorter stretch is in most files by chance.
const SHORTEST_MATCH: usize = 6;

pub fn describe(file: &[u8], old: &str) -> String {
    let (text, wanted) = (Visible::of(file), Visible::of(old.as_bytes()));
    let Some((in_file, in_old, length)) = longest_matching_end(&text.bytes, &wanted.bytes) else {
        return "It must match exactly, indentation included.".into();
    };
    let first = (text.lines[in_file] + 1).saturating_sub(wanted.lines[in_old]).max(1);
    let place: Vec<_> = (1..).zip(file.lines()).skip(first - 1).take(old.lines().count()).collect();
    let is_in_old = |line: &[u8]| old.lines().any(|wanted| wanted.as_bytes() == line);
    let differing: Vec<_> = place.iter().copied().filter(|(_, line)| !is_in_old(line)).collect();
    let shown = if differing.is_empty() { place } else { differing };
    let numbered =
        |(number, line): &(usize, &[u8])| format!("\n{number:6}\t{}", clip(&line.to_str_lossy(), LONGEST_LINE));
    let how = if length == wanted.bytes.len() { " in white space only" } else { "" };
    let lines: String = shown.iter().take(MOST_LINES).map(numbered).collect();
    format!("The text from line {first} differs{how}. There the file has:{lines}")
}

/// A text without its white space, which a model cannot see well.
struct Visible {
    bytes: Vec<u8>,
    /// The line, from 0, of each byte.
    lines: Vec<usize>,
}

impl Visible {
    fn of(text: &[u8]) -> Visible {
        let numbered = text.lines().enumerate().flat_map(|(number, line)| line.iter().map(move |&byte| (byte, number)));
        let (bytes, lines) = numbered.filter(|(byte, _)| !byte.is_ascii_whitespace()).unzip();
        Visible { bytes, lines }
    }
}

/// The longest start or end of `wanted` that `text` holds: where it is in each, and its length.
fn longest_matching_end(text: &[u8], wanted: &[u8]) -> Option<(usize, usize, usize)> {
    let lengths: Vec<_> = (1..=wanted.len()).collect();
    let start = lengths.partition_point(|&length| text.contains_str(&wanted[..length]));
    let end = lengths.partition_point(|&length| text.contains_str(&wanted[wanted.len() - length..]));
    let (offset, length) = if start >= end { (0, start) } else { (wanted.len() - end, end) };
    let is_telling = length > 0 && length >= SHORTEST_MATCH.min(wanted.len());
    is_telling.then_some((text.find(&wanted[offset..offset + length])?, offset, length))
}
