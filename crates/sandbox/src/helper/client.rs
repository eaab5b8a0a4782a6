//! The main process's end of a helper.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{self, FileError, Request, Settings};
use crate::backend::{Background, Found};
use crate::environment::Environment;
use crate::error::{Context, Result};
use crate::{Blob, Limits, Output, SandboxError, names};

const CLOSING_PATIENCE: Timespec = Timespec { tv_sec: 120, tv_nsec: 0 };

/// Dropping it ends the helper and waits for that.
pub(crate) struct Shell {
    child: Child,
}

impl Shell {
    /// Starts `command`, which must become a helper. Call [`Shell::configure`] next.
    pub fn spawn(mut command: Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().doing("start the sandbox")?;
        Ok(Self { child })
    }

    /// Says where commands run, and with what. `environment` is all that they get.
    pub fn configure(&mut self, root: &Path, environment: Environment, limits: &Limits) -> Result<()> {
        self.call(&Settings {
            root: names::from_path(root),
            environment,
            max_processes: super::max_processes(limits),
            max_memory_bytes: limits.memory_bytes.unwrap_or_else(|| *super::machine::MEMORY_BYTES / 2),
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<T> {
        let reply = self.child.stdin.as_mut().zip(self.child.stdout.as_mut()).and_then(|(input, output)| {
            // A helper that could not start may have said why before it closed its end.
            let _ = protocol::send(input, request);
            protocol::receive(output).ok()
        });
        reply.unwrap_or_else(|| Err(SandboxError::lost("the sandbox's helper process was killed")))
    }

    pub fn run(&mut self, command: &str, timeout: Duration, max_output: usize) -> Result<Output> {
        self.call(&Request::Run { command: command.to_owned(), timeout, max_output })
    }

    pub fn background(&mut self) -> Result<Vec<Background>> {
        self.call(&Request::Background)
    }

    pub fn read(&mut self, path: &Path) -> Result<io::Result<Vec<u8>>> {
        self.call_on_file(&Request::Read { path: names::from_path(path) })
    }

    pub fn write(&mut self, path: &Path, bytes: &[u8]) -> Result<io::Result<()>> {
        self.call_on_file(&Request::Write { path: names::from_path(path), bytes: bytes.to_vec() })
    }

    pub fn put(&mut self, path: &Path, blob: Option<&Blob>) -> Result<()> {
        self.call(&Request::Put { path: names::from_path(path), blob: blob.cloned() })
    }

    pub fn inspect(&mut self, paths: &[PathBuf]) -> Result<Vec<Found>> {
        self.call(&Request::Inspect { paths: paths.iter().map(|path| names::from_path(path)).collect() })
    }

    pub fn remove_doubtful_bytecode(&mut self, paths: &[PathBuf]) -> Result<()> {
        self.call(&Request::RemoveDoubtfulBytecode { paths: paths.iter().map(|path| names::from_path(path)).collect() })
    }

    /// For what is too large to be one message.
    pub fn pipes(&mut self) -> Result<(&mut ChildStdin, &mut ChildStdout)> {
        let pipes = self.child.stdin.as_mut().zip(self.child.stdout.as_mut());
        pipes.ok_or_else(|| SandboxError::lost("the sandbox has ended"))
    }

    /// Ends the helper and waits for that, but not for ever: a container engine can hang.
    pub fn close(&mut self) {
        if self.child.stdout.take().is_none() {
            return;
        }
        self.child.stdin = None;
        if let Ok(exited) = rustix::process::pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())
            && rustix::event::poll(&mut [PollFd::new(&exited, PollFlags::IN)], Some(&CLOSING_PATIENCE)) == Ok(0)
        {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }

    /// Tells the helper to end, and leaves the waiting to the caller.
    pub fn dismiss(&mut self) -> Pid {
        (self.child.stdin, self.child.stdout) = (None, None);
        Pid::from_child(&self.child)
    }

    pub fn call_on_file<T: DeserializeOwned>(&mut self, request: &Request) -> Result<io::Result<T>> {
        Ok(self.call::<Result<T, FileError>>(request)?.map_err(io::Error::from))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.close();
    }
}
