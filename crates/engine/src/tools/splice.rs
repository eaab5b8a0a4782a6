//! The editor's changes to a file's bytes. Nothing outside the edited range is touched, decoded or re-encoded.

use bstr::{BString, ByteSlice};
use offshoot_history::Splice;

use super::near_miss;
use crate::error::Result;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const MOST_MATCHES_LISTED: usize = 20;

/// Replaces the one occurrence of `old`. Models write `\n`, which matches either kind of line ending.
pub fn replace(file: &[u8], old: &str, new: &str) -> Result<Splice, String> {
    if old.is_empty() {
        return Err("`old_str` is empty. Give the text to replace, or use `insert` or `create`.".into());
    }
    if old == new {
        return Err("`new_str` is the same as `old_str`, so nothing would change.".into());
    }
    // A model that writes a carriage return itself means the exact bytes.
    let is_exact = old.contains('\r');
    let plain = if is_exact { file.to_vec() } else { file.replace("\r\n", "\n") };
    let start = only_match(&plain, old)?;
    let in_file = |offset| {
        let endings = file.find_iter("\r\n").enumerate().filter(|_| !is_exact);
        offset + endings.take_while(|(dropped, at)| at - dropped < offset).count()
    };
    let range = in_file(start)..in_file(start + old.len());
    Ok(Splice { text: if is_exact { new.into() } else { in_style(file, range.start, new) }, range })
}

/// Inserts whole lines after line `after`, where 0 is the top.
pub fn insert(file: &[u8], after: usize, new: &str) -> Result<Splice, String> {
    let body = file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file);
    let lines = body.lines_with_terminator().count();
    if after > lines {
        return Err(format!("`insert_line` must be from 0 to {lines}."));
    }
    let at = file.len() - body.len() + body.lines_with_terminator().take(after).map(<[u8]>::len).sum::<usize>();
    let new = new.strip_suffix("\r\n").or(new.strip_suffix('\n')).unwrap_or(new);
    // A file with no final newline keeps that ending.
    let text = if after > 0 && file[at - 1] != b'\n' { format!("\n{new}") } else { format!("{new}\n") };
    Ok(Splice { range: at..at, text: in_style(file, at, &text) })
}

/// Replaces everything, keeping the file's line endings and byte-order mark.
pub fn overwrite(file: &[u8], new: &str) -> Splice {
    let keeps_mark = file.starts_with(BYTE_ORDER_MARK) && !new.as_bytes().starts_with(BYTE_ORDER_MARK);
    let start = if keeps_mark { BYTE_ORDER_MARK.len() } else { 0 };
    Splice { range: start..file.len(), text: in_style(file, 0, new) }
}

/// The number, from 1, of the line that holds `offset`.
pub fn line_at(file: &[u8], offset: usize) -> usize {
    file[..offset].find_iter("\n").count() + 1
}

fn only_match(file: &[u8], old: &str) -> Result<usize, String> {
    // Matches may overlap, and those are just as ambiguous.
    let next = |&previous: &usize| Some(previous + 1 + file[previous + 1..].find(old)?);
    let matches: Vec<_> = std::iter::successors(file.find(old), next).take(MOST_MATCHES_LISTED).collect();
    match matches[..] {
        [only] => Ok(only),
        [] => Err(format!("`old_str` is not in the file. {}", near_miss::describe(file, old))),
        _ => {
            let lines: Vec<_> = matches.iter().map(|&at| line_at(file, at).to_string()).collect();
            Err(format!("`old_str` is in several places, at lines {}. Include more lines around it.", lines.join(", ")))
        }
    }
}

/// `text` with the line ending that the file uses around `offset`.
fn in_style(file: &[u8], offset: usize, text: &str) -> BString {
    let nearest = file[offset..].find_byte(b'\n').map(|after| offset + after).or_else(|| file.rfind_byte(b'\n'));
    let is_crlf = nearest.is_some_and(|newline| file[..newline].ends_with(b"\r"));
    if is_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n").into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(file: &[u8], old: &str, new: &str) -> BString {
        replace(file, old, new).unwrap().apply(file).into()
    }

    fn inserted(file: &str, after: usize, new: &str) -> BString {
        insert(file.as_bytes(), after, new).unwrap().apply(file.as_bytes()).into()
    }

    #[test]
    fn a_replacement_takes_the_files_line_endings() {
        assert_eq!(replaced(b"\xef\xbb\xbfa\r\nb\r\n", "a\nb", "a\nx\nb"), "\u{feff}a\r\nx\r\nb\r\n");
        assert_eq!(replaced(b"a\r\nb\r\nc", "\nb\n", "\n"), "a\r\nc");
        assert_eq!(replaced(b"a\r\nb\nc\n", "b", "x\ny"), "a\r\nx\ny\nc\n");
    }

    #[test]
    fn ambiguous_and_empty_matches_are_refused() {
        assert!(replace(b"}\n}\n}\n", "}", "").unwrap_err().contains("1, 2, 3"));
        assert!(replace(b"aaa", "aa", "").is_err());
        assert!(replace(b"a", "", "b").is_err());
    }

    #[test]
    fn an_insertion_lands_after_its_line() {
        assert_eq!(inserted("\u{feff}a\r\nb\r\n", 0, "x"), "\u{feff}x\r\na\r\nb\r\n");
        assert_eq!(inserted("a\nb\n", 1, "x\n"), "a\nx\nb\n");
        assert_eq!(inserted("a\nb\n", 2, "x"), "a\nb\nx\n");
        assert_eq!(inserted("a\nb", 2, "x\n"), "a\nb\nx");
        assert_eq!(inserted("", 0, "x"), "x\n");
        assert!(insert(b"a\n", 2, "x").is_err());
    }

    #[test]
    fn no_byte_outside_the_match_changes_and_undoing_restores_all() {
        let pieces: [&[u8]; 8] = [b"\t", b"\r\n", b"\n", b"\r", b"\xe9", b"\0", b" x", BYTE_ORDER_MARK];
        let mut random = fastrand::Rng::with_seed(1);
        let mut noise = || (0..random.usize(..12)).flat_map(|_| pieces[random.usize(..8)]).copied().collect::<Vec<_>>();
        for round in 0..2000 {
            let (head, tail) = (noise(), noise());
            let old: &[u8] = if round % 2 == 0 { b"OLD\r\nTEXT" } else { b"OLD\nTEXT" };
            let file = [&head, old, &tail].concat();
            let splice = replace(&file, "OLD\nTEXT", "NEW").unwrap();
            let edited = splice.apply(&file);
            assert_eq!(edited, [&head, &b"NEW"[..], &tail].concat());
            assert_eq!(splice.inverse(&file).apply(&edited), file);
        }
    }
}
