//! SWE-Search: expand the node with the best depth-aware UCT score. No model takes part in that choice.

mod score;
pub(crate) mod value;

use offshoot_history::{Ending, Expansion, Move, Node, Start, StopReason, Tree, Uct, text, tool_calls};
pub use score::uct;

use super::{Decision, Strategy, branch, from_root};
use crate::checks::Checker;
use crate::error::Result;
use crate::services::Services;

struct TreeSearch;

inventory::submit!(&TreeSearch as &dyn Strategy);

impl Strategy for TreeSearch {
    fn name(&self) -> &'static str {
        "mcts"
    }

    fn default_selector(&self) -> &'static str {
        "debate"
    }

    fn prepare(&self, services: &Services, checker: &Checker) -> Result<()> {
        value::value_new_steps(services, checker)
    }

    fn next(&self, tree: &Tree) -> Decision {
        let settings = &tree.settings.mcts;
        // One whole path first, so that there is a patch however the search goes.
        if tree.attempts.is_empty() && !settings.paper {
            return Decision::Wave(vec![from_root(tree, &[]).into()]);
        }
        let finished = tree.attempts.iter().filter(|attempt| attempt.is_finished()).count();
        let paths_left = tree.settings.attempts.saturating_sub(finished);
        let first_path = if settings.paper { 0 } else { tree.attempts[0].steps.len() };
        let iterations_left = (settings.iterations + first_path).saturating_sub(tree.valued.nodes.len() - 1);
        // Any expansion may finish a path, so there are never more of them than paths left.
        let width = if settings.paper { 1 } else { tree.settings.jobs }.min(paths_left).min(iterations_left);
        let best = match end_of_first_path(tree) {
            Some(node) if width > 0 => vec![(node, uct(tree, &tree.valued.nodes[node]))],
            _ => best_nodes(tree, width),
        };
        match best.len() {
            0 if paths_left == 0 => Decision::Stop(StopReason::Attempts),
            0 if iterations_left == 0 => Decision::Stop(StopReason::Iterations),
            0 => Decision::Stop(StopReason::Exhausted),
            chosen => {
                let stride = if settings.paper { 1 } else { iterations_left / chosen };
                Decision::Wave(best.into_iter().map(|(node, score)| expand(tree, node, score, stride)).collect())
            }
        }
    }
}

/// The node to go on from while the only path is unfinished. That is an option of the authors' later code. Their paths
/// have at most 20 nodes; on longer ones, the scores alone often spend every iteration before the first edit.
fn end_of_first_path(tree: &Tree) -> Option<usize> {
    matches!(&tree.attempts[..], [only] if only.ending == Some(Ending::Paused)).then(|| tree.valued.tip(0))
}

/// The `count` expandable nodes with the highest scores, anywhere in the tree. The older of equals comes first.
fn best_nodes(tree: &Tree, count: usize) -> Vec<(usize, Uct)> {
    let mut best: Vec<(usize, Uct)> = Vec::new();
    for (index, node) in tree.valued.nodes.iter().enumerate() {
        let score = uct(tree, node);
        let place = best.partition_point(|(_, better)| better.total() >= score.total());
        if place < count && is_expandable(tree, index) {
            best.insert(place, (index, score));
            best.truncate(count);
        }
    }
    best
}

fn is_expandable(tree: &Tree, index: usize) -> bool {
    let (nodes, settings) = (&tree.valued.nodes, &tree.settings.mcts);
    let node = &nodes[index];
    if node.children.len() >= settings.children || node.is_duplicate() || is_abandoned(tree, index) {
        return false;
    }
    let has_hindsight = |child: &usize| nodes[*child].value.as_ref().is_some_and(|value| value.by_model);
    match node.children[..] {
        _ if node.parent.is_none() => true,
        [] => tree.attempts[node.attempt].ending == Some(Ending::Paused),
        // The early-depth bonus would otherwise spend the whole search on other ways to make the first few reads.
        _ => settings.paper || node.children.iter().any(has_hindsight),
    }
}

fn is_abandoned(tree: &Tree, node: usize) -> bool {
    let settings = &tree.settings.mcts;
    let is_low = |&node: &usize| tree.valued.nodes[node].reward().is_some_and(|reward| reward < settings.abandon_below);
    tree.valued.lineage(node).take(settings.abandon_after).filter(is_low).count() == settings.abandon_after
}

fn expand(tree: &Tree, index: usize, score: Uct, stride: usize) -> Move {
    let node = &tree.valued.nodes[index];
    let expansion = |most_steps| Expansion { depth: node.depth, score, most_steps };
    let start = match node.branch_point() {
        Some(_) if node.children.is_empty() => {
            return Move::Continue { attempt: node.attempt, expansion: expansion(stride) };
        }
        Some(point) => branch(tree, point),
        None => from_root(tree, &[]),
    };
    // A sibling takes one step first, so that a duplicate costs no more than that.
    Move::Start { start: Start { note: hindsight(tree, node), ..start }, expansion: Some(expansion(1)) }
}

/// What the value agent said of the node's earlier children.
fn hindsight(tree: &Tree, node: &Node) -> Option<String> {
    let describe = |&child: &usize| {
        let child = &tree.valued.nodes[child];
        let (value, step) = (child.value.as_ref()?, tree.attempts[child.attempt].steps.get(child.depth - 1)?);
        let calls: Vec<_> = step.calls.iter().map(tool_calls::describe).collect();
        let diff: String = step.edits.iter().filter_map(|edit| edit.diff.as_deref()).collect();
        let (action, diff) = (calls.join("; "), text::clip(&diff, 2000));
        let entry =
            format!("Action: {action}\n{diff}Score {}: {}\n{}", value.reward?, value.explanation, value.feedback);
        Some(entry.trim_end().to_owned())
    };
    let entries: Vec<_> = node.children.iter().filter_map(describe).collect();
    (tree.settings.hindsight && !entries.is_empty()).then(|| {
        format!(
            "Parallel attempts took these next steps from here, and a reviewer scored them from -100 to 100. \
             None of them has happened in your sandbox.\n\n{}\n\nTake a different step, and a better one if you can.",
            entries.join("\n\n")
        )
    })
}

#[cfg(test)]
mod tests;
