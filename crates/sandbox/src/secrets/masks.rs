//! Takes the secret values of one file, and swaps each with a stand-in, in either direction.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::ByteSlice;

const PREFIX: &str = "masked";

/// Each value and its stand-in, the longest first.
pub(crate) struct Masks(Vec<(Vec<u8>, String)>);

impl Masks {
    /// Equal values get equal stand-ins throughout a checkout, and no stand-in is shorter than its value.
    pub(super) fn of(root: &Path, text: &[u8], values: Vec<Range<usize>>) -> Self {
        // Attempts cannot see this number, so they cannot test a guess at a value against its stand-in.
        let salt = root.metadata().map_or(0, |root| root.ino()).to_le_bytes();
        let mask = |value: &[u8]| {
            let hash = blake3::Hasher::new().update(&salt).update(value).finalize().to_hex();
            (value.to_vec(), format!("{PREFIX}{:x<1$}", &hash[..6], value.len().saturating_sub(PREFIX.len())))
        };
        let mut masks: Vec<_> = values.into_iter().map(|range| mask(&text[range])).collect();
        masks.sort_by(|a, b| (b.0.len(), b).cmp(&(a.0.len(), a)));
        masks.dedup();
        Self(masks)
    }

    pub fn may_be_in(text: &[u8]) -> bool {
        text.contains_str(PREFIX)
    }

    pub(super) fn hide(&self, text: &[u8]) -> Vec<u8> {
        self.0.iter().fold(text.to_vec(), |text, (value, mask)| text.replace(value, mask))
    }

    pub fn reveal(&self, text: &[u8]) -> Vec<u8> {
        self.0.iter().fold(text.to_vec(), |text, (value, mask)| text.replace(mask, value))
    }
}
