//! The user's own commands on a patch: `--accept`, which shows a fix, and `--check`, which only faults.
//!
//! Their results are not shared between patches that differ in layout, since either may be a formatter.

use std::time::Duration;

use offshoot_history::Checks;
use offshoot_sandbox::Change;
use offshoot_syntax::paths::is_test_configuration;
use offshoot_testrun::{COMMAND, Report};

use super::executor::{SLOW_SHARE, TestExecutor, if_time};
use crate::error::Result;

/// Gives how long they took on the patch.
pub fn run(executor: TestExecutor, changes: &[Change], checks: &mut Checks) -> Result<Duration> {
    let (settings, splitter, limit) = (&executor.checker.settings, &executor.setup.splitter, executor.limits().command);
    let mut time = Duration::ZERO;
    if let Some(command) = &settings.check {
        let report = executor.command(command, changes, limit)?;
        time += Duration::from_secs_f64(report.seconds);
        if !report.passes(COMMAND) {
            checks.fault.get_or_insert_with(|| "fails the --check command".into());
            checks.failure_output.insert_str(0, &describe(command, &report));
        }
    }
    let Some(command) = &settings.accept else { return Ok(time) };
    // It runs under the base's tests. A test that the patch adds is kept only if the command names it.
    let named = offshoot_syntax::shell_words(command);
    let is_asked_for = |change: &&Change| {
        change.before.is_none()
            && splitter.is_test(change)
            && !is_test_configuration(&change.path)
            && named.contains(&change.path)
    };
    let new_tests: Vec<Change> = changes.iter().filter(is_asked_for).cloned().collect();
    let report = executor.command(command, &splitter.combine(&splitter.code(changes), &new_tests), limit)?;
    if report.passes(COMMAND) {
        let limit = limit_on_base(executor).max(Duration::from_secs_f64(2.0 * report.seconds));
        let base = if_time(executor.command(command, &new_tests, limit))?;
        checks.out_of_time = base.is_none();
        checks.accepted = base.is_some_and(|base| !base.passes(COMMAND)).then_some(true);
    } else {
        checks.accepted = Some(false);
        checks.failure_output.insert_str(0, &describe(command, &report));
    }
    Ok(time + Duration::from_secs_f64(report.seconds))
}

/// How long the first model call waits for a command on the base, where a hang may be the very bug.
pub fn limit_on_base(executor: TestExecutor) -> Duration {
    executor.limits().command.mul_f64(SLOW_SHARE).max(Duration::from_secs(1))
}

pub fn describe(command: &str, report: &Report) -> String {
    let ending = report.exit.map_or("ran out of time".into(), |status| format!("exits with status {status}"));
    format!("`{command}` {ending}:\n{}\n", report.output)
}
