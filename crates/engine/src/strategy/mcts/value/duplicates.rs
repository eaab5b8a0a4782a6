//! Steps that add nothing to the tree: a sibling's action again, or a state that another way has reached.

use std::collections::{BTreeSet, HashMap};

use offshoot_history::{BranchPoint, Tree, path};

use super::Action;
use crate::hash::hash;

pub(super) struct Duplicates<'t> {
    tree: &'t Tree,
    /// The first step with each signature, as its attempt and index.
    first: HashMap<u64, BranchPoint>,
}

impl<'t> Duplicates<'t> {
    pub fn among_valued(tree: &'t Tree) -> Duplicates<'t> {
        let mut duplicates = Duplicates { tree, first: HashMap::new() };
        for node in tree.valued.nodes.iter().filter(|node| node.reward().is_some()) {
            duplicates.check(node.attempt, node.depth - 1);
        }
        duplicates
    }

    /// Notes the step, and returns the earlier one that it repeats.
    pub fn check(&mut self, attempt: usize, index: usize) -> Option<BranchPoint> {
        let (tree, here) = (self.tree, BranchPoint { attempt, kept: index });
        let steps = &tree.attempts[attempt].steps;
        let signatures = [action_signature(tree, here), state_signature(tree, here)].into_iter().flatten();
        let originals: Vec<_> = signatures.map(|signature| *self.first.entry(signature).or_insert(here)).collect();
        // Going back to a state of one's own past, as `git stash pop` does, is part of the work.
        let is_elsewhere =
            |other: &BranchPoint| other.kept > index || tree.author(attempt, other.kept) != other.attempt;
        // A step that its attempt has gone on from has proved to be more than a repeat.
        originals.into_iter().find(is_elsewhere).filter(|_| index + 1 == steps.len())
    }
}

/// The parent and the calls. What the model said around them makes no difference.
fn action_signature(tree: &Tree, at: BranchPoint) -> Option<u64> {
    let step = tree.attempts[at.attempt].steps.get(at.kept)?;
    let parent = at.kept.checked_sub(1).map(|parent| (tree.author(at.attempt, parent), parent));
    let calls: Vec<_> = step.calls.iter().map(|call| (&call.name, &call.arguments)).collect();
    (!calls.is_empty()).then(|| hash(("action", parent, calls)))
}

/// What an edit or a finish leaves is its patch, and what a read leaves is that and the files seen.
fn state_signature(tree: &Tree, at: BranchPoint) -> Option<u64> {
    let attempt = &tree.attempts[at.attempt];
    let (step, earlier) = attempt.steps.get(..=at.kept)?.split_last()?;
    let patch = || path::patch(&attempt.steps[..=at.kept]);
    match Action::of(attempt, at.kept) {
        Action::Finish => Some(hash(("finish", patch()))),
        Action::Edit => Some(hash(("edit", patch()?))),
        Action::Search | Action::Plan if step.explored.is_empty() => None,
        Action::Search | Action::Plan => {
            let mut seen: BTreeSet<_> = earlier.iter().flat_map(|step| &step.explored).collect();
            let seen_before = seen.len();
            seen.extend(&step.explored);
            (seen.len() > seen_before).then(|| hash(("read", patch(), seen)))
        }
    }
}

#[cfg(test)]
mod tests {
    use offshoot_history::{Ending, Start, Step};
    use offshoot_model::ToolCall;

    use super::*;
    use crate::strategy::fixtures::{edit, finish, read, tree_for};

    fn calling(command: &str, mut step: Step) -> Step {
        step.turn.calls =
            vec![ToolCall { id: fastrand::u64(..).to_string(), name: "bash".into(), arguments: command.into() }];
        step
    }

    /// For each attempt, the step that its last one repeats.
    fn repeats(attempts: Vec<(Option<BranchPoint>, Vec<Step>)>) -> Vec<Option<String>> {
        let mut tree = tree_for("mcts", 5);
        attempts.into_iter().for_each(|(from, steps)| finish(&mut tree, Start { from, ..Start::default() }, steps));
        tree.attempts.iter_mut().for_each(|attempt| attempt.ending = Some(Ending::Paused));
        let mut duplicates = Duplicates::among_valued(&tree);
        let mut last_of = |index: usize| {
            let own = tree.attempts[index].inherited()..tree.attempts[index].steps.len();
            own.fold(None, |_, step| duplicates.check(index, step)).map(|original| original.to_string())
        };
        (0..tree.attempts.len()).map(&mut last_of).collect()
    }

    #[test]
    fn siblings_and_other_ways_to_a_state_are_duplicates() {
        let after_read = Some(BranchPoint { attempt: 0, kept: 1 });
        let found = repeats(vec![
            (None, vec![calling("cat a", read("a")), calling("ls", read("a")), calling("sed", edit("a", "x"))]),
            (after_read, vec![calling("ls", read("a"))]),
            (after_read, vec![calling("pwd", read("a"))]),
            (None, vec![calling("head a", read("a"))]),
            (None, vec![calling("cat b", read("b")), calling("perl", edit("a", "x"))]),
            (after_read, vec![calling("sed", edit("a", "y"))]),
        ]);
        assert_eq!(found, [None, Some("1:2".into()), None, Some("1:1".into()), Some("1:3".into()), None]);
    }

    #[test]
    fn returning_to_ones_own_earlier_state_is_not() {
        let steps = vec![calling("1", edit("a", "x")), calling("2", edit("a", "y")), calling("3", edit("a", "x"))];
        assert_eq!(repeats(vec![(None, steps)]), [None]);
    }
}
