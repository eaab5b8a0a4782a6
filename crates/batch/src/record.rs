//! What came of one task.

use std::path::PathBuf;

use offshoot_engine::candidate::Candidate;
use offshoot_history::store::StoredRun;
use offshoot_history::{Attempt, BranchPoint, Ending, Settings, StopReason, Tree, Verified, path};
use offshoot_model::Usage;
use offshoot_sandbox::Backend;
use serde::{Deserialize, Serialize};

use crate::instance::Instance;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub instance_id: String,
    /// Tells whether the id still names the same problem.
    pub task_digest: String,
    /// The run chose its patch, or found none. A finished task is never run again.
    pub finished: bool,
    /// What stopped an unfinished task, unless it was killed.
    pub failure: Option<Failure>,
    /// The run's directory.
    pub run: Option<PathBuf>,
    pub model: String,
    /// Without edits to tests. For an unfinished task, the best so far.
    pub patch: String,
    pub empty_because: Option<String>,
    pub tests_left_out: Vec<String>,
    pub verified: Verified,
    /// The check that even the chosen patch fails.
    pub fails_check: Option<String>,
    pub stopped: Option<StopReason>,
    /// How the attempt that made the patch ended.
    pub ending: Option<Ending>,
    pub attempts: usize,
    pub branches: usize,
    /// Whether commands could reach the network.
    pub network: bool,
    pub usage: Usage,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    #[strum(to_string = "the model's provider failed")]
    Provider,
    #[strum(to_string = "the total budget ran out")]
    TotalBudget,
    #[strum(to_string = "the image or the sandbox failed")]
    Sandbox,
    #[strum(to_string = "a failure ended every attempt")]
    Attempts,
    #[strum(to_string = "the task could not be set up")]
    Setup,
    #[strum(to_string = "the disk or the store failed")]
    Store,
}

impl Failure {
    pub fn new(kind: FailureKind, message: &str) -> Failure {
        // A batch keeps its runs in the output directory, so advice about the state directory applies to that.
        Failure { kind, message: message.replace("OFFSHOOT_HOME", "-o") }
    }
}

impl Record {
    pub fn unstarted(instance: &Instance) -> Record {
        Record { instance_id: instance.instance_id.clone(), task_digest: instance.digest(), ..Record::default() }
    }

    pub fn of(instance: &Instance, run: &StoredRun, tree: &Tree) -> Record {
        let attempt = chosen_attempt(tree);
        let diffs = attempt.map(|attempt| path::diffs(&attempt.steps)).unwrap_or_default();
        // The grader brings its own tests, and a file in their way makes them fail.
        let (tests, sources): (Vec<_>, Vec<_>) =
            diffs.into_iter().partition(|(path, _)| offshoot_syntax::is_test_path(path));
        let patch: String = sources.iter().filter_map(|(_, edit)| edit.diff.as_deref()).collect();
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
            tests_left_out: tests.into_iter().map(|(path, _)| path.to_owned()).collect(),
            verified: verdict.map(|verdict| verdict.verified).unwrap_or_default(),
            fails_check: verdict.and_then(|verdict| verdict.failure.clone()),
            stopped: tree.stop,
            ending: attempt.and_then(|attempt| attempt.ending.clone()),
            attempts: tree.attempts.len(),
            branches: tree.attempts.iter().filter(|attempt| attempt.start.from.is_some()).count(),
            network: reaches_network(&tree.settings),
            usage: tree.usage(),
            ..Record::unstarted(instance)
        }
    }

    pub fn cost(&self) -> f64 {
        self.usage.cost_usd.unwrap_or_default()
    }

    /// In few enough words that tasks can be counted by it.
    pub fn why_empty(&self) -> Option<String> {
        let unfinished = || self.failure.as_ref().map_or("interrupted".into(), |failure| failure.kind.to_string());
        self.patch.is_empty().then(|| self.empty_because.clone().unwrap_or_else(unfinished))
    }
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
