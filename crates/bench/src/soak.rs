//! Many attempts at once for a long time, against a server that fails a fifth of its requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context as _, Result};
use offshoot_testkit::buggy::{self, FIX, ISSUE};
use offshoot_testkit::{HttpReply, Prompt, Reply, Repo, Running, Server, Usage};
use serde_json::json;

use crate::support::{Context, Report, median};

const JOBS: usize = 32;
const STEPS: usize = 20;
/// A quick real model.
const LATENCY: Duration = Duration::from_secs(4);
const OUTPUT_TOKENS: u64 = 100;

#[derive(clap::Args)]
pub struct Options {
    /// The least time that the run takes
    #[arg(long, default_value_t = 20)]
    minutes: u64,
}

struct Sample {
    at: Duration,
    megabytes: f64,
    threads: f64,
    open_files: f64,
}

type Figure = fn(&Sample) -> f64;

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let attempts = JOBS * (options.minutes * 60).div_ceil(LATENCY.as_secs() * STEPS as u64) as usize;
    let answered = Arc::new(AtomicU64::new(0));
    let their_answered = Arc::clone(&answered);
    let server = Server::model(move |prompt| {
        failure(prompt).unwrap_or_else(|| {
            thread::sleep(LATENCY);
            their_answered.fetch_add(1, Ordering::Relaxed);
            step(prompt).costing(Usage::new(1000, OUTPUT_TOKENS))
        })
    });
    let (server, repo) = (server.without_bodies(), Repo::buggy());
    let offshoot = context.without_budget(repo.path())?;
    let flags = format!("--strategy sample --selector vote --json -n {attempts} -j {JOBS}");
    let mut running = Running::start(&mut offshoot.solve_command(&server, ISSUE, &Vec::from_iter(flags.split(' '))));
    let (started, mut samples) = (Instant::now(), Vec::new());
    while !running.has_exited() {
        samples.extend(sample(running.id(), started.elapsed()));
        thread::sleep(Duration::from_secs(1));
    }
    let (elapsed, result) = (started.elapsed(), running.wait().success().json());

    let (requests, answered) = (server.request_count(), answered.load(Ordering::Relaxed));
    report.at_least("Duration", elapsed.as_secs_f64() / 60.0, options.minutes as f64, "minutes");
    report.figure("Requests that failed", format!("{} of {requests}", requests as u64 - answered));
    let candidates = result["candidates"].as_array().context("the run printed no candidates")?;
    let whole = candidates.iter().filter(|it| it["steps"] == STEPS && it["patch"] == result["patch"]);
    report.all_of("Attempts with every step and the patch", whole.count(), attempts);
    report.all_of("Replies that became steps", attempts * STEPS, answered as usize);
    let during = |tenth: u32, figure: Figure| {
        let period = elapsed * tenth / 10..elapsed * (tenth + 1) / 10;
        median(samples.iter().filter(|sample| period.contains(&sample.at)).map(figure))
    };
    let figures: [(&str, Figure); 3] =
        [("Memory (MB)", |it| it.megabytes), ("Threads", |it| it.threads), ("Open files", |it| it.open_files)];
    for (name, figure) in figures {
        let (early, late) = (during(1, figure), during(8, figure));
        report.figure(&format!("{name}, second and ninth tenth of the run"), format!("{early:.1}, {late:.1}"));
        report.at_most("  growth", late / early, 1.25, "times");
    }
    Ok(())
}

/// Each way in which a provider fails for a while.
fn failure(prompt: &Prompt) -> Option<Reply> {
    let started = || HttpReply::stream().data(&json!({ "choices": [{ "delta": { "content": "Let me" } }] }));
    Some(match fastrand::Rng::with_seed(prompt.index as u64).u32(..25) {
        0 => Reply::error(429, "slow down"),
        1 => Reply::error(500, "internal error"),
        2 => Reply::error(529, "overloaded"),
        3 => Reply::http(started().hang_up()),
        4 => Reply::http(started().data(&json!({ "error": { "type": "overloaded_error", "message": "overloaded" } }))),
        _ => return None,
    })
}

fn step(prompt: &Prompt) -> Reply {
    match STEPS - prompt.depth() {
        1 => Reply::task_done(),
        2 => buggy::edit(FIX),
        left => Reply::bash(format!("seq {left} 500 | tee /tmp/numbers")),
    }
}

/// `None` once the process has gone.
fn sample(process: u32, at: Duration) -> Option<Sample> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    let open_files = fs::read_dir(format!("/proc/{process}/fd")).ok()?.count() as f64;
    let kilobytes: f64 = field("VmRSS:")?;
    Some(Sample { at, megabytes: kilobytes * 1024.0 / 1e6, threads: field("Threads:")?, open_files })
}
