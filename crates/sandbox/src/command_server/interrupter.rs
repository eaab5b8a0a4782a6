//! Lets one thread end the wait of another for a command.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{EventfdFlags, PollFd, PollFlags};

use crate::error::{Context, Result};

/// Ends a sandbox from any thread. Its running command and all later ones fail with [`crate::ErrorKind::Lost`].
#[derive(Clone)]
pub struct Interrupter(Arc<OwnedFd>);

impl Interrupter {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Arc::new(rustix::event::eventfd(0, EventfdFlags::CLOEXEC).doing("start the sandbox")?)))
    }

    /// Returns at once. The sandbox's processes are gone by the time that it has been dropped.
    pub fn interrupt(&self) {
        // This fails only if the counter is full, and then it has been interrupted already.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }
}

/// Waits until `answer` can be read. False if there was an interruption.
pub(super) fn wait_for(answer: impl AsFd, interrupters: &[Interrupter]) -> bool {
    let watched = interrupters.iter().map(|it| it.0.as_fd()).chain([answer.as_fd()]);
    let mut polled: Vec<_> = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let _ = rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None));
    polled[..interrupters.len()].iter().all(|fd| fd.revents().is_empty())
}
