//! Takes the flags that name other people's agents, and gives their presets.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueHint};
use offshoot_history::{AgentSpec, Settings};

use super::entry;
use crate::input::read_text;

const PRESETS: [(&str, &str); 4] = [
    ("aider", include_str!("aider.toml")),
    ("claude", include_str!("claude.toml")),
    ("codex", include_str!("codex.toml")),
    ("mini", include_str!("mini.toml")),
];
/// The name that `--agent-command` goes by.
const COMMAND: &str = "command";

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Agents")]
pub struct AgentArgs {
    /// Who makes the attempts: claude, codex, mini, aider or offshoot; several take turns [default: offshoot]
    #[arg(long = "agent", value_name = "NAME", value_delimiter = ',')]
    agents: Vec<String>,
    /// Any other agent: a command that reads the task on standard input
    #[arg(long, value_name = "CMD")]
    agent_command: Option<String>,
    /// Add a name for --agent, or replace one
    #[arg(long, value_name = "NAME=FILE", value_parser = preset_file, value_hint = ValueHint::FilePath, hide_short_help = true)]
    agent_preset: Vec<(String, PathBuf)>,
}

impl AgentArgs {
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        settings.agents =
            self.agents.iter().map(|name| self.preset(&name.trim().to_lowercase())).collect::<Result<_>>()?;
        if let Some(command) = &self.agent_command {
            ensure!(!command.trim().is_empty(), "--agent-command is empty. Give a command, or leave it out");
            // It may well start one of the known programs.
            let known = PRESETS.iter().map(|(name, _)| self.preset(name)).collect::<Result<Vec<_>>>()?;
            let own_files = known.into_iter().flat_map(|preset| preset.own_files).collect();
            settings.agents.push(AgentSpec {
                name: COMMAND.into(),
                start: command.clone(),
                own_files,
                ..AgentSpec::default()
            });
        }
        Ok(())
    }

    fn preset(&self, name: &str) -> Result<AgentSpec> {
        let built_in = PRESETS.iter().find(|(known, _)| *known == name);
        let preset = match (self.agent_preset.iter().rfind(|(known, _)| known == name), built_in) {
            _ if name == AgentSpec::OWN => AgentSpec::default(),
            (Some((_, path)), _) => {
                parse(&read_text(path)?).with_context(|| format!("{} is no preset", path.display()))?
            }
            (None, Some((_, text))) => parse(text)?,
            (None, None) => {
                let own = self.agent_preset.iter().map(|(name, _)| name.as_str());
                let names: Vec<_> = PRESETS.iter().map(|(name, _)| *name).chain([AgentSpec::OWN]).chain(own).collect();
                bail!("there is no agent `{name}`. Use one of {}, or --agent-command", names.join(", "))
            }
        };
        Ok(AgentSpec { name: name.into(), ..preset })
    }
}

fn parse(text: &str) -> Result<AgentSpec> {
    let preset: AgentSpec = toml::from_str(text).map_err(|error| anyhow::anyhow!("{}", error.message()))?;
    ensure!(!preset.start.trim().is_empty(), "it needs `start`, the command that runs the agent");
    Ok(preset)
}

fn preset_file(argument: &str) -> Result<(String, PathBuf), String> {
    let (name, path) = entry(argument).map(|(name, path)| (name.to_lowercase(), path))?;
    if [AgentSpec::OWN, COMMAND].contains(&name.as_str()) {
        return Err(format!("the name `{name}` is taken; choose another"));
    }
    Ok((name, path.into()))
}
