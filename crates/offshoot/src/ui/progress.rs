//! Shows a run as it goes: live in a terminal, in plain lines elsewhere, and as events to a program.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use offshoot_engine::Observer;
use offshoot_history::{Actor, Event, Settings, Tree, text};
use parking_lot::Mutex;

use super::board::Board;
use super::events::{self, Update};
use super::fields::Fields;
use super::line::{GOOD, Line};
use super::terminal::{self, Screen};
use super::words;

/// `events_file` is where `--events` go.
pub fn observer(events_file: Option<&Path>) -> Result<Observer> {
    events::open(events_file)?;
    let shares_the_terminal = events_file == Some(Path::new("-")) && Screen::of_stdout().is_some();
    let board = (terminal::can_be_live() && !shares_the_terminal).then(|| Arc::new(Mutex::new(Board::new())));
    if let Some(board) = board.clone() {
        terminal::start_live(Box::new(move |screen| board.lock().paint(screen)));
    }
    let (mut attempts, mut has_started) = (0, false);
    Ok(Box::new(move |run, event, tree| {
        // The settings come again when the issue gains the output of `--accept`.
        if matches!(event, Event::Configured(_)) && std::mem::replace(&mut has_started, true) {
            return;
        }
        let update = Update::of(event, tree, std::mem::replace(&mut attempts, tree.attempts.len()));
        match event {
            Event::Configured(settings) => terminal::say_lines(&heading(&run.id, settings)),
            Event::Noticed(notice) => terminal::note(notice),
            _ => {}
        }
        match (&board, &update) {
            (Some(board), _) => board.lock().update(event, tree),
            (None, Some(update)) => {
                plain(update, tree).into_iter().for_each(|it| terminal::say_lines(&[Line::plain(it)]))
            }
            (None, None) => {}
        }
        update.iter().for_each(|update| events::emit(&run.id, update));
    }))
}

fn heading(run: &str, settings: &Settings) -> Vec<Line> {
    let mut fields = Fields::new(Screen::of_stderr());
    if settings.has_model() {
        fields.text(GOOD, "Run", format!("{run} with {}", words::models(settings)));
        fields.text(GOOD, "Budget", words::budget(settings));
    } else {
        fields.text(GOOD, "Run", run);
    }
    fields.lines
}

fn plain(update: &Update, tree: &Tree) -> Option<String> {
    let name = |number: usize| Actor::Attempt(number - 1);
    Some(match update {
        Update::Action { actor: None, action, .. } => (*action).to_owned(),
        Update::Reviewed { attempt: Some(attempt), review } => {
            format!("{}: reviewed, with confidence {}", name(*attempt), review.confidence)
        }
        Update::AttemptStarted { attempt, .. } => {
            let started = &tree.attempts[attempt - 1];
            format!("{}: started {} with {}", name(*attempt), words::origin(started), started.start.author())
        }
        Update::Step { actor, step, action, .. } => format!("{actor}, step {step}: {action}"),
        Update::AttemptEnded { attempt, ending, steps, has_patch } => {
            let budget = words::dollar_limit(tree).map(|budget| format!(" of {}", words::cost(Some(budget))));
            format!(
                "{}: {ending} at {}, with {} patch; {}{} spent so far",
                name(*attempt),
                text::count(*steps, "step"),
                if *has_patch { "a" } else { "no" },
                words::spent(&tree.usage()),
                budget.unwrap_or_default(),
            )
        }
        Update::Checked { attempt, .. } => {
            format!("{}: {}", name(*attempt), words::checks(tree.attempts[attempt - 1].checks.as_ref()?).1)
        }
        _ => return None,
    })
}
