//! The outcome of a selection, with all that led to it.

use crate::checks::{Checks, Matrix, TestOutcome};
use crate::review::Review;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which patch was chosen, and why.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    /// An index into the candidates.
    pub winner: Option<usize>,
    /// Why it won, or why nothing did.
    pub reason: String,
    /// The stage that settled it.
    pub decided_by: Option<Stage>,
    /// The check that even the winner fails.
    pub failure: Option<String>,
    /// The strongest check that the winner passed.
    pub verified: Verified,
    /// The test that fails without the winner and passes with it, if that is what verifies it.
    pub verified_by: Option<String>,
    /// A model selector found every candidate wrong. The winner is then the one that the evidence favours.
    pub none_of_these: bool,
    /// Why there is no winner, if the attempts chose to make no patch.
    pub no_change: Option<NoChange>,
    /// One for each candidate.
    pub assessments: Vec<Assessment>,
    /// In the order in which they ran.
    pub stages: Vec<StageRecord>,
    /// `None` if no tests were run across the candidates.
    pub cross_run: Option<CrossRun>,
    /// Every answer that a model gave.
    pub ballots: Vec<Ballot>,
}

impl Verdict {
    /// Sets `verified` and `verified_by` from the winner's checks and the cross-run.
    pub fn verify(&mut self) {
        let Some(winner) = self.winner else { return };
        let checks = &self.assessments[winner].checks;
        let from_cross_run = self.cross_run.as_ref().and_then(|CrossRun { candidates, matrix }| {
            let position = candidates.iter().position(|&index| index == winner)?;
            let mut proofs = matrix.rows.iter().filter(|row| row.shows_fix() && !row.cannot_verify);
            proofs.find(|row| row.outcomes[position] == TestOutcome::Pass).map(|row| &row.name)
        });
        let reproduction = checks.reproduction.as_ref().filter(|run| run.shows_fix).map(|run| &run.command);
        let proof = checks.fixed.first().or(reproduction).or(from_cross_run).cloned();
        (self.verified, self.verified_by) = match checks.accepted {
            Some(true) => (Verified::Accept, None),
            _ if proof.is_some() => (Verified::Reproduction, proof),
            _ if checks.breaks_nothing() => (Verified::Regressions, None),
            _ => (Verified::None, None),
        };
    }
}

/// A conclusion that is reached with no patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum NoChange {
    /// The code already does what it should.
    #[strum(to_string = "no change is needed")]
    NoChangeNeeded,
    /// What the issue reports could not be made to happen.
    #[strum(to_string = "cannot reproduce the issue")]
    CannotReproduce,
}

/// What selection found about one candidate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Assessment {
    /// Equal for candidates that make the same change to the code. Numbered from 0 in order of appearance.
    pub cluster: usize,
    /// What the tests said.
    pub checks: Checks,
    /// What the reviewer said.
    pub review: Option<Review>,
    /// Why it was out before any ranking.
    pub dropped: Option<Dropped>,
    /// The votes of its cluster.
    pub votes: f64,
    /// `None` if it was not ranked by overlap.
    pub coverage: Option<Coverage>,
    /// From 0 to 1: coverage and votes together.
    pub overlap: Option<f64>,
    /// From 0 to 1: the share that it passes of the tests written for this issue.
    pub tests: Option<f64>,
    /// What the evidence ranks by: overlap and tests together.
    pub score: Option<f64>,
}

/// How much a patch has of what a voter's patch has, from 0 to 1, as a mean over all votes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    /// The share of the places edited.
    pub places: f64,
    /// The share of the tokens added.
    pub added_tokens: f64,
    /// The share of the tokens removed.
    pub removed_tokens: f64,
}

/// Why a candidate is out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dropped {
    /// The stage that put it out.
    pub stage: Stage,
    /// In words.
    pub reason: String,
}

/// A stage of selection, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// Patches that do not apply, do not parse or change no code are put out.
    Validity,
    /// The acceptance command.
    Accept,
    /// The project's existing tests.
    Regressions,
    /// Attempts that followed the user's hint go before those that never saw it.
    Hint,
    /// Votes for the same change.
    Clusters,
    /// How much of the others' edits a patch has.
    Overlap,
    /// The tests written for this issue.
    Tests,
    /// The reviewer's confidence in each patch.
    Review,
    /// A comparison, a judge, voters, values or a debate.
    Models,
}

/// What one stage did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageRecord {
    /// Which stage.
    pub stage: Stage,
    /// Its finding, in words.
    pub reason: String,
    /// The candidates that were still in after it.
    pub remaining: Vec<usize>,
}

/// The tests written for this issue, run on every survivor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CrossRun {
    /// The candidate at each position of the matrix.
    pub candidates: Vec<usize>,
    /// The results.
    pub matrix: Matrix,
}

/// One answer of a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ballot {
    /// The name of its actor in the tree.
    pub voter: String,
    /// The candidates that it saw, in the order in which it saw them.
    pub shown: Vec<usize>,
    /// What it chose.
    pub choice: Choice,
    /// Why, or why it gave no answer.
    pub reason: String,
}

/// What a model chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    /// An index into the candidates.
    Candidate(usize),
    /// It found every candidate wrong.
    NoneOfThese,
    /// It gave no usable answer.
    Abstained,
}

/// The strongest check that a patch passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verified {
    /// No test judged it.
    #[default]
    None,
    /// Existing tests judged it, and none broke.
    Regressions,
    /// A test that fails without it passes with it.
    Reproduction,
    /// The acceptance command passes.
    Accept,
}
