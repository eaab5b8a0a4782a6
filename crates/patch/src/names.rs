//! Turns the bytes of a repository path into text and back, and takes such text apart.
//!
//! A byte of a file name that is not UTF-8 is carried as one character of the last private-use block, so that any
//! name survives the trip through a `String`.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const ESCAPES: u32 = 0x10_FF00;

fn escaped_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(ESCAPES)?).ok().filter(|byte| !byte.is_ascii())
}

/// The text for a name.
pub fn from_bytes(bytes: &[u8]) -> String {
    if let Some(plain) = str::from_utf8(bytes).ok().filter(|text| text.is_ascii()) {
        return plain.to_owned();
    }
    let escape = |byte: &u8| char::from_u32(ESCAPES + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match escaped_byte(character) {
                Some(_) => text.extend(character.to_string().as_bytes().iter().filter_map(escape)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

/// The inverse of [`from_bytes`].
pub fn to_bytes(name: &str) -> Vec<u8> {
    if name.is_ascii() {
        return name.into();
    }
    let mut bytes = Vec::with_capacity(name.len());
    for character in name.chars() {
        match escaped_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

/// The text for a path.
pub fn from_path(path: &Path) -> String {
    from_bytes(path.as_os_str().as_bytes())
}

/// The inverse of [`from_path`].
pub fn to_path(name: &str) -> PathBuf {
    OsString::from_vec(to_bytes(name)).into()
}

/// Whether a patch may name this path: it is relative, stays in the repository, and keeps out of `.git`.
pub fn is_patchable(name: &str) -> bool {
    !name.contains('\0')
        && name.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.eq_ignore_ascii_case(".git"))
}

/// The directories above `name`, outermost first, without the root.
pub fn parents(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end])
}

/// The directory that holds `name`. The root is the empty name.
pub fn parent(name: &str) -> &str {
    parents(name).next_back().unwrap_or("")
}

/// The range of sorted names that lie under `directory`.
pub fn under(directory: &str) -> std::ops::Range<String> {
    match directory {
        "" => String::new()..char::MAX.to_string().repeat(256),
        // '0' is the character after '/'.
        _ => format!("{directory}/")..format!("{directory}0"),
    }
}

/// The path of `name` in `directory`, which is empty for the root.
pub fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { [directory, name].join("/") }
}

/// The last part of a path.
pub fn file_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// Quotes a name as git does.
pub fn quote(name: &str) -> String {
    let bytes = to_bytes(name);
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') && !b"\"\\".contains(byte);
    if bytes.iter().all(is_plain) && !name.ends_with(' ') {
        return name.to_owned();
    }
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        _ if is_plain(byte) => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.iter().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let mut bytes: Vec<u8> = (0..random.usize(..12)).map(|_| random.u8(..)).collect();
            bytes.extend_from_slice("é\u{10FFE9}".as_bytes());
            assert_eq!(to_bytes(&from_bytes(&bytes)), bytes);
        }
    }
}
