//! A batch's output directory.
//!
//! ```text
//! predictions.jsonl, summary.json   made from the results
//! settings.json                     what every task is run with
//! grades.json                       what the harness said of each patch
//! tasks/ID/choices.json             what `eval` paid selectors to choose
//! tasks/ID/run                      the path of the task's run, from this directory
//! tasks/ID/result.json              made from the run, so a damaged one costs nothing
//! store/, shards/N/                 stores of runs
//! ```

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use offshoot_history::store::{StoreError, StoredRun};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::instance::Instance;
use crate::record::Record;

/// Where a batch keeps its runs and results.
#[derive(Clone)]
pub struct Directory(PathBuf, Wanted);

/// The batch's `-n`. A task that used up a smaller one has more to do.
#[derive(Clone, Copy, Default)]
struct Wanted(usize);

/// What the directory holds of one task.
pub struct StoredTask {
    /// The instance's id.
    pub id: String,
    /// Its result, if one was saved.
    pub record: Option<Record>,
    /// Its run, if one was begun.
    pub run: Option<StoredRun>,
}

impl Directory {
    /// The directory at `path`, which need not exist yet.
    pub fn at(path: &Path) -> Result<Directory> {
        Ok(Directory(std::path::absolute(path).context("-o needs a directory")?, Wanted::default()))
    }

    /// The same, in which a task that ended for want of attempts is finished only if it was allowed this many.
    pub fn wanting(self, attempts: usize) -> Directory {
        Directory(self.0, Wanted(attempts))
    }

    /// Whether this is the output directory of a batch.
    pub fn is_batch(&self) -> bool {
        self.0.join("tasks").is_dir()
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The file that SWE-bench's harness reads.
    pub fn predictions(&self) -> PathBuf {
        self.0.join("predictions.jsonl")
    }

    /// Held by the one process that writes the predictions.
    pub fn lock(&self) -> Result<File> {
        let is_foreign = self.predictions().exists() && !self.0.join("tasks").exists();
        if is_foreign {
            bail!(
                "{} was not written by a batch, and would be replaced. Choose another -o",
                self.predictions().display()
            );
        }
        let file = lock_file(&self.0.join("tasks"), "../lock")?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another batch is using {}. Wait for it, or stop it", self.0.display())
            }
            locked => locked.context("cannot lock the output directory; choose another -o").map(|()| file),
        }
    }

    /// Waits for any other process, such as a shard left over from an earlier submission, to be done with the task.
    pub fn lock_task(&self, id: &str) -> Result<File> {
        wait_for_lock(&self.task(id), "lock")
    }

    /// The result of every task, as it was last saved.
    pub(crate) fn saved_records(&self) -> Result<impl Iterator<Item = Record>> {
        let tasks = fs::read_dir(self.0.join("tasks")).with_context(|| format!("cannot read {}", self.0.display()))?;
        Ok(tasks.flatten().filter_map(|task| read_json(&task.path().join("result.json"))))
    }

    /// Every task that was started, by id, for a reader that does not have the instances.
    pub fn tasks(&self) -> Result<Vec<StoredTask>> {
        let entries = fs::read_dir(self.0.join("tasks"))
            .with_context(|| format!("{} is not the output directory of a batch", self.0.display()))?;
        let directories = entries.flatten().filter(|entry| entry.path().is_dir());
        let mut ids: Vec<_> = directories.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        ids.sort();
        let task = |id: String| StoredTask {
            record: read_json(&self.task(&id).join("result.json")),
            run: self.noted_run(&id).map(|(run, _)| run),
            id,
        };
        Ok(ids.into_iter().map(task).collect())
    }

    /// Where the task stands. Unless it is finished, its run may have gone on since the result was written.
    pub fn record(&self, instance: &Instance) -> Option<Record> {
        let saved = self.saved_record(instance);
        if saved.as_ref().is_some_and(|record| record.finished) {
            return saved;
        }
        let of_run =
            self.run(instance).and_then(|run| Some(Record::of(instance, &run, &run.database().ok()?.tree().ok()?)));
        match of_run.map(|record| self.as_wanted(record)) {
            Some(record) if record.finished => {
                // It can be made from the run again.
                let _ = self.save_record(&record);
                Some(record)
            }
            Some(record) => {
                Some(Record { failure: saved.and_then(|saved| saved.failure).or(record.failure), ..record })
            }
            None => saved,
        }
    }

    pub(crate) fn saved_record(&self, instance: &Instance) -> Option<Record> {
        let record: Record = read_json(&self.task(&instance.instance_id).join("result.json"))?;
        (record.task_digest == instance.digest()).then(|| self.as_wanted(record))
    }

    /// The record, unfinished if the batch now allows more attempts than it ran out of.
    fn as_wanted(&self, record: Record) -> Record {
        let Wanted(wanted) = self.1;
        Record { finished: record.finished && !record.ran_out_before(wanted), ..record }
    }

    pub(crate) fn save_record(&self, record: &Record) -> Result<()> {
        write_json(&self.task(&record.instance_id).join("result.json"), record)
    }

    /// The task's run, unless the id has come to name another problem.
    pub fn run(&self, instance: &Instance) -> Option<StoredRun> {
        self.noted_run(&instance.instance_id).filter(|(_, digest)| *digest == instance.digest()).map(|(run, _)| run)
    }

    /// The task's run, and the digest of the problem that it is for.
    fn noted_run(&self, id: &str) -> Option<(StoredRun, String)> {
        let (path, digest): (PathBuf, String) = read_json(&self.task(id).join("run"))?;
        Some((StoredRun::at(self.0.join(path)), digest)).filter(|(run, _)| run.dir.exists())
    }

    pub(crate) fn save_run(&self, instance: &Instance, run: &StoredRun) -> Result<()> {
        let path = run.dir.strip_prefix(&self.0).unwrap_or(&run.dir);
        write_json(&self.task(&instance.instance_id).join("run"), &(path, instance.digest()))
    }

    pub(crate) fn task(&self, id: &str) -> PathBuf {
        self.0.join("tasks").join(id)
    }
}

/// The run of the task whose directory is `task`, which is `DIR/tasks/ID`.
pub fn run_of_task(task: &Path) -> Option<StoredRun> {
    let task = task.canonicalize().ok()?;
    let directory = Directory(task.parent()?.parent()?.to_owned(), Wanted::default());
    directory.noted_run(task.file_name()?.to_str()?).map(|(run, _)| run)
}

/// Holds the file `name` in `directory`, once no other process does.
pub fn wait_for_lock(directory: &Path, name: &str) -> Result<File> {
    let file = lock_file(directory, name)?;
    file.lock().with_context(|| format!("cannot lock {}", directory.display()))?;
    Ok(file)
}

fn lock_file(directory: &Path, name: &str) -> Result<File> {
    let file = fs::create_dir_all(directory).and_then(|()| File::create(directory.join(name)));
    Ok(file.map_err(|source| StoreError::Io { path: directory.to_owned(), source })?)
}

/// A file that is missing or damaged is `None`.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, (serde_json::to_string_pretty(value)? + "\n").as_bytes())
}

/// By rename, so that neither a kill nor a full disk leaves half a file. Each file has one writer at a time.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let written = fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| File::create(&partial)?.write_all(bytes))
        .and_then(|()| fs::rename(&partial, path));
    Ok(written.map_err(|source| StoreError::Io { path: path.to_owned(), source })?)
}
