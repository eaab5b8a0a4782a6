//! Takes what `eval` said of each group of patches, and prints a set's figures with intervals over its tasks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use offshoot_testkit::{Pool, RecordedRun};
use serde_json::Value;

use super::{PRICE, Set};
use crate::support::{Context, Report};

const RESAMPLES: usize = 2000;

/// One task's figures by name, as means over its groups.
type Task = BTreeMap<&'static str, f64>;

pub fn print(
    context: &Context,
    set: &Set,
    groups: &[Pool],
    result: &Value,
    recalled: &BTreeSet<String>,
    report: &mut Report,
) -> Result<()> {
    let tasks = by_task(groups, result);
    let all: Vec<_> = tasks.values().collect();
    let unrecalled: Vec<_> = tasks.iter().filter(|(id, _)| !recalled.contains(**id)).map(|(_, task)| task).collect();
    report.heading(format!("{}: {} tasks, {} groups of patches", set.name, all.len(), groups.len()));
    report.figure("Groups that were reviewed from their text alone", &result["auto"]["tasks_from_text"]);
    rates(&all, report);
    let share = |part: &str, whole: f64| 100.0 * mean(&all, part) / whole;
    let attempt = recorded_attempt_cost(&context.recorded_runs()?);
    if set.has_mixed_models {
        report.at_least("Gap closed by auto", gap(&all, "review"), 60.0, "%");
        report.at_most("Attempts by auto", mean(&all, "review attempts"), 2.0, "");
    }
    report.at_least("Wrong winners that get status 1", share("wrong failed", 1.0 - mean(&all, "review")), 50.0, "%");
    report.at_most("Right winners that get status 1", share("right failed", mean(&all, "review")), 5.0, "%");
    report.figure("Reviews and comparisons for a task", format!("{:.2}", mean(&all, "calls")));
    report.figure("One of them costs", format!("${:.3}", mean(&all, "cost") / mean(&all, "calls")));
    report.at_most(
        &format!("That, of a recorded attempt (${attempt:.3})"),
        share("cost", mean(&all, "calls") * attempt),
        20.0,
        "%",
    );
    report.heading(format!("{}: the {} tasks whose fix no answer recalled", set.name, unrecalled.len()));
    rates(&unrecalled, report);
    Ok(())
}

fn by_task<'a>(groups: &'a [Pool], result: &Value) -> BTreeMap<&'a str, Task> {
    let mut tasks: BTreeMap<_, Task> = BTreeMap::new();
    for (index, Pool { task, candidates }) in groups.iter().enumerate() {
        let of = |way: &str, name: &str| result["auto"][way]["by_task"][index][name].as_f64().unwrap_or(f64::NAN);
        let right = candidates.iter().filter(|candidate| candidate.resolved).count() as f64;
        let winner = result["selectors"][2]["choices"][index]["winner"].as_u64();
        let figures = [
            ("one", right / candidates.len() as f64),
            ("perfect", right.min(1.0)),
            ("agreement", of("by_agreement", "resolved")),
            ("agreement attempts", of("by_agreement", "attempts")),
            ("review", of("by_review", "resolved")),
            ("review attempts", of("by_review", "attempts")),
            ("every", winner.is_some_and(|winner| candidates[winner as usize].resolved).into()),
            ("every attempts", candidates.len() as f64),
            ("right failed", of("by_review", "right_and_failed")),
            ("wrong failed", of("by_review", "wrong_and_failed")),
            ("calls", of("by_review", "calls")),
            ("cost", of("by_review", "cost_usd")),
        ];
        let siblings = groups.iter().filter(|other| other.task.instance_id == task.instance_id).count() as f64;
        let sums = tasks.entry(task.instance_id.as_str()).or_default();
        figures.into_iter().for_each(|(name, value)| *sums.entry(name).or_default() += value / siblings);
    }
    tasks
}

fn rates(tasks: &[&Task], report: &Report) {
    if tasks.is_empty() {
        return;
    }
    let resolved = |way: &str| with_interval(tasks, |tasks| 100.0 * mean(tasks, way));
    report.figure("One attempt resolves", resolved("one"));
    for (way, name) in
        [("agreement", "auto by agreement"), ("review", "auto by review"), ("every", "Reviewing every patch")]
    {
        let attempts = mean(tasks, &format!("{way} attempts"));
        report.figure(&format!("{name}, with {attempts:.2} attempts, resolves"), resolved(way));
        report.figure("    and closes, of the gap", with_interval(tasks, |tasks| gap(tasks, way)));
    }
    report.figure("A perfect pick resolves", resolved("perfect"));
}

fn mean(tasks: &[&Task], figure: &str) -> f64 {
    tasks.iter().map(|task| task[figure]).sum::<f64>() / tasks.len() as f64
}

fn gap(tasks: &[&Task], way: &str) -> f64 {
    100.0 * (mean(tasks, way) - mean(tasks, "one")) / (mean(tasks, "perfect") - mean(tasks, "one"))
}

/// A percentage and its 95% interval, from resampling the tasks.
fn with_interval(tasks: &[&Task], figure: impl Fn(&[&Task]) -> f64) -> String {
    let mut random = fastrand::Rng::with_seed(0);
    let resample = |_| figure(&Vec::from_iter(tasks.iter().map(|_| tasks[random.usize(..tasks.len())])));
    let mut values: Vec<_> = (0..RESAMPLES).map(resample).filter(|value| value.is_finite()).collect();
    values.sort_by(f64::total_cmp);
    let tail = values.len() / 40;
    match &values[tail..values.len() - tail] {
        [low, .., high] => format!("{:.1} % ({low:.0} to {high:.0})", figure(tasks)),
        _ => "no gap".into(),
    }
}

/// The mean bill of a recorded attempt whose prompts are all cached, at Anthropic's ratios for reads and writes.
fn recorded_attempt_cost(runs: &[RecordedRun]) -> f64 {
    let cost = |run: &RecordedRun| {
        let (mut cached, mut cost) = (0, 0.0);
        for step in &run.steps {
            let prompt = if step.input_tokens == 0 { cached } else { step.input_tokens };
            let read = prompt.min(cached);
            cost += (0.1 * read as f64 + 1.25 * (prompt - read) as f64) * PRICE[0];
            cost += step.output_tokens as f64 * PRICE[1];
            cached = prompt;
        }
        cost / 1e6
    };
    runs.iter().map(cost).sum::<f64>() / runs.len() as f64
}
