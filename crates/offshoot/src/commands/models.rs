//! `offshoot models`: prints the catalogue, or makes the user's copy of it from the public tables.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use offshoot_history::text;
use offshoot_model::{Catalog, LIMITS_TABLE, PRICES_TABLE};
use serde_json::Value;

use crate::exit::Status;
use crate::ui::line::{DIM, Line, table};
use crate::ui::{terminal, words};

/// List the models in service with their prices and limits, or refresh that list
#[derive(Args)]
#[command(after_help = "\
Prices are in dollars per million tokens. They come from two public tables, genai-prices and LiteLLM's.

Examples:
  offshoot models
  offshoot models --refresh")]
pub struct Models {
    /// Download today's prices and limits, and use them from now on
    #[arg(long)]
    refresh: bool,
    /// Read the table of genai-prices from this file or address
    #[arg(long, value_name = "SOURCE", requires = "refresh")]
    prices: Option<String>,
    /// Read LiteLLM's table from this file or address
    #[arg(long, value_name = "SOURCE", requires = "refresh")]
    limits: Option<String>,
    /// Write the list here [default: catalog.json, beside your configuration]
    #[arg(short, long, value_name = "FILE", requires = "refresh")]
    output: Option<PathBuf>,
}

impl Models {
    pub fn run(self) -> Result<Status> {
        if !self.refresh {
            return list(Catalog::current()?);
        }
        let prices = read_table(self.prices.as_deref().unwrap_or(PRICES_TABLE))?;
        let catalog =
            offshoot_model::build_catalog(&prices, &read_table(self.limits.as_deref().unwrap_or(LIMITS_TABLE))?)?;
        let path =
            self.output.or_else(Catalog::user_file).context("there is no home directory. Name a file with -o")?;
        // By rename, so that a run which starts meanwhile never reads half a file.
        let partial = path.with_added_extension("partial");
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&partial, catalog.to_json()))
            .and_then(|()| fs::rename(&partial, &path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        terminal::say(&format!("Wrote {} to {}.", text::count(catalog.models.len(), "model"), path.display()));
        Ok(Status::Success)
    }
}

fn read_table(source: &str) -> Result<Value> {
    let bytes = match source.contains("://") {
        true => offshoot_model::download_table(source)?,
        false => offshoot_batch::input::read_bytes(Path::new(source), 256 << 20)?,
    };
    serde_json::from_str(&text::decode(&bytes)).with_context(|| format!("{source} is not JSON"))
}

fn list(catalog: &Catalog) -> Result<Status> {
    let mut rows = vec![["model", "input", "output", "context", "retires"].map(|name| Line::of(DIM, name)).to_vec()];
    for (name, listing) in catalog.models.iter().filter(|(_, listing)| !listing.is_retired()) {
        let price = listing.price().unwrap_or_default();
        let retires = listing.retires.map(|day| day.to_string()).unwrap_or_default();
        let cells =
            [name.clone(), price.input.to_string(), price.output.to_string(), words::tokens(listing.context), retires];
        rows.push(cells.map(Line::plain).to_vec());
    }
    terminal::print_lines(&table(rows))?;
    terminal::say(&format!("As of {}. `offshoot models --refresh` fetches today's.", catalog.date));
    Ok(Status::Success)
}
