//! Takes a node of the search tree, and gives the terms of its score.

use offshoot_history::{Node, Tree, Uct};

/// The thresholds and weights of the code that the paper's results come from.
const GOOD: f64 = 55.0;
const POOR: f64 = 50.0;
const EXCELLENT: f64 = 75.0;
const GOOD_LEAF_BONUS: f64 = 20.0;
const EXCELLENT_CHILD_PENALTY: f64 = 5.0;
const SETBACK_WEIGHT: f64 = 5.0;

/// V + C·√(ln N_parent / N) + α·e^(−β(d−1)) − γ·√d, or under `--paper` what the authors' code makes of that.
pub fn uct(tree: &Tree, node: &Node) -> Uct {
    let settings = &tree.settings.mcts;
    let visits = |node: &Node| f64::from(node.visits.max(1));
    let parent_visits = visits(node.parent.map_or(node, |parent| &tree.valued.nodes[parent]));
    let depth = node.depth as f64;
    let formula = Uct {
        value: node.mean_reward(),
        exploration: settings.exploration * (parent_visits.ln() / visits(node)).sqrt(),
        early_depth_bonus: settings.early_depth_bonus * (-settings.early_depth_decay * (depth - 1.0)).exp(),
        depth_penalty: settings.depth_penalty * depth.sqrt(),
        neighbours: 0.0,
    };
    if !settings.paper {
        return formula;
    }
    // Where any node may have more children, the formula alone searches level by level and never gets to an edit.
    // Their code keeps the bonus for the state before the first action, which is our root.
    Uct {
        value: own_reward(node),
        early_depth_bonus: if node.parent.is_none() { formula.early_depth_bonus } else { 0.0 },
        neighbours: from_neighbours(tree, node),
        ..formula
    }
}

/// Favours going on from a good step, and both ways of recovering from a poor step after a good one.
fn from_neighbours(tree: &Tree, node: &Node) -> f64 {
    let reward_of = |index: usize| own_reward(&tree.valued.nodes[index]);
    let reward = own_reward(node);
    let follows_a_good_step = node.parent.is_some_and(|parent| reward_of(parent) > GOOD);
    match node.children[..] {
        [] if reward >= GOOD => GOOD_LEAF_BONUS,
        [] if reward <= POOR && follows_a_good_step => SETBACK_WEIGHT * (GOOD - reward),
        _ if reward < GOOD => 0.0,
        [only] if reward_of(only) <= POOR => SETBACK_WEIGHT * (reward - reward_of(only)),
        _ if node.children.iter().any(|&child| reward_of(child) >= EXCELLENT) => -EXCELLENT_CHILD_PENALTY,
        _ => 0.0,
    }
}

fn own_reward(node: &Node) -> f64 {
    node.reward().unwrap_or_default()
}
