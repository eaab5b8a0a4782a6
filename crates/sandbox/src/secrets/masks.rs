//! Takes the secret values of files, and swaps each with a stand-in, in either direction.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::ByteSlice;

const PREFIX: &str = "masked";
const DIGITS: usize = 6;

/// Each value and its stand-in, the longest first.
#[derive(Default)]
pub(crate) struct Masks(Vec<(Vec<u8>, String)>);

impl Masks {
    /// Equal values get equal stand-ins throughout a checkout, and no stand-in is shorter than its value.
    pub(super) fn of(root: &Path, text: &[u8], values: Vec<Range<usize>>) -> Self {
        // Attempts cannot see this number, so they cannot test a guess at a value against its stand-in.
        let salt = root.metadata().map_or(0, |root| root.ino()).to_le_bytes();
        let mask = |value: &[u8]| {
            let hash = blake3::Hasher::new().update(&salt).update(value).finalize().to_hex();
            (value.to_vec(), format!("{PREFIX}{:x<1$}", &hash[..DIGITS], value.len().saturating_sub(PREFIX.len())))
        };
        let mut masks: Vec<_> = values.into_iter().map(|range| mask(&text[range])).collect();
        masks.sort_by(|a, b| (b.0.len(), b).cmp(&(a.0.len(), a)));
        masks.dedup();
        Self(masks)
    }

    pub fn extend(&mut self, other: Masks) {
        self.0.extend(other.0);
    }

    /// Whatever in `text` has the form of a stand-in, less its padding.
    pub fn found_in(text: &[u8]) -> impl Iterator<Item = &[u8]> {
        let starts = text.find_iter(PREFIX).filter_map(|at| text.get(at..at + PREFIX.len() + DIGITS));
        starts.filter(|mask| mask[PREFIX.len()..].iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')))
    }

    pub(super) fn hide(&self, text: &[u8]) -> Vec<u8> {
        self.0.iter().fold(text.to_vec(), |text, (value, mask)| text.replace(value, mask))
    }

    /// A model that types a stand-in again may miscount its padding.
    pub fn reveal(&self, text: &[u8]) -> Vec<u8> {
        self.0.iter().fold(text.to_vec(), |text, (value, mask)| {
            let (start, padding) = mask.split_at(PREFIX.len() + DIGITS);
            let mut pieces = text.split_str(start);
            let mut revealed = pieces.next().unwrap_or_default().to_vec();
            for piece in pieces {
                let padded = piece.iter().take_while(|byte| **byte == b'x').count();
                revealed.extend(value);
                revealed.extend(&piece[if padding.is_empty() { 0 } else { padded }..]);
            }
            revealed
        })
    }
}
