//! `offshoot demo`: makes a small project with a bug, and solves it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::lifecycle;
use crate::args::{OutputArgs, RunArgs};
use crate::exit::Status;
use crate::ui::terminal;

const FILES: [(&str, &str); 3] = [
    ("cart.py", include_str!("fixtures/cart.py")),
    ("test_cart.py", include_str!("fixtures/test_cart.py")),
    (".gitignore", "__pycache__/\n"),
];
const ISSUE: &str = "apply_discount(200, 10) returns 190, but 10 percent off 200 is 180.";
const TESTS: &str = "python3 -m unittest";
const ACCEPT: &str = "python3 -m unittest test_cart.Discount.test_is_a_percentage";

/// The download is stated before anything is fetched, so its size is known here and not asked of the hub.
const MODEL: &str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct";
const ABOUT_MODEL: &str = "\
The first run downloads a 3.4 GB model, SmolLM2-1.7B-Instruct, and keeps 1 GB of it. It runs on this CPU with no key.
That model suits toy bugs only. For real work, set a provider's key or name a model with -m.";

/// Solve a bug in a small scratch project, with an embedded model that needs no key
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot demo
  offshoot demo -m ollama/qwen3-coder -n 2")]
pub struct Demo {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Demo {
    pub fn run(mut self) -> Result<Status> {
        if self.run.model.models.is_empty() {
            ensure!(cfg!(feature = "local"), "this build has no embedded model; name a model with -m");
            terminal::say(ABOUT_MODEL);
            self.run.model.models.push(MODEL.into());
        }
        let checks = &mut self.run.checks;
        checks.accept.get_or_insert(ACCEPT.into());
        if !checks.no_test {
            checks.test.get_or_insert(TESTS.into());
        }
        if self.run.sandbox.image.is_none() {
            call(Command::new("python3").arg("--version"))?;
        }

        let scratch = tempfile::Builder::new().prefix("offshoot-demo-").tempdir().context("cannot make a folder")?;
        let project = write_project(scratch.path())?;
        let mut settings = self.run.settings(&project)?;
        settings.issue = ISSUE.into();
        terminal::say(&format!("Project: {}\nIssue: {ISSUE}", project.display()));
        let run = lifecycle::create(settings, &self.output)?;
        // From here the run refers to the project, which `apply`, `retry` and `resume` will need.
        _ = scratch.keep();
        lifecycle::finish(run, &self.output)
    }
}

fn write_project(folder: &Path) -> Result<PathBuf> {
    for (name, content) in FILES {
        fs::write(folder.join(name), content).with_context(|| format!("cannot write to {}", folder.display()))?;
    }
    let commit = ["-c", "user.name=Offshoot", "-c", "user.email=", "commit", "-m", "Add a cart with a bug"];
    for arguments in [&["init"][..], &["add", "--force", "."], &commit] {
        // Without the user's hooks, signing key, or a GIT_DIR that points at their own work.
        let mut git = Command::new("git");
        git.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
        call(git.args(arguments).current_dir(folder))?;
    }
    Ok(folder.canonicalize()?)
}

fn call(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("the demo needs {program}; install it and run again"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
