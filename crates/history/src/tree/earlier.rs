//! Takes the tree of a finished run, and gives it as it stood earlier in the search, with nothing chosen or billed yet.

use std::sync::Arc;

use super::{Attempt, Tree, ValuedTree};
use crate::event::Ending;

impl Tree {
    /// With its first `count` attempts.
    pub fn with_first_attempts(&self, count: usize) -> Tree {
        let unreviewed = |attempt: &Attempt| Attempt { review: None, is_reviewed: false, ..attempt.clone() };
        Tree {
            settings: Arc::clone(&self.settings),
            opening_prompt: self.opening_prompt.clone(),
            attempts: self.attempts.iter().take(count).map(unreviewed).collect(),
            valued: self.valued.clone(),
            ..Tree::default()
        }
    }

    /// With the first `count` steps that tree search valued. A path that went on from there is paused.
    pub fn with_first_values(&self, count: usize) -> Tree {
        let (mut valued, mut begun) = (ValuedTree::default(), 0);
        for node in self.valued.nodes.iter().skip(1).take(count) {
            while begun <= node.attempt {
                valued.add_attempt(self.attempts[begun].start.from);
                begun += 1;
            }
            node.value.clone().and_then(|value| valued.add_step(node.attempt, value));
        }
        let mut tree = Tree { valued, ..self.with_first_attempts(begun) };
        for (index, attempt) in tree.attempts.iter_mut().enumerate() {
            let depth = tree.valued.nodes[tree.valued.tip(index)].depth;
            if depth < attempt.steps.len() {
                attempt.steps.truncate(depth);
                (attempt.ending, attempt.checks) = (Some(Ending::Paused), None);
            }
        }
        tree
    }
}
