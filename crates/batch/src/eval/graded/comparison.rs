//! Takes two graded batches, and compares the patches that each chose, on the tasks that both finished.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use offshoot_engine::outcome::total_tokens;
use serde::Serialize;

use super::curves::Cost;
use super::tasks::{GradedBatch, GradedTask};
use crate::eval::score::interval;

/// How a batch did by its own choices.
#[derive(Serialize)]
pub struct AsRun {
    /// Its directory's name.
    pub batch: String,
    /// Its `--strategy`.
    pub strategy: String,
    /// Its `--selector`.
    pub selector: String,
    /// Its `-n`.
    pub allowed: usize,
    /// The mean number of attempts that were finished.
    pub attempts: f64,
    /// The share of tasks that were resolved.
    pub resolved: f64,
    /// Of everything billed.
    pub cost: Cost,
}

impl AsRun {
    pub(super) fn of(batch: &GradedBatch, tasks: &[&GradedTask]) -> AsRun {
        let mean = |figure: fn(&GradedTask) -> usize| {
            tasks.iter().map(|task| figure(task)).sum::<usize>() as f64 / tasks.len() as f64
        };
        AsRun {
            batch: batch.name(),
            strategy: batch.settings.strategy.clone(),
            selector: batch.settings.selector.clone(),
            allowed: batch.settings.attempts,
            attempts: mean(|task| task.last_stage().attempts),
            resolved: mean(|task| task.is_resolved.into()),
            cost: Cost::mean(tasks.iter().map(|task| task.record.usage)),
        }
    }
}

/// Two batches on the same tasks. Each difference is this batch's figure less the other's.
#[derive(Serialize)]
pub struct Comparison {
    /// How many tasks both finished.
    pub tasks: usize,
    /// This batch on those.
    pub this: AsRun,
    /// The other batch on those.
    pub other: AsRun,
    /// In the share of tasks resolved.
    pub difference: f64,
    /// Its paired 95% interval.
    pub difference_interval: [f64; 2],
    /// In cost, as a share of the other's: in dollars, or in tokens if either has no price. Null if that is nothing.
    pub cost_change: Option<f64>,
    /// Its 95% interval, from resampling the pairs. Null if they all changed alike.
    pub cost_change_interval: Option<[f64; 2]>,
    /// The ids that this batch resolves and the other does not.
    pub only_this: Vec<String>,
    /// The reverse.
    pub only_other: Vec<String>,
}

impl Comparison {
    pub(super) fn of(this: &GradedBatch, other: &GradedBatch) -> Result<Comparison> {
        let problem = |task: &GradedTask| (task.record.instance_id.clone(), task.record.task_digest.clone());
        let others: HashMap<_, _> = other.tasks.iter().map(|task| (problem(task), task)).collect();
        let with_all_attempts = this.tasks.iter().filter(|task| !task.is_outgrown);
        let pairs: Vec<_> = with_all_attempts.filter_map(|task| Some((task, *others.get(&problem(task))?))).collect();
        ensure!(
            !pairs.is_empty(),
            "{} and {} have no finished task in common. Check --against",
            this.name(),
            other.name()
        );
        let ids_where = |results: (bool, bool)| -> Vec<String> {
            let differing = pairs.iter().filter(|(ours, theirs)| (ours.is_resolved, theirs.is_resolved) == results);
            differing.map(|(task, _)| task.record.instance_id.clone()).collect()
        };
        let (only_this, only_other) = (ids_where((true, false)), ids_where((false, true)));
        let (ours, theirs): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let (this, other) = (AsRun::of(this, &ours), AsRun::of(other, &theirs));
        let is_priced = this.cost.usd.is_some() && other.cost.usd.is_some_and(|usd| usd > 0.0);
        let cost =
            |task: &GradedTask| if is_priced { task.record.cost() } else { total_tokens(&task.record.usage) as f64 };
        let costs: Vec<_> = pairs.iter().map(|(ours, theirs)| (cost(ours), cost(theirs))).collect();
        Ok(Comparison {
            tasks: pairs.len(),
            difference: (only_this.len() as f64 - only_other.len() as f64) / pairs.len() as f64,
            difference_interval: paired_interval(only_this.len(), only_other.len(), pairs.len()),
            cost_change: change(&costs),
            cost_change_interval: interval(&costs, change),
            this,
            other,
            only_this,
            only_other,
        })
    }
}

fn change(costs: &[(f64, f64)]) -> Option<f64> {
    let (ours, theirs) = costs.iter().fold((0.0, 0.0), |sum, pair| (sum.0 + pair.0, sum.1 + pair.1));
    (theirs > 0.0).then(|| ours / theirs - 1.0)
}

/// Bonett and Price's adjusted interval for paired shares. Resampling would claim certainty where no task differs.
fn paired_interval(wins: usize, losses: usize, tasks: usize) -> [f64; 2] {
    let adjusted = tasks as f64 + 2.0;
    let (win, loss) = ((wins as f64 + 1.0) / adjusted, (losses as f64 + 1.0) / adjusted);
    let margin = 1.96 * ((win + loss - (win - loss).powi(2)) / adjusted).sqrt();
    [(win - loss - margin).max(-1.0), (win - loss + margin).min(1.0)]
}

#[cfg(test)]
mod tests {
    use super::paired_interval;

    #[test]
    fn the_paired_interval_covers_the_true_difference_19_times_in_20() {
        let random = &mut fastrand::Rng::with_seed(1);
        for (tasks, win, loss) in [(10, 0.1, 0.0), (50, 0.2, 0.1), (500, 0.05, 0.03)] {
            let covers = |_: &usize| {
                let draws: Vec<_> = (0..tasks).map(|_| random.f64()).collect();
                let wins = draws.iter().filter(|draw| **draw < win).count();
                let losses = draws.iter().filter(|draw| **draw >= 1.0 - loss).count();
                let [low, high] = paired_interval(wins, losses, tasks);
                (low..=high).contains(&(win - loss))
            };
            let covered = (0..1000).filter(covers).count();
            assert!(covered >= 930 && (tasks == 10 || covered <= 975), "{covered} of 1000 with {tasks} tasks");
        }
    }
}
