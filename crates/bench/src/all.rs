//! Every benchmark in turn, each in a process of its own, so that one's memory or panic does not reach the next.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::{env, thread};

use anyhow::Result;
use clap::CommandFactory;

use crate::support::{Context, Report, timed};
use crate::{Arguments, SKIPPED};

/// These time nothing, so they share the machine, the longest first. The others have it to themselves.
const UNTIMED: &[&str] = &[
    "verdicts",
    "soak",
    "toy-bugs",
    "experiments",
    "batch-recorded",
    "recorded",
    "caching",
    "crashes",
    "localisation",
    "reviews",
    "strategies",
    "patch-rate",
    "branches",
    "selection",
    "exchanges",
];
const AT_ONCE: usize = 3;

pub fn run(context: &Context, report: &mut Report) -> Result<()> {
    let (results, arguments) = (context.results("all")?, Arguments::command());
    let names = arguments.get_subcommands().map(clap::Command::get_name).filter(|name| *name != "all");
    let names: Vec<_> = names.filter(|name| !UNTIMED.contains(name)).collect();
    let run_one = |name: &str| anyhow::Ok((name.to_owned(), status_of(name, results.path(), report)?));
    let mut statuses = names.into_iter().map(run_one).collect::<Result<Vec<_>>>()?;

    let waiting = Mutex::new(UNTIMED.iter());
    let lane = || std::iter::from_fn(|| waiting.lock().ok()?.next()).map(|name| run_one(name)).collect();
    let lanes: [Result<Vec<_>>; AT_ONCE] =
        thread::scope(|scope| [(); AT_ONCE].map(|()| scope.spawn(lane)).map(|lane| lane.join().expect("no panic")));
    for lane in lanes {
        statuses.extend(lane?);
    }

    report.heading("summary");
    for (name, status) in statuses {
        match status {
            Some(status) if status == i32::from(SKIPPED) => report.figure(&name, "skipped"),
            _ => report.check(&name, "", "every target met", status == Some(0)),
        }
    }
    Ok(())
}

/// Runs the benchmark, unless it has already met its targets, and prints its figures.
fn status_of(name: &str, results: &Path, report: &Report) -> Result<Option<i32>> {
    let (output, met) = (results.join(format!("{name}.log")), results.join(format!("{name}.met")));
    if let Ok(figures) = fs::read_to_string(&met) {
        report.heading(format!("{name}, from an earlier run\n{figures}"));
        return Ok(Some(0));
    }
    let mut shared: Vec<_> = env::args_os().skip(1).collect();
    if let Some(position) = shared.iter().position(|argument| argument == "all") {
        shared.remove(position);
    }
    let (mut command, log) = (Command::new(env::current_exe()?), File::create(&output)?);
    command.arg(name).args(shared).stdout(log.try_clone()?).stderr(log);
    let (status, milliseconds) = timed(|| command.status());
    report.heading(format!("{name}, in {:.0} s\n{}", milliseconds / 1e3, fs::read_to_string(&output)?));
    let status = status?;
    if status.success() {
        fs::rename(output, met)?;
    }
    Ok(status.code())
}
