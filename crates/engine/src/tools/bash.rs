//! The tool that runs a command in the sandbox, and gives its output and status.

use std::time::Duration;

use offshoot_history::{Step, tool_calls};
use offshoot_model::ToolSpec;
use offshoot_sandbox::Exit;
use serde::Deserialize;
use serde_json::json;

use super::{ToolReply, Toolbox};

pub const NAME: &str = tool_calls::BASH;
const LONGEST_TIMEOUT_SECONDS: f64 = 3600.0;

pub fn spec(timeout_seconds: u64) -> ToolSpec {
    ToolSpec {
        name: NAME.into(),
        description: format!(
            "Run a bash command. Each call starts a fresh shell at the repository root, with no terminal or \
            input: `cd` and `export` do not carry over, but files and background processes do. \
            It is killed after {timeout_seconds} seconds, unless `timeout` allows longer. Output past 16 kB is cut in the middle."
        ),
        parameters: json!({
            "type": "object",
            "properties": {
                "command": { "type": "string" },
                "timeout": { "type": "number", "description": "Seconds to allow, for a slow command." },
            },
            "required": ["command"],
        }),
    }
}

#[derive(Deserialize)]
pub struct Arguments {
    command: String,
    #[serde(default, deserialize_with = "super::lenient")]
    timeout: Option<f64>,
}

pub(super) fn call(toolbox: &mut Toolbox, arguments: Arguments, step: &mut Step) -> ToolReply {
    let usual = toolbox.services.settings.command_timeout_seconds as f64;
    let asked = arguments.timeout.filter(|seconds| *seconds > 0.0);
    let seconds = asked.map_or(usual, |seconds| seconds.min(LONGEST_TIMEOUT_SECONDS));
    let output = toolbox.sandbox.run(&arguments.command, Duration::from_secs_f64(seconds))?;
    for word in offshoot_syntax::shell_words(&arguments.command) {
        toolbox.explore(&word, step);
    }
    // Some providers and databases refuse NUL in text.
    let mut text = String::from_utf8_lossy(&output.text).replace('\0', "?");
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    Ok(match output.exit {
        Exit::Code(0) if text.trim().is_empty() => "[no output; exit code 0]".into(),
        Exit::Code(0) => text,
        Exit::Code(code) => format!("{text}[exit code {code}]"),
        Exit::TimedOut => format!("{text}[timed out after {seconds} s and was killed; `timeout` allows longer]"),
    })
}
