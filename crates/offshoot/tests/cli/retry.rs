//! Going back to a step of a finished run.

use offshoot_testkit::buggy::{self, FIX, ISSUE, NON_FIX};
use offshoot_testkit::{Offshoot, Reply, Repo, Server, script};
use serde_json::{Value, json};

use crate::strategies::{chose, each};
use crate::support::offshoot;

const HINT: &str = "The division must not round.";

/// A run of one attempt that left two marks and made a wrong edit, by a model that does better with the hint.
fn finished_run(repo: &Repo) -> (Offshoot, Server) {
    let server = Server::model(|prompt| {
        let first = Reply::bash("cat stats.py; echo one > /tmp/marks").thinking("Private reasoning.");
        let steps = if prompt.mentions(HINT) {
            [first, Reply::bash("cat /tmp/marks; git status --short"), buggy::edit(FIX)]
        } else {
            [first, Reply::bash("echo two >> /tmp/marks"), buggy::edit(NON_FIX)]
        };
        script(&steps, prompt)
    });
    let offshoot = offshoot(repo);
    offshoot.solve(&server, ISSUE, &["-n", "1", "--selector", "evidence"]).success();
    (offshoot, server)
}

#[test]
fn files_and_conversation_go_back_together() {
    let repo = Repo::buggy();
    let (offshoot, server) = finished_run(&repo);
    let result = offshoot.run(&["retry", "--from", "1:2", "--hint", HINT, "--json"]).success().json();
    assert_eq!(each(&result, "branched_from"), [Value::Null, json!({"attempt": 1, "step": 2})]);
    assert!(chose(&result, FIX));
    let prompts = server.prompts();
    let (hint, prefix) = prompts[4].body["messages"].as_array().unwrap().split_last().unwrap();
    assert_eq!(prefix, prompts[1].body["messages"].as_array().unwrap());
    assert!(hint.to_string().contains(HINT));
    assert_eq!(prompts[5].last_result(), "one\n");
}

#[test]
fn with_no_step_named_it_redoes_the_edit_and_another_model_gets_no_reasoning() {
    let repo = Repo::buggy();
    let (offshoot, server) = finished_run(&repo);
    let result = offshoot.run(&["retry", "--hint", HINT, "-n", "2", "-m", "chat/other", "--json"]).success().json();
    assert_eq!(each(&result, "branched_from")[1..], vec![json!({"attempt": 1, "step": 3}); 2]);
    let branch = &server.prompts()[4];
    assert_eq!(branch.model, "other");
    assert!(branch.mentions(NON_FIX) && !branch.raw.contains("Private reasoning."));
}

#[test]
fn a_step_that_does_not_exist_is_refused_and_the_run_stays_whole() {
    let repo = Repo::buggy();
    let (offshoot, server) = finished_run(&repo);
    let before = offshoot.run(&["show", "--json"]).success().json();
    offshoot.run(&["retry", "--from", "2:1"]).exits(2).says("the run has 1 attempt");
    offshoot.run(&["retry", "--from", "1:9", "--selector", "judge"]).exits(2).says("it has 4 steps");
    offshoot.run(&["retry", "--from", "0:1"]).exits(2).says("from 1");
    offshoot.run(&["retry", "-n", "0"]).exits(2);
    assert_eq!(offshoot.run(&["show", "--json"]).success().json(), before);
    assert_eq!(server.prompts().len(), 4);
}
