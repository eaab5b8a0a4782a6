//! Text for people and models.

use std::borrow::Cow;

const LONGEST_KEY: usize = 256;

/// A file's bytes as text: UTF-8, or what its byte-order mark says, without the mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Keeps the head and tail of `text` within about `limit` bytes, and says how much was left out.
///
/// It cuts between words where it can, since half of a key would no longer be recognised and hidden.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    let is_gap = |c: char| c.is_whitespace() || "\"'".contains(c);
    let head = text[..head].rfind(is_gap).filter(|gap| head - gap <= LONGEST_KEY).unwrap_or(head);
    let tail = tail + text[tail..].find(is_gap).filter(|gap| *gap <= LONGEST_KEY).unwrap_or(0);
    Cow::Owned(format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..]))
}

/// The first line that holds anything, cut to `limit` characters.
pub fn headline(text: &str, limit: usize) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

/// "1 attempt", "2 attempts".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[String], most: usize) -> String {
    match names.split_at_checked(most) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_leaves_no_part_of_a_word() {
        let text = "key = sk-0123456789abcdef\n".repeat(20);
        for limit in 60..120 {
            assert!(!clip(&text, limit).replace("sk-0123456789abcdef", "").contains(['-', 'c']));
        }
    }

    #[test]
    fn clipping_never_splits_a_character() {
        let text = "é漢😀".repeat(50);
        for limit in 0..40 {
            let clipped = clip(&text, limit);
            assert!(clipped.len() <= limit + 30, "{clipped}");
            assert!(clipped.contains("bytes left out"));
        }
        assert_eq!(clip("short", 5), "short");
    }
}
