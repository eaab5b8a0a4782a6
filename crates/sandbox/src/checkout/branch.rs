//! Commits changes on a new branch, through git's plumbing and an index of our own.
//!
//! Only objects and one new ref are written, the ref last, so being killed at any moment leaves no half-made branch.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use bstr::ByteSlice;
use tempfile::TempDir;

use super::{ApplyError, Patches, Record, unmask};
use crate::base::{self, Committed};
use crate::error::Context;
use crate::{Blob, Change, SandboxError, files, names, program};

const BASE_RECORD: &str = "base-listing";
const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];

/// A commit that was made on a new branch.
pub struct Commit {
    /// As git abbreviates it.
    pub short_id: String,
    /// Whether it is the very tree that the run checked: the run began on this `HEAD`, with nothing uncommitted.
    pub is_as_checked: bool,
    /// The checkout has uncommitted work, which the commit does not.
    pub leaves_out_work: bool,
    /// The repository's hooks that `git commit` would have run.
    pub skipped_hooks: Vec<&'static str>,
}

/// Records, for after the run's sandboxes have been cleaned up, which commit's files its base was, if any.
pub(crate) fn note_base(run_dir: &Path, committed_as: Option<&str>) -> Result<(), SandboxError> {
    committed_as.map_or(Ok(()), |hash| std::fs::write(run_dir.join(BASE_RECORD), hash).at("write in", run_dir))
}

/// Merges each change three ways with `HEAD`, so that work which was uncommitted in the base stays out of the commit.
///
/// If `HEAD` has one of the patches that this one refines, the commit adds the rest.
/// `message` is told whether the commit is the tree that the run in `run_dir` checked.
pub fn commit_to_branch(
    repository: &Path,
    patches: &Patches,
    name: &str,
    run_dir: &Path,
    message: impl FnOnce(bool) -> String,
) -> Result<Commit, ApplyError> {
    let changes = &patches.chosen.changes;
    let git = Git { repository, scratch: TempDir::new().doing("make a temporary directory")? };
    let head = git.text(["rev-parse", "--verify", "HEAD^{commit}"], b"");
    let head = head.map_err(|_| ApplyError::NoBranch("the repository has no commit to start from; make one".into()))?;
    git.check_new_branch(name)?;
    // A mask would break the code, and the value does not belong in a commit.
    if let Some(path) = unmask::gaining_masks(changes, &unmask::masked_files(run_dir)).first() {
        let cause = format!("the patch puts one of your secret values in {path}; apply it without --branch");
        return Err(ApplyError::NoBranch(cause));
    }
    let listing = git.run(base::LIST_HEAD, b"")?;
    let is_as_checked =
        std::fs::read_to_string(run_dir.join(BASE_RECORD)).is_ok_and(|it| it == files::short_hash(&listing));
    let files = base::parse_listing(&listing);
    let is_committed = |it: &&Record| git.merge_with(&files, &it.changes).is_ok_and(|updates| updates.is_empty());
    let committed = patches.refined.iter().find(is_committed).map_or(&[][..], |it| &it.changes);
    let updates = git.merge_with(&files, &Change::between(committed, changes))?;
    if updates.is_empty() {
        return Err(ApplyError::AlreadyCommitted);
    }
    git.run(["read-tree", &head], b"")?;
    git.run(["update-index", "-z", "--index-info"], &updates)?;
    let tree = git.text(["write-tree"], b"")?;
    let has_identity = ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"].iter().all(|it| git.run(["var", it], b"").is_ok());
    let identity =
        if has_identity { &[][..] } else { &["-c", "user.name=Offshoot", "-c", "user.email=offshoot@localhost"] };
    let commit =
        git.text([identity, &["commit-tree", &tree, "-p", &head]].concat(), message(is_as_checked).as_bytes())?;
    let short_id = git.text(["rev-parse", "--short", &commit], b"")?;
    let status = git.command().env_remove("GIT_INDEX_FILE").args(["status", "--porcelain"]).output();
    git.run(["branch", "--no-track", "--", name, &commit], b"")
        .map_err(|error| ApplyError::NoBranch(error.to_string()))?;
    let hooks = program::text(Command::new("git").args(["rev-parse", "--git-path", "hooks"]).current_dir(repository));
    let is_there = |hook: &&str| hooks.as_ref().is_ok_and(|hooks| repository.join(hooks).join(hook).is_file());
    let skipped_hooks = COMMIT_HOOKS.into_iter().filter(is_there).collect();
    Ok(Commit {
        short_id,
        is_as_checked,
        skipped_hooks,
        leaves_out_work: status.is_ok_and(|status| !status.stdout.is_empty()),
    })
}

struct Git<'a> {
    repository: &'a Path,
    scratch: TempDir,
}

impl Git<'_> {
    fn check_new_branch(&self, name: &str) -> Result<(), ApplyError> {
        let refuse = |fault: &str| Err(ApplyError::NoBranch(format!("`{name}` {fault}; choose another name")));
        if !self.text(["check-ref-format", "--branch", name], b"").is_ok_and(|checked| checked == name) {
            return refuse("is not a name that git allows");
        }
        match self.run(["show-ref", "--verify", &format!("refs/heads/{name}")], b"") {
            Ok(_) => refuse("already exists"),
            Err(_) => Ok(()),
        }
    }

    /// The input of `update-index` that turns `head` into the merged tree.
    fn merge_with(&self, head: &BTreeMap<String, Committed>, changes: &[Change]) -> Result<Vec<u8>, ApplyError> {
        let removed: Vec<_> = changes.iter().filter(|it| it.after.is_none()).map(|it| it.path.as_str()).collect();
        let stays = |path: &str| head.contains_key(path) && !removed.contains(&path);
        let (mut removals, mut additions, mut conflicts) = (Vec::new(), Vec::new(), Vec::new());
        for change in changes {
            let path = change.path.as_str();
            let is_submodule = |it: &&str| head.get(*it).is_some_and(|entry| entry.mode == Blob::SUBMODULE);
            if let Some(submodule) = names::parents(path).chain([path]).find(is_submodule) {
                let cause = format!("the patch changes the submodule {submodule}; apply it without --branch");
                return Err(ApplyError::NoBranch(cause));
            }
            let read = |entry: &Committed| self.blob(&entry.id).map(|bytes| Blob { bytes, mode: entry.mode });
            let now = head.get(path).map(read).transpose()?;
            let is_blocked = names::parents(path).any(stays) || head.range(names::under(path)).any(|(it, _)| stays(it));
            let name = names::to_bytes(path);
            match self.as_git_stores_it(change, now.as_ref())?.merged_into(now.clone()).map(|merged| merged.after) {
                Some(merged) if merged == now => {}
                Some(None) => removals.extend([format!("0 {}\t", head[path].id).as_bytes(), &name, b"\0"].concat()),
                Some(Some(merged)) if !is_blocked => {
                    let id = self.text(["hash-object", "-w", "--no-filters", "--stdin"], &merged.bytes)?;
                    additions.extend([format!("{:o} {id}\t", merged.mode).as_bytes(), &name, b"\0"].concat());
                }
                _ => conflicts.push(names::quote(path)),
            }
        }
        if conflicts.is_empty() { Ok([removals, additions].concat()) } else { Err(ApplyError::NotOnHead(conflicts)) }
    }

    /// A patch is between working files, which line-ending rules and filters make differ from git's own.
    fn as_git_stores_it(&self, change: &Change, stored: Option<&Blob>) -> Result<Change, SandboxError> {
        // Like `git add`, this leaves alone the line endings of a file that was committed with carriage returns.
        let is_verbatim = |stored: &Blob| {
            change.before.as_ref().is_some_and(|before| before.bytes == stored.bytes)
                || stored.bytes.contains_str("\r\n")
        };
        let convert = |blob: &Option<Blob>| match blob {
            Some(blob) if !blob.is_link() && !stored.is_some_and(is_verbatim) => {
                let arguments = ["hash-object", "-w", "--stdin", "--path"].map(OsString::from);
                let id = self.text(arguments.into_iter().chain([names::to_path(&change.path).into()]), &blob.bytes)?;
                Ok::<_, SandboxError>(Some(Blob { bytes: self.blob(&id)?, mode: blob.mode }))
            }
            other => Ok(other.clone()),
        };
        Ok(Change { path: change.path.clone(), before: convert(&change.before)?, after: convert(&change.after)? })
    }

    fn blob(&self, id: &str) -> Result<Vec<u8>, SandboxError> {
        self.run(["cat-file", "blob", id], b"")
    }

    fn text(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>, input: &[u8]) -> Result<String, SandboxError> {
        Ok(program::trimmed(&self.run(arguments, input)?))
    }

    fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>, input: &[u8]) -> Result<Vec<u8>, SandboxError> {
        let mut file = tempfile::tempfile_in(&self.scratch).doing("make a temporary file")?;
        file.write_all(input).and_then(|()| file.rewind()).doing("write a temporary file")?;
        let output = program::output(self.command().args(arguments).stdin(file));
        output.map_err(|complaint| SandboxError::config(format!("git failed: {complaint}")))
    }

    fn command(&self) -> Command {
        let mut command = program::quiet_git(self.repository);
        command.env("GIT_INDEX_FILE", self.scratch.path().join("index"));
        command
    }
}
