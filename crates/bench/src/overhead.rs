//! What the tool itself costs on Django, beside mini-swe-agent, against a model that answers at once.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Result, ensure};
use offshoot_testkit::{HttpRequest, Offshoot, Reply, Running, Server, script, wait_until};

use crate::support::{Checkout, Context, Report, measure, median, milliseconds, timed};

const ISSUE: &str = "Write some notes.";
const ONE_ATTEMPT: &[&str] = &["--strategy", "sample", "-n", "1", "--no-test"];

#[derive(clap::Args)]
pub struct Options {
    /// The commit of Django; the default is from the making of 5.0
    #[arg(long, default_value = "4a72da71001f154ea60906a2f74898d32b7322a7")]
    commit: String,
    /// How many times each measurement is made. The tools take turns, and the median counts
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Steps in a run
    #[arg(long, default_value_t = 50)]
    steps: usize,
}

/// One run of one tool. Times are in milliseconds.
pub struct Sample {
    pub launch: f64,
    /// From launch to the request that holds the first command's result.
    pub first_result: f64,
    pub step: f64,
    pub whole: f64,
    pub megabytes: f64,
}

/// One measurement of everything.
struct Round {
    ours: Sample,
    peer: Sample,
    second_launch: f64,
    launch_with_tests: f64,
    bare_shell: f64,
    branch: f64,
    worktree: f64,
}

struct Bench<'a> {
    context: &'a Context,
    checkout: Checkout,
    /// Commands that each write a file.
    writes: Vec<Reply>,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    context.mini()?;
    let writes = (0..options.steps).map(|step| Reply::bash(format!("echo {step} > note{step}.txt"))).collect();
    let bench = Bench { context, checkout: context.checkout("django", &options.commit)?, writes };
    // First, because a child's peak is never reported as less than this process's own size, which is about to grow.
    let flood = [Reply::bash_within("yes | head -c 2000000000", 600)];
    let [usual, flooded] = [&bench.writes[..], &flood].map(|steps| bench.ours(&bench.offshoot()?, steps));
    let rounds = (0..options.rounds).map(|_| bench.round()).collect::<Result<Vec<_>>>()?;
    report.figure("Files in the checkout", bench.checkout.git(&["ls-files"]).lines().count());
    let figure = |name: &str, unit: &str, field: fn(&Round) -> f64| {
        let value = median(rounds.iter().map(field));
        report.figure(name, format!("{value:.1} {unit}"));
        value
    };
    let step = figure("Step that writes a file", "ms", |round| round.ours.step);
    let peer_step = figure("  mini-swe-agent", "ms", |round| round.peer.step);
    let bare_shell = figure("  bash -c true", "ms", |round| round.bare_shell);
    let launch = figure("Launch to first request, first run", "ms", |round| round.ours.launch);
    let with_tests = figure("  first run, starting the detected tests", "ms", |round| round.launch_with_tests);
    figure("  second run", "ms", |round| round.second_launch);
    let peer_launch = figure("  mini-swe-agent", "ms", |round| round.peer.launch);
    let branch = figure("Branch, to the result of its first command", "ms", |round| round.branch);
    let worktree = figure("  git worktree add", "ms", |round| round.worktree);
    figure("Peak memory of mini-swe-agent", "MB", |round| round.peer.megabytes);

    report.at_most("Step / mini-swe-agent's", step / peer_step, 0.5, "x");
    report.at_most("Step / bash -c true", step / bare_shell, 5.0, "x");
    report.at_most("First launch / mini-swe-agent's", launch / peer_launch, 0.5, "x");
    report.at_most("First launch with tests / mini-swe-agent's", with_tests / peer_launch, 0.5, "x");
    report.at_least("git worktree add / branch", worktree / branch, 20.0, "x");
    report.at_most("Peak memory", usual?.megabytes, 50.0, "MB");
    report.at_most("Peak memory, a command prints 2 GB", flooded?.megabytes, 50.0, "MB");
    Ok(())
}

impl Bench<'_> {
    fn offshoot(&self) -> Result<Offshoot> {
        self.context.offshoot(self.checkout.path())
    }

    fn round(&self) -> Result<Round> {
        let offshoot = self.offshoot()?;
        Ok(Round {
            ours: self.ours(&offshoot, &self.writes)?,
            bare_shell: median((0..50).map(|_| timed(|| Command::new("bash").args(["-c", "true"]).status()).1)),
            peer: self.peer()?,
            second_launch: self.ours(&offshoot, &self.writes[..1])?.launch,
            branch: self.branch(&offshoot)?,
            worktree: self.worktree()?,
            launch_with_tests: self.launch_with_tests()?,
        })
    }

    fn ours(&self, offshoot: &Offshoot, steps: &[Reply]) -> Result<Sample> {
        sample(steps, Reply::task_done(), |server| offshoot.solve_command(server, ISSUE, ONE_ATTEMPT))
    }

    fn peer(&self) -> Result<Sample> {
        let sample = sample_mini(self.context, self.checkout.path(), &self.writes, &[]);
        // The peer works in the checkout itself.
        self.checkout.switch("HEAD");
        sample
    }

    /// The default `solve`, stopped at its first request rather than left to run all of Django's tests.
    fn launch_with_tests(&self) -> Result<f64> {
        let server = Server::scripted([Reply::bash("sleep 60")]);
        let offshoot = self.offshoot()?.env("PYTHONPATH", self.checkout.path());
        let started = Instant::now();
        let mut running = Running::start(&mut offshoot.solve_command(&server, ISSUE, &["--env", "PYTHONPATH"]));
        wait_until("the first request", || server.request_count() > 0 || running.has_exited());
        let stderr = running.kill().stderr;
        ensure!(server.request_count() > 0, "no request was made:\n{stderr}");
        Ok(milliseconds(server.requests()[0].received - started))
    }

    /// From the last reply of one attempt until the next, a branch, has run a command and sent its result.
    fn branch(&self, offshoot: &Offshoot) -> Result<f64> {
        // Only a step after a file was read can be branched from.
        let steps = [&[Reply::view("README.rst")], &self.writes[..]].concat();
        let server = Server::scripted(steps.clone());
        let arguments = ["--strategy", "replay", "-n", "8", "-j", "1", "--seed", "1", "--no-test"];
        offshoot.solve(&server, ISSUE, &arguments).success();
        let depths: Vec<usize> = server.prompts().iter().map(|prompt| prompt.depth()).collect();
        let starts_branch = |depths: &[usize]| depths[0] == steps.len() && (1..steps.len()).contains(&depths[1]);
        let requests = server.requests();
        let windows = depths.windows(3).zip(requests.windows(3)).filter(|(depths, _)| starts_branch(depths));
        Ok(median(windows.filter_map(|(_, requests)| gap(&requests[0], &requests[2]))))
    }

    fn worktree(&self) -> Result<f64> {
        let scratch = self.context.scratch()?;
        let path = scratch.path().to_string_lossy();
        let (_, time) = timed(|| self.checkout.git(&["worktree", "add", "-q", "--detach", &path]));
        self.checkout.git(&["worktree", "remove", &path]);
        Ok(time)
    }
}

/// Runs mini-swe-agent in `directory` through `steps`, with `settings` on top of its defaults.
pub fn sample_mini(context: &Context, directory: &Path, steps: &[Reply], settings: &[&str]) -> Result<Sample> {
    let (program, home) = (context.mini()?, context.scratch()?);
    sample(steps, Reply::bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"), |server| {
        let mut mini = Command::new(program);
        mini.args(["-m", "openai/scripted", "-y", "--exit-immediately", "-t", ISSUE, "-c", "mini.yaml", "-c"]);
        mini.arg(format!("model.model_kwargs.api_base={}", server.base_url()));
        mini.args(settings.iter().flat_map(|setting| ["-c", setting]));
        mini.current_dir(directory).stdin(Stdio::null()).env_clear().env("HOME", home.path());
        mini.envs([("PATH", "/usr/bin:/bin"), ("OPENAI_API_KEY", "none"), ("LITELLM_LOCAL_MODEL_COST_MAP", "True")]);
        mini.envs([("MSWEA_CONFIGURED", "1"), ("MSWEA_COST_TRACKING", "ignore_errors")]);
        mini
    })
}

/// Runs a tool through `steps` and then `finish`.
pub fn sample(steps: &[Reply], finish: Reply, command: impl FnOnce(&Server) -> Command) -> Result<Sample> {
    let (replies, last) = ([steps, &[finish]].concat(), steps.len());
    let all_processes = Arc::new(OnceLock::new());
    let at_last_step = Arc::clone(&all_processes);
    let server = Server::model(move |prompt| {
        if prompt.depth() == last {
            at_last_step.get_or_init(|| peak_megabytes_below("self"));
        }
        script(&replies, prompt)
    })
    .without_bodies();
    let measured = measure(&mut command(&server))?;
    let requests = server.requests();
    ensure!(requests.len() > last, "the run ended early:\n{}{}", measured.outcome.stdout, measured.outcome.stderr);
    Ok(Sample {
        launch: milliseconds(requests[0].received - measured.started),
        first_result: milliseconds(requests[1].received - measured.started),
        step: median(requests[..=last].windows(2).filter_map(|pair| gap(&pair[0], &pair[1]))),
        whole: milliseconds(measured.wall),
        megabytes: measured.peak_megabytes.max(all_processes.get().copied().unwrap_or_default()),
    })
}

fn gap(earlier: &HttpRequest, later: &HttpRequest) -> Option<f64> {
    Some(milliseconds(later.received - earlier.answered?))
}

/// The sum of the peak resident sizes of a process's living descendants. Shared pages count once for each.
fn peak_megabytes_below(process: &str) -> f64 {
    let peak = |child: &str| {
        let status = fs::read_to_string(format!("/proc/{child}/status")).ok()?;
        let kilobytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
        Some(kilobytes * 1024.0 / 1e6 + peak_megabytes_below(child))
    };
    children(process).split_whitespace().filter_map(peak).sum()
}

/// The ids of a process's children, with a space after each.
pub fn children(process: &str) -> String {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect()
}
