//! Runs the commands of docs/experiments.md as they are written, on real tasks in containers, with a model that plays
//! real labelled patches and a stand-in for the harness that grades by their labels.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, ensure};
use offshoot_testkit::{Candidate, Pool, Prompt, Reply, Role, Server, script};
use serde_json::{Value, json};

use super::Batch;
use super::images::{self, Images};
use crate::support::{Context, Missing, Report, is_runnable, timed};

const PAGE: &str = include_str!("../../../../docs/experiments.md");
const HARNESS: &str = include_str!("harness.py");
const FIGURES: [(&str, &[&str]); 3] = [
    ("trae/attempts.svg", &["perfect", "random", "vote", "judge", "agents"]),
    ("swe-search/iterations.svg", &["perfect", "value", "debate"]),
    ("swe-replay/cost.svg", &["replay, as run", "sample, as run"]),
];

#[derive(clap::Args)]
pub struct Options {
    /// How many tasks that have right and wrong patches; up to half are SymPy's, and the rest Django's
    #[arg(long, default_value_t = 10)]
    tasks: usize,
    /// The most iterations of tree search
    #[arg(long, default_value_t = 15)]
    iterations: usize,
    /// Run the projects' tests on each patch too, which takes minutes a task
    #[arg(long)]
    tests: bool,
    /// Copy the plots to this directory
    #[arg(long)]
    plots: Option<PathBuf>,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let swebench = context.swebench.as_deref().ok_or(Missing("--swebench"))?;
    let (pools, images) = (pools(context, options.tasks)?, Images::make(Some(context.python()?))?);
    let instance = |Pool { task, candidates }: &Pool| {
        let labelled = candidates.iter().map(|it| json!({"patch": it.patch, "resolved": it.resolved}));
        anyhow::Ok(json!({
            "instance_id": task.instance_id,
            "problem_statement": format!("<task {}>\n{}", task.instance_id, task.problem_statement),
            "base_commit": task.base_commit,
            "image": images.with_repository(context, &task.repo, &task.base_commit, 1)?,
            "candidates": Vec::from_iter(labelled),
        }))
    };
    let batch = Batch::of(context, pools.iter().map(instance).collect::<Result<Vec<_>>>()?)?;
    let (directory, count) = (batch.directory.path(), pools.len());
    let by_id: HashMap<_, _> = pools.into_iter().map(|pool| (pool.task.instance_id, pool.candidates)).collect();
    let server = Server::model(move |prompt| reply(prompt, &by_id)).without_bodies();
    let programs = install(context, swebench, directory)?;
    let shell = |commands: &str| {
        let mut bash = Command::new("bash");
        let offshoot = batch.offshoot.command(&[]);
        bash.args(["-euo", "pipefail", "-c", &format!("PATH=$0:$PATH\n{commands}")])
            .arg(&programs)
            .current_dir(directory);
        bash.env_clear().envs(offshoot.get_envs().filter_map(|(name, value)| Some((name, value?))));
        bash.envs([("TASKS", "tasks.jsonl"), ("OFFSHOOT_MODEL", "chat/scripted"), ("OFFSHOOT_PRICE", "3,15")]);
        bash.env("OFFSHOOT_BASE_URL", server.base_url()).env("OFFSHOOT_NO_TEST", (!options.tests).to_string());
        images::output(bash.env("OFFSHOOT_ITERATIONS", options.iterations.to_string()))
    };

    for block in PAGE.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()) {
        let (calls, (printed, milliseconds)) = (server.request_count(), timed(|| shell(block)));
        report.heading(format!(
            "in {:.0} s, with {} model calls\n{block}",
            milliseconds / 1e3,
            server.request_count() - calls
        ));
        let printed = printed?;
        if block.starts_with("offshoot eval") {
            report.note(printed);
        }
    }
    report.heading("checks");
    for name in ["sample", "replay", "search"] {
        check_against_the_harness(name, count, &shell, directory, report)?;
    }
    for (file, curves) in FIGURES {
        let picture = fs::read_to_string(directory.join(file)).with_context(|| format!("the page drew no {file}"))?;
        let drawn = curves.iter().filter(|name| picture.contains(&format!(">{name}<"))).count();
        report.all_of(&format!("Curves in {file}"), drawn, curves.len());
        if let Some(plots) = &options.plots {
            fs::create_dir_all(plots)?;
            fs::write(plots.join(file.replace('/', "-")), picture)?;
        }
    }
    Ok(())
}

/// What `eval` says of a batch's own choices must be what the harness says of its predictions.
fn check_against_the_harness(
    name: &str,
    tasks: usize,
    shell: &dyn Fn(&str) -> Result<String>,
    directory: &Path,
    report: &mut Report,
) -> Result<()> {
    let figures: Value = serde_json::from_str(&shell(&format!("offshoot eval {name} --json"))?)?;
    let harness = "python -m swebench.harness.run_evaluation --dataset_name $TASKS";
    shell(&format!("{harness} --predictions_path {name}/predictions.jsonl --run_id {name}"))?;
    let summary: Value =
        serde_json::from_slice(&fs::read(directory.join(format!("offshoot__chat__scripted.{name}.json")))?)?;
    let resolved = summary["resolved_ids"].as_array().context("the harness wrote no `resolved_ids`")?;
    let rows = figures["by_task"].as_array().context("eval printed no tasks")?;
    let is_whole =
        |row: &&Value| row["candidates"].is_array() && row["resolved"] == resolved.contains(&row["instance_id"]);
    report.all_of(
        &format!("{name}: tasks graded whole, with the harness's result"),
        rows.iter().filter(is_whole).count(),
        tasks,
    );
    Ok(())
}

/// The first tasks of Django and of SymPy that have right and wrong patches.
fn pools(context: &Context, count: usize) -> Result<Vec<Pool>> {
    let mut pools = context.pools()?;
    pools.iter_mut().for_each(|pool| pool.candidates = pool.candidates.iter().filter_map(fix_of).collect());
    pools.retain(|pool| {
        let right = pool.candidates.iter().filter(|candidate| candidate.resolved).count();
        is_runnable(&pool.task) && right >= 2 && pool.candidates.len() - right >= 2
    });
    let of = |repo: &'static str| pools.iter().filter(move |pool| pool.task.repo == repo).cloned();
    let chosen: Vec<_> = of("sympy/sympy").take(count / 2).chain(of("django/django")).take(count).collect();
    ensure!(chosen.len() == count, "there are only {} such tasks. Lower --tasks", chosen.len());
    Ok(chosen)
}

/// The candidate without its tests and scratch files, unless it does more than edit the package's Python files.
fn fix_of(candidate: &Candidate) -> Option<Candidate> {
    let mut patch = String::new();
    for file in format!("\n{}", candidate.patch.trim_end_matches('\n')).split("\ndiff --git a/").skip(1) {
        let path = file.split(' ').next()?;
        if ["django/", "sympy/"].iter().any(|package| path.starts_with(package)) && !path.contains("/tests/") {
            let is_plain = path.ends_with(".py") && !file.contains("/dev/null") && !offshoot_syntax::is_test_path(path);
            patch += &is_plain.then(|| format!("diff --git a/{file}\n"))?;
        }
    }
    (!patch.is_empty()).then(|| Candidate { patch, ..candidate.clone() })
}

/// Reads twice and applies one of the task's patches. In every other role it answers by chance, blind to the labels.
fn reply(prompt: &Prompt, pools: &HashMap<String, Vec<Candidate>>) -> Reply {
    let mut random = fastrand::Rng::with_seed(prompt.body["seed"].as_u64().unwrap_or(prompt.index as u64));
    let id = prompt.texts(Role::User).find_map(|text| text.split_once("<task ")?.1.split('>').next());
    if let Some(candidates) = id.and_then(|id| pools.get(id)).filter(|_| prompt.has_tool("task_done")) {
        let patch = &candidates[random.usize(..candidates.len())].patch;
        let file = patch.split(' ').nth(2).unwrap_or_default().trim_start_matches("a/");
        let read = Reply::bash(format!("sed -n {},+150p {file}", random.usize(1..50))).saying("I will read the code.");
        let edit = Reply::bash(format!("git apply <<'END_OF_PATCH'\n{patch}END_OF_PATCH"));
        return script(&[read.clone(), read, edit.saying("I see the cause.\n\nThis should fix it.")], prompt);
    }
    let answer = json!({
        "explanation": "By chance.",
        "feedback": "Try another way.",
        "value": random.i32(40..=90),
        "choice": random.usize(1..=2),
        "correct": random.bool(),
        "existing_tests": [],
        "waivers": [],
        "new_tests": [],
    });
    // An agent's last tool is the one that ends its task.
    prompt.tools.last().map_or_else(|| Reply::json(answer.clone()), |tool| Reply::call(tool, answer.clone()))
}

/// A directory in which `offshoot` is the binary, and `python` is the stand-in for the harness.
fn install(context: &Context, swebench: &Path, directory: &Path) -> Result<PathBuf> {
    let programs = directory.join("bin");
    fs::create_dir(&programs)?;
    symlink(context.binary()?, programs.join("offshoot"))?;
    fs::write(programs.join("python"), format!("#!{}\n{HARNESS}", swebench.display()))?;
    fs::set_permissions(programs.join("python"), fs::Permissions::from_mode(0o755))?;
    Ok(programs)
}
