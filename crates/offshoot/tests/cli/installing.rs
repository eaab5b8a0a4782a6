//! What a new user needs: the settings and the profile that `doctor` prints, and the manual pages.

use std::fs;

use offshoot_testkit::{Repo, Running};

use crate::support::{BINARY, offshoot};
use crate::upkeep::in_namespaces;

fn unittest(imports: &str, statement: &str) -> String {
    format!("import unittest, {imports}\nclass T(unittest.TestCase):\n  def test(self):\n    {statement}\n")
}

/// The lines that `doctor` prints for the configuration.
fn suggested(repo: &Repo) -> String {
    let report = offshoot(repo).run(&["doctor"]).stdout;
    report[report.find("[repository.").unwrap_or_else(|| panic!("{report}"))..].to_owned()
}

#[track_caller]
fn assert_tests_pass_with(repo: &Repo, configuration: &str) {
    let report = offshoot(repo).configured(configuration).run(&["doctor"]).success().stdout;
    assert!(report.contains("1 passed and 0 failed") && !report.contains("[repository."), "{configuration}{report}");
}

#[test]
fn doctor_suggests_a_test_command_that_can_be_pasted() {
    let repo = Repo::named("a \"quoted\" name");
    repo.commit_files(&[("greet.sh", "echo hello\n")]);
    assert!(suggested(&repo).contains("\n# test = \"COMMAND\""));

    repo.write("scripts/test.sh", "#!/bin/sh\ntest $(sh greet.sh) = hello\n");
    repo.git(&["add", "--chmod=+x", "scripts"]);
    repo.git(&["checkout", "--", "scripts"]);
    assert_tests_pass_with(&repo, &suggested(&repo));
}

#[test]
fn doctor_suggests_the_build_that_makes_a_missing_module() {
    let test = unittest("generated", "assert generated.ANSWER == 42");
    let repo = Repo::with_files(&[("test_it.py", &*test), ("build.sh", "echo ANSWER = 42 >generated.py\n")]);
    repo.git(&["add", "--chmod=+x", "build.sh"]);
    repo.git(&["checkout", "--", "build.sh"]);
    assert_tests_pass_with(&repo, &suggested(&repo));
}

#[test]
fn doctor_suggests_a_service_where_tests_cannot_connect() {
    let connecting_to = |port: u16| {
        Repo::with_files(&[(
            "test_it.py",
            unittest("socket", &format!("socket.create_connection(('127.0.0.1', {port}))")),
        )])
    };
    assert!(suggested(&connecting_to(6379)).contains("\nservice = \"redis-server"));

    let repo = connecting_to(8123);
    let lines = suggested(&repo).replace("# service", "service").replace("COMMAND", "python3 -m http.server 8123");
    assert_tests_pass_with(&repo, &lines);
}

#[test]
fn doctor_suggests_installing_a_package_s_dependencies_and_nothing_for_a_test_that_merely_fails() {
    let test = unittest("absent_library", "pass");
    let repo =
        Repo::with_files(&[("api/test_it.py", &*test), ("api/pyproject.toml", ""), ("api/requirements.txt", "")]);
    let lines = suggested(&repo);
    assert!(lines.contains("\nsetup = \"cd api && ") && lines.contains("pip install -r requirements.txt"), "{lines}");

    repo.commit_files(&[("api/test_it.py", &*unittest("os", "self.fail()")), ("api/Makefile", "all:\n")]);
    let report = offshoot(&repo).run(&["doctor"]).success().stdout;
    assert!(report.contains("1 failed") && !report.contains("[repository."), "{report}");
}

#[test]
fn doctor_prints_the_profile_for_this_binary_where_apparmor_restricts_user_namespaces() {
    let repo = Repo::buggy();
    let restrict = "echo 0 >/proc/sys/user/max_user_namespaces && mount -t tmpfs none /proc/sys/kernel && \
                    echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
    let offshoot = offshoot(&repo);
    let report = Running::start(&mut in_namespaces(restrict, &offshoot.command(&["doctor"]))).wait().exits(2).stdout;
    let binary = fs::canonicalize(BINARY).unwrap();
    let rule = format!("\"{}\" flags=(unconfined) {{\n  userns,", binary.display());
    assert!(report.contains("/etc/apparmor.d/") && report.contains(&rule), "{report}");
}

#[test]
fn each_command_gets_a_manual_page_with_its_flags() {
    let repo = Repo::buggy();
    offshoot(&repo).run(&["man", "-o", "pages/man1"]).success();
    assert!(repo.read("pages/man1/offshoot.1").contains(r"offshoot\-solve(1)"));
    assert!(repo.read("pages/man1/offshoot-solve.1").contains(r"\-\-budget"));
}
