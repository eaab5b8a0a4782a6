//! A small outside agent, what a scripted model must say to other people's, and the environment in which they are run.

use std::path::Path;

use serde_json::json;

use crate::{Dialect, Offshoot, Prompt, Reply};

/// Codex's one tool, which takes JavaScript as plain text.
pub(crate) const CODE_TOOL: &str = "exec";

/// An agent in Python. Its one argument is `chat`, `responses`, `anthropic` or `gemini`.
pub const SCRIPT_AGENT: &str = include_str!("../fixtures/agent.py");

/// A command that holds the whole of [`SCRIPT_AGENT`], and runs it in the `chat` dialect.
pub fn inline_agent() -> String {
    format!("python3 -c \"$(cat <<'END'\n{SCRIPT_AGENT}END\n)\" chat")
}

impl Reply {
    /// Runs a command by the tool of the agent that sent `prompt`: Claude Code, Codex, or one that has `bash`.
    pub fn shell(prompt: &Prompt, command: &str) -> Self {
        if prompt.has_tool("Bash") {
            Self::call("Bash", json!({"command": command}))
        } else if prompt.dialect == Dialect::Responses && !prompt.has_tool("bash") {
            Self::raw_call(CODE_TOOL, &format!("text(await tools.exec_command({}))", json!({"cmd": command})))
        } else {
            Self::bash(command)
        }
    }
}

impl Offshoot {
    /// Finds no agent but those in `programs`, and no login or setting but those in `home`.
    pub fn with_agents(self, programs: &Path, home: &Path) -> Self {
        std::fs::create_dir_all(home).expect("the home can be made");
        self.env("PATH", format!("{}:/usr/bin:/bin", programs.display())).env("HOME", home)
    }
}
