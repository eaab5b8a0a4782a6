//! Times an agent on Django under Offshoot and bare, in turn: a step, and the start of five attempts.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use offshoot_testkit::{Reply, Server};

use super::{AGENTS, Agent, Bench, KEY};
use crate::support::{Checkout, Report, median, milliseconds};

const STEPS: usize = 20;
const ATTEMPTS: usize = 5;
const TASK: &str = "Add to the notes.";
/// Before the model's first byte. Hosted models take longer.
const LATENCY: Duration = Duration::from_millis(200);

pub fn run(bench: &Bench, rounds: usize, report: &mut Report) -> Result<()> {
    let runs = bench.context.recorded_runs()?;
    let latest = runs.iter().rfind(|run| run.task.repo == "django/django").context("no recorded run of Django")?;
    let checkout = bench.context.checkout("django", &latest.task.base_commit)?;
    for agent in &AGENTS {
        time_steps(bench, agent, &checkout, rounds, report)?;
        time_starts(bench, agent, &checkout, rounds, report)?;
    }
    Ok(())
}

/// A step is the time from the model's reply to its next request.
fn time_steps(bench: &Bench, agent: &Agent, checkout: &Checkout, rounds: usize, report: &mut Report) -> Result<()> {
    let (offshoot, name) = (bench.offshoot(checkout.path())?, agent.name);
    for latency in [LATENCY, Duration::ZERO] {
        let steps_of = |play: &dyn Fn(&Server) -> Result<()>| {
            let server = Server::model(move |prompt| {
                thread::sleep(latency);
                let step = prompt.results().len();
                if step < STEPS {
                    Reply::shell(prompt, &format!("echo {step} >>README.rst"))
                } else {
                    Reply::text("Done.")
                }
            });
            play(&server)?;
            let requests = server.requests();
            ensure!(requests.len() == STEPS + 1, "{name} made {} requests", requests.len());
            let gaps = requests.windows(2).filter_map(|pair| Some(milliseconds(pair[1].received - pair[0].answered?)));
            Ok(gaps.collect::<Vec<_>>())
        };
        let (mut ours, mut bare) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            ours.extend(steps_of(&|server| {
                agent.solve(&offshoot, server, TASK, "1");
                Ok(())
            })?);
            bare.extend(steps_of(&|server| run_bare(bench, agent, checkout.path(), server))?);
            checkout.git(&["checkout", "-q", "README.rst"]);
        }
        let (ours, bare, wait) = (median(ours), median(bare), latency.as_millis());
        report.figure(
            &format!("{name}: a step, ours and bare, with a model that takes {wait} ms"),
            format!("{ours:.1}, {bare:.1} ms"),
        );
        if latency == LATENCY {
            report.at_most(&format!("{name}: added to a step"), ours - bare, 10.0, "ms");
        }
    }
    Ok(())
}

/// Attempts have started when the last of them has made its first request.
fn time_starts(bench: &Bench, agent: &Agent, checkout: &Checkout, rounds: usize, report: &mut Report) -> Result<()> {
    let time = |start: &dyn Fn(&Server) -> Result<()>| {
        let (server, began) = (Server::model(|_| Reply::text("Done.")), Instant::now());
        start(&server)?;
        anyhow::Ok(milliseconds(
            server.requests().get(ATTEMPTS - 1).context("an attempt did not start")?.received - began,
        ))
    };
    let [mut first, mut later, mut worktrees, mut alone] = [(); 4].map(|()| Vec::new());
    for _ in 0..rounds {
        let (offshoot, scratch) = (bench.offshoot(checkout.path())?, bench.context.scratch()?);
        for times in [&mut first, &mut later] {
            times.push(time(&|server| {
                agent.solve(&offshoot, server, TASK, &ATTEMPTS.to_string());
                Ok(())
            })?);
        }
        worktrees.push(time(&|server| start_in_worktrees(bench, agent, checkout, scratch.path(), server))?);
        alone.push(time(&|server| {
            let start = || run_bare(bench, agent, checkout.path(), server);
            thread::scope(|scope| {
                [(); ATTEMPTS].map(|()| scope.spawn(start)).into_iter().try_for_each(|it| it.join().expect("no panic"))
            })
        })?);
    }
    let ([first, later, worktrees], name) = ([first, later, worktrees].map(median), agent.name);
    let times = format!("{first:.0}, {later:.0}, {worktrees:.0} ms");
    report.figure(&format!("{name}: five starts: a first run, a later one, worktrees"), times);
    report.figure(&format!("{name}: five starts of the program alone"), format!("{:.0} ms", median(alone)));
    report.at_least(&format!("{name}: sooner than in worktrees, in a first run"), worktrees / first, 5.0, "times");
    report.at_least(&format!("{name}: sooner than in worktrees, in a later run"), worktrees / later, 5.0, "times");
    Ok(())
}

/// The worktrees are filled at the same time, and each agent starts as soon as its own is ready.
fn start_in_worktrees(bench: &Bench, agent: &Agent, checkout: &Checkout, parent: &Path, server: &Server) -> Result<()> {
    thread::scope(|scope| {
        let start = |number: usize| {
            let worktree = parent.join(number.to_string());
            checkout.git(&["worktree", "add", "-q", "--detach", "--no-checkout", &worktree.to_string_lossy()]);
            scope.spawn(move || {
                offshoot_testkit::git(&worktree, &["reset", "-q", "--hard"]);
                run_bare(bench, agent, &worktree, server)
            })
        };
        Vec::from_iter((0..ATTEMPTS).map(start)).into_iter().try_for_each(|started| started.join().expect("no panic"))
    })
}

/// Runs the preset's own command with no sandbox and no gateway, in an empty home.
fn run_bare(bench: &Bench, agent: &Agent, directory: &Path, server: &Server) -> Result<()> {
    let (preset, home) = (agent.preset.parse::<toml::Table>()?, bench.context.scratch()?);
    let (task, state) = (home.path().join("task"), home.path().join("agent"));
    fs::write(&task, TASK)?;
    fs::create_dir(&state)?;
    let mut command = Command::new("/bin/bash");
    command.args(["-c", preset["start"].as_str().unwrap_or_default()]).current_dir(directory).env_clear();
    command.env("HOME", home.path()).env("AGENT_HOME", state).env("AGENT_PROGRAM", bench.programs.join(agent.name));
    command.envs([("PATH", "/usr/bin:/bin"), ("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", KEY)]);
    command.envs([
        ("AGENT_URL", server.url()),
        ("ANTHROPIC_BASE_URL", server.url()),
        ("OPENAI_BASE_URL", server.base_url()),
    ]);
    command.env("AGENT_CACHE", home.path());
    command.env("AGENT_MODEL", agent.model.split_once('/').unwrap_or_default().1);
    let status = command.stdin(File::open(task)?).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
    ensure!(status.success(), "{} failed when run bare: {status}", agent.name);
    Ok(())
}
