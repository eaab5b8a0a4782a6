//! Shapes from other projects' public reports on OpenAI-compatible servers. Each is named by its report on GitHub.

use offshoot_model::{ErrorKind, ModelError, Turn};
use offshoot_testkit::{HttpReply, Reply, Server};
use serde_json::{Value, json};

use crate::Client;
use crate::loose_servers::streaming;

const ONE: &str = r#"{"n":1}"#;
const TWO: &str = r#"{"n":2}"#;

#[track_caller]
fn assert_all_hold(results: impl IntoIterator<Item = (&'static str, bool)>) {
    let failed: Vec<_> = results.into_iter().filter(|(_, holds)| !holds).map(|(report, _)| report).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

/// A delta with one piece of a call. An index below zero, and an empty id or name, are left out.
fn piece(index: i32, id: &str, name: &str, arguments: &str) -> Value {
    let [id, name] = [id, name].map(|text| Some(text).filter(|text| !text.is_empty()));
    json!({"tool_calls": [{"index": u32::try_from(index).ok(), "id": id, "function": {"name": name, "arguments": arguments}}]})
}

#[test]
fn calls_are_put_together_however_they_are_streamed() {
    let (head, more) =
        (|arguments: &str| piece(0, "a", "bash", arguments), |arguments: &str| piece(0, "", "", arguments));
    let twice_in_one = json!({"tool_calls": [head("")["tool_calls"][0], more("{\"")["tool_calls"][0]]});
    let in_reasoning = "<tool_call> <function=bash> <parameter=n> 1 </parameter> </function> </tool_call>";
    let cases: [(_, _, &[&str]); 11] = [
        ("SamSaffron/term-llm#314", vec![piece(-1, "a", "bash", ONE), piece(-1, "b", "bash", TWO)], &[ONE, TWO]),
        ("vercel/ai#15879", vec![piece(-1, "a", "", ONE), piece(-1, "a", "bash", "")], &[ONE]),
        ("openai/codex#7517", vec![head(""), more("{\"n\""), more(":1}")], &[ONE]),
        ("openai/openai-python#3201", vec![twice_in_one, more("n\":1}")], &[ONE]),
        ("agno-agi/agno#8880", vec![head(ONE), piece(0, "b", "bash", ""), piece(1, "", "", TWO)], &[ONE, TWO]),
        ("NousResearch/hermes-agent#35718", vec![head("{\"n"), more("{\"n\":"), more(ONE)], &[ONE]),
        ("mudler/cogito#66", vec![head(ONE), more(ONE)], &[ONE]),
        ("openai/openai-agents-js#712", vec![head("{}"), more("{\"n\""), more(":1}")], &[ONE]),
        ("agentjido/req_llm#801", vec![head("{"), more("\"n\":1}")], &[ONE]),
        ("vllm-project/vllm#54964", vec![head(&json!(ONE).to_string())], &[ONE]),
        (
            "langchain4j/langchain4j#4786",
            vec![json!({"reasoning_content": format!("Let me read.\n{in_reasoning}")})],
            &[ONE],
        ),
    ];
    assert_all_hold(cases.map(|(report, deltas, expected)| {
        let calls = Client::new("chat/m", &streaming(deltas)).ask().unwrap().calls;
        (report, calls.iter().map(|call| (&*call.name, &*call.arguments)).eq(expected.iter().map(|it| ("bash", *it))))
    }));
}

#[test]
fn a_reply_is_taken_for_what_it_is_however_it_ends() {
    let ending = |reason: Value, usage: Value| {
        HttpReply::stream()
            .data(&json!({"choices": [{"delta": {"content": "first"}, "finish_reason": reason}], "usage": usage}))
    };
    let plain = |reason: &str| ending(reason.into(), Value::Null);
    type Holds = fn(Result<Turn, ModelError>) -> bool;
    let is_retried: Holds = |result| result.is_ok_and(|turn| turn.text == "second");
    let is_out_of_credit: Holds = |result| result.is_err_and(|error| error.to_string().contains("Add credit"));
    let in_own_field =
        json!({"choices": null, "base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}});
    let cases: [(_, _, Holds); 8] = [
        ("earendil-works/pi#2106", plain("end"), |result| result.is_ok_and(|turn| turn.text == "first")),
        ("earendil-works/pi#1509", plain("sensitive"), |result| {
            result.is_err_and(|it| it.kind() == ErrorKind::Refused)
        }),
        ("earendil-works/pi#1509", plain("network_error"), is_retried),
        ("LostRuins/koboldcpp#2481", plain("error"), is_retried),
        ("2389-research/tracker#544", ending(Value::Null, Value::Null), is_retried),
        (
            "lmstudio-ai/lmstudio-bug-tracker#1602",
            ending("stop".into(), json!({"prompt_tokens": 0, "completion_tokens": 0})),
            |result| result.is_ok_and(|turn| turn.usage.input_tokens > 0),
        ),
        ("adrianlyjak/obsidian-aloud-tts#114", HttpReply::json(200, &in_own_field), is_out_of_credit),
        (
            "MiniMax-AI/MiniMax-M2#62",
            HttpReply::json(500, &json!({"error": {"message": "insufficient balance (1008)"}})),
            is_out_of_credit,
        ),
    ];
    assert_all_hold(cases.map(|(report, first, holds)| {
        let server = Server::model(
            move |prompt| if prompt.index == 0 { Reply::http(first.clone()) } else { Reply::text("second") },
        );
        (report, holds(Client::new("chat/m", &server).ask()))
    }));
}

#[test]
fn a_history_is_sent_as_the_server_demands() {
    type Accepts = fn(&Value) -> bool;
    let has_short_ids: Accepts = |messages| {
        let id = messages[2]["tool_calls"][0]["id"].as_str().unwrap();
        id.len() == 9 && id.chars().all(|it| it.is_ascii_alphanumeric()) && messages[3]["tool_call_id"] == id
    };
    let bad_id = "Tool call id was call_49c89af0 but must be a-z, A-Z, 0-9, with a length of 9";
    let call = piece(0, "call_49c89af0", "bash", ONE);
    let cases: [(_, _, _, _, Accepts); 5] = [
        ("SAIL-Research-Lab/cheetahclaws#72", call.clone(), 400, "invalid message content type: <nil>", |it| {
            it[2]["content"].is_string()
        }),
        ("jundot/omlx#1997", call.clone(), 500, bad_id, has_short_ids),
        ("nearai/ironclaw#1241", piece(0, "", "bash", ONE), 400, bad_id, has_short_ids),
        (
            "MoonshotAI/kimi-cli#2141",
            call,
            400,
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
            |it| it[2]["reasoning_content"].as_str().is_some_and(|text| !text.is_empty()),
        ),
        ("earendil-works/pi#4854", piece(0, "", "", ONE), 400, "missing field `tool_call_id`", |it| {
            it[3]["tool_call_id"].as_str().is_some_and(|id| !id.is_empty())
        }),
    ];
    assert_all_hold(cases.map(|(report, delta, status, words, accepts)| {
        let server = Server::model(move |prompt| match prompt.depth() {
            0 => {
                Reply::http(HttpReply::stream().data(&json!({"choices": [{"delta": delta, "finish_reason": "stop"}]})))
            }
            _ if accepts(&prompt.body["messages"]) => Reply::text("Hi"),
            _ => Reply::error(status, words),
        });
        let client = Client::with(&crate::spec("chat/m", &server), &[("OFFSHOOT_RETRY_SECONDS", "1")]);
        (report, client.follow(&client.ask().unwrap()).is_ok())
    }));
}
