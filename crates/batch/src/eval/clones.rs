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
    pub fn find(clones: &Path, task: &Task) -> Result<Base> {
        let Task { instance_id, repo, .. } = task;
        let commit = task.base_commit.clone().filter(|commit| commit.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let commit =
            commit.with_context(|| format!("{instance_id} has no hash as `base_commit`. Leave out --repos"))?;
        let name = Path::new(repo).file_name().unwrap_or_default();
        let clone = std::path::absolute(clones.join(name))?;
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
