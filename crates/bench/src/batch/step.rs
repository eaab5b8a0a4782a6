//! A step in a container of Django, beside mini-swe-agent's in the same image, against a model that answers at once.

use anyhow::Result;
use offshoot_testkit::Reply;
use serde_json::json;

use super::images::Images;
use super::{Batch, ONE_ATTEMPT};
use crate::overhead::{Sample, sample, sample_mini};
use crate::support::{Context, Report, median};

#[derive(clap::Args)]
pub struct Options {
    /// The commit of Django; the default is from the making of 5.0
    #[arg(long, default_value = "4a72da71001f154ea60906a2f74898d32b7322a7")]
    commit: String,
    /// Commits of history in the image; 0 is all of it, and the later commits too
    #[arg(long, default_value_t = 0)]
    depth: usize,
    /// How many times each tool runs. They take turns, and the median counts
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Steps in a run
    #[arg(long, default_value_t = 30)]
    steps: usize,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    context.mini()?;
    let images = Images::make(Some(context.python()?))?;
    let image = images.with_repository(context, "django", &options.commit, options.depth)?;
    let writes: Vec<_> = (0..options.steps).map(|step| Reply::bash(format!("echo {step} > added{step}.py"))).collect();
    let in_docker =
        ["environment.environment_class=docker", "environment.cwd=/testbed", &format!("environment.image={image}")];
    let (mut ours, mut peer, mut with_git) = (Vec::new(), Vec::new(), Vec::new());
    let task = json!({"instance_id": "a", "problem_statement": "Add files.", "image": image});
    let run_ours = |steps: &[Reply]| {
        let batch = Batch::of(context, [task.clone()])?;
        sample(steps, Reply::task_done(), |server| batch.command(server, ONE_ATTEMPT))
    };
    for _ in 0..options.rounds {
        ours.push(run_ours(&writes)?);
        peer.push(sample_mini(context, context.scratch()?.path(), &writes, &in_docker)?);
        with_git.push(run_ours(&[Reply::bash("git log -3")])?);
    }
    let figure = |name: &str, samples: &[Sample], field: fn(&Sample) -> f64| {
        let value = median(samples.iter().map(field));
        report.figure(name, format!("{value:.1} ms"));
        value
    };
    let step = figure("Step that writes a file, with its checkpoint", &ours, |sample| sample.step);
    let peer_step = figure("  mini-swe-agent", &peer, |sample| sample.step);
    let launch = figure("Launch to the first command's result", &ours, |sample| sample.first_result);
    figure("  if that command uses git", &with_git, |sample| sample.first_result);
    let peer_launch = figure("  mini-swe-agent", &peer, |sample| sample.first_result);
    report.at_most("Launch / mini-swe-agent's", launch / peer_launch, 1.0, "x");
    report.at_most("Step / mini-swe-agent's", step / peer_step, 0.5, "x");
    Ok(())
}
