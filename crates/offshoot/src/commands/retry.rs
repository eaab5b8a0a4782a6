//! `offshoot retry`: takes a finished run, adds attempts, and gives the new choice.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use offshoot_history::BranchPoint;

use super::lifecycle::{self, ReopenArgs};
use crate::exit::Status;

/// Add attempts to a finished run, from a step and with a hint, then choose again
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot retry --hint 'The cause is in the cache, not the parser.'
  offshoot retry --from 2:7 -n 3 -m openai/gpt-6.2-sol")]
pub struct Retry {
    /// The step to redo: 2:7 keeps steps 1 to 6 of attempt 2 [default: the best attempt's first edit]
    #[arg(long, value_name = "ATTEMPT:STEP")]
    from: Option<BranchPoint>,
    /// Advice for the model
    #[arg(long, value_name = "TEXT")]
    hint: Option<String>,
    /// How many attempts to add
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1)]
    attempts: usize,
    /// The most steps in one attempt, inherited ones included [default: as before]
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
    #[command(flatten)]
    run: ReopenArgs,
}

impl Retry {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let run = self.run.reopen(&self.run.which.find(directory)?, |settings| {
            settings.max_steps = self.max_steps.unwrap_or(settings.max_steps);
        })?;
        run.retry(&offshoot_engine::Retry { from: self.from, hint: self.hint, attempts: self.attempts })?;
        lifecycle::finish(run, &self.run.output)
    }
}
