//! Plays recorded Django runs through an agent, and branches from random steps with `retry --from`.
//!
//! Each recorded command also leaves a mark outside the repository and prints a digest of all files. A branch prints
//! the digest again, before it does anything.

use anyhow::{Context as _, Result};
use offshoot_testkit::{Prompt, RecordedRun, Reply, Server};
use serde_json::{Value, json};

use super::{AGENTS, Agent, Bench};
use crate::recorded;
use crate::support::{Checkout, Report};

const RUNS: usize = 2;
const STEPS: std::ops::RangeInclusive<usize> = 15..=25;
const HINT: &str = "Print the digest.";
/// Names, kinds, modes, link targets and contents, in the working tree and the trail.
const DIGEST: &str = "echo digest:$(set -- * ~/trail; { find \"$@\" -printf '%p %y %m %l\\n'; \
                      find \"$@\" -type f -exec cksum {} +; } | sort | sha256sum | cut -c1-32)";

pub fn run(bench: &Bench, branches: usize, report: &mut Report) -> Result<()> {
    let mut runs = bench.context.recorded_runs()?;
    runs.retain(|run| run.task.repo == "django/django" && STEPS.contains(&run.steps.len()));
    let (checkout, random) = (bench.context.empty_checkout("django")?, &mut fastrand::Rng::with_seed(1));
    let mut tallies = [(); AGENTS.len()].map(|()| Vec::new());
    for run in recorded::spaced(&runs, RUNS) {
        checkout.switch(&run.task.base_commit);
        report.note(format!("{}: {} steps", run.task.instance_id, run.steps.len()));
        for (agent, tally) in AGENTS.iter().zip(&mut tallies) {
            tally.extend(branch(bench, agent, &checkout, run, branches.div_ceil(RUNS), random)?);
        }
    }
    for (Agent { name, .. }, tally) in AGENTS.iter().zip(tallies) {
        for (index, what) in ["find exactly their prefix's files", "resend its history unchanged"].iter().enumerate() {
            let count = tally.iter().filter(|held| held[index]).count();
            report.all_of(&format!("{name}: branches that {what}"), count, tally.len());
        }
    }
    Ok(())
}

/// For each branch, whether it had its prefix's files, and its history.
fn branch(
    bench: &Bench,
    agent: &Agent,
    checkout: &Checkout,
    run: &RecordedRun,
    branches: usize,
    random: &mut fastrand::Rng,
) -> Result<Vec<[bool; 2]>> {
    let commands = commands(run, checkout);
    let steps = commands.len();
    let server = Server::model(move |prompt| match commands.get(prompt.results().len()) {
        _ if prompt.last_result().contains("branched") => Reply::text("Done."),
        _ if prompt.mentions(HINT) => Reply::shell(prompt, &format!("{DIGEST} branched")),
        Some(command) => Reply::shell(prompt, command),
        None => Reply::text("Done."),
    });
    let offshoot = bench.offshoot(checkout.path())?;
    agent.solve(&offshoot, &server, &run.task.problem_statement, "1");
    let parent = server.prompts();
    let branch_at = |kept: usize| {
        let before = server.request_count();
        offshoot.run(&["retry", "--from", &format!("1:{}", kept + 1), "-n", "1", "--hint", HINT]);
        let requests: Vec<_> = server.requests()[before..].iter().filter_map(Prompt::parse).collect();
        let [first, second] = &requests[..] else { return Ok([false; 2]) };
        let original = parent.get(kept).context("the agent did not play the whole run")?;
        let has_files = digest(original).is_some() && digest(original) == digest(second);
        Ok([has_files, history(first).starts_with(&history(original))])
    };
    random.choose_multiple(1..=steps, branches).into_iter().map(branch_at).collect()
}

fn commands(run: &RecordedRun, checkout: &Checkout) -> Vec<String> {
    let calls = run.replies(checkout.path()).into_iter().flat_map(|reply| reply.calls);
    let recorded = calls.filter_map(|call| {
        Some(serde_json::from_str::<Value>(&call.arguments).ok()?["command"].as_str()?.replace('\'', "'\\''"))
    });
    let marked = |(index, command)| {
        let mark = format!("mkdir -p ~/trail; echo {index} >~/trail/{index}");
        format!(
            "PYTHONPATH=$PWD timeout 5 bash -c '{command}' >/tmp/said 2>&1; {mark}; {DIGEST}; head -c 4000 /tmp/said"
        )
    };
    recorded.enumerate().map(marked).collect()
}

fn digest(prompt: &Prompt) -> Option<&str> {
    prompt.last_result().split_once("digest:")?.1.get(..32)
}

/// The system prompt, the tools and each message. Where the cache marks are makes no difference to a provider's cache.
fn history(Prompt { body, .. }: &Prompt) -> Vec<Value> {
    let messages = ["messages", "input"].into_iter().filter_map(|name| body[name].as_array()).flatten();
    let mut parts: Vec<_> =
        [&body["system"], &body["instructions"], &body["tools"]].into_iter().chain(messages).cloned().collect();
    parts.iter_mut().for_each(remove_marks);
    parts
}

fn remove_marks(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_marks),
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            // A text becomes a block in order to carry a mark.
            if let Some(content) = fields.get_mut("content").filter(|content| content.is_string()) {
                *content = json!([{"type": "text", "text": content}]);
            }
            fields.values_mut().for_each(remove_marks);
        }
        _ => {}
    }
}
