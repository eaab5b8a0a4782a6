use std::sync::Arc;

use offshoot_history::{
    AttemptCrossRun, Author, BranchPoint, Checks, Matrix, Move, OpeningPrompt, Row, Settings, Start, Step, StopReason,
    TestOutcome, Tree,
};

use super::*;
use crate::strategy::branch;
use crate::strategy::fixtures::{edit, finish, read, regressing, tree_for};

const AGREED: Decision = Decision::Stop(StopReason::Agreement);

fn fix(new_line: &str) -> Step {
    edit("a.py", &format!("--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-total = first\n+total = {new_line}\n"))
}

/// Attempts from the root that read two files and then make these fixes.
fn tree_with(fixes: &[&str]) -> Tree {
    let mut tree = tree_for("auto", 10);
    for new_line in fixes {
        finish(&mut tree, Start::default(), vec![read("a.py"), read("b.py"), fix(new_line), read("a.py")]);
    }
    tree
}

/// As `tree_with`, where tests run. Each row is a reproduction: its author, and who passes it.
fn tested(fixes: &[&str], rows: &[(usize, &[bool])]) -> Tree {
    let mut tree = tree_with(fixes);
    tree.opening_prompt =
        Some(Arc::new(OpeningPrompt { system: String::new(), task: String::new(), tools: Vec::new() }));
    tree.attempts.iter_mut().for_each(|attempt| attempt.checks = Some(Checks { ran: true, ..Checks::default() }));
    let row = |(author, passes): &(usize, &[bool])| Row {
        name: format!("reproduction {author}"),
        author: Author::Candidate(*author),
        base: TestOutcome::Fail,
        cannot_verify: false,
        failures: Vec::new(),
        outcomes: passes.iter().map(|&passes| if passes { TestOutcome::Pass } else { TestOutcome::Fail }).collect(),
    };
    let matrix = Matrix { rows: rows.iter().map(row).collect() };
    tree.cross_run = AttemptCrossRun { attempts: (0..fixes.len()).collect(), matrix };
    tree
}

fn starts(tree: &Tree) -> Vec<Start> {
    let Decision::Wave(moves) = Auto.next(tree) else { panic!("the run stopped") };
    moves
        .into_iter()
        .filter_map(|planned| if let Move::Start { start, .. } = planned { Some(start) } else { None })
        .collect()
}

#[test]
fn two_independent_attempts_that_agree_end_the_run() {
    assert_eq!(starts(&tree_with(&[])).len(), 2);
    assert_eq!(Auto.next(&tree_with(&["left + right", "left  +  right"])), AGREED);
}

#[test]
fn an_inherited_edit_is_not_agreement() {
    let mut tree = tree_with(&["left + right"]);
    let after_the_edit = branch(&tree, BranchPoint { attempt: 0, kept: 3 });
    finish(&mut tree, after_the_edit, vec![read("c.py")]);
    assert_ne!(Auto.next(&tree), AGREED);
}

#[test]
fn where_tests_run_agreement_needs_reproductions_that_both_pass() {
    let same = ["a + b"; 3];
    assert_eq!(Auto.next(&tested(&same[..2], &[(0, &[true, true])])), AGREED);
    assert_ne!(Auto.next(&tested(&same[..2], &[(0, &[true, true]), (1, &[false, true])])), AGREED);
    assert_ne!(Auto.next(&tested(&same[..2], &[])), AGREED);
    assert_eq!(Auto.next(&tested(&same, &[])), AGREED);
    let mut failing_their_own = tested(&same, &[]);
    for attempt in &mut failing_their_own.attempts {
        Arc::make_mut(attempt.steps.last_mut().unwrap()).reproduction = Some(Default::default());
    }
    assert_ne!(Auto.next(&failing_their_own), AGREED);
}

#[test]
fn disagreement_buys_a_branch_before_the_edit_that_knows_what_failed() {
    let mut tree = tree_with(&["one", "two"]);
    tree.attempts[1].checks = Some(regressing());
    let [start] = &starts(&tree)[..] else { panic!("not one attempt") };
    assert_eq!(start.from, Some(BranchPoint { attempt: 0, kept: 2 }));
    let note = start.note.as_ref().unwrap();
    assert!(note.contains("+total = two") && note.contains("test_old"), "{note}");
}

#[test]
fn a_failed_attempts_exploration_is_kept_and_a_repeating_branch_is_not() {
    let mut tree = tree_for("auto", 10);
    (0..2).for_each(|_| finish(&mut tree, Start::default(), vec![read("a.py"), read("b.py"), read("a.py")]));
    assert_eq!(starts(&tree)[0].from, Some(BranchPoint { attempt: 1, kept: 2 }));

    let mut tree = tree_with(&["one", "two"]);
    let start = starts(&tree).remove(0);
    finish(&mut tree, start, vec![fix("two")]);
    tree.attempts.iter_mut().for_each(|attempt| attempt.checks = Some(regressing()));
    assert_eq!(starts(&tree), [Start::default()]);
}

#[test]
fn with_an_acceptance_command_only_that_ends_the_run() {
    let mut tree = tree_with(&["same", "same"]);
    tree.settings = Arc::new(Settings { accept: Some("check".into()), ..Settings::clone(&tree.settings) });
    tree.attempts[0].checks = Some(Checks { accepted: Some(true), ..regressing() });
    assert!(matches!(Auto.next(&tree), Decision::Wave(_)));
    tree.attempts[1].checks = Some(Checks { accepted: Some(true), ..Checks::default() });
    assert_eq!(Auto.next(&tree), Decision::Stop(StopReason::Accepted));
}

#[test]
fn patches_that_the_selector_doubts_cannot_end_the_run() {
    let mut tree = tree_with(&["same", "same"]);
    tree.doubted = 2;
    assert!(starts(&tree)[0].note.as_ref().unwrap().contains("found it wrong"));
}
