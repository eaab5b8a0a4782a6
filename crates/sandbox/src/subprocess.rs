//! Takes a process that was started as one of ours to the code for its role.

#![allow(unsafe_code)]

use crate::command_server::{APPLY_ROLE, CONTAINER_ROLE, IN_PLACE_ROLE, OVERLAY_ROLE, ROLE_VARIABLE};

/// Does not return if this process was started as a sandbox's server. Call it first in `main`.
pub extern "C" fn run_helper_if_invoked() {
    let job = match std::env::var(ROLE_VARIABLE).as_deref() {
        Ok(CONTAINER_ROLE) => crate::docker::subprocess_main,
        Ok(IN_PLACE_ROLE) => crate::in_place::subprocess_main,
        Ok(OVERLAY_ROLE) => crate::overlay::subprocess_main,
        Ok(APPLY_ROLE) => crate::checkout::subprocess_main,
        _ => return,
    };
    detach();
    std::process::exit(i32::from(job().is_err()));
}

/// Test binaries have no `main` of ours, and need real sandboxes too.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = run_helper_if_invoked;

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
