//! The ignore rules of one tree, read as they are needed.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

use crate::files::Found;
use crate::{files, names};

pub(crate) const IGNORE_FILE: &str = ".gitignore";

pub(crate) struct Ignores {
    tree: PathBuf,
    /// For each repository's directory, the rules from the user's settings and `.git/info/exclude`.
    excludes: BTreeMap<String, String>,
    /// Text that stands in for the tree's `.gitignore`, by directory.
    rewritten: BTreeMap<String, String>,
    directories: Mutex<HashMap<String, Arc<Directory>>>,
}

struct Directory {
    is_ignored: bool,
    /// The rules in force and the directory that each is relative to, outermost first.
    rules: Vec<Arc<(String, Gitignore)>>,
}

impl Ignores {
    pub fn new(tree: &Path, excludes: BTreeMap<String, String>) -> Self {
        Self { tree: tree.to_owned(), excludes, rewritten: BTreeMap::new(), directories: Mutex::default() }
    }

    /// The rules after the `.gitignore` of some directories has been given another text.
    pub fn with_rewritten(&self, rewritten: BTreeMap<String, String>) -> Self {
        Self { rewritten, ..Self::new(&self.tree, self.excludes.clone()) }
    }

    pub fn matches(&self, path: &str, is_directory: bool) -> bool {
        self.directory(names::parent(path)).ignores(path, is_directory)
    }

    fn directory(&self, path: &str) -> Arc<Directory> {
        if let Some(known) = self.directories.lock().get(path) {
            return known.clone();
        }
        let above = (!path.is_empty()).then(|| self.directory(names::parent(path)));
        if let Some(ignored) = above.as_ref().filter(|above| above.is_ignored) {
            return ignored.clone();
        }
        let is_ignored = above.as_ref().is_some_and(|above| above.ignores(path, true));
        // The rules of a repository stop at the door of a nested one.
        let inherited = above.filter(|_| !self.excludes.contains_key(path));
        let mut rules = inherited.map(|above| above.rules.clone()).unwrap_or_default();
        rules.extend(self.own_rules(path).map(|own| Arc::new((path.to_owned(), own))));
        let directory = Arc::new(Directory { is_ignored, rules });
        self.directories.lock().insert(path.to_owned(), directory.clone());
        directory
    }

    fn own_rules(&self, directory: &str) -> Option<Gitignore> {
        let own = self.rewritten.get(directory).cloned().or_else(|| {
            files::inspect(&self.tree, &names::to_path(&names::join(directory, IGNORE_FILE))).ok().map(rules_in)
        });
        let mut builder = GitignoreBuilder::new(".");
        for text in self.excludes.get(directory).into_iter().chain(&own) {
            for line in text.trim_start_matches('\u{feff}').lines() {
                // Git also passes over a pattern that it cannot read. Braces are plain characters to it.
                let _ = builder.add_line(None, &line.replace('{', "[{]").replace('}', "[}]"));
            }
        }
        builder.build().ok().filter(|rules| !rules.is_empty())
    }
}

impl Directory {
    fn ignores(&self, path: &str, is_directory: bool) -> bool {
        let verdicts = self.rules.iter().rev().map(|rules| {
            let (directory, rules) = rules.as_ref();
            rules.matched(path[directory.len()..].trim_start_matches('/'), is_directory).map(drop)
        });
        self.is_ignored
            || verdicts.into_iter().find(|verdict| !verdict.is_none()).is_some_and(|found| found.is_ignore())
    }
}

/// The text of a `.gitignore`. Git follows no link to one.
pub(crate) fn rules_in(file: Found) -> String {
    file.into_blob().filter(|blob| !blob.is_link()).map(|blob| names::from_bytes(&blob.bytes)).unwrap_or_default()
}
