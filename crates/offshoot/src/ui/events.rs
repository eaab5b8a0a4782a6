//! The JSONL stream of `--events`. Unlike the stored events, its shape is a promise: later releases only add to it.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use offshoot_engine::outcome::{BranchedFrom, Outcome};
use offshoot_history::{Actor, Ending, Event, Review, Role, StopReason, Tree};
use offshoot_model::Usage;
use parking_lot::Mutex;
use serde::Serialize;

use super::{terminal, words};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Update<'a> {
    Started { strategy: &'a str, selector: &'a str, attempts: usize, models: Vec<&'a str>, budget_usd: Option<f64> },
    AttemptStarted { attempt: usize, branched_from: Option<BranchedFrom>, model: &'a str },
    Action { attempt: Option<usize>, actor: Option<String>, action: &'a str },
    Step { attempt: Option<usize>, actor: String, step: usize, action: String, edited: Vec<&'a str> },
    Charged { attempt: Option<usize>, role: Role, usage: Usage, total: Usage },
    AttemptEnded { attempt: usize, ending: &'a Ending, steps: usize, has_patch: bool },
    Checked { attempt: usize, passed: bool, accepted: Option<bool>, regressions: &'a [String], contested: &'a [String] },
    Reviewed { attempt: Option<usize>, review: &'a Review },
    Notice { message: &'a str },
    Stopped { reason: StopReason },
    Finished { status: u8, result: &'a Outcome },
    Failed { status: u8, message: &'a str },
    Interrupted { status: u8 },
}

impl<'a> Update<'a> {
    /// What `event` means to an outsider. `attempts_before` tells a new attempt from a paused one that goes on.
    pub(super) fn of(event: &'a Event, tree: &'a Tree, attempts_before: usize) -> Option<Update<'a>> {
        let number = |actor: &Actor| if let Actor::Attempt(index) = actor { Some(index + 1) } else { None };
        Some(match event {
            Event::Configured(settings) => Update::Started {
                strategy: &settings.strategy,
                selector: &settings.selector,
                attempts: settings.attempts,
                models: settings.coder_names(),
                budget_usd: settings.budget_usd,
            },
            Event::Began => {
                let start = &tree.attempts.get(attempts_before)?.start;
                let branched_from = start.from.map(BranchedFrom::from);
                Update::AttemptStarted { attempt: attempts_before + 1, branched_from, model: &start.model }
            }
            Event::Doing { actor, action } => Update::Action {
                attempt: actor.as_ref().and_then(number),
                actor: actor.as_ref().map(Actor::to_string),
                action,
            },
            Event::Stepped { actor, step } => Update::Step {
                attempt: number(actor),
                actor: actor.to_string(),
                step: match actor {
                    Actor::Attempt(index) => tree.attempts[*index].steps.len(),
                    helper => tree.helpers.get(helper)?.steps.len(),
                },
                action: words::action(step),
                edited: step.edits.iter().map(|edit| edit.path.as_str()).collect(),
            },
            Event::Charged { actor, usage } => {
                Update::Charged { attempt: number(actor), role: actor.role(), usage: *usage, total: tree.usage() }
            }
            Event::Ended { attempt: index, ending, .. } => {
                let attempt = &tree.attempts[*index];
                Update::AttemptEnded {
                    attempt: index + 1,
                    ending,
                    steps: attempt.steps.len(),
                    has_patch: attempt.has_patch(),
                }
            }
            Event::Checked { attempt, checks } => Update::Checked {
                attempt: attempt + 1,
                passed: checks.passed(),
                accepted: checks.accepted,
                regressions: &checks.regressions,
                contested: &checks.contested,
            },
            Event::Reviewed { attempt, review, .. } => {
                Update::Reviewed { attempt: attempt.map(|index| index + 1), review: review.as_ref()? }
            }
            Event::Noticed(message) => Update::Notice { message },
            Event::Stopped(reason) => Update::Stopped { reason: *reason },
            _ => return None,
        })
    }
}

#[derive(Serialize)]
struct Stamped<'a> {
    #[serde(flatten)]
    update: &'a Update<'a>,
    run: Option<&'a str>,
    time: jiff::Timestamp,
}

struct Stream {
    /// `None` is stdout.
    file: Option<File>,
    run: Option<String>,
}

/// One for the process, since an error or an interrupt must be able to end it from anywhere.
static STREAM: Mutex<Option<Stream>> = Mutex::new(None);

/// Appends to the file, so that a resumed run goes on in the same one.
pub fn open(path: Option<&Path>) -> Result<()> {
    let Some(path) = path.filter(|_| STREAM.lock().is_none()) else { return Ok(()) };
    let file = (path != Path::new("-")).then(|| File::options().append(true).create(true).open(path)).transpose();
    let file = file.with_context(|| format!("cannot write events to {}", path.display()))?;
    *STREAM.lock() = Some(Stream { file, run: None });
    Ok(())
}

pub fn emit(run: &str, update: &Update) {
    let mut stream = STREAM.lock();
    let Some(open) = stream.as_mut() else { return };
    open.run.get_or_insert_with(|| run.to_owned());
    if !open.write(update) || matches!(update, Update::Finished { .. }) {
        *stream = None;
    }
}

/// Writes the last event of a process that has no result. A reader that is stuck does not hold up the exit.
pub fn cut_short(update: &Update) {
    let stream = STREAM.try_lock_for(std::time::Duration::from_secs(1)).and_then(|mut stream| stream.take());
    if let Some(mut stream) = stream {
        stream.write(update);
    }
}

impl Stream {
    /// Says whether that worked. A run is not given up for the sake of its watcher.
    fn write(&mut self, update: &Update) -> bool {
        let stamped = Stamped { update, run: self.run.as_deref(), time: jiff::Timestamp::now() };
        let written = serde_json::to_string(&stamped).map_err(std::io::Error::from).and_then(|json| {
            let line = terminal::escape_json(&json);
            self.file.as_mut().map_or_else(|| terminal::write_stdout(&line), |file| file.write_all(line.as_bytes()))
        });
        written.inspect_err(|error| terminal::warn(&format!("no more events can be written: {error}"))).is_ok()
    }
}
