//! Runs a suite in a sandbox and collects its report.

use std::path::Path;
use std::time::{Duration, Instant};

use offshoot_sandbox::{Exit, Sandbox, SandboxError};
use offshoot_syntax::shell::quote;

use crate::formats::lines;
use crate::hooks;
use crate::project::Project;
use crate::report::{Report, Results};
use crate::runner::{Finished, Invocation, carrying_on};
use crate::suite::{Subset, Suite};

const RESULTS_IN_OUTPUT_BYTES: usize = 64 << 20;
const OUTPUT_BYTES: usize = 16_000;
const HOUSEKEEPING: Duration = Duration::from_secs(60);

/// How long a run may take, and what it may reach.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For the whole command.
    pub command: Duration,
    /// For one Python test.
    pub test: Duration,
    /// Python's runners stop at the first test that fails, other than those of [`Subset::known_failures`].
    pub until_failure: bool,
    /// Python's runners stop this long after their first test starts.
    pub trial: Option<Duration>,
    /// The sandbox has no network.
    pub offline: bool,
}

impl Suite {
    /// Compiles the tests without running them, for runners that have such a step.
    pub fn build(&self, sandbox: &mut Sandbox, project: &Project, limits: Limits) -> Result<(), SandboxError> {
        let Some(call) = self.call.as_ref().filter(|_| self.compiles()) else { return Ok(()) };
        let files = &Default::default();
        let line = Invocation { call, project, files, scratch: "", offline: limits.offline, build_only: true }.line();
        sandbox.run(&line, limits.command).map(drop)
    }

    /// Runs the subset and reads the results. A command that fails is a report, and no error.
    pub fn run(
        &self,
        sandbox: &mut Sandbox,
        project: &Project,
        subset: &Subset,
        limits: Limits,
    ) -> Result<Report, SandboxError> {
        let scratch = format!("/tmp/offshoot-tests-{:016x}", fastrand::u64(..));
        self.install_hooks(sandbox, project, subset, limits, &scratch)?;
        let in_output = self.runner().is_some_and(|runner| runner.profile().prints_results);
        let line = match &self.call {
            Some(call) => {
                let (files, offline) = (&subset.files, limits.offline);
                Invocation { call, project, files, scratch: &scratch, offline, build_only: false }.line()
            }
            None => self.command.clone(),
        };
        let carries_on = carrying_on(&line, project, &format!("{scratch}/status"));
        let line = carries_on.clone().unwrap_or(line);
        let line = match self.call {
            Some(_) => line,
            // The pause puts a report written at once in a later clock tick than the hooks, which mark the start.
            None => format!("sleep 0.01; sh {scratch}/hooked bash -c {}", quote(&line)),
        };
        let started = Instant::now();
        let output_bytes = if in_output { RESULTS_IN_OUTPUT_BYTES } else { OUTPUT_BYTES };
        let output = sandbox.run_bounded(&line, limits.command, output_bytes)?;
        let seconds = started.elapsed().as_secs_f64();

        let output_text = String::from_utf8_lossy(&output.text).into_owned();
        let directory = self.directory();
        let mut run =
            Finished { output: output_text, directory, project, command: &self.command, scratch: &scratch, sandbox };
        let mut results = Results::default();
        match self.runner() {
            Some(runner) => runner.read(&mut run, &mut results)?,
            None => lines::read(&run.scratch_file("results.jsonl")?, &mut results),
        }
        if results.tests.is_empty() && self.runner().is_none() {
            run.read_junit_files(&mut results)?;
        }
        let rest_fails = carries_on.is_some() && matches!(output.exit, Exit::Code(code) if code != 0);
        let exit = match output.exit {
            Exit::Code(0) if carries_on.is_some() => {
                Exit::Code(run.scratch_file("status")?.trim().parse().unwrap_or(0))
            }
            other => other,
        };
        let text = run.output;
        sandbox.run(&format!("rm -rf {scratch}"), HOUSEKEEPING)?;
        Ok(Report { rest_fails, ..Report::new(results, &exit, seconds, &text) })
    }

    /// An unknown command gets the preloaded hooks too: `make test` often ends in pytest.
    fn install_hooks(
        &self,
        sandbox: &mut Sandbox,
        project: &Project,
        subset: &Subset,
        limits: Limits,
        scratch: &str,
    ) -> Result<(), SandboxError> {
        let is_narrowed_by_hooks =
            self.runner().is_some_and(|runner| ["pytest", "unittest"].contains(&runner.profile().name));
        let files: Vec<&String> = match subset.files.is_empty() {
            true => self.all_files.iter().collect(),
            false => subset.files.iter().filter(|_| is_narrowed_by_hooks).collect(),
        };
        let request = serde_json::json!({
            "root": project.root,
            "files": files,
            "whole": subset.files.is_empty(),
            "names": subset.functions,
            "until_failure": limits.until_failure,
            "known_failures": subset.known_failures,
            "test_seconds": limits.test.as_secs_f64(),
            "trial_seconds": limits.trial.map(|trial| trial.as_secs_f64()),
        })
        .to_string();
        let hooks = self.runner().map_or(hooks::PRELOADED, |runner| runner.profile().hooks);
        for (name, text) in hooks.iter().copied().chain([("request.json", request.as_str())]) {
            // A hook that cannot be written makes the command fail, and its output then says why.
            let _ = sandbox.write(&Path::new(scratch).join(name), text.as_bytes())?;
        }
        Ok(())
    }
}
