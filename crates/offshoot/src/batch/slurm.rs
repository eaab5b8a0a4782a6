//! Runs a batch as a Slurm job array. Each shard is this same command, working on its part with a store of its own.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use offshoot_engine::text;
use serde::{Deserialize, Serialize};

use super::directory::{self, Directory};
use super::instance::Instance;
use super::ledger::Ledger;
use super::pool::Pool;
use super::table::Table;
use crate::exit;
use crate::ui::terminal;

const RATE_VARIABLE: &str = "OFFSHOOT_REQUESTS_PER_MINUTE";
/// Lost shards are submitted again until this many submissions in a row have got nowhere.
const MOST_FRUITLESS: usize = 3;
/// The controller serves a whole cluster, so it is asked less often as the wait grows.
const POLL: std::ops::Range<Duration> = Duration::from_millis(500)..Duration::from_secs(30);
const MOST_FAILED_POLLS: usize = 20;

#[derive(Args)]
#[command(next_help_heading = "Slurm")]
pub struct Slurm {
    /// Run as a Slurm job array. The nodes must see this program and DIR at the same paths
    #[arg(long)]
    pub slurm: bool,
    /// How many array tasks share the instances
    #[arg(long, value_name = "N", default_value_t = 8, requires = "slurm", value_parser = clap::value_parser!(u16).range(1..=1000))]
    shards: u16,
    /// An option for sbatch, such as --sbatch=--mem=32G; may be repeated
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// The directory of shard plans that this process is to work from
    #[arg(long, hide = true)]
    pub shard_of: Option<PathBuf>,
}

/// One shard's orders. The instances hold no answers.
#[derive(Serialize, Deserialize)]
struct Shard {
    instances: Vec<Instance>,
    /// What its tasks had cost already, and its share of what was left.
    budget: Option<f64>,
    hidden: Vec<PathBuf>,
}

fn plan_file(plans: &Path, shard: usize) -> PathBuf {
    plans.join(format!("{shard}.json"))
}

/// Made by a shard that has given each of its tasks a turn. One that ends without it was lost.
fn done_file(plans: &Path, shard: usize) -> PathBuf {
    plans.join(format!("{shard}.done"))
}

pub fn work_on_shard(plans: &Path, mut pool: Pool) -> Result<()> {
    let number = std::env::var("SLURM_ARRAY_TASK_ID").ok().and_then(|number| number.parse().ok());
    let number = number.context("--shard-of is for Slurm's array tasks. Use --slurm")?;
    let shard: Shard = directory::read_json(&plan_file(plans, number))
        .with_context(|| format!("cannot read the plans in {}. Put -o on a shared file system", plans.display()))?;
    (pool.store, pool.total_budget) = (format!("shards/{number}").into(), shard.budget);
    pool.template.sandbox.hidden = shard.hidden;
    let mut ledger = Ledger::of(shard.instances.iter().filter_map(|instance| pool.directory.record(instance)));
    pool.run(&shard.instances, &mut ledger, |_| ());
    directory::write(&done_file(plans, number), b"")
}

impl Slurm {
    pub fn run(&self, pool: &Pool, instances: &[Instance], ledger: &mut Ledger) -> Result<()> {
        let directory = &pool.directory;
        let (plans, job_file) = (directory.path().join("slurm/plans"), directory.path().join("slurm/job"));
        let table = Table::new(instances, ledger);
        if let Some(job) = directory::read_json::<String>(&job_file) {
            terminal::say(&format!("Waiting for job {job}, which an earlier run submitted."));
            follow(&job, directory, instances, ledger, &table)?;
        }
        let mut lost: BTreeSet<usize> = (0..self.plan(pool, instances, ledger, &plans)?).collect();
        let mut fruitless = 0;
        while !lost.is_empty() && fruitless < MOST_FRUITLESS {
            let before = progress(instances, ledger);
            // An interrupt between the two would leave a job that the next run does not know to wait for.
            let job = exit::uninterrupted(|| {
                let job = self.submit(&lost, &plans, directory)?;
                directory::write_json(&job_file, &job).map(|()| job)
            })?;
            terminal::say(&format!("Submitted job {job} with {}.", text::count(lost.len(), "shard")));
            exit::set_way_on(Some(format!("run the same command again. Job {job} goes on; `scancel {job}` stops it")));
            follow(&job, directory, instances, ledger, &table)?;
            lost.retain(|&shard| !done_file(&plans, shard).exists());
            fruitless = if progress(instances, ledger) > before { 0 } else { fruitless + 1 };
            if !lost.is_empty() {
                let logs = directory.path().join("slurm");
                terminal::say(&format!("Lost: {}. Logs are in {}.", text::count(lost.len(), "shard"), logs.display()));
            }
        }
        offshoot_sandbox::remove_tree(&job_file)?;
        ledger.publish(directory)
    }

    /// Deals the unfinished tasks out in turn, since neighbours in a data set are alike in size. Returns the count.
    fn plan(&self, pool: &Pool, instances: &[Instance], ledger: &Ledger, plans: &Path) -> Result<usize> {
        let waiting: Vec<&Instance> = instances.iter().filter(|instance| !ledger.is_finished(instance)).collect();
        let count = waiting.len().min(self.shards.into());
        let left_for_each =
            pool.total_budget.map(|all| (all - ledger.spent(instances)).max(0.0) / waiting.len() as f64);
        offshoot_sandbox::remove_tree(plans)?;
        for number in 0..count {
            let instances: Vec<Instance> = waiting.iter().skip(number).step_by(count).map(|&it| it.clone()).collect();
            let budget = left_for_each.map(|left| ledger.spent(&instances) + left * instances.len() as f64);
            let hidden = pool.template.sandbox.hidden.clone();
            directory::write_json(&plan_file(plans, number), &Shard { instances, budget, hidden })?;
        }
        Ok(count)
    }

    /// Keys reach the shards in the environment that `sbatch` passes on, never through the script.
    fn submit(&self, shards: &BTreeSet<usize>, plans: &Path, directory: &Directory) -> Result<String> {
        let array: Vec<String> = shards.iter().map(ToString::to_string).collect();
        let logs = directory.path().join("slurm").to_string_lossy().replace('%', "%%");
        let mut command = Command::new("sbatch");
        command.args(["--job-name=offshoot", &format!("--output={logs}/%A_%a.log")]).args(&self.sbatch);
        command.args(["--parsable", &format!("--array={}", array.join(","))]);
        if let Some(rate) = std::env::var(RATE_VARIABLE).ok().and_then(|rate| rate.trim().parse::<f64>().ok()) {
            command.env(RATE_VARIABLE, (rate / shards.len() as f64).to_string());
        }
        let sbatch = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut sbatch = sbatch.context("cannot run sbatch. Use --slurm on one of a cluster's login nodes")?;
        let script = script(plans)?;
        // If sbatch refuses its options without reading the script, its own words say more.
        let _ = sbatch.stdin.take().map(|mut input| input.write_all(&script));
        let output = sbatch.wait_with_output()?;
        ensure!(output.status.success(), "sbatch refused the job: {}", text::decode(&output.stderr).trim());
        let printed = text::decode(&output.stdout);
        let job = printed.lines().last().and_then(|line| line.split(';').next()?.trim().parse::<u64>().ok());
        Ok(job.with_context(|| format!("sbatch gave no job id, but: {printed}. Check --sbatch"))?.to_string())
    }
}

fn script(plans: &Path) -> Result<Vec<u8>> {
    let mut words: Vec<OsString> = vec![std::env::current_exe()?.into()];
    words.extend_from_slice(crate::config::settled_arguments());
    let end_of_options = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end_of_options..end_of_options, ["--shard-of".into(), plans.into()]);
    let command = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))?;
    Ok([b"#!/bin/sh\nexec ", command.as_slice(), b"\n"].concat())
}

/// Grows whenever a task finishes or a model answers.
fn progress(instances: &[Instance], ledger: &Ledger) -> u64 {
    let records = instances.iter().filter_map(|instance| ledger.get(instance));
    records.map(|record| record.usage.output_tokens + u64::from(record.finished)).sum()
}

/// Merges the shards' results until the job has left the queue.
fn follow(job: &str, directory: &Directory, instances: &[Instance], ledger: &mut Ledger, table: &Table) -> Result<()> {
    let (mut pause, mut failed_polls) = (POLL.start, 0);
    loop {
        let has_ended = match is_queued(job) {
            Ok(is_queued) => {
                failed_polls = 0;
                !is_queued
            }
            Err(error) if failed_polls == MOST_FAILED_POLLS => return Err(error),
            Err(error) => {
                failed_polls += 1;
                terminal::warn(&format!("{error:#}"));
                false
            }
        };
        for instance in instances {
            if ledger.is_finished(instance) {
                continue;
            }
            // A run's database is read only once no node is writing it.
            let finished = || directory.saved_record(instance).filter(|record| record.finished);
            let Some(record) = (if has_ended { directory.record(instance) } else { finished() }) else { continue };
            match &record.failure {
                None if record.finished => table.end(&record),
                Some(failure) => terminal::say(&format!("{} failed: {}", record.instance_id, failure.message)),
                None => {}
            }
            ledger.insert(record);
        }
        ledger.publish_when_due(directory);
        if has_ended {
            return Ok(());
        }
        std::thread::sleep(pause);
        pause = pause.mul_f64(1.05).min(POLL.end);
    }
}

fn is_queued(job: &str) -> Result<bool> {
    let mut command = Command::new("squeue");
    // The user's defaults for squeue could filter the job out.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"SQUEUE_")) {
        command.env_remove(name);
    }
    let output = command.args(["--noheader", "--format=%i", "--jobs", job]).output().context("cannot run squeue")?;
    match text::decode(&output.stderr) {
        _ if output.status.success() => Ok(!output.stdout.trim_ascii().is_empty()),
        // Slurm forgets a job some minutes after its end.
        complaint if complaint.contains("Invalid job id") => Ok(false),
        complaint => bail!("squeue failed: {}", complaint.trim()),
    }
}
