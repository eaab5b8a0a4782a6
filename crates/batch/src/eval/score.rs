//! A selector's resolve rate between those of a random and a perfect pick.

use serde::Serialize;

const RESAMPLES: usize = 2000;

/// Whether each of a task's patches resolves it.
pub struct Labels(pub Vec<bool>);

/// The chance that a task is resolved by the choice, by a random pick, and by a perfect one.
#[derive(Clone, Copy, Default)]
pub struct TaskResult {
    pub chosen: f64,
    pub random: f64,
    pub perfect: f64,
}

impl Labels {
    /// The chance that this many different patches, drawn at random, include a right one.
    pub fn chance_within(&self, draws: usize) -> f64 {
        let (all, wrong) = (self.0.len(), self.0.iter().filter(|resolved| !**resolved).count());
        let all_wrong = (0..draws.min(all)).map(|drawn| wrong.saturating_sub(drawn) as f64 / (all - drawn) as f64);
        1.0 - all_wrong.product::<f64>()
    }

    pub fn are_mixed(&self) -> bool {
        self.0.contains(&true) && self.0.contains(&false)
    }

    pub fn judge(&self, winner: Option<usize>) -> TaskResult {
        let right = self.0.iter().filter(|resolved| **resolved).count();
        TaskResult {
            chosen: winner.is_some_and(|winner| self.0[winner]).into(),
            random: right as f64 / self.0.len().max(1) as f64,
            perfect: (right > 0).into(),
        }
    }
}

/// Shares of the tasks that are resolved, from 0 to 1.
#[derive(Serialize)]
pub struct Score {
    /// How many tasks the shares are of.
    pub tasks: usize,
    /// By the selector's choice.
    pub resolved: f64,
    /// By a random pick.
    pub random: f64,
    /// By a pick that knows the labels.
    pub perfect: f64,
    /// The share of the way from random to perfect; null if they are the same.
    pub gap_closed: Option<f64>,
    /// Its 95% interval, from resampling the tasks; null if that gives one figure alone.
    pub gap_closed_interval: Option<[f64; 2]>,
}

impl Score {
    pub(crate) fn of(results: &[TaskResult]) -> Score {
        let (tasks, total) = (results.len(), sum(results.iter().copied()));
        Score {
            tasks,
            resolved: total.chosen / tasks as f64,
            random: total.random / tasks as f64,
            perfect: total.perfect / tasks as f64,
            gap_closed: gap_closed(total),
            gap_closed_interval: interval(results, |drawn| gap_closed(sum(drawn.iter().copied()))),
        }
    }
}

/// The 95% interval of a figure, from resampling the tasks.
///
/// There is none if the resamples agree, as they must with one task. That shows too few tasks, and not certainty.
pub fn interval<T: Copy>(tasks: &[T], figure: impl Fn(&[T]) -> Option<f64>) -> Option<[f64; 2]> {
    let mut random = fastrand::Rng::with_seed(0);
    let resample = |_| figure(&Vec::from_iter(tasks.iter().map(|_| tasks[random.usize(..tasks.len())])));
    let mut figures: Vec<_> = (0..RESAMPLES).filter_map(resample).collect();
    figures.sort_by(f64::total_cmp);
    let tail = figures.len() / 40;
    let (low, high) = (*figures.get(tail)?, figures[figures.len() - 1 - tail]);
    (high - low > 1e-9).then_some([low, high])
}

fn sum(results: impl Iterator<Item = TaskResult>) -> TaskResult {
    results.fold(TaskResult::default(), |total, result| TaskResult {
        chosen: total.chosen + result.chosen,
        random: total.random + result.random,
        perfect: total.perfect + result.perfect,
    })
}

fn gap_closed(TaskResult { chosen, random, perfect }: TaskResult) -> Option<f64> {
    (perfect > random).then(|| (chosen - random) / (perfect - random))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_that_all_came_out_alike_give_no_interval() {
        let score = Score::of(&[Labels(vec![true, false, false]).judge(Some(1)); 2]);
        assert!(score.gap_closed.is_some() && score.gap_closed_interval.is_none());
    }

    #[test]
    fn the_interval_has_the_width_that_theory_gives() {
        let labels = Labels(vec![true, false]);
        let results: Vec<_> = (0..400).map(|task| labels.judge(Some(usize::from(task % 4 == 0)))).collect();
        let score = Score::of(&results);
        assert_eq!((score.resolved, score.random, score.perfect, score.gap_closed), (0.75, 0.5, 1.0, Some(0.5)));
        let [low, high] = score.gap_closed_interval.unwrap();
        let margin = 1.96 * 2.0 * (0.75 * 0.25 / 400.0_f64).sqrt();
        assert!((0.5 - margin - low).abs() < 0.012 && (0.5 + margin - high).abs() < 0.012, "{low} to {high}");
    }
}
