//! Servers that keep only roughly to their dialect.

use std::sync::Arc;

use offshoot_testkit::{HttpReply, Prompt, Reply, Server, Usage};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Client, priced, spec};

pub fn streaming(deltas: Vec<Value>) -> Server {
    let event =
        |stream: HttpReply, delta| stream.body(format!("data:{}\r\n\r\n", json!({"choices": [{"delta": delta}]})));
    let stream = deltas.into_iter().fold(HttpReply::new(200), event).body("data: [DONE]");
    Server::start(move |_| stream.clone())
}

#[test]
fn calls_are_told_apart_without_ids_or_indexes() {
    let piece = |index: Option<u64>, id: Option<&str>, name: Option<&str>, arguments: Value| {
        let function = json!({"name": name, "arguments": arguments});
        json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
    };
    let (bash, whole) = (Some("bash"), json!(r#"{"n":2}"#));
    for deltas in [
        vec![
            piece(None, None, bash, json!("{\"n\"")),
            piece(None, None, None, json!(":1}")),
            piece(None, None, bash, whole.clone()),
        ],
        vec![piece(Some(0), Some("a"), bash, json!({"n": 1})), piece(Some(0), Some("b"), bash, whole.clone())],
        vec![
            piece(Some(0), Some("a"), bash, json!("")),
            piece(Some(1), Some("a"), bash, whole.clone()),
            piece(Some(0), Some("a"), bash, json!(r#"{"n":1}"#)),
        ],
    ] {
        let server = streaming(deltas);
        let client = Client::with(&priced("chat/m", &server, "1,1"), &[]);
        let turn = client.ask().unwrap();
        assert_eq!(turn.calls.iter().map(|call| &*call.arguments).collect::<Vec<_>>(), [r#"{"n":1}"#, r#"{"n":2}"#]);
        assert_ne!(turn.calls[0].id, turn.calls[1].id);
        client.follow(&turn).unwrap();
        let messages = &server.prompts()[1].body["messages"];
        assert_eq!(messages[2]["tool_calls"][1]["id"], messages[4]["tool_call_id"]);
        assert!(turn.usage.cost_usd.unwrap() > 0.0 && client.notices.lock().concat().matches("estimates").count() == 1);
    }
}

#[test]
fn half_a_character_an_empty_error_or_a_stray_token_in_a_name_loses_no_reply() {
    let call = r#"{"id": "a", "function": {"name": "functions.bash<|channel|>", "arguments": "{}"}}"#;
    let message = format!(r#"{{"content": "\ud83d \ud83d\ude00 \\ud83d", "tool_calls": [{call}]}}"#);
    let body = format!(r#"{{"error": {{}}, "choices": [{{"message": {message}}}]}}"#);
    let server = Server::start(move |_| HttpReply::new(200).body(body.clone()));
    let client = Client::new("chat/m", &server);
    let turn = client.ask().unwrap();
    assert_eq!(turn.text, "\u{fffd} \u{1f600} \\ud83d");
    client.follow(&turn).unwrap();
    assert_eq!(server.prompts()[1].body["messages"][2]["tool_calls"][0]["function"]["name"], "bash");
}

#[test]
fn a_gateways_opaque_fields_come_back() {
    let detail = |text, signature| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let extra = json!({"google": {"thought_signature": "signed"}});
    let server = streaming(vec![
        json!({"reasoning_details": [detail("Let me ", "")]}),
        json!({"reasoning_details": [detail("look", "sig")]}),
        json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "bash", "arguments": "{}"}}]}),
        json!({"tool_calls": [{"index": 0, "extra_content": extra}]}),
    ]);
    let client = Client::new("openrouter/a/m", &server);
    let turn = client.ask().unwrap();
    assert_eq!(turn.reasoning, "Let me look");
    client.follow(&turn).unwrap();
    let message = &server.prompts()[1].body["messages"][2];
    assert_eq!(message["reasoning_details"], json!([detail("Let me look", "sig")]));
    assert_eq!(message["tool_calls"][0]["extra_content"], extra);
}

/// Replaces a few values anywhere in `value` with ones of another type or size.
fn damage(value: &mut Value, rng: &mut fastrand::Rng) {
    match value {
        _ if rng.u8(..14) == 0 => {
            let odd = [
                json!(null),
                json!(u64::MAX),
                json!(-1),
                json!(""),
                json!("]"),
                json!([]),
                json!([1]),
                json!({}),
                json!(true),
            ];
            *value = rng.choice(odd).unwrap();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| damage(item, rng)),
        Value::Object(fields) => fields.values_mut().for_each(|field| damage(field, rng)),
        _ => {}
    }
}

#[test]
fn no_damaged_reply_panics_or_spoils_the_next_request() {
    let samples: serde_json::Map<String, Value> = serde_json::from_str(include_str!("streams.json")).unwrap();
    for (name, events) in samples {
        let rng = Arc::new(Mutex::new(fastrand::Rng::with_seed(7)));
        let server = Server::start(move |_| {
            let mut events = events.as_array().unwrap().clone();
            events.iter_mut().for_each(|event| damage(event, &mut rng.lock()));
            events.iter().fold(HttpReply::stream(), HttpReply::data)
        });
        let client = Client::with(&spec(&name, &server), &[("OFFSHOOT_RETRY_SECONDS", "0.001")]);
        let turns: Vec<_> = (0..300).filter_map(|_| client.ask().ok()).collect();
        assert!(turns.len() > 100, "{name}");
        turns.iter().for_each(|turn| drop(client.follow(turn)));
        assert_eq!(server.prompts().len(), server.request_count(), "{name} was sent something that is not JSON");
    }
}

#[test]
fn llama_cpp_is_asked_whether_it_dropped_the_tools() {
    for supports_tools in [true, false] {
        let server = Server::start(move |request| match Prompt::parse(request) {
            Some(prompt) => Reply::text("Hi").render(&prompt).header("server", "llama.cpp"),
            None if request.path == "/props?model=m" => {
                HttpReply::json(200, &json!({"chat_template_caps": {"supports_tools": supports_tools}}))
            }
            None => HttpReply::new(404),
        });
        let client = Client::new("chat/m", &server);
        assert_eq!([client.ask().is_ok(), client.ask().is_ok(), client.model.supports_tools()], [supports_tools; 3]);
        assert_eq!(server.request_count() - server.prompts().len(), 1);
    }
}

#[test]
fn ollama_trimming_the_history_is_noticed() {
    let server = Server::scripted([4000, 3000].map(|tokens| Reply::bash("ls").costing(Usage::new(tokens, 1))));
    let client = Client::new("ollama/m", &server);
    client.follow(&client.ask().unwrap()).unwrap();
    assert!(client.notices.lock().concat().contains("OLLAMA_CONTEXT_LENGTH"));
}
