use offshoot_history::{
    Actor, BranchPoint, Ending, Event, MctsSettings, Move, Settings, Start, Step, StopReason, Tree, Value,
};
use std::sync::Arc;

use super::*;
use crate::strategy::fixtures::{edit, read, tree_for};

fn search(mcts: MctsSettings) -> Tree {
    let mut tree = tree_for("mcts", 5);
    tree.settings = Arc::new(Settings { mcts, ..Settings::clone(&tree.settings) });
    tree
}

fn paper() -> Tree {
    search(MctsSettings { paper: true, ..MctsSettings::default() })
}

/// Adds an attempt whose steps get these rewards. Edits are valued by the model.
fn grow(tree: &mut Tree, from: Option<(usize, usize)>, steps: Vec<(Step, Option<f64>)>, ending: Ending) {
    let attempt = tree.attempts.len();
    let start = Start { from: from.map(|(attempt, kept)| BranchPoint { attempt, kept }), ..Start::default() };
    let mut events = vec![Event::Planned(vec![start.into()]), Event::Began];
    for (step, reward) in steps {
        let by_model = step.outline(0).edits_source();
        let value = Value { reward, explanation: format!("because of {reward:?}"), feedback: "try b".into(), by_model };
        events.push(Event::Stepped { actor: Actor::Attempt(attempt), step: Arc::new(step) });
        events.push(Event::Valued { attempt, value });
    }
    events.push(Event::Ended { attempt, ending, left_out: Vec::new() });
    events.iter().for_each(|event| tree.apply(event).unwrap());
}

fn reads(rewards: &[f64]) -> Vec<(Step, Option<f64>)> {
    rewards.iter().map(|&reward| (read("a.py"), Some(reward))).collect()
}

fn forked() -> Tree {
    fork(search(MctsSettings::default()))
}

fn fork(mut tree: Tree) -> Tree {
    grow(&mut tree, None, reads(&[50.0, -20.0, 90.0]), Ending::Paused);
    grow(&mut tree, Some((0, 1)), reads(&[40.0]), Ending::Paused);
    grow(&mut tree, Some((0, 1)), vec![(read("a.py"), None)], Ending::Paused);
    tree
}

#[test]
fn rewards_reach_every_ancestor_and_duplicates_reach_none() {
    let sums: Vec<_> = forked().valued.nodes.iter().map(|node| (node.visits, node.total_reward)).collect();
    assert_eq!(sums, [(4, 160.0), (4, 160.0), (2, 70.0), (1, 90.0), (1, 40.0), (0, 0.0)]);
    assert!((forked().valued.path_mean(3) - 55.0).abs() < 1e-9);
}

#[test]
fn scores_match_values_computed_by_hand() {
    let tree = forked();
    let expected = [
        (0, [40.0, 0.588_705, 445.108_186, 0.0]),
        (1, [40.0, 0.588_705, 200.0, 0.8]),
        (2, [35.0, 0.832_555, 89.865_793, 1.131_371]),
        (3, [90.0, 0.832_555, 40.379_304, 1.385_641]),
        (4, [40.0, 1.177_410, 89.865_793, 1.131_371]),
    ];
    for (node, terms) in expected {
        let score = uct(&tree, &tree.valued.nodes[node]);
        let found = [score.value, score.exploration, score.early_depth_bonus, score.depth_penalty];
        assert!(found.iter().zip(terms).all(|(found, term)| (found - term).abs() < 1e-5), "{node}: {found:?}");
    }
}

#[test]
fn full_and_duplicate_nodes_are_passed_over() {
    let order: Vec<_> = best_nodes(&fork(paper()), 10).into_iter().map(|(node, _)| node).collect();
    assert_eq!(order, [0, 3, 4, 2]);
}

#[test]
fn the_papers_score_has_the_nodes_own_reward_and_its_neighbours() {
    let mut tree = paper();
    grow(&mut tree, None, reads(&[60.0, 80.0, 30.0]), Ending::Paused);
    grow(&mut tree, None, reads(&[70.0]), Ending::Paused);
    let terms = |node| uct(&tree, &tree.valued.nodes[node]);
    let found = [1, 2, 3, 4].map(terms).map(|score| [score.value, score.early_depth_bonus, score.neighbours]);
    assert_eq!(found, [[60.0, 0.0, -5.0], [80.0, 0.0, 250.0], [30.0, 0.0, 125.0], [70.0, 0.0, 20.0]]);
}

/// The depth of each finished path, when every path ends at step 35 and no step repeats another.
fn finished_by_the_paper(mut reward: impl FnMut() -> f64) -> Vec<usize> {
    let (mut tree, step) = (paper(), Arc::new(read("a.py")));
    while let Decision::Wave(moves) = TreeSearch.next(&tree) {
        let attempt = if let Move::Continue { attempt, .. } = moves[0] { attempt } else { tree.attempts.len() };
        let stepped = Event::Stepped { actor: Actor::Attempt(attempt), step: Arc::clone(&step) };
        [Event::Planned(moves), Event::Began, stepped].iter().for_each(|event| tree.apply(event).unwrap());
        let ending = if tree.attempts[attempt].steps.len() == 35 { Ending::Done } else { Ending::Paused };
        let value =
            Value { reward: Some(reward()), explanation: String::new(), feedback: String::new(), by_model: true };
        tree.apply(&Event::Ended { attempt, ending, left_out: Vec::new() }).unwrap();
        tree.apply(&Event::Valued { attempt, value }).unwrap();
    }
    assert!(tree.valued.nodes.len() <= 101);
    tree.attempts.iter().filter(|attempt| attempt.is_finished()).map(|attempt| attempt.steps.len()).collect()
}

#[test]
fn the_papers_search_finishes_long_paths_whatever_the_rewards() {
    // Low rewards abandon every branch, and equal ones share the iterations among the root's children.
    for (rewards, leads_to_rivals) in [(70..=100, true), (-100..=100, true), (-100..=-1, false), (60..=60, false)] {
        let mut random = fastrand::Rng::with_seed(1);
        let searches: Vec<_> = (0..20).map(|_| finished_by_the_paper(|| random.i32(rewards.clone()).into())).collect();
        assert!(searches.iter().all(|finished| !finished.is_empty()), "{rewards:?}");
        let has_rivals = searches.iter().any(|finished| finished.len() > 1);
        assert!(has_rivals || !leads_to_rivals, "the scores never led to a second finish under {rewards:?}");
    }
}

#[test]
fn three_low_rewards_in_a_row_end_a_path() {
    let mut tree = paper();
    grow(&mut tree, None, reads(&[-5.0, 10.0, -5.0, -5.0, -5.0]), Ending::Paused);
    assert!(is_expandable(&tree, 4));
    assert!(!is_expandable(&tree, 5));
}

#[test]
fn by_default_the_search_returns_to_edits_and_brings_their_feedback() {
    let mut tree = search(MctsSettings::default());
    assert_eq!(TreeSearch.next(&tree), Decision::Wave(vec![Start::default().into()]));
    let mut steps = reads(&[50.0; 6]);
    steps.extend([(edit("a.py", "-x\n+y\n"), Some(-60.0)), (read("a.py"), Some(25.0))]);
    grow(&mut tree, None, steps, Ending::Done);
    let Decision::Wave(moves) = TreeSearch.next(&tree) else { panic!("the search stopped") };
    let [Move::Start { start: root, .. }, Move::Start { start, expansion }] = &moves[..] else { panic!("{moves:?}") };
    assert_eq!((root.from, start.from), (None, Some(BranchPoint { attempt: 0, kept: 6 })));
    assert_eq!(expansion.unwrap().most_steps, 1);
    let note = start.note.as_ref().unwrap();
    assert!(note.contains("because of Some(-60.0)") && note.contains("try b") && note.contains("+y"), "{note}");
}

#[test]
fn the_search_stops_at_its_limits() {
    let mut tree = search(MctsSettings { paper: true, iterations: 3, ..MctsSettings::default() });
    grow(&mut tree, None, reads(&[1.0; 3]), Ending::Paused);
    assert_eq!(TreeSearch.next(&tree), Decision::Stop(StopReason::Iterations));

    let mut tree = search(MctsSettings { children: 1, ..MctsSettings::default() });
    grow(&mut tree, None, reads(&[1.0]), Ending::Done);
    assert_eq!(TreeSearch.next(&tree), Decision::Stop(StopReason::Exhausted));

    let mut tree = paper();
    (0..5).for_each(|_| grow(&mut tree, None, reads(&[1.0]), Ending::Done));
    assert_eq!(TreeSearch.next(&tree), Decision::Stop(StopReason::Attempts));
}
