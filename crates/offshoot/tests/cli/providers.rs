//! Whole runs against providers that are busy, break off, or refuse what is not exactly right.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use offshoot_testkit::buggy::{self, FIX};
use offshoot_testkit::{Biller, Dialect, HttpReply, Prompt, Rates, Reply, Repo, Role, Server, Usage, script};
use serde_json::json;

use crate::models::{MODELS, solve};
use crate::support::{ONCE, offshoot};

#[test]
fn a_run_rides_out_passing_faults_and_runs_nothing_from_a_broken_turn() {
    for model in MODELS {
        let server = Server::model(|prompt| {
            let partial = Reply::bash("touch partial").render(prompt).truncate(1);
            let ping = |stream: HttpReply, _| stream.body(": ping\n\n").pause(Duration::from_millis(50));
            Reply::http(match prompt.index {
                0 => HttpReply::new(429).header("retry-after", "0.3"),
                1 => HttpReply::new(529),
                2 => partial.event(&json!({"type": "error", "error": {"type": "overloaded_error"}})),
                3 if prompt.dialect == Dialect::Chat => (0..6000).fold(partial, ping),
                3 => partial.hang_up(),
                _ => return script(&buggy::attempt(FIX), prompt),
            })
        });
        let repo = Repo::buggy();
        let offshoot = offshoot(&repo).env("OFFSHOOT_IDLE_SECONDS", "2");
        let result = solve(&offshoot, model, &server, &[ONCE, &["--no-test"]].concat()).success().json();
        let patch = result["patch"].as_str().unwrap();
        assert!(patch.contains(FIX) && !patch.contains("partial"), "{model}: {patch}");
        let requests = server.requests();
        assert!(requests[1].received - requests[0].received >= Duration::from_millis(300), "{model}");
    }
}

#[test]
fn a_wait_that_is_given_as_a_date_is_kept() {
    let until = std::sync::OnceLock::new();
    let server = Server::model(move |prompt| {
        let until = until.get_or_init(|| Timestamp::from_second(Timestamp::now().as_second() + 3).unwrap());
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(until).unwrap();
        match prompt.index {
            0 => Reply::http(HttpReply::new(429).header("retry-after", &date)),
            _ if Timestamp::now() < *until => Reply::error(401, "too early"),
            _ => script(&[buggy::edit(FIX)], prompt),
        }
    });
    solve(&offshoot(&Repo::buggy()), "chat/m", &server, &[ONCE, &["--no-test"]].concat()).success();
}

#[test]
fn an_overload_that_outlasts_the_time_allowed_can_be_resumed() {
    let server = Server::model(|prompt| match prompt.index {
        1..13 => Reply::error(529, "Overloaded"),
        _ => script(&[buggy::edit(FIX)], prompt),
    });
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo).env("OFFSHOOT_RETRY_SECONDS", "0.7");
    let mut outcome = solve(&offshoot, "anthropic/m", &server, &[ONCE, &["--no-test"]].concat());
    let tries = format!("after {} tries", server.request_count() - 1);
    outcome = outcome.exits(3).says(&tries).says("offshoot resume");
    while outcome.code == Some(3) && server.request_count() < 14 {
        outcome = offshoot.run(&["resume"]);
    }
    assert!(outcome.success().stdout.contains(FIX));
    assert_eq!(server.request_count(), 14, "the step before the overload is not taken again");
}

#[test]
fn twelve_overloads_in_a_row_do_not_end_the_run() {
    let server = Server::model(|prompt| match prompt.index {
        ..12 => Reply::error(529, "Overloaded"),
        _ => script(&[buggy::edit(FIX)], prompt),
    });
    let outcome = solve(&offshoot(&Repo::buggy()), "anthropic/m", &server, &[ONCE, &["--no-test"]].concat());
    assert!(outcome.success().stdout.contains(FIX));
}

#[test]
fn the_cache_outlives_a_step_of_seven_minutes_only_if_the_hour_is_asked_for() {
    for (lifetime, is_read) in [("5m", false), ("1h", true)] {
        let biller = Arc::new(Biller::new(Rates { input: 2.0, output: 10.0, cache_read: 0.2 }, Duration::ZERO));
        let books = Arc::clone(&biller);
        let server = Server::model(move |prompt| {
            books.skip(Duration::from_secs(7 * 60));
            books.answer(prompt, script(&[Reply::bash("seq 2000"), buggy::edit(FIX)], prompt))
        });
        let repo = Repo::buggy();
        let offshoot = offshoot(&repo).env("OFFSHOOT_CACHE_LIFETIME", lifetime);
        let flags = [ONCE, &["--no-test", "--price", "2,10"]].concat();
        let usage = &solve(&offshoot, "anthropic/m", &server, &flags).success().json()["usage"];
        assert_eq!(usage["cache_read_tokens"] != 0, is_read, "{usage}");
        assert!((usage["cost_usd"].as_f64().unwrap() - biller.bill().charged).abs() < 1e-9, "{usage}");
    }
}

/// What a strict provider would object to.
fn objection(prompt: &Prompt) -> Option<&'static str> {
    let is_signed = |turn| prompt.dialect == Dialect::Chat || prompt.raw.contains(&format!("signature{turn}"));
    if prompt.raw.contains("\"temperature\"") {
        Some("Unsupported parameter: temperature")
    } else if !(0..prompt.depth()).all(|turn| prompt.raw.contains(&format!("thought {turn}")) && is_signed(turn)) {
        Some("a turn has lost its thoughts")
    } else if prompt.results().contains(&"") {
        Some("a result is empty")
    } else if prompt.messages.iter().map(|it| it.calls.len()).sum::<usize>() != prompt.results().len() {
        Some("a call has no result")
    } else {
        (prompt.raw.matches("cache_control").count() > 4).then_some("there is a fifth marker")
    }
}

#[test]
fn a_strict_provider_accepts_a_long_history_after_resume_and_in_a_branch() {
    for model in MODELS {
        let silent = (0..9).map(|number| Reply::bash(format!("true {number}")));
        let steps: Vec<_> = silent.chain([buggy::edit(FIX)]).collect();
        let server = Server::model(move |prompt| match objection(prompt) {
            Some(objection) => Reply::error(400, objection),
            None if prompt.index == 5 => Reply::error(429, "insufficient_quota"),
            None => script(&steps, prompt).thinking(format!("thought {}", prompt.depth())),
        });
        let repo = Repo::buggy();
        let (offshoot, flags) = (offshoot(&repo), [ONCE, &["--no-test", "--temperature", "1"]].concat());
        solve(&offshoot, model, &server, &flags).exits(3).says("without `").says("offshoot resume");
        assert_eq!(server.request_count(), 6, "a spent quota is not tried again");
        offshoot.run(&["resume"]).success();
        let result = offshoot.run(&["retry", "--from", "1:8", "--hint", "Look again.", "--json"]).success().json();
        assert!(result["candidates"][1]["patch"].as_str().unwrap().contains(FIX), "{model}");

        let prompts = server.prompts();
        assert!(prompts.last().unwrap().texts(Role::User).any(|text| text.contains("Look again.")));
        // Each of the three processes learns once that it must go without the temperature.
        let objections: Vec<_> = prompts.iter().filter_map(objection).collect();
        assert_eq!(objections, ["Unsupported parameter: temperature"; 3], "{model}");
    }
}

#[test]
fn a_signature_that_a_gateway_puts_on_a_call_goes_back_after_resume() {
    let server = Server::model(|prompt| {
        let function = json!({"name": "bash", "arguments": r#"{"command": "echo 1 >new.py"}"#});
        let call = json!({"id": "a", "function": function, "extra_content": {"thought_signature": "sealed"}});
        match prompt.index {
            0 => Reply::http(HttpReply::json(200, &json!({"choices": [{"message": {"tool_calls": [call]}}]}))),
            1 => Reply::error(401, "revoked"),
            _ => Reply::task_done(),
        }
    });
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    solve(&offshoot, "chat/m", &server, &[ONCE, &["--no-test"]].concat()).exits(3);
    offshoot.run(&["resume"]).success();
    let sent = &server.prompts()[2].body["messages"][2]["tool_calls"][0];
    assert_eq!(sent["extra_content"]["thought_signature"], "sealed");
}

#[test]
fn cached_tokens_are_reported_once_and_an_unknown_model_has_no_cost() {
    for model in MODELS {
        let usage = Usage { cache_read: 900, ..Usage::new(100, 10) };
        let server = Server::scripted([buggy::edit(FIX).and(Reply::task_done()).costing(usage)]);
        let repo = Repo::buggy();
        let result = solve(&offshoot(&repo), model, &server, &[ONCE, &["--no-test"]].concat()).success().json();
        let reported = ["input_tokens", "cache_read_tokens", "cost_usd"].map(|field| &result["usage"][field]);
        assert_eq!(json!(reported), json!([100, 900, null]), "{model}");
    }
}

#[test]
fn a_server_without_the_dialect_is_named_with_the_way_out() {
    let (repo, server) = (Repo::buggy(), Server::start(|_| HttpReply::new(404)));
    let tried = format!("{}/responses", server.base_url());
    solve(&offshoot(&repo), "openai/m", &server, ONCE).exits(3).says(&tried).says("-m chat/NAME");
    assert_eq!(server.request_count(), 2, "once with /v1 and once without");
}
