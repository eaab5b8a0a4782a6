//! The one place where a run changes.

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::Result;
use crate::store::{Database, StoreError, StoredRun};
use crate::tree::{Event, Tree};

/// Sees every event, in order, with the run and its tree just after it. The run waits for it, so it must be quick.
pub type Observer = Box<dyn FnMut(&StoredRun, &Event, &Tree) + Send>;

pub(super) struct Journal {
    stored: StoredRun,
    state: Mutex<State>,
}

struct State {
    database: Database,
    tree: Tree,
    observer: Observer,
    proposed: Option<Event>,
}

impl State {
    fn store_proposed(&mut self) -> Result<()> {
        self.proposed.iter().try_for_each(|event| self.database.append(event).map(drop))?;
        self.proposed = None;
        Ok(())
    }
}

impl Journal {
    pub fn new(stored: StoredRun, database: Database, tree: Tree, observer: Observer) -> Journal {
        Journal { stored, state: Mutex::new(State { database, tree, observer, proposed: None }) }
    }

    pub fn tree(&self) -> MappedMutexGuard<'_, Tree> {
        MutexGuard::map(self.state.lock(), |state| &mut state.tree)
    }

    pub fn record(&self, event: Event) -> Result<()> {
        let state = &mut *self.state.lock();
        if matches!(event, Event::Doing { .. }) {
            return self.take_in(state, &event, None);
        }
        state.store_proposed()?;
        let number = state.database.append(&event)?;
        self.take_in(state, &event, event.in_outline(number))
    }

    /// The event holds at once, but is stored only when confirmed or followed, so a refused command changes nothing.
    pub fn propose(&self, event: Event) -> Result<()> {
        let state = &mut *self.state.lock();
        self.take_in(state, &event, None)?;
        state.proposed = Some(event);
        Ok(())
    }

    pub fn confirm(&self) -> Result<()> {
        self.state.lock().store_proposed()
    }

    fn take_in(&self, State { tree, observer, .. }: &mut State, event: &Event, outline: Option<Event>) -> Result<()> {
        let dangling = tree.apply(outline.as_ref().unwrap_or(event));
        dangling.map_err(|error| StoreError::Damaged { path: self.stored.dir.clone(), cause: error.to_string() })?;
        if matches!(
            event,
            Event::Configured(_) | Event::Planned(_) | Event::Retried(_) | Event::Ended { .. } | Event::Chosen(_)
        ) {
            self.stored.write_summary(tree)?;
        }
        observer(&self.stored, event, tree);
        Ok(())
    }

    pub fn with_database<T>(&self, work: impl FnOnce(&Database) -> Result<T, StoreError>) -> Result<T> {
        Ok(work(&self.state.lock().database)?)
    }
}
