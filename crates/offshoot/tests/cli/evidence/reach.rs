//! "Breaks no test" is said only of tests that reach the changed code.

use offshoot_history::Verified;
use offshoot_testkit::buggy::{FIX, REGRESSION};
use offshoot_testkit::{Reply, Server};
use serde_json::json;

use super::*;

#[track_caller]
fn assert_untested(chosen: &Chosen, why: &str) {
    let notices = chosen.outcome.json()["notices"].to_string();
    assert_eq!(chosen.verdict.verified, Verified::None, "{}", chosen.outcome.stderr);
    assert!(chosen.checks(0).untested.concat().contains(why) && notices.contains(why), "{notices}");
}

#[test]
fn a_change_that_no_test_runs_is_named() {
    let repo = buggy_with(&[(buggy::FILE, "", "\ndef unused():\n    return 41\n")]);
    assert_untested(&select(&repo, &[&[(buggy::FILE, "41", "42")]], &[]), "stats.py: no test");
}

#[test]
fn tests_of_a_stale_copy_judge_nothing_until_it_is_built() {
    let repo = buggy_with(&[(".gitignore", "", "built.py\n"), (TESTS, "from stats", "from built")]);
    repo.write("built.py", std::fs::read(repo.path().join(buggy::FILE)).unwrap());
    assert_untested(&select(&repo, &[&[mean(REGRESSION)]], &[]), "--build");
    let chosen = select(&repo, &[&[mean(REGRESSION)]], &["--build", "cp stats.py built.py"]);
    assert_eq!(chosen.checks(0).regressions, [MEAN_OF_THREE]);
}

#[test]
fn a_file_that_tests_reach_does_not_vouch_for_a_stale_copy_of_another() {
    let (source, test) =
        ("def one():\n    return 1\n", "\n    def test_one(self): assert __import__('built').one() == 1\n");
    let repo = buggy_with(&[(".gitignore", "", "built.py\n"), ("unit.py", "", source), (TESTS, "", test)]);
    repo.write("built.py", source);
    assert_untested(&select(&repo, &[&[mean(FIX), ("unit.py", "1", "2")]], &[]), "unit.py: no test");
}

#[test]
fn the_part_of_a_patch_in_a_language_without_tests_is_named() {
    let repo = buggy_with(&[("web/app.js", "", "function f() { return 1 }\n")]);
    assert_untested(&select(&repo, &[&[mean(FIX), ("web/app.js", "1", "2")]], &[]), "web/app.js");
}

#[test]
fn a_status_that_was_red_already_verifies_nothing() {
    assert_untested(&select(&Repo::buggy(), &[&[mean(REGRESSION)]], &["--test", "false"]), "no passing test");
}

#[test]
fn one_test_without_its_server_is_named_although_others_reach_the_change() {
    let test = "\n    def test_stored(self):\n        __import__('socket').create_connection(('127.0.0.1', 48214))\n";
    let chosen = select(&buggy_with(&[(TESTS, "", test)]), &[&[mean(FIX)]], &[]);
    assert_untested(&chosen, "test_stored: a test that cannot reach its server");

    let red = buggy_with(&[(TESTS, "", "\n    def test_red(self):\n        self.fail()\n")]);
    assert_eq!(select(&red, &[&[mean(FIX)]], &[]).verdict.verified, Verified::Regressions);
}

#[test]
fn a_test_that_skips_itself_without_its_server_is_named_and_other_skips_are_counted() {
    let skips = |reason| {
        buggy_with(&[(TESTS, "", &format!("\n    def test_stored(self):\n        self.skipTest('{reason}')\n"))])
    };
    let repo = skips("Redis is not running");
    let chosen = select(&repo, &[&[mean(FIX)]], &[]);
    assert_untested(&chosen, "test_stored: a test that cannot reach its server");
    let doctor = offshoot(&repo).run(&["doctor"]).stdout;
    assert!(doctor.contains("with 1 skipped") && doctor.contains("service = \"redis-server"), "{doctor}");

    let chosen = select(&skips("only on Windows"), &[&[mean(FIX)]], &[]);
    assert_eq!((chosen.verdict.verified, chosen.checks(0).suites[0].skipped_on_base), (Verified::Regressions, 1));
}

#[test]
fn tests_that_need_a_server_are_reported_first_and_run_with_a_service() {
    let connects =
        "__import__('socket').create_connection(('127.0.0.1', 48213)).close(); self.assertEqual(mean([9]), 9)";
    let tests: String = (0..20).map(|number| format!("\n    def test_{number}(self):\n        {connects}\n")).collect();
    let repo = buggy_with(&[(TESTS, "", &tests)]);
    let breaks = "sum(values) / len(values) % 9";
    let server = Server::scripted(buggy::attempt(breaks));
    let solved = offshoot(&repo).solve(&server, buggy::ISSUE, &[crate::support::ONCE, &["--json"]].concat());
    assert!(solved.stderr.find("--service").unwrap() < solved.stderr.find("attempt 1").unwrap(), "{}", solved.stderr);
    assert_eq!(solved.json()["verified"], "none");

    let listens = "python3 -c \"import socket; s = socket.create_server(('127.0.0.1', 48213)); [s.accept() for _ in range(999)]\"";
    assert_eq!(select(&repo, &[&[mean(breaks)]], &["--service", listens]).checks(0).regressions.len(), 20);
    let steps = [Reply::bash(buggy::TEST_COMMAND)];
    crate::support::play_with(&offshoot(&repo), steps, &["--service", listens]).saw(0, "OK");
    select(&repo, &[&[mean(FIX)]], &["--service", "echo no disk; false"]).outcome.exits(2).says("no disk");
}

#[test]
fn a_reproduction_that_never_runs_the_fix_is_shown_and_verifies_nothing() {
    for command in ["! git diff --quiet".to_owned(), format!("grep -qF '{FIX}' stats.py")] {
        let done = Reply::call("task_done", json!({"reproduction": {"command": command}}));
        let (server, repo) = (Server::scripted([buggy::edit(FIX), done]), Repo::buggy());
        let offshoot = offshoot(&repo);
        let solved = offshoot.solve(&server, buggy::ISSUE, &["-n", "1", "--selector", "evidence", "--json"]);
        assert_eq!(solved.success().json()["verified"], "regressions");
        let tree = Store::new(offshoot.home()).latest(repo.path()).unwrap().database().unwrap().tree().unwrap();
        let run = tree.attempts[0].checks.clone().unwrap().reproduction.unwrap();
        assert_eq!(
            (run.command, run.base.status, run.patched.status, run.shows_fix),
            (command, Some(1), Some(0), false)
        );
    }
}

#[test]
fn the_summary_and_the_json_give_the_counts_the_proof_and_what_is_untested() {
    let repo = buggy_with(&[
        (TESTS, "", "\n    def test_half(self):\n        self.assertEqual(mean([1, 2]), 1.5)\n"),
        ("web/app.js", "", "function f() { return 1 }\n"),
    ]);
    let offshoot = offshoot(&repo);
    let chosen = select_with(&offshoot, &repo, &[&[mean(FIX), ("web/app.js", "1", "2")]], &[]);
    let json = chosen.outcome.json();
    let (candidate, proof) = (&json["candidates"][0], json["verified_by"].as_str().unwrap());
    let suite = &candidate["suites"][0];
    assert!(proof.ends_with("test_half") && suite["failed_on_base"] == 1, "{json}");
    assert!(suite["ran_on_patch"] == suite["passed_on_base"] && suite["ran_on_patch"] != 0, "{json}");
    assert!(candidate["untested"][0].as_str().unwrap().starts_with("web/app.js"), "{json}");
    let shown = offshoot.run(&["show"]);
    let said = shown.stdout + &shown.stderr;
    for line in [&format!("By {proof}"), "passing on the base and 1 failing there", "Untested web/app.js"] {
        assert!(said.contains(line), "{said}");
    }
}
