//! A place to reason for models that have none of their own. The thoughts are kept by the conversation itself.

use offshoot_history::tool_calls;
use offshoot_model::ToolSpec;
use serde::Deserialize;
use serde_json::json;

use super::ToolReply;

pub const NAME: &str = tool_calls::THINKING;

pub fn spec() -> ToolSpec {
    ToolSpec {
        name: NAME.into(),
        description: "Think through a hard decision one thought at a time. A thought may revise an earlier one, or \
            branch from it to try another explanation. Nothing is run."
            .into(),
        parameters: json!({
            "type": "object",
            "properties": {
                "thought": { "type": "string" },
                "thought_number": { "type": "integer" },
                "total_thoughts": { "type": "integer", "description": "Your present estimate." },
                "next_thought_needed": { "type": "boolean" },
                "revises_thought": { "type": "integer" },
                "branch_from_thought": { "type": "integer" },
            },
            "required": ["thought"],
        }),
    }
}

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(rename = "thought")]
    _thought: String,
    #[serde(default, deserialize_with = "super::lenient")]
    thought_number: Option<u32>,
    #[serde(default, deserialize_with = "super::lenient")]
    total_thoughts: Option<u32>,
    #[serde(default, deserialize_with = "super::lenient")]
    next_thought_needed: Option<bool>,
}

pub(super) fn call(arguments: &Arguments) -> ToolReply {
    let place = arguments.thought_number.map_or(String::new(), |number| {
        format!(" {number} of {}", arguments.total_thoughts.unwrap_or(number).max(number))
    });
    let next = if arguments.next_thought_needed == Some(true) { "Go on." } else { "Now act on it." };
    Ok(format!("Thought{place} noted. {next}"))
}
