//! Runs a suite in a sandbox and collects its report.

use std::path::Path;
use std::time::{Duration, Instant};

use offshoot_history::text;
use offshoot_sandbox::{Sandbox, SandboxError};

use super::invocation::Invocation;
use super::report::{Report, Results};
use super::shell::{self, quote};
use super::{Project, Runner, Selection, Suite, readers};
use crate::error::Result;

/// Cargo's and Go's results are their output.
const RESULTS_IN_OUTPUT_BYTES: usize = 64 << 20;
const OUTPUT_BYTES: usize = 16_000;
const HOUSEKEEPING: Duration = Duration::from_secs(60);

const PYTHON_HOOKS: &[(&str, &str)] = &[
    ("sitecustomize.py", include_str!("hooks/sitecustomize.py")),
    ("offshoot_watch.py", include_str!("hooks/offshoot_watch.py")),
    ("offshoot_report.py", include_str!("hooks/offshoot_report.py")),
    ("offshoot_pytest.py", include_str!("hooks/offshoot_pytest.py")),
    ("offshoot_unittest.py", include_str!("hooks/offshoot_unittest.py")),
    ("offshoot_sympy.py", include_str!("hooks/offshoot_sympy.py")),
    ("hooked", include_str!("hooks/hooked.sh")),
];
const NODE_HOOKS: &[(&str, &str)] = &[("node_reporter.mjs", include_str!("hooks/node_reporter.mjs"))];

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub command: Duration,
    /// For one Python test.
    pub test: Duration,
    /// Python's runners stop this long after their first test starts.
    pub trial: Option<Duration>,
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

    pub fn run(
        &self,
        sandbox: &mut Sandbox,
        project: &Project,
        selection: &Selection,
        limits: Limits,
    ) -> Result<Report, SandboxError> {
        let scratch = format!("/tmp/offshoot-tests-{:016x}", fastrand::u64(..));
        self.install_hooks(sandbox, project, selection, limits, &scratch)?;
        let in_output = matches!(self.runner(), Some(Runner::Cargo | Runner::Go));
        let line = match &self.call {
            Some(call) => {
                let (files, offline) = (&selection.files, limits.offline);
                Invocation { call, project, files, scratch: &scratch, offline, build_only: false }.line()
            }
            // The pause puts a report written at once in a later clock tick than the hooks, which mark the start.
            None => format!("sleep 0.01; sh {scratch}/hooked bash -c {}", quote(&self.command)),
        };
        let started = Instant::now();
        let output_bytes = if in_output { RESULTS_IN_OUTPUT_BYTES } else { OUTPUT_BYTES };
        let output = sandbox.run_bounded(&line, limits.command, output_bytes)?;
        let seconds = started.elapsed().as_secs_f64();

        let mut text = String::from_utf8_lossy(&output.text).into_owned();
        let mut results = Results::default();
        match self.runner() {
            Some(Runner::Cargo) => readers::cargo(&text, &mut results),
            Some(Runner::Go) => text = readers::go(&text, &mut results),
            Some(Runner::Jest) => {
                readers::jest(&read(sandbox, &format!("{scratch}/jest.json"))?, &project.root, &mut results)
            }
            _ => readers::lines(&read(sandbox, &format!("{scratch}/results.jsonl"))?, &mut results),
        }
        if results.tests.is_empty() && matches!(self.runner(), None | Some(Runner::Maven | Runner::Gradle)) {
            for path in self.new_xml_files(sandbox, &project.root, &scratch)? {
                readers::junit(&read(sandbox, &path)?, &mut results);
            }
        }
        sandbox.run(&format!("rm -rf {scratch}"), HOUSEKEEPING)?;
        Ok(Report::new(results, &output.exit, seconds, &text))
    }

    /// An unknown command gets the Python hooks too: `make test` often ends in pytest.
    fn install_hooks(
        &self,
        sandbox: &mut Sandbox,
        project: &Project,
        selection: &Selection,
        limits: Limits,
        scratch: &str,
    ) -> Result<(), SandboxError> {
        let files: Vec<&String> = match self.runner() {
            Some(Runner::Pytest | Runner::Unittest) if selection.files.is_empty() => self.all_files.iter().collect(),
            Some(Runner::Pytest | Runner::Unittest) => selection.files.iter().collect(),
            _ => Vec::new(),
        };
        let request = serde_json::json!({
            "root": project.root,
            "files": files,
            "names": selection.functions,
            "test_seconds": limits.test.as_secs_f64(),
            "trial_seconds": limits.trial.map(|trial| trial.as_secs_f64()),
        })
        .to_string();
        let hooks = match self.runner() {
            Some(Runner::Node) => NODE_HOOKS,
            Some(runner) if !runner.is_python() => &[],
            _ => PYTHON_HOOKS,
        };
        for (name, text) in hooks.iter().copied().chain([("request.json", request.as_str())]) {
            // A hook that cannot be written makes the command fail, and its output then says why.
            let _ = sandbox.write(&Path::new(scratch).join(name), text.as_bytes())?;
        }
        Ok(())
    }

    /// XML files that the run wrote in the repository, or at a path that the command names.
    fn new_xml_files(&self, sandbox: &mut Sandbox, root: &str, scratch: &str) -> Result<Vec<String>, SandboxError> {
        let words = shell::commands(&self.command).into_iter().flatten();
        let named = words.filter_map(|word| Some(word.text.rsplit('=').next()?.to_owned()));
        let is_for_reports = |path: &String| path.starts_with("/tmp/") || path.to_ascii_lowercase().ends_with(".xml");
        let outside =
            named.filter(|path| path.starts_with('/') && !Path::new(path).starts_with(root)).filter(is_for_reports);
        let places: String = outside.map(|path| format!(" {}", quote(&path))).collect();
        let find = format!(
            "find .{places} \\( -name .git -o -name node_modules \\) -prune -o \
             -type f -iname '*.xml' -newer {scratch}/request.json -print 2>/dev/null | LC_ALL=C sort -u"
        );
        let listing = sandbox.run_bounded(&find, HOUSEKEEPING, RESULTS_IN_OUTPUT_BYTES)?;
        Ok(String::from_utf8_lossy(&listing.text).lines().map(String::from).collect())
    }
}

/// Empty if the runner did not get as far as writing it.
fn read(sandbox: &mut Sandbox, path: &str) -> Result<String, SandboxError> {
    Ok(text::decode(&sandbox.read(Path::new(path))?.unwrap_or_default()).into_owned())
}
