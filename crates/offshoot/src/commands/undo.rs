//! `offshoot undo`: takes the last patch that was applied out of the checkout again.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use offshoot_history::text;
use offshoot_sandbox::checkout::{self, Applied, ApplyError, Undone};

use super::apply;
use crate::args::{self, WhichRun};
use crate::exit::{self, Status};
use crate::home;
use crate::ui::terminal;

/// Take back the last patch that Offshoot applied, and keep the edits made since
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot undo
  offshoot undo 4f1c2")]
pub struct Undo {
    /// Take back the last patch of this run [default: of any run]
    run: Option<String>,
}

impl Undo {
    pub fn run(self, directory: &Path) -> Result<Status> {
        exit::stop_on_interrupt()?;
        let stored = self.run.map(|run| WhichRun { run: Some(run) }.find(directory)).transpose()?;
        let repository = match &stored {
            Some(stored) => apply::target(directory, &stored.database()?.tree()?.settings.repository)?,
            None => args::repository(directory)?,
        };
        let (store, run, place) = (home::store()?, stored.map(|stored| stored.id), repository.display());
        let refusal =
            match exit::uninterrupted(|| checkout::undo_in_checkout(&repository, store.home(), run.as_deref())) {
                Ok(Some(undone)) => {
                    terminal::say(&describe(undone, &repository));
                    return Ok(Status::Success);
                }
                Ok(None) => {
                    let whose = run.map(|run| format!(" from run {run}")).unwrap_or_default();
                    format!("there is nothing to undo: {place} has no patch that Offshoot applied{whose}")
                }
                Err(error @ ApplyError::EditedSince { .. }) => error.to_string(),
                Err(ApplyError::Sandbox(error)) => return Err(error.into()),
                Err(error) => return Err(error.into()),
            };
        terminal::error(&refusal);
        Ok(Status::NoGoodPatch)
    }
}

fn describe(Undone { run, label, on_top_of, result }: Undone, repository: &Path) -> String {
    let place = repository.display();
    let done = match result {
        Applied::Already => format!("{place} no longer has {label} of run {run}, so nothing was changed"),
        Applied::Written { files, backup, .. } => format!(
            "Took back {label} of run {run}, from {} in {place}\nWhat it overwrote is saved in {}",
            text::count(files, "file"),
            backup.display()
        ),
    };
    let rest = on_top_of.map(|earlier| format!("\nIt was a follow-up to {earlier}, which was left as it is"));
    done + &rest.unwrap_or_default()
}
