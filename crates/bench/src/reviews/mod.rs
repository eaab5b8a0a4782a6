//! What a reviewer adds to `auto` on labelled pools, through `offshoot eval` and a strong model's blind answers.

mod answers;
mod figures;
mod persuasion;

use std::path::PathBuf;
use std::sync::Arc;

use answers::Answers;
use anyhow::Result;
use offshoot_testkit::{Pool, Server, read_json_lines};
use serde_json::{Value, json};

use crate::support::{Context, Report, measure};

/// The most attempts that `auto` may make, and so the size of the groups that are drawn from each pool.
const ATTEMPTS: usize = 4;
/// Dollars for a million input and output tokens. The recorded attempts are priced the same.
const PRICE: [f64; 2] = [3.0, 15.0];

/// A file of pools, and how much of it is used.
struct Set {
    name: &'static str,
    most_tasks: usize,
    /// A set with few tasks uses all its patches, in as many groups as that takes.
    most_groups: usize,
    has_mixed_models: bool,
}

/// The prompt was written on the first, and the figures come from the others.
const SETS: [Set; 4] = [
    Set { name: "pools", most_tasks: 50, most_groups: 1, has_mixed_models: true },
    Set { name: "pools-unseen", most_tasks: 160, most_groups: 1, has_mixed_models: true },
    Set { name: "go", most_tasks: usize::MAX, most_groups: usize::MAX, has_mixed_models: true },
    Set { name: "one-model", most_tasks: usize::MAX, most_groups: 1, has_mixed_models: false },
];

#[derive(clap::Args)]
pub struct Options {
    /// Write each request that has no kept answer here, and read its answer from beside it
    #[arg(long, value_name = "DIR")]
    requests: Option<PathBuf>,
    /// Only these sets: pools, pools-unseen, go, one-model, persuasion [default: all but pools]
    #[arg(long, value_name = "NAME")]
    set: Vec<String>,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let answers = Arc::new(Answers::open(options.requests.as_deref())?);
    // The set for tuning has no kept answers, so its figures mean nothing until a reader gives some.
    let is_wanted =
        |name: &str| options.set.is_empty() && name != SETS[0].name || options.set.iter().any(|wanted| wanted == name);
    for set in SETS.iter().filter(|set| is_wanted(set.name)) {
        let groups = groups_of(context, set)?;
        let result = evaluate(context, &answers, &groups)?;
        figures::print(context, set, &groups, &result, &answers.recalled_tasks(), report)?;
    }
    if is_wanted("persuasion") {
        persuasion::run(context, &answers, report)?;
    }
    let (answered, asked) = answers.close()?;
    report.all_of("Requests that have an answer", answered, asked);
    Ok(())
}

/// Random tasks, each as random groups of its patches. Groups of one task keep its id.
fn groups_of(context: &Context, set: &Set) -> Result<Vec<Pool>> {
    let mut pools: Vec<Pool> = read_json_lines(&context.data()?.join(format!("{}.jsonl.gz", set.name)))?;
    let mut random = fastrand::Rng::with_seed(1);
    random.shuffle(&mut pools);
    // Tuning learns little from a pool in which every patch is right. No reported set is filtered by its labels.
    pools.retain(|pool| set.name != "pools" || pool.candidates.iter().any(|candidate| !candidate.resolved));
    pools.truncate(set.most_tasks);
    // In order of repository, one directory can go from each base commit to the next quickly.
    pools.sort_by(|a, b| a.task.instance_id.cmp(&b.task.instance_id));
    let mut groups = Vec::new();
    for Pool { task, mut candidates } in pools {
        random.shuffle(&mut candidates);
        for group in 0..candidates.len().div_ceil(ATTEMPTS).min(set.most_groups) {
            let drawn = candidates.iter().cycle().skip(group * ATTEMPTS).take(ATTEMPTS.min(candidates.len()));
            groups.push(Pool { task: task.clone(), candidates: drawn.cloned().collect() });
        }
    }
    Ok(groups)
}

/// What `offshoot eval` prints. The names of the patches' sources are not passed on.
fn evaluate(context: &Context, answers: &Arc<Answers>, pools: &[Pool]) -> Result<Value> {
    let line = |Pool { task, candidates }: &Pool| {
        let candidates: Vec<_> =
            candidates.iter().map(|it| json!({"patch": it.patch, "resolved": it.resolved})).collect();
        let (id, repo, commit, issue) = (&task.instance_id, &task.repo, &task.base_commit, &task.problem_statement);
        let line = json!({"instance_id": id, "repo": repo, "base_commit": commit, "problem_statement": issue, "candidates": candidates});
        format!("{line}\n")
    };
    let scratch = context.scratch()?;
    std::fs::write(scratch.path().join("pools.jsonl"), pools.iter().map(line).collect::<String>())?;
    let opening = |issue: &str| issue.trim().chars().take(200).collect::<String>();
    let tasks: Vec<_> =
        pools.iter().map(|it| (opening(&it.task.problem_statement), it.task.instance_id.clone())).collect();
    let answers = Arc::clone(answers);
    let server = Server::model(move |prompt| {
        let task = tasks.iter().find(|(opening, _)| prompt.mentions(opening));
        answers.reply(task.map_or("unknown", |(_, id)| id), prompt)
    });
    let (url, price) = (server.base_url(), format!("{},{}", PRICE[0], PRICE[1]));
    let mut command =
        context.offshoot(scratch.path())?.command(&["eval", "pools.jsonl", "--selector", "review", "--json"]);
    command.args(["-m", "chat/reader", "--base-url", &url, "--price", &price, "--budget", "none", "--orders", "100"]);
    command.args(["-n", &ATTEMPTS.to_string(), "--repos"]).arg(context.clones_of(&[])?);
    Ok(measure(&mut command)?.outcome.success().json())
}
