//! `offshoot retry`: takes a finished run, adds attempts, and gives the new choice.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use offshoot_history::{BranchPoint, Settings};

use super::lifecycle;
use crate::args::{McpArgs, ModelArgs, OutputArgs, WhichRun, named};
use crate::exit::Status;

/// Add attempts to a finished run, from a step and with a hint, then choose again
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot retry --hint 'The cause is in the cache, not the parser.'
  offshoot retry --from 2:7 -n 3 -m openai/gpt-6.2-sol")]
pub struct Retry {
    #[command(flatten)]
    which: WhichRun,
    /// The step to redo: 2:7 keeps steps 1 to 6 of attempt 2 [default: the best attempt's first edit]
    #[arg(long, value_name = "ATTEMPT:STEP")]
    from: Option<BranchPoint>,
    /// Advice for the model
    #[arg(long, value_name = "TEXT")]
    hint: Option<String>,
    /// How many attempts to add
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1)]
    attempts: usize,
    /// How many attempts run at once [default: as before]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// The most steps in one attempt, inherited ones included [default: as before]
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
    /// How the patch is chosen [default: as before]
    #[arg(long, value_name = "S", value_parser = named(offshoot_engine::select::names()), ignore_case = true)]
    selector: Option<&'static str>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    mcp: McpArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Retry {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let stored = self.which.find(directory)?;
        let adjust = |settings: &mut Settings| {
            settings.jobs = self.jobs.unwrap_or(settings.jobs);
            settings.max_steps = self.max_steps.unwrap_or(settings.max_steps);
            self.selector.inspect(|&name| settings.selector = name.into());
            self.model.apply(settings);
            self.mcp.apply(settings);
        };
        let run = lifecycle::reopen(&stored, adjust, &self.output)?;
        run.retry(&offshoot_engine::Retry { from: self.from, hint: self.hint, attempts: self.attempts })?;
        lifecycle::finish(run, &self.output)
    }
}
