//! The strategy `mcts`, and the selectors `value` and `debate`.

use offshoot_testkit::buggy::{self, FIX, ISSUE, NON_FIX, OTHER_FIX, REGRESSION};
use offshoot_testkit::{Prompt, Reply, Repo, Running, Server, Usage, script, wait_until};
use serde_json::{Value, json};

use crate::selectors::number_of;
use crate::strategies::{chose, each};
use crate::support::offshoot;

pub const FEEDBACK: &str = "Keep the fraction.";

pub fn asks_for(prompt: &Prompt, field: &str) -> bool {
    prompt.schema.is_some() && prompt.raw.contains(&format!("\"{field}\":{{"))
}

fn calls(server: &Server, field: &str) -> usize {
    server.prompts().iter().filter(|prompt| asks_for(prompt, field)).count()
}

/// A model that edits in `first` until it hears feedback, and then the fix. It values `first` at `value_of_first` and
/// all else at 80, and debates with `pick`.
pub fn model(first: &'static str, value_of_first: i32, pick: fn(&Prompt) -> &'static str) -> impl Fn(&Prompt) -> Reply {
    move |prompt| {
        if asks_for(prompt, "value") {
            let value = if prompt.mentions(&format!("+    return {first}\n")) { value_of_first } else { 80 };
            Reply::json(json!({"explanation": "It was examined.", "feedback": FEEDBACK, "value": value}))
        } else if asks_for(prompt, "choice") {
            Reply::json(json!({"explanation": "Traced it.", "choice": number_of(prompt, pick(prompt))}))
        } else {
            let edit = buggy::edit(if prompt.mentions(FEEDBACK) { FIX } else { first });
            script(&[Reply::bash("cat stats.py"), Reply::view("tests/test_stats.py"), edit], prompt)
        }
    }
}

pub fn search(server: &Server, flags: &[&str]) -> Value {
    let flags = [&["--strategy", "mcts", "--json"], flags].concat();
    offshoot(&Repo::buggy()).solve(server, ISSUE, &flags).success().json()
}

#[test]
fn the_search_backtracks_from_a_wrong_edit_with_its_feedback() {
    let server = Server::model(model(NON_FIX, -40, |_| FIX));
    let result = search(&server, &["--selector", "value"]);
    assert!(chose(&result, FIX));
    assert_eq!(each(&result, "branched_from"), [Value::Null, json!({"attempt": 1, "step": 3})]);
    let prompts = server.prompts();
    let sibling = prompts.iter().find(|prompt| prompt.depth() == 2 && prompt.mentions(FEEDBACK)).unwrap();
    let (hindsight, prefix) = sibling.body["messages"].as_array().unwrap().split_last().unwrap();
    assert_eq!(prefix, prompts[2].body["messages"].as_array().unwrap());
    assert!(hindsight.to_string().contains("It was examined."));
    assert_eq!(calls(&server, "value"), 4, "two edits and two finishes; reads and duplicates cost nothing");
}

#[test]
fn the_value_model_sees_the_tests_that_an_edit_breaks() {
    let server = Server::model(model(REGRESSION, -90, |_| FIX));
    assert!(chose(&search(&server, &[]), FIX));
    let first_value = server.prompts().into_iter().find(|prompt| asks_for(prompt, "value")).unwrap();
    assert!(first_value.mentions("fail now") && first_value.mentions("test_mean_of_three"));
}

#[test]
fn a_debate_overturns_the_value_ranking_and_ends_once_unanimous() {
    let overrated = || Server::model(model(NON_FIX, 95, |_| FIX));
    assert!(chose(&search(&overrated(), &["--selector", "value"]), NON_FIX));
    let server = overrated();
    assert!(chose(&search(&server, &[]), FIX));
    assert_eq!(calls(&server, "choice"), 5);
}

#[test]
fn a_split_debate_runs_every_round_and_the_judge_decides() {
    let pick = |prompt: &Prompt| match prompt.mentions("You are the judge") || prompt.mentions("You are debater 2") {
        true => FIX,
        false => NON_FIX,
    };
    let server = Server::model(model(NON_FIX, 95, pick));
    assert!(chose(&search(&server, &[]), FIX));
    assert_eq!(calls(&server, "choice"), 16);
    assert!(server.prompts().last().unwrap().mentions("Debater 2 chose"));
}

#[test]
fn the_papers_method_values_every_step_and_holds_the_whole_debate() {
    let server = Server::model(model(OTHER_FIX, 70, |_| FIX));
    assert!(chose(&search(&server, &["--paper"]), FIX));
    assert_eq!((calls(&server, "value"), calls(&server, "choice")), (6, 16));
}

#[test]
fn broken_values_and_debates_fall_back_and_the_budget_holds() {
    let answer = model(OTHER_FIX, 0, |_| FIX);
    let server = Server::model(move |prompt| {
        let reply = if prompt.schema.is_some() { Reply::text("Not JSON.") } else { answer(prompt) };
        reply.costing(Usage::new(0, 100))
    });
    let result = search(&server, &["--price", "0,1000", "--budget", "1", "--max-output-tokens", "100"]);
    assert!(chose(&result, OTHER_FIX));
    let cost = result["usage"]["cost_usd"].as_f64().unwrap();
    assert!(cost <= 1.0 && (cost - server.prompts().len() as f64 / 10.0).abs() < 1e-9, "{cost}");
}

#[test]
fn a_search_that_is_killed_resumes_to_the_same_result() {
    let flags = ["--strategy", "mcts", "-j", "1", "--no-test", "--json"];
    let whole = Server::model(model(NON_FIX, 95, |_| FIX));
    let expected = offshoot(&Repo::buggy()).solve(&whole, ISSUE, &flags).success().json();
    for requests in (1..whole.request_count()).step_by(3) {
        let (repo, server) = (Repo::buggy(), Server::model(model(NON_FIX, 95, |_| FIX)));
        let offshoot = offshoot(&repo);
        let running = Running::start(&mut offshoot.solve_command(&server, ISSUE, &flags));
        wait_until("the search to get that far", || server.request_count() >= requests);
        running.kill();
        let result = offshoot.run(&["resume", "--json"]).success().json();
        assert_eq!(each(&result, "patch"), each(&expected, "patch"));
        assert!(chose(&result, FIX));
        assert!(server.request_count() <= whole.request_count() + 1);
    }
}
