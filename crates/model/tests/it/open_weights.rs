//! What servers of open-weight models are reported to do.

use offshoot_model::{Message, Request, ToolSpec};
use offshoot_testkit::{HttpReply, Prompt, Reply, Server};
use serde_json::{Value, json};

use crate::loose_servers::streaming;
use crate::{Client, results_of};

#[test]
fn a_reply_that_the_server_cannot_parse_is_drawn_again_with_another_seed() {
    let groq = json!({"error": {"message": "Failed to call a function.", "type": "invalid_request_error", "code": "tool_use_failed"}});
    for failure in [
        Reply::error(500, "error parsing tool call: invalid character"),
        Reply::http(HttpReply::json(400, &groq)),
        Reply::http(HttpReply::stream().data(&groq)),
        Reply::error(500, "unheard of"),
    ] {
        let server =
            Server::model(move |prompt| if prompt.body["seed"] == 7 { failure.clone() } else { Reply::text("Hi") });
        let request = Request { messages: &[Message::User("Hello")], seed: Some(7), ..Request::default() };
        Client::new("chat/m", &server).complete(&request).unwrap();
        assert_eq!(server.request_count(), 2);
    }
}

/// The calls that come of `text`, when the model was shown `shown`.
fn calls_in(text: &str, shown: &str) -> Vec<(String, Value)> {
    let parameters = json!({"properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}}});
    let tools = ["bash", "mcp_mail_send"].map(|name| ToolSpec {
        name: name.into(),
        description: String::new(),
        parameters: parameters.clone(),
    });
    let server = Server::scripted([Reply::text(text)]);
    let request = Request { tools: &tools, messages: &[Message::User(shown)], ..Request::default() };
    let calls = Client::new("chat/m", &server).complete(&request).unwrap().calls;
    calls.into_iter().map(|call| (call.name, serde_json::from_str(&call.arguments).unwrap())).collect()
}

const CALL: &str = r#"{"name": "bash", "arguments": {"command": "12", "timeout": 5}}"#;

#[test]
fn a_call_that_ends_the_text_is_a_call() {
    let expected = ("bash".to_owned(), json!({"command": "12", "timeout": 5}));
    for text in [
        format!("I will look.\n```\ncode\n```\n<tool_call>\n{CALL}\n</tool_call>\n"),
        format!("<tool_call>{CALL}"),
        format!("[TOOL_CALLS][{CALL}]"),
        CALL.replace("arguments", "parameters"),
        r#"<function=bash>{"command": "12", "timeout": 5}</function>"#.into(),
        "<function=bash>\n<parameter=command>\n12\n</parameter>\n<parameter=timeout>\n5\n</parameter>\n</function>\n</tool_call>".into(),
        "<tool_call>bash\n<arg_key>command</arg_key><arg_value>12</arg_value><arg_key>timeout</arg_key><arg_value>5</arg_value></tool_call>".into(),
    ] {
        assert_eq!(calls_in(&text, "Hello"), std::slice::from_ref(&expected), "{text}");
    }
    assert_eq!(calls_in(&format!("<tool_call>{CALL}</tool_call>\n").repeat(2), "Hello").len(), 2);
}

#[test]
fn a_call_that_is_quoted_copied_or_for_an_mcp_server_stays_text() {
    let call = format!("<tool_call>{CALL}</tool_call>");
    for (text, shown) in [
        (format!("{call} is how it looks."), "Hello".into()),
        (format!("Like this:\n```xml\n{call}"), "Hello".into()),
        (format!("```json\n{CALL}\n```"), "Hello".into()),
        (call.clone(), format!("     7\t<tool_call>\n     8\t{}", CALL.replace(' ', ""))),
        (call.replace("bash", "mcp_mail_send"), "Hello".into()),
        (call.replace("bash", "unknown"), "Hello".into()),
    ] {
        assert_eq!(calls_in(&text, &shown), [], "{text}");
    }
}

#[test]
fn a_field_that_the_server_will_not_take_back_is_left_out_from_then_on() {
    let call = json!({"id": "a", "function": {"name": "bash", "arguments": "{}"}});
    let delta = json!({"channel": "commentary", "reasoning": "Hm", "tool_calls": [call]});
    let server = Server::model(move |prompt| match prompt.raw.contains("channel") {
        true => Reply::error(400, "'messages.2' : for 'role:assistant' property 'channel' is unsupported"),
        false => {
            Reply::http(HttpReply::stream().data(&json!({"choices": [{"delta": delta, "finish_reason": "stop"}]})))
        }
    });
    let client = Client::new("chat/m", &server);
    client.follow(&client.follow(&client.ask().unwrap()).unwrap()).unwrap();
    assert_eq!((server.request_count(), &server.prompts()[3].body["messages"][2]["reasoning"]), (4, &json!("Hm")));
}

#[test]
fn a_field_that_is_refused_without_being_named_is_found() {
    let server = Server::model(|prompt| match prompt.raw.contains("token_ids") {
        true => Reply::error(422, "Extra inputs are not permitted"),
        false => {
            Reply::http(HttpReply::json(200, &json!({"choices": [{"message": {"content": "Hi", "token_ids": [1]}}]})))
        }
    });
    let client = Client::new("chat/m", &server);
    assert_eq!(client.follow(&client.ask().unwrap()).unwrap().text, "Hi");
}

#[test]
fn roles_are_put_in_the_order_that_the_server_demands() {
    let roles = |prompt: &Prompt| {
        prompt.body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["role"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    for (refused, status, words) in [
        ("tool user", 400, "Unexpected role 'user' after role 'tool'"),
        ("user user", 500, "Conversation roles must alternate user/assistant/user/assistant/..."),
        ("system", 400, "System role not supported"),
    ] {
        let server = Server::model(move |prompt| {
            if roles(prompt).contains(refused) { Reply::error(status, words) } else { Reply::bash("ls") }
        });
        let client = Client::new("chat/m", &server);
        let turn = client.ask().unwrap();
        let results = results_of(&turn, "files");
        let (hint, warning) = (Message::User("A hint"), Message::User("A warning"));
        client
            .send(&[Message::User("Hello"), Message::Assistant(&turn), Message::ToolResults(&results), hint, warning])
            .unwrap();
        let last = server.prompts().pop().unwrap();
        assert!(["Be brief", "files", "A hint", "A warning"].iter().all(|text| last.mentions(text)), "{}", last.raw);
        assert_eq!(server.request_count(), 3);
    }
}

#[test]
fn content_that_comes_as_parts_and_then_as_strings_is_all_kept() {
    let thinking = |text| json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
    let server = streaming(vec![
        json!({"content": ""}),
        json!({"content": [thinking("Let me ")]}),
        json!({"content": [thinking("see."), {"type": "text", "text": "It "}]}),
        json!({"content": "works."}),
    ]);
    let client = Client::new("chat/m", &server);
    let turn = client.ask().unwrap();
    assert_eq!((&*turn.reasoning, &*turn.text), ("Let me see.", "It works."));
    client.follow(&turn).unwrap();
    assert_eq!(
        server.prompts()[1].body["messages"][2]["content"],
        json!([thinking("Let me see."), {"type": "text", "text": "It works."}])
    );
}
