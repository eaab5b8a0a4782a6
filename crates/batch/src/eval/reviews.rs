//! Takes pools and a reviewer, and scores the selector `review` and the strategy `auto`, with no tests.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use offshoot_engine::services::{DetachedServices, ReadingServices};
use offshoot_history::store::Store;
use offshoot_history::{Assessment, Review, Settings, Verdict};
use offshoot_model::Usage;
use offshoot_syntax::CodeGraph;
use serde::Serialize;

use super::choices::{Choice, Experiment, RealRuns};
use super::clones::Base;
use super::score::{Labels, Score, TaskResult};
use super::strategies::{Recording, Search, Simulation, seed_of};
use crate::pools::Task;

/// `auto` with a reviewer and without one, on the same random orders of each pool.
#[derive(Serialize)]
pub struct AutoReport {
    /// The most attempts that a run may make. `perfect` in each score picks among that many.
    pub allowed: usize,
    /// The tasks that had no clone, so that the reviewer saw only the text of their patches.
    pub tasks_from_text: usize,
    /// The tasks in which a patch has no review, because the answer was unreadable or the budget was spent.
    pub tasks_with_missing_reviews: usize,
    /// With the reviewer.
    pub by_review: AutoScore,
    /// Stopping when attempts agree.
    pub by_agreement: AutoScore,
}

/// How one way of stopping did.
#[derive(Serialize)]
pub struct AutoScore {
    /// Its resolve rate, between one attempt's and a perfect pick's.
    #[serde(flatten)]
    pub score: Score,
    /// The means over all tasks.
    pub mean: AutoResult,
    /// Each task's means over its orders, in the order of the file.
    pub by_task: Vec<AutoResult>,
}

/// Means over simulated runs.
#[derive(Clone, Copy, Default, Serialize)]
pub struct AutoResult {
    /// The share of runs whose winner is right.
    pub resolved: f64,
    /// The attempts that a run makes.
    pub attempts: f64,
    /// Its reviews and comparisons.
    pub calls: f64,
    /// What those cost, at the mean price of the task's calls. It is 0 if the model has no price.
    pub cost_usd: f64,
    /// The share of runs whose winner is right, and that say that they failed.
    pub right_and_failed: f64,
    /// The share whose winner is wrong, and that say so.
    pub wrong_and_failed: f64,
}

/// What a reviewer made of one pool.
struct ReviewedPool {
    /// The choice among all its patches.
    verdict: Verdict,
    by_review: AutoResult,
    by_agreement: AutoResult,
    usage: Usage,
    is_from_text: bool,
}

impl Experiment<'_> {
    /// The choices of `review`, and the scores of `auto`. A task with no clone is reviewed from its patches' text.
    pub(super) fn by_review(
        &self,
        runs: &RealRuns,
        mut spent: f64,
        tasks: &[Task],
        labels: &[Labels],
    ) -> Result<(Vec<Choice>, AutoReport)> {
        std::fs::create_dir_all(runs.home)?;
        let scratch = tempfile::tempdir_in(runs.home)?;
        let mut pools = Vec::new();
        for (task, labels) in tasks.iter().zip(labels) {
            let mut settings = (runs.settings)("review", scratch.path(), task.issue.clone())?;
            settings.budget_usd = runs.total_budget.map(|total| (total - spent).max(1e-9)).or(settings.budget_usd);
            let pool = self.review_pool(settings, task, labels, scratch.path());
            let pool = pool.with_context(|| format!("cannot review {}", task.instance_id))?;
            spent += pool.usage.cost_usd.unwrap_or_default();
            (runs.on_choice)(&task.instance_id, &pool.verdict.reason, &pool.usage);
            pools.push(pool);
        }
        let score = |result: fn(&ReviewedPool) -> AutoResult| {
            AutoScore::of(pools.iter().map(result).collect(), labels, self.attempts)
        };
        let (by_review, by_agreement) = (score(|pool| pool.by_review), score(|pool| pool.by_agreement));
        let is_missing = |it: &Assessment| it.review.is_none() && it.dropped.is_none();
        let report = AutoReport {
            allowed: self.attempts,
            tasks_from_text: pools.iter().filter(|pool| pool.is_from_text).count(),
            tasks_with_missing_reviews: pools.iter().filter(|it| it.verdict.assessments.iter().any(is_missing)).count(),
            by_review,
            by_agreement,
        };
        let choice = |(task, pool): (&Task, ReviewedPool)| {
            // An unreadable answer is the reviewer's own failing. A task that no call was made for was not judged.
            let judged = pool.usage != Usage::default() || !pool.verdict.assessments.iter().any(is_missing);
            Choice { judged: Some(judged), ..Choice::of(task, pool.verdict, pool.usage.cost_usd) }
        };
        Ok((tasks.iter().zip(pools).map(choice).collect(), report))
    }

    /// The labels only score the choices. Nothing that a model is sent depends on them.
    fn review_pool(&self, settings: Settings, task: &Task, labels: &Labels, scratch: &Path) -> Result<ReviewedPool> {
        let state = tempfile::tempdir_in(scratch)?;
        let write_files = |base: Base| base.write_files(&scratch.join("base"));
        let files = self.base_of(task)?.map(write_files).transpose()?;
        let is_from_text = files.is_none();
        let graph = files.map(|files| CodeGraph::open(&files, &scratch.join("graph")));
        let services = DetachedServices::open(&Store::new(state.path()), settings, graph)?;
        let (services, recording) = (services.reading(), Recording::without_costs());
        let simulation = Simulation::new(self.candidates(task)?, &recording);
        let whole: Vec<_> = (0..task.patches.len()).map(|index| (index, index)).collect();
        let verdict = simulation.pool.choose_by_review(services, &whole)?;
        let usage = services.journal.tree().usage();
        let price = usage.cost_usd.unwrap_or_default() / calls(&verdict).max(1) as f64;
        let by_review = self.auto_by_review(services, &simulation, task, labels, &verdict)?;
        let by_agreement = self.mean_over_orders(task, Settings::default(), |settings| {
            let Search { drawn, .. } = simulation.search(settings, &[])?;
            let resolved = simulation.pool.choose("evidence", &drawn).is_some_and(|winner| labels.0[winner]).into();
            Ok(AutoResult { resolved, attempts: drawn.len() as f64, ..AutoResult::default() })
        })?;
        let by_review = AutoResult { cost_usd: by_review.calls * price, ..by_review };
        let usage = services.journal.tree().usage();
        Ok(ReviewedPool { verdict, by_review, by_agreement, usage, is_from_text })
    }

    fn auto_by_review(
        &self,
        services: ReadingServices,
        simulation: &Simulation,
        task: &Task,
        labels: &Labels,
        whole: &Verdict,
    ) -> Result<AutoResult> {
        // A patch that does not apply or parse is never reviewed, and no run stops at it.
        let review = |it: &Assessment| it.review.clone().or_else(|| it.dropped.as_ref().map(|_| Review::default()));
        let reviews: Vec<_> = whole.assessments.iter().map(review).collect();
        let mut known = HashMap::new();
        self.mean_over_orders(task, services.settings.clone(), |settings| {
            let Search { drawn, .. } = simulation.search(settings, &reviews)?;
            let patches: BTreeSet<_> = drawn.iter().map(|&(patch, _)| patch).collect();
            if let Some(result) = known.get(&patches) {
                return Ok(*result);
            }
            let verdict = simulation.pool.choose_by_review(services, &drawn)?;
            let is_right = verdict.winner.is_some_and(|winner| labels.0[drawn[winner].0]);
            let has_failed = verdict.winner.is_none() || verdict.failure.is_some();
            Ok(*known.entry(patches).or_insert(AutoResult {
                resolved: is_right.into(),
                attempts: drawn.len() as f64,
                calls: calls(&verdict) as f64,
                cost_usd: 0.0,
                right_and_failed: (is_right && has_failed).into(),
                wrong_and_failed: (!is_right && has_failed).into(),
            }))
        })
    }

    fn mean_over_orders(
        &self,
        task: &Task,
        settings: Settings,
        mut run: impl FnMut(Settings) -> Result<AutoResult>,
    ) -> Result<AutoResult> {
        let of_order = |order| Settings { attempts: self.attempts, seed: seed_of(order, task), ..settings.clone() };
        Ok(AutoResult::mean(&(0..self.orders).map(of_order).map(&mut run).collect::<Result<Vec<_>>>()?))
    }
}

/// The reviews and comparisons that a choice needed.
fn calls(verdict: &Verdict) -> usize {
    let reviewed = verdict.assessments.iter().filter(|it| it.review.is_some()).map(|it| it.cluster);
    reviewed.collect::<BTreeSet<_>>().len() + verdict.ballots.len()
}

impl AutoScore {
    fn of(by_task: Vec<AutoResult>, labels: &[Labels], allowed: usize) -> AutoScore {
        let result = |(result, labels): (&AutoResult, &Labels)| TaskResult {
            chosen: result.resolved,
            random: labels.chance_within(1),
            perfect: labels.chance_within(allowed),
        };
        let results: Vec<_> = by_task.iter().zip(labels).map(result).collect();
        AutoScore { score: Score::of(&results), mean: AutoResult::mean(&by_task), by_task }
    }
}

impl AutoResult {
    fn mean(results: &[AutoResult]) -> AutoResult {
        let of = |figure: fn(&AutoResult) -> f64| results.iter().map(figure).sum::<f64>() / results.len().max(1) as f64;
        AutoResult {
            resolved: of(|it| it.resolved),
            attempts: of(|it| it.attempts),
            calls: of(|it| it.calls),
            cost_usd: of(|it| it.cost_usd),
            right_and_failed: of(|it| it.right_and_failed),
            wrong_and_failed: of(|it| it.wrong_and_failed),
        }
    }
}
