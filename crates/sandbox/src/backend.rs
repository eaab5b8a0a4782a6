//! What a backend provides. Everything else is shared.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{Blob, Output};

pub(crate) const RERUN_TIMEOUT: Duration = Duration::from_secs(60);

/// A backend's name for a saved file system. `None` is the base.
pub(crate) type State = Option<String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Prepares what lies below every attempt. It has network.
    Setup,
    Attempt,
}

/// A backend, opened on one run. Opening must be cheap: some runs never start an instance.
pub(crate) trait Driver: Send + Sync {
    /// The repository's path as commands see it.
    fn root(&self) -> &Path;

    fn start(&self, from: &State, purpose: Purpose) -> Result<Box<dyn Instance>>;

    /// Whether everything that `state` is made of still exists.
    fn is_intact(&self, state: &str) -> bool;

    fn max_instances(&self) -> Option<usize> {
        None
    }

    fn notices(&self) -> Vec<String> {
        Vec::new()
    }
}

/// One running sandbox. Dropping it kills its processes.
pub(crate) trait Instance: Send {
    fn run(&mut self, command: &str, timeout: Duration, max_output: usize) -> Result<Output>;

    /// The earlier commands that still have a live process, oldest first.
    fn background(&mut self) -> Result<Vec<Background>>;

    /// Runs a command of the checkpoint's again, for the sake of the processes that it leaves.
    fn rerun(&mut self, earlier: &Background) -> Result<()> {
        self.run(&earlier.command, RERUN_TIMEOUT, 0).map(drop)
    }

    /// Reads a regular file, following links. `path` is absolute.
    fn read(&mut self, path: &Path) -> Result<io::Result<Vec<u8>>>;

    /// Writes a regular file, following links, making parents and keeping the mode. `path` is absolute.
    fn write(&mut self, path: &Path, bytes: &[u8]) -> Result<io::Result<()>>;

    /// Replaces or removes whatever is at `path`, relative to the root, without following a link there.
    fn put(&mut self, path: &Path, blob: Option<&Blob>) -> Result<()>;

    /// Saves the file system. Returns the previous state if nothing changed.
    fn checkpoint(&mut self) -> Result<State>;

    /// Paths, relative to the root, that may have changed since the last call, or at first since the base.
    ///
    /// Lists each file or link that was written and each path that was removed or replaced. A directory stands for
    /// everything that used to be under it. Listing too much costs only time.
    fn touched(&mut self) -> Result<Vec<PathBuf>>;

    /// What is at each path, relative to the root, following no link on the way.
    fn inspect(&mut self, paths: &[PathBuf]) -> Result<Vec<Found>>;

    /// Calls [`crate::bytecode::remove_doubtful`] on each path, relative to the root.
    fn remove_doubtful_bytecode(&mut self, paths: &[PathBuf]) -> Result<()>;
}

/// A command that left a process running.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Background {
    pub command: String,
    /// The process id of its shell.
    pub shell: i32,
    /// In nanoseconds. Files that its shell wrote are dated before this, and those of later commands are not.
    pub ended: i128,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Found {
    /// Nothing, or nothing that git would store, such as a directory.
    Nothing,
    Blob(Blob),
    /// Larger than [`crate::changes::MAX_FILE_BYTES`].
    TooLarge,
}

impl Found {
    pub fn into_blob(self) -> Option<Blob> {
        match self {
            Self::Blob(blob) => Some(blob),
            Self::Nothing | Self::TooLarge => None,
        }
    }
}
