//! `offshoot solve`: takes an issue, and gives a patch.

use std::path::Path;

use anyhow::Result;
use clap::Args;

use super::lifecycle;
use crate::args::{self, IssueArgs, OutputArgs, RunArgs};
use crate::exit::Status;

/// Make several attempts at an issue, and print the best patch
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot solve 'mean([]) raises; it should return 0' | git apply
  offshoot solve -f issue.md -n 10 --budget 5 --apply
  offshoot solve --accept 'pytest tests/test_bug.py'
  offshoot solve -f issue.md -m chat/my-model --base-url http://localhost:8080/v1")]
pub struct Solve {
    #[command(flatten)]
    issue: IssueArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Solve {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let repository = args::repository(directory)?;
        let is_only_a_command =
            self.run.checks.accept.is_some() && self.issue.issue.is_none() && self.issue.file.is_none();
        let issue = (!is_only_a_command).then(|| self.issue.read()).transpose()?;
        let mut settings = self.run.settings(&repository)?;
        args::enter_package(&mut settings, directory);
        settings.issue = issue.or_else(|| settings.issue_of_accept()).unwrap_or_default();
        lifecycle::finish(lifecycle::create(settings, &self.output)?, &self.output)
    }
}
