use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use offshoot_engine::outcome::{CandidateOutcome, Outcome};
use offshoot_history::store::StoredRun;
use offshoot_history::text;
use offshoot_sandbox::checkout::{self, ApplyError};

use super::candidate::chosen;
use crate::args::{self, WhichRun};
use crate::exit::{self, Status};
use crate::ui::{commit_message, terminal, words};

/// Merge a run's patch into the checkout, wholly or not at all, or commit it on a new branch
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot apply
  offshoot apply --attempt 3
  offshoot apply --branch fix-mean")]
pub struct Apply {
    #[command(flatten)]
    which: WhichRun,
    /// Take this attempt, or this of the given patches, in place of the winner (from 1)
    #[arg(long, visible_alias = "candidate", value_name = "N")]
    attempt: Option<usize>,
    /// Commit it on a new branch from HEAD, and leave the working tree and the index alone
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

impl Apply {
    pub fn run(self, directory: &Path) -> Result<Status> {
        exit::stop_on_interrupt()?;
        let stored = self.which.find(directory)?;
        let tree = stored.database()?.tree()?;
        let outcome = Outcome::of(&stored.id, &tree);
        let candidate = chosen(&outcome, &tree, self.attempt)?;
        let Some((candidate, patch)) = candidate.as_ref().and_then(|it| Some((it, it.patch.as_ref()?))) else {
            terminal::error(&format!("there is no patch to apply. `offshoot show {}` says why", stored.id));
            return Ok(Status::NoGoodPatch);
        };
        let repository = target(directory, &tree.settings.repository)?;
        let is_winner = outcome.winner.is_some_and(|winner| outcome.candidates[winner].attempt == candidate.attempt)
            && outcome.patch == candidate.patch;
        let fault = if is_winner { outcome.failure.clone() } else { fault_of(candidate) };
        if let Some(fault) = &fault {
            terminal::warn(&format!("{}: {fault}", candidate.label));
        }
        let done = match &self.branch {
            None => to_checkout(&stored, &repository, patch),
            Some(name) => {
                let message = commit_message::of(&outcome, &tree, candidate, is_winner, fault);
                to_branch(&stored, &repository, patch, name, &message)
            }
        };
        match done {
            Err(error) if matches!(error.downcast_ref(), Some(ApplyError::NoBranch(_))) => Err(error),
            done => Ok(report(&stored, done)),
        }
    }
}

/// -C names another clone or worktree. Without it the patch goes where it was made, wherever the user stands.
fn target(directory: &Path, origin: &Path) -> Result<PathBuf> {
    if directory != Path::new(".") {
        return args::repository(directory);
    }
    // The search for a repository climbs, and must not end at one that merely holds the old one's place.
    args::repository(origin).ok().filter(|found| found == origin).with_context(|| {
        format!("the run's repository is no longer at {}. Name the checkout with -C PATH", origin.display())
    })
}

fn fault_of(candidate: &CandidateOutcome) -> Option<String> {
    let broken =
        (!candidate.regressions.is_empty()).then(|| format!("breaks {}", words::some_of(&candidate.regressions, 3)));
    let rejected = (candidate.accepted == Some(false)).then(|| "fails the acceptance command".to_owned());
    broken.or(rejected).or_else(|| candidate.dropped.clone())
}

/// Returns what to tell the user.
pub fn to_checkout(stored: &StoredRun, repository: &Path, patch: &str) -> Result<String> {
    let changes = stored.database()?.changes_of(patch)?;
    exit::uninterrupted(|| checkout::apply_to_checkout(repository, &changes, &stored.dir.join("apply")))?;
    Ok(format!("Applied to {} in {}", text::count(changes.len(), "file"), repository.display()))
}

fn to_branch(stored: &StoredRun, repository: &Path, patch: &str, name: &str, message: &str) -> Result<String> {
    let changes = stored.database()?.changes_of(patch)?;
    let commit = exit::uninterrupted(|| checkout::commit_to_branch(repository, &changes, name, message))?;
    if commit.leaves_out_work {
        terminal::note(
            "the branch has the patch alone. Your uncommitted work is not on it, and tests may depend on that.",
        );
    }
    let switch = shlex::try_join(["git", "switch", name])?;
    Ok(format!("Committed {} on the new branch {name}. To go there: {switch}", commit.short_id))
}

/// Says how applying went.
pub fn report(stored: &StoredRun, applied: Result<String>) -> Status {
    match applied {
        Ok(said) => {
            terminal::say(&said);
            Status::Success
        }
        Err(error) => {
            terminal::error(&format!("{error}\nThe patch is kept: offshoot show {} --patch", stored.id));
            Status::NoGoodPatch
        }
    }
}
