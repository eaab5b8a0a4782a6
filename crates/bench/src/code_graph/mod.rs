//! The code graph beside Universal Ctags: how fast it answers, and whether it finds the same definitions.

mod recall;
mod speed;

use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result};

use crate::support::{Context, Missing, Report, measure};

#[derive(clap::Args)]
pub struct Options {
    /// A clone in --clones, as NAME or NAME@COMMIT
    #[arg(long = "repository", default_values = ["django@263f7319192b", "hugo@32af02cd3ea8", "netty@0bb88a3e061f", "redis@4f8cdc2a1ea5"])]
    repositories: Vec<String>,
    /// How many names to look up in each
    #[arg(long, default_value_t = 9)]
    lookups: usize,
    /// List each definition that only ctags finds
    #[arg(long)]
    list_missed: bool,
    /// Take one measure and not all three
    #[arg(long)]
    only: Option<Measure>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Measure {
    Recall,
    Lookups,
    Index,
}

/// The kinds of tag that are classes or functions, by language.
const KINDS: &[(&str, &[&str])] = &[
    ("Python", &["class", "function", "member"]),
    ("Go", &["struct", "interface", "func", "methodSpec"]),
    ("Java", &["class", "interface", "enum", "annotation", "method"]),
    ("C", &["struct", "union", "enum", "function"]),
    ("C++", &["class", "struct", "union", "enum", "function"]),
    ("C#", &["class", "struct", "interface", "enum", "method"]),
    ("Rust", &["struct", "enum", "interface", "function", "method"]),
    ("JavaScript", &["class", "function", "method", "generator"]),
    ("TypeScript", &["class", "interface", "enum", "function", "method"]),
    ("Ruby", &["class", "module", "method", "singletonMethod"]),
    ("PHP", &["class", "interface", "trait", "function"]),
];

struct Tag {
    path: String,
    line: usize,
    language: String,
    name: String,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    for repository in &options.repositories {
        let (name, commit) = repository.split_once('@').unwrap_or((repository, "HEAD"));
        let checkout = context.checkout(name, commit)?;
        report.heading(format!("{name} at {}", checkout.git(&["rev-parse", "--short=12", "HEAD"]).trim()));
        let tags = tags(checkout.path())?;
        let is_wanted = |measure| options.only.is_none_or(|only| only == measure);
        if is_wanted(Measure::Recall) {
            recall::compare(context, checkout.path(), &tags, options.list_missed, report)?;
        }
        if is_wanted(Measure::Lookups) {
            speed::lookups(context, checkout.path(), &tags, options.lookups, report)?;
        }
        if is_wanted(Measure::Index) && name == "django" {
            speed::full_index(context, checkout.path(), context.trae_python.as_deref(), report)?;
        }
    }
    Ok(())
}

/// The classes and functions that ctags finds, less the names that it invents for anonymous ones.
fn tags(root: &Path) -> Result<Vec<Tag>> {
    let format = "--_xformat=%F\t%n\t%l\t%K\t%N";
    let mut ctags = Command::new("ctags");
    ctags.args(["-R", "-x", "--links=no", "--extras=-{anonymous}", format]).current_dir(root);
    let listing = measure(&mut ctags).ok().context(Missing("Universal Ctags on PATH"))?.outcome.success().stdout;
    let mut tags: Vec<Tag> = listing.lines().filter_map(parse_tag).collect();
    tags.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
    Ok(tags)
}

fn parse_tag(row: &str) -> Option<Tag> {
    let [path, line, language, kind, name] = row.split('\t').collect::<Vec<_>>()[..] else { return None };
    let compared = KINDS.iter().any(|(each, kinds)| *each == language && kinds.contains(&kind));
    let tag = Tag { path: path.into(), line: line.parse().ok()?, language: language.into(), name: name.into() };
    (compared && !name.starts_with("Anonymous")).then_some(tag)
}
