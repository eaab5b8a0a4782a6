//! Runs a program on the host, such as git or the container engine, to its end.

use std::path::Path;
use std::process::{Command, Stdio};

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

/// A command that has none of the user's git settings, and never works in a repository that merely encloses `directory`.
pub(crate) fn without_git_settings(name: &str, directory: &Path) -> Command {
    let mut command = Command::new(name);
    command.current_dir(directory).stdin(Stdio::null()).env_clear();
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
    command.env("GIT_CEILING_DIRECTORIES", directory.parent().unwrap_or(directory));
    command
}

/// Git in a checkout, with the user's settings. No hook runs: hooks may live in the working tree, where an earlier
/// patch could have written them.
pub(crate) fn quiet_git(directory: &Path) -> Command {
    let mut command = Command::new("git");
    for setting in ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false"] {
        command.args(["-c", setting]);
    }
    command.arg("--no-optional-locks").current_dir(directory).stdin(Stdio::null());
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command
}
