//! Runs a program on the host, such as git or the container engine, to its end.

use std::process::Command;

/// What the program printed, or else its complaint.
pub(crate) fn output(command: &mut Command) -> Result<Vec<u8>, String> {
    let output =
        command.output().map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
    if output.status.success() { Ok(output.stdout) } else { Err(trimmed(&output.stderr)) }
}

pub(crate) fn text(command: &mut Command) -> Result<String, String> {
    output(command).map(|bytes| trimmed(&bytes))
}

pub(crate) fn trimmed(printed: &[u8]) -> String {
    String::from_utf8_lossy(printed).trim().to_owned()
}
