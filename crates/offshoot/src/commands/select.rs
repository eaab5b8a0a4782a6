//! `offshoot select`: takes patches, and gives the best.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use offshoot_engine::select;
use offshoot_history::Settings;

use super::lifecycle;
use crate::args::{self, CheckArgs, IssueArgs, McpArgs, ModelArgs, OutputArgs, PromptArgs, SandboxArgs};
use crate::exit::Status;
use crate::patch_source;

/// Choose among patches from any tool or person
#[derive(Args)]
#[command(after_help = "\
No model is called unless you name one with -m, or a selector that needs one.

Examples:
  offshoot select a.patch b.patch c.patch | git apply
  offshoot select fix-mean origin/fix-mean-2 ../worktree
  offshoot select *.diff --accept 'pytest tests/test_bug.py' --apply
  offshoot select *.diff -f issue.md --selector agents
  offshoot select */preds.json --instance django__django-11099")]
pub struct Select {
    /// Diffs against the checkout, branches, worktrees, SWE-bench predictions or Trae's candidates; - is standard input
    #[arg(required = true, value_name = "PATCH|BRANCH|WORKTREE")]
    patches: Vec<PathBuf>,
    /// Read the issue from a file, or from standard input with -; only models need it
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The task to take from predictions or candidates that have several
    #[arg(long, value_name = "ID")]
    instance: Option<String>,
    #[command(flatten)]
    choosing: ChoosingArgs,
    #[command(flatten)]
    output: OutputArgs,
}

/// Everything that shapes a run that only chooses.
#[derive(Args, Clone)]
pub struct ChoosingArgs {
    /// How many sandboxes run at once [default: 4]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    #[command(flatten)]
    pub checks: CheckArgs,
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    prompts: PromptArgs,
    #[command(flatten)]
    mcp: McpArgs,
}

impl ChoosingArgs {
    /// Makes the changes that the flags ask for, but for those to models.
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        settings.jobs = self.jobs.unwrap_or(settings.jobs);
        self.checks.apply(settings);
        self.mcp.apply(settings);
        self.sandbox.apply(settings)?;
        self.prompts.apply(settings)
    }

    pub fn settings(&self, repository: &Path, issue: String) -> Result<Settings> {
        let mut settings = args::starting_settings(repository);
        self.apply(&mut settings)?;
        let model_use = select::named(&settings.selector)?.model_use();
        if model_use == select::ModelUse::Required {
            self.model.apply_or_choose(&mut settings)?;
        } else {
            self.model.apply(&mut settings);
        }
        self.model.apply_default_budget(&mut settings);
        if issue.is_empty() && settings.has_model() && model_use != select::ModelUse::Never {
            bail!(
                "a model cannot judge the patches without the issue. Give it with -f FILE, or use --selector evidence"
            );
        }
        Ok(Settings { issue, only_chooses: true, ..settings })
    }
}

impl Select {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let repository = args::repository(directory)?;
        let from_stdin = self.patches.iter().chain(&self.file).filter(|path| *path == Path::new("-")).count();
        ensure!(from_stdin <= 1, "standard input can be read only once. Put all but one of the inputs in files");
        let (submissions, their_issue) = patch_source::read(&repository, &self.patches, self.instance.as_deref())?;
        let issue = self.file.as_deref().map(IssueArgs::read_file).transpose()?.unwrap_or(their_issue);
        let run = lifecycle::create(self.choosing.settings(&repository, issue)?, &self.output)?;
        run.submit(&submissions)?;
        lifecycle::finish(run, &self.output)
    }
}
