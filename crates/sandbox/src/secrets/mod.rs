//! Takes a file that git does not track, and decides from its place and its content what attempts see of it.
//!
//! This is the one rule for every backend. A file that exists to hold secrets is withheld. A file that has another
//! job, such as source, is kept with the secret values masked. A file's mode is no evidence.

mod cache;
mod content;
mod masks;
mod place;
mod settings;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub(crate) use cache::DecisionCache;
use content::Syntax;
pub(crate) use masks::Masks;
pub(crate) use place::{Area, is_secret_name};
pub(crate) use settings::{CREDENTIAL_NAMES, SYSTEM_SECRETS, is_secret_setting, redacted, without_url_credentials};

use crate::file_kind::FileKind;

/// Of a larger file that is not source, this much is read at each end.
const SAMPLE_BYTES: u64 = 256 << 10;

#[derive(Debug, PartialEq)]
pub(crate) enum Decision {
    Show,
    Withhold,
    /// Show this in its place.
    Mask(Vec<u8>),
}

/// An untracked regular file.
#[derive(Clone, Copy)]
pub(crate) struct Untracked<'a> {
    /// From the root.
    pub path: &'a str,
    pub is_ignored: bool,
    pub area: Area,
}

impl Untracked<'_> {
    /// A file that cannot be read is shown, since commands have no more rights than we do.
    pub fn decide(self, root: &Path) -> Decision {
        if self.area == Area::Installed {
            return Decision::Show;
        }
        let kind = FileKind::of(self.path);
        let is_named = is_secret_name(self.path) || kind == FileKind::Other && place::suggests_secrets(self);
        if is_named && !self.read(root, false).is_ok_and(|(text, is_whole)| is_whole && content::has_no_values(&text)) {
            return Decision::Withhold;
        }
        let bytes =
            (kind != FileKind::Opaque && place::is_worth_reading(self)).then(|| self.read(root, kind.is_source()));
        let Some(Ok((bytes, is_whole))) = bytes else { return Decision::Show };
        if kind == FileKind::Other
            && (content::is_key_store(self.path, &bytes) || self.is_ignored && content::is_environment_file(&bytes))
        {
            return Decision::Withhold;
        }
        let is_binary = bytes.contains(&0);
        let text = if is_binary { content::strings(&bytes) } else { bytes };
        if content::find(&text, self.syntax(&text)).is_empty() {
            return Decision::Show;
        }
        // What git does not ignore is the user's work in progress, which the issue may well be about.
        let has_another_job = kind != FileKind::Other || text.starts_with(b"#!") || !self.is_ignored;
        if has_another_job && is_whole && !is_binary {
            Decision::Mask(self.masks(root, &text).hide(&text))
        } else {
            Decision::Withhold
        }
    }

    /// The secret values in this file's text, each with what stands in for it.
    pub fn masks(self, root: &Path, text: &[u8]) -> Masks {
        Masks::of(root, text, content::find(text, self.syntax(text)))
    }

    fn syntax(self, text: &[u8]) -> Syntax {
        Syntax {
            quotes_strings: FileKind::of(self.path) == FileKind::Code,
            is_private: self.is_ignored || place::suggests_secrets(self),
            is_short: text.len() < 16 << 10,
        }
    }

    /// The content or a sample of it, and whether that is all.
    fn read(self, root: &Path, is_source: bool) -> io::Result<(Vec<u8>, bool)> {
        let mut options = File::options();
        let mut file =
            options.read(true).custom_flags(libc::O_NONBLOCK).open(root.join(crate::names::to_path(self.path)))?;
        let size = file.metadata()?.len();
        let mut bytes = Vec::with_capacity(size.min(4096) as usize);
        (&file).take(4096).read_to_end(&mut bytes)?;
        if size <= 4096 || bytes.starts_with(b"\x7fELF") {
            return Ok((if size <= 4096 { bytes } else { Vec::new() }, true));
        }
        let is_whole = size <= if is_source { offshoot_patch::MAX_FILE_BYTES } else { 2 * SAMPLE_BYTES };
        if !is_whole {
            // Large binary data is read no further.
            if bytes.iter().any(|byte| *byte < b'\t') {
                return Ok((bytes, false));
            }
            (&file).take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
            file.seek(io::SeekFrom::Start(size - SAMPLE_BYTES))?;
        }
        file.take(size).read_to_end(&mut bytes)?;
        Ok((bytes, is_whole))
    }
}

/// The values in a withheld or masked file that are distinctive enough to be hidden wherever else they turn up.
pub(crate) fn distinctive_values(path: &str, text: &[u8]) -> Vec<String> {
    let syntax = Syntax { quotes_strings: FileKind::of(path) == FileKind::Code, is_private: true, is_short: true };
    let values = content::find(text, syntax).into_iter().map(|range| &text[range]).chain([text.trim_ascii()]);
    let is_distinctive = |value: &&[u8]| (12..400).contains(&value.len()) && content::mixes_letters_and_digits(value);
    let values = values.filter(is_distinctive).filter(|value| value.iter().all(u8::is_ascii_graphic));
    values.map(|value| String::from_utf8_lossy(value).into_owned()).collect()
}

/// Keys and tokens that show what they are. Shorter values are left out, since tests are full of made-up passwords.
pub(crate) fn evident_values(path: &str, text: &[u8]) -> Vec<String> {
    let syntax = Syntax { quotes_strings: FileKind::of(path) == FileKind::Code, is_private: false, is_short: false };
    let values = content::find(text, syntax).into_iter().filter(|range| range.len() >= 20);
    values.map(|range| String::from_utf8_lossy(&text[range]).into_owned()).collect()
}

/// Whether the file's name is one that tools keep a login or a key under.
pub fn is_credential_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_named = |known: &str| known.trim_start_matches('.') == name.trim_start_matches('.');
    is_secret_name(&name) || CREDENTIAL_NAMES.split_whitespace().any(is_named)
}
