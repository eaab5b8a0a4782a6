//! Takes a Python source that was just written, and removes the bytecode that could make Python run its old code.
//!
//! Python trusts bytecode while the source has the same size and the same time in whole seconds. So bytecode that was
//! made in the second in which its source was written can outlive another edit.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use crate::files;

/// How long after a write a file may get the same time in whole seconds. File times lag the clock a little.
pub(crate) const SAME_SECOND: Duration = Duration::from_millis(1100);

/// Installed packages are compiled in the second in which they are unpacked, and are not edited.
pub(crate) fn is_edited_source(path: &str) -> bool {
    path.ends_with(".py") && !path.contains("site-packages/")
}

/// `cache_prefix` is the directory in which Python was told to keep all bytecode, if any.
pub(crate) fn remove_stale(source: &Path, cache_prefix: Option<&OsString>) -> Option<()> {
    let (directory, module, written) = (source.parent()?, source.file_stem()?, source.metadata().ok()?.mtime());
    let elsewhere = cache_prefix.zip(directory.strip_prefix("/").ok()).map(|(top, rest)| Path::new(top).join(rest));
    let cache = elsewhere.unwrap_or_else(|| directory.join("__pycache__"));
    for compiled in files::list(&cache).filter(|file| file.file_prefix() == Some(module)) {
        // The header's second word holds the source's time, and since Python 3.7 its third. Pytest's is the same.
        let is_trusted = |bytes: Vec<u8>| bytes.chunks(4).take(3).any(|word| word == (written as u32).to_le_bytes());
        if compiled.metadata().is_ok_and(|it| it.mtime() <= written)
            && files::read_regular(&compiled).is_ok_and(is_trusted)
        {
            // What we may not remove, the attempt's Python could not have written.
            let _ = fs::remove_file(compiled);
        }
    }
    Some(())
}
