//! Images laid out like SWE-bench's, made from this machine's programs and clones.

use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result, ensure};
use offshoot_testkit::git;

use crate::support::{Context, Missing};

const MAKE: &str = include_str!("../../../../.ci/test-images.sh");

/// Its images, and the containers that a peer left running in them, are removed when it is dropped.
pub struct Images {
    prefix: String,
}

impl Images {
    /// `python` is a virtualenv, for the images that [`Images::with_repository`] makes.
    pub fn make(python: Option<&Path>) -> Result<Images> {
        docker(&["info"]).ok().ok_or(Missing("a Docker engine"))?;
        let images = Images { prefix: format!("offshoot-bench-{}", std::process::id()) };
        output(Command::new("bash").args(["-c", MAKE, "test-images.sh"]).args(python).env("IMAGES", &images.prefix))?;
        Ok(images)
    }

    pub fn named(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix)
    }

    /// An image with `repo` at `commit` in /testbed, and `depth` commits of its history. For 0 it has the whole clone,
    /// with the later commits.
    pub fn with_repository(&self, context: &Context, repo: &str, commit: &str, depth: usize) -> Result<String> {
        let (scratch, clone) = (context.scratch()?, context.clone_of(repo)?);
        let (source, depth_flag) = (clone.to_string_lossy(), format!("--depth={depth}"));
        if depth == 0 {
            git(scratch.path(), &["clone", "-q", "--no-checkout", "--template=", &source, "."]);
        } else {
            git(scratch.path(), &["init", "-q", "--template="]);
            git(scratch.path(), &["-c", "fetch.unpackLimit=1", "fetch", "-q", &depth_flag, &source, commit]);
        }
        git(scratch.path(), &["checkout", "-q", "--detach", commit]);
        let (container, image) = (docker(&["create", &self.named("python"), "true"])?, self.named(commit));
        docker(&["cp", &format!("{}/.", scratch.path().display()), &format!("{container}:/testbed")])?;
        docker(&["commit", &container, &image])?;
        docker(&["rm", &container])?;
        Ok(image)
    }
}

impl Drop for Images {
    fn drop(&mut self) {
        let reference = format!("--filter=reference={}", self.named("*"));
        for image in docker(&["images", &reference, "--format={{.Repository}}"]).unwrap_or_default().lines() {
            let containers = docker(&["ps", "--all", "--quiet", &format!("--filter=ancestor={image}")]);
            containers.unwrap_or_default().lines().for_each(|container| drop(docker(&["rm", "--force", container])));
            let _ = docker(&["image", "rm", image]);
        }
    }
}

fn docker(arguments: &[&str]) -> Result<String> {
    output(Command::new("docker").args(arguments))
}

pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
