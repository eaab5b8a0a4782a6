//! A run in a process of its own, which outlives the server: a job goes in, and the lines of `--events` come out.
//!
//! The job is JSON on standard input, so nothing that a caller wrote is ever read as a flag.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use offshoot_engine::Submission;
use offshoot_history::{HostCommands, MAX_ATTEMPTS, Settings};
use serde::{Deserialize, Serialize};

use crate::args::OutputArgs;
use crate::commands::lifecycle;
use crate::exit::Status;
use crate::ui::events;
use crate::{home, patch_source};

#[derive(Default, Serialize, Deserialize)]
pub struct Job {
    pub settings: Settings,
    /// For a run that only chooses: each is a diff, or the name of something that holds some.
    pub patches: Vec<String>,
    pub instance: Option<String>,
}

/// The events that the server follows.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Report {
    Started { run: String },
    Action { action: String },
    Step { action: String },
    Finished,
    Failed { message: String },
}

/// This program, with none of the server's streams and no setting from any file.
pub fn offshoot(command: &str, directory: &Path) -> Result<Command> {
    let mut offshoot = Command::new(std::env::current_exe()?);
    offshoot.args([command, "--no-config"]).stdin(Stdio::null()).stdout(Stdio::piped());
    offshoot.current_dir(directory).env("OFFSHOOT_HOME", home::store()?.home());
    // Clients end a server by signalling its whole group.
    offshoot.process_group(0);
    Ok(offshoot)
}

pub fn spawn(job: Job) -> Result<Child> {
    // `Settings` leaves these out of its JSON.
    let json = serde_json::to_vec(&(&job, &job.settings.host_commands))?;
    let mut command = offshoot("mcp", &job.settings.repository)?;
    let child = command.arg("--worker").stdin(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = child.context("cannot start a run. If Offshoot was upgraded, start its MCP server again")?;
    // A worker that does not take its job ends, and is reported as any other that does.
    _ = child.stdin.take().map(|mut input| input.write_all(&json));
    Ok(child)
}

pub fn reports(child: &mut Child) -> impl Iterator<Item = Report> + use<> {
    let lines = child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).lines());
    lines.map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok())
}

/// The worker's side.
pub fn work() -> Result<Status> {
    let output = OutputArgs { events: Some("-".into()), ..OutputArgs::default() };
    events::open(output.events.as_deref())?;
    let (mut job, host_commands): (Job, HostCommands) = serde_json::from_reader(io::stdin().lock())?;
    job.settings.host_commands = host_commands;
    let submissions = job.read_patches()?;
    let run = lifecycle::create(job.settings, &output)?;
    if run.settings().only_chooses {
        run.submit(&submissions)?;
    }
    lifecycle::finish(run, &output)
}

impl Job {
    /// Also takes the issue from a candidates file, if there is no other.
    fn read_patches(&mut self) -> Result<Vec<Submission>> {
        let mut submissions = Vec::new();
        for (number, patch) in (1..).zip(&self.patches) {
            if patch.contains('\n') {
                let (label, bytes) = (format!("patch {number}"), patch.clone().into_bytes());
                submissions.push(Submission { label, bytes, ..Submission::default() });
            } else {
                let (repository, name) = (&self.settings.repository, PathBuf::from(patch));
                check_place(repository, &name)?;
                let (found, issue) = patch_source::read(repository, &[name], self.instance.as_deref())?;
                submissions.extend(found);
                if self.settings.issue.is_empty() {
                    self.settings.issue = issue;
                }
            }
            ensure!(submissions.len() <= MAX_ATTEMPTS, "there are more than {MAX_ATTEMPTS} patches. Choose in parts");
        }
        let lacks_issue = self.settings.issue.is_empty() && self.settings.has_model();
        ensure!(!lacks_issue, "a model cannot judge the patches without the issue. Give `issue`");
        Ok(submissions)
    }
}

/// We read with the user's rights, and git would run on this machine whatever another repository's settings name.
fn check_place(repository: &Path, name: &Path) -> Result<()> {
    let is_ours = match name.canonicalize() {
        Ok(real) if real.is_dir() => !real.join(".git").exists() || offshoot_sandbox::is_worktree_of(repository, &real),
        Ok(real) => real.is_file() && real.starts_with(repository),
        // What does not exist can only be a branch. A pipe under /proc exists, and has no real path.
        Err(_) => !name.exists(),
    };
    ensure!(
        is_ours && name != Path::new("-"),
        "`{}` is neither a file in this repository nor one of its worktrees. Give the diff's text instead",
        name.display()
    );
    Ok(())
}
