//! What came of one task.

use std::path::PathBuf;

use offshoot_engine::candidate::Candidate;
use offshoot_history::store::StoredRun;
use offshoot_history::{Attempt, BranchPoint, Ending, Settings, StopReason, Tree, Verified, path};
use offshoot_model::Usage;
use offshoot_sandbox::Backend;
use serde::{Deserialize, Serialize};

use crate::instance::Instance;

/// A task's `result.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// The task's id.
    pub instance_id: String,
    /// Tells whether the id still names the same problem.
    pub task_digest: String,
    /// The run chose its patch, or found none. A finished task is run again only if `-n` is raised.
    pub finished: bool,
    /// What stopped an unfinished task, unless it was killed.
    pub failure: Option<Failure>,
    /// The run's directory.
    pub run: Option<PathBuf>,
    /// The coders' names, joined by `+`.
    pub model: String,
    /// Without edits to tests. For an unfinished task, the best so far.
    pub patch: String,
    /// Why a finished task has no patch.
    pub empty_because: Option<String>,
    /// The test files that the attempt changed.
    pub tests_left_out: Vec<String>,
    /// The strongest evidence for the patch.
    pub verified: Verified,
    /// The check that even the chosen patch fails.
    pub fails_check: Option<String>,
    /// Why no more attempts were made.
    pub stopped: Option<StopReason>,
    /// How the attempt that made the patch ended.
    pub ending: Option<Ending>,
    /// The most attempts that it could make. The first release did not write it.
    #[serde(default)]
    pub allowed: Option<usize>,
    /// How many were made.
    pub attempts: usize,
    /// How many of those went on from another's step.
    pub branches: usize,
    /// Whether commands could reach the network.
    pub network: bool,
    /// Of the whole run.
    pub usage: Usage,
}

/// What stopped a task.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    /// What failed.
    pub kind: FailureKind,
    /// The cause and a next step.
    pub message: String,
}

/// The part that failed, so that failures can be counted.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// A key, a quota or a server.
    #[strum(to_string = "the model's provider failed")]
    Provider,
    /// `--total-budget`.
    #[strum(to_string = "the total budget ran out")]
    TotalBudget,
    /// The image or the sandbox.
    #[strum(to_string = "the image or the sandbox failed")]
    Sandbox,
    /// Each attempt, for a reason of its own.
    #[strum(to_string = "a failure ended every attempt")]
    Attempts,
    /// The task's settings or repository.
    #[strum(to_string = "the task could not be set up")]
    Setup,
    /// `--selector-command`.
    #[strum(to_string = "your selector failed")]
    Selector,
    /// The output directory.
    #[strum(to_string = "the disk or the store failed")]
    Store,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, message: &str) -> Failure {
        // A batch keeps its runs in the output directory, so advice about the state directory applies to that.
        Failure { kind, message: message.replace("OFFSHOOT_HOME", "-o") }
    }
}

impl Record {
    pub(crate) fn unstarted(instance: &Instance) -> Record {
        Record { instance_id: instance.instance_id.clone(), task_digest: instance.digest(), ..Record::default() }
    }

    pub(crate) fn of(instance: &Instance, run: &StoredRun, tree: &Tree) -> Record {
        let attempt = chosen_attempt(tree);
        let (patch, tests) = attempt.map(prediction).unwrap_or_default();
        let verdict = tree.verdict.as_deref();
        let failure = cut_short(tree).map(|(_, cause)| Failure::new(FailureKind::Attempts, cause));
        let finished = verdict.is_some() && failure.is_none();
        Record {
            finished,
            failure,
            run: Some(run.dir.clone()),
            model: model_name(&tree.settings),
            empty_because: (patch.is_empty() && finished).then(|| why_empty(tree, !tests.is_empty())),
            patch,
            tests_left_out: tests,
            verified: verdict.map(|verdict| verdict.verified).unwrap_or_default(),
            fails_check: verdict.and_then(|verdict| verdict.failure.clone()),
            stopped: tree.stop,
            ending: attempt.and_then(|attempt| attempt.ending.clone()),
            allowed: Some(tree.settings.attempts),
            attempts: tree.attempts.len(),
            branches: tree.attempts.iter().filter(|attempt| attempt.start.from.is_some()).count(),
            network: reaches_network(&tree.settings),
            usage: tree.usage(),
            ..Record::unstarted(instance)
        }
    }

    /// Whether it used up a smaller `-n` than this.
    pub(crate) fn ran_out_before(&self, attempts: usize) -> bool {
        self.stopped == Some(StopReason::Attempts) && self.allowed.is_some_and(|allowed| allowed < attempts)
    }

    pub(crate) fn cost(&self) -> f64 {
        self.usage.cost_usd.unwrap_or_default()
    }

    /// In few enough words that tasks can be counted by it.
    pub fn why_empty(&self) -> Option<String> {
        let unfinished = || self.failure.as_ref().map_or("interrupted".into(), |failure| failure.kind.to_string());
        self.patch.is_empty().then(|| self.empty_because.clone().unwrap_or_else(unfinished))
    }
}

/// The attempt's patch as it is graded, and the test files that are left out of it.
pub fn prediction(attempt: &Attempt) -> (String, Vec<String>) {
    let is_product = |path: &str| attempt.checks.iter().any(|checks| checks.product_files.iter().any(|it| it == path));
    // The grader brings its own tests, and a file in their way makes them fail.
    let (tests, sources): (Vec<_>, Vec<_>) = path::diffs(&attempt.steps)
        .into_iter()
        .partition(|(path, _)| offshoot_syntax::is_test_path(path) && !is_product(path));
    let patch = sources.iter().filter_map(|(_, edit)| edit.diff.as_deref()).collect();
    (patch, tests.into_iter().map(|(path, _)| path.to_owned()).collect())
}

/// If the run is over and a failure, such as a lost container or a disk that was nearly full, ended every attempt:
/// where the furthest one stopped, and why. That says nothing of the model, so it is no result.
pub fn cut_short(tree: &Tree) -> Option<(BranchPoint, &str)> {
    tree.verdict.as_ref()?;
    let ends = tree.attempts.iter().enumerate().map(|(index, attempt)| match &attempt.ending {
        Some(Ending::Failed(cause)) => {
            Some((BranchPoint { attempt: index, kept: attempt.steps.len() }, cause.as_str()))
        }
        _ => None,
    });
    ends.collect::<Option<Vec<_>>>()?.into_iter().max_by_key(|(end, _)| end.kept)
}

/// Whether commands could fetch the real fix.
pub fn reaches_network(settings: &Settings) -> bool {
    settings.sandbox.network || settings.sandbox.backend == Some(Backend::None)
}

pub fn model_name(settings: &Settings) -> String {
    settings.coder_names().join("+")
}

fn chosen_attempt(tree: &Tree) -> Option<&Attempt> {
    let Some(verdict) = &tree.verdict else {
        let with_patches = tree.attempts.iter().filter(|attempt| attempt.has_patch());
        return with_patches.min_by_key(|attempt| (!attempt.is_sound(), attempt.ending != Some(Ending::Done)));
    };
    tree.attempts.get(Candidate::list(tree).get(verdict.winner?)?.attempt?)
}

fn why_empty(tree: &Tree, changed_tests: bool) -> String {
    if changed_tests {
        return "only tests were changed".into();
    }
    if tree.attempts.iter().any(Attempt::has_patch) {
        return "no patch was usable".into();
    }
    match tree.attempts.first().and_then(|attempt| attempt.ending.as_ref()) {
        Some(Ending::Done) => "the model changed nothing".into(),
        Some(Ending::Failed(_)) => "the attempt failed before changing anything".into(),
        Some(ending) => format!("nothing was changed: {ending}"),
        None => "the budget did not cover an attempt".into(),
    }
}
