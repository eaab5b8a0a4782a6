//! `--test-timeout` is for all the checks together, and nothing is claimed or blamed for what it cuts off.

use offshoot_history::Verified;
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
    let chosen = select_among(&Repo::buggy(), &fixes(8), &["--accept", accept, "--test-timeout", "4", "--no-test"]);
    assert!(chosen.verdict.assessments.iter().all(|it| !it.checks.passed()));
    chosen.outcome.exits(1);
}

#[test]
fn a_run_that_the_limit_stops_shows_its_failures_and_clears_nothing() {
    // After the base's run there is too little time for another, and the failure comes early in it.
    let repo = buggy_with(&[("wait.sh", "", "sleep 6\n")]);
    let command = "python3 -m unittest tests.test_stats; status=$?; sh wait.sh; exit $status";
    let run = |expression| select(&repo, &[&[mean(expression)]], &["--test", command, "--test-timeout", "18"]);
    let chosen = run(FIX);
    assert!(chosen.checks(0).out_of_time && chosen.verdict.verified == Verified::None, "{}", chosen.outcome.stderr);
    assert!(chosen.outcome.success().json()["notices"].to_string().contains("Raise --test-timeout"));
    assert_eq!(run(buggy::REGRESSION).checks(0).regressions, [MEAN_OF_THREE]);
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
