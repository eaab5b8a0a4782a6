use super::*;

const GEMINI: &str = "/v1beta/models/m:streamGenerateContent?alt=sse";

fn read(target: &str, body: Value) -> Result<ForeignRequest, ModelError> {
    ForeignRequest::read(target, &[], body).unwrap()
}

#[test]
fn only_the_routes_of_models_are_known() {
    for target in ["/v1/files", "/v1/messages/batches", "/v1/responses/1", "/v1beta/models/m:predict", "/messages"] {
        assert!(ForeignRequest::read(target, &[], json!({})).is_none(), "{target}");
    }
}

#[test]
fn whatever_makes_the_provider_reach_out_is_refused() {
    let url = "https://example.invalid/a";
    let said = |part: Value| json!([{"role": "user", "content": [part]}]);
    let image = json!({"type": "image", "source": {"type": "url", "url": url}});
    let refused = [
        ("/v1/messages", json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]})),
        ("/v1/messages", json!({"mcp_servers": [{"name": "a"}]})),
        ("/v1/messages", json!({"messages": said(json!({"type": "tool_result", "content": [image]}))})),
        ("/v1/chat/completions", json!({"web_search_options": {}})),
        ("/v1/chat/completions", json!({"n": 2})),
        ("/v1/chat/completions", json!({"tools": [{"googleSearch": {}}]})),
        ("/v1/chat/completions", json!({"messages": said(json!({"image_url": {"url": url}}))})),
        ("/v1/chat/completions", json!({"messages": said(json!({"file": {"file_data": url}}))})),
        ("/v1/responses", json!({"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]})),
        ("/v1/responses", json!({"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]})),
        ("/v1/responses", json!({"input": said(json!({"type": "input_file", "file_url": url}))})),
        ("/v1/responses", json!({"previous_response_id": "resp_1"})),
        ("/v1/responses", json!([])),
        (GEMINI, json!({"tools": {"url_context": {}}})),
        (GEMINI, json!({"tools": [{"functionDeclarations": [], "googleSearch": {}}]})),
        (GEMINI, json!({"contents": [{"parts": [{"file_data": {"file_uri": url}}]}]})),
    ];
    for (target, body) in refused {
        assert!(read(target, body.clone()).is_err(), "{body}");
    }
    let passed = [
        ("/v1/messages", json!({"messages": said(json!({"type": "tool_use", "input": {"url": url}}))})),
        ("/v1/messages", json!({"tools": [{"name": "get", "input_schema": {"default": {"url": url}}}]})),
        ("/v1/chat/completions", json!({"messages": said(json!({"image_url": {"url": "data:image/png;base64,AA"}}))})),
        ("/v1/responses", json!({"previous_response_id": null, "prompt_cache_key": "k", "input": url})),
        (GEMINI, json!({"contents": [{"parts": [{"functionCall": {"args": {"url": url}}}]}]})),
    ];
    for (target, body) in passed {
        assert!(read(target, body.clone()).is_ok(), "{body}");
    }
}

#[test]
fn the_cap_replaces_the_programs_own_in_any_spelling() {
    let capped = |target, body| {
        let mut request = read(target, body).unwrap();
        request.cap_output(2000, false);
        request.body
    };
    assert_eq!(
        capped("/v1/messages", json!({"max_tokens": 9000, "thinking": {"budget_tokens": 8000}})),
        json!({"max_tokens": 2000, "thinking": {"budget_tokens": 1999}})
    );
    let newer = capped("/v1/chat/completions", json!({"max_completion_tokens": 9000}));
    assert_eq!(newer, json!({"max_completion_tokens": 2000}));
    assert_eq!(
        capped(GEMINI, json!({"generation_config": {"max_output_tokens": 9000}})),
        json!({"generationConfig": {"maxOutputTokens": 2000}})
    );
}

#[test]
fn a_prefix_is_known_again_when_its_cache_mark_has_moved() {
    let marked = json!({"role": "user", "content": [{"type": "text", "text": "a", "cache_control": {"ttl": "1h"}}]});
    let later = json!([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b".repeat(500)}]);
    let [first, second] = [json!([marked]), later].map(|it| read("/v1/messages", json!({"messages": it})).unwrap());
    let (first, second) = (first.prefixes(), second.prefixes());
    assert_eq!((first[0].0, first[0].1, second[1].1), (second[0].0, 0, 0));
    assert!(second[0].1 > 500);
}
