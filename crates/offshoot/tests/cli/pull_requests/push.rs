//! `apply --branch NAME --push`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use offshoot_testkit::buggy::{BUG, FILE, ISSUE, NON_FIX, REGRESSION, REPRODUCTION, TEST_COMMAND};
use offshoot_testkit::{Outcome, Running};

use super::*;
use crate::support::offshoot;

impl Hosted {
    fn on_github(&self) -> Offshoot {
        offshoot(&self.repo).env("GH_HOST", self.server.url()).env("GH_ENTERPRISE_TOKEN", TOKEN)
    }

    fn on_gitlab(&self) -> Offshoot {
        offshoot(&self.repo).env("GITLAB_HOST", self.server.url()).env("GITLAB_TOKEN", TOKEN)
    }

    /// Makes a run whose candidates put each of these in the place of the bug.
    fn select(&self, offshoot: &Offshoot, expressions: &[&str], flags: &[&str]) {
        let names: Vec<_> = (1..=expressions.len()).map(|number| format!("../{number}.patch")).collect();
        for (name, expression) in names.iter().zip(expressions) {
            fs::write(self.repo.path().join(name), self.repo.patch_replacing(FILE, BUG, expression)).unwrap();
        }
        Running::start(offshoot.command(&[&["select"], flags].concat()).args(names)).wait().success();
    }
}

fn push(offshoot: &Offshoot, branch: &str) -> Outcome {
    offshoot.run(&["apply", "--branch", branch, "--push"])
}

#[test]
fn each_forge_gets_a_draft_whose_text_is_the_evidence_and_stays_text() {
    for is_github in [true, false] {
        let hosted = Hosted::new();
        let offshoot = if is_github { hosted.on_github() } else { hosted.on_gitlab() };
        let hostile = format!("cc @everyone\n```\n/merge\n<img src=x> Closes #1 [skip ci] {TOKEN}");
        let steps = [buggy::edit(FIX), Reply::call("task_done", json!({"summary": hostile.replace('\n', " ")}))];
        let review = json!({"explanation": hostile, "faults": [], "waived": [], "confidence": 90});
        let model = Server::model(
            move |it| if it.is_review() { Reply::json(review.clone()) } else { steps[it.depth()].clone() },
        );
        let page = format!("{}/o/r{}/issues/7", hosted.server.url(), if is_github { "" } else { "/-" });
        let issue = format!("# #2 by @everyone\n\nSource: {page}\n\n{ISSUE}");
        offshoot.solve(&model, &issue, &["--accept", REPRODUCTION, "--test", TEST_COMMAND]).success();
        hosted.repo.git(&["tag", "-am", "Private", "v1"]);
        hosted.repo.git(&["config", "push.followTags", "true"]);

        assert_eq!(push(&offshoot, "fix").success().stdout, "https://forge.example/1\n");
        assert_eq!(hosted.refs(), ["fix", "main"]);
        let (opened, commit) = (hosted.last_opened(), git(&hosted.bare, &["show", "fix"]));
        let body = opened[if is_github { "body" } else { "description" }].as_str().unwrap();
        if is_github {
            assert_eq!([&opened["draft"], &opened["base"]], [&json!(true), &json!("main")]);
        } else {
            assert!(opened["title"].as_str().unwrap().starts_with("Draft: Fix") && opened["target_branch"] == "main");
        }
        let (ours, quoted) = body.split_once("```text\n").unwrap();
        assert!(ours.starts_with("**Verified:** the acceptance command passes") && ours.contains(&page), "{body}");
        assert!(quoted.contains(TEST_COMMAND) && quoted.contains("confidence 90") && quoted.contains("<img"), "{body}");
        assert!(
            quoted.find("```") == Some(quoted.len() - 4) && !body.contains("\n/") && !ours.contains("<img"),
            "{body}"
        );
        assert!(commit.contains(FIX) && commit.contains("everyone"), "{commit}");
        for text in ["@everyone", "#1", "#2", "[skip ci]", TOKEN] {
            assert!(!opened.to_string().contains(text) && !commit.contains(text), "{text}:\n{opened:#}\n{commit}");
        }
    }
}

#[test]
fn a_message_stays_as_written_unless_we_push_it() {
    let hosted = Hosted::new();
    let (offshoot, title) = (hosted.on_github(), "Fix @property, as in #12");
    offshoot.solve(&Server::scripted(buggy::attempt(FIX)), title, &["--no-test"]).success();
    offshoot.run(&["apply", "--branch", "local"]).success();
    assert_eq!(hosted.repo.git(&["log", "-1", "--format=%s", "local"]).trim(), title);
    push(&offshoot, "local").exits(3).says("may mention people");
    assert_eq!(hosted.refs(), ["main"]);

    // What was made for pushing is pushed on a second try too.
    hosted.repo.git(&["remote", "add", "backup", "../backup.git"]);
    offshoot.run(&["apply", "--branch", "pushed", "--push", "--remote", "backup"]).exits(3);
    push(&offshoot, "pushed").success();
    assert_eq!(git(&hosted.bare, &["log", "-1", "--format=%s", "pushed"]).trim(), "Fix ＠property, as in ＃12");

    hosted.repo.git(&["push", "-q", "origin", "local"]);
    push(&offshoot, "local").success();
}

#[test]
fn the_text_claims_only_what_was_shown_of_that_commit() {
    let hosted = Hosted::new();
    let offshoot = hosted.on_github();
    let body_of = |branch: &str, flags: &[&str]| {
        offshoot.run(&[&["apply", "--push", "--branch", branch], flags].concat()).success();
        hosted.last_opened()["body"].as_str().unwrap().to_owned()
    };
    let checks = ["--accept", REPRODUCTION, "--test", TEST_COMMAND];
    hosted.select(&offshoot, &[FIX, REGRESSION, buggy::OTHER_FIX], &checks);
    let body = body_of("broken", &["--attempt", "2"]);
    assert!(body.starts_with("**This patch fails a check.**") && body.contains("test_mean_of_three"), "{body}");
    assert!(!body.contains("Verified") && body.contains("Best ../2.patch"), "{body}");
    let others = [body_of("one", &["--attempt", "1"]), body_of("three", &["--attempt", "3"])];
    let runner_up = others.iter().find(|body| body.contains("not the patch that Offshoot chose")).unwrap();
    assert!(runner_up.starts_with("**Unverified:**") && others.iter().any(|it| it.starts_with("**Verified:**")));

    hosted.repo.write("notes.py", "uncommitted = True\n");
    hosted.select(&offshoot, &[FIX], &checks);
    let body = body_of("elsewhere", &[]);
    assert!(body.starts_with("**Unverified:** the run checked the patch on other files"), "{body}");
}

#[test]
fn running_it_again_finishes_the_job() {
    for is_github in [true, false] {
        let hosted = Hosted::new();
        let offshoot = if is_github { hosted.on_github() } else { hosted.on_gitlab() };
        hosted.select(&offshoot, &[FIX], &["--no-test"]);
        let hook = hosted.bare.join("hooks/pre-receive");
        fs::create_dir_all(hook.parent().unwrap()).and_then(|()| fs::write(&hook, "#!/bin/sh\nexit 1\n")).unwrap();
        fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)).unwrap();
        hosted.repo.git(&["config", "remote.origin.receivepack", "env -u GIT_CONFIG_PARAMETERS git receive-pack"]);
        push(&offshoot, "fix").exits(3).says("was not pushed").says("The same command");
        fs::remove_file(hook).unwrap();

        hosted.repo.git(&["switch", "-q", "fix"]);
        hosted.repo.git(&["commit", "-q", "--amend", "-m", "Signed by hand"]);
        hosted.is_down.store(true, Ordering::SeqCst);
        push(&offshoot, "fix").exits(3).says("502");
        hosted.is_down.store(false, Ordering::SeqCst);
        for said in ["Opened a draft", "open already"] {
            assert_eq!(push(&offshoot, "fix").success().says(said).stdout, "https://forge.example/1\n");
        }
        assert_eq!(hosted.opened.lock().len(), 1);
        assert_eq!(git(&hosted.bare, &["log", "--format=%s", "main..fix"]), "Signed by hand\n");
    }
}

#[test]
fn no_branch_is_moved_and_no_other_commit_is_published() {
    let hosted = Hosted::new();
    let (offshoot, repo) = (hosted.on_github(), &hosted.repo);
    repo.git(&["push", "-q", "origin", "main:release"]);
    hosted.select(&offshoot, &[FIX, NON_FIX], &["--no-test", "--accept", REPRODUCTION]);
    push(&offshoot, "release").exits(3).says("has another `release`");
    push(&offshoot, "main").exits(2).says("already exists");
    offshoot.run(&["apply", "--attempt", "2", "--branch", "other"]).success();
    push(&offshoot, "other").exits(2).says("already exists");
    offshoot.run(&["apply", "--branch", "lost", "--push", "--remote", "none"]).exits(2).says("no remote `none`");

    repo.commit_files(&[("plans.txt", "Not for anyone yet.")]);
    push(&offshoot, "fix").exits(3).says("push those first");
    assert_eq!(hosted.refs(), ["main", "release"]);
    assert_eq!(git(&hosted.bare, &["rev-list", "--count", "--all"]), "1\n");
    assert_eq!(hosted.server.request_count(), 0);

    // Others may push after the user's last fetch.
    repo.git(&["push", "-q", "origin", "main"]);
    let later = git(&hosted.bare, &["commit-tree", "main^{tree}", "-p", "main", "-m", "Later"]);
    git(&hosted.bare, &["update-ref", "refs/heads/main", later.trim()]);
    push(&offshoot, "fix").success();
}

#[test]
fn a_secret_is_never_pushed() {
    let hosted = Hosted::new();
    let offshoot = hosted.on_github();
    let key = |end: &str| format!("ghp_{}{end}", "aB3dE6gH9".repeat(3));
    hosted.repo.commit_files(&[("fixture.py", format!("TOKEN = '{}'\n", key("old")))]).git(&["push", "-q"]);
    hosted.repo.write(".env", "DATABASE_PASSWORD=correct9horse7battery\n");
    for (number, secret) in [TOKEN, "correct9horse7battery", &key("new")].into_iter().enumerate() {
        hosted.select(&offshoot, &[&format!("{FIX} or '{secret}'")], &["--no-test"]);
        let refused = push(&offshoot, &format!("leak-{number}")).exits(3).says("a secret in stats.py");
        assert!(!refused.stderr.contains(secret));
    }
    assert_eq!(hosted.refs(), ["main"]);

    // The user may know better.
    hosted.repo.git(&["push", "-q", "origin", "leak-2"]);
    push(&offshoot, "leak-2").success();
    hosted.select(&offshoot, &[&format!("{FIX} or '{}'", key("old"))], &["--no-test"]);
    push(&offshoot, "public-already").success();
}

#[test]
fn a_token_goes_only_to_the_remotes_own_server() {
    let (hosted, elsewhere) = (Hosted::new(), Server::start(|_| HttpReply::new(404)));
    let tokens = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"];
    let offshoot = tokens.iter().fold(offshoot(&hosted.repo), |offshoot, name| offshoot.env(name, TOKEN));
    let offshoot = offshoot.env("GH_HOST", elsewhere.url());
    hosted.select(&offshoot, &[FIX], &["--no-test"]);
    push(&offshoot, "fix").exits(3).says("Pushed fix").says("GH_HOST or GITLAB_HOST");
    let offshoot = offshoot.env("GITLAB_HOST", hosted.server.url()).env("GITLAB_TOKEN", "");
    push(&offshoot, "fix").exits(3).says("set GITLAB_TOKEN");
    assert_eq!(hosted.server.request_count() + elsewhere.request_count(), 0);
    let offshoot = offshoot.env("GITLAB_TOKEN", "an-expired-token");
    push(&offshoot, "fix").exits(3).says("Bad credentials").says("refuses the token in GITLAB_TOKEN");

    hosted.repo.git(&["remote", "add", "backup", "../remote.git"]);
    offshoot.run(&["apply", "--branch", "copy", "--push", "--remote", "backup"]).success().says("is a directory");
    assert_eq!(hosted.refs(), ["copy", "fix", "main"]);
}
