//! Takes a batch and the harness's reports on it, and gives the papers' figures. No attempt is made.

mod comparison;
mod curves;
mod plots;
mod selectors;
mod tasks;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
pub use comparison::{AsRun, Comparison};
use curves::Size;
pub use curves::{Cost, Row, SelectorPoint};
use offshoot_history::{Role, Settings, text};
use offshoot_model::Usage;
use selectors::Picks;
pub use selectors::Selectors;
use serde::Serialize;
use tasks::{GradedBatch, GradedTask};

use super::score::Score;
use crate::directory::Directory;

/// What to work out from a batch.
pub struct BatchExperiment<'a> {
    /// Only the tasks whose id contains this.
    pub only: &'a str,
    /// The harness's reports, or directories of them. Their grades are kept with the batch.
    pub reports: &'a [PathBuf],
    /// The numbers of attempts to score. With none, all are.
    pub sizes: &'a [usize],
    /// The selectors to score.
    pub selectors: Selectors<'a>,
    /// A batch to compare with.
    pub against: Option<Directory>,
}

/// The figures of a graded batch.
#[derive(Serialize)]
pub struct BatchReport {
    /// What its tasks were run with.
    pub settings: Settings,
    /// How many finished tasks the figures are of.
    pub tasks: usize,
    /// How many others were begun, and are left out.
    pub unfinished: usize,
    /// How many have not had all of a raised `-n`. Each is left out unless it has had every size that was named.
    pub outgrown: usize,
    /// How many were stopped by their budget. At larger sizes they count with the attempts that they made.
    pub cut_by_budget: usize,
    /// The candidates that have no grade. Unless there are none, only the batch's own choices are scored.
    pub ungraded: usize,
    /// The candidates that the harness failed on, which count as unresolved.
    pub harness_errors: usize,
    /// By its own choices.
    pub as_run: AsRun,
    /// Of the batch as it was run.
    pub cost_by_role: BTreeMap<Role, Cost>,
    /// Against making every allowed attempt from scratch.
    pub saving: Saving,
    /// At the largest number of attempts.
    pub selectors: Vec<SelectorScore>,
    /// After each task's first attempts.
    pub by_attempts: Vec<Row>,
    /// After each task's first steps of tree search. Empty for other strategies.
    pub by_iterations: Vec<Row>,
    /// In order of id.
    pub by_task: Vec<TaskRow>,
    /// Null unless another batch was named.
    pub against: Option<Comparison>,
}

/// The sum of the tasks' estimated savings, which is negative if the search took more than the baseline.
#[derive(Serialize)]
pub struct Saving {
    /// What the attempts would have taken from scratch.
    pub baseline_tokens: u64,
    /// How many fewer the search took.
    pub tokens: i64,
    /// The same in dollars; null if unpriced.
    pub cost_usd: Option<f64>,
}

/// How a selector did, between a random and a perfect pick.
#[derive(Serialize)]
pub struct SelectorScore {
    /// Its name.
    pub selector: String,
    /// Null unless it judged every task.
    pub score: Option<Score>,
}

/// What came of one task.
#[derive(Serialize)]
pub struct TaskRow {
    instance_id: String,
    /// By the batch's own choice.
    resolved: bool,
    usage: Usage,
    /// Whether each candidate resolves it; null if some have no grade.
    candidates: Option<Vec<bool>>,
    /// By selector, at the largest number of attempts.
    choices: BTreeMap<String, selectors::Pick>,
}

impl BatchExperiment<'_> {
    /// Scores the batch in `directory`.
    pub fn run(&self, directory: &Directory) -> Result<BatchReport> {
        let load = |directory, sizes| GradedBatch::load(directory, self.only, self.reports, sizes);
        let batch = load(directory, self.sizes)?;
        let other = self.against.as_ref().map(|other| load(other, &[])).transpose()?;
        let against = other.map(|other| Comparison::of(&batch, &other)).transpose()?;
        let (tasks, names) = (&batch.tasks[..], &self.selectors.names[..]);
        let ungraded = tasks.iter().map(|task| task.ungraded).sum();
        ensure!(
            ungraded == 0 || names.is_empty(),
            "selectors cannot be scored, because there is no grade for {}. {}",
            text::count(ungraded, "candidate"),
            tasks::advice(directory)
        );
        let (by_attempts, by_iterations) = match ungraded {
            0 => (Size::by_attempts(tasks, self.sizes), Size::by_iterations(tasks)),
            _ => Default::default(),
        };
        let wanted =
            |task: &GradedTask| by_attempts.iter().chain(&by_iterations).filter_map(|it| it.stage_of(task)).collect();
        let picks = self.selectors.choose(&batch, self.reports, wanted)?;
        let rows = |sizes: &[Size]| sizes.iter().map(|size| size.row(&batch, names, &picks)).collect();
        let largest = by_attempts.last().copied().unwrap_or(Size::Attempts(usize::MAX));
        let score = |(index, name): (usize, &&str)| {
            let results = tasks.iter().zip(&picks).map(|(task, picks)| Some(largest.result_of(task, &picks[index])?.0));
            SelectorScore {
                selector: name.to_string(),
                score: results.collect::<Option<Vec<_>>>().map(|it| Score::of(&it)),
            }
        };
        Ok(BatchReport {
            settings: batch.settings.clone(),
            tasks: tasks.len(),
            unfinished: batch.unfinished,
            outgrown: batch.outgrown,
            cut_by_budget: tasks.iter().filter(|task| task.is_cut_by_budget()).count(),
            ungraded,
            harness_errors: tasks.iter().map(|task| task.errors).sum(),
            as_run: AsRun::of(&batch, &Vec::from_iter(tasks)),
            cost_by_role: cost_by_role(tasks),
            saving: Saving::of(tasks),
            selectors: names.iter().enumerate().map(score).collect(),
            by_attempts: rows(&by_attempts),
            by_iterations: rows(&by_iterations),
            by_task: tasks.iter().zip(&picks).map(|(task, picks)| TaskRow::of(task, largest, names, picks)).collect(),
            against,
        })
    }
}

fn cost_by_role(tasks: &[GradedTask]) -> BTreeMap<Role, Cost> {
    let roles: std::collections::BTreeSet<Role> =
        tasks.iter().flat_map(|task| task.usage_by_role.keys()).copied().collect();
    let cost = |role| Cost::mean(tasks.iter().map(|task| task.usage_by_role.get(&role).copied().unwrap_or_default()));
    roles.into_iter().map(|role| (role, cost(role))).collect()
}

impl Saving {
    fn of(tasks: &[GradedTask]) -> Saving {
        let savings = || tasks.iter().map(|task| &task.savings);
        let with_calls = tasks.iter().filter(|task| task.record.usage != Usage::default());
        Saving {
            baseline_tokens: savings().map(|it| it.baseline_tokens).sum(),
            tokens: savings().map(|it| it.tokens).sum(),
            cost_usd: with_calls.map(|task| task.savings.cost_usd).sum(),
        }
    }
}

impl TaskRow {
    fn of(task: &GradedTask, size: Size, selectors: &[&str], picks: &[Picks]) -> TaskRow {
        let choice =
            |(name, picks): (&&str, &Picks)| Some((name.to_string(), picks.get(&size.stage_of(task)?)?.clone()));
        TaskRow {
            instance_id: task.record.instance_id.clone(),
            resolved: task.is_resolved,
            usage: task.record.usage,
            candidates: (task.ungraded == 0).then(|| task.last_stage().labels.0.clone()),
            choices: selectors.iter().zip(picks).filter_map(choice).collect(),
        }
    }
}
