//! `offshoot runs`: lists the stored runs.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use offshoot_history::store::{RunState, StoredRun, Summary};

use crate::exit::Status;
use crate::ui::line::{ACCENT, BAD, DIM, DOUBT, GOOD, Line, table};
use crate::ui::terminal::{self, Screen};
use crate::ui::words;
use crate::{args, home};

/// List the repository's runs, the latest first
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot runs
  offshoot runs --all --limit 100")]
pub struct Runs {
    /// List every repository's runs, as is done outside a repository
    #[arg(long)]
    all: bool,
    /// List at most this many [default: a screenful in a terminal, and otherwise all]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub fn run(self, directory: &Path) -> Result<Status> {
        // A directory that does not exist is a mistake, while one outside any repository is not.
        let repository = match args::repository(directory) {
            Err(error) if !directory.exists() => return Err(error),
            found => found.ok().filter(|_| !self.all),
        };
        let summarise = |run: StoredRun| Some((run.summary()?, run));
        let mut found: Vec<_> = home::store()?.runs()?.into_iter().filter_map(summarise).collect();
        found.retain(|(summary, _)| repository.as_ref().is_none_or(|repository| summary.repository == *repository));
        let screen = Screen::of_stdout().filter(|_| !self.json);
        let screenful = screen.map(|screen| screen.rows.saturating_sub(4).max(5));
        let total = found.len();
        found.truncate(self.limit.or(screenful).unwrap_or(total));
        let runs: Vec<_> = found.into_iter().map(|(summary, run)| run.refreshed(summary)).collect();
        if self.json {
            terminal::print_json(&runs)?;
        } else if total == 0 {
            terminal::say("No runs yet. Start one with `offshoot solve`.");
        } else {
            terminal::print_lines(&listing(&runs, repository.is_none(), screen))?;
            if runs.len() < total && self.limit.is_none() {
                terminal::say(&format!("and {} more; --limit {total} lists them", total - runs.len()));
            }
        }
        Ok(Status::Success)
    }
}

/// A terminal gets headings and lines that fit. A pipe gets one whole line a run.
fn listing(runs: &[Summary], with_repository: bool, screen: Option<Screen>) -> Vec<Line> {
    let now = Timestamp::now();
    let cells = |run: &Summary| {
        let style = match run.state {
            RunState::Solved => GOOD,
            RunState::Running => ACCENT,
            RunState::Interrupted => DOUBT,
            RunState::FailsCheck | RunState::NoPatch => BAD,
        };
        let place = match run.repository.file_name() {
            _ if !with_repository => Line::default(),
            Some(name) if screen.is_some() => Line::plain(name.display()).cut(20),
            _ => Line::plain(run.repository.display()),
        };
        let cost = run.cost_usd.map_or("-".into(), |dollars| words::cost(Some(dollars)));
        vec![
            Line::plain(&run.run),
            Line::of(DIM, age(&run.run, now).unwrap_or_default()),
            Line::of(style, run.state),
            Line::plain(format!("{:>2}", run.candidates)),
            Line::plain(cost),
            place,
            Line::plain(words::title(&run.title)),
        ]
    };
    let rows = runs.iter().map(cells);
    let Some(screen) = screen else { return table(rows.collect()) };
    let headings = ["RUN", "AGE", "STATE", " N", "COST", if with_repository { "REPOSITORY" } else { "" }, "ISSUE"];
    let headings = headings.map(|heading| Line::of(DIM, heading)).to_vec();
    table([headings].into_iter().chain(rows).collect()).iter().map(|line| line.cut(screen.columns)).collect()
}

/// A run's id begins with the time of its start, in UTC.
fn age(id: &str, now: Timestamp) -> Option<String> {
    let started = Timestamp::strptime("%Y%m%d-%H%M%S %z", format!("{} +0000", id.rsplit_once('-')?.0)).ok()?;
    Some(match now.duration_since(started).as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    })
}
