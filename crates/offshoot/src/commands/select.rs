//! `offshoot select`: takes patches, and gives the best.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use offshoot_batch::input;
use offshoot_batch::pools::{self, Task};
use offshoot_engine::{Submission, select};
use offshoot_history::{MAX_ATTEMPTS, Settings, text};

use super::lifecycle;
use crate::args::{self, CheckArgs, IssueArgs, McpArgs, ModelArgs, OutputArgs, PromptArgs, SandboxArgs};
use crate::exit::Status;

const LARGEST_FILE: u64 = 256 << 20;

/// Choose among patches from any tool or person
#[derive(Args)]
#[command(after_help = "\
No model is called unless you name one with -m, or a selector that needs one.

Examples:
  offshoot select a.patch b.patch c.patch | git apply
  offshoot select *.diff --accept 'pytest tests/test_bug.py' --apply
  offshoot select *.diff -f issue.md --selector agents
  offshoot select candidates.jsonl --instance django__django-11099")]
pub struct Select {
    /// Unified diffs against the checkout, or a candidates file as Trae writes it; - is standard input
    #[arg(required = true, value_name = "PATCH")]
    patches: Vec<PathBuf>,
    /// Read the issue from a file, or from standard input with -; only models need it
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The task to take from a candidates file that has several
    #[arg(long, value_name = "ID")]
    instance: Option<String>,
    #[command(flatten)]
    choosing: ChoosingArgs,
    #[command(flatten)]
    output: OutputArgs,
}

/// Everything that shapes a run that only chooses.
#[derive(Args)]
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
    pub fn settings(&self, repository: &Path, issue: String) -> Result<Settings> {
        let mut settings = args::starting_settings(repository);
        settings.jobs = self.jobs.unwrap_or(settings.jobs);
        self.checks.apply(&mut settings);
        self.sandbox.apply(&mut settings)?;
        self.prompts.apply(&mut settings)?;
        self.mcp.apply(&mut settings);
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
        let (submissions, their_issue) = self.read_patches()?;
        let issue = self.file.as_deref().map(IssueArgs::read_file).transpose()?.unwrap_or(their_issue);
        let run = lifecycle::create(self.choosing.settings(&repository, issue)?, &self.output)?;
        run.submit(&submissions)?;
        lifecycle::finish(run, &self.output)
    }

    /// The patches, and the issue if a candidates file has it.
    fn read_patches(&self) -> Result<(Vec<Submission>, String)> {
        let (mut submissions, mut issue) = (Vec::new(), String::new());
        for path in &self.patches {
            let bytes = input::read_bytes(path, LARGEST_FILE)?;
            if is_json(path, &text::decode(&bytes)) {
                let task = self.task_in(path, &bytes)?;
                submissions.extend(task.patches);
                issue = task.issue;
            } else {
                submissions.push(Submission { label: path.display().to_string(), bytes, ..Submission::default() });
            }
            ensure!(submissions.len() <= MAX_ATTEMPTS, "there are more than {MAX_ATTEMPTS} patches. Choose in parts");
        }
        ensure!(!submissions.is_empty(), "the task has no patches. Name another with --instance");
        Ok((submissions, issue))
    }

    fn task_in(&self, path: &Path, bytes: &[u8]) -> Result<Task> {
        let mut tasks: Vec<_> = pools::parse(path, bytes)?.into_iter().map(|pool| pool.task).collect();
        let (file, first) = (path.display(), &tasks[0].instance_id);
        match &self.instance {
            None if tasks.len() == 1 => Ok(tasks.remove(0)),
            None => bail!("{file} has {} tasks. Name one, as in --instance {first}", tasks.len()),
            Some(id) => match tasks.iter().position(|task| task.instance_id == *id) {
                Some(position) => Ok(tasks.remove(position)),
                None => bail!("{file} has no task `{id}`. Name one that it has, as in --instance {first}"),
            },
        }
    }
}

/// An object or a list of them. A patch may start with a bracket too, as in `[PATCH] Fix the mean`.
fn is_json(path: &Path, text: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
        || text.trim_start().trim_start_matches('[').trim_start().starts_with('{')
}
