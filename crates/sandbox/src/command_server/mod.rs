//! The process that runs a sandbox's commands and touches its files: this same binary, started again.
//!
//! It reads requests on stdin and answers on stdout. When stdin closes, as it does however the main process ends,
//! it kills everything that it started and exits.

mod client;
mod interrupter;
mod machine;
mod port;
mod processes;
mod protocol;
mod runner;
mod serve;

use std::os::unix::process::CommandExt;
use std::process::Command;

pub(crate) use client::Client;
pub use interrupter::Interrupter;
pub use protocol::Activity;
pub(crate) use protocol::{Background, FileError, Request};
pub(crate) use serve::serve;

/// Names the job that a helper process was started for.
pub(crate) const ROLE_VARIABLE: &str = "OFFSHOOT_SANDBOX_HELPER";
pub(crate) const CONTAINER_ROLE: &str = "container";
pub(crate) const IN_PLACE_ROLE: &str = "in-place";
pub(crate) const OVERLAY_ROLE: &str = "overlay";
pub(crate) const APPLY_ROLE: &str = "apply";

/// This binary as a server, with none of our environment.
pub(crate) fn command(role: &str) -> Command {
    // Unlike its path, this still names the running binary after an upgrade has replaced it.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("offshoot-sandbox").env_clear().env(ROLE_VARIABLE, role).current_dir("/");
    command
}

/// The most processes and threads that one sandbox may have on this machine.
pub(crate) fn max_processes(limits: &crate::Limits) -> u64 {
    limits.processes.min(*machine::PROCESSES / 3)
}
