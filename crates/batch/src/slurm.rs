//! Runs a batch as a Slurm job array. Each shard is this same command, working on its part with a store of its own.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use offshoot_history::text;
use serde::{Deserialize, Serialize};

use crate::directory::{self, Directory};
use crate::instance::Instance;
use crate::plan::{Batch, Progress};
use crate::results::Results;

const RATE_VARIABLE: &str = "OFFSHOOT_REQUESTS_PER_MINUTE";
/// Lost shards are submitted again until this many submissions in a row have got nowhere.
const MOST_FRUITLESS: usize = 3;
/// The controller serves a whole cluster, so it is asked less often as the wait grows.
const POLL: std::ops::Range<Duration> = Duration::from_millis(500)..Duration::from_secs(30);
const MOST_FAILED_POLLS: usize = 20;

/// How to submit a batch.
pub struct Slurm {
    /// How many array tasks share the instances.
    pub shards: usize,
    /// More options for `sbatch`.
    pub options: Vec<String>,
    /// This program's arguments for the batch. A shard is started with these and `--shard-of PLANS`.
    pub arguments: Vec<OsString>,
    /// Calls the function that submits a job and gives it, and lets no interrupt end the process meanwhile.
    pub guard_submission: fn(&dyn Fn() -> Result<Job>) -> Result<Job>,
}

/// A job as `sbatch --parsable` names it: its id and, if it went to a named cluster, `;` and that name.
#[derive(Serialize, Deserialize)]
pub struct Job(String);

impl Job {
    fn id_and_cluster(&self) -> (&str, Option<&str>) {
        self.0.split_once(';').map_or((&self.0, None), |(id, cluster)| (id, Some(cluster)))
    }

    /// What names it to `scancel`, with its id last. Each cluster numbers its own jobs.
    pub fn arguments(&self) -> Vec<String> {
        let (id, cluster) = self.id_and_cluster();
        cluster.map(|name| format!("--clusters={name}")).into_iter().chain([id.to_owned()]).collect()
    }
}

impl fmt::Display for Job {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.id_and_cluster().0)
    }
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

/// Works on the shard that Slurm gave this process. `watch` is shown its tasks and their results so far.
pub fn work_on_shard<P: Progress>(plans: &Path, mut batch: Batch, watch: fn(&[Instance], &Results) -> P) -> Result<()> {
    let number = std::env::var("SLURM_ARRAY_TASK_ID").ok().and_then(|number| number.parse().ok());
    let number = number.context("--shard-of is for Slurm's array tasks. Use --slurm")?;
    let shard: Shard = directory::read_json(&plan_file(plans, number))
        .with_context(|| format!("cannot read the plans in {}. Put -o on a shared file system", plans.display()))?;
    (batch.store, batch.total_budget) = (format!("shards/{number}").into(), shard.budget);
    batch.template.sandbox.hidden = shard.hidden;
    let mut results = Results::of(shard.instances.iter().filter_map(|instance| batch.directory.record(instance)));
    let progress = watch(&shard.instances, &results);
    batch.work(&shard.instances, &mut results, &progress, |_| ());
    directory::write(&done_file(plans, number), b"")
}

impl Slurm {
    /// Submits the unfinished tasks, and merges their results until the job ends. Lost shards are submitted again.
    pub fn run(
        &self,
        batch: &Batch,
        instances: &[Instance],
        results: &mut Results,
        progress: &dyn Progress,
    ) -> Result<()> {
        let directory = &batch.directory;
        let (plans, job_file) = (directory.path().join("slurm/plans"), directory.path().join("slurm/job"));
        if let Some(job) = directory::read_json::<Job>(&job_file) {
            progress.say(&format!("Waiting for job {job}, which an earlier run submitted."));
            follow(&job, directory, instances, results, progress)?;
        }
        let mut lost: BTreeSet<usize> = (0..self.plan(batch, instances, results, &plans)?).collect();
        let mut fruitless = 0;
        while !lost.is_empty() && fruitless < MOST_FRUITLESS {
            let before = work_done(instances, results);
            // An interrupt between the two would leave a job that the next run does not know to wait for.
            let job = (self.guard_submission)(&|| {
                let job = self.submit(&lost, &plans, directory)?;
                directory::write_json(&job_file, &job).map(|()| job)
            })?;
            progress.say(&format!("Submitted job {job} with {}.", text::count(lost.len(), "shard")));
            follow(&job, directory, instances, results, progress)?;
            lost.retain(|&shard| !done_file(&plans, shard).exists());
            fruitless = if work_done(instances, results) > before { 0 } else { fruitless + 1 };
            if !lost.is_empty() {
                let logs = directory.path().join("slurm");
                progress.say(&format!("Lost: {}. Logs are in {}.", text::count(lost.len(), "shard"), logs.display()));
            }
        }
        offshoot_sandbox::remove_tree(&job_file)?;
        results.publish(directory)
    }

    /// Deals the unfinished tasks out in turn, since neighbours in a data set are alike in size. Returns the count.
    fn plan(&self, batch: &Batch, instances: &[Instance], results: &Results, plans: &Path) -> Result<usize> {
        let waiting: Vec<&Instance> = instances.iter().filter(|instance| !results.is_finished(instance)).collect();
        let count = waiting.len().min(self.shards);
        let left_for_each =
            batch.total_budget.map(|all| (all - results.spent(instances)).max(0.0) / waiting.len() as f64);
        offshoot_sandbox::remove_tree(plans)?;
        for number in 0..count {
            let instances: Vec<Instance> = waiting.iter().skip(number).step_by(count).map(|&it| it.clone()).collect();
            let budget = left_for_each.map(|left| results.spent(&instances) + left * instances.len() as f64);
            let hidden = batch.template.sandbox.hidden.clone();
            directory::write_json(&plan_file(plans, number), &Shard { instances, budget, hidden })?;
        }
        Ok(count)
    }

    /// Keys reach the shards in the environment that `sbatch` passes on, never through the script.
    fn submit(&self, shards: &BTreeSet<usize>, plans: &Path, directory: &Directory) -> Result<Job> {
        let array: Vec<String> = shards.iter().map(ToString::to_string).collect();
        let logs = directory.path().join("slurm").to_string_lossy().replace('%', "%%");
        let mut command = Command::new("sbatch");
        command.args(["--job-name=offshoot", &format!("--output={logs}/%A_%a.log")]).args(&self.options);
        command.args(["--parsable", &format!("--array={}", array.join(","))]);
        if let Some(rate) = std::env::var(RATE_VARIABLE).ok().and_then(|rate| rate.trim().parse::<f64>().ok()) {
            command.env(RATE_VARIABLE, (rate / shards.len() as f64).to_string());
        }
        let sbatch = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut sbatch = sbatch.context("cannot run sbatch. Use --slurm on one of a cluster's login nodes")?;
        let script = script(&self.arguments, plans)?;
        // If sbatch refuses its options without reading the script, its own words say more.
        let _ = sbatch.stdin.take().map(|mut input| input.write_all(&script));
        let output = sbatch.wait_with_output()?;
        ensure!(output.status.success(), "sbatch refused the job: {}", text::decode(&output.stderr).trim());
        let printed = text::decode(&output.stdout);
        let job = printed.lines().last().map(|line| Job(line.trim().to_owned()));
        let job = job.filter(|job| job.id_and_cluster().0.parse::<u64>().is_ok());
        job.with_context(|| format!("sbatch gave no job id, but: {printed}. Check --sbatch"))
    }
}

fn script(arguments: &[OsString], plans: &Path) -> Result<Vec<u8>> {
    let mut words: Vec<OsString> = vec![std::env::current_exe()?.into()];
    words.extend_from_slice(arguments);
    let end_of_options = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end_of_options..end_of_options, ["--shard-of".into(), plans.into()]);
    let command = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))?;
    Ok([b"#!/bin/sh\nexec ", command.as_slice(), b"\n"].concat())
}

/// Grows whenever a task finishes or a model answers.
fn work_done(instances: &[Instance], results: &Results) -> u64 {
    let records = instances.iter().filter_map(|instance| results.get(instance));
    records.map(|record| record.usage.output_tokens + u64::from(record.finished)).sum()
}

/// Merges the shards' results until the job has left the queue.
fn follow(
    job: &Job,
    directory: &Directory,
    instances: &[Instance],
    results: &mut Results,
    progress: &dyn Progress,
) -> Result<()> {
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
                progress.warn(&format!("{error:#}"));
                false
            }
        };
        for instance in instances {
            if results.is_finished(instance) {
                continue;
            }
            // A run's database is read only once no node is writing it.
            let finished = || directory.saved_record(instance).filter(|record| record.finished);
            let Some(record) = (if has_ended { directory.record(instance) } else { finished() }) else { continue };
            match &record.failure {
                None if record.finished => progress.ended(&record),
                Some(failure) => progress.say(&format!("{} failed: {}", record.instance_id, failure.message)),
                None => {}
            }
            results.insert(record);
        }
        results.publish_when_due(directory);
        if has_ended {
            return Ok(());
        }
        std::thread::sleep(pause);
        pause = pause.mul_f64(1.05).min(POLL.end);
    }
}

fn is_queued(job: &Job) -> Result<bool> {
    let mut command = Command::new("squeue");
    // The user's defaults for squeue could filter the job out.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"SQUEUE_")) {
        command.env_remove(name);
    }
    let (id, cluster) = job.id_and_cluster();
    command.args(["--noheader", "--format=%i", "--jobs", id]).args(cluster.map(|name| format!("--clusters={name}")));
    let output = command.output().context("cannot run squeue")?;
    // With `--clusters` it prints the cluster's name above the jobs, even if there are none.
    let is_job = |line: &str| !line.trim().is_empty() && !line.starts_with("CLUSTER:");
    match text::decode(&output.stderr) {
        _ if output.status.success() => Ok(text::decode(&output.stdout).lines().any(is_job)),
        // Slurm forgets a job some minutes after its end.
        complaint if complaint.contains("Invalid job id") => Ok(false),
        complaint => bail!("squeue failed: {}", complaint.trim()),
    }
}
