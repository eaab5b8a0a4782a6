//! Having selectors choose. Nothing here sees a label.

use std::path::Path;

use anyhow::{Context, Result};
use offshoot_engine::candidate::Candidate;
use offshoot_engine::{Run, select};
use offshoot_history::store::Store;
use offshoot_history::{Assessment, Settings, Tests, Verdict};
use serde::Serialize;

use super::clones::Base;
use crate::pools::Task;

/// What a selector chose for one task, and why.
#[derive(Serialize)]
pub struct Choice {
    instance_id: String,
    /// An index into the pool's patches.
    pub winner: Option<usize>,
    reason: String,
    assessments: Vec<Assessment>,
    /// What the choice cost, in dollars; null if the model has no price or none was called.
    pub cost_usd: Option<f64>,
}

impl Choice {
    pub(super) fn of(task: &Task, verdict: Verdict, cost_usd: Option<f64>) -> Choice {
        let Verdict { winner, reason, assessments, .. } = verdict;
        Choice { instance_id: task.instance_id.clone(), winner, reason, assessments, cost_usd }
    }
}

/// A selector's name, and its choice for each task.
pub type Choices = (String, Vec<Choice>);

/// What to score, beyond the selectors that need neither tests nor a model.
pub struct Experiment<'a> {
    /// A directory of git clones, each named as its repository is.
    pub clones: Option<&'a Path>,
    /// A selector to run in real checkouts.
    pub real_runs: Option<RealRuns<'a>>,
    /// Score that selector as `review`, and `auto` with it. This needs no checkout, and runs no test.
    pub only_reviews: bool,
    /// The most attempts that `auto` may make in that case.
    pub attempts: usize,
    /// A file of recorded runs, whose token counts let strategies be scored.
    pub recordings: Option<&'a Path>,
    /// How many random orders of each pool a strategy is averaged over.
    pub orders: u64,
}

/// How to make a real run of a task.
pub struct RealRuns<'a> {
    /// What the report calls the selector.
    pub name: String,
    /// Where the runs are kept while they last.
    pub home: &'a Path,
    /// The most that all the runs together may cost, in place of the budget of each.
    pub total_budget: Option<f64>,
    /// The settings for a checkout and its issue.
    pub settings: &'a (dyn Fn(&Path, String) -> Result<Settings> + Sync),
    /// Is given each task's id, the reason for its choice, and its cost.
    pub on_choice: &'a (dyn Fn(&str, &str, Option<f64>) + Sync),
}

impl Experiment<'_> {
    pub(super) fn without_tests(&self, tasks: &[Task]) -> Result<Vec<Choices>> {
        let selectors = ["vote", "evidence"];
        let mut results: Vec<Choices> = selectors.iter().map(|selector| (selector.to_string(), Vec::new())).collect();
        for task in tasks {
            let candidates = self.candidates(task)?;
            for (selector, (_, choices)) in selectors.into_iter().zip(&mut results) {
                choices.push(Choice::of(task, select::choose_offline(selector, &candidates), None));
            }
        }
        Ok(results)
    }

    /// Reviews can do without a repository that has no clone. Any other selector would be scored on a silent mixture.
    pub(super) fn base_of(&self, task: &Task) -> Result<Option<Base>> {
        let is_needed =
            |clones: &&Path| !self.only_reviews || !clones.is_dir() || Base::clone_in(clones, task).exists();
        self.clones.filter(is_needed).map(|clones| Base::find(clones, task)).transpose()
    }

    pub(super) fn candidates(&self, task: &Task) -> Result<Vec<Candidate>> {
        let mut candidates = task.offline_candidates();
        let Some(base) = self.base_of(task)? else { return Ok(candidates) };
        for (candidate, submission) in candidates.iter_mut().zip(&task.patches) {
            match offshoot_patch::changes(&submission.bytes, |path| base.read(path)) {
                Ok(changes) => candidate.changes = changes,
                Err(error) => candidate.fault = Some(error.to_string()),
            }
        }
        Ok(candidates)
    }

    /// Makes a real run of each task that `is_worth_it`, and leaves the others to the evidence without tests.
    pub(super) fn in_checkouts(&self, runs: &RealRuns, tasks: &[Task], is_worth_it: &[bool]) -> Result<Choices> {
        let clones =
            self.clones.context("models and tests need the repositories. Name their directory with --repos")?;
        let (mut spent, mut choices) = (0.0, Vec::new());
        for (task, is_worth_it) in tasks.iter().zip(is_worth_it) {
            let choice = if *is_worth_it {
                runs.run(clones, task, spent).with_context(|| format!("cannot choose for {}", task.instance_id))?
            } else {
                Choice::of(task, select::choose_offline("evidence", &task.offline_candidates()), None)
            };
            spent += choice.cost_usd.unwrap_or_default();
            choices.push(choice);
        }
        Ok((runs.name.clone(), choices))
    }
}

impl RealRuns<'_> {
    /// Once the total is spent, the selectors fall back on the evidence.
    pub(super) fn settings_after(&self, spent: f64, checkout: &Path, task: &Task) -> Result<Settings> {
        let settings = (self.settings)(checkout, task.issue.clone())?;
        let budget_usd = self.total_budget.map(|total| (total - spent).max(1e-9)).or(settings.budget_usd);
        Ok(Settings { budget_usd, ..settings })
    }

    fn run(&self, clones: &Path, task: &Task, spent: f64) -> Result<Choice> {
        std::fs::create_dir_all(self.home)?;
        let (checkout, state) = (tempfile::tempdir()?, tempfile::tempdir_in(self.home)?);
        Base::find(clones, task)?.check_out(checkout.path())?;
        let mut settings = self.settings_after(spent, &checkout.path().canonicalize()?, task)?;
        if settings.tests == Tests::Detect {
            settings.tests = Tests::Off;
        }
        let run = Run::create(&Store::new(state.path()), settings, Box::new(|_, _, _| {}))?;
        let solved = run.submit(&task.patches).and_then(|()| run.solve());
        let tree = run.tree().clone();
        drop(run);
        offshoot_sandbox::remove_tree(state.path())?;
        solved?;
        let (verdict, cost) = (tree.verdict.as_deref().cloned().unwrap_or_default(), tree.usage().cost_usd);
        (self.on_choice)(&task.instance_id, &verdict.reason, cost);
        Ok(Choice::of(task, verdict, cost))
    }
}
