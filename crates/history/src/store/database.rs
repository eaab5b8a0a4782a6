//! One run's SQLite file.

use super::StoreError;
use crate::actor::Actor;
use crate::event::Event;
use crate::step::{Step, StepOutline};
use crate::tree::Tree;
use jiff::Timestamp;
use offshoot_model::Usage;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use offshoot_patch::{Blob, Change, PatchError};
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

/// Raise this, and migrate in `open`, when stored events can no longer be read as they are.
const FORMAT: u32 = 1;

const SCHEMA: &str = "
    CREATE TABLE events (number INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, event TEXT NOT NULL);
    CREATE TABLE memos (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE originals (path TEXT PRIMARY KEY, mode INTEGER NOT NULL, bytes BLOB NOT NULL);
";

/// A run's events, memos and original files.
pub struct Database {
    connection: Connection,
    path: PathBuf,
}

impl Database {
    pub(super) fn create(path: &Path) -> Result<Database, StoreError> {
        // With a write-ahead log, a commit survives the process at once and costs no wait for the disk.
        let set_up = format!(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
             BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;"
        );
        let connection = Connection::open(path)
            .and_then(|connection| connection.execute_batch(&set_up).map(|()| connection))
            .map_err(|source| StoreError::Write { path: path.to_owned(), source })?;
        Ok(Database { connection, path: path.to_owned() })
    }

    pub(super) fn open(path: &Path) -> Result<Database, StoreError> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE);
        let database = Database { connection: connection.map_err(|error| unreadable(path, error))?, path: path.into() };
        let format = database
            .connection
            .execute_batch("PRAGMA synchronous = NORMAL")
            .and_then(|()| database.connection.pragma_query_value(None, "user_version", |row| row.get(0)));
        match format.map_err(|error| unreadable(path, error))? {
            FORMAT => Ok(database),
            0 => Err(damaged(path, "it holds no run")),
            found => Err(StoreError::TooNew { path: path.to_owned(), found }),
        }
    }

    pub(super) fn copy_to(&self, path: &Path) -> Result<(), StoreError> {
        let copied = self.connection.execute("VACUUM INTO ?", [path.to_string_lossy()]);
        copied.map(drop).map_err(|source| StoreError::Write { path: path.to_owned(), source })
    }

    /// Stores an event's JSON, and returns the number that it is stored under.
    pub fn append(&self, json: &str) -> Result<i64, StoreError> {
        let now = Timestamp::now().as_millisecond();
        self.write("INSERT INTO events (time_ms, event) VALUES (?, ?)", params![now, json])?;
        Ok(self.connection.last_insert_rowid())
    }

    /// The state of the run.
    pub fn tree(&self) -> Result<Tree, StoreError> {
        self.fold(|_, _, _| {})
    }

    /// The tree with every step whole, for a reader of the entire run.
    pub fn transcript(&self) -> Result<Transcript, StoreError> {
        let mut all = Transcript::default();
        let tree = self.fold(|number, time, event| {
            all.times = Some(all.times.map_or((time, time), |(first, _)| (first, time)));
            match event {
                Event::Stepped { step, .. } => drop(all.steps.insert(number, (time, step))),
                Event::Charged { actor, usage } => *all.usage_by_actor.entry(actor).or_default() += usage,
                _ => {}
            }
        })?;
        Ok(Transcript { tree, ..all })
    }

    fn fold(&self, mut visit: impl FnMut(i64, Timestamp, Event)) -> Result<Tree, StoreError> {
        let failed = |error| unreadable(&self.path, error);
        let in_order = "SELECT number, time_ms, event FROM events ORDER BY number";
        let mut query = self.connection.prepare(in_order).map_err(failed)?;
        let (mut tree, mut is_empty) = (Tree::default(), true);
        for row in query.query_map([], |row| <(i64, i64, String)>::try_from(row)).map_err(failed)? {
            let (number, time, json) = row.map_err(failed)?;
            let event = self.parse(&json)?;
            tree.apply_stored(&event, number).map_err(|error| damaged(&self.path, error))?;
            visit(number, Timestamp::from_millisecond(time).unwrap_or_default(), event);
            is_empty = false;
        }
        if is_empty { Err(damaged(&self.path, "it holds no run")) } else { Ok(tree) }
    }

    /// The whole step of an outline in this run's tree.
    pub fn step(&self, outline: &StepOutline) -> Result<Arc<Step>, StoreError> {
        let query = self.connection.prepare_cached("SELECT event FROM events WHERE number = ?");
        let json = query.and_then(|mut query| query.query_row([outline.event], |row| row.get::<_, String>(0)));
        match self.parse(&json.map_err(|error| unreadable(&self.path, error))?)? {
            Event::Stepped { step, .. } => Ok(step),
            _ => Err(damaged(&self.path, "a step is missing")),
        }
    }

    fn parse(&self, json: &str) -> Result<Event, StoreError> {
        serde_json::from_str(json).map_err(|error| damaged(&self.path, error))
    }

    /// The JSON that was stored under `key`.
    pub fn memo(&self, key: &str) -> Result<Option<String>, StoreError> {
        let found = self.connection.query_row("SELECT value FROM memos WHERE key = ?", [key], |row| row.get(0));
        found.optional().map_err(|error| unreadable(&self.path, error))
    }

    /// Stores JSON under `key`.
    pub fn remember(&self, key: &str, value: &str) -> Result<(), StoreError> {
        self.write("INSERT OR REPLACE INTO memos VALUES (?, ?)", [key, value])
    }

    /// Keeps the base's version of a changed file, so that patches can be merged after the base itself is gone.
    pub fn keep_original(&self, change: &Change) -> Result<(), StoreError> {
        let Some(original) = &change.before else { return Ok(()) };
        let values = params![change.path, original.mode, original.bytes];
        self.write("INSERT OR IGNORE INTO originals VALUES (?, ?, ?)", values)
    }

    /// The files before and after one of this run's patches.
    pub fn changes_of(&self, patch: &str) -> Result<Vec<Change>, PatchError> {
        offshoot_patch::changes(patch.as_bytes(), |path| {
            let blob = |row: &rusqlite::Row| Ok(Blob { mode: row.get(0)?, bytes: row.get(1)? });
            let found = self.connection.query_row("SELECT mode, bytes FROM originals WHERE path = ?", [path], blob);
            found.optional().map_err(std::io::Error::other)
        })
    }

    fn write(&self, statement: &str, values: impl rusqlite::Params) -> Result<(), StoreError> {
        let written = self.connection.prepare_cached(statement).and_then(|mut statement| statement.execute(values));
        written.map(drop).map_err(|source| StoreError::Write { path: self.path.clone(), source })
    }
}

/// A run with all that its models said.
#[derive(Default)]
pub struct Transcript {
    /// The state of the run.
    pub tree: Tree,
    /// When the first and the last event were stored.
    pub times: Option<(Timestamp, Timestamp)>,
    /// What each attempt and helper was billed.
    pub usage_by_actor: BTreeMap<Actor, Usage>,
    steps: HashMap<i64, (Timestamp, Arc<Step>)>,
}

impl Transcript {
    /// When a step was taken, and all of it. The outline must be from [`Transcript::tree`].
    pub fn step(&self, outline: &StepOutline) -> (Timestamp, &Step) {
        let (time, step) = &self.steps[&outline.event];
        (*time, step)
    }
}

fn damaged(path: &Path, cause: impl ToString) -> StoreError {
    StoreError::Damaged { path: path.to_owned(), cause: cause.to_string() }
}

/// Even reading makes SQLite write its index of the log, so a full disk must not be taken for damage.
fn unreadable(path: &Path, error: rusqlite::Error) -> StoreError {
    use rusqlite::ErrorCode::{DiskFull, SystemIoFailure};
    match error.sqlite_error_code() {
        Some(DiskFull | SystemIoFailure) => StoreError::Write { path: path.to_owned(), source: error },
        _ => damaged(path, error),
    }
}
