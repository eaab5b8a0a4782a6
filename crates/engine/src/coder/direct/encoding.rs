//! Between a file's bytes and the plain lines that a model sees.

use similar::{Algorithm, DiffTag};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

fn raw_lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).split_inclusive(|&byte| byte == b'\n').collect()
}

fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

pub fn to_lines(bytes: &[u8]) -> Vec<String> {
    raw_lines(bytes).into_iter().map(|line| String::from_utf8_lossy(without_ending(line)).into_owned()).collect()
}

/// `lines` in the manner of `original`. A line that the model only copied keeps its exact bytes.
///
/// `None` if a new line is not ASCII and the file is not UTF-8, since its encoding is then unknown.
pub fn to_bytes(lines: &[String], original: &[u8]) -> Option<Vec<u8>> {
    let (raw, old) = (raw_lines(original), to_lines(original));
    let mostly_crlf = 2 * raw.iter().filter(|line| line.ends_with(b"\r\n")).count() >= raw.len().max(1);
    let ending: &[u8] = if mostly_crlf { b"\r\n" } else { b"\n" };
    let is_utf8 = str::from_utf8(original).is_ok();

    let mut bytes = if original.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.to_vec() } else { Vec::new() };
    let mut append = |line: &[u8]| {
        bytes.extend(line);
        bytes.extend(if line.ends_with(b"\n") { &[] } else { ending });
    };
    for operation in similar::capture_diff_slices(Algorithm::Myers, &trimmed(&old), &trimmed(lines)) {
        match operation.as_tag_tuple() {
            (DiffTag::Equal, kept, _) => raw[kept].iter().for_each(|line| append(line)),
            (_, _, new) if is_utf8 || lines[new.clone()].iter().all(|line| line.is_ascii()) => {
                lines[new].iter().for_each(|line| append(line.as_bytes()));
            }
            _ => return None,
        }
    }
    if raw.last().is_some_and(|line| !line.ends_with(b"\n")) {
        bytes.truncate(without_ending(&bytes).len());
    }
    Some(bytes)
}

fn trimmed(lines: &[String]) -> Vec<&str> {
    lines.iter().map(|line| line.trim_end()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(original: &[u8], from: &str, to: &str) -> Option<Vec<u8>> {
        let text = to_lines(original).join("\n").replace(from, to);
        to_bytes(&text.lines().map(|line| line.trim_end().to_owned()).collect::<Vec<_>>(), original)
    }

    #[test]
    fn only_changed_lines_change() {
        assert_eq!(edited(b"\xef\xbb\xbfa \r\nb\r\nc", "b", "x\ny").unwrap(), b"\xef\xbb\xbfa \r\nx\r\ny\r\nc");
        assert_eq!(edited(b"a\nb", "b", "b\nc").unwrap(), b"a\nb\nc");
        assert_eq!(edited(b"caf\xe9\nx=1\n", "1", "2").unwrap(), b"caf\xe9\nx=2\n");
        assert_eq!(edited(b"caf\xe9=1\n", "1", "2"), None);
    }
}
