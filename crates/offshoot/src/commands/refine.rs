//! `offshoot refine`: takes a finished run and what the user wants next, and gives the patch that does both.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use clap::Args;
use offshoot_engine::outcome::{CandidateOutcome, Outcome};
use offshoot_engine::{FollowUp, Run};
use offshoot_history::Tree;
use offshoot_history::store::{StoredRun, Transcript};
use offshoot_sandbox::checkout::RunStatus;

use super::apply;
use super::candidate::{numbered, patches};
use super::lifecycle::{self, ReopenArgs};
use crate::args::IssueArgs;
use crate::exit::Status;
use crate::home;
use crate::ui::{terminal, words};

/// Ask for more: go on from a run's patch and its conversation, then check and review the whole
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot refine 'Keep it, and add a test for the empty list.' --apply
  offshoot refine 'Raise ValueError instead.' 4f1c2 --attempt 2")]
pub struct Refine {
    /// What to add or change; - is standard input
    text: String,
    /// Go on from this attempt or given patch [default: the one last applied or chosen]
    #[arg(long, visible_alias = "candidate", value_name = "N")]
    attempt: Option<usize>,
    #[command(flatten)]
    run: ReopenArgs,
}

impl Refine {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let follow_up = self.follow_up()?;
        let stored = self.run.which.find(directory)?;
        let Transcript { tree, times, .. } = stored.database()?.transcript()?;
        let (id, title) = (&stored.id, words::title(&tree.settings.issue));
        apply::refuse_if_superseded(&self.run.which, &stored, &title, "refine TEXT")?;
        ensure!(tree.verdict.is_some(), "run {id} is not finished. Finish it first: offshoot resume {id}");
        let outcome = Outcome::of(id, &tree);
        let checkout = RunStatus::of(&tree.settings.repository, home::store()?.home(), id)?;
        let candidate = match self.attempt {
            Some(number) => Some(numbered(&outcome, &tree, number)?),
            None => last_seen(&stored, &tree, &outcome, &checkout, times.map(|(_, finished)| finished.into())),
        };
        let from = candidate.as_ref().map(|it| format!(", from {}", it.label)).unwrap_or_default();
        terminal::say(&format!("Refining run {id}{from}{}{title}", if title.is_empty() { "" } else { ": " }));
        let attempt = candidate.as_ref().and_then(|it| it.attempt).map(|number| number - 1);
        let run = match attempt.filter(|_| offshoot_sandbox::holds_files(&stored.dir)) {
            Some(attempt) => {
                let run = self.run.reopen(&stored, |settings| follow_up.amend(settings, &tree, attempt))?;
                run.refine(&follow_up, attempt)?;
                if let edited @ [_, ..] = &checkout.edited()[..] {
                    let files = words::some_of(edited, 3);
                    terminal::note(&format!(
                        "the model does not see your later edits to {files}. Applying keeps them."
                    ));
                }
                run
            }
            None => {
                let is_applied = |it: &CandidateOutcome| {
                    patches(&stored, &tree, &outcome, it).is_ok_and(|patches| checkout.has(&patches.chosen))
                };
                let patch = candidate.filter(|it| !is_applied(it)).and_then(|it| it.patch);
                self.new_run(&follow_up, &tree, attempt, patch)?
            }
        };
        lifecycle::finish(run, &self.run.output)
    }

    fn follow_up(&self) -> Result<FollowUp> {
        let text = self.text.trim();
        ensure!(!text.is_empty(), "the follow-up is empty. Say what to add or change");
        // A model that is given only a run's id would spend money on guessing.
        let is_run = text.len() > 3 && home::store()?.find(text).is_ok();
        ensure!(!is_run, "`{text}` is a run's id. Say first what to add or change: offshoot refine TEXT {text}");
        Ok(FollowUp(if text == "-" { IssueArgs::read_file(text.as_ref())? } else { text.into() }))
    }

    fn new_run(&self, follow_up: &FollowUp, tree: &Tree, attempt: Option<usize>, patch: Option<String>) -> Result<Run> {
        let mut earlier = (*tree.settings).clone();
        attempt.inspect(|&index| earlier.issue.clone_from(&tree.attempts[index].settings.issue));
        let mut settings = follow_up.in_new_run(&earlier, patch);
        self.run.apply(&mut settings);
        ensure!(!settings.coders.is_empty(), "that run called no model. Name one to make the change with -m");
        let cause = if attempt.is_some() { "its sandboxes have been cleaned up" } else { "it made no attempt" };
        terminal::note(&format!("{cause}, so this is a new run on the checkout as it is, with a new conversation."));
        lifecycle::create(settings, &self.run.output)
    }
}

/// The patch that the user has in mind: the one in the checkout if they applied or undid any after the run
/// `finished`, and otherwise the winner. With no winner it is the last attempt, whose conversation is still of use.
fn last_seen(
    stored: &StoredRun,
    tree: &Tree,
    outcome: &Outcome,
    checkout: &RunStatus,
    finished: Option<SystemTime>,
) -> Option<CandidateOutcome> {
    let applied = checkout.applied.as_ref().filter(|_| checkout.changed_at >= finished).and_then(|applied| {
        let is_same = |it: &&CandidateOutcome| {
            it.label == applied.label
                && patches(stored, tree, outcome, it).is_ok_and(|patches| patches.chosen.digest == applied.digest)
        };
        outcome.candidates.iter().find(is_same)
    });
    let winner = outcome.winner.map(|winner| &outcome.candidates[winner]);
    applied.or(winner).or_else(|| outcome.candidates.iter().rfind(|it| it.steps > 0)).cloned()
}
