//! `offshoot resume`: takes an unfinished run, and gives its patch.

use std::path::Path;

use anyhow::Result;
use clap::Args;

use super::lifecycle::{self, ReopenArgs};
use crate::exit::Status;

/// Finish a run that was interrupted, or that a provider's failure stopped
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot resume
  offshoot resume 4f1c2 --apply")]
pub struct Resume {
    #[command(flatten)]
    run: ReopenArgs,
}

impl Resume {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let stored = self.run.which.find(directory)?;
        let finished = Some(stored.database()?.tree()?).filter(|tree| tree.verdict.is_some());
        match finished {
            Some(tree) => lifecycle::hand_over(&stored, &tree, &self.run.output),
            None => lifecycle::finish(self.run.reopen(&stored, |_| ())?, &self.run.output),
        }
    }
}
