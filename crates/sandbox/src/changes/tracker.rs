//! Keeps the difference from the base up to date, reading only the paths that a backend says were touched.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use bstr::ByteSlice;
use offshoot_patch::{Blob, Change};

use super::needed::{self, Stems};
use super::{Changes, scratch};
use crate::backend::Instance;
use crate::base::{Base, IGNORE_FILE, Ignores, rules_in};
use crate::command_server::Request;
use crate::error::Result;
use crate::file_kind::{self, FileKind};
use crate::files::Found;
use crate::{names, products};

/// Files past this total are left out, so that a runaway command cannot fill our memory.
const MAX_PATCH_BYTES: usize = 64 << 20;
const PATHS_PER_REQUEST: usize = 16;

/// More new ignored sources than this are a build's, and are not searched for in the base.
const MOST_SEARCHES: usize = 20;

/// What the setup command did to the repository, which is not the attempt's work.
#[derive(Default)]
pub(crate) struct Baseline {
    /// A digest of each file as the command left it. That of an ignored file is empty.
    pub digests: BTreeMap<String, String>,
    /// The files of the base that it edited.
    pub edited: BTreeMap<String, Blob>,
}

pub(crate) struct Tracker {
    base: Arc<Base>,
    baseline: Arc<Baseline>,
    files: BTreeMap<String, Change>,
    bytes: usize,
    left_out: BTreeSet<String>,
    /// New directories in which a tool's marker file was seen.
    marked: BTreeSet<String>,
    /// The text of each `.gitignore` that was touched, by directory, and the rules that result.
    rewritten: BTreeMap<String, String>,
    rules: Option<Ignores>,
    /// Touched paths that a change of rules could bring into the patch.
    ignored: BTreeSet<String>,
    issue: Arc<str>,
    tracked_stems: OnceCell<Stems>,
    /// Whether the base refers to a new file, for each that it was searched for.
    searched: BTreeMap<String, bool>,
}

impl Tracker {
    pub fn new(base: Arc<Base>, baseline: Arc<Baseline>, issue: Arc<str>) -> Self {
        let (files, left_out, marked, rewritten, ignored, tracked_stems, searched) = Default::default();
        Self {
            base,
            baseline,
            files,
            bytes: 0,
            left_out,
            marked,
            rewritten,
            rules: None,
            ignored,
            issue,
            tracked_stems,
            searched,
        }
    }

    pub fn update(&mut self, instance: &mut (dyn Instance + 'static), touched: Vec<String>) -> Result<Changes> {
        let mut stale = BTreeSet::new();
        for path in touched {
            self.forget(&path, &mut stale);
            stale.extend(self.base.files_under(&path).map(str::to_owned));
            stale.insert(path);
        }
        stale.retain(|path| names::is_patchable(path));
        self.note_markers(&stale);
        if self.read_rules(instance, &stale)? {
            let directories: Vec<_> = self.left_out.extract_if(.., |path| path.ends_with('/')).collect();
            self.forget("", &mut stale);
            self.left_out.extend(directories);
        }
        let wanted: Vec<String> = stale.into_iter().filter(|path| self.is_wanted(path)).collect();
        for batch in wanted.chunks(PATHS_PER_REQUEST) {
            for (path, found) in batch.iter().zip(inspect(instance, batch)?) {
                self.record(path, found)?;
            }
        }
        let mut changes = Changes {
            files: self.files.values().cloned().collect(),
            left_out: self.left_out.iter().cloned().collect(),
            ..Changes::default()
        };
        self.add_needed(instance, &mut changes)?;
        self.remove_scratch(&mut changes);
        changes.left_out.sort();
        Ok(changes)
    }

    /// Whether a path could be in the patch although git ignores it.
    pub fn may_be_needed(&self, path: &str) -> bool {
        self.is_new(path) && needed::may_be_written(path)
    }

    fn is_new(&self, path: &str) -> bool {
        let is_users = self.base.contains(path) || self.base.withholds(path) || self.base.is_live(path);
        !is_users && !self.baseline.digests.contains_key(path)
    }

    /// Adds the ignored new files that the fix needs, and lists those that stay out.
    fn add_needed(&mut self, instance: &mut (dyn Instance + 'static), changes: &mut Changes) -> Result<()> {
        let is_only_listed = |path: &&String| match self.is_new(path) {
            true => !needed::is_built(path) && !needed::may_be_written(path),
            false => self.base.contains(path) && FileKind::of(path).is_source(),
        };
        let mut listed: Vec<String> = self.ignored.iter().filter(is_only_listed).cloned().collect();
        let mut candidates: Vec<String> =
            self.ignored.iter().filter(|path| self.may_be_needed(path)).cloned().collect();
        listed.retain(|path| !self.baseline.digests.contains_key(path));
        if candidates.is_empty() && listed.is_empty() {
            return Ok(());
        }
        let (tracked, changed) = (
            self.tracked_stems.get_or_init(|| needed::stems(self.base.tracked())),
            needed::stems(self.files.keys().map(String::as_str)),
        );
        candidates.retain(|path| !needed::is_generated(path, &changed, tracked));
        listed.retain(|path| !needed::is_generated(path, &changed, tracked));
        let mut texts: Vec<_> =
            changes.files.iter().filter(|it| refers_to_files(it)).map(|it| (it.path.clone(), added_text(it))).collect();
        let is_few = candidates.len() <= MOST_SEARCHES;
        loop {
            let mut is_imported = |path: &String| {
                *self
                    .searched
                    .entry(path.clone())
                    .or_insert_with(|| needed::is_imported_by_base(path, &self.base, tracked))
            };
            let is_needed = |path: &mut String| {
                texts.iter().any(|(user, text)| needed::refers_to(text, user, path))
                    || is_few && (needed::is_like_tracked_neighbours(path, &self.base) || is_imported(path))
            };
            let wanted: Vec<String> = candidates.extract_if(.., is_needed).collect();
            if wanted.is_empty() {
                break;
            }
            texts.clear();
            for path in wanted {
                let found = inspect(instance, std::slice::from_ref(&path))?.pop().and_then(Found::into_blob);
                if let Some(blob) =
                    found.filter(|blob| !products::is_compiled(blob) && blob.bytes.len() < MAX_PATCH_BYTES / 64)
                {
                    texts.push((path.clone(), blob.bytes.clone()));
                    changes.files.push(Change { path, before: None, after: Some(blob) });
                }
            }
        }
        changes.files.sort_by(|a, b| a.path.cmp(&b.path));
        listed.extend(candidates);
        if listed.len() > MOST_SEARCHES {
            let outermost = |path: &String| {
                let directory = names::parents(path).find(|it| !self.base.tracks_under(it));
                directory.map_or_else(|| path.clone(), |directory| format!("{directory}/"))
            };
            changes.left_out.extend(listed.iter().map(outermost).collect::<BTreeSet<_>>());
        } else {
            let found = inspect(instance, &listed)?;
            changes.left_out.extend(
                listed.into_iter().zip(found).filter(|(_, it)| !matches!(it, Found::Nothing)).map(|(path, _)| path),
            );
        }
        Ok(())
    }

    fn remove_scratch(&mut self, changes: &mut Changes) {
        let exists = |path: &str| self.base.contains(path) || self.files.contains_key(path);
        let is_suspect = |change: &mut Change| {
            scratch::looks_like_scratch(change, &self.base, exists) && !is_asked_for(&self.issue, &change.path)
        };
        changes.scratch = changes.files.extract_if(.., is_suspect).collect();
        while !changes.scratch.is_empty() {
            let users = changes.files.iter().filter(|it| refers_to_files(it)).filter_map(|it| it.after.as_ref());
            let mut is_used_by_base = |path: &str| {
                // Anything may write `out.log`, so only a script is searched for, and only where it could be imported.
                let mut neighbours = self
                    .base
                    .tracked_in(names::parent(path))
                    .filter(|it| FileKind::of(it) != FileKind::Prose && !it.ends_with("ignore"));
                let names_it =
                    |user: &str| scratch::is_named_in(&self.base.read(user).ok().flatten().unwrap_or_default(), path);
                FileKind::of(path).is_source()
                    && *self.searched.entry(path.to_owned()).or_insert_with(|| neighbours.any(names_it))
            };
            let is_used = |change: &mut Change| {
                users.clone().any(|blob| scratch::is_named_in(&blob.bytes, &change.path))
                    || is_used_by_base(&change.path)
            };
            let used: Vec<_> = changes.scratch.extract_if(.., is_used).collect();
            if used.is_empty() {
                break;
            }
            changes.files.extend(used);
        }
        changes.files.sort_by(|a, b| a.path.cmp(&b.path));
        changes.left_out.extend(changes.scratch.iter().map(|change| change.path.clone()));
    }

    /// What a sandbox must hold for this change: its new content, with the setup command's edits too.
    pub fn with_setup(&self, change: &Change) -> Option<Blob> {
        self.baseline
            .edited
            .get(&change.path)
            .map_or_else(|| change.after.clone(), |it| change.transplanted_to(Some(it)))
    }

    /// New files go by the rules as the attempt has left them. Those of the base go by the base's, so that no
    /// attempt can put the user's private files in a patch.
    pub fn ignores(&self, path: &str) -> bool {
        match self.rules.as_ref().filter(|_| !self.base.contains(path) && !self.base.withholds(path)) {
            _ if self.base.tracks(path) => false,
            Some(rules) => rules.matches(path, false),
            None => self.base.ignores(path),
        }
    }

    /// Reads the ignore files among `paths`. Returns whether any has changed.
    fn read_rules(&mut self, instance: &mut (dyn Instance + 'static), paths: &BTreeSet<String>) -> Result<bool> {
        let mut has_changed = false;
        for path in paths.iter().filter(|path| names::file_name(path) == IGNORE_FILE) {
            if !names::parents(path).any(|directory| self.is_product_directory(directory)) {
                let text = inspect(instance, std::slice::from_ref(path))?.pop().map(rules_in).unwrap_or_default();
                has_changed |= self.rewritten.insert(names::parent(path).to_owned(), text.clone()) != Some(text);
            }
        }
        if has_changed {
            self.rules = Some(self.base.ignore_rules().with_rewritten(self.rewritten.clone()));
        }
        Ok(has_changed)
    }

    /// Takes all that has changed so far for the setup command's work.
    pub fn baseline(&self) -> Baseline {
        let digests = self.files.values().map(|change| (change.path.clone(), digest(change.after.as_ref())));
        let edited = self.files.values().filter(|change| change.before.is_some());
        Baseline {
            digests: digests.chain(self.ignored.iter().map(|path| (path.clone(), String::new()))).collect(),
            edited: edited.filter_map(|change| Some((change.path.clone(), change.after.clone()?))).collect(),
        }
    }

    /// Drops what is known of `path` and of everything under it, and asks for another look at those changes.
    fn forget(&mut self, path: &str, stale: &mut BTreeSet<String>) {
        let own = self.files.remove_entry(path);
        for (path, change) in self.files.extract_if(names::under(path), |_, _| true).chain(own) {
            self.bytes -= change.after.map_or(0, |blob| blob.bytes.len());
            stale.insert(path);
        }
        self.left_out.remove(path);
        stale.extend(self.left_out.extract_if(names::under(path), |_| true));
        stale.extend(self.ignored.extract_if(names::under(path), |_| true));
    }

    fn note_markers(&mut self, paths: &BTreeSet<String>) {
        for path in paths {
            let marker = names::parents(path)
                .chain([path.as_str()])
                .find_map(|prefix| prefix.rsplit_once('/').filter(|(_, name)| products::MARKERS.contains(name)));
            if let Some((directory, _)) = marker.filter(|(directory, _)| !self.base.tracks_under(directory)) {
                self.marked.insert(directory.to_owned());
            }
        }
    }

    fn is_product_directory(&self, directory: &str) -> bool {
        let is_marked = || {
            self.marked.contains(directory)
                || products::MARKERS.iter().any(|marker| self.base.contains(&names::join(directory, marker)))
        };
        !self.base.tracks_under(directory) && (products::is_directory(directory) || is_marked())
    }

    /// Whether `path` could belong in the patch, judging by its name alone.
    fn is_wanted(&mut self, path: &str) -> bool {
        if self.base.tracks(path) {
            return true;
        }
        match (self.ignores(path), names::parents(path).find(|directory| self.is_product_directory(directory))) {
            (false, None) => return true,
            (false, Some(directory)) => _ = self.left_out.insert(format!("{directory}/")),
            (true, None) => _ = self.ignored.insert(path.to_owned()),
            (true, Some(_)) => {}
        }
        false
    }

    fn record(&mut self, path: &str, found: Found) -> Result<()> {
        let (before, after) = match (self.base.inspect(path)?, found) {
            (Found::TooLarge, _) | (_, Found::TooLarge) => {
                self.left_out.insert(path.to_owned());
                return Ok(());
            }
            (before, after) => (before.into_blob(), after.into_blob()),
        };
        let of_setup = self.baseline.digests.get(path);
        if before == after || of_setup.is_some_and(|known| *known == digest(after.as_ref())) {
            return Ok(());
        }
        let after = match self.baseline.edited.get(path) {
            Some(edited) => {
                Change { path: path.to_owned(), before: Some(edited.clone()), after }.transplanted_to(before.as_ref())
            }
            // The user has no such file, so an edit to it has nothing to apply to.
            None if before.is_none() && of_setup.is_some() => {
                self.left_out.insert(path.to_owned());
                return Ok(());
            }
            None => after,
        };
        if before == after {
            return Ok(());
        }
        let size = after.as_ref().map_or(0, |blob| blob.bytes.len());
        let is_product = !self.base.tracks(path)
            && (products::is_file(path) || after.as_ref().or(before.as_ref()).is_some_and(products::is_compiled));
        // New files give way first: an edit to an existing file is more likely to be the fix.
        let room = if before.is_some() { 2 * MAX_PATCH_BYTES } else { MAX_PATCH_BYTES };
        if is_product || self.bytes + size > room {
            self.left_out.insert(path.to_owned());
        } else {
            self.bytes += size;
            self.files.insert(path.to_owned(), Change { path: path.to_owned(), before, after });
        }
        Ok(())
    }
}

fn inspect(instance: &mut (dyn Instance + 'static), paths: &[String]) -> Result<Vec<Found>> {
    instance.call(&Request::Inspect { paths: paths.to_vec() })
}

/// A line in `.gitignore` or in a change log is no use of a file.
fn refers_to_files(change: &Change) -> bool {
    FileKind::of(&change.path) != FileKind::Prose && !change.path.ends_with("ignore")
}

fn added_text(change: &Change) -> Vec<u8> {
    let [before, after] =
        [&change.before, &change.after].map(|it| it.iter().flat_map(|blob| blob.bytes.lines_with_terminator()));
    let before: HashSet<&[u8]> = before.collect();
    after.filter(|line| !before.contains(line)).flatten().copied().collect()
}

/// Whether a line of the issue asks for a file of this name.
fn is_asked_for(issue: &str, path: &str) -> bool {
    let asks = |line: &str| {
        file_kind::words(line)
            .any(|word| file_kind::is_among(word, "add create write provide include ship need want missing"))
    };
    issue.lines().any(|line| super::has_word(line.as_bytes(), names::file_name(path)) && asks(line))
}

fn digest(blob: Option<&Blob>) -> String {
    blob.map_or_else(String::new, |blob| format!("{:o} {}", blob.mode, blake3::hash(&blob.bytes)))
}
