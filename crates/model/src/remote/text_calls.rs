//! Takes a reply whose server left its tool calls in the text, and gives those calls.
//!
//! Text that only quotes a call must not run it. So the calls must end the reply, stand outside any code fence, and
//! appear in nothing that the model was shown.

use regex::regex;
use serde_json::{Map, Value};

use crate::{Message, Request, ToolSpec};

/// Where the calls start in `text`, and each one's name and arguments.
pub(super) fn find(text: &str, request: &Request) -> Option<(usize, Vec<(String, Value)>)> {
    let is_fence = |line: &&str| ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
    let opening = regex!(
        r#"<(?:\w+:)?(?:tool_call|function|invoke|tools>|TOOLCALL)|\[TOOL_CALLS\]|<\|[a-z_]+\|>|(?m:^)\[?\{\s*"(?:name|type)""#
    );
    let starts = opening.find_iter(text).take(32).map(|found| found.start());
    let mut outside_fences = starts.filter(|&start| text[..start].lines().filter(is_fence).count() % 2 == 0);
    let (start, calls) =
        outside_fences.find_map(|start| Some((start, calls_to_the_end(&text[start..], request.tools)?)))?;
    let shown = request.messages.iter().flat_map(|message| match message {
        Message::User(text) => vec![*text],
        Message::ToolResults(results) => results.iter().map(|result| result.content.as_str()).collect(),
        Message::Assistant(_) => Vec::new(),
    });
    let written: Vec<_> = calls.iter().map(|(_, _, source)| letters(source)).collect();
    let mut shown = shown.chain([request.system]).filter(|input| input.contains(['<', '{'])).map(letters);
    let is_echo = shown.any(|input| written.iter().any(|call| input.contains(call)));
    (!is_echo).then(|| (start, calls.into_iter().map(|(name, arguments, _)| (name, arguments)).collect()))
}

/// Without spacing, escapes and line numbers, which differ between a file as it was shown and a copy of it.
fn letters(text: &str) -> String {
    text.replace("\\n", "").chars().filter(|letter| letter.is_alphabetic() || *letter == '<').collect()
}

/// Each call with its own text. `None` unless all of `text` is calls of tools that were offered.
fn calls_to_the_end<'a>(mut text: &'a str, tools: &[ToolSpec]) -> Option<Vec<(String, Value, &'a str)>> {
    // What chat templates put around and between calls.
    let wrappers = regex!(
        r"^(?:\[TOOL_CALLS\]|\s|[\[\],;]|</?(?:\w+:)?(?:tool_calls?|function_calls?|tools|TOOLCALL)>|</(?:function|invoke)>|<\|[a-z_]+\|>)*"
    );
    let mut calls = Vec::new();
    loop {
        text = &text[wrappers.find(text)?.end()..];
        if text.is_empty() {
            return Some(calls).filter(|calls| !calls.is_empty());
        }
        let (name, arguments, rest) = one_call(text, tools)?;
        // An MCP server's tools act outside the sandbox, so only a call that the server vouches for may reach them.
        tools.iter().find(|tool| tool.name == name && !tool.is_external())?;
        calls.push((name, arguments, &text[..text.len() - rest.len()]));
        text = rest;
    }
}

fn one_call<'a>(text: &'a str, tools: &[ToolSpec]) -> Option<(String, Value, &'a str)> {
    if let Some((call, rest)) = json_object(text) {
        let call = call.get("function").filter(|inner| inner.is_object()).unwrap_or(&call);
        return Some((
            call["name"].as_str()?.to_owned(),
            call.get("arguments").or(call.get("parameters"))?.clone(),
            rest,
        ));
    }
    let tool_name = regex!(
        r#"^(?:<function=([\w.-]+)>|<invoke name="([\w.-]+)">|([\w.-]+)(?::\d+)?(?:\[ARGS\]|<\|[a-z_]+\|>)?)\s*"#
    );
    let argument = regex!(
        r#"(?s)^\s*(?:<parameter(?:=| name=")([\w-]+)"?[^>]*>|<arg_key>([\w-]+)</arg_key>\s*<arg_value>)\n?(.*?)\n?</(?:parameter|arg_value)>"#
    );
    let found = tool_name.captures(text)?;
    let name = found.iter().skip(1).flatten().next()?.as_str().trim_start_matches("functions.").to_owned();
    let mut rest = &text[found.get(0)?.end()..];
    if let Some((arguments, rest)) = json_object(rest) {
        return Some((name, arguments, rest));
    }
    let properties = &tools.iter().find(|tool| tool.name == name)?.parameters["properties"];
    let mut arguments = Map::new();
    while let Some(found) = argument.captures(rest) {
        let (key, value) = (found.get(1).or(found.get(2))?.as_str(), &found[3]);
        let is_text = properties[key]["type"].to_string().contains("string");
        arguments.insert(key.to_owned(), serde_json::from_str(value).ok().filter(|_| !is_text).unwrap_or(value.into()));
        rest = &rest[found.get(0)?.end()..];
    }
    // A tool's name alone is prose.
    rest.trim_start().starts_with("</").then_some((name, Value::Object(arguments), rest))
}

fn json_object(text: &str) -> Option<(Value, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let object = values.next()?.ok().filter(Value::is_object)?;
    Some((object, &text[values.byte_offset()..]))
}
