//! `offshoot show`: takes a stored run, and prints its summary, a step or a patch.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;
use offshoot_batch::run_of_task;
use offshoot_engine::outcome::Outcome;
use offshoot_history::{BranchPoint, path, text};

use super::candidate::{chosen, numbered};
use crate::args::WhichRun;
use crate::exit::Status;
use crate::ui::summary::{Occasion, Summary};
use crate::ui::terminal::{self, Screen};
use crate::ui::{details, diff};

/// Show a run's result, one attempt, or one step
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot show
  offshoot show --attempt 2
  offshoot show --step 2:7
  offshoot show --attempt 2 --patch | git apply")]
pub struct Show {
    #[command(flatten)]
    which: WhichRun,
    /// Show this attempt's steps, patch and checks, or this of the given patches (from 1)
    #[arg(long, visible_alias = "candidate", value_name = "N")]
    attempt: Option<usize>,
    /// Show this step's reasoning, calls, output and edits
    #[arg(long, value_name = "ATTEMPT:STEP", conflicts_with = "attempt")]
    step: Option<BranchPoint>,
    /// Print the patch alone; with --step, as it stood after that step
    #[arg(long)]
    patch: bool,
    /// Print the object that `solve --json` prints
    #[arg(long, conflicts_with_all = ["attempt", "step", "patch"])]
    json: bool,
}

impl Show {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let stored = self.which.find(directory)?;
        let transcript = stored.database()?.transcript()?;
        let tree = &transcript.tree;
        // The commands that are suggested must find the run, and a batch's is not in the store.
        let task = self.which.run.as_deref().filter(|name| !self.json && run_of_task(name.as_ref()).is_some());
        let name = task.map_or(Ok(stored.id.as_str().into()), shlex::try_quote)?;
        let outcome = Outcome::of(&name, tree);
        let screen = Screen::of_stdout();
        match (self.step, self.attempt) {
            _ if self.json => terminal::print_json(&outcome)?,
            (Some(at), _) => {
                let attempts = text::count(tree.attempts.len(), "attempt");
                let attempt = tree.attempts.get(at.attempt);
                let steps = &attempt.with_context(|| format!("there is no step {at}: the run has {attempts}"))?.steps;
                let taken = text::count(steps.len(), "step");
                ensure!(at.kept < steps.len(), "there is no step {at}: attempt {} has {taken}", at.attempt + 1);
                if self.patch {
                    return print_patch(path::patch(&steps[..=at.kept]));
                }
                terminal::print_lines(&details::step(&name, &transcript, at, screen))?;
            }
            (None, number) if self.patch => {
                let failure = tree.verdict.as_ref().and_then(|verdict| verdict.failure.as_ref());
                if let Some(failure) = failure.filter(|_| number.is_none() && outcome.winner.is_some()) {
                    terminal::warn(&format!("this is the best patch, but it {failure}"));
                }
                return print_patch(chosen(&outcome, tree, number)?.and_then(|candidate| candidate.patch));
            }
            (None, Some(number)) => {
                let candidate = numbered(&outcome, tree, number)?;
                terminal::print_lines(&details::candidate(&name, &transcript, &candidate, number, screen))?;
            }
            (None, None) => {
                let occasion = Occasion::Shown { is_running: stored.is_in_use() };
                terminal::print_lines(&details::run(&Summary { outcome: &outcome, tree, occasion }, screen))?;
            }
        }
        Ok(Status::Success)
    }
}

fn print_patch(patch: Option<String>) -> Result<Status> {
    let Some(patch) = patch else {
        terminal::error("there is no patch. Leave out --patch to see why");
        return Ok(Status::NoGoodPatch);
    };
    diff::print(&patch)?;
    Ok(Status::Success)
}
