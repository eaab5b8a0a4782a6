//! The selectors that ask a model, each path with a scripted one.

use std::collections::{BTreeSet, VecDeque};

use offshoot_testkit::buggy::{FIX, ISSUE, NON_FIX, REPRODUCTION};
use offshoot_testkit::{Outcome, Prompt, Reply, Repo, Server, Usage, script};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::select::{arguments, patch, repo_that_expects_the_bug, save, words};
use crate::support::offshoot;

/// Wrong, and like none of the others.
const ROUNDED: &str = "round(sum(values) // len(values))";
pub const VOTE: &str = "select_patch";
pub const VERIFY: &str = "confirm_patch";
pub const TEST: &str = "submit_test_plan";

/// The number under which the prompt shows the patch that writes `expression`.
pub fn number_of(prompt: &Prompt, expression: &str) -> Option<usize> {
    let mut patches = prompt.messages.iter().flat_map(|message| message.text.split("<patch>").skip(1));
    patches.position(|text| text.contains(&format!("+    return {expression}\n"))).map(|position| position + 1)
}

fn plan(waivers: Value, new_tests: Value) -> Reply {
    Reply::call(TEST, json!({"existing_tests": [], "waivers": waivers, "new_tests": new_tests}))
}

/// A model whose tester has nothing to add, and whose voters cast `votes` as they arrive.
fn panel(confirms: bool, votes: &[&'static str]) -> Server {
    let votes = Mutex::new(VecDeque::from(votes.to_vec()));
    Server::model(move |prompt| {
        if prompt.has_tool(TEST) {
            return plan(json!([]), json!([]));
        }
        if prompt.has_tool(VERIFY) {
            let answer = Reply::call(VERIFY, json!({"explanation": "Tried it.", "correct": confirms}));
            return script(&[Reply::bash("cat stats.py"), answer], prompt);
        }
        let choice = match votes.lock().pop_front().unwrap() {
            "none" => 0,
            "nonsense" => 99,
            expression => number_of(prompt, expression).unwrap(),
        };
        Reply::call(VOTE, json!({"explanation": "Read it.", "choice": choice}))
    })
}

pub fn select_arguments(repo: &Repo, server: &Server, expressions: &[&str], flags: &[&str]) -> Vec<String> {
    let patches: Vec<_> = expressions.iter().map(|expression| patch(repo, expression)).collect();
    let (issue, url) = (save(repo, "issue.md", ISSUE), server.base_url());
    arguments(repo, &patches, &[&["-f", &issue, "-m", "chat/scripted", "--base-url", &url, "--json"], flags].concat())
}

fn select_in(repo: &Repo, server: &Server, expressions: &[&str], flags: &[&str]) -> Outcome {
    offshoot(repo).run(&words(&select_arguments(repo, server, expressions, flags))).success()
}

/// The first two make the leader of the syntax vote.
const POOL: [&str; 4] = [NON_FIX, NON_FIX, FIX, ROUNDED];

fn by_agents(server: &Server) -> Outcome {
    select_in(&Repo::buggy(), server, &POOL, &["--selector", "agents"])
}

fn offered(server: &Server, tool: &str) -> Vec<Prompt> {
    server.prompts().into_iter().filter(|prompt| prompt.has_tool(tool)).collect()
}

#[test]
fn a_confirmed_leader_wins_without_a_vote() {
    let server = panel(true, &[]);
    assert_eq!(by_agents(&server).says("an agent confirmed it").json()["winner"], 0);
    let verifier = offered(&server, VERIFY).pop().unwrap();
    assert!(verifier.last_result().contains(NON_FIX), "its fork has the patch applied");
    assert!(
        ["bash", "str_replace_editor", "code_graph", "sequential_thinking"].iter().all(|tool| verifier.has_tool(tool))
    );
    assert_eq!((offered(&server, TEST).len(), offered(&server, VOTE).len()), (1, 0));
}

#[test]
fn the_verifier_is_told_which_of_the_testers_tests_the_leader_fails() {
    let server = Server::model(|prompt| match number_of(prompt, FIX) {
        _ if prompt.has_tool(TEST) => plan(json!([]), json!([{"files": [], "command": REPRODUCTION}])),
        None => Reply::call(VERIFY, json!({"correct": !prompt.mentions(REPRODUCTION)})),
        Some(fix) => Reply::call(VOTE, json!({"choice": fix})),
    });
    let result = by_agents(&server).json();
    assert_eq!((&result["winner"], &result["verified"]), (&json!(2), &json!("reproduction")));
}

#[test]
fn a_rejected_leader_goes_to_a_vote_that_stops_at_a_majority() {
    let server = panel(false, &[FIX, FIX]);
    assert_eq!(by_agents(&server).json()["winner"], 2);
    let voters = offered(&server, VOTE);
    assert_eq!(voters.len(), 2);
    assert!(voters[0].mentions("Patch 3:") && !voters[0].mentions("Patch 4:"), "a cluster is shown once");
}

#[test]
fn a_tie_earns_another_round_among_those_that_tied() {
    let server = panel(false, &[FIX, ROUNDED, "nonsense", FIX, ROUNDED, FIX]);
    assert_eq!(by_agents(&server).json()["winner"], 2);
    let shows_leader: Vec<_> = offered(&server, VOTE).iter().map(|voter| number_of(voter, NON_FIX).is_some()).collect();
    assert_eq!(shows_leader, [true, true, true, false, false, false]);
}

#[test]
fn a_broken_vote_is_an_abstention_and_never_the_first_patch() {
    assert_eq!(by_agents(&panel(false, &["nonsense", "nonsense", ROUNDED])).json()["winner"], 3);
    let chatty = Server::model(|_| Reply::text("Patch 1, surely."));
    let outcome = select_in(&Repo::buggy(), &chatty, &[ROUNDED, FIX, FIX], &["--selector", "agents"]);
    assert_eq!(outcome.says("the evidence decided").json()["winner"], 1);
}

#[test]
fn none_of_these_is_told_to_the_user() {
    let result = by_agents(&panel(false, &["none", "none"])).says("found no patch right").json();
    assert_eq!(result["none_of_these"], true);
}

#[test]
fn each_voter_can_try_the_patches_in_a_fork_of_its_own() {
    let server = Server::model(|prompt| {
        let Some(fix) = number_of(prompt, FIX).filter(|_| prompt.has_tool(VOTE)) else {
            return Reply::call(VERIFY, json!({"correct": false}));
        };
        let task = &prompt.messages.iter().find(|message| message.text.contains("git apply")).unwrap().text;
        let directory = task.split("git apply ").nth(1).unwrap().split("/1.diff").next().unwrap();
        let try_it = Reply::bash(format!("git apply {directory}/{fix}.diff && {REPRODUCTION} && echo works"));
        let choice = if prompt.depth() > 0 && prompt.last_result().contains("works") { fix } else { 0 };
        script(&[try_it, Reply::call(VOTE, json!({"choice": choice}))], prompt)
    });
    let outcome = select_in(&Repo::buggy(), &server, &POOL, &["--selector", "agents", "--no-test"]);
    assert_eq!(outcome.says("in 2 of 3 answers").json()["winner"], 2);
}

#[test]
fn the_judge_makes_one_call_and_sees_an_order_that_follows_the_seed_alone() {
    let server =
        Server::model(|prompt| Reply::json(json!({"explanation": "Exact.", "choice": number_of(prompt, FIX)})));
    let repo = Repo::buggy();
    let position = |pool: &[&str], seed: usize| {
        let flags = ["--selector", "judge", "--no-test", "--seed", &seed.to_string()];
        let winner = select_in(&repo, &server, pool, &flags).json()["winner"].as_u64().unwrap();
        assert_eq!(pool[winner as usize], FIX);
        number_of(&server.prompts().pop().unwrap(), FIX)
    };
    assert!((0..5).map(|seed| position(&POOL, seed)).collect::<BTreeSet<_>>().len() > 1);
    assert_eq!(position(&[ROUNDED, FIX, NON_FIX], 1), position(&POOL, 1));
    assert_eq!(server.request_count(), 7);
    assert_eq!(server.prompts()[0].schema.as_ref().unwrap()["properties"]["choice"]["type"], "integer");
}

#[test]
fn a_spent_budget_falls_back_on_the_evidence() {
    let server = Server::model(|_| Reply::text("Hello.").costing(Usage::new(1000, 1000)));
    for selector in ["judge", "agents"] {
        let flags = ["--selector", selector, "--price", "1000,1000", "--budget", "0.001"];
        let outcome = select_in(&Repo::buggy(), &server, &[ROUNDED, FIX, FIX], &flags);
        assert_eq!(outcome.says("the evidence decided").json()["winner"], 1);
    }
    assert_eq!(server.request_count(), 0);
}

#[test]
fn a_waiver_lets_a_right_fix_beat_a_harmless_non_fix() {
    let server = Server::model(|prompt| {
        let waiver = json!([{"test": "test_rounding", "reason": "The issue asks for 1.5."}]);
        let tests = json!([{"files": [], "command": REPRODUCTION}]);
        if prompt.has_tool(TEST) { plan(waiver, tests) } else { Reply::text("I cannot tell.") }
    });
    let outcome = select_in(&repo_that_expects_the_bug(), &server, &[NON_FIX, FIX], &["--selector", "agents"]);
    assert_eq!(outcome.says("test_rounding").json()["winner"], 1);
}

#[test]
fn a_vote_cut_short_by_the_provider_resumes_without_asking_anyone_twice() {
    let is_down = std::sync::atomic::AtomicBool::new(true);
    let server = Server::model(move |prompt| match number_of(prompt, FIX) {
        None => Reply::call(VERIFY, json!({"correct": false})),
        Some(_) if is_down.swap(false, std::sync::atomic::Ordering::SeqCst) => Reply::error(401, "bad key"),
        Some(fix) => Reply::call(VOTE, json!({"choice": fix})),
    });
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    offshoot.run(&words(&select_arguments(&repo, &server, &POOL, &["--selector", "agents", "--no-test"]))).exits(3);
    assert_eq!(offshoot.run(&["resume", "--json"]).success().json()["winner"], 2);
    assert_eq!((offered(&server, VERIFY).len(), offered(&server, VOTE).len()), (1, 3));
}

#[test]
fn a_model_is_not_asked_to_judge_without_the_issue() {
    let repo = Repo::buggy();
    let flags = ["--selector", "judge", "-m", "chat/scripted", "--base-url", &panel(false, &[]).base_url()];
    crate::select::select(&repo, &[patch(&repo, FIX)], &flags).exits(2).says("-f FILE");
}
