//! Finds what is private in `/opt`, where servers keep applications and their secrets beside toolchains.
//!
//! The rest is shown, because builds name toolchains there in ways that we cannot follow, such as a library's run path.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::file_kind::{self, FileKind};
use crate::secrets::{self, Area, Decision, DecisionCache, Untracked};
use crate::{clock, files, names};

pub(super) const OPT: &str = "/opt";
/// Down to here, as in `/opt/company/application/.env`, every directory is searched.
const SHALLOW: usize = 3;
/// Below that, a directory is hidden unsearched once this many entries have been looked at, so that launching stays quick.
const MOST_DEEP_ENTRIES: usize = 500;
/// Deep directories of these names hold a toolchain's own files.
const INSTALLED: &str =
    "bin sbin lib lib32 lib64 libexec include share man pkg pkgs conda-meta jmods node_modules site-packages";

pub(super) struct Search<'a> {
    /// These are not searched: they have their own masks, or were exposed.
    pub shown: BTreeSet<&'a Path>,
    pub cache: &'a DecisionCache,
    /// Whether a directory holds something that commands are known to need.
    pub is_used: &'a dyn Fn(&Path) -> bool,
}

impl Search<'_> {
    pub fn private_paths(&self, top: &Path) -> Vec<PathBuf> {
        self.under(top, 1, false, &mut 0)
    }

    /// A toolchain may be a checkout, and have others as its parts.
    fn under(&self, directory: &Path, depth: usize, is_in_toolchain: bool, deep_entries: &mut usize) -> Vec<PathBuf> {
        let mut private = Vec::new();
        for path in files::list(directory).filter(|path| !self.shown.contains(path.as_path())) {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            *deep_entries += usize::from(depth > SHALLOW);
            let name = names::from_path(path.file_name().unwrap_or_default().as_ref());
            let is_credential = secrets::CREDENTIAL_NAMES.split_whitespace().any(|known| known == name);
            if metadata.is_file() && (is_credential || is_secret(&path, &metadata, self.cache)) {
                private.push(path);
            } else if metadata.is_dir() {
                let holds_keys = is_credential && name.starts_with('.') && name != ".env";
                let is_installation =
                    || ["pyvenv.cfg", "conda-meta", "pkg/tool"].iter().any(|it| path.join(it).exists());
                let is_personal = metadata.mode() & 0o044 == 0 || path.join(".git").exists();
                if (holds_keys || is_personal && !is_in_toolchain) && !(self.is_used)(&path) {
                    private.push(path);
                } else if depth >= SHALLOW
                    && (is_in_toolchain || file_kind::is_among(&name, INSTALLED) || (self.is_used)(&path))
                {
                    continue;
                } else if depth >= SHALLOW && *deep_entries > MOST_DEEP_ENTRIES {
                    private.push(path);
                } else {
                    let is_toolchain = is_in_toolchain || is_personal || is_installation();
                    private.extend(self.under(&path, depth + 1, is_toolchain, deep_entries));
                }
            }
        }
        private
    }
}

/// The rule for a checkout's ignored files, on the small files that could be settings.
fn is_secret(path: &Path, metadata: &std::fs::Metadata, cache: &DecisionCache) -> bool {
    let name = names::from_path(path.strip_prefix("/").unwrap_or(path));
    let is_program = metadata.mode() & 0o111 != 0 || file_kind::is_among(file_kind::split(&name).1, "txt 1 cmake pc");
    let may_be_settings =
        FileKind::of(&name) == FileKind::Other && !is_program && (1..16 << 10).contains(&metadata.len());
    let file = Untracked { path: &name, is_ignored: true, area: Area::User };
    let decide = || cache.decide(Path::new("/"), file, metadata.ino(), metadata.len(), clock::change_time(metadata));
    secrets::is_secret_name(&name) || may_be_settings && decide() == Decision::Withhold
}
