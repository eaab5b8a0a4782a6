//! The time to write the report of a long run, to open it in Chromium, and to move about in it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use offshoot_testkit::{Browser, Prompt, Reply, Repo, Server, buggy};

use crate::support::{Context, Missing, Report, measure, median, milliseconds, timed};

const STEPS_OF_AN_ATTEMPT: usize = 50;
const ROUNDS: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// How many attempts of 50 steps the run has
    #[arg(long, default_value_t = 100)]
    attempts: usize,
    /// Copy the report to this file
    #[arg(long)]
    keep: Option<PathBuf>,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    drop(start_browser()?);
    let repo = Repo::buggy();
    let offshoot = context.without_budget(repo.path())?;
    let server = Server::model(step).without_bodies();
    let flags = ["--strategy", "sample", "--selector", "vote", "--no-test", "-n", &options.attempts.to_string()];
    offshoot.solve(&server, buggy::ISSUE, &flags).success();

    let written = measure(&mut offshoot.command(&["report"]))?;
    let file = PathBuf::from(written.outcome.success().stdout.trim_end());
    report.figure("Size of the report", format!("{:.1} MB", fs::metadata(&file)?.len() as f64 / 1e6));
    report.figure("Writing it", format!("{:.0} ms, {:.0} MB", milliseconds(written.wall), written.peak_megabytes));
    options.keep.iter().try_for_each(|copy| fs::copy(&file, copy).map(drop))?;

    let steps = options.attempts * STEPS_OF_AN_ATTEMPT;
    let rounds: Vec<_> = (0..ROUNDS).map(|_| visit(&file, steps)).collect::<Result<_>>()?;
    let column = |place: usize| rounds.iter().map(move |round| round[place]);
    report.figure(&format!("Opening {steps} steps, median of {ROUNDS}"), format!("{:.0} ms", median(column(0))));
    report.at_most("Opening them, slowest", column(0).fold(0.0, f64::max) / 1e3, 2.0, "s");
    report.figure("Moving to another attempt, median", format!("{:.0} ms", median(column(1))));
    report.figure("First keystroke of a search, median", format!("{:.0} ms", median(column(2))));
    Ok(())
}

fn start_browser() -> Result<Browser> {
    Browser::start().ok().context(Missing("chromium on PATH"))
}

/// In a new browser, the milliseconds until the page is drawn, and drawn again after each of two keys.
fn visit(file: &Path, steps: usize) -> Result<[f64; 3]> {
    let mut browser = start_browser()?;
    let ((), opening) = timed(|| browser.open(file));
    ensure!(browser.texts(".tree .mark").len() == steps, "the picture does not have {steps} steps");
    browser.evaluate("document.querySelector('.tree').focus()");
    let ((), moving) = timed(|| browser.press("ArrowDown"));
    browser.press("/");
    let ((), searching) = timed(|| browser.press("7"));
    ensure!(browser.problems().is_empty(), "the page has errors: {:?}", browser.problems());
    Ok([opening, moving, searching])
}

/// Some reasoning and about 2 kB of output a step, and an edit in every tenth. No two attempts make the same patch.
fn step(prompt: &Prompt) -> Reply {
    let (depth, unique) = (prompt.depth(), prompt.index);
    let reply = match depth {
        _ if depth + 1 == STEPS_OF_AN_ATTEMPT => Reply::task_done(),
        _ if depth % 10 == 5 => Reply::bash(format!("echo 'LIMIT_{depth} = {unique}' >> {}", buggy::FILE)),
        _ => Reply::bash(format!("seq -f 'src/module_{unique}.py:%g: if left < right: return left' 40")),
    };
    reply.saying("The division may lose the fraction, so its callers are next. ".repeat(5))
}
