//! `offshoot man`: takes a directory, and writes a manual page for each command there.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory};

use super::Cli;
use crate::exit::Status;

/// Write a manual page for each command
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot man -o ~/.local/share/man/man1")]
pub struct Man {
    /// The directory for the pages
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<Status> {
        fs::create_dir_all(&self.output)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.output))
            .with_context(|| format!("cannot write the pages in {}", self.output.display()))?;
        Ok(Status::Success)
    }
}
