//! Where `sample`, `replay` and `auto` start their attempts, and when they stop.

use std::collections::VecDeque;

use offshoot_testkit::buggy::{self, FIX, ISSUE, NON_FIX, OTHER_FIX, REGRESSION, REPRODUCTION};
use offshoot_testkit::{Prompt, Reply, Repo, Server, script};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::offshoot;

/// A coder that reads two files, makes the next of these edits (the last for ever), and ends with `done`.
pub fn coder(edits: &[&'static str], done: Reply) -> impl Fn(&Prompt) -> Reply + Send + Sync + use<> {
    let edits = Mutex::new(VecDeque::from(edits.to_vec()));
    move |prompt| match prompt.depth() {
        0 => Reply::bash("cat stats.py"),
        1 => Reply::view("tests/test_stats.py"),
        2 => {
            let mut edits = edits.lock();
            buggy::edit(if edits.len() > 1 { edits.pop_front().unwrap() } else { edits[0] })
        }
        _ => done.clone(),
    }
}

fn with_reproduction() -> Reply {
    Reply::call("task_done", json!({"summary": "Divide exactly.", "reproduction": {"command": REPRODUCTION}}))
}

fn solve(server: &Server, flags: &[&str]) -> Value {
    offshoot(&Repo::buggy()).solve(server, ISSUE, &[&["--json"], flags].concat()).success().json()
}

pub fn each(result: &Value, field: &str) -> Vec<Value> {
    result["candidates"].as_array().unwrap().iter().map(|candidate| candidate[field].clone()).collect()
}

pub fn chose(result: &Value, expression: &str) -> bool {
    result["patch"].as_str().unwrap().contains(&format!("+    return {expression}\n"))
}

#[test]
fn models_rotate_at_the_root_and_a_branch_keeps_its_parents() {
    let server = Server::model(coder(&[FIX], Reply::task_done()));
    let result = solve(&server, &["-m", "chat/second", "--strategy", "replay", "-n", "8", "--seed", "1", "--no-test"]);
    let (models, parents) = (each(&result, "model"), each(&result, "branched_from"));
    let roots: Vec<_> = (0..8).filter(|&index| parents[index].is_null()).map(|index| &models[index]).collect();
    assert_eq!(roots[..3], ["chat/scripted", "chat/second", "chat/scripted"]);
    assert!(roots.len() < 8);
    for (model, parent) in models.iter().zip(&parents).filter(|(_, parent)| !parent.is_null()) {
        assert_eq!(*model, models[parent["attempt"].as_u64().unwrap() as usize - 1]);
    }
    assert_eq!(result["savings"]["explored"], roots.len());
    assert!(result["savings"]["tokens"].as_u64().unwrap() > 0);
}

#[test]
fn the_same_seed_gives_the_same_tree() {
    let tree = |seed: &str| {
        let server = Server::model(coder(&[FIX], Reply::task_done()));
        each(&solve(&server, &["--strategy", "replay", "-n", "12", "--seed", seed, "--no-test"]), "branched_from")
    };
    assert_eq!(tree("1"), tree("1"));
    assert_ne!(tree("1"), tree("2"));
}

#[test]
fn replay_only_explores_while_every_patch_regresses() {
    let server = Server::model(coder(&[REGRESSION], Reply::task_done()));
    let outcome = offshoot(&Repo::buggy()).solve(&server, ISSUE, &["--strategy", "replay", "-n", "6", "--json"]);
    let result = outcome.exits(1).says("Every patch so far breaks a test").json();
    assert!(each(&result, "branched_from").iter().all(Value::is_null));
}

#[test]
fn auto_stops_when_two_attempts_agree_and_pass_each_others_reproductions() {
    let server = Server::model(coder(&[FIX], with_reproduction()));
    let result = solve(&server, &["-n", "10", "--price", "1,5", "--selector", "evidence"]);
    assert_eq!((each(&result, "patch").len(), &result["stopped"]), (2, &json!("agreement")));
    assert_eq!(result["verified"], "reproduction");
    assert_eq!(server.prompts().len(), 8, "no model is paid to choose");
    assert!(result["savings"]["cost_usd"].as_f64() > result["usage"]["cost_usd"].as_f64());
}

#[test]
fn auto_goes_on_when_attempts_agree_on_a_patch_that_fails_their_reproduction() {
    let server = Server::model(coder(&[NON_FIX, NON_FIX, NON_FIX, FIX], with_reproduction()));
    let result = solve(&server, &["-n", "10", "--selector", "evidence"]);
    assert!(chose(&result, FIX), "{result}");
    assert!(each(&result, "patch").len() < 10);
}

#[test]
fn auto_branches_before_the_edit_with_a_note_on_what_failed() {
    let server = Server::model(coder(&[REGRESSION, FIX], Reply::task_done()));
    let result = solve(&server, &["-n", "10", "--accept", REPRODUCTION, "--selector", "evidence"]);
    assert_eq!(each(&result, "branched_from"), [Value::Null, json!({"attempt": 1, "step": 3})]);
    assert_eq!((&result["stopped"], &result["verified"]), (&json!("accepted"), &json!("accept")));
    let prompts = server.prompts();
    let (redone, branch) = (&prompts[2].body["messages"], &prompts[4].body["messages"]);
    let (note, prefix) = branch.as_array().unwrap().split_last().unwrap();
    assert_eq!(prefix, redone.as_array().unwrap());
    assert!([REGRESSION, "test_mean_of_three"].iter().all(|text| note.to_string().contains(text)), "{note}");
}

#[test]
fn none_of_these_buys_more_attempts() {
    // The fifth attempt starts afresh and agrees with the first, which ends the search.
    let edits = ["max(values)", "min(values)", "len(values)", "0.5", "max(values)", "values[0]", OTHER_FIX];
    let coder = coder(&edits, Reply::task_done());
    let server = Server::model(move |prompt| match prompt.has_tool("select_patch") {
        true => script(&[Reply::call("select_patch", json!({"explanation": "All wrong.", "choice": 0}))], prompt),
        false if prompt.has_tool("confirm_patch") => Reply::call("confirm_patch", json!({"correct": false})),
        false => coder(prompt),
    });
    let result = solve(&server, &["-n", "8", "-j", "1", "--no-test", "--selector", "agents"]);
    assert_eq!(each(&result, "patch").len(), 8);
    let prompts = server.prompts();
    let first_vote = prompts.iter().position(|prompt| prompt.has_tool("select_patch")).unwrap();
    assert!(prompts[first_vote..].iter().any(|prompt| prompt.has_tool("task_done")));
}
