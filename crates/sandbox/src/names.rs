//! Repository paths as text.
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

pub(crate) fn from_bytes(bytes: &[u8]) -> String {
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

pub(crate) fn to_bytes(name: &str) -> Vec<u8> {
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

pub(crate) fn from_path(path: &Path) -> String {
    from_bytes(path.as_os_str().as_bytes())
}

pub(crate) fn to_path(name: &str) -> PathBuf {
    OsString::from_vec(to_bytes(name)).into()
}

/// Whether a patch may name this path: it is relative, stays in the repository, and keeps out of `.git`.
pub(crate) fn is_patchable(name: &str) -> bool {
    !name.contains('\0')
        && name.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.eq_ignore_ascii_case(".git"))
}

/// The directories above `name`, outermost first, without the root.
pub(crate) fn parents(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end])
}

/// The directory that holds `name`. The root is the empty name.
pub(crate) fn parent(name: &str) -> &str {
    parents(name).next_back().unwrap_or("")
}

/// The range of sorted names that lie under `directory`.
pub(crate) fn under(directory: &str) -> std::ops::Range<String> {
    match directory {
        "" => String::new()..char::MAX.to_string().repeat(256),
        // '0' is the character after '/'.
        _ => format!("{directory}/")..format!("{directory}0"),
    }
}

pub(crate) fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { [directory, name].join("/") }
}

pub(crate) fn file_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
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
