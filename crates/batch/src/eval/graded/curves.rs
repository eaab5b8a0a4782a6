//! Takes graded tasks and selectors' picks, and gives resolve rate and cost at each size of the search.

use offshoot_engine::outcome::total_tokens;
use offshoot_model::Usage;
use serde::Serialize;

use super::selectors::Picks;
use super::tasks::{GradedBatch, GradedTask};
use crate::eval::score::TaskResult;

/// How many points a curve against iterations has.
const ITERATION_POINTS: usize = 10;

/// What one task costs, as a mean.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Cost {
    /// Null if some tokens have no price.
    pub usd: Option<f64>,
    /// Prompt and output together.
    pub tokens: f64,
}

impl Cost {
    pub(super) fn mean(usages: impl IntoIterator<Item = Usage>) -> Cost {
        let (total, count) = usages.into_iter().fold((Usage::default(), 0.0), |(sum, n), it| (sum + it, n + 1.0));
        let (tokens, count) = (total_tokens(&total), f64::max(count, 1.0));
        Cost {
            usd: total.cost_usd.or((tokens == 0).then_some(0.0)).map(|usd| usd / count),
            tokens: tokens as f64 / count,
        }
    }
}

/// How the tasks stood after some number of attempts or iterations.
#[derive(Serialize)]
pub struct Row {
    /// That number.
    pub size: usize,
    /// Of the search, without selection.
    pub cost: Cost,
    /// The share of tasks that a random pick among the candidates so far resolves.
    pub random: f64,
    /// The share with a right candidate so far.
    pub perfect: f64,
    /// The chance of one among `size` drawn from all the candidates. Null unless they are independent samples.
    pub pass_at_k: Option<f64>,
    /// In the order in which they were named.
    pub selectors: Vec<SelectorPoint>,
}

/// How one selector did in a [`Row`].
#[derive(Serialize)]
pub struct SelectorPoint {
    /// Its name.
    pub selector: String,
    /// The tasks that it chose for before the budget ran out.
    pub judged: usize,
    /// The share of tasks that its choice resolves. Null unless it judged all.
    pub resolved: Option<f64>,
    /// Of choosing, in the tasks that it judged.
    pub cost: Cost,
}

/// A place on a curve.
#[derive(Clone, Copy)]
pub enum Size {
    Attempts(usize),
    Iterations(usize),
}

impl Size {
    /// Each of `chosen`, or else every number of attempts.
    pub fn by_attempts(tasks: &[GradedTask], chosen: &[usize]) -> Vec<Size> {
        let most = tasks.iter().map(|task| task.last_stage().attempts).fold(1, usize::max);
        let is_chosen = |size: &usize| chosen.is_empty() || chosen.iter().any(|it| *size == most.min(*it));
        (1..=most).filter(is_chosen).map(Size::Attempts).collect()
    }

    /// Evenly spaced up to the longest search. There are none without tree search.
    pub fn by_iterations(tasks: &[GradedTask]) -> Vec<Size> {
        let most = tasks.iter().map(|task| task.last_stage().iterations).fold(0, usize::max);
        let step = most.div_ceil(ITERATION_POINTS).max(1);
        (1..=most.div_ceil(step)).map(|point| Size::Iterations(most.min(point * step))).collect()
    }

    pub fn stage_of(self, task: &GradedTask) -> Option<usize> {
        match self {
            Size::Attempts(attempts) => Some(task.stage_with_attempts(attempts)),
            Size::Iterations(iterations) => task.stage_within_iterations(iterations),
        }
    }

    fn usage_of(self, task: &GradedTask) -> Usage {
        match self {
            Size::Iterations(iterations) if iterations < task.last_stage().iterations => {
                task.usage_by_iteration[iterations]
            }
            Size::Iterations(_) => task.last_stage().usage,
            Size::Attempts(attempts) => task.stages[task.stage_with_attempts(attempts)].usage,
        }
    }

    /// What a selector's pick came to here, and cost, unless the budget did not cover it.
    pub fn result_of(self, task: &GradedTask, picks: &Picks) -> Option<(TaskResult, Usage)> {
        let Some(stage) = self.stage_of(task) else { return Some(Default::default()) };
        picks.get(&stage).map(|pick| (task.stages[stage].labels.judge(pick.winner), pick.usage))
    }

    /// `picks` has an entry for each task, and in that one for each of the `selectors`.
    pub fn row(self, batch: &GradedBatch, selectors: &[&str], picks: &[Vec<Picks>]) -> Row {
        let tasks = &batch.tasks;
        let mean = |figure: &dyn Fn(&GradedTask) -> f64| tasks.iter().map(figure).sum::<f64>() / tasks.len() as f64;
        let unchosen =
            |task: &GradedTask| self.stage_of(task).map(|it| task.stages[it].labels.judge(None)).unwrap_or_default();
        let point = |(index, selector): (usize, &&str)| {
            let results: Vec<_> =
                tasks.iter().zip(picks).filter_map(|(task, it)| self.result_of(task, &it[index])).collect();
            let resolved = results.iter().map(|(result, _)| result.chosen).sum::<f64>() / tasks.len() as f64;
            SelectorPoint {
                selector: selector.to_string(),
                judged: results.len(),
                resolved: (results.len() == tasks.len()).then_some(resolved),
                cost: Cost::mean(results.into_iter().map(|(_, usage)| usage)),
            }
        };
        let (Size::Attempts(size) | Size::Iterations(size)) = self;
        // Under the other strategies an attempt builds on earlier ones, so a later one cannot stand in for the first.
        let are_independent = batch.settings.strategy == "sample";
        Row {
            size,
            cost: Cost::mean(tasks.iter().map(|task| self.usage_of(task))),
            random: mean(&|task| unchosen(task).random),
            perfect: mean(&|task| unchosen(task).perfect),
            pass_at_k: are_independent.then(|| mean(&|task| task.last_stage().labels.chance_within(size))),
            selectors: selectors.iter().enumerate().map(point).collect(),
        }
    }
}
