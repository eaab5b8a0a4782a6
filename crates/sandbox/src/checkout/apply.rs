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

use super::ApplyError;
use crate::command_server::{self, Client};
use crate::error::{Context, Result};
use crate::files::Found;
use crate::messages;
use crate::{Blob, Change, SandboxError, files, names};

const STAGING: &str = ".offshoot-apply";

/// Merges each change three ways with the file as it is now. A change that is already there is no conflict.
pub fn apply_to_checkout(repository: &Path, changes: &[Change], journal_dir: &Path) -> Result<(), ApplyError> {
    let root = repository.canonicalize().at("open", repository)?;
    let journal = files::private_directory(journal_dir)?.join("apply-journal");
    let mut server = Client::spawn(command_server::command(command_server::APPLY_ROLE))?;
    match server.call(&Job { root, journal, asked_by: std::process::id(), changes: changes.to_vec() })? {
        Outcome::Applied => Ok(()),
        Outcome::Unsafe(path) => Err(offshoot_patch::PatchError::UnsafePath(path).into()),
        Outcome::Conflict(paths) => Err(ApplyError::Conflict(paths)),
    }
}

#[derive(Serialize, Deserialize)]
struct Job {
    root: PathBuf,
    journal: PathBuf,
    asked_by: u32,
    changes: Vec<Change>,
}

#[derive(Serialize, Deserialize)]
enum Outcome {
    Applied,
    Unsafe(String),
    Conflict(Vec<String>),
}

/// The server's side of [`apply_to_checkout`].
pub(crate) fn subprocess_main() -> io::Result<()> {
    let job: Job = messages::receive(io::stdin())?;
    messages::send(messages::pipes()?.1, &job.run())
}

impl Job {
    fn run(&self) -> Result<Outcome> {
        if let Some(change) = self.changes.iter().find(|change| !names::is_patchable(&change.path)) {
            return Ok(Outcome::Unsafe(change.path.clone()));
        }
        // Two applications to one checkout take turns.
        let lock = File::open(&self.root).at("open", &self.root)?;
        let _ = lock.lock();
        let (mut steps, mut conflicts) = (Vec::new(), Vec::new());
        for change in &self.changes {
            match self.merge(change).at("read", change.path.as_ref())? {
                Some(step) if step.before == step.after => {}
                Some(step) => steps.push(step),
                None => conflicts.push(names::quote(&change.path)),
            }
        }
        if !conflicts.is_empty() {
            return Ok(Outcome::Conflict(conflicts));
        }
        // Removals go first, because a file may be giving way to a directory of the same name.
        steps.sort_by_key(|step| step.after.is_some());
        let staging = self.root.join(STAGING);
        let outcome = self.stage(&steps, &staging).and_then(|()| self.commit(&steps, &staging));
        outcome.and(files::remove_tree(&staging).at("remove", &staging)).map(|()| Outcome::Applied)
    }

    /// The change from the file as it is to the file as it should be, or `None` for a conflict.
    fn merge(&self, change: &Change) -> io::Result<Option<Change>> {
        let now = match files::inspect(&self.root, &names::to_path(&change.path))? {
            Found::TooLarge => return Ok(None),
            found => found.into_blob(),
        };
        Ok(change
            .merged_into(now)
            .filter(|step| step.before.is_some() || step.after.is_none() || !self.is_blocked(&step.path)))
    }

    /// Whether something that the patch does not remove is in the way of a new file.
    fn is_blocked(&self, path: &str) -> bool {
        let is_removed = |path: &str| self.changes.iter().any(|change| change.path == path && change.after.is_none());
        let is_obstacle = |parent: &&str| {
            self.root.join(names::to_path(parent)).symlink_metadata().is_ok_and(|entry| !entry.is_dir())
        };
        if let Some(obstacle) = names::parents(path).find(is_obstacle) {
            return !is_removed(obstacle);
        }
        let inside = walkdir::WalkDir::new(self.root.join(names::to_path(path))).into_iter().flatten();
        let mut files = inside.filter(|entry| !entry.file_type().is_dir());
        files.any(|entry| !entry.path().strip_prefix(&self.root).is_ok_and(|name| is_removed(&names::from_path(name))))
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

    fn commit(&self, steps: &[Change], staging: &Path) -> Result<()> {
        // What is about to be overwritten, for the user to recover by hand if all else fails.
        let backup = offshoot_patch::render(steps);
        fs::write(&self.journal, backup)
            .and_then(|()| File::open(&self.journal)?.sync_all())
            .at("write", &self.journal)?;
        self.check_still_wanted()?;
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
                self.undo(&steps[..number], staging)?;
                return Err(SandboxError::config(format!(
                    "nothing was applied, because {} cannot be changed: {error}",
                    path.display()
                )));
            }
        }
        for step in steps.iter().filter(|step| step.after.is_none()) {
            files::remove_empty_parents(&self.root, &names::to_path(&step.path));
        }
        fs::remove_file(&self.journal).at("remove", &self.journal)
    }

    fn undo(&self, steps: &[Change], staging: &Path) -> Result<()> {
        for (number, step) in steps.iter().enumerate().rev() {
            let (path, old) = (names::to_path(&step.path), staging.join(format!("{number}.old")));
            let restored = match step.before {
                Some(_) if old.symlink_metadata().is_ok() => {
                    move_into_place(&old, &self.root.join(&path), &staging.join("undone"))
                }
                _ => files::put(&self.root, &path, step.before.as_ref()),
            };
            restored.doing(format_args!(
                "undo a failed application; `git apply -R {}` does that",
                self.journal.display()
            ))?;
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
