//! The user's own selector: a program that reads the candidates as JSON, and prints the position of its choice.

use std::io::{self, Write};
use std::process::ExitStatus;
use std::thread;
use std::time::{Duration, Instant};

use offshoot_history::{Settings, Verdict, text};
use serde_json::{Value, json};

use super::{ModelUse, Selector};
use crate::error::{Error, Result};
use crate::select::{CandidateSet, Chooser, RegressionFilter, agents::decided};
use crate::services::processes::{Pipes, Processes, shell, tail_of};

/// The name of the selector that runs `--selector-command`.
pub const COMMAND: &str = "command";

const POLL: Duration = Duration::from_millis(10);
/// For the program's children to be ended, since they may hold its output open.
const WAIT_FOR_OUTPUT: Duration = Duration::from_secs(10);

struct ByCommand;

inventory::submit!(&ByCommand as &dyn Selector);

impl Selector for ByCommand {
    fn name(&self) -> &'static str {
        COMMAND
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::Never
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        command_of(settings).map(drop)
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        let (settings, journal) = (&chooser.services.settings, &chooser.services.journal);
        let set = chooser.checked(RegressionFilter::Off)?;
        let mut offered = set.remaining.clone();
        offered.sort_unstable();
        let candidates: Vec<_> = offered.iter().map(|&index| describe(&set, index)).collect();
        let input = json!({ "issue": settings.issue, "candidates": candidates }).to_string();
        journal.doing(None, "running your selector")?;
        let seconds = settings.test_timeout_seconds;
        let position = match run(command_of(settings)?, input, Duration::from_secs(seconds)) {
            Ok(ran) => ran.choice(offered.len(), seconds),
            Err(error) => Err(format!("cannot be started: {error}.")),
        };
        let position = position.map_err(|cause| {
            Error::Selector(journal.mask(format!(
                "your selector {cause}\nGo on with a corrected --selector-command, or with another --selector."
            )))
        })?;
        let reason = format!("your selector chose {}", set.label(offered[position]));
        Ok(decided(set, offered[position], reason))
    }
}

fn command_of(settings: &Settings) -> Result<&str> {
    let advice = "the selector `command` needs a program, which a run never stores. Give it with --selector-command \
                  CMD, or name another with --selector.";
    settings
        .host_commands
        .selector
        .as_deref()
        .filter(|it| !it.trim().is_empty())
        .ok_or_else(|| Error::Usage(advice.into()))
}

fn describe(set: &CandidateSet, index: usize) -> Value {
    let (candidate, checks) = (&set.candidates[index], set.checks(index));
    json!({
        "label": candidate.label,
        "patch": candidate.patch,
        "summary": candidate.summary,
        "cluster": set.verdict.assessments[index].cluster,
        "passed": checks.passed(),
        "regressions": checks.regressions,
        "fixed": checks.fixed,
    })
}

/// How the program ended, and the end of what it printed.
struct Ran {
    /// `None` if it ran out of time.
    status: Option<ExitStatus>,
    output: String,
    errors: String,
}

fn run(command: &str, json: String, limit: Duration) -> io::Result<Ran> {
    let (mut processes, started) = (Processes::new()?, Instant::now());
    let Pipes { mut input, output, stderr_tail } = processes.start(shell(command))?;
    // A program need not read all of its input.
    thread::Builder::new().spawn(move || input.write_all(json.as_bytes()))?;
    let output = tail_of(output)?;
    while processes.status()?.is_none() && started.elapsed() < limit {
        thread::sleep(POLL);
    }
    let status = processes.status()?;
    // Ending what it left behind takes a moment, which a program that left nothing need not wait for.
    thread::Builder::new().spawn(move || drop(processes))?;
    let [output, errors] = [output, stderr_tail].map(|tail| tail.recv_timeout(WAIT_FOR_OUTPUT).unwrap_or_default());
    Ok(Ran { status, output, errors })
}

impl Ran {
    /// The position on the last line, or what the program did instead.
    fn choice(&self, candidates: usize, seconds: u64) -> Result<usize, String> {
        let answer = self.output.lines().next_back().unwrap_or_default().trim().trim_start_matches('\u{feff}');
        let cause = match (self.status, answer.parse::<usize>()) {
            (None, _) => format!("gave no answer in {seconds} s, the limit of --test-timeout"),
            (Some(status), _) if !status.success() => format!("failed ({status})"),
            (_, Ok(position)) if position < candidates => return Ok(position),
            _ => format!(
                "must end by printing a number from 0 to {}, and printed {:?}",
                candidates - 1,
                text::headline(answer, 200)
            ),
        };
        Err(if self.errors.is_empty() { format!("{cause}.") } else { format!("{cause}. It said:\n{}", self.errors) })
    }
}
