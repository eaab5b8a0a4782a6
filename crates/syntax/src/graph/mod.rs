//! The code graph: definitions, references and search over a directory and an attempt's edits to it.
//!
//! There is no index to build or refresh. Every query scans the current text for the files that could matter and
//! parses only those. What a parse finds is cached under a hash of the file's content, so it cannot go stale.

mod cache;
mod definitions;
mod files;
mod index;
mod prefilter;
mod recovery;
mod references;
mod render;
mod search;
mod text;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rayon::prelude::*;
use serde::Serialize;

use crate::edit::FileEdit;
use crate::grammar::Grammar;
pub use definitions::{Definition, Definitions, Outline, OutlineError, Wanted};
pub use index::Kind;
pub use references::{Reference, References, Role};
pub use search::{Chunk, SearchResults};

/// The code under one directory. Its files are listed once, at the first query, and read at every query.
pub struct CodeGraph {
    root: PathBuf,
    cache_dir: PathBuf,
    paths: OnceLock<Vec<String>>,
}

impl CodeGraph {
    /// Does no I/O. `cache_dir` may be shared by any runs and repositories, and deleted at any time.
    pub fn open(root: &Path, cache_dir: &Path) -> Self {
        Self { root: root.to_owned(), cache_dir: cache_dir.to_owned(), paths: OnceLock::new() }
    }

    /// The code as it is after `edits`, of which only `path` and `after` are read.
    pub fn view<'a>(&'a self, edits: &'a [FileEdit<'a>]) -> View<'a> {
        View { graph: self, edits: edits.iter().map(|edit| (edit.path, edit.after)).collect(), loaded: None }
    }
}

/// What one attempt sees. All queries are its methods.
pub struct View<'a> {
    graph: &'a CodeGraph,
    edits: std::collections::HashMap<&'a str, Option<&'a [u8]>>,
    /// If set, queries scan only these files, from memory.
    loaded: Option<std::collections::BTreeMap<String, Vec<u8>>>,
}

/// What [`View::index_all`] found.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct IndexSize {
    /// Source files.
    pub files: usize,
    /// Definitions in them.
    pub definitions: usize,
    /// Calls in them.
    pub calls: usize,
}

impl View<'_> {
    /// Parses and caches every source file. No query needs this; it only makes later ones faster.
    pub fn index_all(&self) -> IndexSize {
        let sizes = self.scan_sources(|file| {
            let index = self.index(file);
            Some((index.symbols.len(), index.calls.len()))
        });
        let (definitions, calls) = sizes.iter().fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1));
        IndexSize { files: sizes.len(), definitions, calls }
    }

    /// A view whose lookups see only the source files, tests aside, that mention one of `names`.
    ///
    /// It reads the repository once, where each lookup on the whole view would read it again.
    pub fn narrowed_to(&self, names: &[&str]) -> View<'_> {
        let wanted = |path: &str| files::is_source(path) && !crate::is_test_path(path);
        let loaded = self.scan(wanted, |file| {
            let is_mentioned = names.iter().any(|name| text::occurrences(&file.bytes, name).next().is_some());
            is_mentioned.then(|| (file.path.to_owned(), file.bytes.to_vec()))
        });
        View { graph: self.graph, edits: self.edits.clone(), loaded: Some(loaded.into_iter().collect()) }
    }

    fn index(&self, file: &files::File) -> index::Index {
        let Some(language) = Grammar::of_source(file.path, &file.bytes) else { return index::Index::default() };
        cache::get_or_build(&self.graph.cache_dir, language, &file.bytes)
    }

    /// The first `limit` results from `paths`, in order, and whether there may be more. Later files are not parsed.
    fn first_results<T: Send>(
        &self,
        paths: &[&str],
        limit: usize,
        find: impl Fn(&files::File) -> Vec<T> + Sync,
    ) -> (Vec<T>, bool) {
        const BATCH: usize = 4;
        let mut results = Vec::new();
        for batch in paths.chunks(BATCH.max(rayon::current_num_threads())) {
            results.par_extend(batch.par_iter().filter_map(|path| self.read(path)).flat_map_iter(|file| find(&file)));
            if results.len() > limit {
                results.truncate(limit);
                return (results, true);
            }
        }
        (results, false)
    }
}
