//! Takes a pinned tree, and commits its uncommitted work in the private copy of `.git`.
//!
//! `git checkout`, `stash`, `reset` and `clean` in an attempt then lead back to the tree as found. Files are committed
//! as they are on disk, and line-ending rules and filters are turned off, so that they come back byte for byte.
//! Git runs here before any attempt, and on settings from which every program has been removed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;
use std::process::Command;

use bstr::ByteSlice;
use offshoot_patch::{Blob, MAX_FILE_BYTES};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::git::{self, Committed};
use super::ignores::Ignores;
use super::index;
use super::manifest::{Entry, Kind, Manifest};
use crate::{files, names, products, program};

const MESSAGE: &str = "The user's uncommitted work\n";
const TEMPORARY_REF: &str = "refs/offshoot-base";
const NO_CONVERSION: &str = "\n* -text -filter -ident -working-tree-encoding\n";
/// Smaller files are committed first, up to this total. An untracked one counts as [`UNTRACKED_COST`] bytes more.
const COMMITTED_BYTES: u64 = 128 << 20;
const UNTRACKED_COST: u64 = 32 << 10;
/// Large files that differ from git's copy only by a filter, as in Git LFS, would slow every launch.
const LARGEST_CONVERTED: u64 = 1 << 20;

/// How a base differs from the user's last commit.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Uncommitted {
    /// By path from the root.
    pub files: BTreeMap<String, Difference>,
    /// The repository and those nested in it, innermost first.
    pub repositories: Vec<String>,
    /// If the user has no uncommitted work, a hash of what [`git::list_files`] printed.
    pub committed_as: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Difference {
    /// `None` for a new file.
    pub committed: Option<Committed>,
    /// False if only line-ending rules or a filter make it differ.
    pub is_edited: bool,
}

/// Where git is missing or fails, the repository stays as it was copied.
pub(super) fn commit(tree: &Path, manifest: &Manifest, bases: &Path) -> Uncommitted {
    let ignores = Ignores::new(tree, manifest.excludes.clone());
    let is_wanted = |top: &&String| top.is_empty() || manifest.tracked.contains(*top) || !ignores.matches(top, true);
    let repositories: Vec<_> = manifest.excludes.keys().rev().filter(is_wanted).cloned().collect();
    let mut found = Uncommitted { repositories: repositories.clone(), ..Uncommitted::default() };
    for top in &repositories {
        let _ = Repository { tree, manifest, top }.commit(&ignores, bases, &mut found);
    }
    found.committed_as.take_if(|_| found.files.values().any(|file| file.is_edited));
    found
}

pub(super) struct Repository<'a> {
    pub tree: &'a Path,
    pub manifest: &'a Manifest,
    /// Its directory, from the root.
    pub top: &'a str,
}

impl Repository<'_> {
    pub fn git(&self, arguments: &[&str]) -> Command {
        let mut command = program::without_git_settings("git", &self.tree.join(names::to_path(self.top)));
        // The copy names its objects by where sandboxes see them. Git reads a quoted path whole, colons and all.
        let quoted = |store: &String| format!("\"{}\"", names::quote(store).trim_matches('"'));
        let stores: Vec<_> = self.manifest.object_stores.iter().map(quoted).collect();
        command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", stores.join(":")).env("GIT_NO_LAZY_FETCH", "1");
        for setting in [
            "protocol.allow=never",
            "core.logAllRefUpdates=false",
            "core.compression=0",
            "core.fsync=none",
            "core.splitIndex=false",
            "fastimport.unpackLimit=0",
        ] {
            command.args(["-c", setting]);
        }
        command.arg("--literal-pathspecs").args(arguments);
        command
    }

    fn commit(&self, ignores: &Ignores, bases: &Path, found: &mut Uncommitted) -> Result<(), String> {
        let dot_git = self.tree.join(names::to_path(&names::join(self.top, ".git")));
        // The copy has no loose `refs/stash`, but the other two forms of refs can hold it too.
        let is_packed = self.read(".git/packed-refs").is_some_and(|refs| refs.bytes.contains_str(" refs/stash\n"));
        if is_packed || dot_git.join("reftable").exists() {
            program::output(&mut self.git(&["update-ref", "-d", "refs/stash"]))?;
        }
        // There is none on a branch with no commit.
        let listing = self.list(bases);
        let head = git::parse_listing(listing.as_deref().unwrap_or_default());
        let index = Index::read(&dot_git, self);
        let compare = |(path, committed): (&String, &Committed)| {
            let is_edited = self.compare(path, committed, &index)?;
            Some((path.clone(), Difference { committed: Some(committed.clone()), is_edited }))
        };
        let mut differing: BTreeMap<_, _> = head.par_iter().filter_map(compare).collect();
        let nested = found.repositories.iter().filter(|top| *top != self.top && names::under(self.top).contains(*top));
        let nested: Vec<&str> = nested.map(String::as_str).collect();
        let is_own = |name: &str| {
            !names::parents(name).any(|directory| nested.contains(&directory)) && names::is_patchable(name)
        };
        let mut hidden = BTreeSet::new();
        // What tools have made and git does not ignore, such as a virtual environment, is not the user's work.
        let mut products = HashSet::new();
        for (name, entry) in self.manifest.entries.range(names::under(self.top)) {
            let path = self.relative(name);
            if head.contains_key(path) || names::parents(path).any(|it| products.contains(it)) || !is_own(name) {
                continue;
            }
            let is_directory = entry.kind == Kind::Directory;
            let is_marked = || products::MARKERS.iter().any(|marker| self.entry(&names::join(path, marker)).is_some());
            let is_product = match is_directory {
                true => {
                    head.range(names::under(path)).next().is_none() && (products::is_directory(path) || is_marked())
                }
                false => products::is_file(path),
            };
            if is_product {
                products.insert(path);
                hidden.extend((!ignores.matches(name, is_directory)).then_some(path));
            } else if !is_directory && (index.entries.contains_key(path) || !ignores.matches(name, false)) {
                differing.insert(path.to_owned(), Difference { committed: None, is_edited: true });
            }
        }
        let (committed, left) = self.within_budget(&differing);
        let mut updates = committed.iter().map(|path| (*path, None)).collect::<Vec<_>>();
        hidden.extend(left.iter().map(|path| outermost_new(path, &head)));
        for path in nested.iter().filter(|name| is_own(name)).map(|name| self.relative(name)) {
            match (Repository { top: &names::join(self.top, path), ..*self })
                .head()
                .filter(|_| index.entries.contains_key(path))
            {
                Some(id) if head.get(path).is_some_and(|it| it.id == id) => {}
                Some(id) => updates.push((path, Some(id))),
                None => _ = hidden.insert(path),
            }
        }
        let is_staged = index.entries.len() != head.len()
            || index.entries.iter().any(|(path, it)| head.get(path).is_none_or(|known| !it.has_id(&known.id)));
        if self.top.is_empty() && updates.iter().all(|(_, submodule)| submodule.is_none()) {
            found.committed_as = listing.as_deref().map(files::short_hash);
        }
        // `git clean` leaves alone what is excluded.
        let escape = |path: &&str| {
            format!("\n/{}", path.replace('\\', r"\\").replace('[', r"\[").replace('*', r"\*").replace(' ', r"\ "))
        };
        let prepared = append(&dot_git.join("info/exclude"), &(hidden.iter().map(escape).collect::<String>() + "\n"))
            .and_then(|()| append(&dot_git.join("info/attributes"), NO_CONVERSION));
        let done = match prepared.map_err(|error| error.to_string()) {
            Ok(()) if !updates.is_empty() => {
                self.import(&updates, listing.is_some()).and_then(|()| self.reset(TEMPORARY_REF))
            }
            Ok(()) if is_staged => self.reset("HEAD"),
            other => other,
        };
        [TEMPORARY_REF, "ORIG_HEAD"].iter().for_each(|name| drop(fs::remove_file(dot_git.join(name))));
        found.files.extend(differing.into_iter().map(|(path, it)| (names::join(self.top, &path), it)));
        done
    }

    /// What git says of the files in `HEAD`. Their sizes are slow to get, so the last answer is kept.
    pub fn list(&self, bases: &Path) -> Option<Vec<u8>> {
        let commit = self.head()?;
        let record = bases.join(format!("listing-{}", files::short_hash(self.top.as_bytes())));
        if let Some(listing) = fs::read(&record).ok().as_deref().and_then(|it| it.strip_suffix(commit.as_bytes())) {
            return Some(listing.to_vec());
        }
        let listing = program::output(&mut self.git(&git::list_files("HEAD"))).ok()?;
        // The commit comes last, so that a file that was cut short is not used.
        let _ = fs::write(record, [&listing, commit.as_bytes()].concat());
        Some(listing)
    }

    fn relative<'n>(&self, name: &'n str) -> &'n str {
        name[self.top.len()..].trim_start_matches('/')
    }

    fn entry(&self, path: &str) -> Option<&Entry> {
        self.manifest.entries.get(&names::join(self.top, path)).filter(|entry| entry.kind != Kind::Directory)
    }

    fn read(&self, path: &str) -> Option<Blob> {
        files::inspect(self.tree, &names::to_path(&names::join(self.top, path))).ok()?.into_blob()
    }

    fn head(&self) -> Option<String> {
        let text = |path: &str| self.read(&format!(".git/{path}")).map(|blob| program::trimmed(&blob.bytes));
        let head = text("HEAD").and_then(|head| head.strip_prefix("ref: ").map_or(Some(head.clone()), text));
        let ask_git = || program::text(&mut self.git(&["rev-parse", "--verify", "HEAD"])).ok();
        head.filter(|id| id.len() >= 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit())).or_else(ask_git)
    }

    /// `None` if the file is on disk as it was committed. Otherwise, whether the user has edited it.
    fn compare(&self, path: &str, committed: &Committed, index: &Index) -> Option<bool> {
        let indexed = index.entries.get(path);
        let Some(entry) = self.entry(path) else {
            return (committed.mode != Blob::SUBMODULE && !indexed.is_some_and(|it| it.is_sparse)).then_some(true);
        };
        let is_link = matches!(entry.kind, Kind::Link(_));
        let mode = if is_link {
            Blob::LINK
        } else if entry.mode & 0o100 == 0 {
            Blob::FILE
        } else {
            Blob::EXECUTABLE
        };
        if index.trusts_modes && mode != committed.mode {
            return Some(true);
        }
        let size = entry.size();
        let is_as_indexed = indexed
            .is_some_and(|it| it.has_id(&committed.id) && (it.size, it.modified) == (size as u32, entry.modified));
        // A file that was written in the same tick of the clock as the index could have been edited unseen.
        let is_clean = is_as_indexed && (entry.modified < index.modified || size != committed.size);
        if size > MAX_FILE_BYTES || is_clean && size == committed.size && !index.has_filters {
            return None;
        }
        if is_clean && size != committed.size {
            return Some(false);
        }
        let bytes = self.read(path)?.bytes;
        let is_committed = |bytes: &[u8]| match committed.id.len() {
            40 => offshoot_patch::object_id(bytes) == committed.id,
            _ => program::output(&mut self.git(&["cat-file", "blob", &committed.id])).is_ok_and(|it| it == bytes),
        };
        (!is_committed(&bytes)).then(|| !is_clean && !is_committed(&bytes.replace("\r\n", "\n")))
    }

    /// The paths to commit, and the new files that there is no room for.
    fn within_budget<'d>(&self, differing: &'d BTreeMap<String, Difference>) -> (Vec<&'d str>, Vec<&'d str>) {
        let cost = |path: &str, it: &Difference| {
            self.entry(path).map_or(0, Entry::size) + if it.committed.is_none() { UNTRACKED_COST } else { 0 }
        };
        let mut order: Vec<_> = differing
            .iter()
            .map(|(path, it)| (it.committed.is_none() || !it.is_edited, cost(path, it), path, it))
            .collect();
        order.sort_by_key(|(is_later, cost, ..)| (*is_later, *cost));
        let (mut committed, mut left, mut spent) = (Vec::new(), Vec::new(), 0);
        for (_, cost, path, it) in order {
            if spent + cost <= COMMITTED_BYTES && cost <= if it.is_edited { MAX_FILE_BYTES } else { LARGEST_CONVERTED }
            {
                spent += cost;
                committed.push(path.as_str());
            } else if it.committed.is_none() {
                left.push(path.as_str());
            }
        }
        (committed, left)
    }

    /// Commits each path as it is on disk or, where an id is given, as a submodule at that commit.
    fn import(&self, updates: &[(&str, Option<String>)], has_parent: bool) -> Result<(), String> {
        let write = || {
            let mut stream = BufWriter::new(tempfile::tempfile_in(self.tree.parent().unwrap_or(self.tree))?);
            let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            writeln!(stream, "commit {TEMPORARY_REF}\ncommitter Offshoot <offshoot@localhost> {now} +0000")?;
            write!(stream, "data {}\n{MESSAGE}{}", MESSAGE.len(), if has_parent { "from HEAD^0\n" } else { "" })?;
            // Removals go first, because a file may have given way to a directory of the same name.
            let (removals, writes): (Vec<_>, Vec<_>) =
                updates.iter().partition(|(path, id)| id.is_none() && self.entry(path).is_none());
            for (path, submodule) in removals.into_iter().chain(writes) {
                let name = names::quote(path);
                match (submodule, self.read(path)) {
                    (Some(id), _) => writeln!(stream, "M 160000 {id} {name}")?,
                    (None, None) => writeln!(stream, "D {name}")?,
                    (None, Some(Blob { bytes, mode })) => {
                        writeln!(stream, "M {mode:o} inline {name}\ndata {}", bytes.len())?;
                        stream.write_all(&bytes)?;
                    }
                }
            }
            let mut file = stream.into_inner()?;
            file.rewind().map(|()| file)
        };
        let stream = write().map_err(|error: std::io::Error| error.to_string())?;
        program::output(self.git(&["fast-import", "--quiet"]).stdin(stream)).map(drop)
    }

    fn reset(&self, commit: &str) -> Result<(), String> {
        program::output(&mut self.git(&["reset", "--quiet", "--mixed", commit, "--"])).map(drop)
    }
}

/// What a repository's index and settings say of its working tree.
struct Index {
    entries: HashMap<String, index::Entry>,
    /// When it was written.
    modified: i128,
    trusts_modes: bool,
    /// A filter, unlike other conversions, may change a file and keep its size.
    has_filters: bool,
}

impl Index {
    fn read(dot_git: &Path, repository: &Repository) -> Self {
        let text = |path: &str| {
            repository
                .read(path)
                .map(|it| program::trimmed(&it.bytes).to_lowercase().replace(' ', ""))
                .unwrap_or_default()
        };
        let config = text(".git/config");
        let entries =
            git::index_entries(dot_git, &config).into_iter().map(|entry| (names::from_bytes(&entry.path), entry));
        let entries: HashMap<_, _> = entries.collect();
        let attributes = entries.keys().map(String::as_str).filter(|path| path.ends_with(".gitattributes"));
        let has_filters = attributes
            .chain([".git/info/attributes"])
            .any(|path| text(path).replace("filter=lfs", "").contains("filter="));
        let modified = repository.entry(".git/index").map_or(0, |index| index.modified);
        Self {
            entries,
            modified,
            trusts_modes: !config.contains("filemode=false") && !config.contains("symlinks=false"),
            has_filters,
        }
    }
}

/// The outermost directory above `path` in which nothing is committed, or else `path`.
fn outermost_new<'p>(path: &'p str, head: &BTreeMap<String, Committed>) -> &'p str {
    names::parents(path).find(|directory| head.range(names::under(directory)).next().is_none()).unwrap_or(path)
}

fn append(path: &Path, text: &str) -> std::io::Result<()> {
    fs::File::options().append(true).create(true).open(path)?.write_all(text.as_bytes())
}
