//! Tests that a patch breaks or rewrites, and what a reviewer may excuse.

use std::sync::atomic::{AtomicBool, Ordering};

use offshoot_testkit::buggy::{self, FIX, ISSUE, REGRESSION};
use offshoot_testkit::{Reply, Repo, Server, script};
use serde_json::{Value, json};

use super::{reviews, select, solve};
use crate::select::{patch, repo_that_expects_the_bug};
use crate::strategies::each;
use crate::support::offshoot;

const QUOTE: &str = "it should return 1.5";

fn waiving(test: &str, quote: &str, confidence: u8) -> Reply {
    let waived = json!([{"test": test, "quote": quote}]);
    Reply::json(json!({"explanation": "Intended.", "faults": [], "waived": waived, "confidence": confidence}))
}

#[test]
fn a_waiver_holds_only_with_a_failing_test_and_the_issues_own_words() {
    let repo = repo_that_expects_the_bug();
    let run = |test: &'static str, quote: &'static str| {
        select(&repo, &Server::model(move |_| waiving(test, quote, 100)), &[patch(&repo, FIX)], &[])
    };
    let outcome = run("test_rounding", QUOTE).success().says("test_rounding").says(QUOTE);
    assert!(["no regression", "breaks no test", "broke no"].iter().all(|claim| !outcome.stderr.contains(claim)));
    let result = outcome.json();
    assert_eq!((&result["verified"], each(&result, "regressions")), (&json!("none"), vec![json!([])]));
    run("test_rounding", "this test is out of date").exits(1).says("does not quote the issue");
    run("test_spread", QUOTE).exits(1).says("names no test that this patch fails");
}

#[test]
fn rewriting_a_test_to_match_a_broken_behaviour_needs_a_waiver() {
    let rewrite = Reply::str_replace("tests/test_stats.py", "mean([1, 2, 3]), 2", "mean([1, 2, 3]), 3");
    let (repo, server) = (Repo::buggy(), Server::scripted([buggy::edit(REGRESSION), rewrite]));
    let result = solve(&repo, &server, &["-n", "3", "--apply"]).exits(1).json();
    assert!(result["failure"].as_str().unwrap().contains("test_mean_of_three"));
    assert_eq!((each(&result, "patch").len(), repo.git(&["status", "--porcelain"]).as_str()), (3, ""));
    assert!(reviews(&server)[0].mentions("-        self.assertEqual(mean([1, 2, 3]), 2)"));
}

#[test]
fn a_waiver_is_an_event_that_resume_keeps() {
    let is_down = AtomicBool::new(true);
    let server = Server::model(move |prompt| match () {
        () if prompt.is_review() => waiving("test_rounding", QUOTE, 70),
        () if prompt.index > 3 && is_down.swap(false, Ordering::SeqCst) => Reply::error(401, "bad key"),
        () => script(&buggy::attempt(FIX), prompt),
    });
    let repo = repo_that_expects_the_bug();
    let offshoot = offshoot(&repo);
    offshoot.solve(&server, ISSUE, &["-n", "2"]).exits(3);
    let waived = |result: Value| each(&result, "waived")[0].to_string();
    assert!(waived(offshoot.run(&["show", "--json"]).json()).contains("test_rounding"));
    assert!(waived(offshoot.run(&["resume", "--json"]).success().json()).contains("test_rounding"));
    assert_eq!(reviews(&server).len(), 1);
}

#[test]
fn the_users_hint_counts_as_part_of_the_issue() {
    let hint = "From now on halve the sum, whatever the length.";
    let server = Server::model(move |prompt| match () {
        () if prompt.is_review() && prompt.mentions(hint) => {
            waiving("test_mean_of_three", "halve the sum, whatever", 90)
        }
        () => script(&[buggy::edit(if prompt.mentions(hint) { REGRESSION } else { FIX })], prompt),
    });
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    offshoot.solve(&server, ISSUE, &[]).success();
    assert!(offshoot.run(&["retry", "--hint", hint]).success().stdout.contains(REGRESSION));
}
