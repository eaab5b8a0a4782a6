//! `refine`: going on from a patch, and adding only the rest to the checkout.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offshoot_testkit::buggy::{BUG, FILE, FIX, ISSUE, OTHER_FIX, REGRESSION, REPRODUCTION};
use offshoot_testkit::{Offshoot, Prompt, Reply, Repo, Role, Server, Usage, wait_until};
use serde_json::json;

use crate::select::{patch, save};
use crate::strategies::each;
use crate::support::{ONCE, offshoot};

const ADD_NOTES: &str = "Keep it, and add notes. `echo notes > notes.txt`";
const ADD_MORE: &str = "Add more. `echo more > more.txt`";

fn replacing(old: &str, new: &str) -> String {
    format!("`sed -i 's|{old}|{new}|' {FILE}`")
}

/// Runs the last command in backquotes of the user's latest message, and is then done.
pub fn obey(prompt: &Prompt) -> Reply {
    if prompt.is_review() {
        return Reply::review(90, &[]);
    }
    let last = prompt.messages.last().filter(|message| message.role == Role::User);
    let commands = last.into_iter().flat_map(|message| message.text.split('`').skip(1).step_by(2));
    commands
        .filter(|it| it.starts_with("sed") || it.starts_with("echo"))
        .last()
        .map_or_else(Reply::task_done, Reply::bash)
}

fn issue() -> String {
    format!("{ISSUE} {}", replacing(BUG, FIX))
}

fn solved(repo: &Repo, flags: &[&str]) -> (Offshoot, Server) {
    let (offshoot, server) = (offshoot(repo), Server::model(obey));
    offshoot.solve(&server, &issue(), flags).success();
    (offshoot, server)
}

fn last_review(server: &Server) -> Prompt {
    server.prompts().into_iter().rfind(Prompt::is_review).unwrap()
}

fn status(repo: &Repo) -> String {
    repo.git(&["status", "--porcelain"])
}

#[test]
fn it_keeps_the_patch_and_the_conversation_and_is_reviewed_against_both_requests() {
    let repo = Repo::buggy();
    // The first attempt takes all of its steps.
    let (offshoot, server) = solved(&repo, &["--max-steps", "2"]);
    let result = offshoot.run(&["refine", ADD_NOTES, "--json"]).success().json();
    assert_eq!((&result["winner"], &result["verified"]), (&json!(1), &json!("regressions")), "{result:#}");
    assert_eq!(each(&result, "branched_from")[1], json!({"attempt": 1, "step": 3}));
    assert!(server.prompts()[3].messages.starts_with(&server.prompts()[1].messages));
    assert!([ISSUE, ADD_NOTES, FIX, "+notes"].iter().all(|text| last_review(&server).mentions(text)));

    let whole = offshoot.run(&["refine", ADD_MORE]).success().stdout;
    assert!([ADD_NOTES, ADD_MORE].iter().all(|text| last_review(&server).mentions(text)));
    assert_eq!(status(&repo), "");
    assert_eq!(status(repo.apply(whole)), " M stats.py\n?? more.txt\n?? notes.txt\n");

    let retried = offshoot.run(&["retry", "--json"]).success().json();
    assert_eq!(each(&retried, "branched_from")[3], json!({"attempt": 3, "step": 5}));
    assert!(retried["candidates"][3]["patch"].as_str().unwrap().contains("+more"));
}

#[test]
fn only_the_rest_is_added_to_a_patch_that_was_edited_or_committed() {
    let repo = Repo::buggy();
    let (offshoot, _server) = solved(&repo, &["--no-test", "--apply"]);
    repo.commit();
    offshoot.run(&["refine", &replacing(FIX, OTHER_FIX)]).success();
    offshoot.run(&["apply", "--branch", "rest"]).success();
    assert!(repo.git(&["show", "rest:stats.py"]).contains(OTHER_FIX));
    offshoot.run(&["apply"]).success().says("on top of attempt 1");

    let mine = repo.read(FILE).replace(OTHER_FIX, "my_own(values)");
    repo.write(FILE, &mine);
    offshoot.run(&["refine", ADD_NOTES, "--apply"]).success().says("Applied to 1 file").says("edits to stats.py");
    assert_eq!([repo.read(FILE), repo.read("notes.txt")], [&mine, "notes\n"]);
    offshoot.run(&["apply"]).success().says("already applied");
    offshoot.run(&["refine", &replacing(OTHER_FIX, FIX), "--apply"]).exits(1).says("conflicts");
    assert_eq!(repo.read(FILE), mine);
}

#[test]
fn a_patch_that_git_applied_gets_the_rest_and_one_that_git_removed_comes_back_whole() {
    let repo = Repo::buggy();
    let (offshoot, _server) = solved(&repo, &["--no-test"]);
    repo.apply(offshoot.run(&["show", "--patch"]).stdout);
    offshoot.run(&["refine", &replacing(FIX, OTHER_FIX), "--apply"]).success().says("on top of attempt 1");
    repo.git(&["checkout", "."]);
    offshoot.run(&["refine", ADD_NOTES, "--apply"]).success().says("Applied to 2 files");
    assert!(repo.read(FILE).contains(OTHER_FIX));
    // This leaves the patch's new file.
    repo.git(&["checkout", "."]);
    offshoot.run(&["refine", ADD_MORE, "--apply"]).success().says("removed from stats.py and stays out");
    assert_eq!(status(&repo), "?? more.txt\n?? notes.txt\n");
}

#[test]
fn it_goes_on_from_the_runner_up_that_was_applied_and_forgets_a_follow_up_that_was_undone() {
    let repo = Repo::buggy();
    let (offshoot, server) = solved(&repo, &["--no-test", "--apply"]);
    offshoot.run(&["retry", "--hint", &replacing(BUG, OTHER_FIX), "--apply"]).success();
    offshoot.run(&["apply", "--attempt", "1"]).success();
    offshoot.run(&["refine", ADD_NOTES, "--apply"]).success().says("from attempt 1");
    offshoot.run(&["undo"]).success().says("follow-up to attempt 1");
    offshoot.run(&["refine", ADD_MORE, "--apply"]).success().says("from attempt 1");
    assert!(!last_review(&server).mentions(ADD_NOTES));
    assert_eq!(status(&repo), " M stats.py\n?? more.txt\n");
    assert!(repo.read(FILE).contains(FIX));

    offshoot.run(&["undo"]).success();
    offshoot.run(&["undo"]).success();
    assert_eq!(status(&repo), "");
    offshoot.run(&["refine", ADD_NOTES, "--attempt", "2", "--apply"]).success();
    assert!(repo.read(FILE).contains(OTHER_FIX));
}

#[test]
fn the_earlier_patch_does_not_win_when_the_follow_up_changes_nothing_or_breaks_a_test() {
    let repo = Repo::buggy();
    let (offshoot, server) = solved(&repo, &[]);
    offshoot.run(&["refine", "Think again.", "--apply"]).exits(1).says("the same as before the follow-up");
    assert_eq!(server.request_count(), 4);
    let broken = offshoot.run(&["refine", &replacing(FIX, REGRESSION), "--apply", "--json"]).exits(1).json();
    assert!(broken["failure"].as_str().unwrap().contains("test_mean_of_three"), "{broken:#}");
    // Its faults went back to it once.
    assert_eq!(each(&broken, "branched_from")[3..], [json!({"attempt": 3, "step": 6})]);
    assert_eq!(status(&repo), "");
    offshoot.run(&["refine", &replacing(REGRESSION, OTHER_FIX), "--apply"]).success();
    assert!(repo.read(FILE).contains(OTHER_FIX));
}

#[test]
fn a_run_with_no_patch_goes_on_and_a_refused_follow_up_leaves_the_run_as_it_was() {
    let repo = Repo::buggy();
    let (offshoot, server) = (offshoot(&repo), Server::model(|prompt| obey(prompt).costing(Usage::new(1_000_000, 0))));
    let flags = [ONCE, &["--no-test", "--price", "1,1", "--budget", "1.2", "--json"]].concat();
    let before = offshoot.solve(&server, ISSUE, &flags).exits(1).json();
    offshoot.run(&["refine", ADD_NOTES]).exits(2).says("--budget");
    offshoot.run(&["refine", " "]).exits(2).says("empty");
    offshoot.run(&["refine", before["run"].as_str().unwrap()]).exits(2).says("is a run's id");
    assert_eq!(offshoot.run(&["show", "--json"]).json(), before);
    assert!(offshoot.run(&["refine", &replacing(BUG, FIX), "--budget", "9"]).success().stdout.contains(FIX));
    assert!(!server.prompts().last().unwrap().mentions(ADD_NOTES));
}

#[test]
fn a_file_that_a_follow_up_names_is_no_stray() {
    let repo = Repo::buggy();
    let (offshoot, _server) = solved(&repo, &["--no-test"]);
    let follow_up = "Add demo.py. `echo 'print(1)' | tee {demo,other}.py`";
    let result = offshoot.run(&["refine", follow_up, "--json"]).success().json();
    assert_eq!(result["candidates"][1]["strays"], json!(["other.py"]));
}

#[test]
fn a_follow_up_that_was_killed_is_resumed() {
    let (repo, is_killed) = (Repo::buggy(), Arc::new(AtomicBool::new(false)));
    let seen = Arc::clone(&is_killed);
    let server = Server::model(move |prompt| {
        wait_until("the kill", || prompt.depth() < 3 || seen.load(Ordering::SeqCst));
        obey(prompt)
    });
    let offshoot = offshoot(&repo);
    offshoot.solve(&server, &issue(), &["--no-test", "--apply"]).success();
    let running = offshoot.spawn(&["refine", ADD_NOTES]);
    wait_until("the second step", || server.request_count() == 5);
    running.kill();
    is_killed.store(true, Ordering::SeqCst);
    offshoot.run(&["refine", ADD_MORE]).exits(2).says("offshoot resume");
    offshoot.run(&["resume", "--apply"]).success().says("on top of attempt 1");
    assert!(last_review(&server).mentions(ADD_NOTES));
    assert_eq!(status(&repo), " M stats.py\n?? notes.txt\n");
}

#[test]
fn a_given_patch_or_one_whose_sandbox_is_gone_is_refined_in_a_new_run() {
    let (repo, server) = (Repo::buggy(), Server::model(obey));
    let (offshoot, url) = (offshoot(&repo), server.base_url());
    offshoot.run(&["select", &save(&repo, "a.patch", patch(&repo, FIX))]).success();
    offshoot.run(&["refine", ADD_NOTES]).exits(2).says("-m");
    offshoot.run(&["refine", ADD_NOTES, "-m", "chat/scripted", "--base-url", &url, "--apply"]).success();
    assert_eq!(status(&repo), " M stats.py\n?? notes.txt\n");

    offshoot.run(&["gc"]).success();
    let rest = offshoot.run(&["refine", ADD_MORE, "--apply"]).success().says("cleaned up").stdout;
    assert!(rest.contains("+more") && !rest.contains(FIX), "{rest}");
    assert_eq!(status(&repo), " M stats.py\n?? more.txt\n?? notes.txt\n");
}

#[test]
fn with_no_isolation_the_users_edits_outlast_a_follow_up() {
    let repo = Repo::buggy();
    let (offshoot, _server) = solved(&repo, &["--no-test", "--apply", "--sandbox", "none"]);
    repo.write("mine.txt", "mine\n");
    offshoot.run(&["refine", ADD_NOTES, "--apply"]).success().says("on top of attempt 1");
    assert_eq!(status(&repo), " M stats.py\n?? mine.txt\n?? notes.txt\n");
}

#[test]
fn a_failing_command_alone_is_an_issue() {
    let (repo, server) = (Repo::buggy(), Server::scripted(offshoot_testkit::buggy::attempt(FIX)));
    let (offshoot, url) = (offshoot(&repo), server.base_url());
    let command = ["solve", "--accept", REPRODUCTION, "-m", "chat/scripted", "--base-url", &url, "--apply", "--json"];
    let solved = offshoot.run(&command).success();
    assert_eq!(solved.json()["verified"], "accept");
    assert_eq!(solved.stderr.matches(" with chat/scripted at ").count(), 1, "{}", solved.stderr);
    assert!(server.prompts()[0].mentions("AssertionError") && last_review(&server).mentions("AssertionError"));
    let requests = server.request_count();
    offshoot.run(&command).exits(2).says("nothing to fix");
    assert_eq!(server.request_count(), requests);
}
