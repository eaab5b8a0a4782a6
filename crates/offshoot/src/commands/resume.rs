//! `offshoot resume`: takes an unfinished run, and gives its patch.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use offshoot_history::Settings;

use super::lifecycle;
use crate::args::{McpArgs, ModelArgs, OutputArgs, WhichRun};
use crate::exit::Status;

/// Finish a run that was interrupted, or that a provider's failure stopped
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot resume
  offshoot resume 4f1c2 --apply")]
pub struct Resume {
    #[command(flatten)]
    which: WhichRun,
    /// How many attempts run at once [default: as before]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    mcp: McpArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Resume {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let stored = self.which.find(directory)?;
        let tree = stored.database()?.tree()?;
        if tree.verdict.is_some() {
            return lifecycle::hand_over(&stored, &tree, &self.output);
        }
        drop(tree);
        let adjust = |settings: &mut Settings| {
            settings.jobs = self.jobs.unwrap_or(settings.jobs);
            self.model.apply(settings);
            self.mcp.apply(settings);
        };
        lifecycle::finish(lifecycle::reopen(&stored, adjust, &self.output)?, &self.output)
    }
}
