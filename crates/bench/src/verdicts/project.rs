//! An installed project, its own test command, and Offshoot run in it with the user's real environment.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::Context;

/// A fault that makes the project's own command take longer than this is dropped.
const OWN_COMMAND_SECONDS: &str = "30";

/// An entry of projects.json.
#[derive(Deserialize)]
pub struct Project {
    pub name: String,
    /// Its checkout, relative to the manifest.
    path: PathBuf,
    /// Its own test command, which passes offline.
    test: String,
    /// A server that the tests need, which stays in the foreground.
    service: Option<String>,
    /// Globs of the files to plant faults in.
    pub sources: Vec<String>,
    /// Commits that pass `test`, as their parents do.
    pub green_commits: Vec<String>,
}

/// Dropping it puts the checkout back as it was.
pub struct Checkout<'a> {
    pub project: &'a Project,
    pub path: PathBuf,
    /// What Offshoot has to be told: nothing if `doctor` finds tests that pass.
    pub flags: Vec<String>,
    binary: PathBuf,
    scratch: TempDir,
    head: String,
    service: Option<Child>,
}

impl<'a> Checkout<'a> {
    pub fn open(context: &Context, directory: &Path, project: &'a Project) -> Result<Checkout<'a>> {
        let (path, binary, scratch) = (directory.join(&project.path), context.binary()?, context.scratch()?);
        ensure!(git(&path, &["status", "--porcelain", "-uno"])?.is_empty(), "the checkout has uncommitted work");
        let head = git(&path, &["symbolic-ref", "--short", "HEAD"]).or_else(|_| git(&path, &["rev-parse", "HEAD"]))?;
        let start = |service| {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("exec {service}")]).current_dir(&scratch).stdout(Stdio::null()).spawn()
        };
        let service = project.service.as_ref().map(start).transpose()?;
        let mut checkout = Checkout { project, path, flags: Vec::new(), binary, scratch, head, service };
        let doctor = checkout.offshoot().arg("doctor").output()?;
        let finds_tests = String::from_utf8_lossy(&doctor.stdout).lines().any(|line| line.starts_with("ok    tests"));
        if !finds_tests || project.service.is_some() {
            checkout.flags = vec!["--test".into(), project.test.clone()];
            checkout.flags.extend(project.service.iter().flat_map(|service| ["--service".into(), service.clone()]));
        }
        ensure!(checkout.passes_own_command()? == Some(true), "its own command fails");
        Ok(checkout)
    }

    pub fn git(&self, arguments: &[&str]) -> Result<String> {
        git(&self.path, arguments)
    }

    /// `None` if it ran out of time.
    pub fn passes_own_command(&self) -> Result<Option<bool>> {
        let mut command = Command::new("timeout");
        command.args(["-s", "KILL", OWN_COMMAND_SECONDS, "bash", "-c", &self.project.test]).current_dir(&self.path);
        // Python would take an edit of the same size within one second for no edit.
        command.env("PYTHONDONTWRITEBYTECODE", "1").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(command.status()?.code().filter(|code| *code != 137).map(|code| code == 0))
    }

    /// The exit status and the result of `select` on these patches.
    pub fn select(&self, patches: &[String]) -> Result<(Option<i32>, Value)> {
        let mut command = self.offshoot();
        command.args(["select", "--json", "-j", "2"]).args(&self.flags);
        for (number, patch) in patches.iter().enumerate() {
            let path = self.scratch.path().join(format!("{number}.patch"));
            std::fs::write(&path, patch)?;
            command.arg(path);
        }
        let output = command.output()?;
        let refusal = |_| json!({"failure": String::from_utf8_lossy(&output.stderr)});
        Ok((output.status.code(), serde_json::from_slice(&output.stdout).unwrap_or_else(refusal)))
    }

    fn offshoot(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.current_dir(&self.path).env("OFFSHOOT_HOME", self.scratch.path().join("home"));
        command
    }
}

impl Drop for Checkout<'_> {
    fn drop(&mut self) {
        _ = self.git(&["checkout", "-qf", self.head.trim()]);
        _ = self.passes_own_command();
        _ = self.offshoot().args(["gc", "--all"]).output();
        if let Some(service) = &mut self.service {
            _ = service.kill().and_then(|()| service.wait());
        }
    }
}

fn git(directory: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new("git").args(arguments).current_dir(directory).output()?;
    ensure!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
