//! What a user meets at a real provider: refusals, current models and prices, and `doctor --call`.

use offshoot_testkit::buggy::{self, FIX, ISSUE};
use offshoot_testkit::{HttpReply, Reply, Repo, Server, Usage, script};
use serde_json::json;

use crate::models::solve;
use crate::support::{ONCE, offshoot};

#[test]
fn a_refusal_ends_its_attempt_with_its_reason_and_nothing_of_it_is_run() {
    let call = json!({"type": "tool_use", "id": "a", "name": "bash", "input": {"command": "echo x >> stats.py"}});
    let refusal = json!({"content": [call], "stop_reason": "refusal", "stop_details": {"category": "cyber"}});
    let server = Server::start(move |_| HttpReply::json(200, &refusal));
    let outcome = solve(&offshoot(&Repo::buggy()), "anthropic/m", &server, &[ONCE, &["--no-test"]].concat()).exits(1);
    let result = outcome.json();
    assert!(result["notices"].to_string().contains("cyber") && result["candidates"][0]["patch"].is_null(), "{result}");
    assert_eq!(server.request_count(), 1);
}

#[test]
fn one_flagged_task_fails_once_and_the_batch_goes_on() {
    let server = Server::model(|prompt| match prompt.mentions("exploit") {
        true => Reply::error(403, "Your input was flagged"),
        false => script(&[buggy::edit(FIX)], prompt),
    });
    let repo = Repo::buggy();
    let task = |id, issue| json!({"instance_id": id, "problem_statement": issue, "repo_path": repo.path()});
    std::fs::write(repo.beside("tasks.json"), json!([task("a", "An exploit"), task("b", ISSUE)]).to_string()).unwrap();
    let batch = ["batch", "../tasks.json", "-o", "../out", "-w", "1", "--json", "--no-test", "-m", "chat/m"];
    let summary = offshoot(&repo).run(&[&batch[..], &["--base-url", &server.url()], ONCE].concat()).json();
    assert!(summary["with_patch"] == 1 && summary["failed"]["a"].to_string().contains("flagged"), "{summary}");
    assert_eq!(server.prompts().iter().filter(|prompt| prompt.mentions("exploit")).count(), 1);
}

#[test]
fn a_refused_request_is_not_sent_again_by_further_attempts() {
    let server = Server::scripted([Reply::error(403, "Your input was flagged")]);
    offshoot(&Repo::buggy()).solve(&server, ISSUE, &["--no-test", "-j", "1"]).exits(1).says("flagged");
    assert_eq!(server.request_count(), 1);
}

#[test]
fn no_request_asks_a_reasoning_model_for_its_reasoning() {
    let server = Server::model(|prompt| match &prompt.schema {
        Some(_) => Reply::json(json!({"explanation": "Exact.", "choice": 1})),
        None => script(&[buggy::edit(&format!("{FIX} + 0 * {}", prompt.index))], prompt),
    });
    let flags = ["--no-test", "--strategy", "sample", "-n", "2", "--selector", "judge"];
    solve(&offshoot(&Repo::buggy()), "anthropic/claude-sonnet-5-5", &server, &flags).success();
    let prompts = server.prompts();
    assert!(
        prompts.iter().all(|prompt| !prompt.has_tool("sequential_thinking") && !prompt.raw.contains("\"reasoning\""))
    );
    assert!(prompts.last().unwrap().schema.as_ref().unwrap()["properties"]["explanation"].is_object());

    let server = Server::scripted([]);
    solve(
        &offshoot(&Repo::buggy()),
        "anthropic/claude-sonnet-5-5",
        &server,
        &[ONCE, &["--no-test", "--paper"]].concat(),
    );
    assert!(server.prompts()[0].has_tool("sequential_thinking"));
}

#[test]
fn a_call_left_in_the_text_is_run_and_a_reply_cut_by_the_context_is_compacted() {
    let server = Server::model(|prompt| match prompt.index {
        0 => Reply::text("<function=bash>\n<parameter=command>\nseq 3000\n</parameter>\n</function>"),
        1 => Reply::text("Now I").cut_off().costing(Usage::new(8180, 12)),
        2 => buggy::edit(FIX),
        _ => Reply::task_done(),
    });
    offshoot(&Repo::buggy()).solve(&server, ISSUE, &[ONCE, &["--no-test"]].concat()).success().says("shortened");
    assert!(server.prompts()[1].last_result().contains("2999"));
}

#[test]
fn a_refreshed_catalogue_prices_a_new_model_and_makes_it_the_default() {
    let rates = |input| json!({"input_mtok": input, "output_mtok": 0});
    let prices = json!([
        {"prices": rates(1)},
        {"constraint": {"start_date": "2020-01-01"}, "prices": rates(3)},
        {"constraint": {"start_date": "2999-01-01"}, "prices": rates(9)},
    ]);
    let prices = json!([{"id": "openai", "models": [{"id": "gpt-99-sol", "prices": prices}]}]);
    let limits = json!({"mode": "chat", "supports_function_calling": true, "max_input_tokens": 50_000, "max_output_tokens": 900});
    let tables = Server::start(move |request| match request.path.as_str() {
        "/prices" => HttpReply::json(200, &prices),
        _ => HttpReply::json(200, &json!({"gpt-99-sol": limits})),
    });
    let (repo, server) = (Repo::buggy(), Server::scripted([buggy::edit(FIX).costing(Usage::new(1000, 0))]));
    let offshoot = offshoot(&repo).env("OPENAI_API_KEY", "made-up").env("OPENAI_BASE_URL", server.url());
    let refresh = |prices| {
        offshoot.run(&["models", "--refresh", "--prices", &(tables.url() + prices), "--limits", &tables.url()])
    };
    refresh("/prices").success();
    refresh("/other").exits(2).says("hold no model");
    let listed = offshoot.run(&["models"]).success().stdout;
    assert!(listed.contains("openai/gpt-99-sol") && listed.contains("anthropic/claude-") && !listed.contains("argon"));
    let result = offshoot.run(&[&["solve", ISSUE, "--no-test", "--json", "--max-steps", "1"], ONCE].concat()).json();
    assert_eq!(
        (&result["usage"]["cost_usd"], &server.prompts()[0].body["max_output_tokens"]),
        (&json!(0.003), &json!(900))
    );
}

#[test]
fn doctor_calls_each_roles_model_only_when_asked_and_says_what_to_fix() {
    let server = Server::model(|prompt| match (prompt.model.as_str(), prompt.tools.first()) {
        ("locked", _) => Reply::error(401, "Bad key"),
        ("good", Some(tool)) => Reply::call(tool, json!({"sum": 5})).costing(Usage::new(500, 0)),
        ("good", None) => Reply::json(json!({"sum": 5})).costing(Usage::new(500, 0)),
        _ => Reply::text("Five."),
    });
    let (repo, url) = (Repo::buggy(), server.url());
    let doctor = |more: &[&str]| {
        offshoot(&repo).run(&[&["doctor", "-m", "chat/good", "--base-url", &url, "--price", "20,0"], more].concat())
    };
    doctor(&[]).success();
    assert_eq!(server.request_count(), 0);
    assert!(doctor(&["--call"]).success().stdout.contains("made a tool call and answered in JSON, for $0.02"));
    let said =
        doctor(&["--call", "--role-model", "tester=chat/chatty", "--role-model", "value=chat/locked"]).exits(2).stdout;
    for words in ["--coder direct", "did not answer in JSON", "FAIL  value", "Check OFFSHOOT_API_KEY"] {
        assert!(said.contains(words), "{said}");
    }
}
