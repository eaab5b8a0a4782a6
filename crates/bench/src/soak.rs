//! Many attempts at once for a long time, against a server that fails a fifth of its requests.
//!
//! Three runs go on side by side, each in a process of its own, so that a leak can be told from the others' use.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use offshoot_testkit::buggy::{self, BUG, FILE, FIX, ISSUE};
use offshoot_testkit::{HttpReply, Prompt, Reply, Repo, Running, Server, Usage, inline_agent};
use serde_json::{Value, json};

use crate::support::{Context, Report, Resources, median};

/// A quick real model.
const LATENCY: Duration = Duration::from_secs(4);
const OUTPUT_TOKENS: u64 = 100;

#[derive(clap::Args)]
pub struct Options {
    /// The least time that each run takes
    #[arg(long, default_value_t = 20)]
    minutes: u64,
}

/// One of the runs.
#[derive(Clone, Copy, PartialEq)]
enum Load {
    Sampled,
    Outside,
    /// The reviewer is never sure and always names a fault, so reviews and repairs go on to the end.
    Reviewed,
}

impl Load {
    /// Its title, the attempts at once, and the steps that each adds.
    fn shape(self) -> (&'static str, usize, usize) {
        match self {
            Load::Sampled => ("`sample`", 32, 20),
            Load::Outside => ("An outside agent", 8, 20),
            Load::Reviewed => ("`auto`, with reviews and repairs", 2, 3),
        }
    }

    fn calls_an_attempt(self) -> usize {
        self.shape().2 + usize::from(self == Load::Reviewed)
    }

    fn flags(self) -> Vec<String> {
        let sample = ["--strategy", "sample", "--selector", "vote"].map(String::from);
        match self {
            Load::Sampled => sample.into(),
            Load::Outside => sample.into_iter().chain(["--agent-command".into(), inline_agent()]).collect(),
            Load::Reviewed => Vec::new(),
        }
    }

    fn reply(self, prompt: &Prompt) -> Reply {
        let steps = self.shape().2;
        match (steps - prompt.depth() % steps, self) {
            _ if prompt.is_review() => Reply::review(60, &["mean([]) still raises"]),
            _ if prompt.schema.is_some() => Reply::json(json!({"explanation": "Read them.", "choice": 1})),
            (1, Load::Outside) => Reply::text("Done."),
            (1, _) => Reply::task_done(),
            (2, Load::Sampled) => buggy::edit(FIX),
            (2, Load::Outside) => Reply::bash(format!("sed -i 's|{BUG}|{FIX}|' {FILE}")),
            // Equal patches would share a review.
            (2, Load::Reviewed) => {
                Reply::bash(format!("sed -i 's|{BUG}|{FIX}|' {FILE}; echo 'LIMIT = {}' >> {FILE}", prompt.index))
            }
            (left, _) => Reply::bash(format!("seq {left} 500 | tee /tmp/numbers")),
        }
    }

    fn is_whole(self, candidate: &Value) -> bool {
        let inherited = if candidate["branched_from"].is_null() { 0 } else { self.shape().2 };
        candidate["steps"] == inherited + self.shape().2
            && candidate["patch"].as_str().is_some_and(|patch| patch.contains(FIX))
            && candidate["review"].is_object() == (self == Load::Reviewed)
    }
}

struct Soaked {
    attempts: usize,
    elapsed: Duration,
    requests: usize,
    failures: usize,
    /// The replies to a coder or a reviewer.
    replies: usize,
    result: Value,
    samples: Vec<(Duration, Resources)>,
}

type Figure = fn(&Resources) -> f64;

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let loads = [Load::Sampled, Load::Outside, Load::Reviewed];
    let runs = thread::scope(|scope| {
        loads.map(|load| scope.spawn(move || soak(context, load, options.minutes))).map(|run| run.join())
    });
    for (load, run) in loads.into_iter().zip(runs) {
        let (title, jobs, _) = load.shape();
        report.heading(format!("{title}: {jobs} attempts at once"));
        judge(load, &run.ok().context("the run failed")??, options.minutes, report)?;
    }
    Ok(())
}

fn soak(context: &Context, load: Load, minutes: u64) -> Result<Soaked> {
    let jobs = load.shape().1;
    let attempts = jobs * (minutes * 60).div_ceil(LATENCY.as_secs() * load.calls_an_attempt() as u64) as usize;
    let counts = Arc::new([const { AtomicUsize::new(0) }; 2]);
    let their_counts = Arc::clone(&counts);
    let server = Server::model(move |prompt| {
        let [failures, replies] = &*their_counts;
        if let Some(failure) = failure(prompt) {
            failures.fetch_add(1, Ordering::Relaxed);
            return failure;
        }
        thread::sleep(LATENCY);
        replies.fetch_add(usize::from(prompt.schema.is_none() || prompt.is_review()), Ordering::Relaxed);
        load.reply(prompt).costing(Usage::new(1000, OUTPUT_TOKENS))
    });
    let (server, repo) = (server.without_bodies(), Repo::buggy());
    let offshoot = context.without_budget(repo.path())?;
    let size = ["--json", "-n", &attempts.to_string(), "-j", &jobs.to_string()];
    let mut running = Running::start(offshoot.solve_command(&server, ISSUE, &size).args(load.flags()));
    let (started, mut samples) = (Instant::now(), Vec::new());
    while !running.has_exited() {
        samples.extend(Resources::of(running.id()).map(|resources| (started.elapsed(), resources)));
        thread::sleep(Duration::from_secs(1));
    }
    let (elapsed, result) = (started.elapsed(), running.wait().success().json());
    let [failures, replies] = counts.each_ref().map(|count| count.load(Ordering::Relaxed));
    Ok(Soaked { attempts, elapsed, requests: server.request_count(), failures, replies, result, samples })
}

fn judge(load: Load, run: &Soaked, minutes: u64, report: &mut Report) -> Result<()> {
    report.at_least("Duration", run.elapsed.as_secs_f64() / 60.0, minutes as f64, "minutes");
    report.figure("Requests that failed", format!("{} of {}", run.failures, run.requests));
    let candidates = run.result["candidates"].as_array().context("the run printed no candidates")?;
    let whole = candidates.iter().filter(|candidate| load.is_whole(candidate));
    report.all_of("Attempts with every step and the patch", whole.count(), run.attempts);
    report.all_of("Replies that became steps or reviews", run.attempts * load.calls_an_attempt(), run.replies);
    let during = |tenth: u32, figure: Figure| {
        let period = run.elapsed * tenth / 10..run.elapsed * (tenth + 1) / 10;
        let samples = run.samples.iter().filter(|(at, _)| period.contains(at));
        let values = Vec::from_iter(samples.map(|(_, resources)| figure(resources)));
        // Under `auto`, use falls between waves. The upper quartile is what a full wave holds.
        let middle = median(values.iter().copied());
        median(values.into_iter().filter(|value| *value >= middle))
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
