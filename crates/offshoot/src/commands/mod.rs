//! One file a command.

mod apply;
mod batch;
mod candidate;
mod code;
mod completions;
mod config;
mod demo;
mod doctor;
mod eval;
mod export;
mod gc;
mod lifecycle;
mod man;
mod mcp;
mod models;
mod push;
mod refine;
mod report;
mod resume;
mod retry;
mod runs;
mod select;
mod show;
mod solve;
mod undo;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Parser, Subcommand};

use crate::config::Configuration;
use crate::exit::Status;

/// Several attempts at a bug in forkable sandboxes, and the one patch that the evidence supports
#[derive(Parser)]
#[command(name = "offshoot", version, max_term_width = 120, next_help_heading = "Global options")]
// So that a flag can overrule one in an alias, and `-n -1` is blamed on its value and not on an unknown flag.
#[command(args_override_self = true, mut_subcommands = |command| command.allow_negative_numbers(true))]
#[command(after_help = "\
Examples:
  offshoot demo
  offshoot solve 'mean([]) raises; it should return 0' --budget 2
  offshoot apply")]
pub struct Cli {
    /// The repository, or any directory in it
    #[arg(short = 'C', long = "dir", value_name = "DIR", default_value = ".", global = true)]
    #[arg(value_parser = PathBufValueParser::new().try_map(existing))]
    directory: PathBuf,
    /// Take no setting from a file or an OFFSHOOT_ variable
    #[arg(long, global = true)]
    no_config: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Solve(solve::Solve),
    Select(select::Select),
    Refine(refine::Refine),
    Retry(retry::Retry),
    Resume(resume::Resume),
    Apply(apply::Apply),
    Undo(undo::Undo),
    Runs(runs::Runs),
    Show(show::Show),
    Report(report::Report),
    Gc(gc::Gc),
    Doctor(doctor::Doctor),
    Models(models::Models),
    Demo(demo::Demo),
    Code(code::Code),
    Mcp(mcp::Mcp),
    Batch(batch::Batch),
    Export(export::Export),
    Eval(eval::Eval),
    Config(config::Config),
    Completions(completions::Completions),
    Man(man::Man),
}

impl Cli {
    pub fn run(self, configuration: &Configuration) -> Result<Status> {
        let directory: &Path = &self.directory;
        let started = SystemTime::now();
        let note_failure = |_: &_| _ = apply::note_failed_start(directory, started);
        match self.command {
            Command::Solve(command) => command.run(directory).inspect_err(note_failure),
            Command::Select(command) => command.run(directory).inspect_err(note_failure),
            Command::Batch(command) => command.run(directory),
            Command::Export(command) => command.run(directory),
            Command::Eval(command) => command.run(),
            Command::Refine(command) => command.run(directory),
            Command::Retry(command) => command.run(directory),
            Command::Resume(command) => command.run(directory),
            Command::Apply(command) => command.run(directory),
            Command::Undo(command) => command.run(directory),
            Command::Runs(command) => command.run(directory),
            Command::Show(command) => command.run(directory),
            Command::Report(command) => command.run(directory),
            Command::Gc(command) => command.run(),
            Command::Doctor(command) => command.run(directory),
            Command::Models(command) => command.run(),
            Command::Demo(command) => command.run(),
            Command::Code(command) => command.run(directory),
            Command::Mcp(command) => command.run(directory),
            Command::Config(command) => command.run(configuration),
            Command::Completions(command) => command.run(),
            Command::Man(command) => command.run(),
        }
    }
}

/// Called when the command line or the configuration is refused, which leaves only the bare words to go by.
pub fn note_refusal(error: &anyhow::Error) {
    let words: Vec<_> = std::env::args_os().collect();
    let is_help = error.downcast_ref::<clap::Error>().is_some_and(|error| !error.use_stderr());
    if !is_help && words.iter().any(|word| word == "solve" || word == "select") {
        let named = words.windows(2).rfind(|pair| pair[0] == "-C" || pair[0] == "--dir");
        apply::note_failed_start(named.map_or(".".as_ref(), |pair| pair[1].as_ref()), SystemTime::now());
    }
}

fn existing(directory: PathBuf) -> Result<PathBuf, &'static str> {
    if directory.is_dir() { Ok(directory) } else { Err("there is no such directory") }
}
