use offshoot_history::{BranchPoint, Move, ReplaySettings, Settings, Start, Tree};

use super::*;
use crate::strategy::fixtures::{edit, finish, read, regressing, tree_for};

fn planned(tree: &Tree, seed: u64) -> Vec<Start> {
    let tree =
        &Tree { settings: std::sync::Arc::new(Settings { seed, ..Settings::clone(&tree.settings) }), ..tree.clone() };
    let Decision::Wave(moves) = Replay.next(tree) else { return Vec::new() };
    let start = |planned| match planned {
        Move::Start { start, .. } => start,
        Move::Continue { .. } => panic!("replay never continues an attempt"),
    };
    moves.into_iter().map(start).collect()
}

fn branches(tree: &Tree) -> Vec<BranchPoint> {
    (0..2000).filter_map(|seed| planned(tree, seed)[0].from).collect()
}

fn with(tree: &Tree, replay: ReplaySettings) -> Tree {
    Tree { settings: std::sync::Arc::new(Settings { replay, ..Settings::clone(&tree.settings) }), ..tree.clone() }
}

#[test]
fn both_softmaxes_match_independently_computed_values() {
    let rounded =
        |scores: &[f64]| softmax(scores.iter().copied()).iter().map(|p| (p * 1e4).round()).collect::<Vec<_>>();
    assert_eq!(rounded(&[1.0, 0.5, 0.2, 0.05]), [4094.0, 2483.0, 1840.0, 1583.0]);
    assert_eq!(rounded(&[1.0, 2.0, 3.0, 8.0]), [9.0, 25.0, 67.0, 9900.0]);
    assert_eq!(rounded(&[5000.0, 1.0]), [10000.0, 0.0]);
}

#[test]
fn blank_lines_split_paragraphs_and_hidden_reasoning_counts_by_tokens() {
    let mut step = read("a.py");
    step.turn.text = "a\nb\n \n\nc\r\n\r\nd\n".into();
    assert_eq!(step.paragraphs(), 3);
    step.turn.usage.reasoning_tokens = 250;
    assert_eq!(step.paragraphs(), 6);
}

#[test]
fn the_first_trial_runs_alone_and_waves_grow_with_the_archive() {
    let mut tree = tree_for("replay", 6);
    let mut sizes = Vec::new();
    while let starts @ [_, ..] = &planned(&tree, 0)[..] {
        sizes.push(starts.len());
        starts.iter().for_each(|start| finish(&mut tree, start.clone(), vec![read("a.py"), edit("a.py", "x")]));
    }
    assert_eq!(sizes, [1, 1, 2, 2]);
}

#[test]
fn half_the_trials_redo_a_step_and_mostly_the_one_with_most_reasoning() {
    let mut tree = tree_for("replay", 10);
    let mut deliberate = edit("a.py", "x");
    deliberate.turn.reasoning = "why\n\n".repeat(8);
    finish(&mut tree, Start::default(), vec![read("a.py"), read("a.py"), deliberate]);
    let branches = branches(&tree);
    assert!((930..1070).contains(&branches.len()), "{}", branches.len());
    assert!(branches.iter().all(|point| point.kept > 0));
    assert!(branches.iter().filter(|point| point.kept == 2).count() > branches.len() * 99 / 100);
}

#[test]
fn only_the_ten_latest_attempts_without_regressions_are_branched_from() {
    let mut tree = tree_for("replay", 20);
    for number in 0..13 {
        finish(&mut tree, Start::default(), vec![read("a.py"), edit("a.py", &number.to_string())]);
    }
    tree.attempts[12].checks = Some(regressing());
    let parents: BTreeSet<_> = branches(&tree).iter().map(|point| point.attempt).collect();
    assert_eq!(parents, (2..12).collect());
    tree.attempts.iter_mut().for_each(|attempt| attempt.checks = Some(regressing()));
    assert_eq!(branches(&tree), []);
}

#[test]
fn a_branch_that_repeats_a_patch_makes_exploring_likelier() {
    let mut tree = tree_for("replay", 10);
    finish(&mut tree, Start::default(), vec![read("a.py"), edit("a.py", "x")]);
    let start = branch(&tree, BranchPoint { attempt: 0, kept: 1 });
    finish(&mut tree, start, vec![edit("a.py", "x")]);
    assert!((530..670).contains(&branches(&tree).len()));
}

#[test]
fn the_paper_has_one_trial_at_a_time_a_fair_coin_and_an_archive_of_all() {
    let mut tree = tree_for("replay", 1);
    let settings = std::sync::Arc::make_mut(&mut tree.settings);
    Replay.set_paper_values(settings);
    (settings.mcts.paper, settings.attempts) = (true, 20);
    for _ in 0..12 {
        finish(&mut tree, Start::default(), vec![read("a.py"), edit("a.py", "x")]);
    }
    let repeat = branch(&tree, BranchPoint { attempt: 0, kept: 1 });
    finish(&mut tree, repeat, vec![edit("a.py", "x")]);
    let branches = branches(&tree);
    assert!((930..1070).contains(&branches.len()), "{}", branches.len());
    assert_eq!(BTreeSet::from_iter(branches.iter().map(|point| point.attempt)), (0..13).collect());
    assert_eq!(planned(&tree, 0).len(), 1);
}

#[test]
fn each_weighting_gives_its_own_odds() {
    let mut tree = tree_for("replay", 10);
    let mut deliberate = read("b.py");
    deliberate.turn.reasoning = "why\n\n".repeat(20);
    // Steps 1 to 3 share a state, and step 4 has one to itself.
    finish(&mut tree, Start::default(), vec![read("a.py"), read("a.py"), read("a.py"), deliberate, edit("a.py", "x")]);
    let expected = [
        (StepWeighting::Both, [0.0, 0.339, 0.661]),
        (StepWeighting::Rarity, [0.113, 0.113, 0.661]),
        (StepWeighting::Reasoning, [0.0, 0.5, 0.5]),
        (StepWeighting::Uniform, [0.25, 0.25, 0.25]),
    ];
    for (weighting, odds) in expected {
        let branches = branches(&with(&tree, ReplaySettings { weighting, explore: 0.0, ..ReplaySettings::default() }));
        let found = [2, 3, 4].map(|kept| branches.iter().filter(|point| point.kept == kept).count() as f64 / 2000.0);
        assert!(found.iter().zip(odds).all(|(found, odds)| (found - odds).abs() < 0.04), "{weighting:?}: {found:?}");
    }
}
