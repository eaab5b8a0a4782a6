//! Each command's time and memory at the usual size and at ten times it.

use std::process::Command;

use anyhow::Result;
use offshoot_testkit::buggy::{self, FIX, ISSUE};
use offshoot_testkit::{Offshoot, Reply, Repo, Server};

use crate::support::{Context, Measured, Report, measure, milliseconds};

/// Ten times the job may take this many times as long, which leaves room for noise and none for a square.
const MOST_GROWTH: f64 = 15.0;

const PEER: &str = "  rm -rf of the same store";

type Timings = Vec<(&'static str, Measured)>;

pub fn run(context: &Context, report: &mut Report) -> Result<()> {
    let mut compare = |title: &str, job: &dyn Fn(usize) -> Result<Timings>| {
        report.heading(title);
        for ((name, usual), (_, large)) in job(1)?.into_iter().zip(job(10)?) {
            let show = |it: &Measured| format!("{:.0} ms {:.0} MB", milliseconds(it.wall), it.peak_megabytes);
            let growth = large.wall.div_duration_f64(usual.wall).max(large.peak_megabytes / usual.peak_megabytes);
            let value = format!("{}, {}", show(&usual), show(&large));
            match name {
                PEER => report.figure(name, value),
                _ => report.check(name, value, format!("grows at most {MOST_GROWTH} times"), growth <= MOST_GROWTH),
            }
        }
        anyhow::Ok(())
    };
    compare("5 and 50 attempts of 50 steps", &|times| one_run(context, 5 * times, 50))?;
    compare("100 and 1,000 stored runs", &|times| many_runs(context, 100 * times))
}

/// Each step prints 2 kB, and each attempt makes another patch.
fn model(steps: usize) -> Server {
    let server = Server::model(move |prompt| match steps.saturating_sub(prompt.depth()) {
        0 | 1 => Reply::task_done(),
        2 => buggy::edit(&format!("{FIX} + 0 * {}", prompt.index)),
        left => Reply::bash(format!("head -1 {}; seq {left} 500 | tee /tmp/numbers", buggy::FILE)),
    });
    server.without_bodies()
}

fn one_run(context: &Context, attempts: usize, steps: usize) -> Result<Timings> {
    let (repo, server) = (Repo::buggy(), model(steps));
    let offshoot = context.without_budget(repo.path())?;
    let solve = |strategy| {
        let flags = ["--strategy", strategy, "--selector", "evidence", "--seed", "1", "-n", &attempts.to_string()];
        offshoot.solve_command(&server, ISSUE, &flags)
    };
    let mut timings = vec![time("solve --strategy replay", solve("replay"))?];
    timings.push(time("solve --strategy sample", solve("sample"))?);
    let readers = ["show", "show --json", "report -o ../report.html", "export --format atif -o ../atif"];
    timings.extend(time_each(&offshoot, &readers)?);
    timings.extend(time_each(&offshoot, &["resume", "retry -n 1", "apply"])?);
    // Removing files is at the file system's pace, which `rm` shows on a copy.
    let (copy, mut remove) = (context.scratch()?, Command::new("rm"));
    measure(Command::new("cp").arg("-a").arg(offshoot.home()).arg(copy.path()))?.outcome.success();
    rustix::fs::sync();
    timings.extend(time_each(&offshoot, &["gc"])?);
    remove.arg("-rf").arg(copy.path());
    timings.push(time(PEER, remove)?);
    Ok(timings)
}

fn many_runs(context: &Context, runs: usize) -> Result<Timings> {
    let (repo, server) = (Repo::buggy(), model(2));
    let offshoot = context.without_budget(repo.path())?;
    let solve = || offshoot.solve_command(&server, ISSUE, &["-n", "1", "--no-test"]);
    (1..runs).try_for_each(|_| time("solve", solve()).map(drop))?;
    let mut timings = vec![time("solve", solve())?];
    timings.extend(time_each(&offshoot, &["runs", "show", "apply", "gc"])?);
    Ok(timings)
}

fn time_each(offshoot: &Offshoot, lines: &[&'static str]) -> Result<Timings> {
    lines.iter().map(|line| time(line, offshoot.command(&Vec::from_iter(line.split(' '))))).collect()
}

fn time(name: &'static str, mut command: Command) -> Result<(&'static str, Measured)> {
    let measured = measure(&mut command)?;
    anyhow::ensure!(measured.outcome.code == Some(0), "{name} failed: {}", measured.outcome.stderr);
    Ok((name, measured))
}
