//! The process that runs a sandbox's commands and touches its files: this same binary, started again.
//!
//! It reads requests on stdin and answers on stdout. When stdin closes, as it does however the main process ends,
//! it kills everything that it started and exits.

#![allow(unsafe_code)]

mod client;
mod machine;
mod processes;
pub(crate) mod protocol;
mod runner;
mod serve;

use std::os::unix::process::CommandExt;
use std::process::Command;

pub(crate) use client::Shell;
pub(crate) use serve::{pipes, serve, serve_with};

/// Names the job that a helper process was started for.
pub(crate) const ROLE_VARIABLE: &str = "OFFSHOOT_SANDBOX_HELPER";
pub(crate) const CONTAINER_ROLE: &str = "container";
pub(crate) const IN_PLACE_ROLE: &str = "in-place";
pub(crate) const OVERLAY_ROLE: &str = "overlay";
pub(crate) const APPLY_ROLE: &str = "apply";

/// Does not return if this process was started as a sandbox's helper. Call it first in `main`.
pub extern "C" fn run_helper_if_invoked() {
    let job = match std::env::var(ROLE_VARIABLE).as_deref() {
        Ok(CONTAINER_ROLE) => crate::docker::keep,
        Ok(IN_PLACE_ROLE) => crate::none::keep,
        Ok(OVERLAY_ROLE) => crate::overlay::keep,
        Ok(APPLY_ROLE) => crate::checkout::serve_application,
        _ => return,
    };
    detach();
    std::process::exit(i32::from(job().is_err()));
}

/// Test binaries have no `main` of ours, and need real sandboxes too.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = run_helper_if_invoked;

/// This binary as a helper, with none of our environment.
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

/// Sheds what was inherited from the user's shell: its terminal, stray descriptors and ignored signals.
fn detach() {
    let _ = rustix::process::setsid();
    // SAFETY: nothing in this process owns a descriptor above stderr yet, and no handler is installed.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGCHLD] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
    }
}
