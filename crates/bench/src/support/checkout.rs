//! Working trees of real repositories.

use std::path::{Path, PathBuf};

use offshoot_testkit::git;
use tempfile::TempDir;

/// A working tree that borrows its clone's objects, removed when dropped.
pub struct Checkout {
    root: PathBuf,
    _scratch: TempDir,
}

impl Checkout {
    pub(super) fn new(clone: &Path, scratch: TempDir) -> Self {
        git(scratch.path(), &["clone", "-q", "--shared", "--no-checkout", &clone.to_string_lossy(), "checkout"]);
        Self { root: scratch.path().join("checkout"), _scratch: scratch }
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.root, arguments)
    }

    /// Whether every file of `commit` is there, which a partial clone does not promise.
    pub fn holds(&self, commit: &str) -> bool {
        !self.git(&["rev-list", "--objects", "--no-walk", "--missing=print", commit]).contains("\n?")
    }

    /// Moves to a clean tree at `commit`, which costs less than a new checkout.
    pub fn switch(&self, commit: &str) {
        self.git(&["checkout", "-q", "--force", "--detach", commit]);
        self.git(&["clean", "-qfdx"]);
    }
}
