//! Makes the checkout for a benchmark task: a repository from an image, or a local one at some commit, with no
//! trace of what came later. It is then pinned like any other.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::base::Base;
use crate::error::{Context, Result};
use crate::mirror::Mirror;
use crate::{Backend, Options, SandboxError, docker, files, program};

const HIDE_FUTURE: &str = include_str!("hide_future.sh");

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

/// `None` if the options ask for the user's checkout as it is.
pub(crate) fn make(repository: &Path, directory: &Path, options: &Options) -> Result<Option<TaskCheckout>> {
    if !options.in_image && options.commit.is_none() {
        return Ok(None);
    }
    let (record, checkout) = (directory.join("staged"), directory.join("checkout"));
    if let Some(staged) = files::load(&record) {
        return Ok(Some(staged));
    }
    files::remove_tree(&checkout).at("remove", &checkout)?;
    let staged = match &options.commit {
        Some(commit) if !options.in_image => from_local(repository, commit, checkout, options)?,
        _ => from_image(directory, checkout, options)?,
    };
    when_a_processor_is_free(|| {
        program::text(program::without_git_settings("bash", &staged.checkout).args(["-c", HIDE_FUTURE]))
    })
    .map_err(|complaint| SandboxError::failure(format!("cannot remove the repository's later history: {complaint}")))?;
    files::save(&record, &staged)?;
    Ok(Some(staged))
}

/// Packing a long history takes hundreds of megabytes, so dozens of workers must not all do it at once.
fn when_a_processor_is_free<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| ThreadPoolBuilder::new().build().ok());
    match &*POOL {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

fn from_local(repository: &Path, commit: &str, checkout: PathBuf, options: &Options) -> Result<TaskCheckout> {
    let origin = repository.canonicalize();
    let origin =
        origin.map_err(|error| SandboxError::config(format!("cannot open {}: {error}", repository.display())))?;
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

fn from_image(directory: &Path, checkout: PathBuf, options: &Options) -> Result<TaskCheckout> {
    let origin = docker::copy_repository(directory, options, &checkout)?;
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
    if !has_history {
        git(&checkout, &["init", "--quiet", "--template="])?;
        git(&checkout, &["add", "--all"])?;
        let identity = ["-c", "user.name=Offshoot", "-c", "user.email=offshoot@localhost"];
        git(&checkout, &[&identity[..], &["commit", "--quiet", "--allow-empty", "--message=Base"]].concat())?;
    } else {
        fs::write(dot_git.join("config"), "").at("clean", &dot_git)?;
        if let Some(commit) = options.commit.as_deref().map(|commit| resolve(&checkout, commit)).transpose()?
            && !is_at(&checkout, &commit)?
        {
            git(&checkout, &["checkout", "--quiet", "--force", "--detach", &commit])?;
            is_as_in_image = false;
        }
    }
    Ok(TaskCheckout { checkout, origin, is_as_in_image })
}

/// SWE-bench's images commit their installation's edits on top of the task's commit, under that name.
fn is_at(checkout: &Path, commit: &str) -> Result<bool> {
    let head = git(checkout, &["log", "-1", "--format=%H%n%P %s"])?;
    Ok(head.lines().any(|line| line == commit || line == format!("{commit} SWE-bench")))
}

fn resolve(repository: &Path, commit: &str) -> Result<String> {
    git(repository, &["rev-parse", "--verify", "--end-of-options", &format!("{commit}^{{commit}}")]).map_err(|error| {
        SandboxError::config(format!("the repository has no commit {commit} ({error}); fetch it, or correct it"))
    })
}

fn git(directory: &Path, arguments: &[&str]) -> Result<String> {
    let printed = program::text(program::without_git_settings("git", directory).args(arguments));
    printed.map_err(|complaint| SandboxError::failure(format!("git failed: {complaint}")))
}
