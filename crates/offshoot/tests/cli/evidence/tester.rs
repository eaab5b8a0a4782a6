use offshoot_history::TestOutcome::{Fail, Pass};
use offshoot_testkit::buggy::{FIX, NON_FIX, REGRESSION};
use offshoot_testkit::{Reply, Server, script};
use serde_json::{Value, json};

use super::cross_runs::row;
use super::*;

const NEW_TEST: &str = "import stats, unittest\nclass T(unittest.TestCase):\n  def test_half(self):\n    assert stats.mean([0, 1]) == 0.5\n";

/// A tester that writes [`NEW_TEST`] and hands in `plan`. Every other role abstains.
fn consult(repo: &Repo, patches: &[&[Edit]], plan: Value) -> (Chosen, Server) {
    let steps = [
        Reply::bash("git apply /tmp/patches/1.diff && echo applied"),
        Reply::create("tests/test_new.py", NEW_TEST),
        Reply::call("submit_test_plan", plan),
    ];
    let server = Server::model(move |prompt| match prompt.has_tool("submit_test_plan") {
        true => script(&steps, prompt),
        false => Reply::text("I cannot tell."),
    });
    (select(repo, patches, &["--selector", "agents", "-m", "chat/scripted", "--base-url", &server.base_url()]), server)
}

#[test]
fn the_testers_tests_split_the_finalists() {
    let plan = json!({"new_tests": [{"files": ["tests/test_new.py", "stats.py", "missing.py"]}]});
    let (chosen, server) = consult(&Repo::buggy(), &[&[mean(NON_FIX)], &[mean(FIX)]], plan);
    assert_eq!(row(&chosen, "test_half"), [Fail, Fail, Pass]);
    assert_eq!(chosen.verdict.winner, Some(1));
    assert!(server.prompts().iter().any(|prompt| prompt.results().iter().any(|result| result.contains("applied"))));
}

#[test]
fn a_waiver_covers_one_test_and_is_shown() {
    let repo = buggy_with(&[(TESTS, "", "\n    def test_floors(self):\n        self.assertEqual(mean([1, 2]), 1)\n")]);
    let plan = json!({
        "waivers": [{"test": "test_floors", "reason": "The issue asks for 1.5."}, {"test": "tests", "reason": "All."}],
        "new_tests": [{"files": ["tests/test_new.py"], "command": "python3 -m unittest tests.test_new"}],
    });
    let (chosen, server) = consult(&repo, &[&[mean(NON_FIX)], &[mean(FIX)], &[mean(REGRESSION)]], plan);
    assert!(server.prompts()[0].mentions("StatsTest.test_floors"));
    assert_eq!(chosen.checks(1).waived, ["tests.test_stats.StatsTest.test_floors"]);
    assert_eq!(chosen.checks(2).regressions, [MEAN_OF_THREE]);
    assert_eq!(chosen.verdict.winner, Some(1));
    chosen.outcome.success().says("The issue asks for 1.5.");
}

#[test]
fn a_rewritten_test_that_the_tester_does_not_waive_stands() {
    let rewrites = [mean(REGRESSION), (TESTS, "3]), 2)", "3]), 3)")];
    let (chosen, _) = consult(&Repo::buggy(), &[&rewrites, &[mean(FIX)]], json!({"waivers": []}));
    assert_eq!(chosen.checks(0).regressions, [MEAN_OF_THREE]);
    assert_eq!(chosen.verdict.winner, Some(1));
}

#[test]
fn chosen_tests_join_the_nearest_ones_in_a_large_suite() {
    let far = "import unittest\nclass T(unittest.TestCase):\n  def test_far(self):\n    assert eval('__import__(\"st\" \"ats\").me' 'an([-1, 0])') < 0\n";
    let repo = buggy_with(&[("tests/test_far.py", "", &(far.to_owned() + &"# Padding.\n".repeat(200_000)))]);
    let (chosen, _) =
        consult(&repo, &[&[mean(NON_FIX)], &[mean(FIX)]], json!({"existing_tests": ["./tests/test_far.py"]}));
    assert_eq!(chosen.checks(0).regressions, ["tests.test_far.T.test_far"]);
}

#[test]
fn a_tester_that_gave_no_plan_is_asked_again_and_its_waivers_are_kept() {
    let repo = buggy_with(&[(TESTS, "", "\n    def test_floors(self):\n        self.assertEqual(mean([1, 2]), 1)\n")]);
    let plan = json!({"waivers": [{"test": "test_floors", "reason": "The issue asks for 1.5."}]});
    let server = Server::model(move |prompt| match prompt.has_tool("submit_test_plan") {
        true if prompt.results().is_empty() => Reply::bash("true").costing(offshoot_testkit::Usage::new(1_000_000, 1)),
        true => Reply::call("submit_test_plan", plan.clone()),
        false => script(&buggy::attempt(FIX), prompt),
    });
    let offshoot = offshoot(&repo);
    let flags = ["-n", "1", "--selector", "agents", "--price", "1,1", "--budget", "1"];
    offshoot.solve(&server, buggy::ISSUE, &flags).exits(1).says("The tester ended without a plan");
    offshoot.run(&["retry", "--budget", "100"]).success().says("The tester waived");
    // This selector never asks the tester, so the waiver can come only from the store.
    let result = offshoot.run(&["retry", "--selector", "vote", "--json"]).success().json();
    assert_eq!(result["candidates"][2]["waived"][0], "tests.test_stats.StatsTest.test_floors");
}
