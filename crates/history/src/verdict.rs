//! The outcome of a selection, with all that led to it.

use crate::checks::{Checks, Matrix};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    /// An index into the candidates.
    pub winner: Option<usize>,
    /// Why it won, or why nothing did.
    pub reason: String,
    pub decided_by: Option<Stage>,
    /// The check that even the winner fails.
    pub failure: Option<String>,
    pub verified: Verified,
    /// A model selector found every candidate wrong. The winner is then the one that the evidence favours.
    pub none_of_these: bool,
    /// One for each candidate.
    pub assessments: Vec<Assessment>,
    /// In the order in which they ran.
    pub stages: Vec<StageRecord>,
    pub cross_run: Option<CrossRun>,
    pub ballots: Vec<Ballot>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Assessment {
    /// Equal for candidates that make the same change to the code. Numbered from 0 in order of appearance.
    pub cluster: usize,
    pub checks: Checks,
    /// Why it was out before any ranking.
    pub dropped: Option<Dropped>,
    /// The votes of its cluster.
    pub votes: f64,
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
    pub places: f64,
    pub added_tokens: f64,
    pub removed_tokens: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dropped {
    pub stage: Stage,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Validity,
    Accept,
    Regressions,
    /// Attempts that followed the user's hint go before those that never saw it.
    Hint,
    Clusters,
    Overlap,
    Tests,
    Models,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageRecord {
    pub stage: Stage,
    pub reason: String,
    /// The candidates that were still in after it.
    pub remaining: Vec<usize>,
}

/// The tests written for this issue, run on every survivor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CrossRun {
    /// The candidate at each position of the matrix.
    pub candidates: Vec<usize>,
    pub matrix: Matrix,
}

/// One answer of a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ballot {
    /// The name of its actor in the tree.
    pub voter: String,
    /// The candidates that it saw, in the order in which it saw them.
    pub shown: Vec<usize>,
    pub choice: Choice,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Candidate(usize),
    NoneOfThese,
    Abstained,
}

/// The strongest check that a patch passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verified {
    #[default]
    None,
    Regressions,
    Reproduction,
    Accept,
}
