//! Gateways, clouds and accounts: where a request goes, with which headers, and what it costs.

use offshoot_model::ModelSpec;
use offshoot_testkit::{HttpReply, Prompt, Reply, Server};
use serde_json::json;

use crate::{Client, connect};

fn answering() -> Server {
    Server::model(|_| Reply::text("Hi"))
}

#[test]
fn a_makers_own_variables_name_the_server_and_the_headers() {
    for (name, url_variable, key_variable, header, value) in [
        ("anthropic/m", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "x-api-key", "theirs"),
        ("anthropic/m", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "authorization", "Bearer theirs"),
        ("openai/m", "OPENAI_BASE_URL", "OPENAI_API_KEY", "authorization", "Bearer theirs"),
        ("gemini/m", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "x-goog-api-key", "theirs"),
        (
            "bedrock/m",
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
            "AWS_BEARER_TOKEN_BEDROCK",
            "authorization",
            "Bearer theirs",
        ),
    ] {
        let (server, custom) = (answering(), format!("{}_CUSTOM_HEADERS", name[..name.len() - 2].to_uppercase()));
        let variables = [
            (url_variable, &*server.url()),
            (key_variable, "theirs"),
            ("OFFSHOOT_API_KEY", "another server's"),
            (&custom, "X-Team: a:b\r\nX-Other:1"),
            ("ANTHROPIC_WORKSPACE_ID", "w"),
        ];
        Client::with(&ModelSpec::named(name), &variables).ask().unwrap();
        let request = &server.requests()[0];
        assert_eq!([header, "x-team", "x-other"].map(|it| request.header(it)), [value, "a:b", "1"].map(Some), "{name}");
        assert_eq!(request.header("anthropic-workspace-id").is_some(), name == "anthropic/m");
    }
}

#[test]
fn a_key_in_a_custom_header_is_hidden_and_a_missing_header_is_named() {
    let server = Server::scripted([Reply::error(400, "gw-secret-12345 needs an anthropic-workspace-id header")]);
    let variables = [("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway-Auth: Bearer gw-secret-12345")];
    let error = Client::with(&crate::spec("anthropic/m", &server), &variables).ask().unwrap_err().to_string();
    assert!(error.contains("Set ANTHROPIC_WORKSPACE_ID") && !error.contains("gw-secret"), "{error}");
    let error = connect(&crate::spec("chat/m", &server), &[("CHAT_CUSTOM_HEADERS", "just-a-secret")]).unwrap_err();
    assert_eq!(error.to_string(), "CHAT_CUSTOM_HEADERS must hold one `Name: value` on each line");
}

#[test]
fn vertex_gets_a_fresh_key_from_its_command_when_the_last_has_expired() {
    for (model, path) in [
        (
            "claude-sonnet-5-5",
            "/v1/projects/p/locations/global/publishers/anthropic/models/claude-sonnet-5-5:streamRawPredict",
        ),
        (
            "gemini-3.8-flash",
            "/v1beta1/projects/p/locations/global/publishers/google/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
        ),
    ] {
        let server = Server::start(|request| match request.index {
            1 => HttpReply::new(401),
            _ => Reply::text(request.header("authorization").unwrap()).render(&Prompt::parse(request).unwrap()),
        });
        let variables = [("GOOGLE_CLOUD_PROJECT", "p"), ("OFFSHOOT_VERTEX_KEY_COMMAND", "echo made-up-token-$$")];
        let client = Client::with(&crate::spec(&format!("vertex/{model}"), &server), &variables);
        let turns = [(); 3].map(|()| client.ask().unwrap());
        assert!(turns.iter().all(|turn| turn.text == "Bearer [key hidden]" && turn.usage.cost_usd.is_some()));
        let requests = server.requests();
        let keys: Vec<_> = requests.iter().map(|request| request.header("authorization")).collect();
        assert!(keys[0] == keys[1] && keys[1] != keys[2] && keys[2] == keys[3], "{keys:?}");
        assert_eq!(requests[0].path, path);
        assert!(requests[0].json()["model"].is_null());
    }
}

#[test]
fn spending_on_the_users_own_upstream_key_is_counted_once() {
    for (cost, is_byok, expected) in [(0.0, json!(null), 4.5), (0.25, json!(true), 4.75), (4.5, json!(false), 4.5)] {
        let details = json!({"upstream_inference_cost": 4.5});
        let usage = json!({"prompt_tokens": 9, "cost": cost, "is_byok": is_byok, "cost_details": details});
        let body = json!({"choices": [{"message": {"content": "Hi"}}], "usage": usage});
        let server = Server::start(move |_| HttpReply::json(200, &body));
        let client = Client::new("openrouter/a/m", &server);
        assert_eq!((client.ask().unwrap().usage.cost_usd, client.budget.spent()), (Some(expected), expected));
    }
}

#[test]
fn credit_that_is_held_by_requests_in_flight_is_waited_for() {
    let held = HttpReply::json(402, &json!({"error": {"message": "Insufficient credits"}}));
    let (with_wait, without) = (held.clone().header("retry-after", "0.1"), Server::start(move |_| held.clone()));
    let server =
        Server::model(move |prompt| if prompt.index == 0 { Reply::http(with_wait.clone()) } else { Reply::text("Hi") });
    Client::new("openrouter/a/m", &server).ask().unwrap();
    assert!(Client::new("openrouter/a/m", &without).ask().unwrap_err().befalls_every_call());
}

#[test]
fn a_model_that_reasons_only_if_asked_is_asked_and_an_unlisted_one_has_its_familys_cap() {
    let server = answering();
    for name in ["openai/gpt-5.2", "openai/gpt-5.4-mini", "openai/gpt-5.5", "anthropic/claude-sonnet-9"] {
        Client::new(name, &server).ask().unwrap();
    }
    let bodies: Vec<_> = server.prompts().into_iter().map(|prompt| prompt.body).collect();
    assert_eq!(
        [0, 1, 2].map(|index| bodies[index]["reasoning"]["effort"].as_str()),
        [Some("medium"), Some("medium"), None]
    );
    assert_eq!(bodies[3]["max_tokens"], 32_000);
}

#[test]
fn a_reply_that_gemini_pauses_is_continued_and_joined() {
    let server = Server::start(|request| {
        let candidate = match request.json()["continuationToken"].as_str() {
            None => {
                json!({"content": {"parts": [{"text": "one "}]}, "finishReason": "CONTINUATION", "continuationToken": "t"})
            }
            Some(token) => json!({"content": {"parts": [{"text": format!("two {token}")}]}, "finishReason": "STOP"}),
        };
        HttpReply::stream().data(&json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 5}}))
    });
    let turn = Client::new("gemini/m", &server).ask().unwrap();
    assert_eq!((&*turn.text, turn.usage.input_tokens), ("one two t", 10));
    assert_eq!(server.prompts()[0].body["contents"], server.prompts()[1].body["contents"]);
}
