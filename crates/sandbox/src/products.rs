//! Recognises new files that a tool made, where the repository's ignore rules do not.

use crate::{Blob, names};

const DIRECTORIES: &[&str] = &[
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".ipynb_checkpoints",
    ".tox",
    ".nox",
    ".eggs",
    ".venv",
    "node_modules",
    ".nyc_output",
    ".parcel-cache",
    ".gradle",
    "CMakeFiles",
    "htmlcov",
];
const FILES: &[&str] = &[".coverage", ".DS_Store", ".eslintcache", "nohup.out", "CMakeCache.txt"];
const SUFFIXES: &[&str] = &[".pyc", ".pyo", ".gcda", ".gcno", ".profraw", ".tsbuildinfo", ".rlib", ".rmeta"];

/// A new directory that holds one of these belongs to a tool, whatever it is called.
pub(crate) const MARKERS: &[&str] =
    &["CACHEDIR.TAG", "pyvenv.cfg", ".rustc_info.json", "CMakeCache.txt", "maven-status"];

/// ELF, Mach-O, Java classes, static libraries.
const MAGIC: &[&[u8]] = &[b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>\n"];

pub(crate) fn is_directory(path: &str) -> bool {
    let name = names::file_name(path);
    DIRECTORIES.contains(&name) || name.ends_with(".egg-info")
}

pub(crate) fn is_file(path: &str) -> bool {
    let name = names::file_name(path);
    FILES.contains(&name) || SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

pub(crate) fn is_compiled(blob: &Blob) -> bool {
    MAGIC.iter().any(|magic| blob.bytes.starts_with(magic))
}
