//! Keeps the difference from the base up to date, reading only the paths that a backend says were touched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use offshoot_patch::{Blob, Change};

use super::{Changes, products};
use crate::backend::Instance;
use crate::base::{Base, IGNORE_FILE, Ignores, rules_in};
use crate::command_server::Request;
use crate::error::Result;
use crate::files::Found;
use crate::names;

/// Files past this total are left out, so that a runaway command cannot fill our memory.
const MAX_PATCH_BYTES: usize = 64 << 20;
const PATHS_PER_REQUEST: usize = 16;

/// A digest of each file as the setup command left it. Such a file is not the attempt's work.
pub(crate) type Baseline = BTreeMap<String, String>;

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
}

impl Tracker {
    pub fn new(base: Arc<Base>, baseline: Arc<Baseline>) -> Self {
        let (files, left_out, marked, rewritten, ignored) = Default::default();
        Self { base, baseline, files, bytes: 0, left_out, marked, rewritten, rules: None, ignored }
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
        Ok(Changes { files: self.files.values().cloned().collect(), left_out: self.left_out.iter().cloned().collect() })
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

    pub fn baseline_of(changes: &Changes) -> Baseline {
        changes.files.iter().map(|change| (change.path.clone(), digest(change.after.as_ref()))).collect()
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
        if before == after || self.baseline.get(path).is_some_and(|known| *known == digest(after.as_ref())) {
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

fn digest(blob: Option<&Blob>) -> String {
    blob.map_or_else(String::new, |blob| format!("{:o} {}", blob.mode, blake3::hash(&blob.bytes)))
}
