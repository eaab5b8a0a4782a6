//! The main process's end of a command server: it sends requests, and gives their answers.

use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::interrupter::{self, Interrupter};
use super::protocol::Settings;
use crate::environment::Environment;
use crate::error::{Context, Result};
use crate::{Limits, SandboxError, messages, names};

const CLOSING_TIMEOUT: Timespec = Timespec { tv_sec: 120, tv_nsec: 0 };

/// Dropping it ends the server and waits for that.
pub(crate) struct Client {
    child: Child,
    pub interrupters: Vec<Interrupter>,
}

impl Client {
    /// Starts `command`, which must become a server. Call [`Client::configure`] next.
    pub fn spawn(mut command: Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().doing("start the sandbox")?;
        Ok(Self { child, interrupters: Vec::new() })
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
        Self::decode(&self.exchange(request)?)
    }

    pub fn exchange(&mut self, request: &impl Serialize) -> Result<Vec<u8>> {
        let (input, output) = self.child.stdin.as_mut().zip(self.child.stdout.as_mut()).ok_or_else(killed)?;
        // A server that could not start may have said why before it closed its end.
        let _ = messages::send(input, request);
        if !interrupter::wait_for(&*output, &self.interrupters) {
            self.child.stdin = None;
            return Err(SandboxError::lost("the sandbox was interrupted"));
        }
        messages::receive_bytes(output).map_err(|_| killed())
    }

    pub fn decode<T: DeserializeOwned>(answer: &[u8]) -> Result<T> {
        postcard::from_bytes(answer).map_err(|_| killed())?
    }

    /// For what is too large to be one message.
    pub fn pipes(&mut self) -> Result<(&mut ChildStdin, &mut ChildStdout)> {
        let pipes = self.child.stdin.as_mut().zip(self.child.stdout.as_mut());
        pipes.ok_or_else(|| SandboxError::lost("the sandbox has ended"))
    }

    /// Ends the server and waits for that, but not for ever: a container engine can hang.
    pub fn close(&mut self) {
        if self.child.stdout.take().is_none() {
            return;
        }
        self.child.stdin = None;
        if let Ok(exited) = rustix::process::pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())
            && rustix::event::poll(&mut [PollFd::new(&exited, PollFlags::IN)], Some(&CLOSING_TIMEOUT)) == Ok(0)
        {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }

    /// Tells the server to end, and leaves the waiting to the caller.
    pub fn dismiss(&mut self) -> Pid {
        (self.child.stdin, self.child.stdout) = (None, None);
        Pid::from_child(&self.child)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.close();
    }
}

fn killed() -> SandboxError {
    SandboxError::lost("the sandbox's helper process was killed")
}
