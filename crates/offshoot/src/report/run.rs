//! What the page of one run shows.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use offshoot_engine::outcome::Outcome;
use offshoot_history::store::{StoredRun, Summary};
use offshoot_history::{Role, Uct, Verdict};
use offshoot_model::Usage;
use serde::Serialize;

use super::lanes::{Lane, Lanes};
use crate::home;
use crate::ui::{summary, words};

#[derive(Serialize)]
pub struct RunPage {
    pub summary: Summary,
    issue: String,
    started: Timestamp,
    /// From the first event to the last, so the time before a `resume` or `retry` counts.
    seconds: f64,
    strategy: String,
    selector: String,
    models: Vec<String>,
    budget_usd: Option<f64>,
    stopped: Option<String>,
    outcome: Outcome,
    /// How the winner is verified, in a word and in a clause.
    pub verification: [&'static str; 2],
    verdict: Option<Arc<Verdict>>,
    lanes: Vec<Lane>,
    /// The scores with which tree search chose to expand the root.
    root_selections: Vec<Uct>,
    roles: BTreeMap<Role, Usage>,
    /// The run's id as a shell word. A batch's runs have none, since commands do not look in its store.
    argument: Option<String>,
    /// Whether the checkpoints that `retry` needs are still there.
    has_files: bool,
    /// The file name of the batch's index, which is one directory up.
    index: Option<String>,
}

impl RunPage {
    pub fn of(stored: &StoredRun) -> Result<RunPage> {
        let database = stored.database()?;
        let transcript = database.transcript()?;
        let (tree, (started, last)) = (&transcript.tree, transcript.times.unwrap_or_default());
        let (settings, outcome) = (&tree.settings, Outcome::of(&stored.id, tree));
        let (_, word, clause) = summary::verification(outcome.verified);
        let summary = Summary { title: words::title(&settings.issue), ..Summary::of(&stored.id, tree) };
        let is_in_home = home::store().is_ok_and(|store| stored.dir.starts_with(store.home().join("runs")));
        Ok(RunPage {
            summary: stored.with_live_state(summary),
            issue: settings.issue.clone(),
            started,
            seconds: last.duration_since(started).as_secs_f64(),
            strategy: settings.strategy.clone(),
            selector: settings.selector.clone(),
            models: settings.coder_names().into_iter().map(String::from).collect(),
            budget_usd: words::dollar_limit(tree),
            stopped: tree.stop.map(|reason| reason.to_string()),
            outcome,
            verification: [word, clause],
            verdict: tree.verdict.clone(),
            lanes: Lanes::new(&transcript, &database).all(),
            root_selections: tree.valued.nodes[0].selections.clone(),
            roles: tree.usage_by_role.clone(),
            argument: shlex::try_quote(&stored.id).ok().filter(|_| is_in_home).map(String::from),
            has_files: offshoot_sandbox::holds_files(&stored.dir),
            index: None,
        })
    }

    pub(super) fn in_batch(self, index: &str) -> RunPage {
        RunPage { index: Some(index.to_owned()), ..self }
    }

    pub fn html(&self) -> Result<String> {
        super::html(&self.summary.title, self)
    }
}
