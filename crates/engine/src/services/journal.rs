//! The one place where a run changes: an event goes in, and is stored, applied to the tree and shown to the observer.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;

use offshoot_history::store::{Database, StoreError, StoredRun};
use offshoot_history::{Actor, Event, Step, StepOutline, Tree};
use offshoot_model::Secrets;
use offshoot_sandbox::Change;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard, RwLock};

use crate::error::{Error, Result};

/// Sees every event, in order, with the run and its tree just after it. The run waits for it, so it must be quick.
pub type Observer = Box<dyn FnMut(&StoredRun, &Event, &Tree) + Send>;

/// A run's database and tree, under one lock so that they cannot disagree.
pub struct Journal {
    /// Where the run is stored.
    pub stored: StoredRun,
    pub(super) secrets: RwLock<Secrets>,
    state: Mutex<State>,
}

struct State {
    database: Database,
    tree: Tree,
    observer: Observer,
    /// The JSON of an event that holds already, and is not stored yet.
    proposed: Option<String>,
}

impl Journal {
    /// Goes on from `tree`, which is what `database` holds.
    pub fn new(stored: StoredRun, database: Database, tree: Tree, observer: Observer) -> Journal {
        let secrets = RwLock::new(Secrets::of_process().and(tree.settings.sandbox.secrets()));
        Journal { stored, secrets, state: Mutex::new(State { database, tree, observer, proposed: None }) }
    }

    /// Hides these values too from now on, as it does keys.
    pub fn add_secrets(&self, values: Vec<String>) {
        let mut secrets = self.secrets.write();
        *secrets = std::mem::replace(&mut *secrets, Secrets::of_process()).and(values);
    }

    /// The tree so far. Let go of it before recording an event, which needs the same lock.
    pub fn tree(&self) -> MappedMutexGuard<'_, Tree> {
        MutexGuard::map(self.state.lock(), |state| &mut state.tree)
    }

    /// Stores the event with the user's keys hidden, applies it to the tree, and shows it to the observer.
    pub fn record(&self, mut event: Event) -> Result<()> {
        let mut json = self.json(&event)?;
        if self.secrets.read().occur_in(&json) {
            event = self.masked_event(event);
            json = self.json(&event)?;
        }
        self.confirm()?;
        let state = &mut *self.state.lock();
        let number = state.database.append(&json)?;
        self.apply(state, &event, number)
    }

    /// Tells the user something, once a run.
    pub fn notice(&self, notice: impl Into<String>) -> Result<()> {
        let notice = self.mask(notice.into());
        let is_new = !self.tree().notices.contains(&notice);
        if is_new { self.record(Event::Noticed(notice)) } else { Ok(()) }
    }

    /// Shows what is being done now, by `actor` or else by the run itself. This is not stored.
    pub fn doing(&self, actor: Option<&Actor>, action: impl Into<String>) -> Result<()> {
        self.apply(&mut self.state.lock(), &Event::Doing { actor: actor.cloned(), action: action.into() }, 0)
    }

    /// The event holds at once, but is stored only when confirmed or followed, so a refused command changes nothing.
    pub(crate) fn propose(&self, event: Event) -> Result<()> {
        let state = &mut *self.state.lock();
        state.proposed = Some(self.json(&event)?);
        self.apply(state, &event, 0)
    }

    /// Stores the proposed event.
    pub(crate) fn confirm(&self) -> Result<()> {
        let State { database, proposed, .. } = &mut *self.state.lock();
        proposed.iter().try_for_each(|json| database.append(json).map(drop))?;
        *proposed = None;
        Ok(())
    }

    /// These steps of the tree with their conversation, read back from the store.
    pub fn full_steps(&self, steps: &[Arc<StepOutline>]) -> Result<Vec<Arc<Step>>> {
        self.with_database(|database| steps.iter().map(|step| database.step(step)).collect())
    }

    /// Stores what `apply` will need of the base to merge these changes.
    pub fn keep_originals<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) -> Result<()> {
        self.with_database(|database| changes.into_iter().try_for_each(|change| database.keep_original(change)))
    }

    /// Hides the user's keys in text that will be stored or sent.
    pub fn mask(&self, text: String) -> String {
        self.secrets.read().mask(text)
    }

    pub(super) fn with_database<T>(&self, work: impl FnOnce(&Database) -> Result<T, StoreError>) -> Result<T> {
        Ok(work(&self.state.lock().database)?)
    }

    /// Patches and settings stay as they are, since they must still apply and run.
    fn masked_event(&self, event: Event) -> Event {
        match event {
            Event::Configured(_) | Event::Given(_) => event,
            Event::Stepped { actor, step } => {
                let Step { edits, undo, .. } = Step::clone(&step);
                Event::Stepped { actor, step: Arc::new(Step { edits, undo, ..self.masked(&*step) }) }
            }
            _ => self.masked(&event),
        }
    }

    /// A copy with the user's keys hidden in every text.
    pub(super) fn masked<T: Clone + Serialize + DeserializeOwned>(&self, value: &T) -> T {
        let masked = serde_json::to_value(value).and_then(|mut json| {
            self.secrets.read().mask_json(&mut json);
            serde_json::from_value(json)
        });
        masked.unwrap_or_else(|_| value.clone())
    }

    fn json(&self, event: &Event) -> Result<String> {
        serde_json::to_string(event).map_err(|error| self.damaged(error))
    }

    fn apply(&self, State { tree, observer, .. }: &mut State, event: &Event, number: i64) -> Result<()> {
        tree.apply_stored(event, number).map_err(|error| self.damaged(error))?;
        if matches!(
            event,
            Event::Configured(_) | Event::Planned(_) | Event::Retried(_) | Event::Ended { .. } | Event::Chosen(_)
        ) {
            self.stored.write_summary(tree)?;
        }
        observer(&self.stored, event, tree);
        Ok(())
    }

    fn damaged(&self, cause: impl ToString) -> Error {
        StoreError::Damaged { path: self.stored.dir.clone(), cause: cause.to_string() }.into()
    }
}
