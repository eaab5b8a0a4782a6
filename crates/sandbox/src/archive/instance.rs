//! The main process's side of a sandbox whose checkpoints are archives.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Shelf;
use crate::backend::{Background, Found, Instance, State};
use crate::error::Result;
use crate::helper::Shell;
use crate::helper::protocol::{self, Request};
use crate::{Blob, Output, SandboxError, names};

/// `Cleanup` is dropped once the helper has ended.
pub(crate) struct ArchivedInstance<Cleanup> {
    pub shell: Shell,
    shelf: Shelf,
    state: State,
    _cleanup: Cleanup,
}

impl<Cleanup> ArchivedInstance<Cleanup> {
    pub fn new(shell: Shell, shelf: &Shelf, from: &State, cleanup: Cleanup) -> Self {
        Self { shell, shelf: shelf.clone(), state: from.clone(), _cleanup: cleanup }
    }

    /// Sends a new helper its plan and then the layers, and returns its answer.
    pub fn restore<T: DeserializeOwned>(&mut self, plan: &impl Serialize) -> Result<T> {
        let layers = self.shelf.layers(&self.state)?;
        let (input, output) = self.shell.pipes()?;
        let sizes: Vec<u64> = layers.iter().map(|layer| layer.size).collect();
        let sent = protocol::send(&mut *input, plan)
            .and_then(|()| protocol::send(&mut *input, &sizes))
            .and_then(|()| layers.iter().try_for_each(|layer| layer.send(&mut *input)));
        match sent {
            // A broken pipe means that the helper gave up, and may have said why.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(SandboxError::failure(format!("cannot read a checkpoint: {error}")))
            }
            _ => protocol::receive(output).unwrap_or_else(|_| Err(SandboxError::lost("the sandbox did not start"))),
        }
    }
}

impl<Cleanup: Send> Instance for ArchivedInstance<Cleanup> {
    fn run(&mut self, command: &str, timeout: Duration, max_output: usize) -> Result<Output> {
        self.shell.run(command, timeout, max_output)
    }

    fn background(&mut self) -> Result<Vec<Background>> {
        self.shell.background()
    }

    fn read(&mut self, path: &Path) -> Result<io::Result<Vec<u8>>> {
        self.shell.read(path)
    }

    fn write(&mut self, path: &Path, bytes: &[u8]) -> Result<io::Result<()>> {
        self.shell.write(path, bytes)
    }

    fn put(&mut self, path: &Path, blob: Option<&Blob>) -> Result<()> {
        self.shell.put(path, blob)
    }

    fn checkpoint(&mut self) -> Result<State> {
        if self.shell.call(&Request::SendLayer)? {
            let stored = self.shelf.store(&self.state, self.shell.pipes()?.1);
            // The rest of the layer is still in the pipe, and would be taken for the next answer.
            self.state = Some(stored.inspect_err(|_| self.shell.close())?);
        }
        Ok(self.state.clone())
    }

    fn touched(&mut self) -> Result<Vec<PathBuf>> {
        Ok(self.shell.call::<Vec<String>>(&Request::Touched)?.iter().map(|path| names::to_path(path)).collect())
    }

    fn inspect(&mut self, paths: &[PathBuf]) -> Result<Vec<Found>> {
        self.shell.inspect(paths)
    }

    fn remove_doubtful_bytecode(&mut self, paths: &[PathBuf]) -> Result<()> {
        self.shell.remove_doubtful_bytecode(paths)
    }
}
