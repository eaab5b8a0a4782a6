//! Resolve rate against cost for each strategy, over labelled pools and recorded token counts.

mod plot;
mod recording;
mod simulation;

use anyhow::{Result, ensure};
use offshoot_history::Settings;
pub use plot::svg;
use rayon::prelude::*;
pub(super) use recording::Recording;
use serde::Serialize;
pub(super) use simulation::{Search, Simulation};

use super::choices::Experiment;
use super::score::Labels;
use crate::pools::Task;

const SIZES: [usize; 5] = [1, 2, 3, 5, 10];
const CONTENDERS: [(&str, &[&str]); 3] =
    [("sample", &["vote", "evidence"]), ("replay", &["vote"]), ("auto", &["evidence"])];

/// How one strategy and selector did at one `-n`.
#[derive(Clone, Serialize)]
pub struct Point {
    /// The strategy's name.
    pub strategy: &'static str,
    /// The selector's name.
    pub selector: &'static str,
    /// The value of `-n`.
    pub allowed: usize,
    /// The mean number that was made.
    pub attempts: f64,
    /// The share of tasks that were resolved.
    pub resolved: f64,
    /// As a share of what `sample` is billed at the largest `-n`.
    pub cost: f64,
}

impl Experiment<'_> {
    /// No points unless recorded runs were given.
    pub(super) fn score_strategies(&self, tasks: &[Task], labels: &[Labels]) -> Result<Vec<Point>> {
        let Some(path) = self.recordings else { return Ok(Vec::new()) };
        let recordings = recording::read(path)?;
        let labelled = tasks.iter().zip(labels);
        let recorded: Vec<_> =
            labelled.filter_map(|(task, labels)| Some((task, labels, recordings.get(&task.instance_id)?))).collect();
        ensure!(!recorded.is_empty(), "{} has a run of none of the pools' tasks. Check its ids", path.display());
        let of_task = |&(task, labels, recording): &(&Task, &Labels, _)| {
            self.points(&Simulation::new(self.candidates(task)?, recording), task, labels)
        };
        let points = mean(&recorded.par_iter().map(of_task).collect::<Result<Vec<_>>>()?);
        let baseline =
            points.iter().filter(|it| it.strategy == "sample").map(|it| it.cost).fold(f64::MIN_POSITIVE, f64::max);
        Ok(points.into_iter().map(|point| Point { cost: point.cost / baseline, ..point }).collect())
    }

    /// One task's points, as means over the orders. Every strategy meets the same orders.
    fn points(&self, simulation: &Simulation, task: &Task, labels: &Labels) -> Result<Vec<Point>> {
        let of_order = |order: u64| {
            let seed = seed_of(order, task);
            let mut points = Vec::new();
            for ((strategy, selectors), allowed) in CONTENDERS.into_iter().flat_map(|it| SIZES.map(|size| (it, size))) {
                let settings = Settings { strategy: strategy.into(), attempts: allowed, seed, ..Settings::default() };
                let Search { drawn, cost } = simulation.search(settings, &[])?;
                for &selector in selectors {
                    let resolved = simulation.pool.choose(selector, &drawn).is_some_and(|it| labels.0[it]).into();
                    points.push(Point { strategy, selector, allowed, attempts: drawn.len() as f64, resolved, cost });
                }
            }
            points.sort_by_key(|point| (point.strategy, point.selector == "evidence"));
            Ok(points)
        };
        Ok(mean(&(0..self.orders).map(of_order).collect::<Result<Vec<_>>>()?))
    }
}

/// The seed of a task's simulated run number `order`.
pub(super) fn seed_of(order: u64, task: &Task) -> u64 {
    offshoot_engine::hash::generator(order, &task.instance_id).u64(..)
}

/// The mean of each point over lists that hold the same points in the same order.
fn mean(lists: &[Vec<Point>]) -> Vec<Point> {
    let of = |index: usize, figure: fn(&Point) -> f64| {
        lists.iter().map(|points| figure(&points[index])).sum::<f64>() / lists.len() as f64
    };
    let averaged = |(index, point): (usize, &Point)| Point {
        attempts: of(index, |point| point.attempts),
        resolved: of(index, |point| point.resolved),
        cost: of(index, |point| point.cost),
        ..*point
    };
    lists[0].iter().enumerate().map(averaged).collect()
}
