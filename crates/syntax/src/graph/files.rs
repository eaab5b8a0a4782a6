//! Which files a view has, and reading them.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::View;
use crate::grammar::{Grammar, MAX_SOURCE_BYTES};
use crate::is_test_path;

/// Never the project's own code, whether or not it ignores them.
const SKIPPED_DIRECTORIES: &[&str] = &[".git", ".hg", "node_modules", "site-packages", "__pycache__"];
const BORROWED_DIRECTORIES: &[&str] = &["vendor", "vendored", "_vendor", "third_party", "deps", "extern", "externals"];

/// Text whose lines average more than this is minified or data.
const MAX_MEAN_LINE_BYTES: usize = 1000;
const SNIFFED_BYTES: usize = 8000;

pub(super) struct File<'a> {
    pub path: &'a str,
    pub bytes: Cow<'a, [u8]>,
}

impl File<'_> {
    /// Only a lookup by name reads such a file, and ranks it last.
    pub fn is_minified(&self) -> bool {
        let enough_lines = self.bytes.len() / MAX_MEAN_LINE_BYTES;
        self.bytes.len() > SNIFFED_BYTES && memchr::memchr_iter(b'\n', &self.bytes).nth(enough_lines).is_none()
    }
}

impl View<'_> {
    pub(super) fn paths(&self) -> Vec<&str> {
        if let Some(loaded) = &self.loaded {
            return loaded.keys().map(String::as_str).collect();
        }
        let base = self.graph.paths.get_or_init(|| list(&self.graph.root)).iter().map(String::as_str);
        let edited = self.edits.iter().filter(|(_, after)| after.is_some()).map(|(path, _)| *path);
        let mut paths: Vec<&str> = base.filter(|path| !self.edits.contains_key(path)).chain(edited).collect();
        paths.sort();
        paths
    }

    /// Reads a path that came from [`Self::paths`]. `None` if it is gone, huge or binary.
    pub(super) fn read<'a>(&'a self, path: &'a str) -> Option<File<'a>> {
        let loaded = self.loaded.as_ref().and_then(|loaded| loaded.get(path)).map(|bytes| Some(&bytes[..]));
        let bytes = match loaded.or(self.edits.get(path).copied()) {
            Some(after) => Cow::Borrowed(after?),
            None => Cow::Owned(read_if_small(&self.graph.root.join(path))?),
        };
        is_small_text(&bytes).then_some(File { path, bytes })
    }

    /// Visits, in parallel, the files whose paths are `wanted`. The results are in path order.
    pub(super) fn scan<'a, T: Send>(
        &'a self,
        wanted: impl Fn(&str) -> bool + Sync,
        visit: impl Fn(&File<'a>) -> Option<T> + Sync,
    ) -> Vec<T> {
        self.paths().into_par_iter().filter(|path| wanted(path)).filter_map(|path| visit(&self.read(path)?)).collect()
    }

    pub(super) fn scan_sources<'a, T: Send>(&'a self, visit: impl Fn(&File<'a>) -> Option<T> + Sync) -> Vec<T> {
        self.scan(is_source, |file| if file.is_minified() { None } else { visit(file) })
    }
}

pub(super) fn is_source(path: &str) -> bool {
    Grammar::of(path).is_some()
}

/// Orders the project's own source before borrowed code, and both before tests.
pub(super) fn tier(path: &str) -> (bool, bool) {
    (is_test_path(path), path.split('/').any(|part| BORROWED_DIRECTORIES.contains(&part)))
}

/// Regular files only: a link could lead out of the root.
fn list(root: &Path) -> Vec<String> {
    let paths = Mutex::new(Vec::new());
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(false)
        .git_ignore(true)
        .git_exclude(true)
        .require_git(false)
        .threads(rayon::current_num_threads());
    walk.filter_entry(|entry| !SKIPPED_DIRECTORIES.iter().any(|name| entry.file_name() == *name));
    walk.build_parallel().run(|| {
        Box::new(|entry| {
            if let Ok(entry) = entry
                && entry.file_type().is_some_and(|kind| kind.is_file())
                && let Some(path) = entry.path().strip_prefix(root).ok().and_then(Path::to_str)
            {
                paths.lock().push(path.to_owned());
            }
            WalkState::Continue
        })
    });
    let mut paths = paths.into_inner();
    paths.sort_unstable();
    paths
}

fn read_if_small(path: &Path) -> Option<Vec<u8>> {
    let mut file = std::fs::File::open(path).ok()?;
    let size = usize::try_from(file.metadata().ok()?.len()).ok().filter(|size| *size <= MAX_SOURCE_BYTES)?;
    let mut bytes = vec![0; size];
    file.read_exact(&mut bytes).ok()?;
    Some(bytes)
}

fn is_small_text(bytes: &[u8]) -> bool {
    bytes.len() <= MAX_SOURCE_BYTES && memchr::memchr(0, &bytes[..bytes.len().min(SNIFFED_BYTES)]).is_none()
}
