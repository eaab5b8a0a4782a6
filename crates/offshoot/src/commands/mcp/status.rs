//! Takes a run's id, and gives what a caller is told of it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use offshoot_engine::outcome::Outcome;
use offshoot_history::store::{self, RunState, StoredRun};
use offshoot_history::text;
use serde_json::{Value, json};

use super::session::Session;
use crate::home;
use crate::ui::summary::{Occasion, Summary};

/// A run that another process started sends no news.
const POLL: Duration = Duration::from_millis(100);
/// For the summary and for the patch. Clients refuse or cut much longer results.
const MOST_BYTES: usize = 30_000;

/// The run with that id, or the latest. Those of other repositories are none of the caller's business.
pub fn find(session: &Session, run: Option<&str>) -> Result<StoredRun> {
    let (store, repository) = (home::store()?, &session.permitted.repository);
    let Some(run) = run else { return Ok(store.latest(repository)?) };
    if let Some(found) = store.find(run).ok().filter(|it| it.summary().is_some_and(|it| it.repository == *repository)) {
        return Ok(found);
    }
    // A run that cannot start is deleted, and its worker then says why.
    match session.error_of(run) {
        Some(error) => bail!("run {run} could not start: {error}"),
        None => bail!("this repository has no run `{run}`. Give the id that `solve` or `select` returned"),
    }
}

/// Waits for the run to end, but no longer than `patience`.
pub fn after(session: &Session, run: Option<&str>, patience: Duration) -> Result<Value> {
    let (stored, deadline) = (find(session, run)?, Instant::now() + patience);
    while is_running(session, &stored) && Instant::now() < deadline {
        session.wait_for_news(POLL);
    }
    let is_running = is_running(session, &stored);
    let tree = find(session, Some(&stored.id))?.database()?.tree()?;
    let (outcome, worker) = (Outcome::of(&stored.id, &tree), session.worker_of(&stored.id).unwrap_or_default());
    let state = if is_running { RunState::Running } else { store::Summary::of(&stored.id, &tree).state };
    let mut status = json!({
        "run": stored.id,
        "state": state,
        "cost_usd": outcome.usage.cost_usd,
        "budget_left_usd": session.budget_left(),
    });
    let details = match state {
        RunState::Running => json!({"attempts": tree.attempts.len(), "doing": worker.action}),
        RunState::Interrupted => {
            json!({"error": worker.error, "next": format!("The user can finish it: offshoot resume {}", stored.id)})
        }
        _ => json!({
            "verified": outcome.verified,
            "failure": outcome.failure,
            "summary": text::clip(&Summary { outcome: &outcome, tree: &tree, occasion: Occasion::Quoted }.text(), MOST_BYTES),
            "notices": outcome.notices,
            "patch": outcome.patch.as_deref().map(|patch| text::clip(patch, MOST_BYTES)),
        }),
    };
    details.as_object().into_iter().flatten().for_each(|(name, value)| status[name] = value.clone());
    Ok(status)
}

/// A worker lets go of its run a moment before its budget is given back.
fn is_running(session: &Session, stored: &StoredRun) -> bool {
    session.worker_of(&stored.id).is_some_and(|worker| !worker.has_ended) || stored.is_in_use()
}
