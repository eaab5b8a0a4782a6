//! `select` with a reviewer: confidence, the comparison, and what follows if that is unclear.

use offshoot_testkit::buggy::{BUG, FILE, FIX, NON_FIX, OTHER_FIX, REPRODUCTION};
use offshoot_testkit::{Reply, Repo, Server};
use serde_json::json;

use super::{FAULT, adds, fair_review, is_comparison, reviews, select};
use crate::select::patch;
use crate::selectors::{TEST, VOTE, number_of};

fn patches(repo: &Repo, expressions: &[&str]) -> Vec<String> {
    expressions.iter().map(|expression| patch(repo, expression)).collect()
}

#[test]
fn one_right_patch_beats_a_majority_and_each_change_is_reviewed_once() {
    let repo = Repo::buggy();
    let pool = patches(&repo, &[NON_FIX, &format!("{NON_FIX}  # Exact."), NON_FIX, FIX]);
    for selector in ["auto", "review"] {
        let server = Server::model(|prompt| fair_review(prompt, &[FAULT]));
        let result = select(&repo, &server, &pool, &["--selector", selector]).success().json();
        assert_eq!(
            (&result["winner"], &result["decided_by"], server.request_count()),
            (&json!(3), &json!("review"), 2)
        );
        assert_eq!(result["candidates"][1]["review"]["faults"], json!([FAULT]));
    }
}

#[test]
fn a_single_patch_is_reviewed_and_can_fail() {
    let (repo, server) = (Repo::buggy(), Server::model(|prompt| fair_review(prompt, &[FAULT])));
    select(&repo, &server, &patches(&repo, &[FIX]), &[]).success().says("confidence 95");
    select(&repo, &server, &patches(&repo, &[NON_FIX]), &["--apply"]).exits(1).says(FAULT).says("Nothing was applied");
    assert!(repo.read(FILE).contains(BUG));
}

#[test]
fn the_same_fix_wins_without_its_debug_print() {
    let repo = Repo::buggy();
    let noisy = repo.patch_replacing(FILE, &format!("return {BUG}"), &format!("print(values)\n    return {FIX}"));
    let server = Server::model(|prompt| {
        Reply::review(85, if prompt.mentions("+    print(values)") { &["It leaves a debug print."] } else { &[] })
    });
    assert_eq!(select(&repo, &server, &[noisy, patch(&repo, FIX)], &[]).success().json()["winner"], 1);
}

#[test]
fn the_same_fix_wins_with_a_lasting_test_whatever_its_hash() {
    let repo = Repo::buggy();
    let test = "    def test_half(self):\n        self.assertEqual(mean([1, 2]), 1.5)\n\n    def test_spread";
    let test = repo.patch_replacing("tests/test_stats.py", "    def test_spread", test);
    let server = Server::model(|_| Reply::review(90, &[]));
    for note in ["The exact mean.", "Never rounded.", "A float.", "Exact."] {
        let noted =
            repo.patch_replacing(FILE, &format!("return {BUG}"), &format!("\"\"\"{note}\"\"\"\n    return {FIX}"));
        for selector in ["evidence", "review"] {
            let pool = [patch(&repo, FIX), format!("{noted}{test}")];
            assert_eq!(select(&repo, &server, &pool, &["--selector", selector, "--no-test"]).json()["winner"], 1);
        }
    }
}

#[test]
fn with_no_confident_review_one_call_compares_those_that_are_not_doubted() {
    let repo = Repo::buggy();
    let server = Server::model(|prompt| match () {
        () if is_comparison(prompt) => {
            Reply::json(json!({"explanation": "Simpler.", "choice": number_of(prompt, FIX)}))
        }
        () if adds(prompt, NON_FIX) => Reply::review(49, &[FAULT]),
        () => Reply::review(if adds(prompt, FIX) { 50 } else { 79 }, &[]),
    });
    let result = select(&repo, &server, &patches(&repo, &[NON_FIX, OTHER_FIX, FIX]), &[]).success().json();
    assert_eq!((&result["winner"], server.request_count()), (&json!(2), 4));
    let comparison = server.prompts().pop().unwrap();
    assert!(adds(&comparison, OTHER_FIX) && !adds(&comparison, NON_FIX));
    let fields: Vec<_> = comparison.schema.as_ref().unwrap()["properties"].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["explanation", "choice"]);
}

#[test]
fn the_tester_and_the_voters_follow_only_an_unclear_comparison_and_only_under_auto() {
    let repo = Repo::buggy();
    let server = Server::model(|prompt| match () {
        () if prompt.is_review() => Reply::review(if adds(prompt, FIX) { 60 } else { 70 }, &[]),
        () if is_comparison(prompt) => Reply::json(json!({"explanation": "Run them.", "choice": 0})),
        () if prompt.has_tool(TEST) => {
            Reply::call(TEST, json!({"new_tests": [{"files": [], "command": REPRODUCTION}]}))
        }
        () if prompt.mentions(REPRODUCTION) => Reply::call(VOTE, json!({"choice": number_of(prompt, FIX)})),
        () => Reply::call(VOTE, json!({"choice": 0})),
    });
    let pool = patches(&repo, &[NON_FIX, FIX]);
    assert_eq!(select(&repo, &server, &pool, &["--selector", "review"]).success().json()["winner"], 0);
    assert_eq!(server.request_count(), 3);
    let result = select(&repo, &server, &pool, &[]).success().json();
    assert_eq!((&result["winner"], &result["verified"]), (&json!(1), &json!("reproduction")));
    assert_eq!(reviews(&server).len(), 4);
}
