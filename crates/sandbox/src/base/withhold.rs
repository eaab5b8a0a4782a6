//! Takes a checkout's untracked files, and takes the secret ones out of its manifest or masks them there.
//!
//! A file in a live directory cannot be left out of a copy. The manifest gets a stand-in for it, empty or masked,
//! which each backend puts over the real one.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::manifest::{Entry, Kind, Manifest};
use crate::secrets::{self, Area, Decision, DecisionCache, Untracked};
use crate::{file_kind, files, names};

/// Collects the secret files of one scan, from many threads.
pub(super) struct Screen<'a> {
    root: &'a Path,
    cache: DecisionCache,
    found: Mutex<Vec<(String, Decision)>>,
}

impl<'a> Screen<'a> {
    /// `bases` is the directory of this repository's bases.
    pub fn new(root: &'a Path, bases: &Path) -> Self {
        Self { root, cache: DecisionCache::open(bases), found: Mutex::default() }
    }

    pub fn look_at_file(&self, file: Untracked, inode: u64, size: u64, changed: i128) {
        if file.area == Area::Installed || size == 0 {
            return;
        }
        match self.cache.decide(self.root, file, inode, size, changed) {
            Decision::Show => {}
            decision => self.withhold(file.path, decision),
        }
    }

    /// A link named for secrets says the same of the file that it leads to.
    pub fn look_at_link(&self, path: &str, area: Area) {
        if area != Area::Installed && secrets::is_secret_name(path) {
            let target = self.root.join(names::to_path(path)).canonicalize().ok().filter(|target| target.is_file());
            let inside = target.as_deref().and_then(|target| target.strip_prefix(self.root).ok()).map(names::from_path);
            inside.into_iter().chain([path.to_owned()]).for_each(|path| self.withhold(&path, Decision::Withhold));
        }
    }

    pub fn withhold(&self, path: &str, decision: Decision) {
        let mut found = self.found.lock();
        found.push((path.to_owned(), decision));
        // Python's bytecode has the values too, and Python would prefer it to a masked source.
        if let (module, "py") = file_kind::split(path) {
            let cache = names::join(names::parent(path), "__pycache__");
            let compiled = files::list(&self.root.join(names::to_path(&cache)))
                .filter(|it| it.file_prefix() == Some(module.as_ref()));
            let compiled = compiled.filter_map(|file| Some(names::from_path(file.strip_prefix(self.root).ok()?)));
            found.extend(compiled.map(|path| (path, Decision::Withhold)));
        }
    }

    /// `manifest` must list its live directories by now. `exposed` are real paths that the user lets in.
    pub fn finish(self, manifest: &mut Manifest, exposed: &[PathBuf]) {
        self.cache.save();
        let mut found = self.found.into_inner();
        found.sort_by(|a, b| (&a.0, a.1 != Decision::Withhold).cmp(&(&b.0, b.1 != Decision::Withhold)));
        found.dedup_by(|a, b| a.0 == b.0);
        let exposed = exposed.iter().flat_map(|path| [Some(path.clone()), path.canonicalize().ok()]).flatten();
        let exposed: Vec<_> = exposed.filter(|path| path.starts_with(self.root) && path != self.root).collect();
        for (name, decision) in found {
            // The copy of a nested repository's `.git` has no credentials to begin with.
            if !names::is_patchable(&name) && !manifest.is_live(&name) {
                continue;
            }
            let path = self.root.join(names::to_path(&name));
            let is_wanted = manifest.tracked.contains(&name) || exposed.iter().any(|exposed| path.starts_with(exposed));
            let Some(metadata) = path.symlink_metadata().ok().filter(|_| !is_wanted) else { continue };
            let stand_in = match decision {
                Decision::Mask(text) => Some(names::from_bytes(&text)),
                _ => {
                    manifest.withheld.push(name.clone());
                    (metadata.is_file() && manifest.is_live(&name)).then(String::new)
                }
            };
            match stand_in {
                Some(text) => manifest.entries.insert(name, Entry::new(Kind::Text(text), &metadata)),
                None => manifest.entries.remove(&name),
            };
        }
    }
}
