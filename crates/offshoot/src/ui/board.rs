//! The live display: a line for each attempt and each helper at work, and one for the whole run.

use std::collections::BTreeMap;
use std::time::Instant;

use anstyle::Style;
use offshoot_engine::outcome::total_tokens;
use offshoot_history::{Actor, Event, Tree, text};
use offshoot_model::Usage;

use super::diff::Size;
use super::line::{ACCENT, BAD, BOLD, DIM, DOUBT, GOOD, Line, PLAIN, table};
use super::terminal::Screen;
use super::words;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const GAUGE_WIDTH: usize = 10;
/// From this many columns there is room for each attempt's model and cost.
const WIDE: usize = 120;
/// An action that has taken this many seconds shows its time.
const SLOW: u64 = 3;

pub struct Board {
    started: Instant,
    rows: BTreeMap<Actor, Row>,
    /// What the run itself is doing.
    phase: Option<String>,
    usage: Usage,
    budget: Option<f64>,
}

#[derive(Default)]
struct Row {
    origin: String,
    model: String,
    steps: usize,
    size: Line,
    usage: Usage,
    /// What it is doing, and since when.
    action: Option<(String, Instant)>,
    result: Option<(Style, String)>,
}

impl Board {
    pub fn new() -> Board {
        Board { started: Instant::now(), rows: BTreeMap::new(), phase: None, usage: Usage::default(), budget: None }
    }

    pub fn update(&mut self, event: &Event, tree: &Tree) {
        (self.usage, self.budget) = (tree.usage(), words::dollar_limit(tree));
        match event {
            Event::Configured(_) => (0..tree.attempts.len()).for_each(|index| self.refresh(index, tree)),
            Event::Began => self.refresh(tree.attempts.len().saturating_sub(1), tree),
            Event::Doing { actor: None, action } => {
                self.phase = Some(action.clone());
                self.rows.retain(|actor, _| matches!(actor, Actor::Attempt(_)));
            }
            Event::Doing { actor: Some(actor), action } => {
                let row = self.rows.entry(actor.clone()).or_default();
                row.action = Some((action.clone(), Instant::now()));
                match actor {
                    Actor::Attempt(index) => (self.phase, row.result) = (None, words::result(&tree.attempts[*index])),
                    helper => row.steps = tree.helpers.get(helper).map_or(0, |it| it.steps.len()),
                }
            }
            Event::Stepped { actor: Actor::Attempt(attempt), .. }
            | Event::Rewound { actor: Actor::Attempt(attempt), .. }
            | Event::Ended { attempt, .. }
            | Event::Checked { attempt, .. }
            | Event::Reviewed { attempt: Some(attempt), .. }
            | Event::Valued { attempt, .. } => self.refresh(*attempt, tree),
            Event::Charged { actor: actor @ Actor::Attempt(_), usage } => {
                self.rows.entry(actor.clone()).or_default().usage += *usage;
            }
            // Nothing says that a helper is done. One that goes on says at once what it is doing.
            Event::Stepped { actor, .. } | Event::Charged { actor, .. } => drop(self.rows.remove(actor)),
            _ => {}
        }
    }

    fn refresh(&mut self, index: usize, tree: &Tree) {
        let Some(attempt) = tree.attempts.get(index) else { return };
        let row = Row {
            origin: words::origin(attempt),
            model: attempt.start.author(),
            steps: attempt.steps.len(),
            size: attempt.patch().map(|patch| Size::of(&patch).line()).unwrap_or_default(),
            usage: attempt.usage,
            action: None,
            result: words::result(attempt),
        };
        self.rows.insert(Actor::Attempt(index), row);
    }

    pub fn paint(&self, screen: Screen) -> Vec<Line> {
        // Those at work come first when room is short, and then the latest.
        let room = screen.rows.saturating_sub(4).max(1);
        let mut shown: Vec<_> = self.rows.iter().rev().collect();
        shown.sort_by_key(|(_, row)| row.action.is_none() && row.result.is_some());
        shown.truncate(room);
        shown.sort_by_key(|(actor, _)| *actor);
        let hidden = self.rows.len() - shown.len();
        let mut lines =
            table(shown.iter().map(|(actor, row)| self.cells(actor, row, screen.columns >= WIDE)).collect());
        lines.extend((hidden > 0).then(|| Line::of(DIM, format!("  and {hidden} more"))));
        lines.push(self.totals());
        lines.iter().map(|line| line.cut(screen.columns.saturating_sub(1))).collect()
    }

    fn cells(&self, actor: &Actor, row: &Row, is_wide: bool) -> Vec<Line> {
        let (mark, state) = match (&row.action, &row.result) {
            (Some((action, since)), _) => {
                let time = (since.elapsed().as_secs() >= SLOW).then(|| words::duration(since.elapsed()) + " ");
                (self.spinner(), Line::of(DIM, time.unwrap_or_default()).and(PLAIN, action))
            }
            (None, Some((style, result))) => (Line::of(*style, mark(*style)), Line::of(*style, result)),
            (None, None) => (self.spinner(), Line::of(DIM, "waiting")),
        };
        let (name, origin) = match actor {
            Actor::Attempt(_) => (actor.to_string(), row.origin.clone()),
            Actor::Helper { .. } => (actor.role().to_string(), String::new()),
        };
        let step = format!("step {:<2}", row.steps + usize::from(row.result.is_none()));
        let mut cells = vec![mark.and(PLAIN, " ").and(BOLD, name), Line::of(DIM, origin), Line::plain(step)];
        if is_wide {
            let spent = (row.usage != Usage::default()).then(|| words::spent(&row.usage));
            cells.extend([Line::of(DIM, &row.model).cut(40), Line::plain(spent.unwrap_or_default())]);
        }
        cells.extend([row.size.clone().padded(5), state]);
        cells
    }

    fn totals(&self) -> Line {
        let mut line = Line::plain(format!("  {}", words::duration(self.started.elapsed())));
        let (divider, spent) = (|| Line::of(DIM, " · "), self.usage.cost_usd.unwrap_or_default());
        if let Some(budget) = self.budget {
            let filled = ((spent / budget * GAUGE_WIDTH as f64).round() as usize).min(GAUGE_WIDTH);
            line = line.then(divider()).and(if spent > 0.8 * budget { DOUBT } else { GOOD }, "━".repeat(filled));
            line = line.and(DIM, "─".repeat(GAUGE_WIDTH - filled));
            line = line.and(PLAIN, format!(" {} of {}", words::cost(Some(spent)), words::cost(Some(budget))));
        } else if spent > 0.0 {
            line = line.then(divider()).and(PLAIN, words::cost(Some(spent)));
        }
        let tokens = Some(total_tokens(&self.usage)).filter(|count| *count > 0);
        let tokens = tokens.map(|count| Line::plain(format!("{} tokens", words::tokens(count))));
        let phase =
            self.phase.as_ref().map(|phase| self.spinner().and(PLAIN, format!(" {}", text::headline(phase, 200))));
        tokens.into_iter().chain(phase).fold(line, |line, part| line.then(divider()).then(part))
    }

    fn spinner(&self) -> Line {
        Line::of(ACCENT, SPINNER[(self.started.elapsed().as_millis() / 100) as usize % SPINNER.len()])
    }
}

/// Says without colour what the colour says.
fn mark(style: Style) -> char {
    [(GOOD, '✓'), (BAD, '✗'), (DOUBT, '!')]
        .into_iter()
        .find(|(known, _)| *known == style)
        .map_or('·', |(_, mark)| mark)
}
