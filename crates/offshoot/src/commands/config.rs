//! `offshoot config`: prints each setting with its origin, or a built-in prompt.

use anyhow::Result;
use clap::Args;
use offshoot_engine::prompt::Prompt;
use serde::Serialize;

use crate::args::{RunArgs, prompt_name};
use crate::config::{Configuration, Key};
use crate::exit::Status;
use crate::ui::line::{DIM, Line, PLAIN, table};
use crate::ui::terminal;

const DEFAULT: &str = "default";

/// Show each setting that `solve` would use, and where it comes from
#[derive(Args)]
#[command(after_help = "\
Later ones win: ~/.config/offshoot/config.toml, the repository's offshoot.toml, OFFSHOOT_ variables, flags.
A key is the name of a long flag. --max-steps 80 is `max-steps = 80` in a file, and OFFSHOOT_MAX_STEPS=80.

Examples:
  offshoot config
  offshoot config -m chat/my-model --json
  offshoot config --template coder > coder.md")]
pub struct Config {
    /// Print the built-in template of this prompt, as a start for your own
    #[arg(long, value_name = "NAME", value_parser = prompt_name(), ignore_case = true, conflicts_with = "json")]
    template: Option<Prompt>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Serialize)]
struct Row {
    key: &'static str,
    value: Option<String>,
    origin: String,
}

impl Config {
    pub fn run(self, configuration: &Configuration) -> Result<Status> {
        if let Some(prompt) = self.template {
            terminal::print(prompt.source)?;
            return Ok(Status::Success);
        }
        self.run.check()?;
        for file in &configuration.files {
            let verb = if file.exists() { "Found" } else { "There is no" };
            terminal::say(&format!("{verb} {}", file.display()));
        }
        let rows: Vec<Row> = Key::all().flat_map(|key| rows(key, configuration)).collect();
        match self.json {
            true => terminal::print_json(&rows)?,
            false => terminal::print_lines(&table(rows.iter().map(cells).collect()))?,
        }
        Ok(Status::Success)
    }
}

fn rows(key: Key, configuration: &Configuration) -> Vec<Row> {
    let row = |value, origin| Row { key: key.name(), value, origin };
    let set = configuration.settings.iter().filter(|setting| setting.key == key);
    let rows: Vec<_> = set.map(|setting| row(Some(setting.value.clone()), setting.origin.to_string())).collect();
    if rows.is_empty() { vec![row(key.default(), DEFAULT.into())] } else { rows }
}

fn cells(Row { key, value, origin }: &Row) -> Vec<Line> {
    let style = if origin == DEFAULT { DIM } else { PLAIN };
    // A line break in a value could pass for another row.
    let value = value.as_deref().unwrap_or("-").replace('\n', "\\n");
    vec![Line::of(style, key), Line::of(style, value), Line::of(style, origin)]
}
