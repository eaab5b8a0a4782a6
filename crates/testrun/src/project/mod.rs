//! The files of a repository, from which its test command is worked out.

mod guesses;
mod packages;
mod test_files;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use offshoot_syntax::paths::join;
pub use packages::{Build, is_manifest};
use parking_lot::Mutex;

/// In the order in which `make` looks for them.
pub const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// The base's files that git does not ignore.
#[derive(Debug)]
pub struct Project {
    /// The repository's path as commands see it.
    pub root: String,
    /// False inside an image, where the checkout's virtual environment is of no use.
    pub on_host: bool,
    base: PathBuf,
    /// How many directories down from the repository's root it is, if it is one package of a repository.
    pub(crate) depth: usize,
    /// What [`Project::is_test`] has found so far.
    known_tests: Mutex<BTreeMap<String, bool>>,
    /// The size of each file, by path.
    pub files: BTreeMap<String, u64>,
}

impl Project {
    /// Lists the files of `base`, a copy of the repository that commands see at `root`.
    pub fn open(root: &Path, base: &Path, on_host: bool) -> Self {
        let is_the_projects = |entry: &ignore::DirEntry| {
            !entry.file_type().is_some_and(|kind| kind.is_dir())
                || entry.file_name() != "node_modules" && !entry.path().join("pyvenv.cfg").exists()
        };
        let mut walk = ignore::WalkBuilder::new(base);
        walk.parents(false).require_git(false).git_global(false).ignore(false).filter_entry(is_the_projects);
        let sized = |entry: ignore::DirEntry| {
            let size = entry.metadata().ok().filter(|metadata| metadata.is_file())?.len();
            Some((entry.path().strip_prefix(base).ok()?.to_str()?.to_owned(), size))
        };
        let files = Mutex::new(BTreeMap::new());
        walk.build_parallel().run(|| {
            Box::new(|entry| {
                let file = entry.ok().and_then(sized);
                files.lock().extend(file);
                ignore::WalkState::Continue
            })
        });
        let (root, base, files) = (root.to_string_lossy().into_owned(), base.to_owned(), files.into_inner());
        Self { root, on_host, base, depth: 0, known_tests: Mutex::default(), files }
    }

    /// Whether this file is listed.
    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    /// A listed file's text; empty for anything else. The listing holds no links, so this never leaves the base.
    pub fn text(&self, path: &str) -> String {
        let bytes = self.has(path).then(|| std::fs::read(self.base.join(path)).ok()).flatten().unwrap_or_default();
        encoding_rs::UTF_8.decode(&bytes).0.into_owned()
    }

    /// Every listed file, in order.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub(crate) fn package_json(&self, directory: &str) -> Option<serde_json::Value> {
        serde_json::from_str(&self.text(&join(directory, "package.json"))).ok()
    }

    /// Looks in the checkout too, since a large ignored directory is not copied into the base.
    pub(crate) fn has_ignored(&self, path: &str) -> bool {
        [self.base.as_path(), Path::new(&self.root)].iter().any(|top| top.join(path).symlink_metadata().is_ok())
    }

    /// The way to `path` in this directory or the nearest above it in the repository, as for a shared environment.
    pub(crate) fn find_upwards(&self, path: &str) -> Option<String> {
        (0..=self.depth).map(|levels| "../".repeat(levels) + path).find(|path| self.has_ignored(path))
    }

    /// A path that a command in `directory` names, made relative to the repository.
    pub fn resolve(&self, directory: &str, path: &str) -> String {
        let joined = join(directory, path);
        joined.strip_prefix(&self.root).unwrap_or(&joined).trim_start_matches('/').to_owned()
    }
}
