//! `offshoot batch`: real runs in containers, the cost of a step there, and many tasks.

pub mod experiments;
mod images;
pub mod recorded;
pub mod scale;
pub mod step;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use offshoot_testkit::{Offshoot, Server};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::Context;

const ONE_ATTEMPT: &[&str] = &["--strategy", "sample", "-n", "1"];

/// An instances file, and the output directory beside it.
struct Batch {
    offshoot: Offshoot,
    directory: TempDir,
}

impl Batch {
    fn of(context: &Context, instances: impl IntoIterator<Item = Value>) -> Result<Batch> {
        let directory = context.scratch()?;
        let lines: String = instances.into_iter().map(|instance| format!("{instance}\n")).collect();
        fs::write(directory.path().join("tasks.jsonl"), lines)?;
        let offshoot = context.without_budget(directory.path())?;
        Ok(Batch { offshoot, directory })
    }

    /// With no tests, and no model call for selection.
    fn command(&self, server: &Server, arguments: &[&str]) -> Command {
        let mut command =
            self.offshoot.command(&["batch", "tasks.jsonl", "-o", "out", "--no-test", "--selector", "vote"]);
        command.args(["-m", "chat/scripted", "--base-url", &server.base_url()]).args(arguments);
        command
    }

    fn output(&self, name: &str) -> PathBuf {
        self.directory.path().join("out").join(name)
    }

    /// The predicted patches, by id.
    fn patches(&self) -> Result<BTreeMap<String, String>> {
        let read = |line: &str| {
            let prediction: Value = serde_json::from_str(line)?;
            let field = |name: &str| prediction[name].as_str().unwrap_or_default().to_owned();
            Ok((field("instance_id"), field("model_patch")))
        };
        fs::read_to_string(self.output("predictions.jsonl"))?.lines().map(read).collect()
    }
}
