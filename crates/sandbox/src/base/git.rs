//! Finds git repositories, and describes a private copy of one's `.git`, without running git.
//!
//! Whether the original is a directory, a linked worktree or a submodule, the copy is a plain `.git` directory that
//! needs nothing else but the objects. Those it borrows, so pinning does not grow with the history.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::index;
use super::manifest::{Entry, Kind, Manifest};
use crate::error::Result;
use crate::{SandboxError, names, secrets};

/// What is copied from the directory that worktrees share, and from a worktree's own.
const SHARED: &[&str] = &["refs", "packed-refs", "reftable", "shallow", "info"];
const OWN: &[&str] = &["HEAD", "index", "info", "MERGE_HEAD", "MERGE_MSG", "CHERRY_PICK_HEAD"];

/// Settings that name places outside the copy, run the user's programs, or belong to a worktree of a bare repository.
const DROPPED_SETTINGS: &[&str] = &["worktree", "bare", "hookspath", "fsmonitor", "gpgsign", "path", "pager", "editor"];

/// The copy's inodes differ from those in the index; without this git would read every file again.
const ADDED_SETTINGS: &str = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n[gc]\n\tauto = 0\n\
                              [maintenance]\n\tauto = false\n[user]\n\tname = Offshoot\n\temail = offshoot@localhost\n";

/// The top directory of the working tree that holds `directory`.
pub fn repository_root(directory: &Path) -> Result<PathBuf> {
    let real = directory.canonicalize().map_err(|error| {
        SandboxError::config(format!("cannot open {}: {error}; name the repository with -C DIR", directory.display()))
    })?;
    let is_top = |path: &&Path| path.join(".git").is_file() || GitDirectory::of(path).is_some();
    let root = real.ancestors().find(is_top).ok_or_else(|| {
        SandboxError::config(format!(
            "{} is not in a git repository; name one with -C DIR, or run `git init` there",
            real.display()
        ))
    })?;
    if root.to_str().is_none() || root.parent().is_none() {
        return Err(SandboxError::config(format!(
            "a repository cannot be at / or at a path that is not UTF-8; move {}",
            root.display()
        )));
    }
    Ok(root.to_owned())
}

/// Whether git, run in `directory`, would take all its settings from `repository`.
pub fn is_worktree_of(repository: &Path, directory: &Path) -> bool {
    GitDirectory::of(repository).zip(GitDirectory::of(directory)).is_some_and(|(ours, theirs)| {
        theirs.shared.canonicalize().ok() == ours.shared.canonicalize().ok() && ours.holds(&theirs)
    })
}

/// Where a sandbox shows the object directory with this number.
pub(crate) fn borrowed_store(number: usize) -> PathBuf {
    format!("/.offshoot/objects/{number}").into()
}

pub(super) struct GitDirectory {
    own: PathBuf,
    shared: PathBuf,
}

impl GitDirectory {
    /// That of the working tree whose top is `directory`.
    pub fn of(directory: &Path) -> Option<Self> {
        let dot_git = directory.join(".git");
        let own = match dot_git.is_dir() {
            true => dot_git,
            false => directory.join(names::to_path(text(&dot_git).strip_prefix("gitdir:")?.trim())),
        };
        let shared = own.join(names::to_path(text(&own.join("commondir")).trim()));
        own.join("HEAD").is_file().then_some(Self { own, shared })
    }

    /// Whether `other` is kept inside this one, as those of its submodules and worktrees are.
    pub fn holds(&self, other: &GitDirectory) -> bool {
        self.shared.canonicalize().is_ok_and(|ours| {
            [&other.own, &other.shared].iter().all(|path| path.canonicalize().is_ok_and(|it| it.starts_with(&ours)))
        })
    }

    /// Adds the copy, its tracked paths and its ignore rules to `manifest`, for a working tree at `top`.
    pub fn describe(&self, top: &str, global_excludes: &str, manifest: &mut Manifest) {
        let config = text(&self.shared.join("config"));
        let indexes = indexes(&self.own);
        let tracked = index_entries(&self.own, &config);
        manifest.tracked.extend(tracked.iter().map(|entry| names::join(top, &names::from_bytes(&entry.path))));
        let excludes = format!("{global_excludes}\n{}", text(&self.shared.join("info/exclude")));
        manifest.excludes.insert(top.to_owned(), excludes.clone());

        let dot_git = names::join(top, ".git");
        let shared = SHARED.iter().map(|name| (&self.shared, *name));
        let own = OWN.iter().copied().chain(indexes.iter().map(String::as_str)).map(|name| (&self.own, name));
        for (directory, name) in shared.chain(own) {
            add_copies(directory, name, &dot_git, manifest);
        }
        // A stash can hold ignored files, and an attempt's `git stash pop` must not find the user's.
        manifest.entries.remove(&format!("{dot_git}/refs/stash"));
        let alternates = borrow_objects(&self.shared.join("objects"), &mut manifest.object_stores);
        let directories = ["", "/refs", "/hooks", "/info", "/objects", "/objects/info", "/objects/pack"];
        let texts = [
            ("/config", private_config(&config)),
            ("/info/exclude", excludes),
            ("/objects/info/alternates", alternates),
        ];
        let made_up = directories.map(|name| (name, Kind::Directory)).into_iter();
        for (name, kind) in made_up.chain(texts.map(|(name, text)| (name, Kind::Text(text)))) {
            manifest.entries.insert(format!("{dot_git}{name}"), Entry::made_up(kind));
        }
    }
}

/// The files that hold most of the index when it is split, and then the index.
fn indexes(dot_git: &Path) -> Vec<String> {
    let names =
        fs::read_dir(dot_git).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| name.starts_with("sharedindex.")).chain(["index".to_owned()]).collect()
}

pub(super) fn index_entries(dot_git: &Path, config: &str) -> Vec<index::Entry> {
    let is_sha256 = config.lines().any(|line| setting(line) == "objectformat" && line.contains("sha256"));
    let read = |name: &String| {
        index::entries(&fs::read(dot_git.join(name)).unwrap_or_default(), if is_sha256 { 32 } else { 20 })
    };
    indexes(dot_git).iter().flat_map(read).collect()
}

/// What the index of `repository` has. A submodule is one path.
pub(crate) fn tracked_paths(repository: &Path) -> Vec<PathBuf> {
    let entries = GitDirectory::of(repository).map(|git| index_entries(&git.own, &text(&git.shared.join("config"))));
    entries.iter().flatten().map(|entry| names::to_path(&names::from_bytes(&entry.path))).collect()
}

/// The arguments that make git list the files of a commit.
pub(crate) fn list_files(commit: &str) -> [&str; 5] {
    ["ls-tree", "-r", "-l", "-z", commit]
}

/// A file of a commit.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Committed {
    pub mode: u32,
    pub id: String,
    pub size: u64,
}

/// Reads what [`list_files`] printed.
pub(crate) fn parse_listing(listing: &[u8]) -> BTreeMap<String, Committed> {
    let entry = |record: &[u8]| {
        let (facts, path) = record.split_once_str("\t")?;
        let mut facts = facts.to_str().ok()?.split_ascii_whitespace();
        let (mode, id) = (u32::from_str_radix(facts.next()?, 8).ok()?, facts.nth(1)?.to_owned());
        Some((names::from_bytes(path), Committed { mode, id, size: facts.next()?.parse().unwrap_or(0) }))
    };
    listing.split_str("\0").filter_map(entry).collect()
}

/// Whether this is a file of the private `.git` that committing the user's work may change or remove.
pub(super) fn is_rewritten(name: &str) -> bool {
    let inside = name.strip_prefix(".git/").or_else(|| Some(name.split_once("/.git/")?.1));
    inside.is_some_and(|name| !["config", "refs/tags", "refs/remotes"].iter().any(|it| name.starts_with(it)))
}

fn add_copies(directory: &Path, name: &str, dot_git: &str, manifest: &mut Manifest) {
    for found in WalkDir::new(directory.join(name)).follow_links(true).into_iter().flatten() {
        let (Ok(metadata), Ok(relative)) = (found.metadata(), found.path().strip_prefix(directory)) else { continue };
        let entry = match metadata.is_dir() {
            true => Entry::made_up(Kind::Directory),
            false if metadata.is_file() && found.path().extension().is_none_or(|end| end != "lock") => {
                Entry::file(&metadata, Some(names::from_path(found.path())))
            }
            false => continue,
        };
        manifest.entries.insert(names::join(dot_git, &names::from_path(relative)), entry);
    }
}

/// Registers `objects` and the directories that it borrows from in turn. Returns the text of an alternates file.
fn borrow_objects(objects: &Path, stores: &mut Vec<String>) -> String {
    let (mut pending, mut numbers) = (vec![objects.to_owned()], Vec::new());
    while let Some(store) = pending.pop() {
        let Ok(store) = store.canonicalize() else { continue };
        let name = names::from_path(&store);
        let number = stores.iter().position(|known| *known == name).unwrap_or_else(|| {
            stores.push(name);
            stores.len() - 1
        });
        if !numbers.contains(&number) {
            numbers.push(number);
            let alternates = text(&store.join("info/alternates"));
            pending.extend(alternates.lines().filter(|line| !line.starts_with('#')).map(|line| store.join(line)));
        }
    }
    numbers.into_iter().map(|number| format!("{}\n", borrowed_store(number).display())).collect()
}

/// Keeps the sections that say how to read the repository. The others may hold credentials.
fn private_config(config: &str) -> String {
    const SECTIONS: &[&str] = &["core", "extensions", "branch", "remote", "submodule", "index", "feature"];
    let mut is_kept = false;
    let mut copy = String::new();
    for line in config.lines() {
        if let Some(header) = line.trim_start().strip_prefix('[') {
            let section = header.split([' ', ']', '.']).next().unwrap_or_default();
            is_kept = SECTIONS.contains(&section.to_lowercase().as_str());
        }
        if is_kept && !DROPPED_SETTINGS.contains(&setting(line).as_str()) && !secrets::is_secret_setting(&setting(line))
        {
            copy += &secrets::without_url_credentials(line);
            copy.push('\n');
        }
    }
    copy + ADDED_SETTINGS
}

fn setting(line: &str) -> String {
    line.split_once('=').map(|(name, _)| name.trim().to_lowercase()).unwrap_or_default()
}

/// The rules of the user's `core.excludesFile`.
pub(super) fn global_excludes() -> String {
    ignore::gitignore::gitconfig_excludes_path().map(|path| text(&path)).unwrap_or_default()
}

/// A file that cannot be read counts as empty, as it does for git.
fn text(path: &Path) -> String {
    names::from_bytes(&crate::files::read_regular(path).unwrap_or_default())
}
