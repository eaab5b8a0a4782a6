//! Takes arguments and input, runs git in the user's repository with an index of our own, and gives its output.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::error::Context;
use crate::{SandboxError, program, secrets};

pub(super) struct Git<'a> {
    repository: &'a Path,
    scratch: TempDir,
}

impl Git<'_> {
    pub fn new(repository: &Path) -> Result<Git<'_>, SandboxError> {
        Ok(Git { repository, scratch: TempDir::new().doing("make a temporary directory")? })
    }

    /// The id that `name` stands for, if any.
    pub fn resolve(&self, name: &str) -> Option<String> {
        self.text(["rev-parse", "--verify", name], b"").ok()
    }

    pub fn blob(&self, id: &str) -> Result<Vec<u8>, SandboxError> {
        self.run(["cat-file", "blob", id], b"")
    }

    pub fn text(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>, input: &[u8]) -> Result<String, SandboxError> {
        Ok(program::trimmed(&self.run(arguments, input)?))
    }

    pub fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>, input: &[u8]) -> Result<Vec<u8>, SandboxError> {
        let mut file = tempfile::tempfile_in(&self.scratch).doing("make a temporary file")?;
        file.write_all(input).and_then(|()| file.rewind()).doing("write a temporary file")?;
        output(self.command().args(arguments).stdin(file))
    }

    pub fn command(&self) -> Command {
        let mut command = program::quiet_git(self.repository);
        command.env("GIT_INDEX_FILE", self.scratch.path().join("index"));
        command
    }
}

/// What a git command prints.
pub(super) fn output(command: &mut Command) -> Result<Vec<u8>, SandboxError> {
    program::output(command).map_err(|complaint| {
        SandboxError::config(format!("git failed: {}", secrets::without_url_credentials(&complaint)))
    })
}
