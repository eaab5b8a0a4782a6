//! `offshoot apply`: takes a stored run, and writes one of its patches to the checkout or to a new branch.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use clap::Args;
use offshoot_engine::outcome::{CandidateOutcome, Outcome};
use offshoot_history::store::StoredRun;
use offshoot_history::{Tree, text};
use offshoot_sandbox::checkout::{self, Applied, ApplyError, Commit, LeakGuard, Patches};

use super::candidate::{chosen, patches};
use super::push::{Proposal, PushArgs};
use crate::args::{self, WhichRun};
use crate::exit::{self, Status};
use crate::home;
use crate::ui::{commit_message, pull_request, terminal, words};

/// In a run's directory, this says that a later `solve` or `select` in its repository made no run.
const SUPERSEDED: &str = "superseded";

/// Merge a run's patch into the checkout, wholly or not at all, or commit it on a new branch
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot apply
  offshoot apply --attempt 3
  offshoot apply --branch fix-mean
  offshoot apply --branch fix-mean --push")]
pub struct Apply {
    #[command(flatten)]
    which: WhichRun,
    /// Take this attempt, or this of the given patches, in place of the winner (from 1)
    #[arg(long, visible_alias = "candidate", value_name = "N")]
    attempt: Option<usize>,
    /// Commit it on a new branch from HEAD, and leave the working tree and the index alone
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    #[command(flatten)]
    push: PushArgs,
}

impl Apply {
    pub fn run(self, directory: &Path) -> Result<Status> {
        exit::stop_on_interrupt()?;
        let stored = self.which.find(directory)?;
        let tree = stored.database()?.tree()?;
        let (run, title) = (&stored.id, words::title(&tree.settings.issue));
        refuse_if_superseded(&self.which, &stored, &title, "apply")?;
        let outcome = Outcome::of(&stored.id, &tree);
        let candidate = chosen(&outcome, &tree, self.attempt)?;
        let Some(candidate) = candidate.as_ref().filter(|it| it.patch.is_some()) else {
            terminal::error(&format!("there is no patch to apply. `offshoot show {}` says why", stored.id));
            return Ok(Status::NoGoodPatch);
        };
        let repository = target(directory, &tree.settings.repository)?;
        let is_winner = outcome.winner.is_some_and(|winner| outcome.candidates[winner].attempt == candidate.attempt)
            && outcome.patch == candidate.patch;
        let fault = if is_winner { outcome.failure.clone() } else { fault_of(candidate, &tree) };
        let about = if title.is_empty() { String::new() } else { format!(": {title}") };
        terminal::say(&format!("Run {run}, {}{about}", candidate.label));
        if let Some(fault) = &fault {
            terminal::warn(&format!("{}: {fault}", candidate.label));
        }
        let patches = patches(&stored, &tree, &outcome, candidate);
        let Some(branch) = &self.branch else {
            return Ok(report(&stored, patches.and_then(|patches| to_checkout(&repository, &stored, patches))));
        };
        let (remote, guard) = (self.push.remote(&repository)?, LeakGuard::new(&repository)?);
        let message = |is_as_checked| {
            let hide = |text: &str| guard.hide(text);
            let message = commit_message::of(&outcome, &tree, candidate, is_winner, fault.clone(), is_as_checked, hide);
            // The user can read a message that stays here before anyone else does.
            if remote.is_some() { pull_request::without_commands(&message) } else { message }
        };
        let commit = |patches| to_branch(&stored, &repository, &patches, branch, remote.is_some(), message);
        let commit = match patches.and_then(commit) {
            Ok(commit) => commit,
            Err(error) if matches!(error.downcast_ref(), Some(ApplyError::NoBranch(_))) => return Err(error),
            Err(error) => return Ok(report(&stored, Err(error))),
        };
        let Some(remote) = &remote else { return Ok(Status::Success) };
        let title = text::headline(&message(commit.is_as_checked), usize::MAX);
        let outcome = if is_winner { outcome } else { pull_request::with_winner(&outcome, candidate, fault) };
        Ok(Proposal { commit: &commit, branch, title: &title, outcome: &outcome, tree: &tree, guard: &guard }
            .publish(remote))
    }
}

/// `command` is what the user typed, less the run's id.
pub fn refuse_if_superseded(which: &WhichRun, stored: &StoredRun, title: &str, command: &str) -> Result<()> {
    let run = &stored.id;
    ensure!(
        which.run.is_some() || !stored.dir.join(SUPERSEDED).exists(),
        "the last `solve` or `select` here did not start, so it has no patch. The run before it is {run} \
         ({title}). To take that one: offshoot {command} {run}"
    );
    Ok(())
}

/// Called when a `solve` or `select` that began at `started` has failed, so that a bare `apply` does not take an
/// earlier run's patch for this one's.
pub fn note_failed_start(directory: &Path, started: SystemTime) -> Option<()> {
    let latest = home::store().ok()?.latest(&offshoot_sandbox::repository_root(directory).ok()?).ok()?;
    // File times come from a clock that lags by a few milliseconds.
    let is_its_own =
        latest.dir.metadata().ok()?.created().is_ok_and(|made| made + Duration::from_millis(10) >= started);
    (!is_its_own).then(|| std::fs::write(latest.dir.join(SUPERSEDED), "").ok())?
}

/// -C names another clone or worktree. Without it the patch goes where it was made, wherever the user stands.
pub fn target(directory: &Path, origin: &Path) -> Result<PathBuf> {
    if directory != Path::new(".") {
        return args::repository(directory);
    }
    // The search for a repository climbs, and must not end at one that merely holds the old one's place.
    args::repository(origin).ok().filter(|found| found == origin).with_context(|| {
        format!("the run's repository is no longer at {}. Name the checkout with -C PATH", origin.display())
    })
}

fn fault_of(candidate: &CandidateOutcome, tree: &Tree) -> Option<String> {
    let broken =
        (!candidate.regressions.is_empty()).then(|| format!("breaks {}", words::some_of(&candidate.regressions, 3)));
    let rejected = (candidate.accepted == Some(false)).then(|| "fails the acceptance command".to_owned());
    let is_outdated = candidate.attempt.is_some_and(|number| tree.is_outdated(number - 1));
    broken
        .or(rejected)
        .or_else(|| candidate.fault.clone())
        .or_else(|| candidate.dropped.clone().filter(|_| !is_outdated))
}

/// Returns what to tell the user.
pub fn to_checkout(repository: &Path, stored: &StoredRun, patches: Patches) -> Result<String> {
    let (store, place) = (home::store()?, repository.display());
    Ok(match exit::uninterrupted(|| checkout::apply_to_checkout(repository, store.home(), &stored.dir, patches))? {
        Applied::Already => format!("This patch is already applied in {place}, so nothing was changed"),
        Applied::Written { files, replaced, on_top_of, removed_by_user, backup } => {
            if !removed_by_user.is_empty() {
                let files = words::some_of(&removed_by_user, 3);
                terminal::warn(&format!(
                    "the earlier patch was removed from {files} and stays out, so this is not the patch that was checked."
                ));
            }
            let (files, backup) = (text::count(files, "file"), backup.display());
            let kept = on_top_of.map(|label| format!(", on top of {label}")).unwrap_or_default();
            let replaced = replaced.map(|label| format!(", in place of {label}")).unwrap_or_default();
            format!(
                "Applied to {files} in {place}{kept}{replaced}\n\
                 `offshoot undo` takes it back. What it overwrote is saved in {backup}"
            )
        }
    })
}

fn to_branch(
    stored: &StoredRun,
    repository: &Path,
    patches: &Patches,
    name: &str,
    may_exist: bool,
    message: impl FnOnce(bool) -> String,
) -> Result<Commit> {
    let commit =
        exit::uninterrupted(|| checkout::commit_to_branch(repository, patches, name, may_exist, &stored.dir, message))?;
    if commit.is_earlier {
        return Ok(commit);
    }
    if commit.leaves_out_work {
        terminal::note("the branch has the patch alone. Your uncommitted work is not on it.");
    }
    if !commit.is_as_checked {
        terminal::note("the run checked the patch on other files than this commit has, so test the branch.");
    }
    if !commit.skipped_hooks.is_empty() {
        let hooks = commit.skipped_hooks.join(", ");
        terminal::note(&format!("no hook was run ({hooks}). `git commit --amend` on the branch runs them."));
    }
    let switch = shlex::try_join(["git", "switch", name])?;
    terminal::say(&format!("Committed {} on the new branch {name}. To go there: {switch}", commit.short_id));
    Ok(commit)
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
