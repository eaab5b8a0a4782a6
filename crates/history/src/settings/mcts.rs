//! The settings of tree search.

use serde::{Deserialize, Serialize};

/// The defaults are the paper's numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MctsSettings {
    /// Stored here, though it holds for every method. See [`Settings::follows_paper`](crate::Settings::follows_paper).
    pub paper: bool,
    /// The most children of one node.
    pub children: usize,
    /// The most steps in the tree, not counting a first path that is run to its end.
    pub iterations: usize,
    /// The weight of having few visits.
    pub exploration: f64,
    /// The weight of being near the root.
    pub early_depth_bonus: f64,
    /// How fast that weight falls with depth.
    pub early_depth_decay: f64,
    /// The weight of being deep.
    pub depth_penalty: f64,
    /// A path is given up after `abandon_after` rewards in a row below `abandon_below`.
    pub abandon_after: usize,
    /// See `abandon_after`.
    pub abandon_below: f64,
    /// How many models debate the finalists.
    pub debaters: usize,
    /// The most rounds of that debate.
    pub debate_rounds: usize,
}

impl Default for MctsSettings {
    fn default() -> Self {
        MctsSettings {
            paper: false,
            children: 3,
            iterations: 100,
            exploration: 1.0,
            early_depth_bonus: 200.0,
            early_depth_decay: 0.8,
            depth_penalty: 0.8,
            abandon_after: 3,
            abandon_below: 0.0,
            debaters: 5,
            debate_rounds: 3,
        }
    }
}

impl MctsSettings {
    pub(crate) fn is_valid(&self) -> bool {
        let counts = [self.children, self.iterations, self.abandon_after, self.debaters, self.debate_rounds];
        let weights = [self.exploration, self.early_depth_bonus, self.early_depth_decay, self.depth_penalty];
        !counts.contains(&0) && weights.iter().chain([&self.abandon_below]).all(|weight| weight.is_finite())
    }
}
