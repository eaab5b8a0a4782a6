//! `offshoot code`: takes a query, and prints what the code graph answers.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use offshoot_syntax::{CodeGraph, Role, Wanted};
use serde::Serialize;

use crate::args::{self, IssueArgs};
use crate::exit::Status;
use crate::home;
use crate::ui::terminal;

/// Find definitions, references and code in the working tree. Exits with 1 if nothing matches
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot code def Model.save
  offshoot code refs save --callers
  offshoot code outline src/models.py
  offshoot code search -f issue.md --json")]
pub struct Code {
    #[command(subcommand)]
    query: Query,
    /// The most results to show [default: 50 references, or 10 of anything else]
    #[arg(long, global = true, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Query {
    /// Show the classes, functions and methods of a name, such as `save` or `Model.save`
    Def {
        /// The name, alone or after its class
        name: String,
    },
    /// List a name's callers, subclasses, imports and other uses
    Refs {
        /// The name, alone or after its class
        name: String,
        /// Only calls
        #[arg(long, conflicts_with = "subclasses")]
        callers: bool,
        /// Only classes that extend or implement it
        #[arg(long)]
        subclasses: bool,
    },
    /// List what a file defines
    Outline {
        /// The path of the file
        file: String,
    },
    /// Rank code by plain words or a whole issue
    Search {
        /// What to look for
        #[arg(required_unless_present = "file")]
        words: Vec<String>,
        /// Read the words from a file, or from standard input with -
        #[arg(short, long, conflicts_with = "words")]
        file: Option<std::path::PathBuf>,
    },
    /// Parse every file now. No query needs this, but those that read many files get faster
    Index,
}

impl Code {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let directory = directory.canonicalize().with_context(|| format!("cannot open {}", directory.display()))?;
        let root = args::repository(&directory).unwrap_or_else(|_| directory.clone());
        let graph = CodeGraph::open(&root, &home::store()?.graph_cache());
        let view = graph.view(&[]);
        let limit = |default| self.limit.map_or(default, NonZeroUsize::get);
        match &self.query {
            Query::Def { name } => {
                let found = view.definitions(not_blank(name)?, Wanted::Any, limit(10));
                self.print(&found, !found.definitions.is_empty())
            }
            Query::Refs { name, callers, subclasses } => {
                let role = callers.then_some(Role::Call).or(subclasses.then_some(Role::Subclass));
                let found = view.references(not_blank(name)?, role, limit(50));
                self.print(&found, !found.references.is_empty())
            }
            Query::Outline { file } => {
                // A path as the shell completes it, or else as results print it.
                let from_here = directory.join(file).canonicalize().ok();
                let from_root = from_here.as_ref().and_then(|path| path.strip_prefix(&root).ok()?.to_str());
                self.print(&view.outline(from_root.unwrap_or(file))?, true)
            }
            Query::Search { words, file } => {
                let text = file.as_deref().map_or_else(|| Ok(words.join(" ")), IssueArgs::read_file)?;
                let found = view.search(not_blank(&text)?, limit(10));
                self.print(&found, !found.chunks.is_empty())
            }
            Query::Index => self.print(&view.index_all(), true),
        }
    }

    fn print(&self, result: &(impl Display + Serialize), matched: bool) -> Result<Status> {
        if self.json { terminal::print_json(result) } else { terminal::print_text(&result.to_string()) }?;
        Ok(if matched { Status::Success } else { Status::NoGoodPatch })
    }
}

fn not_blank(query: &str) -> Result<&str> {
    ensure!(!query.trim().is_empty(), "the query is empty. Give a name, or some words to search for");
    Ok(query)
}
