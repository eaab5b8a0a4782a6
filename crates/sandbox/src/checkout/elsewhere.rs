//! Takes a branch or another working tree, and gives its work as a patch for the checkout as it is now.
//!
//! The work is what differs from the last commit that the two share. Nothing is written, in either place.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use bstr::ByteSlice;
use rayon::prelude::*;

use super::git::output;
use super::plan::Files;
use crate::base::{self, Committed};
use crate::error::{Context, Result};
use crate::files::Found;
use crate::secrets::{Area, Decision, Untracked};
use crate::{Blob, Change, SandboxError, files, names, products, program};

/// The work on a branch or in a working tree.
pub struct Work {
    /// Empty if the checkout has all of it. If it conflicts with the checkout, this does not apply.
    pub patch: String,
    /// Changed paths that are not in the patch: submodules, huge files, and untracked files that hold a secret.
    pub left_out: Vec<String>,
}

/// `name` is the top of a working tree, or else whatever git takes for a commit. Gives `None` if it is neither.
pub fn work_in(repository: &Path, name: &Path) -> Result<Option<Work>> {
    let tree = name.join(".git").exists().then_some(name);
    let revision = if tree.is_some() { "HEAD".into() } else { name.to_string_lossy() };
    let objects = text(git(repository).args(["rev-parse", "--git-path", "objects"]))?;
    let theirs = || {
        // The working tree may be a clone of its own, which lacks our latest commits.
        let mut command = git(tree.unwrap_or(repository));
        command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", repository.join(&objects));
        command
    };
    let commit = format!("{revision}^{{commit}}");
    let tip = match text(theirs().args(["rev-parse", "--verify", "--end-of-options", &commit])) {
        Err(_) if tree.is_none() => return Ok(None),
        tip => tip?,
    };
    let head = text(git(repository).args(["rev-parse", "--verify", "HEAD"]))?;
    let fork = text(theirs().args(["merge-base", &head, &tip])).map_err(|_| {
        SandboxError::config(format!(
            "{} shares no commit with the checkout; name work on this repository, or run `git fetch --unshallow` if \
             the clone is shallow",
            name.display()
        ))
    })?;
    let before = listing(repository, &fork)?;
    // To look inside a submodule, git would run with that one's settings, which may name programs.
    let compare = ["diff", "--name-only", "-z", "--no-renames", "--no-relative", "--ignore-submodules=dirty", &fork];
    let mut changed = paths(theirs().args(compare).args(tree.is_none().then_some(&tip)).arg("--"))?;
    let mut left_out = Vec::new();
    if let Some(tree) = tree {
        for path in paths(theirs().args(["ls-files", "-z", "--others", "--exclude-standard"]))? {
            // The patch may be shown to a model.
            let is_secret =
                || Untracked { path: &path, is_ignored: false, area: Area::User }.decide(tree) != Decision::Show;
            if products::is_file(&path) || names::parents(&path).chain([&*path]).any(products::is_directory) {
                continue;
            }
            if path.ends_with('/') || is_secret() {
                changed.remove(&path);
                left_out.push(path);
            } else {
                changed.insert(path);
            }
        }
    }
    let after = listing(tree.unwrap_or(repository), &tip)?;
    let read = |path: &String| {
        let entries = [before.get(path), after.get(path)];
        let is_unfit = |it: &&Committed| it.mode == Blob::SUBMODULE || it.size > offshoot_patch::MAX_FILE_BYTES;
        if !names::is_patchable(path) || entries.iter().flatten().any(is_unfit) {
            return Ok(None);
        }
        let checked_out = |entry: Option<&Committed>| entry.map(|it| blob(repository, path, it)).transpose();
        let found = tree.map(|tree| files::inspect(tree, &names::to_path(path)).at("read", path.as_ref()));
        let after = match found.transpose()? {
            Some(Found::TooLarge) => return Ok(None),
            Some(found) => found.into_blob(),
            None => checked_out(entries[1])?,
        };
        let change = Change { path: path.clone(), before: checked_out(entries[0])?, after };
        // A change that conflicts stays as it is, so that the run says why it does not apply.
        Ok(Some(Files::new(repository).merge(&change)?.unwrap_or(change)))
    };
    let read: Vec<Option<Change>> = changed.par_iter().map(read).collect::<Result<_>>()?;
    left_out.extend(changed.iter().zip(&read).filter(|(_, change)| change.is_none()).map(|(path, _)| path.clone()));
    let changes: Vec<_> = read.into_iter().flatten().filter(|change| change.before != change.after).collect();
    let left_out = left_out.iter().map(|path| names::quote(path)).collect();
    Ok(Some(Work { patch: offshoot_patch::render(&changes), left_out }))
}

fn listing(repository: &Path, commit: &str) -> Result<BTreeMap<String, Committed>> {
    output(git(repository).args(base::list_files(commit))).map(|listing| base::parse_listing(&listing))
}

/// The file as git would check it out, with its line endings converted.
fn blob(repository: &Path, path: &str, entry: &Committed) -> Result<Blob> {
    let path = names::to_path(path);
    let form: &[&OsStr] = match entry.mode {
        Blob::LINK => &["blob".as_ref()],
        _ => &["--filters".as_ref(), "--path".as_ref(), path.as_ref()],
    };
    Ok(Blob { bytes: output(git(repository).arg("cat-file").args(form).arg(&entry.id))?, mode: entry.mode })
}

fn paths(command: &mut Command) -> Result<BTreeSet<String>> {
    Ok(output(command)?.split_str("\0").filter(|path| !path.is_empty()).map(names::from_bytes).collect())
}

fn text(command: &mut Command) -> Result<String> {
    output(command).map(|printed| program::trimmed(&printed))
}

fn git(directory: &Path) -> Command {
    let mut command = program::quiet_git(directory);
    // `git diff` would write the index.
    command.args(["-c", "diff.autoRefreshIndex=false"]);
    command
}
