//! The command line: it turns arguments into settings, and events into words.

mod args;
mod batch;
mod commands;
mod config;
mod drive;
#[cfg(feature = "local")]
mod embedded;
mod exit;
mod home;
mod input;
mod pools;
#[cfg(test)]
mod reference;
mod report;
mod tracker;
mod ui;

use std::process::ExitCode;

fn main() -> ExitCode {
    offshoot_sandbox::run_helper_if_invoked();
    #[cfg(feature = "local")]
    embedded::limit_threads();
    let status = config::read_command_line().and_then(|(cli, configuration)| cli.run(&configuration));
    let status = status.unwrap_or_else(|error| exit::report(&error));
    ExitCode::from(status as u8)
}
