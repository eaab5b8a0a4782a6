//! A full context is known by its size as well as by the server's words.

use offshoot_model::{ErrorKind, Message, Stop};
use offshoot_testkit::{Reply, Server, Usage};

use crate::{Client, spec};

/// What comes of the second request of a conversation, which holds `output` and is answered with `reply`.
fn second(reply: Reply, output: &str) -> Result<Stop, ErrorKind> {
    let server = Server::scripted([Reply::text("Hi"), reply]);
    let client = Client::new("chat/m", &server);
    let turn = client.ask().unwrap();
    let second = client.send(&[Message::User("Hello"), Message::Assistant(&turn), Message::User(output)]);
    second.map(|turn| turn.stop).map_err(|error| error.kind())
}

#[test]
fn any_wording_of_too_long_an_input_is_a_full_context() {
    for words in [
        "Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens)",
        "Range of input length should be [1, 8192]",
        "Too many tokens in the request",
    ] {
        assert_eq!(second(Reply::error(400, words), "short"), Err(ErrorKind::ContextFull), "{words}");
    }
    assert_eq!(
        second(Reply::error(500, "The input is longer than the model allows"), "short"),
        Err(ErrorKind::ContextFull)
    );
    assert_eq!(second(Reply::error(400, "context deadline exceeded"), "short"), Err(ErrorKind::Rejected));
    assert_eq!(second(Reply::error(400, "超长"), &"long ".repeat(8000)), Err(ErrorKind::ContextFull));
    assert_eq!(second(Reply::error(400, "超长"), "short"), Err(ErrorKind::Rejected));
}

#[test]
fn a_reply_that_is_cut_by_the_context_is_told_from_one_that_is_cut_by_a_cap() {
    let cut = |input, output| second(Reply::text("I").cut_off().costing(Usage::new(input, output)), "more");
    assert_eq!([cut(8000, 12), cut(31_000, 1768)], [Err(ErrorKind::ContextFull); 2]);
    assert_eq!([cut(9000, 4096), cut(300, 12)], [Ok(Stop::Length); 2]);
}

#[test]
fn a_conversation_that_outgrows_a_known_context_is_not_sent() {
    for (name, variables, tokens) in
        [("anthropic/claude-haiku-4-5", &[][..], 190_000), ("chat/m", &[("OFFSHOOT_CONTEXT_TOKENS", "8192")], 7500)]
    {
        for (counted, requests) in [(tokens / 2, 2), (tokens, 1), (tokens * 2, 2)] {
            let server = Server::model(move |_| Reply::text("Hi").costing(Usage::new(counted, 5)));
            let client = Client::with(&spec(name, &server), variables);
            let more = "more".repeat(1000);
            let turn = client.send(&[Message::User("Hello")]).unwrap();
            let second = client.send(&[Message::User("Hello"), Message::Assistant(&turn), Message::User(&more)]);
            assert_eq!(second.err().map(|error| error.kind()), (requests == 1).then_some(ErrorKind::ContextFull));
            assert_eq!(server.request_count(), requests);
        }
    }
}
