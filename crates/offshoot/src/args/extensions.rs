//! The user's own prompts and tools.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint};
use offshoot_engine::prompt::{PROMPTS, Prompt};
use offshoot_history::Settings;

use super::entry;
use crate::input::read_text;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Prompts and tools")]
pub struct PromptArgs {
    /// Replace a prompt's template; `offshoot config --template NAME` prints the built-in one
    #[arg(long, value_name = "NAME=FILE", value_parser = replacement, value_hint = ValueHint::FilePath)]
    prompt: Vec<(Prompt, PathBuf)>,
}

impl PromptArgs {
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        for (prompt, path) in self.prompt.iter().filter(|(_, path)| !path.as_os_str().is_empty()) {
            let template = read_text(path)?;
            prompt.check_replacement(&template).with_context(|| path.display().to_string())?;
            settings.prompts.insert(prompt.name.into(), template);
        }
        Ok(())
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Prompts and tools")]
pub struct McpArgs {
    /// Offer an MCP server's tools too. It runs outside the sandbox, and its state does not fork
    #[arg(long, value_name = "NAME=COMMAND", value_parser = entry)]
    mcp: Vec<(String, String)>,
}

impl McpArgs {
    pub fn apply(&self, settings: &mut Settings) {
        settings.host_commands.mcp_servers.extend(self.mcp.iter().cloned());
        settings.host_commands.mcp_servers.retain(|_, command| !command.is_empty());
    }
}

pub fn prompt_name() -> impl TypedValueParser<Value = Prompt> {
    PossibleValuesParser::new(PROMPTS.iter().map(|prompt| prompt.name)).try_map(|name| prompt_named(&name))
}

fn replacement(argument: &str) -> Result<(Prompt, PathBuf), String> {
    let (name, path) = entry(argument)?;
    Ok((prompt_named(&name)?, path.into()))
}

fn prompt_named(name: &str) -> Result<Prompt, String> {
    Prompt::named(&name.replace('-', "_")).ok_or_else(|| {
        let names: Vec<_> = PROMPTS.iter().map(|prompt| prompt.name).collect();
        format!("there is no prompt `{name}`. The prompts are {}", names.join(", "))
    })
}
