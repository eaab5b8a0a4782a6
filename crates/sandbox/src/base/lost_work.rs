//! Takes a patch, and gives the files in which it takes away the user's uncommitted work.
//!
//! An attempt can get past the private commit, as with `git checkout v1 -- FILE` or a plain `rm`. It may well edit the
//! user's lines, since they can be the bug. What it may not do is drop them, write over them, or put committed text
//! back in their place.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;
use offshoot_patch::{Blob, Change, FileDiff, Hunk, LineKind};

use super::Base;
use super::private_head::{Difference, Repository};
use crate::file_kind::is_among;
use crate::{names, program};

impl Base {
    /// Leaves out the files whose work `issue` asks to have taken back.
    pub fn lost_work(&self, changes: &[Change], issue: &str) -> Vec<String> {
        let removed: HashSet<&str> =
            changes.iter().filter(|it| it.after.is_none()).map(|it| it.path.as_str()).collect();
        // No commit of the outer repository has the files of one that is nested in it, unless that is a submodule.
        let is_emptied = |top: &&String| {
            let mut files = self.files_under(top).filter(|path| self.tracks(path));
            !top.is_empty() && !self.tracks(top) && files.all(|path| removed.contains(path))
        };
        let emptied: Vec<_> = self.manifest.excludes.keys().filter(is_emptied).map(|top| names::under(top)).collect();
        let is_lost = |change: &&Change| {
            change.after.is_none() && emptied.iter().any(|paths| paths.contains(&change.path))
                || self.uncommitted.files.get(&change.path).is_some_and(|it| self.loses(change, it, changes, issue))
        };
        let lost = changes.iter().filter(is_lost).map(|change| change.path.clone());
        lost.filter(|path| !asks_to_discard(issue, path)).collect()
    }

    fn loses(&self, change: &Change, difference: &Difference, patch: &[Change], issue: &str) -> bool {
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
        let work = hunks(committed.as_ref(), change.before.as_ref());
        versions.is_overwritten(issue.contains(names::file_name(path)))
            || work.iter().any(|work| versions.loses(work, |line| history.contains(line)))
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
    /// Whether the patched file is another text altogether, and lines of the user's went with the old one.
    ///
    /// A rewrite defines the same names again, or is of a file that the issue names and is not a mere stub.
    fn is_overwritten(&self, is_named_by_issue: bool) -> bool {
        let [old, found, new] = &self.counts;
        let stays = |line: &[u8]| new.contains_key(line) || self.added.contains(line.trim());
        if found.keys().all(|line| line.is_empty() || old.contains_key(line) || stays(line)) {
            return false;
        }
        let mut spare: HashMap<&[u8], usize> = HashMap::new();
        for (line, count) in new.iter().filter(|(line, _)| !found.contains_key(*line)) {
            words(line).for_each(|word| *spare.entry(word).or_default() += count);
        }
        let defined_now: HashSet<_> = new.keys().filter_map(|line| defined_name(line)).collect();
        let (mut total, mut kept, mut defined, mut still_defined) = (0, 0, 0, 0);
        for (line, &count) in found {
            for word in words(line) {
                let spare = spare.entry(word).or_default();
                let reused = if stays(line) { 0 } else { count.min(*spare) };
                *spare -= reused;
                total += count;
                kept += if stays(line) { count } else { reused };
            }
            if let Some(name) = defined_name(line) {
                defined += 1;
                still_defined += usize::from(stays(line) || defined_now.contains(name));
            }
        }
        let size_now: usize = new.iter().map(|(line, count)| words(line).count() * count).sum();
        let is_rewrite = still_defined * 2 > defined || is_named_by_issue && size_now * 4 >= total;
        // Two test files share most of their words, and only their tests' names tell them apart.
        !is_rewrite && (kept * 2 < total || defined > 0 && still_defined == 0 && kept * 4 < total * 3)
    }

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

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric() && *byte != b'_').filter(|word| !word.is_empty())
}

fn defined_name(line: &[u8]) -> Option<&[u8]> {
    let defines = |word: &[u8]| is_among(&word.to_str_lossy(), "def fn func fun function class struct interface");
    words(line).take(4).skip_while(|word| !defines(word)).nth(1)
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

/// Whether the issue orders that this file, or the work in it, be taken back: "discard my changes to `a.py`".
///
/// The verb must open a clause and have the file as its object, since issues use the same words of programs.
fn asks_to_discard(issue: &str, path: &str) -> bool {
    const VERBS: &str =
        "revert undo discard rollback restore reset remove delete drop rewrite replace overwrite regenerate";
    const BEFORE_VERB: &str = "please also and then just first you - *";
    const WORK: &str = "change changes edit edits work";
    const BEFORE_FILE: &str = "my the all any uncommitted unstaged local old file files directory and";
    let issue = issue.to_lowercase().replace("n't", " not").replace("n’t", " not");
    let issue = issue.replace("roll back", "revert").replace("throw away", "discard");
    let path = path.to_lowercase();
    fn bare(word: &str) -> &str {
        word.trim_end_matches(|it: char| it.is_ascii_punctuation())
            .trim_start_matches(['`', '"', '\''])
            .trim_start_matches("./")
    }
    let is_the_file =
        |word: &str| word == path || word == names::file_name(&path) || names::parents(&path).any(|it| it == word);
    let has_it_as_object = |rest: &[&str]| {
        let mut is_about_work = false;
        let is_on_the_way = |word: &&str| {
            is_about_work |= is_among(word, WORK);
            is_among(word, WORK)
                || is_among(word, BEFORE_FILE)
                || word.contains('.')
                || is_about_work && is_among(word, "to in of from")
        };
        let mut words = rest.iter().map(|word| bare(word));
        let count = words.clone().take_while(is_on_the_way).count();
        words.by_ref().take(count + 1).any(is_the_file)
    };
    issue.split(['\n', ';']).flat_map(|line| line.split(". ")).any(|sentence| {
        let words: Vec<_> = sentence.split_whitespace().collect();
        let allowed =
            words.iter().take_while(|word| !is_among(bare(word), "not never without keep if when after should"));
        allowed.enumerate().any(|(at, word)| {
            let opens = words[..at].last().is_none_or(|it| is_among(it, BEFORE_VERB) || it.ends_with([',', ':']));
            opens && is_among(word, VERBS) && has_it_as_object(&words[at + 1..])
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_order_that_names_the_file_gives_up_its_work() {
        for (issue, asks) in [
            ("The mean should be 1.5. Discard my uncommitted changes to `src/db.py`.", true),
            ("Fix it, and please revert a.py and db.py", true),
            ("Delete src/", true),
            ("rollback() in db.py should discard uncommitted changes", false),
            ("Cancel should discard local changes in the form.", false),
            ("Undo in db.py loses my edits", false),
            ("It still happens if I stash and revert db.py", false),
            ("Don't edit or revert db.py", false),
            ("Discard my changes to mydb.py", false),
        ] {
            assert_eq!(asks_to_discard(issue, "src/db.py"), asks, "{issue}");
        }
    }
}
