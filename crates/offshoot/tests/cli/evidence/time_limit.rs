//! `--test-timeout` is for all the checks together, and nothing is claimed or blamed for what it cuts off.
//! The winner is judged all the same.

use offshoot_history::Verified;
use offshoot_testkit::Server;
use offshoot_testkit::buggy::FIX;

use super::*;

/// Without a sandbox, a file beside the repository can count the runs.
const COUNTS: &str = "log = open('../runs', 'a'); log.write('x'); log.flush()";

/// Fixes that all differ, and so share no run.
fn fixes(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{FIX} + {number} * 0")).collect()
}

fn select_among(repo: &Repo, expressions: &[String], arguments: &[&str]) -> Chosen {
    let patches: Vec<_> = expressions.iter().map(|expression| [mean(expression)]).collect();
    select(repo, &Vec::from_iter(patches.iter().map(|patch| &patch[..])), arguments)
}

#[test]
fn many_candidates_share_the_time_and_none_is_blamed_or_cleared_for_want_of_it() {
    let test = format!("\n    def test_a(self):\n        {COUNTS}\n");
    let repo = buggy_with(&[(TESTS, "", &test)]);
    let command = format!("{}; status=$?; sleep 1; exit $status", buggy::TEST_COMMAND);
    let chosen = select_among(&repo, &fixes(30), &["--test", &command, "--test-timeout", "10", "--sandbox", "none"]);
    // Each run but the few that are stopped takes over a second.
    assert!(std::fs::read(repo.beside("runs")).unwrap().len() <= 12);
    let all = || chosen.verdict.assessments.iter().map(|it| &it.checks);
    assert!(all().all(|checks| checks.passed() && (checks.ran || !checks.untested.is_empty())));
    assert!(all().filter(|checks| checks.out_of_time && !checks.ran).count() >= 20);
    assert!(chosen.verdict.stages.iter().all(|stage| !stage.reason.contains("broke no")));
    chosen.outcome.success();
}

#[test]
fn no_patch_wins_without_getting_through_the_users_own_command() {
    let accept = "grep -qF ' // ' stats.py || sleep 600; false";
    let chosen = select_among(&Repo::buggy(), &fixes(3), &["--accept", accept, "--test-timeout", "2", "--no-test"]);
    assert!(chosen.verdict.assessments.iter().all(|it| !it.checks.passed()));
    chosen.outcome.exits(1);
}

/// It cannot be narrowed, and the base's run leaves too little time for a patch's.
const SLOW_SUITE: [&str; 4] =
    ["--test", "sleep 2; python3 -Bc 'import stats; assert stats.mean([1, 2, 3]) == 2'", "--test-timeout", "6"];

#[test]
fn a_leader_that_there_was_no_time_for_is_tested_past_the_limit_and_gives_way() {
    let patches = [buggy::REGRESSION, buggy::REGRESSION, FIX].map(String::from);
    let chosen = select_among(&Repo::buggy(), &patches, &SLOW_SUITE);
    let Verdict { winner, verified, .. } = *chosen.verdict;
    assert_eq!((winner, verified), (Some(2), Verified::Regressions), "{}", chosen.outcome.stderr);
    chosen.outcome.success().says("breaks (the test command)");
}

#[test]
fn a_suite_that_fits_the_limit_runs_whole_on_the_winner_when_other_checks_have_used_the_time() {
    let slow = ["a", "b", "c", "d"].map(|name| format!("  def test_{name}(s): time.sleep(0.6)\n")).concat();
    let far = format!(
        "import time, unittest\nclass T(unittest.TestCase):\n{slow}  def test_far(s):\n    \
        assert eval('__import__(\"st\" \"ats\").me' 'an([9, 9])') == 9\n"
    );
    let repo = buggy_with(&[("tests/test_far.py", "", &far)]);
    let check = "grep -qF ' // ' stats.py || sleep 17";
    let chosen =
        select(&repo, &[&[mean("sum(values) / len(values) % 9")]], &["--check", check, "--test-timeout", "20"]);
    assert_eq!(chosen.checks(0).regressions, ["tests.test_far.T.test_far"], "{}", chosen.outcome.stderr);
    chosen.outcome.exits(1);
}

#[test]
fn a_patch_that_hangs_a_slow_suite_fails() {
    let chosen = select_among(&Repo::buggy(), &["__import__('time').sleep(600)".into()], &SLOW_SUITE);
    chosen.outcome.exits(1).says("breaks (the test command)");
}

#[test]
fn a_slow_acceptance_command_verifies_the_first_attempt_and_ends_the_search() {
    let (repo, server) = (Repo::buggy(), Server::scripted(buggy::attempt(FIX)));
    let accept = format!("sleep 3; grep -qF '{FIX}' {}", buggy::FILE);
    let arguments = ["--accept", &accept, "--test-timeout", "6", "--no-test", "--selector", "evidence", "--json"];
    let outcome = offshoot(&repo).solve(&server, buggy::ISSUE, &arguments).success();
    assert_eq!(outcome.json()["verified"], "accept");
    assert_eq!(outcome.json()["candidates"].as_array().map(Vec::len), Some(1));
    // No test ran.
    assert!(!outcome.stderr.contains("no regression"), "{}", outcome.stderr);
}

#[test]
fn an_acceptance_command_that_needs_nearly_the_whole_limit_is_not_cut_short() {
    let accept = "grep -qF ' // ' stats.py && exit 1; sleep 9.1";
    let chosen = select_among(&Repo::buggy(), &fixes(1), &["--accept", accept, "--test-timeout", "10", "--no-test"]);
    assert_eq!(chosen.verdict.verified, Verified::Accept, "{}", chosen.outcome.stderr);
}

#[test]
fn spare_time_goes_on_repeating_the_nearest_tests() {
    let slow = "import time, unittest\nclass T(unittest.TestCase):\n  def test(s): time.sleep(4)\n";
    let repo = buggy_with(&[("tests/test_z.py", "", slow)]);
    // Its first two runs are the patch's own and the one with tripwires.
    let patch = [mean("sum(values) / len(values) + (log.tell() == 4)"), (buggy::FILE, "", &format!("{COUNTS}\n"))];
    let chosen = select(&repo, &[&patch], &["--sandbox", "none"]);
    assert_eq!(chosen.checks(0).regressions, [MEAN_OF_THREE], "{}", chosen.outcome.stderr);
    assert!(chosen.checks(0).failure_output.contains("only in some runs"));
}

#[test]
fn a_nearest_file_that_takes_longer_than_the_limit_is_cut_down_to_what_the_base_finishes() {
    let slow = "\nfor n in range(900): setattr(StatsTest, f'test_z{n:03}', lambda s: __import__('time').sleep(0.1))\n";
    let chosen = select(&buggy_with(&[(TESTS, "", slow)]), &[&[mean(buggy::REGRESSION)]], &["--test-timeout", "15"]);
    assert_eq!(chosen.checks(0).regressions, [MEAN_OF_THREE], "{}", chosen.outcome.stderr);
    let counts = &chosen.checks(0).suites[0];
    assert!(
        counts.ran_on_patch < 100 && counts.not_run_because.iter().any(|it| it.contains("a part of")),
        "{counts:?}"
    );
}

#[test]
fn the_winner_also_gets_the_tests_that_name_the_functions_it_changes() {
    let test =
        "import unittest\nfrom lib import *\nclass T(unittest.TestCase):\n  def test(s): assert double(3) == 6\n";
    let edits = [("lib.py", "", "def double(n):\n    return n * 2\n"), ("tests/test_z.py", "", test)];
    let repo = super::regressions::with_slow_tests(&edits);
    // Neither the issue nor the file's name leads to that test.
    let patches: [&[Edit]; 2] = [&[("lib.py", "n * 2", "n * n")], &[("lib.py", "n * 2", "n + n")]];
    let chosen = select(&repo, &[patches[0], patches[0], patches[1]], &["--test-timeout", "35"]);
    assert_eq!(chosen.checks(0).regressions, ["tests.test_z.T.test"], "{}", chosen.outcome.stderr);
    assert_eq!((chosen.verdict.winner, chosen.verdict.verified), (Some(2), Verified::Regressions));
}
