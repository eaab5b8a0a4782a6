//! Projects as they really are: packages, misleading names, and tests that need more than the code.

use offshoot_history::Verified;
use offshoot_testkit::Server;
use offshoot_testkit::buggy::{FIX, REGRESSION};

use super::*;

const DOUBLE: &str = "def double(n):\n    return n * 2\n";

fn test_of(module: &str) -> String {
    format!(
        "import unittest\nfrom {module} import double\nclass T(unittest.TestCase):\n  def test(s):\n    assert double(3) == 6\n"
    )
}

fn monorepo() -> Repo {
    let repo = Repo::named("monorepo");
    for package in ["api", "worker"] {
        let path = |name: &str| format!("services/{package}/{name}");
        repo.write(&path("pyproject.toml"), "[project]\n").write(&path("AGENTS.md"), format!("Rules of {package}."));
        repo.write(&path(&format!("{package}.py")), DOUBLE).write(&path("test_it.py"), test_of(package));
    }
    repo.commit();
    repo
}

#[test]
fn each_changed_package_runs_its_own_suite() {
    let (api, worker) = (("services/api/api.py", "n * 2", "n + n"), ("services/worker/worker.py", "n * 2", "n * n"));
    let chosen = select(&monorepo(), &[&[api, worker], &[api]], &[]);
    assert_eq!(chosen.checks(0).regressions, ["test_it.T.test"]);
    assert_eq!((chosen.verdict.winner, chosen.verdict.verified), (Some(1), Verified::Regressions));
    assert_eq!(chosen.checks(1).suites.len(), 1);
}

#[test]
fn the_package_that_the_user_runs_from_is_the_project() {
    let repo = monorepo();
    let offshoot = Offshoot::new(crate::support::BINARY, repo.path().join("services/api"));
    for arguments in [&[][..], &["--test", "python3 -m unittest test_it"]] {
        let chosen = select_with(&offshoot, &repo, &[&[("services/api/api.py", "n * 2", "n * n")]], arguments);
        assert_eq!(chosen.checks(0).regressions, ["test_it.T.test"], "{}", chosen.outcome.stderr);
    }
    let server = Server::scripted([]);
    offshoot.solve(&server, buggy::ISSUE, crate::support::ONCE);
    let prompt = &server.prompts()[0];
    assert!(
        prompt.mentions("Rules of api") && prompt.mentions("cd services/api &&") && !prompt.mentions("Rules of worker")
    );
}

#[test]
fn product_code_that_is_named_like_a_test_is_product_code() {
    for (path, module) in
        [("shop/ab_test.py", "shop.ab_test"), ("spec/parser.py", "spec.parser"), ("test_list.py", "test_list")]
    {
        let repo =
            Repo::with_files(&[(path, DOUBLE), ("tests/__init__.py", ""), ("tests/test_it.py", &test_of(module))]);
        let accept = format!("python3 -c 'from {module} import double; assert double(9) == 0'");
        let chosen =
            select(&repo, &[&[(path, "n * 2", "n * n")], &[(path, "n * 2", "n % 9 * 2")]], &["--accept", &accept]);
        assert_eq!(chosen.checks(0).regressions, ["tests.test_it.T.test"], "{path}");
        assert_eq!((chosen.verdict.winner, chosen.verdict.verified), (Some(1), Verified::Accept), "{path}");
        assert!(!chosen.verdict.reason.contains("changes no code"), "{path}");
    }
}

#[test]
fn a_test_can_commit_in_a_new_repository() {
    let test = "\n    def test_commits(self):\n        \
        self.assertEqual(__import__('os').system('cd $(mktemp -d) && git init -q && git commit -q --allow-empty -m a'), 0)\n        \
        self.assertEqual(mean([1, 2, 3]), 2)\n";
    let chosen = select(&buggy_with(&[(TESTS, "", test)]), &[&[mean(REGRESSION)], &[mean(FIX)]], &[]);
    assert_eq!(chosen.checks(0).regressions[0], "tests.test_stats.StatsTest.test_commits");
}

#[test]
fn doctor_runs_the_tests_and_leaves_no_run() {
    let repo = buggy_with(&[(TESTS, "", "\n    def test_red(self):\n        self.fail()\n")]);
    let offshoot = offshoot(&repo);
    assert!(offshoot.run(&["doctor"]).success().stdout.contains("passed and 1 failed in the sandbox"));
    assert!(
        offshoot.run(&["doctor", "--test", "no-such-runner"]).exits(2).stdout.contains("cannot run in the sandbox")
    );
    assert!(Store::new(offshoot.home()).runs().unwrap().is_empty());
}
