//! The test suite's crashes, many more of them, on the release build.

use std::env;
use std::process::Command;

use anyhow::Result;

use crate::support::{Report, measure};

const LEAST_KILLS: usize = 200;

/// Each names one test, which kills one job.
const TESTS: &[&str] = &[
    "crashes::sampling_survives",
    "crashes::replay_survives",
    "crashes::auto_survives",
    "crashes::tree_search_survives",
    "crashes::selection_by_agents_survives",
    "crashes::a_review_and_its_repair_survive",
    "crashes::a_preset_and_a_command_survive",
    "apply::a_kill_leaves",
    "batch::local::kills_at_random_moments",
];
const WITH_AGENTS: &str = "crashes::claude_code_survives";

#[derive(clap::Args)]
pub struct Options {
    /// How many times each job is killed [default: enough for over 200 in all]
    #[arg(long)]
    moments: Option<usize>,
}

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let mut tests = TESTS.to_vec();
    tests.extend(env::var_os("OFFSHOOT_TEST_AGENTS").map(|_| WITH_AGENTS));
    let moments = options.moments.unwrap_or(LEAST_KILLS / tests.len() + 1);
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--release", "--workspace", "--test", "cli", "--", "--include-ignored"]).args(&tests);
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).env("OFFSHOOT_CRASHES", moments.to_string());
    let outcome = measure(&mut cargo)?.outcome;
    if outcome.code != Some(0) {
        report.note(format!("{}{}", outcome.stderr, outcome.stdout));
    }
    let survived = outcome.stdout.lines().filter(|line| line.ends_with("... ok")).count();
    report.all_of("Jobs that lost nothing and left nothing behind", survived, tests.len());
    report.at_least(&format!("Kills, {moments} of each job"), (survived * moments) as f64, LEAST_KILLS as f64, "");
    Ok(())
}
