//! A task's base commit in a clone of its repository, which is only ever read.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offshoot_sandbox::Blob;

use crate::pools::Task;

pub struct Base {
    clone: PathBuf,
    commit: String,
    blobs: RefCell<HashMap<String, Option<Blob>>>,
}

impl Base {
    /// Where the task's repository should be.
    pub fn clone_in(clones: &Path, task: &Task) -> PathBuf {
        clones.join(Path::new(&task.repo).file_name().unwrap_or_default())
    }

    pub fn find(clones: &Path, task: &Task) -> Result<Base> {
        let Task { instance_id, repo, .. } = task;
        let commit = task.base_commit.clone().filter(|commit| commit.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let commit =
            commit.with_context(|| format!("{instance_id} has no hash as `base_commit`. Leave out --repos"))?;
        let clone = std::path::absolute(Base::clone_in(clones, task))?;
        let is_there = git(&clone, &["cat-file", "-e", &format!("{commit}^{{commit}}")]).is_ok();
        ensure!(is_there, "{} is not a clone with commit {commit}. Clone {repo} there, or use --only", clone.display());
        Ok(Base { clone, commit, blobs: RefCell::default() })
    }

    pub fn read(&self, path: &str) -> io::Result<Option<Blob>> {
        if let Some(known) = self.blobs.borrow().get(path) {
            return Ok(known.clone());
        }
        let entry = git(&self.clone, &["--literal-pathspecs", "ls-tree", "--full-tree", &self.commit, "--", path])?;
        let blob = match String::from_utf8_lossy(&entry).split_whitespace().collect::<Vec<_>>()[..] {
            [mode, "blob", id, ..] => Some(Blob {
                bytes: git(&self.clone, &["cat-file", "blob", id])?,
                mode: u32::from_str_radix(mode, 8).map_err(io::Error::other)?,
            }),
            _ => None,
        };
        self.blobs.borrow_mut().insert(path.to_owned(), blob.clone());
        Ok(blob)
    }

    /// Makes the directory `scratch/files` hold the base commit's files, rewriting only those that differ from last time.
    pub fn write_files(&self, scratch: &Path) -> io::Result<PathBuf> {
        let files = scratch.join("files");
        std::fs::create_dir_all(&files)?;
        if !scratch.join("HEAD").exists() {
            git(scratch, &["init", "--quiet", "--bare"])?;
        }
        let objects = git(&self.clone, &["rev-parse", "--path-format=absolute", "--git-path", "objects"])?;
        std::fs::write(scratch.join("objects/info/alternates"), objects)?;
        let switch = ["--git-dir=.", "--work-tree=files", "checkout", "--quiet", "--force", "--detach", &self.commit];
        // A partial clone lacks its largest files. Git then reports a failure, but has written all the others.
        let has_switched =
            || std::fs::read_to_string(scratch.join("HEAD")).is_ok_and(|it| it.starts_with(&self.commit));
        git(scratch, &switch).map(drop).or_else(|error| if has_switched() { Ok(()) } else { Err(error) })?;
        Ok(files)
    }

    /// Makes `directory` a repository with the base commit alone, so that no agent can read the real fix.
    pub fn check_out(&self, directory: &Path) -> io::Result<()> {
        git(directory, &["init", "--quiet"])?;
        git(directory, &["fetch", "--quiet", "--depth=1", "--no-tags", &self.clone.to_string_lossy(), &self.commit])?;
        git(directory, &["checkout", "--quiet", "--detach", &self.commit]).map(drop)
    }
}

fn git(directory: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let output = Command::new("git").arg("-C").arg(directory).args(arguments).output()?;
    let failure = || io::Error::other(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim()));
    if output.status.success() { Ok(output.stdout) } else { Err(failure()) }
}
