//! Tree search's view of the steps: a node for each one that has been valued, with its visits and rewards.

use crate::event::Value;
use crate::moves::{BranchPoint, Uct};

/// A step that has been valued, or the root.
#[derive(Clone, Default)]
pub struct Node {
    /// The attempt that took the step.
    pub attempt: usize,
    /// The step's number in that attempt, from 1. The root's is 0.
    pub depth: usize,
    /// An index into the nodes.
    pub parent: Option<usize>,
    /// Indexes into the nodes.
    pub children: Vec<usize>,
    /// How many rewards it and its descendants have had.
    pub visits: u32,
    /// The sum of those rewards.
    pub total_reward: f64,
    /// `None` for the root.
    pub value: Option<Value>,
    /// The score with which it was chosen, each time that it was.
    pub selections: Vec<Uct>,
}

impl Node {
    /// The step's own reward.
    pub fn reward(&self) -> Option<f64> {
        self.value.as_ref()?.reward
    }

    /// Whether the step repeats another.
    pub fn is_duplicate(&self) -> bool {
        self.value.as_ref().is_some_and(|value| value.reward.is_none())
    }

    /// The mean over its visits.
    pub fn mean_reward(&self) -> f64 {
        self.total_reward / f64::from(self.visits.max(1))
    }

    /// Where a new child of this node branches off, unless it is the root.
    pub fn branch_point(&self) -> Option<BranchPoint> {
        self.parent.map(|_| BranchPoint { attempt: self.attempt, kept: self.depth })
    }
}

/// The steps that have been valued.
#[derive(Clone)]
pub struct ValuedTree {
    /// The root comes first.
    pub nodes: Vec<Node>,
    /// For each attempt, the node of its last valued step, inherited or not.
    tips: Vec<usize>,
}

impl Default for ValuedTree {
    fn default() -> Self {
        ValuedTree { nodes: vec![Node::default()], tips: Vec::new() }
    }
}

impl ValuedTree {
    /// The node of the attempt's last valued step.
    pub fn tip(&self, attempt: usize) -> usize {
        self.tips[attempt]
    }

    /// `node` and then each of its ancestors.
    pub fn lineage(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent)
    }

    /// The mean, over the steps up to `node`, of each one's mean reward.
    pub fn path_mean(&self, node: usize) -> f64 {
        let steps = self.lineage(node).map(|node| &self.nodes[node]).filter(|node| node.depth > 0);
        steps.map(Node::mean_reward).sum::<f64>() / self.nodes[node].depth.max(1) as f64
    }

    pub(super) fn add_attempt(&mut self, from: Option<BranchPoint>) {
        self.tips.push(from.map_or(0, |from| self.node_at(from)));
    }

    /// Adds the attempt's next step, and carries its reward up to the root.
    pub(super) fn add_step(&mut self, attempt: usize, value: Value) -> Option<()> {
        let (parent, node, reward) = (*self.tips.get(attempt)?, self.nodes.len(), value.reward);
        let depth = self.nodes[parent].depth + 1;
        self.nodes.push(Node { attempt, depth, parent: Some(parent), value: Some(value), ..Node::default() });
        self.nodes[parent].children.push(node);
        self.tips[attempt] = node;
        let mut next = Some(node);
        while let (Some(node), Some(reward)) = (next, reward) {
            let node = &mut self.nodes[node];
            node.visits += 1;
            node.total_reward += reward;
            next = node.parent;
        }
        Some(())
    }

    pub(super) fn note_selection(&mut self, attempt: usize, score: Uct) {
        self.nodes[self.tips[attempt]].selections.push(score);
    }

    fn node_at(&self, point: BranchPoint) -> usize {
        self.lineage(self.tips[point.attempt]).find(|&node| self.nodes[node].depth <= point.kept).unwrap_or(0)
    }
}
