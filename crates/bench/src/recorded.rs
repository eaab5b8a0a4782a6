//! Serves recorded runs as a model on real checkouts, and compares the resulting patch with the recorded one.

use anyhow::Result;
use offshoot_testkit::{RecordedRun, Server};

use crate::support::{Checkout, Context, Measured, Report, measure};

#[derive(clap::Args)]
pub struct Options {
    /// How many runs, evenly spaced among those that can be executed
    #[arg(long, default_value_t = 24)]
    runs: usize,
    /// Only the tasks whose id contains this
    #[arg(long, default_value = "")]
    only: String,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let mut runs = context.runnable_runs()?;
    runs.retain(|run| run.task.instance_id.contains(&options.only));
    let chosen = spaced(&runs, options.runs);
    let mut matching = 0;
    for run in &chosen {
        matching += usize::from(reproduces(context, run, report)?);
    }
    report.all_of("Runs that give the recorded changes to existing files", matching, chosen.len());
    Ok(())
}

/// Up to `count` items, evenly spaced from the first to the last.
pub fn spaced<T>(items: &[T], count: usize) -> Vec<&T> {
    let count = count.min(items.len());
    (0..count).map(|index| &items[index * (items.len() - 1) / (count - 1).max(1)]).collect()
}

/// Solves the run's task with `server` as the model, with no tests and no model call for selection.
pub fn solve(
    context: &Context,
    checkout: &Checkout,
    run: &RecordedRun,
    server: &Server,
    arguments: &[&str],
) -> Result<Measured> {
    // The recorded commands ran with the project installed in editable mode.
    let offshoot = context.without_budget(checkout.path())?.env("PYTHONPATH", checkout.path());
    let common = ["--no-test", "--selector", "vote", "--max-steps", "300", "--env", "PYTHONPATH", "--json"];
    measure(offshoot.solve_command(server, &run.task.problem_statement, &common).args(arguments))
}

fn reproduces(context: &Context, run: &RecordedRun, report: &Report) -> Result<bool> {
    let checkout = context.checkout(&run.task.repo, &run.task.base_commit)?;
    let replies = run.replies(checkout.path());
    let steps = replies.len();
    let server = Server::scripted(replies).without_bodies();
    let solved = solve(context, &checkout, run, &server, &["--strategy", "sample", "-n", "1"])?;

    let result = solved.outcome.json();
    let patch = result["candidates"][0]["patch"].as_str().unwrap_or_default();
    let same = changes_to_existing_files(&checkout, patch)? == changes_to_existing_files(&checkout, &run.patch)?;
    let verdict = if same { "same" } else { "DIFFERENT" };
    let (requests, seconds) = (server.request_count(), solved.wall.as_secs_f64());
    report.figure(&format!("{}: {requests} of {steps} steps, {seconds:.1} s", run.task.instance_id), verdict);
    Ok(same)
}

/// The mode and hash of each file of the base that `patch` changes or removes.
pub fn changes_to_existing_files(checkout: &Checkout, patch: &str) -> Result<String> {
    // The recordings name new binary files without their content, and git refuses such a patch whole.
    let sections = format!("\n{patch}");
    let existing = sections.split("\ndiff --git ").skip(1).filter(|section| !section.contains("\nnew file mode "));
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, existing.map(|section| format!("diff --git {section}\n")).collect::<String>())?;
    checkout.git(&["read-tree", "HEAD"]);
    checkout.git(&["apply", "--cached", "--allow-empty", "--whitespace=nowarn", &file.path().to_string_lossy()]);
    Ok(checkout.git(&["diff-index", "--cached", "--diff-filter=a", "HEAD"]))
}
