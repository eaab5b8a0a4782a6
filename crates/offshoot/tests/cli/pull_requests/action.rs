//! The Action's script, in the environment that GitHub documents for a runner.

use std::fs;
use std::path::Path;

use offshoot_testkit::Outcome;

use super::*;
use crate::support::BINARY;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../integrations/github/run.py");
const HOSTILE: &str = "$(touch ../ran) `touch ../ran` \"; touch ../ran #' --budget none";

/// Runs one step for a label that `sender` added, and gives its outputs too.
fn step(hosted: &Hosted, model: &Server, name: &str, sender: &str, label: &str) -> (Outcome, String) {
    let (repo, server) = (&hosted.repo, hosted.server.url());
    let issue = json!({
        "number": 7, "title": format!("Mean {HOSTILE}"), "body": format!("{}\r\n::error::{HOSTILE}", buggy::ISSUE),
        "html_url": format!("{server}/o/r/issues/7"), "updated_at": "2027-01-02T00:00:00Z",
    });
    let event = json!({"action": "labeled", "label": {"name": label}, "sender": {"login": sender}, "issue": issue});
    fs::write(repo.beside("event.json"), event.to_string())
        .and_then(|()| fs::write(repo.beside("outputs"), ""))
        .unwrap();
    let flags = format!("-m chat/m --base-url {} -n 1 --test '{}'", model.base_url(), buggy::TEST_COMMAND);
    let runner = Offshoot::new("python3", repo.path())
        .path_first(Path::new(BINARY).parent().unwrap())
        .env("GITHUB_EVENT_NAME", "issues")
        .env("GITHUB_EVENT_PATH", repo.beside("event.json"))
        .env("GITHUB_OUTPUT", repo.beside("outputs"))
        .env("GITHUB_REPOSITORY", "o/r")
        .env("GITHUB_API_URL", format!("{server}/api/v3"))
        .env("GITHUB_SERVER_URL", server)
        .env("GH_TOKEN", TOKEN)
        .env("INPUT_LABEL", "offshoot")
        .env("INPUT_ARGUMENTS", flags);
    (runner.run(&["-I", SCRIPT, name]), fs::read_to_string(repo.beside("outputs")).unwrap())
}

#[test]
fn a_writers_label_gets_a_draft_for_the_issue_as_it_stood() {
    let (hosted, model) = (Hosted::new(), Server::scripted(buggy::attempt(FIX)));
    let (outcome, outputs) = step(&hosted, &model, "check", "writer", "Offshoot");
    assert_eq!((outcome.success().stdout, &*outputs, model.request_count()), (String::new(), "allowed=true\n", 0));

    let (outcome, outputs) = step(&hosted, &model, "solve", "writer", "offshoot");
    let log = outcome.success().stdout;
    assert!(outputs.ends_with("pull-request=https://forge.example/1\n"), "{outputs}");
    assert!(log.starts_with("::stop-commands::") && !log.contains(TOKEN), "{log}");
    let (opened, told) = (hosted.last_opened(), &model.prompts()[0]);
    assert!(opened["draft"] == true && opened["body"].as_str().unwrap().contains("/o/r/issues/7"), "{opened:#}");
    assert!(git(&hosted.bare, &["show", opened["head"].as_str().unwrap()]).contains(FIX));
    assert!(told.mentions(HOSTILE) && told.mentions("It floors.") && !told.mentions("Added later."));
    assert!(!hosted.repo.beside("ran").exists());
}

#[test]
fn nobody_else_starts_a_run_and_a_failing_patch_is_not_pushed() {
    let (hosted, model) = (Hosted::new(), Server::scripted(buggy::attempt(buggy::REGRESSION)));
    for (sender, label, cause) in [("triager", "offshoot", "no write access"), ("writer", "bug", "another one")] {
        let (outcome, outputs) = step(&hosted, &model, "solve", sender, label);
        assert!(outcome.success().stdout.contains(cause) && outputs == "allowed=false\n");
    }
    step(&hosted, &model, "solve", "unknown[bot]", "offshoot").0.exits(1).says("404");
    assert_eq!(model.request_count(), 0);

    let (outcome, _) = step(&hosted, &model, "solve", "writer", "offshoot");
    assert!(outcome.exits(1).stdout.contains("test_mean_of_three"));
    assert!(hosted.refs() == ["main"] && hosted.opened.lock().is_empty());
}

#[test]
fn git_logs_in_once_and_with_the_actions_token() {
    let (hosted, model) = (Hosted::new(), Server::scripted(buggy::attempt(FIX)));
    hosted.repo.git(&["config", "--remove-section", &format!("url.{}", hosted.bare.display())]);
    hosted.repo.git(&["config", &format!("http.{}/.extraheader", hosted.server.url()), "Authorization: Basic left"]);
    step(&hosted, &model, "solve", "writer", "offshoot").0.exits(3);
    let of_git = hosted.server.requests().into_iter().find(|request| request.path.starts_with("/o/r.git")).unwrap();
    let logins: Vec<_> = of_git.headers.iter().filter(|(name, _)| name == "Authorization").map(|it| &it.1).collect();
    // That is `x-access-token:` and the token.
    assert_eq!(logins, ["Basic eC1hY2Nlc3MtdG9rZW46YS10b2tlbi1mb3ItMS1zZXJ2ZXI="]);
}
