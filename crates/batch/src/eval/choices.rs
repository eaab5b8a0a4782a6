//! Having selectors choose. Nothing here sees a label.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use offshoot_engine::candidate::Candidate;
use offshoot_engine::{Error, Run, select};
use offshoot_history::store::Store;
use offshoot_history::{Assessment, Settings, Verdict};
use offshoot_model::{Budget, ErrorKind, Usage};
use offshoot_sandbox::Backend;
use serde::Serialize;
use serde_json::json;

use super::clones::Base;
use crate::instance::Instance;
use crate::pools::Task;

/// What a selector chose for one task, and why.
#[derive(Serialize)]
pub struct Choice {
    pub(super) instance_id: String,
    /// An index into the pool's patches.
    pub winner: Option<usize>,
    pub(super) reason: String,
    pub(super) assessments: Vec<Assessment>,
    /// False if the selector could not be afforded, so that the evidence chose. Null if it needed no run here.
    pub judged: Option<bool>,
    /// What the choice cost, in dollars; null if the model has no price or none was called.
    pub cost_usd: Option<f64>,
}

impl Choice {
    pub(super) fn of(task: &Task, verdict: Verdict, cost_usd: Option<f64>) -> Choice {
        let Verdict { winner, reason, assessments, .. } = verdict;
        Choice { instance_id: task.instance_id.clone(), winner, reason, assessments, judged: None, cost_usd }
    }
}

/// A selector's name, and its choice for each task.
pub type Choices = (String, Vec<Choice>);

/// What to score, beyond the selectors that need neither tests nor a model.
pub struct Experiment<'a> {
    /// A directory of git clones, each named as its repository is.
    pub clones: Option<&'a Path>,
    /// The selectors that need a model or tests.
    pub real_runs: RealRuns<'a>,
    /// The most attempts that `auto` may make, when it is scored with `review`.
    pub attempts: usize,
    /// A file of recorded runs, whose token counts let strategies be scored.
    pub recordings: Option<&'a Path>,
    /// How many random orders of each pool a strategy is averaged over.
    pub orders: u64,
}

/// How to make a real run of a task.
pub struct RealRuns<'a> {
    /// As `--selector` takes them.
    pub selectors: Vec<&'static str>,
    /// Whether the user named a test command or an acceptance command.
    pub has_tests: bool,
    /// Where the runs are kept while they last.
    pub home: &'a Path,
    /// The most that all the runs together may cost, in place of the budget of each.
    pub total_budget: Option<f64>,
    /// The settings for a selector, a checkout and its issue.
    pub settings: &'a (dyn Fn(&'static str, &Path, String) -> Result<Settings> + Sync),
    /// Is given each task's id, the reason for its choice, and its cost.
    pub on_choice: &'a (dyn Fn(&str, &str, &Usage) + Sync),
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
        let runs = &self.real_runs;
        let only_reads = !runs.selectors.is_empty() && runs.selectors.iter().all(|name| runs.only_reads(name));
        let is_needed = |clones: &&Path| !only_reads || !clones.is_dir() || Base::clone_in(clones, task).exists();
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
    pub(super) fn in_checkouts(
        &self,
        selector: &'static str,
        mut spent: f64,
        tasks: &[Task],
        is_worth_it: &[bool],
    ) -> Result<Choices> {
        let (runs, mut choices) = (&self.real_runs, Vec::new());
        for (task, is_worth_it) in tasks.iter().zip(is_worth_it) {
            let choice = if *is_worth_it {
                let chosen = runs.run(selector, self.clones, task, spent);
                chosen.with_context(|| format!("cannot choose for {}", task.instance_id))?
            } else {
                Choice::of(task, by_evidence(task), None)
            };
            spent += choice.cost_usd.unwrap_or_default();
            choices.push(choice);
        }
        Ok((format!("{selector}{}", if runs.has_tests { " with tests" } else { "" }), choices))
    }
}

fn by_evidence(task: &Task) -> Verdict {
    select::choose_offline("evidence", &task.offline_candidates())
}

impl RealRuns<'_> {
    /// Whether the selector is scored from the patches alone, with no checkout and no test, and `auto` with it.
    pub(super) fn only_reads(&self, selector: &str) -> bool {
        selector == "review" && !self.has_tests
    }

    fn run(&self, selector: &'static str, clones: Option<&Path>, task: &Task, spent: f64) -> Result<Choice> {
        std::fs::create_dir_all(self.home)?;
        let (checkout, state) = (tempfile::tempdir()?, tempfile::tempdir_in(self.home)?);
        let mut settings = (self.settings)(selector, &checkout.path().canonicalize()?, task.issue.clone())?;
        Run::check(&settings)?;
        // At the end of a run's own budget its selector would fall back on the evidence, and nothing would show that.
        let budget = match (self.total_budget, settings.budget_usd.take()) {
            (Some(total), _) => Budget::new(Some(total), spent, 0.0),
            (None, own) => Budget::new(own, 0.0, 0.0),
        };
        let solved = submit(&Store::new(state.path()), settings, clones, task).map(|run| {
            run.budget().draw_on(Arc::new(budget));
            let solved = run.solve();
            (solved, run.tree().clone())
        });
        offshoot_sandbox::remove_tree(state.path())?;
        let (solved, tree) = solved?;
        let judged = !solved.as_ref().is_err_and(|error| error.model_kind() == Some(ErrorKind::SharedBudget));
        let verdict = match judged {
            true => solved.map(|()| tree.verdict.as_deref().cloned().unwrap_or_default())?,
            false => Verdict { reason: "not judged, because the budget ran out".into(), ..by_evidence(task) },
        };
        let (said, usage) = ([&tree.notices[..], std::slice::from_ref(&verdict.reason)].concat(), tree.usage());
        (self.on_choice)(&task.instance_id, &said.join("\n  "), &usage);
        Ok(Choice { judged: Some(judged), ..Choice::of(task, verdict, usage.cost_usd) })
    }
}

/// A run that has the task's patches: on the repository in its image, as in a batch, or else on a checkout of its clone.
fn submit(store: &Store, settings: Settings, clones: Option<&Path>, task: &Task) -> Result<Run> {
    let create = |settings| {
        let run = Run::create(store, settings, Box::new(|_, _, _| {}))?;
        run.submit(&task.patches).map(|()| run)
    };
    if settings.sandbox.chosen_backend() == Backend::Docker {
        let record =
            json!({"instance_id": task.instance_id, "base_commit": task.base_commit, "problem_statement": "-"});
        let in_image = crate::task::settings(&settings, &Instance::from_record(&record, Path::new("/"))?);
        // An image may hold only a toolchain, and then the clone is copied into it.
        match create(Settings { issue: settings.issue.clone(), seed: settings.seed, ..in_image }) {
            Err(error @ Error::Sandbox(_)) if clones.is_some() && !error.is_usage() => {}
            Ok(run) if clones.is_some() && run.tree().given.iter().all(|patch| patch.fault.is_some()) => {}
            run => return Ok(run?),
        }
    }
    let clones = clones.context("models and tests need the repositories. Name their directory with --repos")?;
    Base::find(clones, task)?.check_out(&settings.repository)?;
    Ok(create(settings)?)
}
