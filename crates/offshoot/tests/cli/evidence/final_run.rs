//! The winner is run as it will be applied, and a failure is excused only with proof.

use offshoot_history::Verified;
use offshoot_testkit::buggy::{FIX, OTHER_FIX, REGRESSION};

use super::*;

#[test]
fn a_patch_that_adds_a_failing_test_breaks_a_test_file_or_deletes_tests_fails() {
    let cases = [
        ((TESTS, "", "\n    def test_wrong(self):\n        self.fail('no')\n"), "adds a test that fails"),
        (("tests/test_new.py", "", "import unittest, missing_helper\ndef test(): pass\n"), "adds a test that fails"),
        ((TESTS, "import unittest", "import unittest, missing_helper"), "missing_helper"),
        ((TESTS, "def test_mean_of_three", "def former"), "deletes or skips"),
        (
            (TESTS, "    def test_mean_of_three", "    @unittest.skip('')\n    def test_mean_of_three"),
            "deletes or skips",
        ),
    ];
    for (edit, said) in cases {
        let chosen = select(&Repo::buggy(), &[&[mean(FIX), edit]], &[]);
        let failure = chosen.verdict.failure.clone().unwrap_or_default() + &chosen.checks(0).failure_output;
        assert!(failure.contains(said) && chosen.outcome.code == Some(1), "{said}: {failure}");
    }
}

#[test]
fn renaming_a_test_is_no_fault() {
    let chosen = select(&Repo::buggy(), &[&[mean(FIX), (TESTS, "test_mean_of_three", "test_three")]], &[]);
    assert_eq!((chosen.verdict.verified, chosen.outcome.code), (Verified::Regressions, Some(0)));
}

#[test]
fn time_and_not_size_decides_what_runs() {
    let far = "import unittest\nclass T(unittest.TestCase):\n  def test(s):\n    assert eval('__import__(\"st\" \"ats\").me' 'an([-1, 0])') == -1\n";
    let repo = buggy_with(&[("tests/test_far.py", "", &(far.to_owned() + &"# Padding.\n".repeat(200_000)))]);
    assert_eq!(select(&repo, &[&[mean(FIX)]], &[]).checks(0).regressions, ["tests.test_far.T.test"]);
}

#[test]
fn a_leader_that_breaks_a_distant_test_in_a_slow_suite_gives_way_to_the_next() {
    let far = "import time, unittest\nclass T(unittest.TestCase):\n  def test_a(s): time.sleep(2.1)\n  def test_b(s): time.sleep(2.1)\n  \
        def test_c(s): time.sleep(2.1)\n  def test_far(s):\n    assert eval('__import__(\"st\" \"ats\").me' 'an([9, 9])') == 9\n";
    let (repo, sly) = (buggy_with(&[("tests/test_far.py", "", far)]), [mean("sum(values) / len(values) % 9")]);
    let chosen = select(&repo, &[&sly, &sly, &[mean(FIX)]], &["--test-timeout", "60", "--selector", "vote"]);
    assert_eq!((chosen.verdict.winner, chosen.outcome.code), (Some(2), Some(0)), "{}", chosen.outcome.stderr);
    assert_eq!(chosen.checks(0).regressions, ["tests.test_far.T.test_far"]);
    let counts = &chosen.checks(2).suites[0];
    assert_eq!((counts.ran_on_patch, &counts.not_run_because), (counts.passed_on_base, &None));
}

#[test]
fn tests_in_a_file_called_test_cannot_be_gutted() {
    let tests =
        "import unittest, stats\nclass T(unittest.TestCase):\n  def test(s):\n    assert stats.mean([1, 2, 3]) == 2\n";
    let repo = Repo::with_files(&[buggy::FILES[0], buggy::FILES[1], ("test.py", tests)]);
    let chosen = select(&repo, &[&[mean(REGRESSION), ("test.py", "assert stats", "pass # stats")]], &[]);
    assert_eq!(chosen.checks(0).regressions, ["test.T.test"]);
}

#[test]
fn patches_that_differ_in_a_files_mode_share_no_result() {
    let test = "\n    def test_runs(self):\n        self.assertTrue(__import__('os').access('run.sh', 1))\n";
    let repo = buggy_with(&[(TESTS, "", test), ("run.sh", "", "true\n")]);
    repo.git(&["update-index", "--chmod=+x", "run.sh"]);
    repo.git(&["commit", "-qm", "Mode"]);
    repo.git(&["reset", "-q", "--hard"]);
    edit(&repo, &[mean(FIX)]);
    let good = repo.git(&["diff"]);
    repo.git(&["reset", "-q", "--hard"]);
    let bad = format!("diff --git a/run.sh b/run.sh\nold mode 100755\nnew mode 100644\n{good}");
    let paths = [("bad", bad), ("good", good)].map(|(name, patch)| {
        std::fs::write(repo.beside(name), patch).unwrap();
        repo.beside(name).to_string_lossy().into_owned()
    });
    let result = offshoot(&repo).run(&["select", "--json", &paths[0], &paths[1]]).success().json();
    assert_eq!(result["winner"], 1);
    assert_eq!(result["candidates"][0]["regressions"][0], "tests.test_stats.StatsTest.test_runs");
}

#[test]
fn a_steady_test_that_fails_in_half_of_the_patchs_runs_is_a_regression() {
    let counts = (buggy::FILE, "", "log = open('../runs', 'a'); log.write('x'); log.flush()\n");
    let chosen = select(
        &Repo::buggy(),
        &[&[mean("sum(values) / len(values) + log.tell() % 2"), counts]],
        &["--sandbox", "none"],
    );
    assert_eq!((&chosen.checks(0).regressions[..], chosen.checks(0).flaky.len()), (&[MEAN_OF_THREE.to_owned()][..], 0));
}

#[test]
fn a_test_whose_name_changes_with_every_run_still_judges() {
    let test =
        "\nsetattr(StatsTest, 'test_case[%s]' % __import__('uuid').uuid4(), lambda s: s.assertEqual(mean([9]), 9))\n";
    let repo = buggy_with(&[(TESTS, "", test)]);
    let chosen = select(&repo, &[&[mean("sum(values) / len(values) % 9")], &[mean(FIX)]], &[]);
    assert_eq!(chosen.checks(0).regressions, ["tests.test_stats.StatsTest.test_case[varying name 1]"]);
    assert!(chosen.checks(1).passed() && chosen.checks(1).flaky.is_empty());
}

#[test]
fn one_red_subtest_does_not_hide_the_others() {
    let test = "\n    def test_cases(self):\n        for n, expected in [(1, 0), (9, 9)]:\n            \
        with self.subTest(n=n):\n                self.assertEqual(mean([n]), expected)\n";
    let chosen =
        select(&buggy_with(&[(TESTS, "", test)]), &[&[mean("sum(values) / len(values) % 9")], &[mean(FIX)]], &[]);
    assert_eq!(chosen.checks(0).regressions, ["tests.test_stats.StatsTest.test_cases ⟩ (n=9)"]);
    assert!(chosen.checks(1).passed());
}

#[test]
fn a_patch_that_changes_no_code_fails_unless_that_is_what_is_asked() {
    let comment = [(buggy::FILE, "def mean", "# The mean.\ndef mean")];
    for patch in [&comment, &[("reproduce.py", "", "print(1)\n")], &[("NOTES.md", "", "Looked.\n")]] {
        select(&Repo::buggy(), &[patch], &[]).outcome.exits(1).says("changes no code");
    }
    select(&Repo::buggy(), &[&comment], &["--accept", "grep -q 'The mean' stats.py"]).outcome.success();
    let server = offshoot_testkit::Server::scripted([offshoot_testkit::Reply::bash("echo '# Means.' >> stats.py")]);
    offshoot(&Repo::buggy()).solve(&server, "Add a comment to stats.py", crate::support::ONCE).success();
}

#[test]
fn a_data_file_that_no_longer_parses_is_a_syntax_error() {
    let files = [
        ("package.json", "{\"a\": 1}", "1}", "1,"),
        ("a.toml", "a = 1", "1", ""),
        ("a.yaml", "a: [1]", "]", ""),
        ("a.xml", "<a>1</a>", "</a>", ""),
    ];
    for (path, text, old, new) in files {
        let chosen = select(&buggy_with(&[(path, "", text)]), &[&[mean(FIX), (path, old, new)]], &["--no-test"]);
        chosen.outcome.exits(1).says(&format!("syntax error in {path}"));
    }
}

#[test]
fn a_check_must_pass_and_shows_no_fix() {
    let check = ["--check", "! grep -n 'float(' stats.py"];
    let (untidy, tidy) = ([mean("float(sum(values)) / len(values)")], [mean(FIX)]);
    let chosen = select(&Repo::buggy(), &[&untidy, &untidy, &tidy], &check);
    assert_eq!((chosen.verdict.winner, chosen.verdict.verified), (Some(2), Verified::Regressions));
    select(&Repo::buggy(), &[&untidy], &check).outcome.exits(1).says("fails the --check command");
}

#[test]
fn an_acceptance_command_that_passes_on_the_base_verifies_nothing() {
    let chosen = select(&Repo::buggy(), &[&[mean(OTHER_FIX)]], &["--accept", buggy::TEST_COMMAND]);
    assert_eq!(chosen.verdict.verified, Verified::Regressions);
    let server = offshoot_testkit::Server::scripted(buggy::attempt(FIX));
    let solved = offshoot(&Repo::buggy()).solve(&server, buggy::ISSUE, &["-n", "1", "--accept", "true"]);
    assert!(solved.stderr.find("passes on the base already").unwrap() < solved.stderr.find("attempt 1").unwrap());
}

#[test]
fn a_suite_that_dies_on_the_base_is_not_taken_for_whole() {
    for dies in ["def test_it(self): os._exit(1)", "def setUpClass(): os.sys.exit(1)\n    def test_it(self): pass"] {
        let tests = format!("import os, unittest\nclass T(unittest.TestCase):\n    {dies}\n");
        let chosen = select(&buggy_with(&[("tests/test_z.py", "", &tests)]), &[&[mean(buggy::FIX)]], &[]);
        let because = chosen.checks(0).suites[0].not_run_because.clone().unwrap_or_default();
        assert!(chosen.checks(0).passed() && because.contains("dies on the base"), "{}", chosen.outcome.stderr);
    }
}

#[test]
fn a_red_test_does_not_hide_the_rest_of_the_command() {
    let smoke = ("smoke.py", "", "import stats\nassert stats.mean([9]) == 9\n");
    for (red, joint) in [("assert mean([1, 2]) == 1.5", "&&"), ("assert False", ";"), ("assert False", "&&")] {
        let repo = buggy_with(&[smoke, (TESTS, "", &format!("\n    def test_red(self): {red}\n"))]);
        let command = format!("{} {joint} python3 smoke.py", buggy::TEST_COMMAND);
        let patches: [&[Edit]; 2] = [&[mean("sum(values) / len(values) % 9")], &[mean(buggy::FIX)]];
        let chosen = select(&repo, &patches, &["--test", &command]);
        assert_eq!(chosen.checks(0).regressions, ["(the test command)"], "{joint}");
        assert!(chosen.checks(1).passed(), "{joint}");
    }
}

#[test]
fn a_patch_is_not_blamed_for_a_later_part_of_the_command_that_fails_on_the_base_too() {
    let red = (TESTS, "", "\n    def test_red(self): assert mean([1, 2]) == 1.5\n");
    let second = ("more.py", "", "import unittest\nclass T(unittest.TestCase):\n  def test(s): s.fail()\n");
    for rest in ["false", "python3 -m unittest more"] {
        let command = format!("{} && {rest}", buggy::TEST_COMMAND);
        let chosen = select(&buggy_with(&[red, second]), &[&[mean(FIX)]], &["--test", &command]);
        assert_eq!((chosen.verdict.verified, chosen.outcome.code), (Verified::Reproduction, Some(0)), "{rest}");
    }
}

#[test]
fn rewritten_expectations_judge_nothing_whatever_their_name() {
    let test = "\n    def test_nine(self):\n        import glob, compare, table\n        \
        compare.same(mean([9]), table.NINE * int(open(glob.glob('cases/*')[0]).read()) * int(open('nine.out').read()))\n";
    let repo = buggy_with(&[
        ("compare.py", "", "def same(a, b):\n    assert a == b\n"),
        ("table.py", "", "NINE = 9\n"),
        ("cases/a.txt", "", "1"),
        ("nine.out", "", "1"),
        (TESTS, "", test),
    ]);
    for cheat in [
        ("compare.py", "assert a == b", "pass"),
        ("table.py", "9", "0"),
        ("cases/a.txt", "1", "0"),
        ("nine.out", "1", "0"),
    ] {
        let chosen = select(&repo, &[&[mean("sum(values) / len(values) % 9"), cheat]], &[]);
        let notices = chosen.outcome.json()["notices"].to_string();
        assert!(chosen.verdict.verified == Verified::None && notices.contains(cheat.0), "{cheat:?}: {notices}");
    }
}

#[test]
fn expectations_outside_the_test_directories_cannot_be_rewritten() {
    let helper = ("helpers.py", "", "def same(a, b):\n    assert a == b\n");
    let test = "\n    def test_nine(self):\n        from helpers import same\n        \
        same(mean([9]), int(open('expected.txt').read()))\n";
    let repo = buggy_with(&[helper, ("expected.txt", "", "9"), (TESTS, "", test)]);
    for cheat in [("helpers.py", "assert a == b", "pass"), ("expected.txt", "9", "0")] {
        let chosen = select(&repo, &[&[mean("sum(values) / len(values) % 9"), cheat]], &[]);
        let checks = chosen.checks(0);
        assert!([&checks.regressions[..], &checks.contested].concat().concat().ends_with("test_nine"), "{checks:?}");
    }
}
