//! What a strategy decides: the moves of a wave, or a reason to stop.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::step::StepOutline;

/// Where a branch leaves its parent: it keeps the first `kept` steps and redoes the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BranchPoint {
    /// An index into the tree's attempts.
    pub attempt: usize,
    /// How many of the parent's steps are inherited.
    pub kept: usize,
}

/// As people write it for `retry --from`: both numbers from 1, naming the step that is redone.
impl fmt::Display for BranchPoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.attempt + 1, self.kept + 1)
    }
}

impl FromStr for BranchPoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<BranchPoint, Self::Err> {
        let index = |number: &str| number.trim().parse::<usize>().ok()?.checked_sub(1);
        let read = |(attempt, step)| Some(BranchPoint { attempt: index(attempt)?, kept: index(step)? });
        text.split_once(':').and_then(read).ok_or("write an attempt and a step, both from 1, such as 2:7")
    }
}

/// How an attempt begins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Start {
    /// `None` starts from the root.
    pub from: Option<BranchPoint>,
    /// The name of the coder's model.
    pub model: String,
    /// The name of the outside agent that makes it, if ours does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Said to the model after the inherited steps.
    pub note: Option<String>,
    /// The note holds advice from the user, which earlier attempts did not have.
    pub hinted: bool,
    /// The attempts whose patches the note shows. This attempt is not independent of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shown: Vec<usize>,
    /// The note asks for more than the issue did, so the attempts before this one can no longer win.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_follow_up: bool,
}

impl Start {
    /// Who makes the attempt, for people: the model, and any outside agent.
    pub fn author(&self) -> String {
        self.agent.as_ref().map_or_else(|| self.model.clone(), |agent| format!("{agent} on {}", self.model))
    }

    /// What comes before the user's advice, at the end of a note.
    pub const HINT_OPENING: &str = "Advice from the user, which you should follow:\n\n";

    /// The user's advice, if the note holds any.
    pub fn hint(&self) -> Option<&str> {
        Some(self.note.as_deref().filter(|_| self.hinted)?.rsplit_once(Start::HINT_OPENING)?.1)
    }
}

/// One piece of work. Without an expansion to bound it, an attempt goes on to its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the variants' fields are named for what they hold")]
pub enum Move {
    /// Begins a new attempt.
    Start { start: Start, expansion: Option<Expansion> },
    /// Takes a paused attempt further.
    Continue { attempt: usize, expansion: Expansion },
}

impl From<Start> for Move {
    fn from(start: Start) -> Move {
        Move::Start { start, expansion: None }
    }
}

/// Why no more attempts were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// Every allowed attempt was made.
    Attempts,
    /// The budget was spent.
    Budget,
    /// A patch passed `--accept` with no regression.
    Accepted,
    /// A patch failed no check, and the reviewer is confident of it.
    Confident,
    /// Independent attempts ended on purpose with no patch.
    NoChange,
    /// Independent attempts agreed.
    Agreement,
    /// Tree search reached its limit of iterations.
    Iterations,
    /// Tree search had nothing left to expand.
    Exhausted,
    /// The patches were given, so nothing was attempted.
    Given,
}

impl fmt::Display for StopReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            StopReason::Attempts => "every attempt was made",
            StopReason::Budget => "the budget was spent",
            StopReason::Accepted => "a patch passed --accept and failed no other check",
            StopReason::Confident => "the reviewer is confident of a patch that fails no check",
            StopReason::NoChange => "independent attempts found nothing to change",
            StopReason::Agreement => "independent attempts agreed",
            StopReason::Iterations => "the search reached its limit of iterations",
            StopReason::Exhausted => "the search had nothing left to expand",
            StopReason::Given => "the patches were given",
        })
    }
}

/// How far one expansion goes before its steps are valued.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expansion {
    /// The depth of the node that is expanded.
    pub depth: usize,
    /// The score that chose the node.
    pub score: Uct,
    /// It pauses after this many steps, or after the first that edits the source.
    pub most_steps: usize,
}

impl Expansion {
    /// Whether `path` has gone as far as this expansion allows.
    pub fn is_complete(&self, path: &[Arc<StepOutline>]) -> bool {
        let taken = path.get(self.depth..).unwrap_or_default();
        taken.len() >= self.most_steps || taken.last().is_some_and(|step| step.edits_source())
    }
}

/// The terms of a node's score. The penalty is subtracted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Uct {
    /// The node's mean reward, or under `--paper` its own.
    pub value: f64,
    /// The bonus for having few visits.
    pub exploration: f64,
    /// The bonus for being near the root.
    pub early_depth_bonus: f64,
    /// The penalty for being deep.
    pub depth_penalty: f64,
    /// What the authors' code adds for the rewards of the node's parent and children, under `--paper`.
    #[serde(default)]
    pub neighbours: f64,
}

impl Uct {
    /// The score.
    pub fn total(&self) -> f64 {
        self.value + self.exploration + self.early_depth_bonus - self.depth_penalty + self.neighbours
    }
}
