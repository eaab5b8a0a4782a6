//! Everything that the user decided about a run. It is stored with the run, so it never holds a key.

mod agent;
mod mcts;
mod replay;

pub use agent::{AgentSpec, SavedResult, UserFiles};
pub use mcts::MctsSettings;
pub use replay::{ReplaySettings, StepWeighting};
use std::collections::BTreeMap;
use std::path::PathBuf;

use offshoot_model::ModelSpec;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::actor::Role;

/// Far above any real issue: SWE-bench's longest is about 60 kB.
pub const MAX_ISSUE_BYTES: usize = 1 << 20;
/// The most attempts or given patches in one run.
pub const MAX_ATTEMPTS: usize = 1000;

/// What the user decided about a run.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The root of the checkout.
    pub repository: PathBuf,
    /// The text of the issue.
    pub issue: String,
    /// A patch that is in place when an attempt starts from the root, and that the issue asks to refine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starting_patch: Option<String>,
    /// The patches are given, so no attempt is ever made.
    pub only_chooses: bool,
    /// Attempts from the root take these in rotation. Empty when choosing among given patches without a model.
    pub coders: Vec<ModelSpec>,
    /// Roles that do not use the first coder's model.
    pub role_models: BTreeMap<Role, ModelSpec>,
    /// Attempts from the root take these in rotation. With none, our own agent makes them all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub agents: Vec<AgentSpec>,
    /// `None` is the agent, unless the model has no tools.
    pub coder: Option<CoderKind>,
    /// The name of the rule for where each attempt starts.
    pub strategy: String,
    /// Read only by tree search and its selectors.
    pub mcts: MctsSettings,
    /// Read only by `replay`.
    pub replay: ReplaySettings,
    /// Whether a branch is told how the attempts before it fared.
    pub hindsight: bool,
    /// The names of the built-in tools that our own agents get. `None` leaves that to their role and model.
    pub tools: Option<Vec<String>>,
    /// The name of the rule for choosing a patch.
    pub selector: String,
    /// How many agents vote in a round. `None` leaves that to the selector.
    pub voters: Option<usize>,
    /// The most attempts to make.
    pub attempts: usize,
    /// How many attempts or test runs go on at once.
    pub jobs: usize,
    /// The most steps in one attempt, inherited ones included.
    pub max_steps: usize,
    /// The most that the run may spend.
    pub budget_usd: Option<f64>,
    /// The most tokens that models with no price may use.
    pub budget_tokens: Option<u64>,
    /// Decides every random choice.
    pub seed: u64,
    /// Which command finds regressions.
    pub tests: Tests,
    /// For any one run of tests or checks, and for all after the last patch, unless the winner would go untested.
    pub test_timeout_seconds: u64,
    /// A command that must succeed once the issue is resolved.
    pub accept: Option<String>,
    /// Runs before every run of the tests, in place of any build that would be detected.
    pub build: Option<String>,
    /// Is started in each sandbox, before its commands and tests.
    pub service: Option<String>,
    /// A formatter or linter that the patch must satisfy.
    pub check: Option<String>,
    /// The package that the user ran from, relative to the root. It is empty for the root itself.
    pub directory: String,
    /// The directory that the user ran from, in the same form.
    pub working_directory: String,
    /// How commands are isolated.
    pub sandbox: offshoot_sandbox::Options,
    /// For a command whose caller names no limit.
    pub command_timeout_seconds: u64,
    /// Whether the model is shown the repository's AGENTS.md.
    pub read_agents_md: bool,
    /// Replacements for prompt templates, by name.
    pub prompts: BTreeMap<String, String>,
    /// Never stored: a command may hold a token, and a run that was copied from elsewhere must not start programs on
    /// this machine.
    #[serde(skip)]
    pub host_commands: HostCommands,
}

/// The user's commands that run outside the sandbox.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HostCommands {
    /// The program behind the selector `command`.
    pub selector: Option<String>,
    /// The command of each MCP server, by name.
    pub mcp_servers: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            repository: PathBuf::new(),
            issue: String::new(),
            starting_patch: None,
            only_chooses: false,
            coders: Vec::new(),
            role_models: BTreeMap::new(),
            agents: Vec::new(),
            coder: None,
            strategy: "auto".into(),
            mcts: MctsSettings::default(),
            replay: ReplaySettings::default(),
            hindsight: true,
            tools: None,
            selector: "auto".into(),
            voters: None,
            attempts: 5,
            jobs: 4,
            max_steps: 150,
            budget_usd: None,
            budget_tokens: None,
            seed: 0,
            tests: Tests::Detect,
            test_timeout_seconds: 600,
            accept: None,
            build: None,
            service: None,
            check: None,
            directory: String::new(),
            working_directory: String::new(),
            sandbox: offshoot_sandbox::Options::default(),
            command_timeout_seconds: 120,
            read_agents_md: true,
            prompts: BTreeMap::new(),
            host_commands: HostCommands::default(),
        }
    }
}

impl Settings {
    /// Whether any role has a model.
    pub fn has_model(&self) -> bool {
        !(self.coders.is_empty() && self.role_models.is_empty())
    }

    /// Whether the strategy or selector of that name is in use, and is to work as its paper has it.
    pub fn follows_paper(&self, method: &str) -> bool {
        self.mcts.paper && (self.strategy == method || self.selector == method)
    }

    /// Whether the run is a batch's task, whose repository is a copy that is given up when it ends.
    pub fn is_task(&self) -> bool {
        self.sandbox.in_image || self.sandbox.commit.is_some()
    }

    /// The names of the coders' models.
    pub fn coder_names(&self) -> Vec<&str> {
        self.coders.iter().map(|spec| spec.name.as_str()).collect()
    }

    /// The issue of a run that was given only `--accept`, until the command's output is added to it.
    pub fn issue_of_accept(&self) -> Option<String> {
        self.accept.as_ref().map(|command| format!("Make `{}` pass", command.trim()))
    }

    /// Says what is wrong with the values, and how to correct it.
    pub fn validate(&self) -> Result<(), String> {
        if self.issue.len() > MAX_ISSUE_BYTES {
            return Err("the issue is longer than the limit of 1 MiB. Cut it down to what matters.".into());
        }
        if !(1..=MAX_ATTEMPTS).contains(&self.attempts) {
            return Err(format!("the number of attempts must be from 1 to {MAX_ATTEMPTS}. Change -n."));
        }
        if self.jobs == 0 || self.max_steps == 0 {
            return Err("--jobs and --max-steps must be at least 1.".into());
        }
        if !self.mcts.is_valid() {
            return Err("the counts of tree search must be at least 1, and its weights must be numbers.".into());
        }
        if [self.replay.explore, self.replay.explore_when_repeating].iter().any(|it| !(0.0..=1.0).contains(it)) {
            return Err("--explore must be a probability from 0 to 1, such as 0.5.".into());
        }
        if self.replay.archive == Some(0) || self.voters.is_some_and(|it| !(1..=MAX_ATTEMPTS).contains(&it)) {
            return Err(format!("--archive and --voters must be at least 1, and --voters at most {MAX_ATTEMPTS}."));
        }
        if self.budget_usd.is_some_and(|budget| !(budget.is_finite() && budget > 0.0)) {
            return Err("--budget must be an amount of dollars above zero, such as 2.50.".into());
        }
        if matches!(&self.tests, Tests::Command(command) if command.trim().is_empty()) {
            return Err("--test is empty. Give a command, or use --no-test.".into());
        }
        if self.accept.as_ref().is_some_and(|command| command.trim().is_empty()) {
            return Err("--accept is empty, so every patch would pass it. Give a command, or leave it out.".into());
        }
        let commands = [("--build", &self.build), ("--service", &self.service), ("--check", &self.check)];
        match commands.iter().find(|(_, command)| command.as_ref().is_some_and(|it| it.trim().is_empty())) {
            Some((flag, _)) => Err(format!("{flag} is empty. Give a command, or leave it out.")),
            None => Ok(()),
        }
    }
}

/// Which command finds regressions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tests {
    /// It is worked out from the project's files.
    Detect,
    /// The user gave it.
    Command(String),
    /// No tests are run.
    Off,
}

/// Which of our own coders makes the attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CoderKind {
    /// It works with tools.
    Agent,
    /// It is shown the likely code, and rewrites it.
    Direct,
}
