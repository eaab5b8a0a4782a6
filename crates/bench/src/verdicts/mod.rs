//! Whether the verdict is true on real projects: planted faults must be caught, and real commits must not be blamed.

mod faults;
mod project;
pub mod timing;

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use project::{Checkout, Project};
use serde_json::Value;

use crate::support::{Context, Missing, Report};

#[derive(clap::Args)]
pub struct Options {
    /// A directory of installed projects, with a projects.json that describes them. Their files are edited and put back
    #[arg(long, env = "OFFSHOOT_PROJECTS")]
    projects: Option<PathBuf>,
    /// Only the projects of these names
    #[arg(long)]
    only: Vec<String>,
    /// Faults to plant in each project
    #[arg(long, default_value_t = 14)]
    faults: usize,
    /// The most green commits to take from each project
    #[arg(long, default_value_t = 5)]
    commits: usize,
    /// Decides the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Default)]
struct Tally {
    without_flags: usize,
    faults: usize,
    named: usize,
    passed_off: usize,
    commits: usize,
    blamed: usize,
    failed_otherwise: usize,
    untested: usize,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let directory = options.projects.as_ref().ok_or(Missing("--projects"))?.canonicalize()?;
    let mut projects: Vec<Project> = serde_json::from_slice(&std::fs::read(directory.join("projects.json"))?)?;
    projects.retain(|project| options.only.is_empty() || options.only.contains(&project.name));
    let mut tally = Tally::default();
    for project in &projects {
        let checkout = Checkout::open(context, &directory, project).with_context(|| project.name.clone())?;
        report.heading(format!("{} {}", project.name, checkout.flags.join(" ")));
        tally.without_flags += usize::from(checkout.flags.is_empty());
        plant_faults(&checkout, options, &mut tally, report)?;
        for commit in project.green_commits.iter().take(options.commits) {
            give_commit(&checkout, commit, &mut tally, report)?;
        }
        let Tally { faults, named, commits, blamed, untested, .. } = tally;
        report.note(format!(
            "so far: {named} of {faults} faults named; of {commits} commits, {blamed} blamed and {untested} untested"
        ));
    }
    report.heading("all projects");
    let Tally { without_flags, faults, named, passed_off, commits, blamed, failed_otherwise, untested } = tally;
    report.check(
        "Projects that need no flag",
        format!("{without_flags} of {}", projects.len()),
        "at least 10",
        without_flags >= 10,
    );
    report.check(
        "Faults with status 0 and a claim that no test broke",
        format!("{passed_off} of {faults}"),
        "none",
        passed_off == 0,
    );
    report.at_least("Faults named as regressions", 100.0 * named as f64 / faults as f64, 95.0, "%");
    report.check("Green commits called a regression", format!("{blamed} of {commits}"), "at most 1", blamed <= 1);
    report.figure("Green commits with status 1 for another reason", failed_otherwise);
    report.figure("Green commits that no test was shown to reach", untested);
    Ok(())
}

fn is_regression(candidate: &Value) -> bool {
    candidate["regressions"].as_array().is_some_and(|tests| !tests.is_empty())
}

/// One run takes all the faults, which shares the base's runs. Any that it does not name gets a run to itself.
fn plant_faults(checkout: &Checkout, options: &Options, tally: &mut Tally, report: &Report) -> Result<()> {
    let patches = faults::caught_by_own_command(checkout, options.faults, options.seed)?;
    if patches.is_empty() {
        return Ok(());
    }
    let (_, together) = checkout.select(&patches)?;
    for (index, patch) in patches.iter().enumerate() {
        tally.faults += 1;
        if is_regression(&together["candidates"][index]) {
            tally.named += 1;
            continue;
        }
        let (status, alone) = checkout.select(std::slice::from_ref(patch))?;
        if is_regression(&alone["candidates"][0]) {
            tally.named += 1;
        } else {
            tally.passed_off += usize::from(status == Some(0) && alone["verified"] != "none");
            let (verified, failure, notices) = (&alone["verified"], &alone["failure"], &alone["notices"]);
            report.note(format!("not named: status {status:?}, {verified}, {failure}, {notices}\n{patch}"));
        }
    }
    Ok(())
}

fn give_commit(checkout: &Checkout, commit: &str, tally: &mut Tally, report: &Report) -> Result<()> {
    let parent = format!("{commit}^");
    let patch = checkout.git(&["diff", "--binary", &parent, commit])?;
    checkout.git(&["checkout", "-q", "--detach", &parent])?;
    // This also rebuilds what the last commit left behind, as its user would have.
    checkout.passes_own_command()?;
    let (status, result) = checkout.select(&[patch])?;
    let candidate = &result["candidates"][0];
    let (count, finding) = match status {
        _ if is_regression(candidate) => (Some(&mut tally.blamed), &candidate["regressions"]),
        Some(0) if result["verified"] == "none" => (Some(&mut tally.untested), &result["notices"]),
        Some(0) => (None, &Value::Null),
        _ => (Some(&mut tally.failed_otherwise), &result["failure"]),
    };
    if let Some(count) = count {
        *count += 1;
        report.note(format!("{commit:.8}: status {status:?}, {:.300}", finding.to_string()));
    }
    tally.commits += 1;
    Ok(())
}
