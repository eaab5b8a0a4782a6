//! Someone else's agent, as data: which program it is, how it is started, and what of the user's comes along.

use std::path::PathBuf;

use offshoot_model::{Api, api_of};
use serde::{Deserialize, Serialize};

/// How to run an agent. Presets are written in this form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSpec {
    /// As `--agent` takes it.
    pub name: String,
    /// The program that must be on `PATH`, if there is one to look for. A run stores its real path.
    pub program: Option<String>,
    /// The APIs that it speaks. Empty means all.
    pub apis: Vec<Api>,
    /// The shell command that runs it, with the task on standard input.
    pub start: String,
    /// With `AGENT_RESUMES` set, that command goes on with the conversation in its home, and reads a message instead.
    pub resumes: bool,
    /// A header that marks the requests of its subagents.
    pub subagent_header: Option<String>,
    /// How to tell that it has saved a tool's result, for a program that does so late.
    pub saved_result: Option<SavedResult>,
    /// The starts of the names of new files in the repository that are its own, and no part of a patch.
    pub own_files: Vec<String>,
    /// What it is given of the user's own set-up.
    pub user_files: Option<UserFiles>,
}

/// Where a program's saved conversation shows a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedResult {
    /// Below the agent's home.
    pub directory: PathBuf,
    /// What some file there then holds, with `{id}` for the id of the call.
    pub text: String,
}

/// The files that are copied from the user's directory for this agent to its home in the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserFiles {
    /// Below the user's home.
    pub directory: PathBuf,
    /// A variable that names another directory.
    pub variable: Option<String>,
    /// Files and directories of instructions and skills.
    pub copy: Vec<PathBuf>,
    /// A file of settings in JSON or TOML.
    pub settings: Option<PathBuf>,
    /// The keys that are kept of it. The rest may hold tokens.
    pub keys: Vec<String>,
}

impl AgentSpec {
    /// The name of Offshoot's own agent.
    pub const OWN: &str = "offshoot";

    /// Whether this stands for Offshoot's own agent.
    pub fn is_own(&self) -> bool {
        self.name == Self::OWN
    }

    /// Whether it can work with the model of that name.
    pub fn speaks_to(&self, model: &str) -> bool {
        self.is_own() || api_of(model).is_some_and(|api| self.apis.is_empty() || self.apis.contains(&api))
    }
}
