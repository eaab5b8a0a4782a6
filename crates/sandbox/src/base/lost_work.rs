//! Takes a patch, and gives the files in which it takes away the user's uncommitted work.
//!
//! An attempt can get past the private commit, as with `git checkout v1 -- FILE` or a plain `rm`. It may well edit the
//! user's lines, since they can be the bug. What it may not do is drop them, or put committed text back in their place.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;
use offshoot_patch::{Blob, Change, FileDiff, Hunk, LineKind};

use super::Base;
use super::private_head::{Difference, Repository};
use crate::file_kind::{self, is_among};
use crate::{names, program};

impl Base {
    /// Leaves out the files whose work `issue` asks to have taken back.
    pub fn lost_work(&self, changes: &[Change], issue: &str) -> Vec<String> {
        let at_risk = changes.iter().filter_map(|change| Some((change, self.uncommitted.files.get(&change.path)?)));
        let lost = at_risk.filter(|(change, difference)| self.loses(change, difference, changes));
        lost.map(|(change, _)| change.path.clone()).filter(|path| !asks_to_discard(issue, path)).collect()
    }

    fn loses(&self, change: &Change, difference: &Difference, patch: &[Change]) -> bool {
        let holds = |top: &&String| names::under(top).contains(&change.path);
        let top = self.uncommitted.repositories.iter().find(holds).map_or("", String::as_str);
        let git = |arguments: &[&str]| {
            program::output(&mut Repository { tree: &self.tree, manifest: &self.manifest, top }.git(arguments))
        };
        let read =
            |it: &super::git::Committed| Some(Blob { bytes: git(&["cat-file", "blob", &it.id]).ok()?, mode: it.mode });
        let committed = difference.committed.as_ref().and_then(read);
        let [old, found, new] =
            [&committed, &change.before, &change.after].map(|it| it.as_ref().map(|blob| &blob.bytes));
        let [old_mode, found_mode, new_mode] =
            [&committed, &change.before, &change.after].map(|it| it.as_ref().map(|blob| blob.mode));
        if old.is_some()
            && (old != found && new == old || found.is_some() && old_mode != found_mode && new_mode == old_mode)
        {
            return true;
        }
        if !difference.is_edited || new == found {
            return false;
        }
        let path = change.path[top.len()..].trim_start_matches('/');
        let was_committed = |id: String| {
            let search = ["log", "--all", "-1", "--format=%h", &format!("--find-object={id}"), "--", path];
            git(&["cat-file", "-e", &id]).is_ok() && git(&search).is_ok_and(|commit| !commit.is_empty())
        };
        if new.is_some_and(|new| was_committed(offshoot_patch::object_id(new))) {
            return true;
        }
        let history = LazyCell::new(|| {
            let log =
                git(&["log", "--all", "--max-count=200", "--format=", "--patch", "--unified=0", "--text", "--", path]);
            log.unwrap_or_default()
                .lines()
                .filter_map(|line| Some(line.get(1..)?.trim().to_vec()))
                .collect::<HashSet<_>>()
        });
        let others = patch
            .iter()
            .filter(|other| other.path != change.path)
            .flat_map(|other| hunks(other.before.as_ref(), other.after.as_ref()));
        let edits = hunks(change.before.as_ref(), change.after.as_ref());
        let added =
            others.chain(edits.iter().cloned()).flat_map(|hunk| hunk.lines).filter(|line| line.kind == LineKind::Added);
        let versions = Versions {
            counts: [old, found, new].map(|bytes| count_lines(bytes.map_or(&[], Vec::as_slice))),
            added: added.map(|line| line.text.trim().to_vec()).collect(),
            edits,
        };
        hunks(committed.as_ref(), change.before.as_ref())
            .iter()
            .any(|work| versions.loses(work, |line| history.contains(line)))
    }
}

/// One file as committed, as found and as patched.
struct Versions<'a> {
    /// How often each line is in each of the three.
    counts: [HashMap<&'a [u8], usize>; 3],
    /// From the file as found to the patched one.
    edits: Vec<Hunk>,
    /// The lines that the patch adds to any file, trimmed.
    added: HashSet<Vec<u8>>,
}

impl Versions<'_> {
    /// `work` is one of the user's edits.
    fn loses(&self, work: &Hunk, was_ever_committed: impl Fn(&[u8]) -> bool) -> bool {
        let counts = |line: &[u8]| self.counts.each_ref().map(|counts| counts.get(line).copied().unwrap_or(0));
        let written: Vec<_> = lines(work, LineKind::Added).filter(|line| counts(line)[1] > counts(line)[0]).collect();
        let is_gone = written.iter().all(|line| counts(line)[2] <= counts(line)[0]);
        let near: Vec<_> =
            self.edits.iter().filter(|edit| edit.old.start <= work.new.end && work.new.start <= edit.old.end).collect();
        let is_back = |line: &[u8]| matches!(counts(line), [old, found, new] if old > found && new > found);
        if !is_gone || written.is_empty() && near.is_empty() {
            return false;
        }
        if lines(work, LineKind::Removed).any(is_back) {
            return true;
        }
        if written.is_empty() {
            // What the user removed may come back in an older form.
            let mut added = near.iter().flat_map(|edit| lines(edit, LineKind::Added));
            let removes = lines(work, LineKind::Removed).next().is_some();
            return removes && added.any(|line| counts(line)[1] == 0 && was_ever_committed(line.trim()));
        }
        if written.iter().all(|line| self.added.contains(line.trim())) {
            return false;
        }
        // The user's lines were edited if the patch has new lines there that its edits of other lines do not explain.
        let others: Vec<_> = near
            .iter()
            .flat_map(|edit| lines(edit, LineKind::Removed))
            .filter(|line| !written.contains(line))
            .collect();
        let added = near.iter().flat_map(|edit| lines(edit, LineKind::Added));
        let fresh: Vec<_> = added.filter(|line| counts(line)[0] == 0 && !was_ever_committed(line.trim())).collect();
        fresh.len() <= others.len() && !fresh.iter().any(|line| likeness(line, &written) > likeness(line, &others))
    }
}

/// With no context, and whatever the line endings and the encoding are.
fn hunks(before: Option<&Blob>, after: Option<&Blob>) -> Vec<Hunk> {
    let plain = |blob: Option<&Blob>| {
        let lines = blob
            .iter()
            .flat_map(|blob| blob.bytes.lines())
            .map(|line| line.trim_end().to_str_lossy().replace('\0', " ") + "\n");
        Some(Blob { bytes: lines.collect::<String>().into(), mode: Blob::FILE })
    };
    let change = Change { path: String::new(), before: plain(before), after: plain(after) };
    FileDiff::of(&change, 0).into_iter().flat_map(|file| file.hunks).collect()
}

/// Leaves out blank lines.
fn lines(hunk: &Hunk, kind: LineKind) -> impl Iterator<Item = &[u8]> {
    hunk.lines
        .iter()
        .filter(move |line| line.kind == kind)
        .map(|line| line.text.trim_end())
        .filter(|line| !line.is_empty())
}

fn count_lines(text: &[u8]) -> HashMap<&[u8], usize> {
    let mut counts = HashMap::new();
    text.lines().for_each(|line| *counts.entry(line.trim_end()).or_default() += 1);
    counts
}

/// The most bytes that `line` shares, at its two ends, with any of `others`.
fn likeness(line: &[u8], others: &[&[u8]]) -> usize {
    let shared = |other: &&[u8]| {
        let (line, other) = (line.trim(), other.trim());
        line.iter().zip(other).take_while(|(a, b)| a == b).count()
            + line.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count()
    };
    others.iter().map(shared).max().unwrap_or(0)
}

/// Whether a sentence asks, and does not forbid, that this file or the uncommitted work be taken back.
fn asks_to_discard(issue: &str, path: &str) -> bool {
    let issue = issue
        .to_lowercase()
        .replace("n't", " not")
        .replace("n’t", " not")
        .replace("roll back", "revert")
        .replace("throw away", "discard");
    issue.split("\n\n").flat_map(|paragraph| paragraph.split(". ")).flat_map(|sentence| sentence.split(';')).any(
        |sentence| {
            let has = |list| file_kind::words(sentence).any(|word| is_among(word, list));
            let name = names::file_name(path).to_lowercase();
            let is_about_work = has("uncommitted unstaged wip")
                || ["my change", "my edit", "local change", "local edit"].iter().any(|it| sentence.contains(it));
            let removes_file = ["remove", "delete", "drop"].iter().any(|verb| {
                let object = sentence
                    .split_once(&format!("{verb} "))
                    .map(|(_, rest)| rest.split_whitespace().take(3).collect::<String>());
                object.is_some_and(|object| object.contains(&name))
            });
            let takes_back = has("revert undo discard rollback restore reset");
            !has("not never without keep")
                && (removes_file
                    || takes_back && sentence.contains(&name)
                    || is_about_work && (takes_back || has("remove delete drop")))
        },
    )
}
