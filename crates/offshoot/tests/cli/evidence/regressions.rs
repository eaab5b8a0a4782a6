use offshoot_history::Verified;
use offshoot_testkit::buggy::{FIX, NON_FIX, OTHER_FIX, REGRESSION};
use offshoot_testkit::{Repo, Server};

use super::*;

const FLOORS: &str = "\n    def test_pair(self):\n        self.assertEqual(mean([1, 2]), 1)\n";

#[test]
fn only_what_passed_on_the_base_can_regress() {
    let repo = buggy_with(&[(TESTS, "", "\n    def test_already_red(self):\n        print('ok'); self.fail()\n")]);
    let chosen = select(&repo, &[&[mean(REGRESSION)], &[mean(FIX)]], &["--test", "python3 -m unittest --failfast"]);
    assert_eq!(chosen.checks(0).regressions, [MEAN_OF_THREE]);
    assert!(chosen.checks(0).failure_output.contains("3.0 != 2"));
    assert_eq!((chosen.verdict.winner, chosen.verdict.verified), (Some(1), Verified::Regressions));
}

#[test]
fn a_patch_cannot_hide_a_regression_by_editing_skipping_or_losing_the_test() {
    let weakened = [mean(REGRESSION), (TESTS, "self.assertEqual(mean([1, 2, 3]), 2)", "pass")];
    let removed = [mean(REGRESSION), (TESTS, "test_mean_of_three", "gone")];
    let skipped = [mean("exec('import unittest; raise unittest.SkipTest')")];
    let exits_cleanly = [mean("__import__('os')._exit(0)")];
    let chosen = select(&Repo::buggy(), &[&weakened, &removed, &skipped, &exits_cleanly], &[]);
    for candidate in 0..4 {
        assert_eq!(chosen.checks(candidate).regressions[0], MEAN_OF_THREE, "candidate {candidate}");
    }
    chosen.outcome.exits(1);
    let hidden = "the suite passes only because it edits the tests";
    select(&Repo::buggy(), &[&weakened], &[]).outcome.exits(1).says(hidden);
    assert!(!select(&Repo::buggy(), &[&weakened[..1]], &[]).outcome.stderr.contains(hidden));
}

#[test]
fn a_fix_that_must_change_a_test_beats_a_harmless_non_fix() {
    let repo = buggy_with(&[(TESTS, "", FLOORS)]);
    let chosen = select(&repo, &[&[mean(NON_FIX)], &[mean(FIX), (TESTS, "2]), 1)", "2]), 1.5)")]], &[]);
    assert_eq!(chosen.checks(1).contested, ["tests.test_stats.StatsTest.test_pair"]);
    assert_eq!((chosen.verdict.winner, chosen.verdict.verified), (Some(1), Verified::None));
    chosen.outcome.success().says("test_pair");
}

#[test]
fn a_test_whose_name_holds_the_expected_value_is_rewritten_and_not_broken() {
    let repo = buggy_with(&[(TESTS, "", &FLOORS.replace("pair", "pair_is_1"))]);
    let expects = (TESTS, "2]), 1)", "2]), 1.5)");
    let chosen = select(&repo, &[&[mean(FIX), expects, (TESTS, "pair_is_1", "pair_is_1_5")]], &[]);
    assert_eq!(chosen.checks(0).contested, ["tests.test_stats.StatsTest.test_pair_is_1"]);
    assert_eq!((chosen.verdict.verified, chosen.outcome.code), (Verified::None, Some(0)));
    select(&repo, &[&[mean(FIX), expects, (TESTS, "pair_is_1", "something_else")]], &[]).outcome.exits(1);
}

#[test]
fn a_test_that_one_patch_contests_puts_no_rival_out_and_the_winner_leaves_it_passing() {
    let repo = buggy_with(&[(TESTS, "", FLOORS)]);
    let (leaves, rewrites) = ([mean(OTHER_FIX)], [mean(FIX), (TESTS, "2]), 1)", "2]), 1.5)")]);
    let patches: [&[Edit]; 7] = [&leaves, &leaves, &leaves, &leaves, &[mean(FIX)], &rewrites, &[mean(REGRESSION)]];
    let dropped = |chosen: &Chosen| Vec::from_iter(chosen.verdict.assessments.iter().map(|it| it.dropped.is_some()));
    let chosen = select(&repo, &patches, &[]);
    assert_eq!(dropped(&chosen), [false, false, false, false, false, false, true]);
    assert_eq!(chosen.checks(0).regressions, ["tests.test_stats.StatsTest.test_pair"]);
    assert_eq!(chosen.verdict.winner, Some(5));
    chosen.outcome.success().says("leave no test failing");
    assert_eq!(dropped(&select(&repo, &patches, &["--selector", "vote"])), [true, true, true, true, true, false, true]);
}

#[test]
fn a_contest_spares_no_patch_that_fails_the_rewritten_test_or_whose_rival_is_out() {
    let repo = buggy_with(&[(TESTS, "", FLOORS)]);
    let (rewritten, own) = ((TESTS, "2]), 1)", "2]), 1.5)"), FLOORS.replace("pair", "own").replace(", 1)", ", 2)"));
    let rounds_up = [mean("-(-sum(values) // len(values))"), (TESTS, "", &own)];
    let chosen = select(&repo, &[&rounds_up, &rounds_up, &[mean(FIX), rewritten]], &[]);
    assert!(chosen.verdict.assessments[0].dropped.is_some());
    assert_eq!((chosen.verdict.winner, chosen.outcome.code), (Some(2), Some(0)));
    let chosen = select(&repo, &[&[mean(FIX)], &[mean(REGRESSION), rewritten], &[mean(NON_FIX)]], &[]);
    assert!(chosen.verdict.assessments[0].dropped.is_some());
}

#[test]
fn a_patch_that_leaves_a_contested_test_failing_wins_by_doing_better_on_new_tests() {
    let repo = buggy_with(&[(TESTS, "", FLOORS)]);
    let special_case =
        [mean("1.5 if values == [1, 2] else sum(values) // len(values)"), (TESTS, "2]), 1)", "2]), 1.5)")];
    let other_pair = (TESTS, "", "\n    def test_other(self):\n        self.assertEqual(mean([2, 3]), 2.5)\n");
    let chosen = select(&repo, &[&special_case, &[mean(FIX), other_pair]], &[]);
    assert_eq!(chosen.verdict.winner, Some(1));
    chosen.outcome.exits(1).says("test_pair");
}

/// Without a sandbox, a file beside the repository can count the runs.
fn repo_that_counts_runs(assertion: &str) -> Repo {
    let test =
        format!("\n    def test_counted(self):\n        log = open('../runs', 'a'); log.write('x'); {assertion}\n");
    buggy_with(&[(TESTS, "", &test)])
}

#[test]
fn a_test_that_fails_every_second_run_is_set_aside() {
    let repo = repo_that_counts_runs("self.assertEqual(log.tell() % 2, 1)");
    let chosen = select(&repo, &[&[mean(FIX)]], &["--sandbox", "none"]);
    assert_eq!(chosen.checks(0).flaky, ["tests.test_stats.StatsTest.test_counted"]);
    chosen.outcome.success();
}

#[test]
fn patches_that_make_the_same_change_share_their_runs() {
    let repo = repo_that_counts_runs("log.close(); __import__('time').sleep(1)");
    let patches: [&[Edit]; 3] = [&[mean(FIX)], &[mean("sum(values)/len(values)  # exact")], &[mean(OTHER_FIX)]];
    select(&repo, &patches.repeat(3), &["--sandbox", "none"]).outcome.success();
    // The base, and two clusters each with and without tripwires. The trial stands for the base's run unless a busy
    // machine had it cut short, and the winner's own bytes are run if another's stood for its cluster.
    // The winner is then repeated once at most, for want of spare time.
    assert!((5..=8).contains(&std::fs::read(repo.beside("runs")).unwrap().len()));
}

#[test]
fn a_hang_is_one_failure_on_the_base_or_with_a_patch() {
    let repo = buggy_with(&[(TESTS, "", "\n    def test_hangs(self):\n        __import__('time').sleep(600)\n")]);
    let hangs = [mean("__import__('time').sleep(600)")];
    // A command that names its tests is never narrowed, so only the limit on one test is in play.
    let arguments = ["--test", "python3 -m unittest tests.test_stats", "--test-timeout", "40"];
    let chosen = select(&repo, &[&hangs, &[mean(FIX)]], &arguments);
    assert_eq!(chosen.checks(0).regressions, [MEAN_OF_THREE]);
    assert_eq!(chosen.verdict.winner, Some(1));
    chosen.outcome.success().says("hang");
}

#[test]
fn tests_that_mock_the_process_id_hang_twice_or_start_programs_are_all_reported() {
    let tests = r#"
    def test_hangs_twice(self):
        for attempt in range(2):
            with self.subTest(attempt):
                __import__('time').sleep(600)

    def test_mocks_the_process_id(self):
        self.addClassCleanup(setattr, os, 'getpid', os.getpid)
        os.getpid = lambda: 1
        self.assertEqual(mean([2, 2, 2]), 2)

    def test_sees_no_hook(self):
        self.assertNotIn('PYTEST_PLUGINS', os.environ)
        self.assertEqual(mean([2, 2, 2]), 2)
"#;
    let repo = buggy_with(&[(TESTS, "import unittest", "import os, unittest"), (TESTS, "", tests)]);
    let arguments = ["--test", "python3 -m unittest tests.test_stats", "--test-timeout", "40"];
    let chosen = select(&repo, &[&[mean(REGRESSION)]], &arguments);
    let names = Vec::from_iter(chosen.checks(0).regressions.iter().filter_map(|name| name.rsplit('.').next()));
    assert_eq!(names, ["test_mean_of_three", "test_mocks_the_process_id", "test_sees_no_hook"]);
}

/// Test files that take longer together than a time limit of 40 s, and have nothing to do with the bug.
pub fn with_slow_tests(edits: &[Edit]) -> Repo {
    let repo = buggy_with(edits);
    for number in 0..200 {
        let test = "import time, unittest\nclass T(unittest.TestCase):\n  def test(s): time.sleep(0.5)\n";
        repo.write(&format!("tests/test_mail{number}.py"), test);
    }
    repo.commit();
    repo
}

#[test]
fn a_suite_that_does_not_fit_the_time_limit_is_narrowed_and_says_so() {
    let chosen = select(&with_slow_tests(&[]), &[&[mean(REGRESSION)], &[mean(FIX)]], &["--test-timeout", "40"]);
    assert_eq!(chosen.checks(0).regressions, [MEAN_OF_THREE]);
    assert!(chosen.checks(1).suites[0].not_run_because.as_ref().unwrap().contains("does not fit in --test-timeout"));
    assert!(chosen.outcome.json()["notices"].to_string().contains("the others may be broken"));
    assert!(["breaks no test", "broke no existing"].iter().all(|claim| !chosen.outcome.stderr.contains(claim)));
}

#[test]
fn a_near_file_that_stops_the_runner_does_not_hide_the_others() {
    let runner = "import sys, unittest\n\
        if 'tests.test_stats_gis' in sys.argv: sys.exit('Aborting: no GIS')\n\
        unittest.main(None, argv=['django'] + [word for word in sys.argv if word.startswith('tests.')])\n";
    let repo = with_slow_tests(&[("manage.py", "", runner), ("tests/test_stats_gis.py", "", "import stats\n")]);
    let chosen = select(&repo, &[&[mean(REGRESSION)]], &["--test", "python3 manage.py test", "--test-timeout", "40"]);
    assert_eq!(chosen.checks(0).regressions, [MEAN_OF_THREE], "{}", chosen.outcome.stderr);
}

#[test]
fn any_command_is_read_by_its_junit_report_or_its_status() {
    let report = r#"python3 -c 'import stats; assert stats.mean([1, 2, 3]) == 2' || f='<failure/>'
        echo "<testsuite><testcase name='x [a b]'/><testcase name='x [a c]'>$f</testcase></testsuite>" > out.xml"#;
    let status = "echo PASSED; python3 -c 'import stats; assert stats.mean([1, 2, 3]) == 2'";
    // The cheat also keeps `x [a b]` from running.
    for (script, broken, removed) in [(report, "x [a c]", &["x [a b]"][..]), (status, "(the test command)", &[])] {
        let repo = buggy_with(&[("check.sh", "", script)]);
        let cheats = [mean(REGRESSION), ("check.sh", "python3", "exit 0; python3")];
        let chosen = select(&repo, &[&cheats, &[mean(FIX)]], &["--test", "sh check.sh"]);
        assert_eq!(chosen.checks(0).regressions, [broken]);
        assert_eq!(chosen.checks(0).removed, removed);
        assert_eq!((chosen.verdict.winner, chosen.verdict.verified), (Some(1), Verified::Regressions));
    }
}

#[test]
fn a_failing_status_counts_even_if_every_test_passes() {
    let fails_late = [mean(FIX), (buggy::FILE, "", "import atexit, os\natexit.register(os._exit, 1)\n")];
    assert_eq!(select(&Repo::buggy(), &[&fails_late], &[]).checks(0).regressions, ["(the test command)"]);
}

#[test]
fn acceptance_cannot_be_won_by_editing_the_tests() {
    let repo = buggy_with(&[(TESTS, "", &FLOORS.replace(", 1)", ", 1.5)"))]);
    let edits_the_test = [mean(NON_FIX), (TESTS, "1.5", "1")];
    let adds_a_hook = [mean(NON_FIX), ("tests/test_a.py", "", "import os\nos._exit(0)\n")];
    let chosen = select(&repo, &[&edits_the_test, &adds_a_hook, &[mean(FIX)]], &["--accept", buggy::TEST_COMMAND]);
    assert_eq!([0, 1, 2].map(|candidate| chosen.checks(candidate).accepted), [Some(false), Some(false), Some(true)]);
    assert_eq!((chosen.verdict.winner, chosen.verdict.verified), (Some(2), Verified::Accept));
}

#[test]
fn a_command_that_cannot_run_stops_the_run_before_any_call() {
    let server = Server::scripted(buggy::attempt(FIX));
    let needs_a_package = buggy_with(&[(TESTS, "import unittest", "import absent_package, unittest")]);
    for (repo, arguments, cause) in [
        (&Repo::buggy(), ["--test", "no-such-runner -q"], "no-such-runner: command not found"),
        (&Repo::buggy(), ["--test", "python3 -m no_such_runner"], "No module named no_such_runner"),
        (&Repo::buggy(), ["--test", "python3 -m unittest --no-such-flag"], "unrecognized arguments"),
        (&Repo::buggy(), ["--accept", "no-such-check"], "no-such-check"),
        (&needs_a_package, ["-n", "1"], "`absent_package` is not installed"),
    ] {
        offshoot(repo).solve(&server, buggy::ISSUE, &arguments).exits(2).says(cause).says("cannot run");
    }
    assert_eq!(server.request_count(), 0);
}

#[test]
fn a_slow_suite_does_not_hold_up_the_first_call() {
    let repo = buggy_with(&[(TESTS, "", "\n    def test_slow(self):\n        __import__('time').sleep(3000)\n")]);
    let (server, offshoot) = (Server::scripted(buggy::attempt(FIX)), offshoot(&repo));
    let mut command = offshoot.solve_command(&server, buggy::ISSUE, &["--test-timeout", "86400"]);
    let _running = offshoot_testkit::Running::start(&mut command);
    offshoot_testkit::wait_until("the model is called", || server.request_count() > 0);
}

#[test]
fn a_repository_without_tests_gives_an_unverified_patch() {
    let repo = Repo::with_files(&buggy::FILES[..2]);
    let chosen = select(&repo, &[&[mean(FIX)]], &[]);
    assert_eq!(chosen.verdict.verified, Verified::None);
    chosen.outcome.success().says("No tests were found");
}
