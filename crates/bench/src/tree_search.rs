//! What tree search costs on recorded runs, and how long it takes to select a node.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use offshoot_engine::strategy;
use offshoot_engine::strategy::Decision;
use offshoot_history::{Actor, Ending, Event, MctsSettings, Move, Settings, Step, Tree, Value};
use offshoot_testkit::{Biller, Rates, RecordedRun, Reply, Server, script};
use serde_json::json;

use crate::recorded;
use crate::support::{Context, Report, median, timed};

const NODES: usize = 10_000;
const FIRST_PATH: usize = 35;

#[derive(clap::Args)]
pub struct Options {
    /// How many recorded runs, evenly spaced among those that can be executed
    #[arg(long, default_value_t = 2)]
    runs: usize,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let tree = large_tree()?;
    let search = strategy::named("mcts")?;
    let milliseconds = median((0..200).map(|_| timed(|| search.next(&tree)).1));
    report.at_most("Selecting a node among 10,000", milliseconds, 1.0, "ms");

    let runs = context.runnable_runs()?;
    let total = |flags: &[&str]| {
        recorded::spaced(&runs, options.runs).into_iter().try_fold(Spent::default(), |total, run| {
            let Spent { steps, values, dollars } = bill(context, run, flags)?;
            anyhow::Ok(Spent {
                steps: total.steps + steps,
                values: total.values + values,
                dollars: total.dollars + dollars,
            })
        })
    };
    let (search, sample) = (total(&["--strategy", "mcts"])?, total(&["--strategy", "sample", "-n", "5"])?);
    report.figure("Steps taken by mcts", search.steps);
    report.at_most(
        "Value calls, as a share of its steps",
        100.0 * search.values as f64 / search.steps as f64,
        50.0,
        "%",
    );
    report.figure("Billed for mcts", format!("${:.2}", search.dollars));
    report.figure("Billed for sample -n 5", format!("${:.2}", sample.dollars));
    Ok(())
}

#[derive(Default)]
struct Spent {
    steps: usize,
    values: usize,
    dollars: f64,
}

/// A recording has only one path. So that siblings are not all duplicates, each edit after feedback differs by a line.
fn bill(context: &Context, run: &RecordedRun, flags: &[&str]) -> Result<Spent> {
    let checkout = context.checkout(&run.task.repo, &run.task.base_commit)?;
    let replies = run.replies(checkout.path());
    let biller = Arc::new(Biller::new(Rates { input: 3.0, output: 15.0, cache_read: 0.3 }, Duration::ZERO));
    let values = Arc::new(AtomicUsize::new(0));
    let (their_biller, their_values) = (Arc::clone(&biller), Arc::clone(&values));
    let server = Server::model(move |prompt| {
        let reply = if prompt.schema.is_some() {
            their_values.fetch_add(1, Ordering::Relaxed);
            Reply::json(json!({ "explanation": "Plausible. ".repeat(30), "feedback": "Try another way.", "value": 60 }))
        } else {
            let mut reply = script(&replies, prompt);
            if prompt.depth() > 0 && prompt.messages.last().is_some_and(|last| last.text.contains("Try another way.")) {
                reply.calls.retain(|call| call.name != "task_done");
                reply = reply.and(Reply::bash(format!("echo 'VARIANT = {}' >> setup.py", prompt.index)));
            }
            reply
        };
        their_biller.answer(prompt, reply)
    });
    let server = server.without_bodies();
    let offshoot =
        context.without_budget(checkout.path())?.env("PYTHONPATH", checkout.path()).env("ANTHROPIC_API_KEY", "none");
    let model = ["solve", &run.task.problem_statement, "-m", "anthropic/recorded", "--base-url", &server.base_url()];
    offshoot.run(&[&model, &["--no-test", "--selector", "vote", "--env", "PYTHONPATH"][..], flags].concat()).success();
    let values = values.load(Ordering::Relaxed);
    Ok(Spent { steps: server.request_count() - values, values, dollars: biller.bill().charged })
}

/// A tree grown by the search itself, with random rewards.
fn large_tree() -> Result<Tree> {
    let mcts = MctsSettings { paper: true, iterations: 2 * NODES, ..MctsSettings::default() };
    let settings = Settings { strategy: "mcts".into(), mcts, ..Settings::default() };
    let mut tree = Tree { settings: Arc::new(settings), ..Tree::default() };
    let step = Arc::new(Step::new(Default::default(), Default::default()));
    let (search, mut random) = (strategy::named("mcts")?, fastrand::Rng::with_seed(1));
    while let (Decision::Wave(moves), true) = (search.next(&tree), tree.valued.nodes.len() < NODES) {
        let attempt = if let Move::Continue { attempt, .. } = moves[0] { attempt } else { tree.attempts.len() };
        let reward = Some(f64::from(random.i32(-20..=100)));
        let value = Value { reward, explanation: String::new(), feedback: String::new(), by_model: true };
        // Until a path is finished, no node is selected by its score.
        let ending = if tree.valued.nodes.len() == FIRST_PATH { Ending::Done } else { Ending::Paused };
        let events = [
            Event::Planned(moves),
            Event::Began,
            Event::Stepped { actor: Actor::Attempt(attempt), step: Arc::clone(&step) },
            Event::Ended { attempt, ending, left_out: Vec::new() },
            Event::Valued { attempt, value },
        ];
        events.iter().try_for_each(|event| tree.apply(event))?;
    }
    anyhow::ensure!(tree.valued.nodes.len() == NODES, "the search stopped early");
    Ok(tree)
}
