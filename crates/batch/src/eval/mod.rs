//! Takes pools of labelled patches or a graded batch, and gives the scores of selectors and strategies.

mod choices;
mod clones;
mod graded;
mod plot;
mod reviews;
mod score;
mod strategies;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use choices::{Choice, Experiment, RealRuns};
pub use graded::{
    AsRun, BatchExperiment, BatchReport, Comparison, Cost, Row, Saving, SelectorPoint, SelectorScore, Selectors,
    TaskRow,
};
pub use reviews::{AutoReport, AutoResult, AutoScore};
use score::Labels;
pub use score::Score;
use serde::Serialize;
pub use strategies::{Point, svg};

use crate::pools::{self, Pool, Task};

/// The scores of an experiment.
#[derive(Serialize)]
pub struct Report {
    /// How many tasks were scored.
    pub tasks: usize,
    /// In the order that they were run.
    pub selectors: Vec<SelectorReport>,
    /// Empty without recorded runs.
    pub strategies: Vec<Point>,
    /// Null unless patches were reviewed.
    pub auto: Option<AutoReport>,
}

/// How one selector did.
#[derive(Serialize)]
pub struct SelectorReport {
    /// Its name.
    pub selector: String,
    /// The tasks that it was to be run on. In the others, every choice scores the same or needs no run.
    pub asked: usize,
    /// How many of those it judged. If that is not all, the evidence chose in the rest, and the score is a mixture.
    pub judged: usize,
    /// Over all tasks.
    #[serde(flatten)]
    pub score: Score,
    /// By `owner/name`.
    pub by_repository: BTreeMap<String, Score>,
    /// One for each task.
    pub choices: Vec<Choice>,
}

impl Experiment<'_> {
    /// Has each selector choose for the tasks of `pools` whose id contains `only`, and scores the choices.
    pub fn run(&self, pools: &Path, only: &str) -> Result<Report> {
        let (tasks, labels) = labelled(pools, only)?;
        let mut results = self.without_tests(&tasks)?;
        let (runs, mut auto) = (&self.real_runs, None);
        // Where all patches have one label every choice scores the same, so nothing is spent there.
        let is_worth_it: Vec<_> = labels.iter().map(Labels::are_mixed).collect();
        for &selector in &runs.selectors {
            let spent = results.iter().flat_map(|(_, choices)| choices).filter_map(|choice| choice.cost_usd).sum();
            if runs.only_reads(selector) {
                let (choices, report) = self.by_review(runs, spent, &tasks, &labels)?;
                results.push((selector.into(), choices));
                auto = Some(report);
            } else {
                results.push(self.in_checkouts(selector, spent, &tasks, &is_worth_it)?);
            }
        }
        let selectors = results.into_iter().map(|(name, choices)| SelectorReport::of(name, choices, &tasks, &labels));
        let strategies = self.score_strategies(&tasks, &labels)?;
        Ok(Report { tasks: tasks.len(), selectors: selectors.collect(), strategies, auto })
    }
}

/// The tasks whose id contains `only`, and apart from them their labels.
fn labelled(path: &Path, only: &str) -> Result<(Vec<Task>, Vec<Labels>)> {
    let split = |Pool { task, resolved }: Pool| {
        let id = &task.instance_id;
        let resolved = resolved.with_context(|| format!("{id} lacks a label. Give each patch a `resolved`"))?;
        Ok((task, Labels(resolved)))
    };
    let pools = pools::read(path)?.into_iter().filter(|pool| pool.task.instance_id.contains(only));
    let (tasks, labels): (Vec<_>, Vec<_>) = pools.map(split).collect::<Result<_>>()?;
    ensure!(!tasks.is_empty(), "no task's id contains `{only}`. Change --only");
    Ok((tasks, labels))
}

impl SelectorReport {
    fn of(selector: String, choices: Vec<Choice>, tasks: &[Task], labels: &[Labels]) -> SelectorReport {
        let results: Vec<_> = labels.iter().zip(&choices).map(|(labels, choice)| labels.judge(choice.winner)).collect();
        let mut by_repository: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (task, result) in tasks.iter().zip(&results) {
            by_repository.entry(task.repo.clone()).or_default().push(*result);
        }
        let by_repository = by_repository.into_iter().map(|(repo, results)| (repo, Score::of(&results))).collect();
        let asked = choices.iter().filter(|choice| choice.judged.is_some()).count();
        let judged = choices.iter().filter(|choice| choice.judged == Some(true)).count();
        SelectorReport { selector, asked, judged, score: Score::of(&results), by_repository, choices }
    }
}
