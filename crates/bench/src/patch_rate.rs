//! Whether each search ends with a patch, on recorded runs of the usual length and with rewards drawn at random.

use std::ops::RangeInclusive;
use std::path::Path;
use std::thread;

use anyhow::Result;
use offshoot_engine::hash::generator;
use offshoot_testkit::{Prompt, RecordedRun, Reply, Repo, Server, buggy, script};
use serde_json::json;

use crate::recorded::spaced;
use crate::support::{Context, Report, is_runnable};

const USUAL_STEPS: RangeInclusive<usize> = 30..=40;
const SEARCHES: [&[&str]; 3] = [&["mcts", "--paper"], &["mcts"], &["auto"]];
const REWARDS: [(&str, RangeInclusive<i32>); 3] = [("high", 70..=100), ("low", -60..=30), ("noisy", -100..=100)];

#[derive(clap::Args)]
pub struct Options {
    /// How many recorded runs, evenly spaced among those of 30 to 40 steps
    #[arg(long, default_value_t = 10)]
    runs: usize,
    /// Run the recorded commands on real checkouts, which is far slower than printing their recorded output
    #[arg(long)]
    execute: bool,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let mut runs = if options.execute { context.runnable_runs()? } else { context.recorded_runs()? };
    runs.retain(|run| is_runnable(&run.task) && !run.patch.is_empty());
    runs.retain(|run| USUAL_STEPS.contains(&run.replies(Path::new("/")).len()));
    let runs = spaced(&runs, options.runs);
    for (kind, rewards) in &REWARDS {
        let of_search = |search| -> Result<Vec<Ended>> {
            runs.iter().map(|run| solve(context, options, run, search, rewards.clone())).collect()
        };
        let results = thread::scope(|scope| {
            SEARCHES.map(|search| scope.spawn(move || of_search(search))).map(|thread| thread.join().expect("no panic"))
        });
        for (search, ended) in SEARCHES.iter().zip(results) {
            let (ended, name) = (ended?, format!("{}, {kind} rewards", search.join(" ")));
            let patched = ended.iter().filter(|it| it.has_patch).count();
            let is_met = patched > 0 && 10 * patched >= 9 * runs.len();
            report.check(
                &format!("{name}: ends with a patch"),
                format!("{patched} of {}", runs.len()),
                "9 in 10",
                is_met,
            );
            let candidates = ended.iter().map(|it| it.candidates).sum::<usize>() as f64 / runs.len().max(1) as f64;
            report.figure(&format!("{name}: candidates a task"), format!("{candidates:.1}"));
        }
    }
    Ok(())
}

struct Ended {
    /// The chosen patch changes a file of the base, whether or not the reviewer doubts it.
    has_patch: bool,
    candidates: usize,
}

fn solve(
    context: &Context,
    options: &Options,
    run: &RecordedRun,
    search: &[&str],
    rewards: RangeInclusive<i32>,
) -> Result<Ended> {
    let (small, task) = (Repo::buggy(), &run.task);
    let checkout = options.execute.then(|| context.checkout(&task.repo, &task.base_commit)).transpose()?;
    let root = checkout.as_ref().map_or(small.path(), |checkout| checkout.path());
    let steps = if options.execute { run.replies(root) } else { stand_ins(run) };
    let id = task.instance_id.clone();
    let server =
        Server::model(move |prompt| answer(prompt, &steps, generator(prompt.index as u64, &id).i32(rewards.clone())));
    let flags = [&["--no-test", "--json", "--seed", "1", "--env", "PYTHONPATH", "--strategy"], search].concat();
    let offshoot = context.without_budget(root)?.env("PYTHONPATH", root);
    let result = offshoot.solve(&server.without_bodies(), &task.problem_statement, &flags).json();
    Ok(Ended {
        has_patch: result["patch"].as_str().is_some_and(|patch| patch.contains("\n--- a/")),
        candidates: result["candidates"].as_array().map_or(0, Vec::len),
    })
}

/// `reward` is the value of a step, or, put on a scale from 0 to 100, the reviewer's confidence.
fn answer(prompt: &Prompt, steps: &[Reply], reward: i32) -> Reply {
    let choice = json!({ "explanation": "Plausible.", "choice": 1 });
    if prompt.is_review() {
        Reply::review(((reward + 100) / 2) as u8, &[])
    } else if prompt.schema.as_ref().is_some_and(|schema| schema["properties"].get("value").is_some()) {
        Reply::json(json!({ "explanation": "Plausible.", "feedback": "Try another way.", "value": reward }))
    } else if prompt.schema.is_some() {
        Reply::json(choice)
    } else if prompt.has_tool("select_patch") {
        Reply::call("select_patch", choice)
    } else {
        // A recording has one path. A number of its own keeps each command from being a duplicate of its sibling's.
        let mut reply = script(steps, prompt);
        let numbered = format!(r#""command":"CALL={}; "#, prompt.index);
        reply
            .calls
            .iter_mut()
            .for_each(|call| call.arguments = call.arguments.replacen(r#""command":""#, &numbered, 1));
        reply
    }
}

/// The run's steps for a small repository: each prints its recorded output, and one edits.
///
/// That one is the last to name a file that the run changed, which is no earlier than the real edit.
fn stand_ins(run: &RecordedRun) -> Vec<Reply> {
    let mut steps: Vec<_> = run.steps.iter().filter(|step| step.command.is_some()).collect();
    steps.pop();
    let changed: Vec<_> = run.patch.lines().filter_map(|line| line.strip_prefix("--- a/")).collect();
    let names_one = |command: &String| changed.iter().any(|path| command.contains(path));
    let edit = steps.iter().rposition(|step| step.command.as_ref().is_some_and(names_one)).unwrap_or(steps.len() - 1);
    let command = |index: usize| match index == edit {
        true => format!("echo \"VARIANT = $CALL\" >>{}", buggy::FILE),
        false => format!("cat <<'END OF OUTPUT'\n{}\nEND OF OUTPUT", steps[index].output),
    };
    (0..steps.len()).map(|index| Reply::bash(command(index)).saying(&steps[index].text)).collect()
}
