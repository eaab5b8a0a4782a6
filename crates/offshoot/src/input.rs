//! Takes what users write for a setting, in a small file or as a size, and gives its value.

use std::path::Path;

use anyhow::{Context, Result};
use offshoot_batch::input;

const LARGEST_FILE: u64 = 64 << 10;

/// A small text file, however an editor saved it.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = input::read_bytes(path, LARGEST_FILE)?;
    let text = input::decode(&bytes, encoding_rs::UTF_8).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.replace("\r\n", "\n"))
}

/// Reads a size such as `512M`.
pub fn bytes(size: &str) -> Result<u64, &'static str> {
    let size = size.trim().to_uppercase();
    let size = size.trim_end_matches(['B', 'I']);
    let scaled = |(unit, shift): (char, u32)| {
        Some(size.strip_suffix(unit)?.trim().parse::<f64>().ok()? * (1u64 << shift) as f64)
    };
    let bytes = [('M', 20), ('G', 30), ('T', 40)].into_iter().find_map(scaled).map(|bytes| bytes as u64);
    bytes.filter(|&bytes| bytes >= 16 << 20).ok_or("give a size of 16M or more with its unit, such as 512M or 4G")
}
