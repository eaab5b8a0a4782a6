//! `offshoot batch`: takes instances, and writes predictions.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use offshoot_batch::{Directory, Instance, Job, Slurm, Summary};
use regex::Regex;

use crate::args::{RunArgs, dollars};
use crate::config;
use crate::exit::{self, Status};
use crate::ui::batch::{Table, print_summary};
use crate::ui::{terminal, words};

/// A file of the wrong kind is malformed on every line.
const MOST_WARNINGS: usize = 20;

/// Solve many tasks, each in its own image or checkout, and write predictions for SWE-bench
#[derive(Args)]
#[command(after_help = "\
Running the same command again resumes, and a larger -n adds attempts. --budget and -n apply to each task.
OFFSHOOT_REQUESTS_PER_MINUTE is one limit for all workers.

Examples:
  offshoot batch SWE-bench/SWE-bench_Verified -o out --slice :20 --budget 2
  offshoot batch tasks.jsonl -o out --workers 16 --total-budget 300 --remove-images
  offshoot batch tasks.jsonl -o /shared/out --slurm --shards 20 --sbatch=--time=8:00:00")]
pub struct Batch {
    /// A JSONL, JSON or Parquet file, or the name of a Hugging Face data set
    instances: PathBuf,
    /// Where predictions.jsonl, summary.json and the runs go
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The data set's split
    #[arg(long, default_value = "test")]
    split: String,
    /// Only instances whose id matches
    #[arg(long, value_name = "REGEX")]
    filter: Option<Regex>,
    /// Only this instance; may be repeated
    #[arg(long = "instance", value_name = "ID")]
    ids: Vec<String>,
    /// Only these positions, after filtering: from 0, and END is left out
    #[arg(long, value_name = "START:END", value_parser = slice)]
    slice: Option<Range<usize>>,
    /// How many tasks run at once; with --slurm, in each shard
    #[arg(short, long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: u16,
    /// The most that all the selected tasks together may cost, in dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    total_budget: Option<f64>,
    /// Remove each image that this batch pulled, once its tasks are done
    #[arg(long)]
    remove_images: bool,
    /// Print the summary on stdout
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    slurm: SlurmArgs,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Slurm")]
struct SlurmArgs {
    /// Run as a Slurm job array. The nodes must see this program and DIR at the same paths
    #[arg(long)]
    slurm: bool,
    /// How many array tasks share the instances
    #[arg(long, value_name = "N", default_value_t = 8, requires = "slurm", value_parser = clap::value_parser!(u16).range(1..=1000))]
    shards: u16,
    /// An option for sbatch, such as --sbatch=--mem=32G; may be repeated
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// The directory of shard plans that this process is to work from
    #[arg(long, hide = true)]
    shard_of: Option<PathBuf>,
}

impl Batch {
    pub fn run(self, directory: &Path) -> Result<Status> {
        exit::stop_on_interrupt()?;
        let template = self.run.settings(directory)?;
        let mut batch = offshoot_batch::Batch {
            directory: Directory::at(&self.output)?.wanting(template.attempts),
            store: "store".into(),
            template,
            workers: self.workers.into(),
            total_budget: self.total_budget,
            replaces_budgets: self.run.model.budget.is_some(),
            remove_images: self.remove_images,
        };
        batch.check()?;
        if self.run.checks.seed.is_none() {
            batch.keep_seed();
        }
        terminal::say(&format!(
            "Each task: {}. Budget: {}.",
            words::models(&batch.template),
            words::budget(&batch.template)
        ));
        if offshoot_batch::reaches_network(&batch.template) {
            terminal::warn("commands can reach the network, where the real fixes are. The results record that.");
        }
        if let Some(plans) = &self.slurm.shard_of {
            return offshoot_batch::work_on_shard(plans, batch, Table::new).map(|()| Status::Success);
        }
        let loaded = offshoot_batch::load(&self.instances, &self.split)?;
        for malformed in loaded.malformed.iter().take(MOST_WARNINGS) {
            terminal::warn(&format!("{} is skipped: {}", malformed.place, malformed.problem));
        }
        if let Some(more @ 1..) = loaded.malformed.len().checked_sub(MOST_WARNINGS) {
            terminal::warn(&format!("{more} more are skipped; summary.json will list them"));
        }
        batch.hide_answers(&self.instances, &loaded.instances);
        let instances = self.select(loaded.instances)?;
        let _lock = batch.directory.lock()?;
        let mut results = batch.results(&instances)?;
        exit::set_resume_hint(Some("run the same command again".into()));
        let table = Table::new(&instances, &results);
        if self.slurm.slurm {
            let (shards, arguments) = (self.slurm.shards.into(), config::settled_arguments().to_vec());
            let slurm = Slurm { shards, options: self.slurm.sbatch, arguments, guard_submission };
            slurm.run(&batch, &instances, &mut results, &table)?;
        } else {
            batch.run(&instances, &mut results, &table)?;
        }
        drop(table);
        results.publish_for_harness(&batch.directory, &instances)?;
        let summary = Summary::of(&results, &instances, loaded.malformed);
        print_summary(&summary, &batch.directory);
        summary.save(&batch.directory)?;
        if self.json {
            terminal::print_json(&summary)?;
        }
        Ok(match summary.finished == summary.tasks {
            true if summary.malformed.is_empty() => Status::Success,
            false if !summary.only_lacked_money() => Status::Failure,
            _ => Status::NoGoodPatch,
        })
    }

    fn select(&self, mut instances: Vec<Instance>) -> Result<Vec<Instance>> {
        let (source, total) = (self.instances.display(), instances.len());
        ensure!(
            total > 0,
            "{source} has no usable instance. Give JSONL, JSON or Parquet, with `instance_id` and `problem_statement`"
        );
        for id in &self.ids {
            ensure!(
                instances.iter().any(|it| it.instance_id == *id),
                "{source} has no instance {id}. Check --instance"
            );
        }
        instances.retain(|it| self.ids.is_empty() || self.ids.contains(&it.instance_id));
        instances.retain(|it| self.filter.as_ref().is_none_or(|filter| filter.is_match(&it.instance_id)));
        let slice = self.slice.clone().unwrap_or(0..usize::MAX);
        let selected: Vec<_> = instances.into_iter().take(slice.end).skip(slice.start).collect();
        ensure!(!selected.is_empty(), "none of the {total} instances is selected. Check --filter and --slice");
        Ok(selected)
    }
}

fn guard_submission(submit: &dyn Fn() -> Result<Job>) -> Result<Job> {
    let job = exit::uninterrupted(submit)?;
    let stop = job.arguments().join(" ");
    exit::set_resume_hint(Some(format!("run the same command again. Job {job} goes on; `scancel {stop}` stops it")));
    Ok(job)
}

fn slice(text: &str) -> Result<Range<usize>, &'static str> {
    let bound = |text: &str, open| if text.trim().is_empty() { Some(open) } else { text.trim().parse().ok() };
    let range = text.split_once(':').and_then(|(start, end)| Some(bound(start, 0)?..bound(end, usize::MAX)?));
    range.ok_or("write two positions from 0, such as 10:20, :50 or 50:")
}
