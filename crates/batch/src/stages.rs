//! Takes a finished run, and gives each point at which its search could have ended, with the candidates there.

use offshoot_engine::candidate::Candidate;
use offshoot_history::Tree;

use crate::record::prediction;

/// A run as it stood after some of its attempts.
pub struct Stage {
    /// How many attempts were finished.
    pub attempts: usize,
    /// How many steps tree search had valued. It is 0 for other strategies.
    pub iterations: usize,
    /// With nothing chosen yet.
    pub tree: Tree,
}

impl Stage {
    /// One for each finished attempt, in order. The last one is the whole run.
    pub fn all_of(tree: &Tree) -> Vec<Stage> {
        let iterations = tree.valued.nodes.len() - 1;
        let mut stages: Vec<_> = if iterations == 0 {
            (1..tree.attempts.len()).map(|count| Stage::of(tree.with_first_attempts(count))).collect()
        } else {
            // A node's index is the iteration that made it.
            let finished = (0..tree.attempts.len()).filter(|&index| tree.attempts[index].is_finished());
            let mut ends: Vec<_> = finished.map(|index| tree.valued.tip(index)).collect();
            ends.retain(|end| (1..iterations).contains(end));
            ends.sort_unstable();
            ends.dedup();
            ends.into_iter().map(|end| Stage::of(tree.with_first_values(end))).collect()
        };
        stages.push(Stage::of(tree.with_first_attempts(usize::MAX)));
        stages
    }

    fn of(tree: Tree) -> Stage {
        let attempts = tree.attempts.iter().filter(|attempt| attempt.is_finished()).count();
        Stage { attempts, iterations: tree.valued.nodes.len() - 1, tree }
    }

    /// Each candidate's patch as it is graded, in the order in which a verdict counts them.
    pub fn patches(&self) -> Vec<String> {
        let attempts = Candidate::list(&self.tree).into_iter().filter_map(|candidate| candidate.attempt);
        attempts.map(|index| prediction(&self.tree.attempts[index]).0).collect()
    }
}
