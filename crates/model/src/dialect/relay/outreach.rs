//! Finds what in a request would make the provider reach out, or bill more than the request shows.

use serde_json::Value;

use crate::dialect::{count, items, text};

/// Parts of the names of parameters that search, call other servers or models, or bring in stored prompts.
const PARAMETERS: &str = "search mcp plugin container fallback models preset datasources previousresponse \
    conversation cachedcontent background webhook callback extrabody";
/// The starts of the types of the tools that the program itself carries out.
const CLIENT_TOOLS: &str = "function custom namespace local_shell apply_patch bash_ text_editor_ memory_";
/// These hold a tool's own data, in which a URL is only text.
const TOOL_DATA: [&str; 6] = ["args", "arguments", "response", "parameters", "parametersjsonschema", "inputschema"];

/// What the request is refused for, to complete "a request with ...".
pub(super) fn find(body: &Value) -> Option<String> {
    let Some(fields) = body.as_object() else { return Some("a body that is not a JSON object".into()) };
    let is_set = |value: &Value| !(value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty));
    let is_refused = |name: &str| name == "prompt" || PARAMETERS.split_whitespace().any(|part| name.contains(part));
    if let Some((name, _)) = fields.iter().find(|(name, value)| is_set(value) && is_refused(&plain(name))) {
        return Some(format!("the parameter `{name}`"));
    }
    let configs = [body, &body["generationConfig"], &body["generation_config"]];
    let counts = ["n", "best_of", "candidateCount", "candidate_count"];
    if configs.iter().any(|config| counts.iter().any(|name| count(&config[name]) > 1)) {
        return Some("several replies at once".into());
    }
    within(body)
}

/// Tools and files can be given at any depth: in a message, a tool's result or a group of tools.
fn within(value: &Value) -> Option<String> {
    let Some(fields) = value.as_object() else { return items(value).iter().find_map(within) };
    fields.iter().find_map(|(name, field)| match plain(name).as_str() {
        name if TOOL_DATA.contains(&name) || name.ends_with("metadata") => None,
        "input" if value["type"] == "tool_use" => None,
        "format" | "responseformat" | "responseschema" | "responsejsonschema" => None,
        "tools" => {
            let tools = field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
            tools.iter().find_map(|tool| server_tool(tool).or_else(|| within(tool)))
        }
        name if is_address(name, field) => Some("a URL or a stored file for the provider to fetch".into()),
        _ => within(field),
    })
}

fn is_address(name: &str, value: &Value) -> bool {
    let Some(given) = value.as_str().filter(|given| !given.is_empty() && !given.starts_with("data:")) else {
        return false;
    };
    name.ends_with("url") || name.ends_with("uri") || name == "fileid" || (name == "filedata" && given.contains(':'))
}

fn server_tool(tool: &Value) -> Option<String> {
    let is_function = |name: &&String| ["functiondeclarations", "function"].contains(&plain(name).as_str());
    let kind = match text(&tool["type"]) {
        "" if tool["name"].is_string() => return None,
        // Gemini names a tool by its key, and gateways take that form in other dialects too.
        "" => tool.as_object()?.keys().find(|name| !is_function(name))?,
        kind => kind,
    };
    let runs_here = CLIENT_TOOLS.split_whitespace().any(|start| kind.starts_with(start))
        || (kind == "tool_search" && tool["execution"] == "client")
        || (kind == "shell" && tool["environment"]["type"] == "local");
    (!runs_here).then(|| format!("the server-side tool `{kind}`"))
}

/// One spelling for `file_uri` and `fileUri`.
fn plain(name: &str) -> String {
    name.replace('_', "").to_ascii_lowercase()
}
