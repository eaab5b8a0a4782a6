//! Whatever a model replies, the attempt ends for a named reason and keeps its patch.

use offshoot_testkit::buggy::{self, FILE, FIX, ISSUE};
use offshoot_testkit::{Reply, Repo, Server};
use serde_json::{Value, json};

use crate::support::{ONCE, offshoot, play};

/// Makes the fix and then gives `reply` for ever. Returns the ending and the number of requests.
fn stuck_on(reply: impl Fn(usize) -> Reply + Send + Sync + 'static, arguments: &[&str]) -> (Value, usize) {
    let server = Server::model(move |prompt| if prompt.index == 0 { buggy::edit(FIX) } else { reply(prompt.index) });
    let arguments = [ONCE, &["--json", "--no-test"], arguments].concat();
    let result = offshoot(&Repo::buggy()).solve(&server, ISSUE, &arguments).success().json();
    assert!(result["patch"].as_str().unwrap().contains(FIX));
    (result["candidates"][0]["ending"].clone(), server.request_count())
}

#[test]
fn a_stuck_model_is_stopped_soon() {
    let cases = [
        (Reply::default(), "no_tool_calls"),
        (Reply::text("I think that does it."), "no_tool_calls"),
        (Reply::raw_call("bash", "{"), "malformed_calls"),
        (Reply::bash("echo again"), "looping"),
    ];
    for (reply, expected) in cases {
        let (ending, requests) = stuck_on(move |_| reply.clone(), &[]);
        assert_eq!(ending, expected);
        assert!((3..20).contains(&requests), "{requests} requests before {expected}");
    }
}

#[test]
fn the_step_limit_is_exact() {
    let ended = stuck_on(|index| Reply::bash(format!("echo {index}")), &["--max-steps", "4"]);
    assert_eq!(ended, (json!("step_limit"), 4));
}

#[test]
fn polling_a_slow_build_earns_a_warning_and_no_more() {
    let mut steps = vec![Reply::bash("sleep 0.01; echo still building"); 5];
    steps.push(buggy::edit(FIX));
    let server = Server::scripted(steps);
    let outcome = offshoot(&Repo::buggy()).solve(&server, ISSUE, &[ONCE, &["--no-test"]].concat()).success();
    assert!(outcome.stdout.contains(FIX) && server.prompts()[5].mentions("will be stopped at"));
}

#[test]
fn each_malformed_call_gets_its_own_complaint() {
    let turn = Reply::raw_call("bash", "{\"command\": ")
        .and(Reply::raw_call("bash", "[1]"))
        .and(Reply::call("bash", json!({"command": {"run": "ls"}})))
        .and(Reply::call("bash", json!({})))
        .and(Reply::call("teleport", json!({})))
        .and(Reply::bash("echo fine"));
    let played = play(&Repo::buggy(), [turn]);
    played.saw(0, "JSON").saw(1, "object").saw(2, "string").saw(3, "command").saw(4, "teleport").saw(5, "fine");
    assert!(!played.results.concat().contains("cut off"));
}

#[test]
fn a_reply_that_was_cut_off_runs_nothing() {
    let partial =
        Reply::raw_call("str_replace_editor", r#"{"command": "create", "path": "stats.py", "file_text": "de"#);
    let played = play(&Repo::buggy(), [Reply::bash(format!("rm {FILE}")).and(partial).cut_off()]);
    assert_eq!(played.saw(0, "cut off").saw(1, "cut off").patch(), "");
}

#[test]
fn calls_in_one_turn_run_in_order_even_beside_task_done() {
    let turn = buggy::edit(FIX).and(Reply::bash("cp stats.py copy.py")).and(Reply::task_done());
    let played = play(&Repo::buggy(), [turn]);
    assert_eq!((played.patch().matches(FIX).count(), &played.candidate["steps"]), (2, &json!(1)));
}

#[test]
fn the_coder_gets_its_tools_and_the_projects_instructions_and_history_only_grows() {
    let (repo, server) = (Repo::buggy(), Server::scripted(buggy::attempt(FIX)));
    repo.write("AGENTS.md", "Never round in this project.\n");
    offshoot(&repo).solve(&server, ISSUE, ONCE).success();
    let prompts = server.prompts();
    assert!(prompts[0].mentions(ISSUE) && prompts[0].mentions("Never round in this project."));
    for tool in ["bash", "str_replace_editor", "sequential_thinking", "task_done"] {
        assert!(prompts[0].has_tool(tool), "{tool}");
    }
    for pair in prompts.windows(2) {
        let [earlier, later] = [0, 1].map(|index| pair[index].body["messages"].as_array().unwrap());
        assert!(later.starts_with(earlier) && pair[0].body["tools"] == pair[1].body["tools"]);
    }
}
