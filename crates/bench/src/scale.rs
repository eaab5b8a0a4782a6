//! The time and memory of each command and each MCP tool, at the usual size and at ten times it.

use std::fs;
use std::process::Command;

use anyhow::{Context as _, Result, anyhow, ensure};
use offshoot_testkit::buggy::{BUG, FILE, FIX, ISSUE};
use offshoot_testkit::{McpClient, Offshoot, Reply, Repo, Server, inline_agent};
use serde_json::{Value, json};

use crate::support::{Context, Report, Resources, measure, milliseconds, timed};

/// Ten times the job may take this many times as long, which leaves room for noise and none for a square.
const MOST_GROWTH: f64 = 15.0;

const PEER: &str = "  rm -rf of the same store";

/// Takes the size, which is 1 or 10.
type Job = fn(&mut Session, usize) -> Result<()>;

const JOBS: [(&str, Job); 5] = [
    ("5 and 50 attempts of 50 steps", long_run),
    ("5 and 50 attempts or patches, of 3 steps and a review each", reviewed_run),
    ("A patch of 100 and 1,000 files, in a repository of twice as many", large_patch),
    ("100 and 1,000 stored runs", many_runs),
    ("20 and 200 labelled tasks of 10 patches", labelled_pools),
];

#[derive(clap::Args)]
pub struct Options {
    /// Only the jobs whose title contains this
    #[arg(long, default_value = "")]
    only: String,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    for (title, job) in JOBS.into_iter().filter(|(title, _)| title.contains(&options.only)) {
        report.heading(title);
        let [usual, large] = [1, 10].map(|size| {
            let repo = Repo::buggy();
            let mut session = Session { offshoot: context.without_budget(repo.path())?, repo, timings: Vec::new() };
            job(&mut session, size).map(|()| session.timings)
        });
        for (usual, large) in usual?.into_iter().zip(large?) {
            let show = |it: &Timing| format!("{:.0} ms {:.0} MB", it.milliseconds, it.megabytes);
            let growth = (large.milliseconds / usual.milliseconds).max(large.megabytes / usual.megabytes);
            let value = format!("{}, {}", show(&usual), show(&large));
            match usual.name.as_str() {
                PEER => report.figure(PEER, value),
                name => report.check(name, value, format!("grows at most {MOST_GROWTH} times"), growth <= MOST_GROWTH),
            }
        }
    }
    Ok(())
}

fn long_run(session: &mut Session, size: usize) -> Result<()> {
    let (server, attempts) = (model(50, edit), (5 * size).to_string());
    let flags = |strategy| ["--strategy", strategy, "--selector", "evidence", "--seed", "1", "-n", &attempts];
    let agent = inline_agent();
    session.solve("solve --agent-command", &server, &[&flags("sample")[..], &["--agent-command", &agent]].concat())?;
    session.solve("solve --strategy replay", &server, &flags("replay"))?;
    session.solve("solve --strategy sample", &server, &flags("sample"))?;
    session.commands(&["show", "show --json", "report -o ../report.html", "export --format atif -o ../atif"])?;
    session.tool(&mut McpClient::new(&session.offshoot, &[]), "status", json!({}))?;
    session.commands(&["resume", "retry -n 1", "refine More.", "apply", "undo"])?;
    // Removing files is at the file system's pace, which `rm` shows on a copy.
    let (home, copy) = (session.offshoot.home(), session.offshoot.home().with_extension("copy"));
    measure(Command::new("cp").arg("-a").arg(home).arg(&copy))?.outcome.success();
    rustix::fs::sync();
    session.commands(&["gc"])?;
    session.time(PEER, Command::new("rm").arg("-rf").arg(copy))
}

fn reviewed_run(session: &mut Session, size: usize) -> Result<()> {
    let (server, count) = (model(3, edit), 5 * size);
    session.solve("solve, with repairs", &server, &["-n", &count.to_string()])?;
    let patches = session.patches(count);
    let files = Vec::from_iter((0..count).map(|number| session.repo.beside(&format!("{number}.patch"))));
    files.iter().zip(&patches).try_for_each(|(file, patch)| fs::write(file, patch))?;
    fs::write(session.repo.beside("issue.md"), ISSUE)?;
    session.time("select", session.offshoot.command(&["select"]).args(&files))?;
    let review = ["select", "-f", "../issue.md", "-m", "chat/m", "--base-url", &server.base_url()];
    session.time("select, with reviews", session.offshoot.command(&review).args(&files))?;
    let mut client = McpClient::with_model(&session.offshoot, &server, &["-n", &count.to_string()]);
    session.tool(&mut client, "solve", json!({"issue": ISSUE}))?;
    session.tool(&mut client, "select", json!({"patches": patches, "issue": ISSUE, "review": true})).map(drop)
}

fn large_patch(session: &mut Session, size: usize) -> Result<()> {
    let functions = |file| (0..20).map(move |it| format!("def f{file}_{it}(value):\n    return value + {it}\n\n\n"));
    for file in 0..200 * size {
        let directory = ["changed", "kept"][file % 2];
        session.repo.write(&format!("{directory}/part{}/m{file}.py", file / 40), functions(file).collect::<String>());
    }
    session.repo.commit();
    let server = model(3, |number| format!("sed -i 's/value + 7$/& + {number}/; s/value + 7 .*/& + 1/' changed/*/*"));
    session.commands(&["doctor -m ollama/m"])?;
    session.solve("solve, with a review", &server, &["-n", "1"])?;
    let patch = session.offshoot.run(&["show", "--patch"]).success().stdout;
    fs::write(session.repo.beside("large.patch"), &patch)?;
    session.commands(&["show", "report -o ../report.html", "apply --branch large", "apply", "undo", "refine More."])?;
    session.commands(&["select ../large.patch", "select large"])?;
    let mut client = McpClient::new(&session.offshoot, &[]);
    let run = session.tool(&mut client, "select", json!({"patches": [patch]}))?["run"].take();
    session.tool(&mut client, "apply", json!({"run": run})).map(drop)
}

fn many_runs(session: &mut Session, size: usize) -> Result<()> {
    let server = model(2, edit);
    for _ in 0..100 * size {
        session.timings.clear();
        session.solve("solve", &server, &["-n", "1", "--no-test", "--selector", "evidence"])?;
    }
    session.commands(&["runs", "show", "apply", "undo"])?;
    let mut client = McpClient::with_model(&session.offshoot, &server, &["-n", "1", "--no-test"]);
    let run = session.tool(&mut client, "solve", json!({"issue": ISSUE}))?["run"].take();
    session.tool(&mut client, "status", json!({}))?;
    session.tool(&mut client, "apply", json!({"run": run}))?;
    session.commands(&["doctor -m ollama/m", "config", "models", "completions bash", "man -o ../man", "gc"])
}

fn labelled_pools(session: &mut Session, size: usize) -> Result<()> {
    let patches = session.patches(10);
    let pool = |task: usize| {
        let labels = Vec::from_iter((0..patches.len()).map(|index| u8::from((task + index).is_multiple_of(3))));
        format!("{}\n", json!({"instance_id": format!("t{task}"), "patches": patches, "success_id": labels}))
    };
    fs::write(session.repo.beside("pools.jsonl"), (0..20 * size).map(pool).collect::<String>())?;
    session.commands(&["eval ../pools.jsonl"])
}

/// A command that makes another patch for each number, in an attempt or on top of one.
fn edit(number: usize) -> String {
    format!("sed -i 's|{BUG}|{FIX}|' {FILE}; echo 'LIMIT = {number}' >> {FILE}")
}

/// Plays attempts of `steps` that print 2 kB each, and end with `edit`. Its reviews are unsure, so `auto` goes on.
fn model(steps: usize, edit: fn(usize) -> String) -> Server {
    let server = Server::model(move |prompt| match steps - prompt.depth() % steps {
        _ if prompt.is_review() => Reply::review(60, &["mean([]) still raises"]),
        _ if prompt.schema.is_some() => Reply::json(json!({"explanation": "Read them.", "choice": 1})),
        1 if prompt.has_tool("task_done") => Reply::task_done(),
        1 => Reply::text("Done."),
        2 => Reply::bash(edit(prompt.index)),
        left => Reply::bash(format!("head -1 {FILE}; seq {left} 500 | tee /tmp/numbers")),
    });
    server.without_bodies()
}

struct Timing {
    name: String,
    milliseconds: f64,
    megabytes: f64,
}

/// A repository, its store, and what has been timed there.
struct Session {
    offshoot: Offshoot,
    repo: Repo,
    timings: Vec<Timing>,
}

impl Session {
    fn time(&mut self, name: &str, command: &mut Command) -> Result<()> {
        let measured = measure(command)?;
        ensure!(measured.outcome.code == Some(0), "{name} failed: {:#?}", measured.outcome);
        let (milliseconds, megabytes) = (milliseconds(measured.wall), measured.peak_megabytes);
        self.timings.push(Timing { name: name.into(), milliseconds, megabytes });
        Ok(())
    }

    fn commands(&mut self, lines: &[&str]) -> Result<()> {
        lines.iter().try_for_each(|line| self.time(line, &mut self.offshoot.command(&Vec::from_iter(line.split(' ')))))
    }

    fn solve(&mut self, name: &str, server: &Server, flags: &[&str]) -> Result<()> {
        self.time(name, &mut self.offshoot.solve_command(server, ISSUE, flags))
    }

    /// Times a call, to the end of any run that it starts. The memory is the server's, without its workers'.
    fn tool(&mut self, client: &mut McpClient, tool: &str, arguments: Value) -> Result<Value> {
        let (answer, milliseconds) = timed(|| {
            client.call(tool, arguments).map(|it| if it["state"] == "running" { client.end_of(&it["run"]) } else { it })
        });
        let answer = answer.map_err(|refusal| anyhow!("{tool} was refused: {refusal}"))?;
        ensure!(answer["state"] == "solved" || answer["applied"] == true, "{tool} failed: {answer:#}");
        let megabytes = Resources::of(client.id()).context("the MCP server has ended")?.peak_megabytes;
        self.timings.push(Timing { name: format!("MCP {tool}"), milliseconds, megabytes });
        Ok(answer)
    }

    fn patches(&self, count: usize) -> Vec<String> {
        (0..count).map(|number| self.repo.patch_replacing(FILE, BUG, &format!("{FIX} + 0 * {number}"))).collect()
    }
}
