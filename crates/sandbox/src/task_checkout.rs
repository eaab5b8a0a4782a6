//! Makes the checkout for a benchmark task: a repository from an image, or a local one at some commit, with no
//! ref to what came later. It is then pinned like any other. A local one loses the later objects here, and an image's
//! when its containers are set up.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::base::Base;
use crate::docker::Launcher;
use crate::error::{Context, Result};
use crate::mirror::Mirror;
use crate::{Backend, Options, SandboxError, ancestors, docker, files, program};

const HIDE_FUTURE: &str = include_str!("hide_future.sh");
/// With the first two, git need not read or write a file again just because it was copied.
const SETTINGS: [&str; 4] =
    ["core.checkStat=minimal", "core.trustctime=false", "user.name=Offshoot", "user.email=offshoot@localhost"];

#[derive(Serialize, Deserialize)]
pub(crate) struct TaskCheckout {
    pub checkout: PathBuf,
    /// Where the repository came from, in the image or on this machine.
    pub origin: PathBuf,
    /// Whether its files are exactly those in the image.
    pub is_as_in_image: bool,
}

impl TaskCheckout {
    /// No other run can share this base, so it is kept with the run, and goes when that does.
    pub fn pin(&self, directory: &Path, options: &Options) -> Result<Base> {
        let base = Base::open(&self.checkout, directory, directory, options)?;
        // Installed projects point at the original's path. With no isolation that path cannot be covered.
        Ok(if options.chosen_backend() == Backend::None { base } else { base.standing_for(&self.origin) })
    }
}

/// `None` if the options ask for the user's checkout as it is. `image` is given if the repository is in that.
pub(crate) fn make(
    repository: &Path,
    image: Option<&Launcher>,
    directory: &Path,
    options: &Options,
) -> Result<Option<TaskCheckout>> {
    if !options.in_image && options.commit.is_none() {
        return Ok(None);
    }
    let (record, checkout) = (directory.join("staged"), directory.join("checkout"));
    if let Some(staged) = files::load(&record) {
        return Ok(Some(staged));
    }
    files::remove_tree(&checkout).at("remove", &checkout)?;
    let staged = match image {
        Some(image) => from_image(image, directory, checkout, options)?,
        None => from_local(repository, options.commit.as_deref().unwrap_or("HEAD"), checkout, options)?,
    };
    let checkout = &staged.checkout;
    if options.without_history {
        let alone = git(checkout, &["commit-tree", "-m", "Base", "HEAD^{tree}"])?;
        git(checkout, &["update-ref", "--no-deref", "HEAD", &alone])?;
    }
    program::text(program::without_git_settings("bash", checkout).args(["-c", HIDE_FUTURE])).map_err(|complaint| {
        SandboxError::failure(format!("cannot remove the repository's later history: {complaint}"))
    })?;
    git(checkout, &["reset", "--quiet"])?;
    if image.is_none() {
        let (objects, kept) = (checkout.join(".git/objects"), checkout.join(".git/kept"));
        ancestors::pack(checkout, &objects, &kept)?;
        files::remove_tree(&objects).and_then(|()| fs::rename(kept, &objects)).at("replace", &objects)?;
    }
    files::save(&record, &staged)?;
    Ok(Some(staged))
}

fn from_local(repository: &Path, commit: &str, checkout: PathBuf, options: &Options) -> Result<TaskCheckout> {
    let origin = repository.canonicalize();
    let origin =
        origin.map_err(|error| SandboxError::config(format!("cannot open {}: {error}", repository.display())))?;
    git(&origin, &["rev-parse", "--git-dir"]).map_err(|error| {
        SandboxError::config(format!("{} is not the root of a git repository ({error}); name that", origin.display()))
    })?;
    let commit = resolve(&origin, commit)?;
    let (source, target) = (origin.to_string_lossy(), checkout.to_string_lossy());
    git(&origin, &["clone", "--quiet", "--shared", "--no-checkout", "--template=", "--", &source, &target])?;
    git(&checkout, &["checkout", "--quiet", "--force", "--detach", &commit])?;
    // Installed dependencies come along. Other untracked files do not: they may have been built from the fix.
    let is_installed = |path: &PathBuf| path.ends_with("node_modules") || path.join("pyvenv.cfg").is_file();
    let is_only_read = |_: &Path| options.chosen_backend() != Backend::None;
    let mut mirror = Mirror::new(&origin, &checkout);
    mirror.links = &is_only_read;
    for path in files::list(&origin).filter(is_installed) {
        path.file_name()
            .filter(|name| !checkout.join(name).exists())
            .map_or(Ok(()), |name| mirror.copy(name.as_ref()))?;
    }
    Ok(TaskCheckout { checkout, origin, is_as_in_image: false })
}

fn from_image(image: &Launcher, directory: &Path, checkout: PathBuf, options: &Options) -> Result<TaskCheckout> {
    let origin = docker::copy_repository(image, directory, options, &checkout)?;
    let dot_git = checkout.join(".git");
    let has_history = dot_git.symlink_metadata().is_ok_and(|found| found.is_dir());
    // Git is about to run on the host, and these could make it run the image's programs or write elsewhere.
    let settings = [".git/config", ".git/hooks", ".git/commondir", ".git/objects/info/alternates"];
    let distrusted: &[&str] = if has_history { &settings } else { &[".git"] };
    // So could links. And a submodule's own history has a future too, so it becomes a plain directory.
    let is_unwanted = |entry: &walkdir::DirEntry| match entry.path().starts_with(&dot_git) {
        true => entry.path_is_symlink(),
        false => entry.file_name() == ".git",
    };
    let found = WalkDir::new(&checkout).into_iter().flatten();
    let mut unwanted: Vec<PathBuf> = found.filter(is_unwanted).map(|entry| entry.into_path()).collect();
    let mut is_as_in_image = unwanted.iter().all(|path| path.starts_with(&dot_git));
    unwanted.extend(distrusted.iter().map(|name| checkout.join(name)));
    unwanted.iter().try_for_each(|path| files::remove_tree(path)).at("clean", &checkout)?;
    if has_history {
        fs::write(dot_git.join("config"), "").at("clean", &dot_git)?;
    } else {
        git(&checkout, &["init", "--quiet", "--template="])?;
        git(&checkout, &["add", "--all"])?;
        git(&checkout, &["commit", "--quiet", "--allow-empty", "--message=Base"])?;
    }
    if let Some(name) = options.commit.as_deref().filter(|_| has_history || options.without_history) {
        let commit = resolve(&checkout, name).or_else(|error| match &options.remote {
            Some(remote) => fetch(&checkout, remote, name),
            None => Err(error),
        })?;
        if !is_at(&checkout, &commit)?
            || options.discard_edits && git(&checkout, &["diff", "--quiet", &commit, "--"]).is_err()
        {
            git(&checkout, &["checkout", "--quiet", "--force", "--detach", &commit])?;
            is_as_in_image = false;
        }
    }
    if options.without_history {
        // It was compiled from the code that has the answer.
        git(&checkout, &["clean", "--quiet", "-fdx", "--", "*.pyc"])?;
        is_as_in_image = false;
    }
    Ok(TaskCheckout { checkout, origin, is_as_in_image })
}

/// SWE-bench's images commit their installation's edits on top of the task's commit, under that name.
fn is_at(checkout: &Path, commit: &str) -> Result<bool> {
    let head = git(checkout, &["log", "-1", "--format=%H%n%P %s"])?;
    Ok(head.lines().any(|line| line == commit || line == format!("{commit} SWE-bench")))
}

/// A branch may be one that the repository has only from its remote.
fn resolve(repository: &Path, commit: &str) -> Result<String> {
    let find =
        |name: &str| git(repository, &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]);
    find(commit).or_else(|error| find(&format!("refs/remotes/origin/{commit}")).map_err(|_| error)).map_err(|error| {
        SandboxError::config(format!("the repository has no commit {commit} ({error}); fetch it, or correct it"))
    })
}

/// With the user's own settings, which may name a proxy, a mirror or credentials.
fn fetch(checkout: &Path, remote: &str, branch: &str) -> Result<String> {
    let mut command = Command::new("git");
    command.current_dir(checkout).env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null());
    command.args([
        "--git-dir=.git",
        "-c",
        "gc.auto=0",
        "-c",
        "maintenance.auto=false",
        "fetch",
        "--quiet",
        "--no-tags",
    ]);
    command.args(["--no-recurse-submodules", "--", remote, &format!("refs/heads/{branch}")]);
    program::text(&mut command).map_err(|complaint| {
        SandboxError::config(format!(
            "the image has no branch {branch}, and it cannot be fetched from {remote}: {complaint}; \
             check the network, or add the branch to the image"
        ))
    })?;
    resolve(checkout, "FETCH_HEAD")
}

fn git(directory: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = program::without_git_settings("git", directory);
    let printed = program::text(command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments));
    printed.map_err(|complaint| SandboxError::failure(format!("git failed: {complaint}")))
}
