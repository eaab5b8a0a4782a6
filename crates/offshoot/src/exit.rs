//! How the process ends.

use std::{io, process, thread};

use offshoot_history::store::StoreError;
use offshoot_sandbox::{ErrorKind, SandboxError};
use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::ui::events::{self, Update};
use crate::ui::{line, terminal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    /// There is no patch, the best one fails a check, or it does not merge. For `code`, nothing matches.
    NoGoodPatch = 1,
    Usage = 2,
    /// A provider, the sandbox or the disk failed. The run can be resumed.
    Failure = 3,
    Interrupted = 130,
}

/// The command that goes on from here. Holding the lock also holds off an interrupt.
static RESUME_HINT: Mutex<Option<String>> = Mutex::new(None);

/// Prints the error, and says which status it calls for.
pub fn report(error: &anyhow::Error) -> Status {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        return refuse_arguments(usage);
    }
    let message = message(error);
    let status = if is_usage(error) { Status::Usage } else { Status::Failure };
    terminal::clear_live();
    terminal::error(&message);
    print_resume_hint(RESUME_HINT.lock().as_deref());
    events::cut_short(&Update::Failed { status: status as u8, message: &message });
    status
}

/// The error with its causes. Ours state their cause themselves, so one that is already there is not repeated.
pub fn message(error: &anyhow::Error) -> String {
    let join =
        |message: String, cause: String| if message.contains(&cause) { message } else { message + ": " + &cause };
    error.chain().map(ToString::to_string).reduce(join).unwrap_or_default()
}

/// Prints help, or what is wrong with the arguments. Clap quotes them as they are, and one may be an issue's text.
fn refuse_arguments(error: &clap::Error) -> Status {
    if !error.context().any(|(_, quoted)| quoted.to_string().contains(line::is_active)) {
        error.exit();
    }
    terminal::say(error.to_string().trim_end());
    Status::Usage
}

fn is_usage(error: &anyhow::Error) -> bool {
    let of_engine = error.downcast_ref().map(offshoot_engine::Error::is_usage);
    let of_store = error.downcast_ref().map(StoreError::is_usage);
    let of_sandbox = error.downcast_ref::<SandboxError>().map(|error| error.kind() == ErrorKind::Config);
    of_engine.or(of_store).or(of_sandbox).unwrap_or(true)
}

/// Names the command to suggest if the process fails or is interrupted.
pub fn set_resume_hint(command: Option<String>) {
    *RESUME_HINT.lock() = command;
}

fn print_resume_hint(command: Option<&str>) {
    if let Some(command) = command {
        terminal::say(&format!("Nothing is lost. To go on: {command}"));
    }
}

/// Makes Ctrl-C end the process at once. That is safe, since a run must survive being killed at any moment anyway.
pub fn stop_on_interrupt() -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)))?;
    thread::spawn(move || {
        signals.forever().next();
        let resume_hint = RESUME_HINT.lock();
        terminal::freeze_live();
        terminal::say("Interrupted.");
        print_resume_hint(resume_hint.as_deref());
        events::cut_short(&Update::Interrupted { status: Status::Interrupted as u8 });
        process::exit(Status::Interrupted as i32);
    });
    Ok(())
}

/// Whether the process was started with the signal ignored, as `nohup` and a script's `&` do.
#[expect(unsafe_code, reason = "no safe call reads a signal's action")]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Does `work` to its end before any interrupt is heeded.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _held = RESUME_HINT.lock();
    work()
}
