//! Seeing a run through and handing over its result, for every command that spends.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use offshoot_engine::outcome::Outcome;
use offshoot_engine::{Observer, Run};
use offshoot_history::store::StoredRun;
use offshoot_history::{Event, Settings, Tree};

use super::apply;
use super::candidate::patches;
use crate::args::{McpArgs, ModelArgs, OutputArgs, WhichRun, named};
use crate::exit::{self, Status};
use crate::home;
use crate::ui::events::{self, Update};
use crate::ui::line::Line;
use crate::ui::summary::{Occasion, Summary};
use crate::ui::terminal::{self, Screen};
use crate::ui::{diff, progress};

/// Starts a run. One of attempts can be resumed from its first event, which matters when `--setup` takes minutes.
/// One that only chooses has nothing to resume until it is given its patches.
pub fn create(settings: Settings, output: &OutputArgs) -> Result<Run> {
    let (mut show, flags) = (progress::observer(output.events.as_deref())?, output.clone());
    let observer: Observer = Box::new(move |stored, event, tree| {
        if matches!(event, Event::Configured(settings) if !settings.only_chooses) {
            offer_to_resume(stored, &flags);
        }
        show(stored, event, tree);
    });
    exit::stop_on_interrupt()?;
    // A run that fails to start is deleted.
    Ok(Run::create(&home::store()?, settings, observer).inspect_err(|_| exit::set_resume_hint(None))?)
}

fn offer_to_resume(stored: &StoredRun, output: &OutputArgs) {
    let flags = [(output.apply, " --apply"), (output.json, " --json")];
    let flags: String = flags.into_iter().filter_map(|(is_given, flag)| is_given.then_some(flag)).collect();
    exit::set_resume_hint(Some(format!("offshoot resume {}{flags}", stored.id)));
}

/// The flags of every command that goes on with a stored run.
#[derive(Args)]
pub struct ReopenArgs {
    #[command(flatten)]
    pub which: WhichRun,
    /// How many attempts run at once [default: as before]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// How the patch is chosen [default: as before]
    #[arg(long, value_name = "S", value_parser = named(offshoot_engine::select::names()), ignore_case = true)]
    selector: Option<&'static str>,
    /// Choose with your own program. A run does not store it
    #[arg(long, value_name = "CMD")]
    selector_command: Option<String>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    mcp: McpArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl ReopenArgs {
    pub fn apply(&self, settings: &mut Settings) {
        settings.jobs = self.jobs.unwrap_or(settings.jobs);
        self.selector.inspect(|&name| settings.selector = name.into());
        settings.host_commands.selector.clone_from(&self.selector_command);
        self.model.apply(settings);
        self.mcp.apply(settings);
    }

    /// Takes up the run with these flags, and the changes that `adjust` makes.
    pub fn reopen(&self, stored: &StoredRun, adjust: impl FnOnce(&mut Settings)) -> Result<Run> {
        exit::stop_on_interrupt()?;
        let adjust = |settings: &mut Settings| {
            self.apply(settings);
            adjust(settings);
        };
        Ok(Run::reopen(&home::store()?, stored, adjust, progress::observer(self.output.events.as_deref())?)?)
    }
}

/// Works until a patch is chosen, then hands it over.
pub fn finish(run: Run, output: &OutputArgs) -> Result<Status> {
    let (stored, started) = (run.stored.clone(), Instant::now());
    offer_to_resume(&stored, output);
    #[cfg(feature = "local")]
    let solved = terminal::without_live(|| crate::local_model::prepare(run.settings())).and_then(|()| run.solve());
    #[cfg(not(feature = "local"))]
    let solved = run.solve();
    let tree = run.tree().clone();
    // The sandbox must let go of the checkout before anything is applied to it.
    drop(run);
    terminal::clear_live();
    if let Err(error) = solved {
        // A run that was refused before it began would only get in the way as the repository's latest.
        if error.is_usage() && !tree.holds_work() {
            exit::set_resume_hint(None);
            stored.delete()?;
        }
        return Err(error.into());
    }
    let status = close(&stored, &tree, output, Some(started.elapsed()));
    if let Err(error) = home::trim() {
        terminal::warn(&format!("old checkpoints were not cleaned up: {error}"));
    }
    status
}

/// Prints the result of a run that had already finished, and applies it if asked.
pub fn hand_over(stored: &StoredRun, tree: &Tree, output: &OutputArgs) -> Result<Status> {
    exit::stop_on_interrupt()?;
    events::open(output.events.as_deref())?;
    close(stored, tree, output, None)
}

fn close(stored: &StoredRun, tree: &Tree, output: &OutputArgs, took: Option<Duration>) -> Result<Status> {
    let outcome = Outcome::of(&stored.id, tree);
    let to_apply = outcome.winner.filter(|_| output.apply && outcome.good_patch().is_some());
    let applied = to_apply.map(|winner| {
        apply::to_checkout(
            &tree.settings.repository,
            stored,
            patches(stored, tree, &outcome, &outcome.candidates[winner])?,
        )
    });
    let is_applied = matches!(applied, Some(Ok(_)));
    let patch = outcome.good_patch().filter(|_| is_applied || !output.apply);
    let status = if patch.is_some() { Status::Success } else { Status::NoGoodPatch };

    // In a terminal the summary comes last, so that it is what stays on the screen.
    let printed = patch.filter(|_| !output.json && !output.streams_to_stdout());
    let diff_is_seen = printed.is_some() && Screen::of_stdout().is_some();
    terminal::say("");
    printed.map_or(Ok(()), diff::print)?;
    if output.json && !output.streams_to_stdout() {
        terminal::print_json(&outcome)?;
    }
    exit::set_resume_hint(None);
    events::emit(&stored.id, &Update::Finished { status: status as u8, result: &outcome });
    let summary = Summary { outcome: &outcome, tree, occasion: Occasion::Closing { took, is_applied } };
    terminal::say_lines(&match Screen::of_stderr() {
        screen if diff_is_seen => [vec![Line::default()], summary.lines(screen)].concat(),
        Some(screen) => summary.with_diff(screen),
        None => summary.lines(None),
    });
    if let Some(applied) = applied {
        apply::report(stored, applied);
    } else if output.apply {
        terminal::say("Nothing was applied.");
    }
    Ok(status)
}
