//! A batch's progress: a line for each task that ends, and on a terminal a live table of those that run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use offshoot_batch::{Directory, Instance, Record, Results, Summary};
use offshoot_engine::Observer;
use offshoot_history::{Event, text};
use offshoot_model::Usage;
use parking_lot::Mutex;

use super::line::{self, BAD, BOLD, DIM, DOUBT, GOOD, Line, PLAIN};
use super::terminal::{self, Screen};
use super::words;

/// The totals, the headings, the count of rows left out, and the cursor's own line.
const OTHER_LINES: usize = 4;

pub struct Table(Arc<Mutex<Progress>>);

#[derive(Default)]
struct Progress {
    total: usize,
    finished: usize,
    failed: usize,
    of_ended: Usage,
    running: BTreeMap<String, Row>,
}

struct Row {
    started: Instant,
    attempts: usize,
    steps: usize,
    usage: Usage,
    action: String,
}

impl Table {
    pub fn new(instances: &[Instance], results: &Results) -> Table {
        let finished: Vec<_> = results.finished(instances).collect();
        let (total, of_ended) = (instances.len(), finished.iter().map(|record| record.usage).sum());
        if !finished.is_empty() {
            terminal::say(&format!("Already finished: {} of {}.", finished.len(), text::count(total, "task")));
        }
        let progress = Progress { total, finished: finished.len(), of_ended, ..Progress::default() };
        let progress = Arc::new(Mutex::new(progress));
        if terminal::can_be_live() {
            let progress = Arc::clone(&progress);
            terminal::start_live(Box::new(move |screen| progress.lock().paint(screen)));
        }
        Table(progress)
    }
}

impl offshoot_batch::Progress for Table {
    fn started(&self, instance: &Instance) -> Observer {
        let (progress, id) = (Arc::clone(&self.0), instance.instance_id.clone());
        let row =
            Row { started: Instant::now(), attempts: 0, steps: 0, usage: Usage::default(), action: String::new() };
        progress.lock().running.insert(id.clone(), row);
        Box::new(move |_, event, tree| {
            let mut progress = progress.lock();
            let Some(row) = progress.running.get_mut(&id) else { return };
            (row.attempts, row.usage) = (tree.attempts.len(), tree.usage());
            match event {
                Event::Stepped { .. } => row.steps += 1,
                Event::Doing { action, .. } | Event::Noticed(action) => row.action = text::headline(action, 100),
                _ => {}
            }
        })
    }

    fn ended(&self, record: &Record) {
        let patch = format!("a patch, from {}", text::count(record.attempts, "attempt"));
        let (style, result) = match (&record.failure, record.why_empty(), &record.fails_check) {
            (Some(failure), ..) => (BAD, format!("failed: {}", failure.message)),
            (None, Some(reason), _) => (DOUBT, format!("no patch: {reason}")),
            (None, None, Some(failure)) => (BAD, format!("{patch}, but it {failure}")),
            (None, None, None) => (GOOD, patch),
        };
        let mut progress = self.0.lock();
        progress.running.remove(&record.instance_id);
        progress.finished += usize::from(record.finished);
        progress.failed += usize::from(!record.finished);
        progress.of_ended += record.usage;
        let place = format!("[{}/{}]", progress.finished + progress.failed, progress.total);
        drop(progress);
        let mut lines = result.lines().map(|line| Line::of(style, line));
        let heading =
            Line::of(DIM, place).and(PLAIN, format!(" {} ({}): ", record.instance_id, words::spent(&record.usage)));
        let first = heading.then(lines.next().unwrap_or_default());
        terminal::say_lines(&[first].into_iter().chain(lines).collect::<Vec<_>>());
    }

    fn say(&self, message: &str) {
        terminal::say(message);
    }

    fn warn(&self, message: &str) {
        terminal::warn(message);
    }
}

/// Says what the batch came to, and where its predictions are.
pub fn print_summary(summary: &Summary, directory: &Directory) {
    let Summary { finished, with_patch, grading_id, .. } = summary;
    let (tasks, cost) = (text::count(summary.tasks, "task"), words::cost(summary.usage.cost_usd));
    let mut lines = vec![format!("\n{finished} of {tasks} finished, {with_patch} with a patch. Cost: {cost}.")];
    lines.extend(summary.empty.iter().map(|(why, ids)| format!("  {} empty: {why}", ids.len())));
    let others = [
        (summary.fails_check.len(), "with a patch that fails a check or its review"),
        (summary.not_run.len(), "not run to the end"),
        (summary.malformed.len(), "malformed, and skipped"),
    ];
    lines.extend(others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("  {count} {what}")));
    if summary.finished < summary.tasks {
        lines.push("Running the same command again takes up the unfinished tasks where they stopped.".into());
    }
    lines.push(format!("Predictions: {} (grade with --run_id {grading_id})", directory.predictions().display()));
    terminal::say(&lines.join("\n"));
}

impl Drop for Table {
    fn drop(&mut self) {
        terminal::clear_live();
    }
}

impl Progress {
    fn paint(&self, screen: Screen) -> Vec<Line> {
        let Progress { total, finished, failed, .. } = self;
        let usage: Usage = self.running.values().map(|row| row.usage).chain([self.of_ended]).sum();
        let mut lines =
            vec![Line::of(BOLD, format!("{finished} of {total} finished, {failed} failed, {}", words::spent(&usage)))];
        // A table that scrolls cannot be painted over.
        let shown = self.running.len().min(screen.rows.saturating_sub(OTHER_LINES));
        if shown > 0 {
            let headings = ["task", "attempts", "steps", "spent", "time", "doing"].map(|name| Line::of(DIM, name));
            let rows = self.running.iter().take(shown).map(|(id, row)| row.cells(id));
            lines.extend(line::table([headings.to_vec()].into_iter().chain(rows).collect()));
        }
        if shown < self.running.len() {
            lines.push(Line::of(DIM, format!("and {} more", self.running.len() - shown)));
        }
        lines.iter().map(|line| line.cut(screen.columns)).collect()
    }
}

impl Row {
    fn cells(&self, id: &str) -> Vec<Line> {
        let (spent, time) = (words::spent(&self.usage), words::duration(self.started.elapsed()));
        let (attempts, steps) = (self.attempts.to_string(), self.steps.to_string());
        [text::headline(id, 40), attempts, steps, spent, time, self.action.clone()].map(Line::plain).to_vec()
    }
}
