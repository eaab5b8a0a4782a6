//! The settings of the strategy `replay`.

use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantNames};

/// When a trial redoes an earlier step, and which.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplaySettings {
    /// The probability that a trial starts from the root.
    pub explore: f64,
    /// The same, after a branch has repeated an earlier patch.
    pub explore_when_repeating: f64,
    /// How many of the latest attempts that pass the filter may be branched from. `None` is all of them.
    pub archive: Option<usize>,
    /// Whether an attempt needs a patch that breaks no test to be branched from.
    pub filters_archive: bool,
    /// Which steps are likelier to be redone.
    pub weighting: StepWeighting,
}

impl Default for ReplaySettings {
    fn default() -> Self {
        ReplaySettings {
            explore: 0.5,
            explore_when_repeating: 0.7,
            archive: Some(10),
            filters_archive: true,
            weighting: StepWeighting::Both,
        }
    }
}

/// Which steps are likelier to be redone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum StepWeighting {
    /// Those of rare states and, within a state, those with more reasoning.
    Both,
    /// Those of rare states.
    Rarity,
    /// Within a state, those with more reasoning. All states are alike.
    Reasoning,
    /// All steps are alike.
    Uniform,
}
