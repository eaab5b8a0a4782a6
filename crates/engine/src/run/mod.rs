//! A run that this process is working on.

mod journal;
mod models;

use std::collections::HashMap;
use std::sync::Arc;

use journal::Journal;
pub use journal::Observer;
use models::Models;
use offshoot_model::{Budget, Meter, Model, Purse, Request, Turn};
use offshoot_sandbox::{Change, Workspace};
use offshoot_syntax::CodeGraph;
use parking_lot::{MappedMutexGuard, Mutex};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::evidence::Evidence;
use crate::prompt::Prompt;
use crate::settings::Settings;
use crate::store::{RunLock, Store, StoredRun};
use crate::tools::McpServers;
use crate::tree::{Actor, Event, Role, Step, Tree};
use crate::{Error, Result};

/// Kept from the attempts when the selector may need a model.
const SELECTION_SHARE: f64 = 0.15;

pub struct Run {
    pub stored: StoredRun,
    pub store: Store,
    pub settings: Arc<Settings>,
    pub workspace: Workspace,
    /// The code of the base.
    pub graph: CodeGraph,
    pub budget: Budget,
    pub evidence: Evidence,
    pub(crate) mcp: McpServers,
    models: Models,
    journal: Journal,
    memos_in_progress: Mutex<HashMap<String, Arc<Mutex<()>>>>,
    _lock: RunLock,
}

impl Run {
    /// Finds what is wrong with the settings themselves, without starting anything.
    pub fn check(settings: &Settings) -> Result<()> {
        Models::connect(settings).map(drop)
    }

    /// Checks the settings and pins the repository. If either fails, nothing is left in the store.
    pub fn create(store: &Store, mut settings: Settings, observer: Observer) -> Result<Arc<Run>> {
        let models = Models::connect(&settings)?;
        settings.issue = models.mask(settings.issue);
        let settings = Arc::new(settings);
        let stored = store.create()?;
        let open = || {
            let lock = stored.lock()?;
            let journal = Journal::new(stored.clone(), stored.create_database()?, Tree::default(), observer);
            journal.record(Event::Configured(Arc::clone(&settings)))?;
            Run::assemble(store, &stored, settings, models, journal, lock)
        };
        // The first error is the one to report, and `gc` takes whatever cannot be deleted now.
        open().inspect_err(|_| drop(stored.delete()))
    }

    /// Takes up a stored run again, with the changes that `adjust` makes to its settings.
    pub fn reopen(
        store: &Store,
        stored: &StoredRun,
        adjust: impl FnOnce(&mut Settings),
        observer: Observer,
    ) -> Result<Arc<Run>> {
        let lock = stored.lock()?;
        let database = stored.database()?;
        let tree = database.outline()?;
        let mut settings = Settings::clone(&tree.settings);
        adjust(&mut settings);
        let models = Models::connect(&settings)?;
        let settings = Arc::new(settings);
        let journal = Journal::new(stored.clone(), database, tree, observer);
        journal.propose(Event::Configured(Arc::clone(&settings)))?;
        Run::assemble(store, stored, settings, models, journal, lock)
    }

    /// Stores the settings that the run was reopened with, now that work goes on under them.
    pub(crate) fn keep_settings(&self) -> Result<()> {
        self.journal.confirm()
    }

    fn assemble(
        store: &Store,
        stored: &StoredRun,
        settings: Arc<Settings>,
        models: Models,
        journal: Journal,
        lock: RunLock,
    ) -> Result<Arc<Run>> {
        let mcp = McpServers::start(&settings, |event| journal.record(event))?;
        journal.record(Event::Doing { actor: None, action: "preparing the sandbox".into() })?;
        let workspace = Workspace::open(&settings.repository, store.home(), &stored.dir, &settings.sandbox)?;
        let spent = journal.tree().usage().cost_usd.unwrap_or_default();
        let held_back = if settings.selector.may_call_a_model() { SELECTION_SHARE } else { 0.0 };
        Ok(Arc::new(Run {
            stored: stored.clone(),
            store: store.clone(),
            budget: Budget::new(settings.budget_usd, spent, held_back),
            graph: CodeGraph::open(workspace.base_dir(), &store.graph_cache()),
            evidence: Evidence::default(),
            memos_in_progress: Mutex::default(),
            _lock: lock,
            settings,
            workspace,
            mcp,
            models,
            journal,
        }))
    }

    /// The tree so far, with its steps in outline. Let go of it before recording an event, which needs the same lock.
    pub fn tree(&self) -> MappedMutexGuard<'_, Tree> {
        self.journal.tree()
    }

    /// These steps of the tree with their conversation, read back from the store.
    pub fn whole(&self, steps: &[Arc<Step>]) -> Result<Vec<Arc<Step>>> {
        self.journal.with_database(|database| steps.iter().map(|step| database.whole(step)).collect())
    }

    /// Stores the event, applies it to the tree, and shows it to the observer.
    pub fn record(&self, event: Event) -> Result<()> {
        self.journal.record(event)
    }

    /// Tells the user something, once a run.
    pub fn notice(&self, notice: impl Into<String>) -> Result<()> {
        let notice = self.mask(notice.into());
        let is_new = !self.tree().notices.contains(&notice);
        if is_new { self.record(Event::Noticed(notice)) } else { Ok(()) }
    }

    /// Says what is being done now, by `actor` or else by the run itself.
    pub fn doing(&self, actor: Option<&Actor>, action: impl Into<String>) -> Result<()> {
        self.record(Event::Doing { actor: actor.cloned(), action: action.into() })
    }

    /// Computes the value once for the life of the run, across threads and crashes. Errors are not remembered.
    pub fn memo<T: Serialize + DeserializeOwned>(&self, key: &str, compute: impl FnOnce() -> Result<T>) -> Result<T> {
        let turn = Arc::clone(self.memos_in_progress.lock().entry(key.to_owned()).or_default());
        let _turn = turn.lock();
        let stored = self.journal.with_database(|database| database.memo(key))?;
        // A value in another release's shape is computed again.
        if let Some(value) = stored.and_then(|json| serde_json::from_str(&json).ok()) {
            return Ok(value);
        }
        let value = compute()?;
        if let Ok(json) = serde_json::to_string(&value) {
            self.journal.with_database(|database| database.remember(key, &self.mask(json)))?;
        }
        Ok(value)
    }

    /// Stores what `apply` will need of the base to merge these changes.
    pub fn keep_originals<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) -> Result<()> {
        self.journal.with_database(|database| changes.into_iter().try_for_each(|change| database.keep_original(change)))
    }

    pub fn render(&self, prompt: Prompt, values: impl Serialize) -> Result<String> {
        prompt.render(&self.settings.prompts, values)
    }

    /// How many of `tasks` may run at once, if each needs a sandbox.
    pub fn jobs_for(&self, tasks: usize) -> usize {
        self.settings.jobs.min(self.workspace.max_sandboxes().unwrap_or(usize::MAX)).min(tasks)
    }

    /// Threads for `tasks` that each need a sandbox or a model.
    pub fn workers(&self, tasks: usize) -> Result<rayon::ThreadPool> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.jobs_for(tasks).max(1)).build();
        pool.map_err(|error| Error::Usage(format!("cannot start threads: {error}. Lower --jobs.")))
    }

    /// Hides the user's keys in text that will be stored or sent.
    pub fn mask(&self, text: String) -> String {
        self.models.mask(text)
    }

    /// The role's model. There is none when choosing among given patches without `-m`.
    pub fn model(&self, role: Role) -> Option<&Model> {
        self.models.of_role(role)
    }

    /// The coder of that name, or the first one if the user has since changed models.
    pub fn coder(&self, name: &str) -> Result<&Model> {
        self.models.coder(name).ok_or_else(|| Error::Usage("this run has no model. Name one with -m.".into()))
    }

    /// Calls the model within the budget, and charges `actor` for every try.
    pub fn call(&self, actor: &Actor, model: &Model, request: &Request) -> Result<Turn> {
        let store_failure = Mutex::new(Ok(()));
        let keep_failure = |result: Result<()>| {
            if result.is_err() {
                *store_failure.lock() = result;
            }
        };
        let meter = Meter {
            budget: &self.budget,
            purse: if matches!(actor.role(), Role::Coder | Role::Value) { Purse::Attempts } else { Purse::Selection },
            on_charge: &|usage| keep_failure(self.record(Event::Charged { actor: actor.clone(), usage })),
            on_estimate: &|_| {},
            on_notice: &|notice| keep_failure(self.notice(notice)),
        };
        let turn = model.complete(request, &meter);
        store_failure.into_inner()?;
        Ok(turn?)
    }
}
