//! Applies changes to the user's own files: all of them or none, even if we are killed.
//!
//! The work is done by a process of its own. It writes every new file in full to a staging directory in the checkout,
//! then renames them into place. If the main process is killed before the first rename it gives up, and after it, it
//! finishes. If the power fails between two renames, each file is whole, and applying again completes the rest.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::plan::Plan;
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
        /// The label of the run's other patch that was taken back, if one was.
        replaced: Option<String>,
        /// A patch whose reverse gives back what was overwritten.
        backup: PathBuf,
    },
}

/// Merges each change of `patch`, which is from the run's base, three ways with the file as it is now.
///
/// If the checkout has another patch of the same run, by its record or as one of `rivals`, that is taken back first.
pub fn apply_to_checkout(
    repository: &Path,
    home: &Path,
    run_dir: &Path,
    patch: Record,
    rivals: Vec<Record>,
) -> Result<Applied, ApplyError> {
    if let Some(change) =
        rivals.iter().chain([&patch]).flat_map(|it| &it.changes).find(|it| !names::is_patchable(&it.path))
    {
        return Err(offshoot_patch::PatchError::UnsafePath(change.path.clone()).into());
    }
    let root = repository.canonicalize().at("open", repository)?;
    let home = &std::path::absolute(home).at("find", home)?;
    let masked = unmask::masked_files(run_dir);
    let job = Job { records: Records::of(home, &root), root, asked_by: std::process::id(), patch, rivals, masked };
    let mut server = Client::spawn(command_server::command(command_server::APPLY_ROLE))?;
    server.call::<Outcome>(&job)?.map_err(|refusal| match refusal {
        Refusal::Conflict(paths) => ApplyError::Conflict(paths),
        Refusal::UnknownSecret(paths) => ApplyError::UnknownSecret(paths),
    })
}

#[derive(Serialize, Deserialize)]
struct Job {
    root: PathBuf,
    records: Records,
    asked_by: u32,
    patch: Record,
    rivals: Vec<Record>,
    /// The files that attempts saw masked.
    masked: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum Refusal {
    Conflict(Vec<String>),
    UnknownSecret(Vec<String>),
}

type Outcome = Result<Applied, Refusal>;

/// The server's side of [`apply_to_checkout`].
pub(crate) fn subprocess_main() -> io::Result<()> {
    let job: Job = messages::receive(io::stdin())?;
    messages::send(messages::pipes()?.1, &job.run())
}

impl Job {
    fn run(mut self) -> Result<Outcome> {
        // Two applications to one checkout take turns.
        let lock = File::open(&self.root).at("open", &self.root)?;
        let _ = lock.lock();
        let mut patches: Vec<_> = [&mut self.patch].into_iter().chain(&mut self.rivals).collect();
        unmask::reveal(&self.root, &mut patches, &self.masked, &self.records);
        let Plan { steps, conflicts, record, replaced } =
            Plan::new(&self.root, &self.patch, &self.rivals, &self.records)?;
        if !conflicts.is_empty() {
            return Ok(Err(Refusal::Conflict(conflicts.iter().map(|path| names::quote(path)).collect())));
        }
        let still_masked = unmask::gaining_masks(&steps, &self.masked);
        if !still_masked.is_empty() {
            return Ok(Err(Refusal::UnknownSecret(still_masked)));
        }
        let staging = self.root.join(STAGING);
        let write = || {
            self.stage(&steps, &staging)?;
            let backup = self.records.add(&record, &steps)?;
            self.commit(&steps, &staging, &backup).map(|()| Applied::Written { replaced, backup })
        };
        let outcome = if steps.is_empty() { Ok(Applied::Already) } else { write() };
        let removed = files::remove_tree(&staging).at("remove", &staging);
        outcome.and_then(|applied| removed.map(|()| Ok(applied)))
    }

    fn stage(&self, steps: &[Change], staging: &Path) -> Result<()> {
        files::remove_tree(staging).and_then(|()| fs::create_dir(staging)).at("create", staging)?;
        // If the power fails, what is left here must not end up in a commit.
        fs::write(staging.join(".gitignore"), "*\n").at("write to", staging)?;
        for (number, step) in steps.iter().enumerate() {
            let Some(blob) = &step.after else { continue };
            let (staged, current) = (staging.join(number.to_string()), self.root.join(names::to_path(&step.path)));
            stage_file(&staged, blob, &current).at("prepare", &current)?;
            self.check_still_wanted()?;
        }
        Ok(())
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
