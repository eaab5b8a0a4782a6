//! A request that is declined on grounds of policy fails once, by itself, and is named.

use offshoot_model::ErrorKind;
use offshoot_testkit::{HttpReply, Reply, Server};
use serde_json::json;

use crate::{Client, priced};

#[test]
fn a_refusal_in_mid_stream_is_charged_and_named_and_its_call_is_not_given() {
    let call = json!({"type": "tool_use", "id": "a", "name": "bash", "input": {}});
    let details = json!({"type": "refusal", "category": "cyber", "explanation": "Not allowed."});
    let anthropic = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 9}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": call}),
        json!({"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": details}}),
    ];
    let usage = json!({"input_tokens": 9, "prompt_tokens": 9, "promptTokenCount": 9});
    let message = json!({"type": "message", "content": [{"type": "refusal", "refusal": "I cannot."}]});
    let blocked =
        json!({"finishReason": "PROHIBITED_CONTENT", "content": {"parts": [{"functionCall": {"name": "bash"}}]}});
    for (name, events, reason) in [
        ("anthropic/m", anthropic.to_vec(), "cyber Not allowed"),
        (
            "openai/m",
            vec![json!({"type": "response.completed", "response": {"output": [message], "usage": usage}})],
            "I cannot",
        ),
        ("gemini/m", vec![json!({"candidates": [blocked], "usageMetadata": usage})], "PROHIBITED_CONTENT"),
        (
            "chat/m",
            vec![json!({"choices": [{"delta": {}, "finish_reason": "content_filter"}], "usage": usage})],
            "no reason",
        ),
        (
            "chat/m",
            vec![json!({"choices": [{"delta": {"tool_calls": [{"id": "a", "function": {"name": "bash"}}]},
                "finish_reason": "content_filter: PROHIBITED_CONTENT"}], "usage": usage})],
            "no reason",
        ),
    ] {
        let server = Server::start(move |_| events.iter().fold(HttpReply::stream(), HttpReply::data));
        let client = Client::with(&priced(name, &server, "1,1"), &[]);
        let error = client.ask().unwrap_err();
        assert_eq!((error.kind(), server.request_count()), (ErrorKind::Refused, 1), "{error}");
        assert!(error.to_string().contains(reason) && error.to_string().contains("refused"), "{error}");
        assert_eq!(client.charged.lock().input_tokens, 9);
    }
}

#[test]
fn one_flagged_prompt_is_not_taken_for_a_bad_key_or_a_passing_fault() {
    let error = |status, error| HttpReply::json(status, &json!({"error": error}));
    let failed =
        |code| json!({"type": "response.failed", "response": {"error": {"code": code, "message": "Blocked."}}});
    for reply in [
        error(403, json!({"message": "This model requires moderation. Your input was flagged for violence"})),
        HttpReply::new(403).body("<html>Sorry, you have been blocked</html>"),
        error(400, json!({"code": "content_filter", "message": "The prompt was filtered"})),
        HttpReply::stream().event(&failed("misalignment_policy_violation")),
        HttpReply::stream().event(&failed("bio_policy")),
    ] {
        let server = Server::start(move |_| reply.clone());
        let error = Client::new("openai/m", &server).ask().unwrap_err();
        assert_eq!(
            (error.kind(), error.befalls_every_call(), server.request_count()),
            (ErrorKind::Refused, false, 1),
            "{error}"
        );
    }
    let server =
        Server::model(|prompt| if prompt.index == 1 { Reply::text("Hi") } else { Reply::error(403, "Forbidden") });
    let client = Client::new("chat/m", &server);
    assert_eq!(
        [(); 3].map(|()| client.ask().err().map(|error| error.kind())),
        [Some(ErrorKind::Provider), None, Some(ErrorKind::Refused)]
    );
    let server = Server::scripted([Reply::error(403, "This API key has been disabled")]);
    assert!(Client::new("openai/m", &server).ask().unwrap_err().befalls_every_call());
}
