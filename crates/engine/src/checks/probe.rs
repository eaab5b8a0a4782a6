//! Tries the user's commands on the base, before any money is spent: one that cannot run is an error, and one that will
//! show little gets a notice.

use std::time::Duration;

use offshoot_history::Tests;
use offshoot_sandbox::{Checkpoint, Exit};
use offshoot_syntax::{Family, shell};
use offshoot_testrun::{COMMAND, Limits, Report, Status, Subset, Suite, start_service};

use super::executor::{Code, Job, TestExecutor, key, last_line};
use super::servers::{self, NO_SERVER};
use super::{commands, scope};
use crate::error::{Error, Result};

/// How long Python's tests may go on once the first has started. A small suite ends in this time, and is not run again.
const TRIAL: Duration = Duration::from_secs(2);

pub fn all(executor: TestExecutor) -> Result<()> {
    let super::Checker { settings, journal, memos, workspace, .. } = executor.checker;
    for (flag, command) in [("--build", &settings.build), ("--check", &settings.check), ("--accept", &settings.accept)]
    {
        command.iter().try_for_each(|command| can_start(executor, flag, command))?;
    }
    if let Some(command) = settings.service.as_ref().filter(|_| settings.build.is_none())
        && let Err(said) = start_service(&mut workspace.fork(&Checkpoint::default())?, command)?
    {
        return Err(Error::Usage(format!(
            "the --service command fails in the sandbox: {said}\nCorrect it, or supply what it lacks with --setup or --expose."
        )));
    }
    let passes_on_base = |command: &String| {
        journal.doing(None, format!("trying `{command}`"))?;
        executor.command(command, &[], commands::limit_on_base(executor)).map(|report| report.passes(COMMAND))
    };
    if settings.accept.as_ref().map(passes_on_base).transpose()? == Some(true) {
        journal.notice(
            "The --accept command passes on the base already, so it cannot show a fix and verifies nothing. Give one \
             that fails now, or give this one as --check.",
        )?;
    }
    if settings.check.as_ref().map(passes_on_base).transpose()? == Some(false) {
        journal
            .notice("The --check command fails on the base already, so every patch fails unless it mends that too.")?;
    }
    match &executor.setup.main {
        Some(main) => {
            journal.doing(None, format!("trying `{}`", main.command))?;
            memos.get_or_compute(&key("probe", &main.command), || suite(executor, main))
        }
        None if settings.tests == Tests::Off || !executor.setup.package_suites().is_empty() => Ok(()),
        None => journal.notice("No tests were found, so nothing checks for regressions. Name a command with --test."),
    }
}

pub fn failure_of_accept(executor: TestExecutor) -> Result<String> {
    let command = executor.checker.settings.accept.as_deref().unwrap_or_default();
    can_start(executor, "--accept", command)?;
    executor.checker.journal.doing(None, format!("trying `{command}`"))?;
    let report = executor.command(command, &[], commands::limit_on_base(executor))?;
    if report.passes(COMMAND) {
        let advice = "Give a command that fails now, or describe the issue.";
        return Err(Error::Usage(format!("the --accept command passes already, so there is nothing to fix. {advice}")));
    }
    Ok(commands::describe(command, &report))
}

/// Starts the suite, and stops it once it has shown that it works. One small file stands for a large suite.
fn suite(executor: TestExecutor, suite: &Suite) -> Result<()> {
    let project = &executor.setup.project;
    let mut files = scope::test_files(executor, suite);
    let is_large = suite.can_narrow() && scope::is_large(executor, suite);
    files.sort_by_key(|path| (project.files[*path] < 500, path.matches('/').count(), project.files[*path]));
    let subset = Subset::of_files(files.first().filter(|_| is_large).map(|path| path.to_string()));
    let seconds = if matches!(suite.family(), Some(Family::Python | Family::Jvm)) { 20 } else { 10 };
    let command = Duration::from_secs(seconds).min(executor.limits().command / 3);
    let trial = Some(if is_large { TRIAL / 6 } else { TRIAL });

    let report = executor.test_afresh(
        &Code::default(),
        &Job::new(suite, subset),
        Limits { command, trial, ..executor.limits() },
    )?;
    let is_conclusive = !is_large || report.tests.is_empty();
    if let Some(cause) =
        suite.why_it_cannot_run(&report, project, &executor.checker.settings.issue).filter(|_| is_conclusive)
    {
        return Err(Error::Usage(format!(
            "the test command `{}` cannot run in the sandbox: {cause}. Or give another command with --test, or skip \
             tests with --no-test.",
            suite.command
        )));
    }
    if let Some(warning) = mostly_red(suite, &report).or_else(|| shows_little(suite, &report)) {
        executor.checker.journal.notice(format!("On the base, {warning}."))?;
    }
    if !is_large && report.exit.is_some() {
        executor.checker.keep_failing(&report);
        executor.stored_run(&Code::default(), &scope::first_job(suite), || Ok(report))?;
    }
    Ok(())
}

/// Says so, with the remedy, if most of the suite fails on the base.
pub fn mostly_red(suite: &Suite, base: &Report) -> Option<String> {
    let failure = base.explain(base.named(Status::Failed).next().filter(|_| base.is_mostly_red())?);
    let (failed, passed) = (base.named(Status::Failed).count(), base.named(Status::Passed).count());
    let remedy = match NO_SERVER.is_match(&failure) {
        true => "The sandbox cannot reach this machine's servers: start one inside it with --service",
        false => "If they pass for you, supply what they lack with --service, --build, --setup, --env or --expose",
    };
    let (command, all, first) = (&suite.command, failed + passed, last_line(&failure));
    Some(format!(
        "{failed} of {all} tests of `{command}` fail in the sandbox, so they can show no regression ({first}). {remedy}"
    ))
}

fn shows_little(suite: &Suite, base: &Report) -> Option<String> {
    let status = base.exit?;
    let (passed, skipped) = (base.named(Status::Passed).count(), base.named(Status::Skipped).count());
    let finding = match base.tests.is_empty() {
        true if status == 0 => "reports no single tests, so only its exit status counts".into(),
        true => format!(
            "fails and reports no single tests, so it can show a fix but no regression ({}). If it needs a server, start one with --service",
            last_line(&base.output)
        ),
        false if skipped > passed.max(2) => {
            "skips most of its tests. If they need a server, start one with --service".into()
        }
        false if NO_SERVER.is_match(&base.explain("")) || servers::tests_without_one(base).next().is_some() => {
            "has tests that cannot reach a server. Start one with --service".into()
        }
        false if passed == 0 => "has no passing test, so it can show a fix but no regression".into(),
        false => return None,
    };
    Some(format!("`{}` {finding}", suite.command))
}

/// A command may fail on the base, and may run a file that the patch is to create. So only its syntax and its first
/// program are checked.
fn can_start(executor: TestExecutor, flag: &str, command: &str) -> Result<()> {
    let words = shell::commands(command).into_iter().next().map(|first| first.words).unwrap_or_default();
    let program = words.iter().map(|word| word.text.as_str()).find(|word| !shell::is_assignment(word));
    let is_plain_name = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let program = program.filter(is_plain_name).filter(|_| !command.contains("PATH=") && !command.contains("()"));
    let script = format!("bash -n -c {} && type -- {}", shell::quote(command), program.unwrap_or("true"));
    let output = executor.checker.workspace.fork(&Checkpoint::default())?.run(&script, executor.limits().command)?;
    match output.exit {
        Exit::Code(0) | Exit::TimedOut => Ok(()),
        Exit::Code(_) => Err(Error::Usage(format!(
            "the {flag} command cannot run in the sandbox: {}. Correct it, or supply what it lacks with --setup or \
             --expose.",
            String::from_utf8_lossy(&output.text).trim()
        ))),
    }
}
