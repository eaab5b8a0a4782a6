//! How often `evidence` picks a right patch from real pools, with no model and no tests.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context as _, Result};
use offshoot_testkit::Pool;
use serde_json::{Value, json};

use crate::support::{Context, Report};

pub fn run(context: &Context, report: &mut Report) -> Result<()> {
    let pools = context.pools()?;
    report.heading("From the patches' text");
    score(context, &pools, None, report)?;
    report.heading("Applied and parsed");
    score(context, &pools, Some(context.clones_of(&pools)?), report)
}

fn score(context: &Context, pools: &[Pool], clones: Option<&Path>, report: &mut Report) -> Result<()> {
    let selectors = evaluate(context, pools, clones)?;
    let percent = |value: &Value| 100.0 * value.as_f64().unwrap_or(f64::NAN);
    let (vote, evidence) = (&selectors[0], &selectors[1]);
    for (name, share) in [("A random pick", &vote["random"]), ("A perfect pick", &vote["perfect"])] {
        report.figure(&format!("{name} resolves"), format!("{:.1} %", percent(share)));
    }
    for (name, score) in [("vote", vote), ("evidence", evidence)] {
        let [low, high] = [0, 1].map(|end| percent(&score["gap_closed_interval"][end]));
        report.figure(&format!("{name} resolves"), format!("{:.1} %", percent(&score["resolved"])));
        report.figure(
            &format!("{name} closes (95%: {low:.0} to {high:.0})"),
            format!("{:.1} %", percent(&score["gap_closed"])),
        );
    }
    report.at_least("Gap closed by evidence", percent(&evidence["gap_closed"]), 35.0, "%");
    report.at_least("Gap closed with weights fitted on other repositories", cross_validate(pools, evidence), 35.0, "%");

    let mut shuffled = pools.to_vec();
    let mut random = fastrand::Rng::with_seed(1);
    shuffled.iter_mut().for_each(|pool| random.shuffle(&mut pool.candidates));
    let again = evaluate(context, &shuffled, clones)?;
    let is_same = |task: &usize| chosen(pools, evidence, *task) == chosen(&shuffled, &again[1], *task);
    report.all_of("Pools with the same choice after shuffling", (0..pools.len()).filter(is_same).count(), pools.len());
    Ok(())
}

/// What `offshoot eval` says of each selector. The names of the patches' sources are not passed on.
fn evaluate(context: &Context, pools: &[Pool], clones: Option<&Path>) -> Result<Value> {
    let line = |pool: &Pool| {
        let candidates = pool.candidates.iter().map(|each| json!({"patch": each.patch, "resolved": each.resolved}));
        let (task, candidates) = (&pool.task, candidates.collect::<Vec<_>>());
        let line = json!({"instance_id": task.instance_id, "repo": task.repo, "base_commit": task.base_commit, "candidates": candidates});
        format!("{line}\n")
    };
    let scratch = context.scratch()?;
    std::fs::write(scratch.path().join("pools.jsonl"), pools.iter().map(line).collect::<String>())?;
    let mut command = context.offshoot(scratch.path())?.command(&["eval", "pools.jsonl", "--json"]);
    command.args(clones.iter().flat_map(|clones| [Path::new("--repos"), clones]));
    let outcome = crate::support::measure(&mut command)?.outcome.success();
    outcome.json().get("selectors").cloned().context("eval printed no selectors")
}

fn chosen<'a>(pools: &'a [Pool], selector: &Value, task: usize) -> Option<&'a str> {
    let winner = selector["choices"][task]["winner"].as_u64()?;
    Some(&pools[task].candidates[winner as usize].patch)
}

/// The percentage of the gap closed when each repository gets the weights that do best on all the others.
fn cross_validate(pools: &[Pool], evidence: &Value) -> f64 {
    // Places, added tokens, removed tokens, and votes for the very same change. The product's are 3, 3, 3, 1.
    let weights = |code: u8| [code % 3 * 3, code / 3 % 3 * 3, code / 9 % 3 * 3, [0, 1, 3][usize::from(code / 27)]];
    let grid: Vec<[f64; 4]> = (1..81).map(|code| weights(code).map(f64::from)).collect();
    let outcomes = |weights: &[f64; 4]| -> Vec<f64> {
        pools.iter().enumerate().map(|(task, pool)| resolved_with(weights, pool, &evidence["choices"][task])).collect()
    };
    let outcomes: Vec<_> = grid.iter().map(outcomes).collect();
    let held_out = |repo: &String| {
        let sum = |resolved: &[f64], inside: bool| -> f64 {
            resolved.iter().zip(pools).filter(|(_, pool)| (pool.task.repo == *repo) == inside).map(|(x, _)| x).sum()
        };
        let best = outcomes.iter().map(|resolved| sum(resolved, false)).fold(0.0, f64::max);
        let fitted: Vec<_> = outcomes.iter().filter(|resolved| sum(resolved, false) > best - 1e-9).collect();
        fitted.iter().map(|resolved| sum(resolved, true)).sum::<f64>() / fitted.len() as f64
    };
    let resolved: f64 =
        pools.iter().map(|pool| &pool.task.repo).collect::<BTreeSet<_>>().into_iter().map(held_out).sum();
    let random: f64 = pools.iter().map(share_resolved).sum();
    let perfect: f64 = pools.iter().map(|pool| share_resolved(pool).ceil()).sum();
    100.0 * (resolved - random) / (perfect - random)
}

fn share_resolved(pool: &Pool) -> f64 {
    pool.candidates.iter().filter(|candidate| candidate.resolved).count() as f64 / pool.candidates.len() as f64
}

/// The chance that the top score under these weights is a right patch's.
fn resolved_with(weights: &[f64; 4], pool: &Pool, choice: &Value) -> f64 {
    let assessments = choice["assessments"].as_array().into_iter().flatten();
    let ranked: Vec<_> = assessments.zip(&pool.candidates).filter(|(each, _)| each["coverage"].is_object()).collect();
    let score = |assessment: &Value| {
        let [places, added, removed] =
            ["places", "added_tokens", "removed_tokens"].map(|term| &assessment["coverage"][term]);
        let [places, added, removed, votes] =
            [places, added, removed, &assessment["votes"]].map(|x| x.as_f64().unwrap_or_default());
        let terms = [places, added, removed, votes / ranked.len() as f64];
        if assessment["overlap"] == 1.0 {
            f64::MAX
        } else {
            terms.iter().zip(weights).map(|(x, weight)| x * weight).sum()
        }
    };
    let best = ranked.iter().map(|(assessment, _)| score(assessment)).fold(0.0, f64::max);
    let top: Vec<_> = ranked.iter().filter(|(assessment, _)| score(assessment) >= best - 1e-9).collect();
    top.iter().filter(|(_, candidate)| candidate.resolved).count() as f64 / top.len().max(1) as f64
}
