//! A run's result, as `--json` prints it. Fields may be added in later releases; none is removed or changed.

use offshoot_history::{
    Assessment, Attempt, BranchPoint, Ending, NoChange, Review, Role, Stage, StopReason, Tree, Verified,
};
use offshoot_model::Usage;
use schemars::JsonSchema;
use serde::Serialize;

use crate::candidate::Candidate;
use crate::footprint;

/// The result of a run.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Outcome {
    /// The run's id.
    pub run: String,
    /// The chosen diff.
    pub patch: Option<String>,
    /// Its index in `candidates`, from 0.
    pub winner: Option<usize>,
    /// The strongest check that it passed.
    pub verified: Verified,
    /// The test or command that fails without the patch and passes with it, if `verified` rests on one.
    pub verified_by: Option<String>,
    /// Why it won, or why nothing did.
    pub reason: String,
    /// The stage of selection that settled it.
    pub decided_by: Option<Stage>,
    /// The selector agents found every candidate wrong, and the winner is only the one that the evidence favours.
    pub none_of_these: bool,
    /// Set if the attempts chose to make no patch. `reason` then has their evidence.
    pub no_change: Option<NoChange>,
    /// The check that even the winner fails, or that the reviewer doubts it. The exit status is then 1.
    pub failure: Option<String>,
    /// Why no more attempts were made; null while the run is unfinished.
    pub stopped: Option<StopReason>,
    /// In order of starting, or of the arguments.
    pub candidates: Vec<CandidateOutcome>,
    /// Everything billed, in every role.
    pub usage: Usage,
    /// What the search saved.
    pub savings: Savings,
    /// What the user was told while it ran.
    pub notices: Vec<String>,
}

/// One patch of a run, and what became of it.
#[derive(Clone, Serialize, JsonSchema)]
pub struct CandidateOutcome {
    /// "attempt 2", or the name of a given patch.
    pub label: String,
    /// The attempt's number, from 1.
    pub attempt: Option<usize>,
    /// Its diff; null if nothing changed.
    pub patch: Option<String>,
    /// Candidates with the same syntax trees have the same number.
    pub cluster: usize,
    /// Why it was out before any ranking, such as that it does not apply.
    pub dropped: Option<String>,
    /// What the evidence ranks by: edit overlap, from 0 to 1, plus points for tests.
    pub score: Option<f64>,
    /// What the reviewer said of it; null if it was not reviewed.
    pub review: Option<Review>,
    /// Tests that pass on the base and not with this patch.
    pub regressions: Vec<String>,
    /// Tests that it deletes or skips, and that were not seen to fail with its code.
    pub removed: Vec<String>,
    /// Failing tests that the patch itself rewrites, so that they fail on the base and pass with it.
    pub contested: Vec<String>,
    /// Failing tests that the reviewer or the tester found to contradict the issue.
    pub waived: Vec<String>,
    /// Tests that fail on the base and pass with this patch.
    pub fixed: Vec<String>,
    /// Tests that were set aside because their results vary.
    pub flaky: Vec<String>,
    /// Whether `--accept` passed.
    pub accepted: Option<bool>,
    /// Another check that it fails, such as `--check`.
    pub fault: Option<String>,
    /// How many tests took part, for each test command that applies to it.
    pub suites: Vec<offshoot_history::SuiteCounts>,
    /// Each change that no test judged, and why.
    pub untested: Vec<String>,
    /// The check that its author declared, without and with the patch.
    pub reproduction: Option<offshoot_history::ReproductionRun>,
    /// Where it left another attempt; null if it started from scratch.
    pub branched_from: Option<BranchedFrom>,
    /// The model that made it.
    pub model: Option<String>,
    /// The outside agent that made it; null for Offshoot's own.
    pub agent: Option<String>,
    /// The length of its path, inherited steps included.
    pub steps: usize,
    /// Why the attempt stopped; null while it is unfinished.
    pub ending: Option<Ending>,
    /// What its author said of it.
    pub summary: Option<String>,
    /// What its author wanted the user to know: guesses, and what is left undone or untested.
    pub caveats: Vec<String>,
    /// Build products and oversized files that were kept out of the patch.
    pub left_out: Vec<String>,
    /// New files in the patch that look like scratch work.
    pub strays: Vec<String>,
    /// What its own steps were billed, without the inherited ones.
    pub usage: Usage,
}

/// As `retry --from` takes it: both numbers from 1, and `step` is the first that was not inherited.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct BranchedFrom {
    /// The parent's number.
    pub attempt: usize,
    /// The first step that was redone.
    pub step: usize,
}

impl From<BranchPoint> for BranchedFrom {
    fn from(from: BranchPoint) -> BranchedFrom {
        BranchedFrom { attempt: from.attempt + 1, step: from.kept + 1 }
    }
}

/// An estimate against making every allowed attempt from scratch.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Savings {
    /// Attempts from the root.
    pub explored: usize,
    /// What those took.
    pub explored_tokens: u64,
    /// Attempts that branched from another.
    pub exploited: usize,
    /// What those took, without their inherited steps.
    pub exploited_tokens: u64,
    /// Attempts that were allowed and not needed.
    pub not_needed: usize,
    /// The attempts from scratch that the run is compared with.
    pub baseline_attempts: usize,
    /// What those would have taken.
    pub baseline_tokens: u64,
    /// How many fewer the search took, which is negative if it took more. Selection is counted on neither side.
    pub tokens: i64,
    /// The same in dollars; null if unpriced.
    pub cost_usd: Option<f64>,
}

impl Outcome {
    /// Reads the result from the tree of the run with that id.
    pub fn of(run: &str, tree: &Tree) -> Outcome {
        let verdict = tree.verdict.clone().unwrap_or_default();
        let describe =
            |(index, candidate)| CandidateOutcome::of(tree, index, candidate, verdict.assessments.get(index));
        let candidates: Vec<_> = Candidate::list(tree).into_iter().enumerate().map(describe).collect();
        Outcome {
            run: run.to_owned(),
            patch: verdict.winner.and_then(|winner| candidates.get(winner)?.patch.clone()),
            winner: verdict.winner,
            verified: verdict.verified,
            verified_by: verdict.verified_by.clone(),
            reason: verdict.reason.clone(),
            decided_by: verdict.decided_by,
            none_of_these: verdict.none_of_these,
            no_change: verdict.no_change,
            failure: verdict.failure.clone(),
            stopped: tree.stop,
            candidates,
            usage: tree.usage(),
            savings: Savings::of(tree),
            notices: tree.notices.clone(),
        }
    }

    /// The chosen patch, unless it fails a check.
    pub fn good_patch(&self) -> Option<&str> {
        self.patch.as_deref().filter(|_| self.failure.is_none())
    }
}

impl CandidateOutcome {
    /// Any attempt, also a path that tree search left off and that is no candidate.
    pub fn of_attempt(tree: &Tree, index: usize) -> Option<CandidateOutcome> {
        (index < tree.attempts.len()).then(|| CandidateOutcome::of(tree, index, Candidate::describe(tree, index), None))
    }

    fn of(tree: &Tree, index: usize, candidate: Candidate, assessment: Option<&Assessment>) -> CandidateOutcome {
        let attempt = candidate.attempt.map(|index| &tree.attempts[index]);
        let checks = assessment.filter(|_| !candidate.is_outdated).map(|assessment| &assessment.checks);
        let checks = checks.or_else(|| attempt?.checks.as_ref());
        let checks = checks.cloned().unwrap_or_default();
        let from = attempt.and_then(|attempt| attempt.start.from);
        CandidateOutcome {
            strays: footprint::strays(&candidate, &attempt.map_or(&tree.settings, |it| &it.settings).issue),
            label: candidate.label,
            attempt: candidate.attempt.map(|index| index + 1),
            patch: candidate.patch,
            cluster: assessment.map_or(index, |assessment| assessment.cluster),
            dropped: assessment.and_then(|assessment| Some(assessment.dropped.as_ref()?.reason.clone())),
            score: assessment.and_then(|assessment| assessment.score),
            review: assessment.and_then(|it| it.review.clone()).or_else(|| attempt?.review.clone()),
            fault: checks.other_failure(),
            regressions: checks.regressions,
            removed: checks.removed,
            contested: checks.contested,
            waived: checks.waived,
            fixed: checks.fixed,
            flaky: checks.flaky,
            accepted: checks.accepted,
            suites: checks.suites,
            untested: checks.untested,
            reproduction: checks.reproduction,
            branched_from: from.map(BranchedFrom::from),
            model: attempt.map(|attempt| attempt.start.model.clone()),
            agent: attempt.and_then(|attempt| attempt.start.agent.clone()),
            steps: attempt.map_or(0, |attempt| attempt.steps.len()),
            ending: attempt.and_then(|attempt| attempt.ending.clone()),
            summary: candidate.summary,
            caveats: attempt.map(|attempt| attempt.caveats()).unwrap_or_default(),
            left_out: attempt.map(|attempt| attempt.left_out.clone()).unwrap_or_default(),
            usage: attempt.map(|attempt| attempt.usage).unwrap_or_default(),
        }
    }
}

impl Savings {
    /// Inherited steps count at what they cost when they were taken, and an attempt not made at the mean of a path.
    /// Paths that tree search left off, and its value model, are part of what it spent but not of the baseline.
    pub fn of(tree: &Tree) -> Savings {
        let (branches, roots): (Vec<_>, Vec<_>) = tree.attempts.iter().partition(|it| it.start.from.is_some());
        let own = |attempts: &[&Attempt]| attempts.iter().map(|attempt| attempt.usage).sum::<Usage>();
        let valuing = tree.usage_by_role.get(&Role::Value).copied().unwrap_or_default();
        let spent = own(&roots) + own(&branches) + valuing;

        let whole: Vec<_> = tree.attempts.iter().filter(|it| it.is_finished() || it.ending.is_none()).collect();
        let inherited = whole.iter().flat_map(|it| &it.steps[..it.inherited()]).map(|step| step.usage);
        let paths = own(&whole) + inherited.sum();
        let not_needed = if tree.stopped_early() { tree.settings.attempts.saturating_sub(whole.len()) } else { 0 };
        let baseline = |paths: f64| paths + paths * not_needed as f64 / whole.len().max(1) as f64;
        let baseline_tokens = baseline(total_tokens(&paths) as f64) as u64;
        // Sums of the same prices in another order differ in their last bits. Adding 0 turns -0 into 0.
        let saved_usd = |spent: f64| ((baseline(paths.cost_usd.unwrap_or_default()) - spent) * 1e9).round() / 1e9 + 0.0;
        Savings {
            explored: roots.len(),
            explored_tokens: total_tokens(&own(&roots)),
            exploited: branches.len(),
            exploited_tokens: total_tokens(&own(&branches)),
            not_needed,
            baseline_attempts: whole.len() + not_needed,
            baseline_tokens,
            tokens: (baseline_tokens as i64).saturating_sub_unsigned(total_tokens(&spent)),
            cost_usd: spent.cost_usd.map(saved_usd),
        }
    }
}

/// Prompt and output tokens together.
pub fn total_tokens(usage: &Usage) -> u64 {
    usage.prompt_tokens().saturating_add(usage.output_tokens)
}
