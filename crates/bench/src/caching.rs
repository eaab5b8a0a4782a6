//! What recorded runs cost under `replay -n 10` on a server that bills by Anthropic's cache rules.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use offshoot_testkit::{Bill, Biller, Rates, RecordedRun, Server, script};

use crate::recorded;
use crate::support::{Context, Report};

const MODEL: &str = "anthropic/claude-sonnet-5";
/// The list price of [`MODEL`].
const RATES: Rates = Rates { input: 2.0, output: 10.0, cache_read: 0.2 };
/// Until a reply begins, what it writes to the cache cannot be read.
const LATENCY: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Options {
    /// How many recorded runs, evenly spaced among those that can be executed
    #[arg(long, default_value_t = 4)]
    runs: usize,
    /// Moves the cache's clock on by this much at each call of any attempt, as a slow model would
    #[arg(long, default_value_t = 0)]
    seconds_per_call: u64,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let (mut total, mut worst, mut truthful) = (Bill::default(), 0.0_f64, 0);
    let runs = context.runnable_runs()?;
    let runs = recorded::spaced(&runs, options.runs);
    for run in &runs {
        let (bill, reported, calls) = replay(context, run, Duration::from_secs(options.seconds_per_call))?;
        let Bill { charged, perfect, uncached } = bill;
        let id = &run.task.instance_id;
        report.note(format!("{id}: {calls} calls, ${charged:.3}; perfect ${perfect:.3}; uncached ${uncached:.3}"));
        total = Bill {
            charged: total.charged + charged,
            perfect: total.perfect + perfect,
            uncached: total.uncached + uncached,
        };
        worst = worst.max(charged / perfect);
        truthful += usize::from((reported - charged).abs() < 1e-6);
    }
    report.figure("Charged", format!("${:.3}", total.charged));
    report.figure("With a perfect cache", format!("${:.3}", total.perfect));
    report.figure("Uncached", format!("${:.3}", total.uncached));
    report.at_most("Above a perfect cache, worst run", (worst - 1.0) * 100.0, 5.0, "%");
    report.all_of("Runs whose reported cost is the server's bill", truthful, runs.len());
    Ok(())
}

/// The server's bill, the cost that the run reported, and the number of calls.
fn replay(context: &Context, run: &RecordedRun, time_per_call: Duration) -> Result<(Bill, f64, usize)> {
    let checkout = context.checkout(&run.task.repo, &run.task.base_commit)?;
    let replies = run.replies(checkout.path());
    let biller = Arc::new(Biller::new(RATES, LATENCY));
    let books = Arc::clone(&biller);
    let server = Server::model(move |prompt| {
        books.skip(time_per_call);
        let mut reply = script(&replies, prompt);
        // A real model never says the same thing twice, so a branch must not find its own turns in the cache.
        reply.text += &format!(" ({})", prompt.index);
        books.answer(prompt, reply)
    })
    .without_bodies();
    let offshoot = context.without_budget(checkout.path())?.env("PYTHONPATH", checkout.path());
    let task = ["solve", &run.task.problem_statement, "-m", MODEL, "--base-url", &server.url(), "--env", "PYTHONPATH"];
    let search = ["--strategy", "replay", "-n", "10", "--seed", "1", "--max-steps", "300", "--no-test", "--json"];
    let result = offshoot.run(&[&task[..], &search].concat()).json();
    let reported = result["usage"]["cost_usd"].as_f64().context("the run reported no cost")?;
    Ok((biller.bill(), reported, server.request_count()))
}
