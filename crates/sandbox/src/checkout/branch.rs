//! Commits changes on a new branch, through git's plumbing and an index of our own.
//!
//! Only objects and one new ref are written, the ref last, so being killed at any moment leaves no half-made branch.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use bstr::ByteSlice;

use super::git::Git;
use super::{ApplyError, Patches, Record, unmask};
use crate::base::{self, Committed};
use crate::error::Context;
use crate::{Blob, Change, SandboxError, files, names, program};

const BASE_RECORD: &str = "base-listing";
const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];

/// A commit that was made on a new branch.
pub struct Commit {
    /// In full.
    pub id: String,
    /// The branch had it already.
    pub is_earlier: bool,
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
/// `message` is told whether the commit is the tree that the run in `run_dir` checked. If the branch `may_exist`, it is
/// taken as it is, provided that its last commit makes these changes and no others.
pub fn commit_to_branch(
    repository: &Path,
    patches: &Patches,
    name: &str,
    may_exist: bool,
    run_dir: &Path,
    message: impl FnOnce(bool) -> String,
) -> Result<Commit, ApplyError> {
    let changes = &patches.chosen.changes;
    let git = Git::new(repository)?;
    let refuse = |fault: &str| ApplyError::NoBranch(format!("`{name}` {fault}; choose another name"));
    let taken = || refuse("already exists");
    if !git.text(["check-ref-format", "--branch", name], b"").is_ok_and(|checked| checked == name) {
        return Err(refuse("is not a name that git allows"));
    }
    let earlier = git.text(["show-ref", "--verify", "--hash", &format!("refs/heads/{name}")], b"").ok();
    let parent = match &earlier {
        Some(tip) => git.resolve(&format!("{tip}^")).filter(|_| may_exist).ok_or_else(taken)?,
        None => git
            .resolve("HEAD^{commit}")
            .ok_or_else(|| ApplyError::NoBranch("the repository has no commit to start from; make one".into()))?,
    };
    // A mask would break the code, and the value does not belong in a commit.
    if let Some(path) = unmask::gaining_masks(changes, &unmask::masked_files(run_dir)).first() {
        let cause = format!("the patch puts one of your secret values in {path}; apply it without --branch");
        return Err(ApplyError::NoBranch(cause));
    }
    let listing = git.run(base::list_files(&parent), b"")?;
    let is_as_checked =
        std::fs::read_to_string(run_dir.join(BASE_RECORD)).is_ok_and(|it| it == files::short_hash(&listing));
    let tree = git.tree_with(&parent, &listing, patches);
    let id = match &earlier {
        Some(tip) if tree.as_ref().ok() == git.resolve(&format!("{tip}^{{tree}}")).as_ref() => tip.clone(),
        Some(_) => return Err(taken()),
        None => git.commit(&tree?, &parent, &message(is_as_checked))?,
    };
    let short_id = git.text(["rev-parse", "--short", &id], b"")?;
    let status = git
        .command()
        .env_remove("GIT_INDEX_FILE")
        .args(["status", "--porcelain", "--ignore-submodules=dirty"])
        .output();
    if earlier.is_none() {
        git.run(["branch", "--no-track", "--", name, &id], b"")
            .map_err(|error| ApplyError::NoBranch(error.to_string()))?;
    }
    let hooks = program::text(Command::new("git").args(["rev-parse", "--git-path", "hooks"]).current_dir(repository));
    let is_there = |hook: &&str| hooks.as_ref().is_ok_and(|hooks| repository.join(hooks).join(hook).is_file());
    let skipped_hooks = COMMIT_HOOKS.into_iter().filter(is_there).collect();
    Ok(Commit {
        id,
        is_earlier: earlier.is_some(),
        short_id,
        is_as_checked,
        skipped_hooks,
        leaves_out_work: status.is_ok_and(|status| !status.stdout.is_empty()),
    })
}

impl Git<'_> {
    /// The id of the tree that the chosen patch makes of the commit `parent`, whose files are in `listing`.
    fn tree_with(&self, parent: &str, listing: &[u8], patches: &Patches) -> Result<String, ApplyError> {
        let files = base::parse_listing(listing);
        let is_committed = |it: &&Record| self.merge_with(&files, &it.changes).is_ok_and(|updates| updates.is_empty());
        let committed = patches.refined.iter().find(is_committed).map_or(&[][..], |it| &it.changes);
        let updates = self.merge_with(&files, &Change::between(committed, &patches.chosen.changes))?;
        if updates.is_empty() {
            return Err(ApplyError::AlreadyCommitted);
        }
        self.run(["read-tree", parent], b"")?;
        self.run(["update-index", "-z", "--index-info"], &updates)?;
        Ok(self.text(["write-tree"], b"")?)
    }

    fn commit(&self, tree: &str, parent: &str, message: &str) -> Result<String, SandboxError> {
        let is_set = |name: &&str| self.run(["var", name], b"").is_ok();
        let identity = match ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"].iter().all(is_set) {
            true => &[][..],
            false => &["-c", "user.name=Offshoot", "-c", "user.email=offshoot@localhost"],
        };
        self.text([identity, &["commit-tree", tree, "-p", parent]].concat(), message.as_bytes())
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
}
