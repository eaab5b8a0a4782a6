//! `offshoot eval`: takes labelled patches or a graded batch, and prints each selector's and strategy's score.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::RangedU64ValueParser;
use offshoot_batch::Directory;
use offshoot_batch::eval::{self, BatchExperiment, Experiment, RealRuns, Selectors};
use offshoot_engine::select;
use offshoot_history::Settings;

use super::select::ChoosingArgs;
use crate::args::named;
use crate::exit::Status;
use crate::home;
use crate::ui::{experiment, scores, terminal, words};

/// Score selectors and strategies on labelled patches or a graded batch, beside a random and a perfect pick
#[derive(Args)]
#[command(after_help = "\
Of pools, `vote` and `evidence` are always scored, with no tests, and need only the file. --selector review also scores \
the strategy `auto`, and reads a task that has no clone from its patches' text. With another selector, --test or --accept, \
each pool that has right and wrong patches is also put through `offshoot select`, in the repository of --image or else \
in a checkout from --repos.

Of a batch, selectors choose again with the settings that it was run with, as far as flags do not change them. No \
attempt is made. --budget bounds the whole command.

Examples:
  offshoot eval pools.jsonl.gz
  offshoot eval pools.jsonl.gz --runs recorded-runs.jsonl.gz --svg strategies.svg
  offshoot eval pools.jsonl.gz --repos ~/clones --selector review -m openai/gpt-5 --budget 20
  offshoot eval out --reports logs --selectors vote,judge,agents --plots figures
  offshoot eval out --reports logs --against baseline")]
pub struct Eval {
    /// A batch's directory, or JSON Lines: `candidates` with `patch` and `resolved`, or Trae's `patches` and `success_id`
    #[arg(value_name = "BATCH|POOLS")]
    source: PathBuf,
    /// Several selectors to score, in place of --selector
    #[arg(long, value_name = "S,S", value_delimiter = ',', value_parser = named(select::names()), ignore_case = true)]
    selectors: Vec<&'static str>,
    /// Only the tasks whose id contains this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
    /// Print one JSON object, with every choice and its scores
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    batch: BatchArgs,
    #[command(flatten)]
    pools: PoolArgs,
    #[command(flatten)]
    choosing: ChoosingArgs,
}

#[derive(Args)]
#[command(next_help_heading = "A batch")]
struct BatchArgs {
    /// The `logs` directory of SWE-bench's harness, or its summaries. Their grades are kept with the batch
    #[arg(long, value_name = "PATH")]
    reports: Vec<PathBuf>,
    /// Compare with this batch, task by task
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    /// Draw resolve rate against attempts, cost and iterations in this directory
    #[arg(long, value_name = "DIR")]
    plots: Option<PathBuf>,
    /// Score only these numbers of attempts [default: all]
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    sizes: Vec<usize>,
    /// How many tasks selectors work on at once
    #[arg(short, long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: u16,
    /// Remove each image that had to be pulled, once its task is done
    #[arg(long)]
    remove_images: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Pools")]
struct PoolArgs {
    /// A directory of git clones, each named as its repository is, so that patches are applied and parsed
    #[arg(long, value_name = "DIR")]
    repos: Option<PathBuf>,
    /// Score strategies too, with token counts from these recorded runs (JSON Lines: `instance_id`, `steps`, `patch`)
    #[arg(long, value_name = "FILE")]
    runs: Option<PathBuf>,
    /// The most attempts that `auto` may make, when it is scored with --selector review [default: 4]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1000))]
    attempts: Option<u64>,
    /// How many random orders of each pool to average over
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    orders: u64,
    /// Draw the strategies' resolve rate against cost in this file
    #[arg(long, value_name = "FILE", requires = "runs")]
    svg: Option<PathBuf>,
}

impl Eval {
    pub fn run(self) -> Result<Status> {
        if self.source.is_dir() { self.of_batch() } else { self.of_pools() }.map(|()| Status::Success)
    }

    /// Each once, in the order in which they were named.
    fn selectors(&self) -> Vec<&'static str> {
        let named: Vec<_> = self.selectors.iter().copied().chain(self.choosing.checks.selector()).collect();
        named
            .iter()
            .enumerate()
            .filter(|(place, name)| !named[..*place].contains(name))
            .map(|(_, name)| *name)
            .collect()
    }

    fn total_budget(&self) -> Option<f64> {
        self.choosing.model.budget.and_then(|limit| limit.0)
    }

    fn of_batch(&self) -> Result<()> {
        let PoolArgs { repos, runs, attempts, .. } = &self.pools;
        ensure!(
            repos.is_none() && runs.is_none() && attempts.is_none(),
            "--repos, --runs and -n are for pools. A batch has its own repositories and costs, and takes --sizes"
        );
        let store = home::store()?;
        let adjust = |settings: &mut Settings| {
            self.choosing.apply(settings)?;
            self.choosing.model.apply(settings);
            self.choosing.model.apply_default_budget(settings);
            Ok(())
        };
        let selectors = Selectors {
            names: self.selectors(),
            adjust: &adjust,
            home: store.home(),
            total_budget: self.total_budget(),
            workers: self.batch.workers.into(),
            remove_images: self.batch.remove_images,
            on_task: &|id, paid| terminal::say(&format!("{id}: paid {}", words::spent(paid))),
        };
        let BatchArgs { reports, sizes, against, plots, .. } = &self.batch;
        let against = against.as_deref().map(Directory::at).transpose()?;
        let experiment = BatchExperiment { only: &self.only, reports, sizes, selectors, against };
        let report = experiment.run(&Directory::at(&self.source)?)?;
        match self.json {
            true => terminal::print_json(&report)?,
            false => terminal::print_lines(&experiment::tables(&report))?,
        }
        if let Some(plots) = plots.as_ref().filter(|_| report.ungraded == 0) {
            report.plots()?.into_iter().try_for_each(|(name, picture)| write(&plots.join(name), &picture))?;
        }
        ensure!(plots.is_none() || report.ungraded == 0, "nothing can be drawn until every candidate has a grade");
        Ok(())
    }

    fn of_pools(&self) -> Result<()> {
        let BatchArgs { reports, sizes, against, plots, .. } = &self.batch;
        ensure!(
            reports.is_empty() && sizes.is_empty() && against.is_none() && plots.is_none(),
            "--reports, --sizes, --against and --plots are for a batch, and {} is no directory",
            self.source.display()
        );
        let (checks, store, mut selectors) = (&self.choosing.checks, home::store()?, self.selectors());
        let has_tests = checks.test.is_some() || checks.accept.is_some();
        selectors.retain(|name| has_tests || !matches!(*name, "vote" | "evidence"));
        if has_tests && selectors.is_empty() {
            selectors.push("auto");
        }
        let settings = |selector, checkout: &Path, issue| {
            let mut choosing = self.choosing.clone();
            choosing.checks.selector = Some(selector);
            choosing.settings(checkout, issue)
        };
        let real_runs = RealRuns {
            selectors,
            has_tests,
            home: store.home(),
            total_budget: self.total_budget(),
            settings: &settings,
            on_choice: &|id, reason, usage| terminal::say(&format!("{id}: {reason} ({})", words::spent(usage))),
        };
        let experiment = Experiment {
            clones: self.pools.repos.as_deref(),
            real_runs,
            attempts: self.pools.attempts.unwrap_or(4) as usize,
            recordings: self.pools.runs.as_deref(),
            orders: self.pools.orders,
        };
        let report = experiment.run(&self.source, &self.only)?;
        if let Some(path) = &self.pools.svg {
            write(path, &eval::svg(&report.strategies)?)?;
        }
        match self.json {
            true => terminal::print_json(&report)?,
            false => terminal::print_text(&scores::tables(&report))?,
        }
        Ok(())
    }
}

fn write(path: &Path, picture: &str) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, picture));
    written.with_context(|| format!("cannot write {}", path.display()))
}
