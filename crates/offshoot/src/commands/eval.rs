//! `offshoot eval`: takes labelled patches, and prints each selector's and strategy's score.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use offshoot_batch::eval::{self, Experiment, RealRuns};

use super::select::ChoosingArgs;
use crate::exit::Status;
use crate::home;
use crate::ui::{scores, terminal, words};

/// Score selectors and strategies on pools of labelled patches, beside a random and a perfect pick
#[derive(Args)]
#[command(after_help = "\
`vote` and `evidence` are always scored, with no tests, and need only the file. --selector review also scores the \
strategy `auto`, and reads a task that has no clone from its patches' text. With another --selector, --test or --accept, \
each pool that has right and wrong patches is also put through `offshoot select` in a checkout from --repos.

Examples:
  offshoot eval pools.jsonl.gz
  offshoot eval pools.jsonl.gz --runs recorded-runs.jsonl.gz --svg strategies.svg
  offshoot eval pools.jsonl.gz --repos ~/clones --selector review -m openai/gpt-5 --budget 20
  offshoot eval pools.jsonl.gz --repos ~/clones --only sympy --selector judge -m openai/gpt-6.2-sol")]
pub struct Eval {
    /// JSON Lines, gzipped or not: `candidates` with `patch` and `resolved`, or Trae's `patches` and `success_id`
    pools: PathBuf,
    /// A directory of git clones, each named as its repository is, so that patches are applied and parsed
    #[arg(long, value_name = "DIR")]
    repos: Option<PathBuf>,
    /// Only the tasks whose id contains this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
    /// Print one JSON object, with every choice and its scores
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    strategies: StrategyArgs,
    #[command(flatten)]
    choosing: ChoosingArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Strategies")]
struct StrategyArgs {
    /// Score strategies too, with token counts from these recorded runs (JSON Lines: `instance_id`, `steps`, `patch`)
    #[arg(long, value_name = "FILE")]
    runs: Option<PathBuf>,
    /// The most attempts that `auto` may make, when it is scored with --selector review
    #[arg(short = 'n', long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u64).range(1..=1000))]
    attempts: u64,
    /// How many random orders of each pool to average over
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    orders: u64,
    /// Draw resolve rate against cost in this file
    #[arg(long, value_name = "FILE", requires = "runs")]
    svg: Option<PathBuf>,
}

impl Eval {
    pub fn run(self) -> Result<Status> {
        let (checks, store) = (&self.choosing.checks, home::store()?);
        let has_tests = checks.test.is_some() || checks.accept.is_some();
        let needs_runs = has_tests || !matches!(checks.selector(), None | Some("vote" | "evidence"));
        let real_runs = RealRuns {
            name: format!("{}{}", checks.selector().unwrap_or("auto"), if has_tests { " with tests" } else { "" }),
            home: store.home(),
            total_budget: self.choosing.model.budget.and_then(|limit| limit.0),
            settings: &|checkout: &Path, issue| self.choosing.settings(checkout, issue),
            on_choice: &|id, reason, cost| terminal::say(&format!("{id}: {reason} ({})", words::cost(cost))),
        };
        let experiment = Experiment {
            clones: self.repos.as_deref(),
            real_runs: needs_runs.then_some(real_runs),
            only_reviews: !has_tests && checks.selector() == Some("review"),
            attempts: self.strategies.attempts as usize,
            recordings: self.strategies.runs.as_deref(),
            orders: self.strategies.orders,
        };
        let report = experiment.run(&self.pools, &self.only)?;
        if let Some(path) = &self.strategies.svg {
            let picture = eval::svg(&report.strategies)?;
            std::fs::write(path, picture).with_context(|| format!("cannot write {}", path.display()))?;
        }
        match self.json {
            true => terminal::print_json(&report)?,
            false => terminal::print_text(&scores::tables(&report))?,
        }
        Ok(Status::Success)
    }
}
