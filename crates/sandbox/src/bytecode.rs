//! Keeps Python from running old code.
//!
//! It trusts its bytecode while the source has the same size and the same time in whole seconds. So bytecode that was
//! made in the second in which its source was written can outlive another edit.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{AtFlags, CWD};

use crate::{clock, files};

const CACHE: &str = "__pycache__";

/// Whether a change to `path` calls for [`remove_doubtful`]. Installed packages are compiled in the second in which
/// they are unpacked, and are not edited.
pub(crate) fn is_concerned(path: &Path) -> bool {
    (is_source(path) || source_of(path).is_some()) && !path.iter().any(|part| part == "site-packages")
}

/// Removes the bytecode at `path`, or that of the source at `path`, if it would be trusted and may be stale.
pub(crate) fn remove_doubtful(path: &Path) {
    if is_source(path) {
        let compiled = files::list(&path.with_file_name(CACHE));
        compiled.filter(|file| source_of(file).as_deref() == Some(path)).for_each(|file| remove_doubtful(&file));
    } else if is_doubtful(path) == Some(true) {
        // What we may not remove, the attempt's Python could not have written.
        let _ = fs::remove_file(path);
    }
}

fn is_doubtful(compiled: &Path) -> Option<bool> {
    let written = second(&source_of(compiled)?)?;
    if second(compiled)? > written {
        return Some(false);
    }
    // The header's second word holds the source's time, and since Python 3.7 its third. Pytest's is the same.
    let bytes = files::read_regular(compiled).ok()?;
    Some(bytes.get(4..12)?.chunks(4).any(|word| word == (written as u32).to_le_bytes()))
}

/// Dates a source a second later if `write` left it in the same second. This works wherever the bytecode is kept.
pub(crate) fn outdating(path: &Path, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let before = is_source(path).then(|| second(path)).flatten();
    write()?;
    if let Some(before) = before.filter(|before| second(path).is_some_and(|after| after <= *before)) {
        // Only a file's owner may set its time, and the write itself has worked.
        let _ = rustix::fs::utimensat(CWD, path, &clock::times(clock::nanoseconds(before + 1, 0)), AtFlags::empty());
    }
    Ok(())
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py")
}

/// `a/m.py` for `a/__pycache__/m.cpython-312.pyc`.
fn source_of(compiled: &Path) -> Option<PathBuf> {
    let cache = compiled.parent().filter(|directory| directory.ends_with(CACHE))?;
    let (module, _) = compiled.file_name()?.to_str()?.strip_suffix(".pyc")?.split_once('.')?;
    Some(cache.with_file_name(format!("{module}.py")))
}

fn second(path: &Path) -> Option<i64> {
    path.metadata().ok().filter(|file| file.is_file()).map(|file| file.mtime())
}
