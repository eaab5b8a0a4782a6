use std::time::{Duration, Instant};

use offshoot_model::{ErrorKind, ModelSpec};
use offshoot_testkit::{HttpReply, Prompt, Reply, Server};
use serde_json::{Value, json};

use crate::{Client, MODELS, priced, spec};

const IMPATIENT: (&str, &str) = ("OFFSHOOT_RETRY_SECONDS", "0.001");

/// Answers the first `failures` requests with `fault`.
fn recovering(failures: usize, fault: impl Fn(&Prompt) -> HttpReply + Send + Sync + 'static) -> Server {
    Server::model(move |prompt| if prompt.index < failures { Reply::http(fault(prompt)) } else { Reply::text("Hi") })
}

fn refusing(status: u16, body: Value) -> Server {
    Server::start(move |_| HttpReply::json(status, &body))
}

#[test]
fn passing_faults_are_retried() {
    for status in [408, 429, 500, 529] {
        let server = recovering(2, move |_| HttpReply::new(status).body("<html>Try later</html>"));
        let client = Client::new("chat/m", &server);
        assert_eq!(client.ask().unwrap().text, "Hi");
        assert_eq!((server.request_count(), client.notices.lock().len()), (3, 2));
    }
}

#[test]
fn spent_retries_report_the_true_count() {
    let server = refusing(529, json!({"error": {"message": "Overloaded"}}));
    let error = Client::with(&spec("anthropic/m", &server), &[("OFFSHOOT_RETRY_SECONDS", "0.7")]).ask().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Provider);
    assert!(error.to_string().contains(&format!("after {} tries", server.request_count())), "{error}");
}

#[test]
fn retry_after_is_a_floor_for_every_caller() {
    let date = jiff::fmt::rfc2822::DateTimePrinter::new();
    let in_two_seconds = date.timestamp_to_rfc9110_string(&(jiff::Timestamp::now() + Duration::from_secs(2))).unwrap();
    for (header, value) in
        [("retry-after", in_two_seconds), ("retry-after", "1".into()), ("retry-after-ms", "800".into())]
    {
        let server = recovering(1, move |_| HttpReply::new(429).header(header, &value));
        let (first, second) = (Client::new("chat/m", &server), Client::new("chat/m", &server));
        std::thread::scope(|scope| {
            scope.spawn(|| first.ask().unwrap());
            offshoot_testkit::wait_until("the first is told to wait", || !first.notices.lock().is_empty());
            second.ask().unwrap();
        });
        let requests = server.requests();
        assert!(requests[1].received - requests[0].received >= Duration::from_millis(600), "{header}");
    }
}

#[test]
fn a_wait_too_long_to_sit_out_stops_at_once() {
    let server = Server::start(|_| HttpReply::new(429).header("retry-after", "86400"));
    assert!(Client::new("chat/m", &server).ask().unwrap_err().to_string().contains("86400 s"));
}

#[test]
fn requests_keep_to_the_rate_limit_across_models() {
    let server = Server::scripted([Reply::text("Hi")]);
    let started = Instant::now();
    for _ in 0..4 {
        Client::with(&spec("chat/m", &server), &[("OFFSHOOT_REQUESTS_PER_MINUTE", "600")]).ask().unwrap();
    }
    assert!(started.elapsed() >= Duration::from_millis(300));
}

#[test]
fn lasting_faults_are_named_and_not_retried() {
    use ErrorKind::{ContextFull, NoToolSupport, Provider, Refused};
    let said = |message: &str| json!({"error": {"message": message}});
    for (status, body, kind) in [
        (401, said("Incorrect API key"), Provider),
        (404, said("Not found"), Provider),
        (400, said("The prompt was flagged"), Refused),
        (429, json!({"error": {"message": "Check your plan", "code": "insufficient_quota"}}), Provider),
        (400, said("Your credit balance is too low"), Provider),
        (400, said("prompt is too long: 210000 tokens > 200000 maximum"), ContextFull),
        (400, json!({"error": {"message": "Too big", "code": "context_length_exceeded"}}), ContextFull),
        (
            400,
            json!([said("The input token count (9) exceeds the maximum number of tokens allowed (8).")]),
            ContextFull,
        ),
        (
            400,
            json!({"object": "error", "message": "This model's maximum context length is 4096 tokens."}),
            ContextFull,
        ),
        (500, said("the request exceeds the available context size, try increasing it"), ContextFull),
        (413, json!("Request Entity Too Large"), ContextFull),
        (200, json!({"error": "Trying to keep the first 9000 tokens; the context length is 4096"}), ContextFull),
        (400, said("library/tiny:latest does not support tools"), NoToolSupport),
        (404, said("No endpoints found that support tool use."), NoToolSupport),
        (500, said("tools param requires --jinja flag"), NoToolSupport),
        (400, said("\"auto\" tool choice requires --enable-auto-tool-choice"), NoToolSupport),
    ] {
        let server = refusing(status, body.clone());
        let client = Client::with(&ModelSpec { base_url: Some(server.base_url()), ..ModelSpec::named("chat/m") }, &[]);
        let error = client.ask().unwrap_err();
        assert_eq!((error.kind(), server.request_count()), (kind, 1), "{body}");
        assert_eq!(client.model.supports_tools(), kind != NoToolSupport);
        assert!(error.to_string().contains(&format!("{}/chat/completions", server.base_url())), "{error}");
    }
}

#[test]
fn a_partial_turn_is_thrown_away_and_what_it_stated_is_charged() {
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    for name in MODELS {
        for ending in 0..3 {
            let overloaded = overloaded.clone();
            let server = recovering(1, move |prompt| {
                let partial = Reply::bash("rm -rf x").render(prompt).truncate(1);
                match ending {
                    0 => partial.event(&overloaded),
                    1 => partial.hang_up(),
                    _ => partial,
                }
            });
            let client = Client::with(&priced(name, &server, "1,1"), &[]);
            let turn = client.ask().unwrap();
            assert_eq!((&*turn.text, turn.calls.len()), ("Hi", 0), "{name} {ending}");
            assert_eq!(turn.usage, *client.charged.lock());
            let billed_tries = if name == "anthropic/m" { 2 } else { 1 };
            assert_eq!(turn.usage.input_tokens, billed_tries * server.prompts()[1].raw.len().div_ceil(4) as u64);
        }
    }
}

#[test]
fn keep_alives_and_trickles_do_not_hold_a_call_for_ever() {
    let word = r#"data: {"choices":[{"delta":{"content":"a"}}]}"#;
    let empty = r#"data: {"choices":[{"delta":{}}]}"#;
    for (filler, limit) in [
        (": alive", "OFFSHOOT_IDLE_SECONDS"),
        ("event: ping\ndata: {}", "OFFSHOOT_IDLE_SECONDS"),
        (empty, "OFFSHOOT_IDLE_SECONDS"),
        (word, "OFFSHOOT_REPLY_SECONDS"),
    ] {
        let endless = (0..3000).fold(HttpReply::stream(), |stream, _| stream.body(format!("{filler}\n\n")));
        let server = Server::start(move |_| endless.clone().trickle(Duration::from_millis(10)));
        let started = Instant::now();
        let error = Client::with(&spec("chat/m", &server), &[(limit, "0.3"), IMPATIENT]).ask().unwrap_err();
        assert!(error.to_string().contains(limit) && started.elapsed().as_secs() < 10, "{error}");
    }
}

#[test]
fn a_finished_reply_does_not_wait_for_the_connection_to_close() {
    for name in ["chat/m", "anthropic/m", "openai/m"] {
        let server = recovering(1, |prompt| Reply::text("Done").render(prompt).pause(Duration::from_secs(60)));
        let client = Client::with(&spec(name, &server), &[("OFFSHOOT_IDLE_SECONDS", "10"), IMPATIENT]);
        assert_eq!(client.ask().unwrap().text, "Done");
    }
}

#[test]
fn an_oversized_reply_is_refused() {
    let server = Server::start(|_| HttpReply::new(200).body("{").body(vec![b' '; 65 << 20]));
    let error = Client::with(&spec("chat/m", &server), &[IMPATIENT]).ask().unwrap_err();
    assert!(error.to_string().contains("64 MiB"), "{error}");
}

#[test]
fn a_refused_parameter_is_dropped_once_with_one_notice() {
    for name in MODELS {
        let server = Server::model(|prompt| match prompt.raw.contains("temperature") {
            true => Reply::error(400, "Unsupported parameter: 'temperature' is not supported with this model."),
            false => Reply::text("Hi"),
        });
        let client = Client::with(&ModelSpec { temperature: Some(0.7), ..spec(name, &server) }, &[]);
        client.follow(&client.ask().unwrap()).unwrap();
        assert_eq!((server.request_count(), client.notices.lock().len()), (3, 1), "{name}");
    }
}

#[test]
fn an_error_that_only_sounds_like_a_parameter_changes_nothing() {
    let server = recovering(2, |_| HttpReply::new(400).body("A prompt must include some text"));
    let client = Client::new("openai/m", &server);
    assert!(client.ask().is_err());
    client.ask().unwrap();
    assert!(server.prompts()[2].body["include"].is_array());
}

#[test]
fn a_refused_output_cap_is_renamed_or_lowered() {
    for (complaint, field, cap) in [
        (
            "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
            "max_completion_tokens",
            9000,
        ),
        ("max_tokens: 9000 > 4096, which is the maximum allowed", "max_tokens", 4096),
        (
            "maximum context length is 5000 tokens; you requested 9100 (100 in the messages, 9000 in the completion)",
            "max_tokens",
            4096,
        ),
    ] {
        let server = Server::model(move |prompt| match prompt.body["max_tokens"].as_u64() {
            Some(4097..) => Reply::error(400, complaint),
            _ => Reply::text("Hi"),
        });
        Client::with(&ModelSpec { max_output_tokens: Some(9000), ..spec("chat/m", &server) }, &[]).ask().unwrap();
        assert_eq!(server.prompts().pop().unwrap().body[field], cap, "{complaint}");
    }
}

#[test]
fn reasoning_that_the_provider_disowns_is_left_out() {
    let server = Server::model(|prompt| match prompt.raw.contains("signature0") {
        true => Reply::error(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        false => Reply::bash("ls").thinking("Hmm"),
    });
    let client = Client::new("anthropic/m", &server);
    client.follow(&client.ask().unwrap()).unwrap();
    assert!(server.prompts()[2].body["thinking"].is_object());
}

#[test]
fn an_address_without_a_version_finds_a_server_that_has_none() {
    let server = Server::start(|request| match &*request.path {
        "/chat/completions" => Reply::text("Hi").render(&Prompt::parse(request).unwrap()),
        _ => HttpReply::new(404),
    });
    let client = Client::new("chat/m", &server);
    client.follow(&client.ask().unwrap()).unwrap();
    assert_eq!(server.request_count(), 3);
    assert!(Client::new("openai/m", &server).ask().unwrap_err().to_string().contains("-m chat/NAME"));
}
