//! The command line: it turns arguments into settings, and events into words.

mod args;
mod commands;
mod config;
mod exit;
mod forge;
mod home;
mod input;
#[cfg(feature = "local")]
mod local_model;
mod patch_source;
#[cfg(test)]
mod reference;
mod report;
mod ui;

use std::process::ExitCode;

fn main() -> ExitCode {
    offshoot_sandbox::run_helper_if_invoked();
    #[cfg(feature = "local")]
    local_model::limit_threads();
    let command_line = config::read_command_line::<commands::Cli>().inspect_err(commands::note_refusal);
    let status = command_line.and_then(|(cli, configuration)| cli.run(&configuration));
    let status = status.unwrap_or_else(|error| exit::report(&error));
    ExitCode::from(status as u8)
}
