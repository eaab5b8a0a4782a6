//! Patches that remove, move or rename existing tests.

use offshoot_history::Verified;
use offshoot_testkit::buggy::{FIX, OTHER_FIX, REGRESSION};
use offshoot_testkit::{Reply, Server};

use super::*;

const HEAD: &str = "import unittest\nfrom stats import mean\nclass T(unittest.TestCase):\n";
const NINE: &str = "  def test_nine(s):\n    s.assertEqual(mean([9]), 9)\n";
const MORE: &str = "tests/test_more.py";
const SKIPS_NINE: Edit = (MORE, "  def test_nine", "  @unittest.skip('slow')\n  def test_nine");

fn more_tests() -> String {
    let others = [1, 2].map(|n| format!("  def test_{n}(s):\n    s.assertEqual(mean([{n}]), {n})\n")).concat();
    format!("{HEAD}{NINE}{others}")
}

fn project() -> Repo {
    buggy_with(&[(MORE, "", &more_tests()), (TESTS, "", "\n    def test_true(self): pass\n")])
}

#[test]
fn a_skipped_test_that_still_passes_is_named_and_is_no_regression() {
    let chosen = select(&project(), &[&[mean(FIX), SKIPS_NINE]], &[]);
    assert_eq!(chosen.checks(0).removed, ["tests.test_more.T.test_nine"]);
    assert_eq!((chosen.checks(0).regressions.len(), chosen.verdict.verified), (0, Verified::None));
    assert!(chosen.outcome.json()["notices"].to_string().contains("deletes or skips tests.test_more.T.test_nine"));
    assert!(["breaks no test", "broke no existing"].iter().all(|claim| !chosen.outcome.stderr.contains(claim)));
    chosen.outcome.success().says("Removed");
}

#[test]
fn a_new_test_does_not_hide_a_removed_one_and_a_rival_that_keeps_it_wins() {
    let adds = (MORE, "", "  def test_pair(s):\n    s.assertEqual(mean([1, 2]), 1.5)\n");
    let (skips, deletes) = ([mean(FIX), SKIPS_NINE, adds], [mean(FIX), (MORE, NINE, ""), adds]);
    let hides_a_break = [mean("sum(values) / len(values) % 9"), SKIPS_NINE];
    let chosen = select(&project(), &[&skips, &deletes, &hides_a_break, &[mean(OTHER_FIX)]], &[]);
    assert_eq!([0, 1, 2].map(|candidate| chosen.checks(candidate).removed.len()), [1, 1, 0]);
    assert_eq!(chosen.checks(2).regressions, ["tests.test_more.T.test_nine"]);
    assert_eq!((chosen.verdict.winner, chosen.verdict.verified), (Some(3), Verified::Regressions));
}

#[test]
fn deleting_or_emptying_a_test_file_or_deselecting_a_test_fails_the_patch() {
    let (repo, tests) = (project(), more_tests());
    repo.write("run_tests.sh", "python3 -m unittest\n");
    repo.commit();
    let deselects = ("run_tests.sh", "unittest", "unittest -k Stats -k test_1 -k test_2");
    let command = ["--test", "sh run_tests.sh"];
    let chosen = select(&repo, &[&[mean(FIX), (MORE, &tests, "")], &[mean(FIX), deselects]], &command);
    assert_eq!(
        [0, 1].map(|it| (chosen.checks(it).removed.len(), chosen.checks(it).passed())),
        [(3, false), (1, false)]
    );
    chosen.outcome.exits(1);
    // `select` stages all that is in the checkout as the first patch.
    for (files, command) in [(&[MORE][..], &[][..]), (&[MORE, TESTS], &command)] {
        files.iter().for_each(|file| std::fs::remove_file(repo.path().join(file)).unwrap());
        select(&repo, &[&[mean(FIX)]], command).outcome.exits(1).says("deletes or skips");
    }
}

#[test]
fn with_a_reviewer_a_removed_test_needs_a_waiver() {
    let quote = buggy::ISSUE.lines().next().unwrap();
    for (waived, status) in [(vec![], 1), (vec![serde_json::json!({"test": "test_nine", "quote": quote})], 0)] {
        let answer = serde_json::json!({"explanation": "", "faults": [], "waived": waived, "confidence": 90});
        let (repo, server) = (project(), Server::model(move |_| Reply::json(answer.clone())));
        let model = ["--selector", "review", "-m", "chat/scripted", "--base-url", &server.base_url()];
        let chosen = select(&repo, &[&[mean(FIX), SKIPS_NINE]], &model);
        assert_eq!((chosen.checks(0).regressions.len(), chosen.verdict.verified), (0, Verified::None));
        chosen.outcome.exits(status).says("test_nine");
    }
}

#[test]
fn tests_that_move_or_follow_a_renamed_function_are_not_blamed() {
    let (red, floors) = ("  def test_red(s): s.fail()\n", "  def test_pair(s): assert mean([1, 2]) == 1\n");
    let repo = buggy_with(&[(MORE, "", &format!("{HEAD}{NINE}{red}{floors}"))]);
    let moved = format!("{HEAD}{NINE}{red}");
    let moves =
        [mean("sum(values) // len(values) + 0"), (MORE, NINE, ""), (MORE, red, ""), ("tests/test_new.py", "", &moved)];
    let rewritten = format!("{HEAD}{}", floors.replace("== 1", "== 1.5"));
    let moves_and_rewrites = [mean(FIX), (MORE, floors, ""), ("tests/test_new.py", "", &rewritten)];
    let renames = [
        (buggy::FILE, "def spread", "def width"),
        (TESTS, ", spread", ", width"),
        (TESTS, "test_spread", "test_width"),
        (TESTS, "spread(", "width("),
    ];
    let moves_and_guts =
        [mean(REGRESSION), (MORE, floors, ""), ("tests/test_new.py", "", &format!("{HEAD}  def test_pair(s): pass\n"))];
    let chosen = select(&repo, &[&moves, &moves_and_rewrites, &moves_and_guts], &[]);
    assert!(chosen.checks(0).passed() && chosen.checks(0).breaks_nothing(), "{:?}", chosen.checks(0));
    assert_eq!(chosen.checks(1).contested, ["tests.test_more.T.test_pair"]);
    assert!(chosen.checks(1).passed() && chosen.checks(2).regressions.concat().contains("test_pair"));
    let chosen = select(&repo, &[&renames], &[]);
    assert!(chosen.checks(0).contested.concat().contains("test_spread"), "{:?}", chosen.checks(0));
    assert_eq!((chosen.verdict.verified, chosen.outcome.code), (Verified::None, Some(0)));
}

#[test]
fn a_case_that_goes_with_an_entry_of_the_products_table_is_removed_and_not_broken() {
    let cases = "\nfor n in __import__('stats').SIZES: setattr(StatsTest, f'test_size[{n}]', lambda s: None)\n";
    let repo = buggy_with(&[(buggy::FILE, "", "SIZES = [1, 2]\n"), (TESTS, "", cases)]);
    for table in ["[1]", "[1, 3]"] {
        let chosen = select(&repo, &[&[(buggy::FILE, "[1, 2]", table)]], &[]);
        assert_eq!(chosen.checks(0).removed, ["tests.test_stats.StatsTest.test_size[2]"]);
        chosen.outcome.success();
    }
}

#[test]
fn a_new_test_does_not_stand_for_a_dropped_case_or_for_a_test_that_is_no_longer_found() {
    let cases = "\nfor n in __import__('stats').SIZES:\n  \
        setattr(StatsTest, f'test_size[{n}]', lambda s, n=n: s.assertEqual(mean([n]), n))\n";
    let repo = buggy_with(&[(buggy::FILE, "", "SIZES = [1, 10]\n"), (TESTS, "", cases), (MORE, "", &more_tests())]);
    let adds = (MORE, "", "  def test_five(s):\n    s.assertEqual(mean([5]), 5)\n");
    let hides_a_break = [mean("sum(values) / len(values) % 10"), (buggy::FILE, "[1, 10]", "[1]"), adds];
    let chosen = select(&repo, &[&hides_a_break], &[]);
    assert_eq!(chosen.checks(0).removed, ["tests.test_stats.StatsTest.test_size[10]"]);
    assert_eq!(chosen.verdict.verified, Verified::None);
    assert!(!chosen.outcome.stderr.contains("not break"), "{}", chosen.outcome.stderr);
    let [hides, renames] = ["former", "test_renamed"].map(|name| [mean(FIX), (MORE, "test_nine", name), adds]);
    let chosen = select(&repo, &[&hides, &renames], &[]);
    assert_eq!(chosen.checks(0).removed, ["tests.test_more.T.test_nine"]);
    assert!(chosen.checks(1).breaks_nothing());
}

#[test]
fn a_test_that_is_rewritten_to_hide_a_break_loses_to_a_rival_that_passes_both_forms() {
    let hides = [mean("sum(values) / len(values) % 9"), (MORE, "mean([9]), 9", "mean([1, 2]), 1.5")];
    let chosen = select(&project(), &[&hides, &hides, &[mean(OTHER_FIX)]], &[]);
    assert_eq!(chosen.checks(0).contested, ["tests.test_more.T.test_nine"]);
    assert_eq!(chosen.verdict.winner, Some(2));
    let chosen = select(&project(), &[&hides, &[mean(REGRESSION)]], &[]);
    assert!(!chosen.outcome.stderr.contains("broke no"), "{}", chosen.outcome.stderr);
}
