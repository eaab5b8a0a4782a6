//! `apply --push`: takes a commit on a new branch, pushes it, and gives its draft pull request.

use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;
use offshoot_engine::outcome::Outcome;
use offshoot_history::Tree;
use offshoot_sandbox::checkout::{Commit, LeakGuard, Remote};

use crate::exit::Status;
use crate::forge::{self, Opened, Project, PullRequest};
use crate::ui::{commit_message, pull_request, terminal};

#[derive(Args)]
pub struct PushArgs {
    /// Push the branch, and open a draft pull request with the evidence; after a failure, run it again
    #[arg(long, requires = "branch")]
    push: bool,
    /// The remote to push to [default: the one that git would take]
    #[arg(long, value_name = "NAME", requires = "push")]
    remote: Option<String>,
}

impl PushArgs {
    /// `None` if nothing is to be pushed.
    pub fn remote<'a>(&self, repository: &'a Path) -> Result<Option<Remote<'a>>> {
        Ok(self.push.then(|| Remote::find(repository, self.remote.as_deref())).transpose()?)
    }
}

pub struct Proposal<'a> {
    pub commit: &'a Commit,
    pub branch: &'a str,
    pub title: &'a str,
    /// Its winner is the commit's patch.
    pub outcome: &'a Outcome,
    pub tree: &'a Tree,
    pub guard: &'a LeakGuard<'a>,
}

impl Proposal<'_> {
    /// Prints the pull request's address. Each step is skipped if it was done before.
    pub fn publish(&self, remote: &Remote) -> Status {
        let Err(error) = self.push_and_open(remote) else { return Status::Success };
        terminal::error(&format!("{error:#}\nThe branch is kept. The same command goes on from here."));
        Status::Failure
    }

    fn push_and_open(&self, remote: &Remote) -> Result<()> {
        let Proposal { commit, branch, title, outcome, tree, guard } = *self;
        // A branch that was made without --push has the words of models and issue authors as they were written.
        let has_commands = |message: &str| {
            commit.is_earlier
                && message.contains(commit_message::RUN_TRAILER)
                && pull_request::without_commands(message) != message
        };
        let base = remote.push(&commit.id, branch, guard, has_commands).context("the branch was not pushed")?;
        terminal::say(&format!("Pushed {branch} to {}", remote.name));
        let project = remote.addresses.iter().find_map(|address| Project::of_remote(address));
        if project.is_none() && remote.addresses.iter().all(|it| it.starts_with("file:") || !it.contains(':')) {
            terminal::note("the remote is a directory, so there is no pull request to open.");
            return Ok(());
        }
        let project = project.context(
            "no pull request was opened, because the remote is not known to be on GitHub or GitLab. \
             If it is, name its server with GH_HOST or GITLAB_HOST",
        )?;
        let issue = forge::source_of(&tree.settings.issue).and_then(|address| project.own_issue(address));
        let body = pull_request::body(outcome, tree, commit.is_as_checked, issue.as_deref(), |text| guard.hide(text));
        let request = PullRequest { branch, base: &base, title, body: &body };
        let (said, page) = match request.open(&project).context("no pull request was opened")? {
            Opened::Now(page) => (format!("Opened a draft pull request into {base}"), page),
            Opened::Earlier(page) => ("Its pull request is open already".into(), page),
        };
        terminal::say(&said);
        Ok(terminal::print_text(&format!("{page}\n"))?)
    }
}
