//! Takes the state directory and the options, and says whether a sandbox works with them.

use std::path::Path;
use std::time::Duration;

use crate::cleanup::PROBE_PREFIX;
use crate::error::{Context, Result};
use crate::{Checkpoint, Exit, Options, SandboxError, Workspace, files};

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

/// Tries a write, a checkpoint and a fork in the real state directory. The error says how to fix what failed.
pub fn probe(home: &Path, options: &Options) -> Result<()> {
    let scratch = files::private_directory(&home.join(format!("{PROBE_PREFIX}{}", files::unique_name())));
    let scratch = scratch.map_err(|error| SandboxError::config(format!("{error}; point OFFSHOOT_HOME elsewhere")))?;
    let outcome = probe_in(&scratch, options);
    outcome.and(files::remove_tree(&scratch).at("remove", &scratch))
}

fn probe_in(scratch: &Path, options: &Options) -> Result<()> {
    let repository = scratch.join("repository");
    for (path, text) in [(".git/HEAD", "ref: refs/heads/main\n"), ("old/file", "")] {
        files::write_regular(&repository.join(path), text.as_bytes()).at("write in", scratch)?;
    }
    let options = Options { setup: None, ..options.clone() };
    let workspace = Workspace::open(&repository, &scratch.join("home"), &scratch.join("run"), &options)?;
    let mut checkpoint = Checkpoint::default();
    for command in ["rm -r old && mkdir old && echo new >new", "test -s new && test ! -e old/file"] {
        let mut sandbox = workspace.fork(&checkpoint)?;
        let output = sandbox.run(command, PROBE_TIMEOUT)?;
        if output.exit != Exit::Code(0) {
            return Err(SandboxError::config(format!(
                "the sandbox starts, but `{command}` failed in it; point OFFSHOOT_HOME at a local file system such as \
                 ext4, XFS or Btrfs. {}",
                String::from_utf8_lossy(&output.text).trim_end()
            )));
        }
        checkpoint = sandbox.checkpoint()?;
    }
    Ok(())
}
