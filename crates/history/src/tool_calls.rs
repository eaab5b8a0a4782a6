//! Reads a stored tool call for strategies and people: which tool it names, and what it says in one line.

use offshoot_model::ToolCall;
use serde_json::Value;

use crate::text;

/// The tool that runs a command.
pub const BASH: &str = "bash";
/// The tool that views and edits files.
pub const EDITOR: &str = "str_replace_editor";
/// The tool that only holds a thought.
pub const THINKING: &str = "sequential_thinking";

/// Whether a model means our tool.
///
/// Models trained on other agents write `sequentialthinking` or `Bash`, and servers let `functions.bash<|channel|>`
/// through.
pub fn is_same_name(ours: &str, theirs: &str) -> bool {
    let theirs = theirs.split("<|").next().unwrap_or_default().trim().trim_start_matches("functions.");
    ours.replace('_', "").eq_ignore_ascii_case(&theirs.replace('_', ""))
}

/// A call in one line, for progress and listings.
pub fn describe(call: &ToolCall) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let shown = ["command", "cmd", "path", "file_path", "pattern", "query", "thought", "summary"]
        .map(|field| arguments[field].as_str());
    let detail = shown.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let signs = [(BASH, "$"), (EDITOR, ""), (THINKING, "think:")];
    let name = signs.iter().find(|(tool, _)| is_same_name(tool, &call.name)).map_or(&*call.name, |(_, sign)| sign);
    text::headline(&format!("{name} {}", detail.trim_start()), 200)
}

/// The thought, if this is a call of the thinking tool.
pub fn thought_of(call: &ToolCall) -> Option<String> {
    let arguments: Value = serde_json::from_str(is_same_name(THINKING, &call.name).then_some(&call.arguments)?).ok()?;
    Some(arguments["thought"].as_str()?.to_owned())
}
