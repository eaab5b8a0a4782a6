//! Runs on disk: `runs/ID/` holds a run's database, a summary for listings, and its sandbox's files.

mod database;
mod summary;
mod upkeep;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub use database::{Database, Transcript};
pub use summary::{RunState, Summary};
pub use upkeep::Collected;

/// Why the store cannot be used. Each message says what to do.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum StoreError {
    #[error("cannot use {path}: {source}. Free some space or fix its permissions, or set OFFSHOOT_HOME.")]
    Io { path: PathBuf, source: io::Error },
    #[error("cannot write to {path}: {source}. If the disk is full, free some space and resume the run.")]
    Write { path: PathBuf, source: rusqlite::Error },
    #[error("{path} is damaged: {cause}. Other runs are not affected; start this one again.")]
    Damaged { path: PathBuf, cause: String },
    #[error("{path} was written by a newer Offshoot (store format {found}). Upgrade Offshoot to open it.")]
    TooNew { path: PathBuf, found: u32 },
    /// Removing a run's checkpoints failed.
    #[error(transparent)]
    Sandbox(#[from] offshoot_sandbox::SandboxError),
    #[error("run {0} is in use by another Offshoot process. Wait for it to end, or stop it first.")]
    Busy(String),
    #[error("there is no run `{0}`. `offshoot runs --all` lists them.")]
    Unknown(String),
    #[error("`{0}` could mean several runs. Give more of the id.")]
    Ambiguous(String),
    #[error("there are no runs for {0} yet. Start one with `offshoot solve`, or name one from `offshoot runs --all`.")]
    NoRuns(PathBuf),
}

impl StoreError {
    /// Whether the same command would fail again until the user changes something.
    pub fn is_usage(&self) -> bool {
        !matches!(self, StoreError::Io { .. } | StoreError::Write { .. } | StoreError::Sandbox(_))
    }

    fn at(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
        move |source| StoreError::Io { path: path.to_owned(), source }
    }
}

/// The state directory.
#[derive(Clone, Debug)]
pub struct Store {
    home: PathBuf,
}

impl Store {
    /// Does no I/O.
    pub fn new(home: impl Into<PathBuf>) -> Store {
        Store { home: home.into() }
    }

    /// The directory.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The code graph's parses, shared by every run. Deleting them loses nothing.
    pub fn graph_cache(&self) -> PathBuf {
        self.home.join("graph")
    }

    /// Makes the directory of a new run. Ids sort by time of starting.
    pub fn create(&self) -> Result<StoredRun, StoreError> {
        let runs = self.home.join("runs");
        // Conversations quote the user's code, so they are private to the user.
        DirBuilder::new().recursive(true).mode(0o700).create(&runs).map_err(StoreError::at(&runs))?;
        loop {
            let now = jiff::Timestamp::now();
            let id = format!("{}-{:05x}", now.strftime("%Y%m%d-%H%M%S"), now.subsec_microsecond());
            let run = StoredRun::at(runs.join(id));
            match fs::create_dir(&run.dir) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => return made.map_err(StoreError::at(&runs)).map(|()| run),
            }
        }
    }

    /// Every run, the latest first.
    pub fn runs(&self) -> Result<Vec<StoredRun>, StoreError> {
        let runs = self.home.join("runs");
        let entries = match fs::read_dir(&runs) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(StoreError::at(&runs))?,
        };
        let mut found: Vec<_> = entries.flatten().map(|entry| StoredRun::at(entry.path())).collect();
        found.sort_unstable_by(|a, b| b.id.cmp(&a.id));
        Ok(found)
    }

    /// The run whose id is, starts with or ends with `name`.
    pub fn find(&self, name: &str) -> Result<StoredRun, StoreError> {
        let wanted = name.trim().to_lowercase();
        let mut runs = self.runs()?;
        runs.retain(|run| !wanted.is_empty() && (run.id.starts_with(&wanted) || run.id.ends_with(&wanted)));
        match (runs.pop(), runs.is_empty()) {
            (Some(run), true) => Ok(run),
            (Some(_), false) => Err(StoreError::Ambiguous(name.to_owned())),
            (None, _) => Err(StoreError::Unknown(name.to_owned())),
        }
    }

    /// The repository's latest run.
    pub fn latest(&self, repository: &Path) -> Result<StoredRun, StoreError> {
        let is_ours = |run: &StoredRun| run.summary().is_some_and(|summary| summary.repository == repository);
        self.runs()?.into_iter().find(is_ours).ok_or_else(|| StoreError::NoRuns(repository.to_owned()))
    }
}

/// A run's directory.
#[derive(Clone, Debug)]
pub struct StoredRun {
    /// The directory's name.
    pub id: String,
    /// Its path.
    pub dir: PathBuf,
}

/// Held while a process may change a run. The system releases it when the process dies.
pub struct RunLock {
    _file: File,
}

impl StoredRun {
    /// Does no I/O.
    pub fn at(dir: PathBuf) -> StoredRun {
        StoredRun { id: dir.file_name().unwrap_or_default().to_string_lossy().into_owned(), dir }
    }

    /// Fails if another process holds the lock.
    pub fn lock(&self) -> Result<RunLock, StoreError> {
        let path = self.dir.join("lock");
        let file = File::create(&path).map_err(StoreError::at(&path))?;
        // A listing holds the lock for an instant to see whether the run is alive.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => return Ok(RunLock { _file: file }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(std::time::Duration::from_millis(10)),
                Err(TryLockError::Error(source)) => return Err(StoreError::Io { path, source }),
            }
        }
        Err(StoreError::Busy(self.id.clone()))
    }

    /// Whether some process holds the lock.
    pub fn is_in_use(&self) -> bool {
        let file = File::open(self.dir.join("lock"));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Opens the database of a run that exists. Reading needs no lock, even while the run goes on.
    pub fn database(&self) -> Result<Database, StoreError> {
        Database::open(&self.database_path())
    }

    /// Makes the database of a new run.
    pub fn create_database(&self) -> Result<Database, StoreError> {
        Database::create(&self.database_path())
    }

    /// A new run in `store` with this one's events and memos, and none of its sandbox's files.
    pub fn copy_into(&self, store: &Store) -> Result<StoredRun, StoreError> {
        let copy = store.create()?;
        self.database()?.copy_to(&copy.database_path()).map(|()| copy)
    }

    fn database_path(&self) -> PathBuf {
        self.dir.join("run.db")
    }

    /// Removes the run and all its files.
    pub fn delete(&self) -> Result<(), StoreError> {
        offshoot_sandbox::remove_tree(&self.dir).map_err(StoreError::at(&self.dir))
    }
}
