//! Finds out whether the test command can run, before any money is spent.

use offshoot_syntax::{Family, shell};
use std::time::Duration;

use offshoot_sandbox::{Checkpoint, Exit};

use super::executor::{Code, Job, TestExecutor};
use crate::error::{Error, Result};
use offshoot_testrun::{Limits, Subset, Suite};

/// How long Python's tests may go on once the first has started. A tiny suite ends in this time, and is not run again.
const TRIAL: Duration = Duration::from_millis(300);

/// Starts the suite and stops it once it has shown that it works.
pub fn suite(executor: TestExecutor, suite: &Suite) -> Result<()> {
    let patience = match suite.family() {
        Some(Family::Python) => 20,
        Some(Family::Jvm) => 15,
        _ => 3,
    };
    let limits = Limits { command: Duration::from_secs(patience), trial: Some(TRIAL), ..executor.limits() };
    let project = &executor.setup.project;
    let mut sample = if executor.is_large(suite) { executor.test_files(suite) } else { Vec::new() };
    // Loading a large suite takes long, so one file stands for it: a small one, near the top.
    sample.sort_by_key(|path| (project.files[*path] < 500, path.matches('/').count(), project.files[*path]));
    let subset = Subset::of_files(sample.first().map(|path| path.to_string()));
    let is_whole = subset.files.is_empty();

    let report = executor.test_afresh(&Code::default(), &Job::new(suite, subset), limits)?;
    let is_conclusive = is_whole || report.tests.is_empty();
    match suite.why_it_cannot_run(&report, project, &executor.checker.settings.issue).filter(|_| is_conclusive) {
        Some(cause) => Err(Error::Usage(format!(
            "the test command `{}` cannot run in the sandbox: {cause}. Or give another command with --test, or skip \
             tests with --no-test.",
            suite.command
        ))),
        None if is_whole && report.exit.is_some() => executor.keep_as_whole_base(suite, report),
        None => Ok(()),
    }
}

/// An acceptance command is expected to fail on the base, and may run a file that the patch is to create. So only its
/// syntax and its first program are checked.
pub fn accept(executor: TestExecutor, command: &str) -> Result<()> {
    let words = shell::commands(command).into_iter().next().map(|first| first.words).unwrap_or_default();
    let program = words.iter().map(|word| word.text.as_str()).find(|word| !shell::is_assignment(word));
    let is_plain_name = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let program = program.filter(is_plain_name).filter(|_| !command.contains("PATH=") && !command.contains("()"));
    let script = format!("bash -n -c {} && type -- {}", shell::quote(command), program.unwrap_or("true"));
    let output = executor.checker.workspace.fork(&Checkpoint::default())?.run(&script, executor.limits().command)?;
    match output.exit {
        Exit::Code(0) | Exit::TimedOut => Ok(()),
        Exit::Code(_) => Err(Error::Usage(format!(
            "the --accept command cannot run in the sandbox: {}. Correct it, or supply what it lacks with --setup or \
             --expose.",
            String::from_utf8_lossy(&output.text).trim()
        ))),
    }
}
