//! The four tools: each takes a call's arguments, and gives its answer. The comments on arguments are for the caller.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use offshoot_history::Settings;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::session::Session;
use super::status;
use super::worker::{self, Job};
use crate::{args, forge};

/// Clients give up on a call after a minute.
const LONGEST_WAIT: u64 = 50;
const USUAL_WAIT: u64 = 30;

type Call = fn(&Arc<Session>, Value) -> Result<Value>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Solve {
    /// What is wrong, what should happen, and all that you know of it. Offshoot sees nothing else of your conversation.
    issue: String,
    /// A shell command that fails now and must pass afterwards. It runs in the sandbox, at the repository's root.
    accept: Option<String>,
    /// The most attempts, if fewer than the user allows.
    attempts: Option<usize>,
    /// The most dollars, if less than is left. Without it, the run holds all that is left until it ends.
    budget: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Select {
    /// Each is the text of a unified diff, a branch, a worktree, or a file of patches inside the repository.
    patches: Vec<String>,
    /// What the patches are meant to do.
    issue: Option<String>,
    /// A shell command that a right patch passes. It runs in the sandbox, at the repository's root.
    accept: Option<String>,
    /// Have the user's model read each patch too. That costs money, and needs `issue`.
    #[serde(default)]
    review: bool,
    /// The most dollars for the review, if less than is left.
    budget: Option<f64>,
    /// The task to take from a file of predictions that has several.
    instance: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    /// The run's id. Without it, the repository's latest run.
    run: Option<String>,
    /// How many seconds to wait for the run to end: 30 by default, and 50 at most.
    wait: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Apply {
    /// The run's id.
    run: String,
    /// Take this attempt, or this of the given patches, counted from 1, even if it fails a check.
    attempt: Option<usize>,
    /// Commit it on a new branch of this name, and leave the working tree alone.
    branch: Option<String>,
}

pub fn all() -> Vec<Tool> {
    fn tool<Arguments: JsonSchema + 'static>(name: &'static str, hints: ToolAnnotations, about: &'static str) -> Tool {
        Tool::new(name, about, JsonObject::new()).with_input_schema::<Arguments>().annotate(hints)
    }
    let hints = ToolAnnotations::new;
    vec![
        tool::<Solve>(
            "solve",
            hints().destructive(false),
            "Start making a patch for an issue, on a copy of the checkout as it is now. Returns the run's id at once. \
             It takes minutes, spends the user's budget, and changes no file.",
        ),
        tool::<Select>(
            "select",
            hints().destructive(false),
            "Start testing patches against the checkout as it is now, to choose the best. Returns the run's id at \
             once, and changes no file.",
        ),
        tool::<Status>(
            "status",
            hints().read_only(true).open_world(false),
            "Wait for a run. Call it again while `state` is running. Then it gives the patch and the evidence, and \
             `state` is solved, fails_check, no_patch or interrupted.",
        ),
        tool::<Apply>(
            "apply",
            hints().destructive(true).open_world(false),
            "Merge a run's patch into the checkout, wholly or not at all. Edits made since the run began are kept.",
        ),
    ]
}

pub fn named(name: &str) -> Option<Call> {
    let calls: [(_, Call); 4] = [("solve", solve), ("select", select), ("status", status), ("apply", apply)];
    calls.into_iter().find(|(known, _)| *known == name).map(|(_, call)| call)
}

fn solve(session: &Arc<Session>, arguments: Value) -> Result<Value> {
    let Solve { issue, accept, attempts, budget } = parse(arguments)?;
    let settings = Settings { issue: as_text(&issue)?, ..session.permitted.solving(attempts, accept)? };
    start(session, Job { settings, ..Job::default() }, budget)
}

fn select(session: &Arc<Session>, arguments: Value) -> Result<Value> {
    let Select { patches, issue, accept, review, budget, instance } = parse(arguments)?;
    ensure!(!patches.is_empty(), "`patches` is empty. Give at least one");
    let issue = issue.as_deref().map(as_text).transpose()?.unwrap_or_default();
    let settings = Settings { issue, ..session.permitted.choosing(review, accept)? };
    start(session, Job { settings, patches, instance }, budget)
}

fn start(session: &Arc<Session>, job: Job, budget: Option<f64>) -> Result<Value> {
    let run = session.start(job, budget)?;
    let process = session.worker_of(&run).map(|worker| worker.process);
    Ok(json!({"run": run, "state": "running", "process": process, "next": "Call status with this run."}))
}

fn status(session: &Arc<Session>, arguments: Value) -> Result<Value> {
    let Status { run, wait } = parse(arguments)?;
    status::after(session, run.as_deref(), Duration::from_secs(wait.unwrap_or(USUAL_WAIT).min(LONGEST_WAIT)))
}

fn apply(session: &Arc<Session>, arguments: Value) -> Result<Value> {
    let Apply { run, attempt, branch } = parse(arguments)?;
    let stored = status::find(session, Some(&run))?;
    match stored.database()?.tree()?.verdict.as_ref().map(|verdict| &verdict.failure) {
        None => bail!("the run has not chosen a patch yet. Call `status`"),
        Some(Some(failure)) if attempt.is_none() => {
            bail!("nothing was applied, because the best patch {failure}. To take it anyway, name it with `attempt`")
        }
        Some(_) => {}
    }
    // A word that is joined to its flag cannot be read as another flag.
    let flags = [attempt.map(|number| format!("--attempt={number}")), branch.map(|name| format!("--branch={name}"))];
    // From anywhere else, an id that is also a directory's name would be read as a batch's task.
    let output = worker::offshoot("apply", &stored.dir)?.args(flags.into_iter().flatten()).arg(&stored.id).output()?;
    let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    ensure!(output.status.success(), said);
    Ok(json!({"run": stored.id, "applied": true, "message": said}))
}

fn parse<Arguments: DeserializeOwned>(arguments: Value) -> Result<Arguments> {
    serde_json::from_value(arguments).map_err(|error| anyhow!("the arguments are wrong: {error}"))
}

/// An issue is never a file to read or a page to fetch, which the user's rights and tokens would open to the caller.
fn as_text(issue: &str) -> Result<String> {
    ensure!(!forge::is_address(issue.trim()), "`issue` is an address, which is not fetched. Give the issue's text");
    args::tidy_issue(issue)
}
