//! Serves recorded runs as the model of one batch, each task in an image of its own.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use offshoot_testkit::{RecordedRun, Role, Server, script};
use serde_json::{Value, json};

use super::Batch;
use super::images::{self, Images};
use crate::recorded::{changes_to_existing_files, spaced};
use crate::support::{Context, Report, measure};

const LOAD: &str = "import sys; from swebench.harness.utils import get_predictions_from_file as load
print(sum(bool(it['model_patch'] and it['model_name_or_path']) for it in load(sys.argv[1], '', 'test')))";

#[derive(clap::Args)]
pub struct Options {
    /// How many runs of each repository, evenly spaced among those that can be executed
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Commits of history in each image; 0 is all of it, as in SWE-bench's
    #[arg(long, default_value_t = 50)]
    depth: usize,
}

#[derive(Default)]
struct Tally {
    predictions: usize,
    branched: usize,
    branches: usize,
    faithful_branches: usize,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let by_repository: (Vec<_>, Vec<_>) =
        context.runnable_runs()?.into_iter().partition(|run| run.task.repo.starts_with("django"));
    let runs = [spaced(&by_repository.0, options.runs), spaced(&by_repository.1, options.runs)].concat();
    let images = Images::make(Some(context.python()?))?;
    let (mut instances, mut scripts) = (Vec::new(), HashMap::new());
    for run @ RecordedRun { task, .. } in &runs {
        let (id, commit) = (&task.instance_id, &task.base_commit);
        let image = images.with_repository(context, &task.repo, commit, options.depth)?;
        let statement = format!("<task {id}>\n{}", task.problem_statement);
        instances
            .push(json!({"instance_id": id, "problem_statement": statement, "base_commit": commit, "image": image}));
        scripts.insert(id.clone(), run.replies(Path::new("/testbed")));
    }
    let server = Server::model(move |prompt| {
        let id = prompt.texts(Role::User).find_map(|text| text.split_once("<task ")?.1.split('>').next());
        script(&scripts[id.unwrap_or_default()], prompt)
    })
    .without_bodies();
    let batch = Batch::of(context, instances)?;
    let search = ["--strategy", "replay", "-n", "3", "-j", "1", "--seed", "1", "--max-steps", "300", "--workers", "2"];
    let measured = measure(&mut batch.command(&server, &search))?;
    measured.outcome.success();

    let (patches, mut tally) = (batch.patches()?, Tally::default());
    for run in &runs {
        compare(context, &batch, run, &patches[&run.task.instance_id], &mut tally, report)?;
    }
    report.figure("Model calls", server.request_count());
    report.all_of("Predictions with the recorded changes to existing sources", tally.predictions, runs.len());
    report.figure("Tasks that branched", tally.branched);
    report.all_of("Branches with the recorded changes to existing files", tally.faithful_branches, tally.branches);
    match &context.swebench {
        Some(python) => {
            let loaded =
                images::output(Command::new(python).args(["-c", LOAD]).arg(batch.output("predictions.jsonl")))?;
            report.all_of("Predictions that swebench's loader accepts", loaded.parse()?, runs.len());
        }
        None => report.note("swebench's loader was not tried: give --swebench"),
    }
    Ok(())
}

fn compare(
    context: &Context,
    batch: &Batch,
    run: &RecordedRun,
    predicted: &str,
    tally: &mut Tally,
    report: &Report,
) -> Result<()> {
    let (id, checkout) = (&run.task.instance_id, context.checkout(&run.task.repo, &run.task.base_commit)?);
    let recorded = changes_to_existing_files(&checkout, &run.patch)?;
    // Both projects keep all their tests in directories of that name.
    let sources = recorded.lines().filter(|line| !line.contains("\ttests/") && !line.contains("/tests/"));
    let is_same = changes_to_existing_files(&checkout, predicted)?.lines().eq(sources);
    tally.predictions += usize::from(is_same);

    let outcome = batch.offshoot.run(&["show", &format!("out/tasks/{id}"), "--json"]).success().json();
    let candidates = outcome["candidates"].as_array().into_iter().flatten();
    let branches: Vec<&Value> = candidates.filter(|candidate| !candidate["branched_from"].is_null()).collect();
    for branch in &branches {
        let changes = changes_to_existing_files(&checkout, branch["patch"].as_str().unwrap_or_default())?;
        tally.faithful_branches += usize::from(changes == recorded);
    }
    tally.branches += branches.len();
    tally.branched += usize::from(!branches.is_empty());
    let starts: Vec<String> = branches.iter().map(|branch| branch["branched_from"]["step"].to_string()).collect();
    let name = format!("{id}: {} steps, branches at [{}]", run.steps.len(), starts.join(", "));
    report.figure(&name, if is_same { "same" } else { "DIFFERENT" });
    Ok(())
}
