//! Applies changes to the user's own files, or takes them back: all of them or none, even if we are killed.
//!
//! The work is done by a process of its own. It writes every new file in full to a staging directory in the checkout,
//! then renames them into place. If the main process is killed before the first rename it gives up, and after it, it
//! finishes. If the power fails between two renames, each file is whole, and applying again completes the rest.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::plan::{Files, Patches, Plan};
use super::record::{Record, Records};
use super::{ApplyError, unmask};
use crate::command_server::{self, Client};
use crate::error::{Context, Result};
use crate::messages;
use crate::{Blob, Change, SandboxError, files, names};

const STAGING: &str = ".offshoot-apply";

/// What applying a patch did.
#[derive(Debug, Serialize, Deserialize)]
pub enum Applied {
    /// The checkout had the patch, and nothing was written.
    Already,
    /// Files were written.
    Written {
        /// How many.
        files: usize,
        /// The label of the run's other patch that was taken back, if one was.
        replaced: Option<String>,
        /// The label of the patch that was there already, if only the rest was added.
        on_top_of: Option<String>,
        /// Files from which the user had removed that patch, and to which it was not brought back.
        removed_by_user: Vec<String>,
        /// A patch whose reverse gives back what was overwritten.
        backup: PathBuf,
    },
}

/// What [`undo_in_checkout`] did.
#[derive(Debug, Serialize, Deserialize)]
pub struct Undone {
    /// The run whose patch was taken back.
    pub run: String,
    /// The patch's name in that run.
    pub label: String,
    /// The label of the patch that it was added to, which stays.
    pub on_top_of: Option<String>,
    /// [`Applied::Already`] if the user had taken it back.
    pub result: Applied,
}

/// Merges each change of the chosen patch three ways with the file as it is now.
pub fn apply_to_checkout(
    repository: &Path,
    home: &Path,
    run_dir: &Path,
    patches: Patches,
) -> Result<Applied, ApplyError> {
    let all = patches.rivals.iter().chain(&patches.refined).chain([&patches.chosen]);
    if let Some(change) = all.flat_map(|it| &it.changes).find(|it| !names::is_patchable(&it.path)) {
        return Err(offshoot_patch::PatchError::UnsafePath(change.path.clone()).into());
    }
    let task = Task::Apply { patches, masked: unmask::masked_files(run_dir) };
    Job::new(repository, home, task)?.send()?.map_err(|refusal| match refusal {
        Refusal::Conflict(paths) => ApplyError::Conflict(paths),
        Refusal::UnknownSecret(paths) => ApplyError::UnknownSecret(paths),
    })
}

/// Takes back the last patch that was applied, or the last of `run`, and keeps the edits made since.
///
/// Gives `None` if there is no such patch.
pub fn undo_in_checkout(repository: &Path, home: &Path, run: Option<&str>) -> Result<Option<Undone>, ApplyError> {
    let (root, records) = Records::open(home, repository)?;
    // As after `git stash`, `undo` and `git stash pop`.
    let is_back = |record: &Record| Files::new(&root).have(record) && !Files::new(&root).lack(record);
    let Some(applied) = records.applied_or(is_back).find(|record| run.is_none_or(|run| record.run == run)) else {
        return Ok(None);
    };
    let (run, label, on_top_of) = (applied.run.clone(), applied.label.clone(), applied.on_top_of.clone());
    match Job::new(repository, home, Task::Undo(applied))?.send()? {
        Ok(result) => Ok(Some(Undone { run, label, on_top_of, result })),
        Err(Refusal::Conflict(paths) | Refusal::UnknownSecret(paths)) => Err(ApplyError::EditedSince { run, paths }),
    }
}

#[derive(Serialize, Deserialize)]
struct Job {
    root: PathBuf,
    records: Records,
    asked_by: u32,
    task: Task,
}

#[derive(Serialize, Deserialize)]
enum Task {
    /// `masked` are the files that attempts saw masked.
    Apply {
        patches: Patches,
        masked: Vec<String>,
    },
    Undo(Record),
}

#[derive(Serialize, Deserialize)]
enum Refusal {
    Conflict(Vec<String>),
    UnknownSecret(Vec<String>),
}

type Outcome = Result<Applied, Refusal>;

/// The server's side of [`apply_to_checkout`] and [`undo_in_checkout`].
pub(crate) fn subprocess_main() -> io::Result<()> {
    let job: Job = messages::receive(io::stdin())?;
    messages::send(messages::pipes()?.1, &job.run())
}

impl Job {
    fn new(repository: &Path, home: &Path, task: Task) -> Result<Job> {
        let (root, records) = Records::open(home, repository)?;
        Ok(Job { root, records, asked_by: std::process::id(), task })
    }

    fn send(&self) -> Result<Outcome> {
        Client::spawn(command_server::command(command_server::APPLY_ROLE))?.call(self)
    }

    fn run(mut self) -> Result<Outcome> {
        // Two applications to one checkout take turns.
        let lock = File::open(&self.root).at("open", &self.root)?;
        let _ = lock.lock();
        let (plan, masked) = match &mut self.task {
            Task::Apply { patches, masked } => {
                let others = patches.refined.iter_mut().chain(&mut patches.rivals);
                let mut all: Vec<_> = [&mut patches.chosen].into_iter().chain(others).collect();
                unmask::reveal(&self.root, &mut all, masked, &self.records);
                (Plan::to_apply(&self.root, patches, &self.records)?, &masked[..])
            }
            Task::Undo(applied) => (Plan::to_undo(&self.root, applied)?, &[][..]),
        };
        let Plan { steps, conflicts, record, replaced, removed_by_user } = plan;
        if !conflicts.is_empty() {
            return Ok(Err(Refusal::Conflict(conflicts.iter().map(|path| names::quote(path)).collect())));
        }
        let still_masked = unmask::gaining_masks(&steps, masked);
        if !still_masked.is_empty() {
            return Ok(Err(Refusal::UnknownSecret(still_masked)));
        }
        if steps.is_empty() && matches!(self.task, Task::Undo(_)) {
            // Otherwise no later `undo` would get past this patch.
            self.records.add(&record, &steps)?;
        }
        let staging = self.root.join(STAGING);
        let write = || {
            self.stage(&steps, &staging)?;
            let backup = self.records.add(&record, &steps)?;
            self.commit(&steps, &staging, &backup)?;
            let (files, on_top_of) = (steps.len(), record.on_top_of.clone());
            Ok(Applied::Written { files, replaced, on_top_of, removed_by_user, backup })
        };
        let outcome = if steps.is_empty() { Ok(Applied::Already) } else { write() };
        let removed = files::remove_tree(&staging).at("remove", &staging);
        outcome.and_then(|applied| removed.map(|()| Ok(applied)))
    }

    fn stage(&self, steps: &[Change], staging: &Path) -> Result<()> {
        files::remove_tree(staging).and_then(|()| fs::create_dir(staging)).at("create", staging)?;
        // If the power fails, what is left here must not end up in a commit.
        fs::write(staging.join(".gitignore"), "*\n").at("write to", staging)?;
        // Each file waits for the disk.
        steps.par_iter().enumerate().try_for_each(|(number, step)| {
            let Some(blob) = &step.after else { return Ok(()) };
            let (staged, current) = (staging.join(number.to_string()), self.root.join(names::to_path(&step.path)));
            stage_file(&staged, blob, &current).at("prepare", &current)?;
            self.check_still_wanted()
        })
    }

    /// Someone who killed the command does not expect their files to start changing afterwards.
    fn check_still_wanted(&self) -> Result<()> {
        if parent_id() == self.asked_by { Ok(()) } else { Err(SandboxError::lost("the command was killed")) }
    }

    fn commit(&self, steps: &[Change], staging: &Path, backup: &Path) -> Result<()> {
        self.check_still_wanted().inspect_err(|_| Records::remove(backup))?;
        for (number, step) in steps.iter().enumerate() {
            let path = names::to_path(&step.path);
            let done = match step.after {
                Some(_) => move_into_place(
                    &staging.join(number.to_string()),
                    &self.root.join(&path),
                    &staging.join(format!("{number}.old")),
                ),
                None => fs::rename(self.root.join(&path), staging.join(format!("{number}.old"))),
            };
            if let Err(error) = done {
                self.undo(&steps[..number], staging, backup)?;
                Records::remove(backup);
                return Err(SandboxError::config(format!(
                    "nothing was applied, because {} cannot be changed: {error}",
                    path.display()
                )));
            }
        }
        for step in steps.iter().filter(|step| step.after.is_none()) {
            files::remove_empty_parents(&self.root, &names::to_path(&step.path));
        }
        Ok(())
    }

    fn undo(&self, steps: &[Change], staging: &Path, backup: &Path) -> Result<()> {
        for (number, step) in steps.iter().enumerate().rev() {
            let (path, old) = (names::to_path(&step.path), staging.join(format!("{number}.old")));
            let restored = match step.before {
                Some(_) if old.symlink_metadata().is_ok() => {
                    move_into_place(&old, &self.root.join(&path), &staging.join("undone"))
                }
                _ => files::put(&self.root, &path, step.before.as_ref()),
            };
            restored.doing(format_args!("undo a failed application; `git apply -R {}` does that", backup.display()))?;
        }
        Ok(())
    }
}

/// Writes the file with the permissions and owner of the one that it will replace.
fn stage_file(staged: &Path, blob: &Blob, current: &Path) -> io::Result<()> {
    files::create_blob(staged, blob)?;
    if blob.is_link() {
        return Ok(());
    }
    let file = File::open(staged)?;
    if let Some(old) = current.symlink_metadata().ok().filter(|old| old.is_file()) {
        let mode = match (old.mode() & 0o100 != 0, blob.mode == Blob::EXECUTABLE) {
            (false, true) => old.mode() | (old.mode() & 0o444) >> 2,
            (true, false) => old.mode() & !0o111,
            _ => old.mode(),
        };
        // Only root can give a file away, and only root needs to.
        let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    file.sync_all()
}

/// Keeps what was at `path` as `old`, so that undoing needs no disk space.
fn move_into_place(staged: &Path, path: &Path, old: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match path.symlink_metadata() {
        // By now it holds no files.
        Ok(entry) if entry.is_dir() => files::remove_tree(path)?,
        Ok(_) => drop(fs::hard_link(path, old)),
        Err(_) => {}
    }
    fs::rename(staged, path)
}
