//! The test suite's crashes, many more of them, on the release build.

use std::process::Command;

use anyhow::Result;

use crate::support::{Report, measure};

/// Four strategies, selection by agents, `apply` and `batch`.
const TESTS: &[&str] = &["crashes::", "apply::a_kill_leaves", "batch::local::kills_at_random_moments"];

#[derive(clap::Args)]
pub struct Options {
    /// How many times each job is killed
    #[arg(long, default_value_t = 30)]
    moments: usize,
}

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--release", "--workspace", "--test", "cli", "--"]).args(TESTS);
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).env("OFFSHOOT_CRASHES", options.moments.to_string());
    let outcome = measure(&mut cargo)?.outcome;
    if outcome.code != Some(0) {
        report.note(format!("{}{}", outcome.stderr, outcome.stdout));
    }
    let jobs = |ending: &str| outcome.stdout.lines().filter(|line| line.ends_with(ending)).count();
    let (survived, failed) = (jobs("... ok"), jobs("... FAILED"));
    report.all_of("Jobs that lost nothing and left nothing behind", survived, survived + failed);
    report.at_least("Kills", (survived * options.moments) as f64, 200.0, "");
    Ok(())
}
