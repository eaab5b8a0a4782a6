//! The benchmarks behind docs/benchmarks: one module and one subcommand each.

mod agents;
mod all;
mod batch;
mod branches;
mod caching;
mod code_graph;
mod crashes;
mod demo;
mod evidence;
mod exchanges;
mod large;
mod localisation;
mod overhead;
mod patch_rate;
mod recorded;
mod report_speed;
mod reviews;
mod scale;
mod selection;
mod selection_speed;
mod soak;
mod strategies;
pub mod support;
mod toy_bugs;
mod tree_search;
mod verdicts;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use support::{Context, Missing, Report};

/// Measures Offshoot and prints each figure with its target. Exits with 1 if a target is missed.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Every benchmark with its defaults, skipping those whose inputs were not given
    All,
    /// The code graph's speed and definitions, beside ctags
    CodeGraph(code_graph::Options),
    /// How often a search for an issue finds the file to fix
    Localisation(localisation::Options),
    /// Recorded runs, served as a model, give the recorded changes
    Recorded(recorded::Options),
    /// `offshoot demo` with the embedded model, over ten seeds
    Demo(demo::Options),
    /// The embedded model on small bugs: one attempt, `sample` and `auto`
    ToyBugs(toy_bugs::Options),
    /// What regressions and cross-run tests add to selection, with real pools' tests really run
    Evidence(evidence::Options),
    /// Planted faults and real commits in installed projects get a true verdict
    Verdicts(verdicts::Options),
    /// The time from an attempt's end to the verdict, beside the suite's own
    VerdictTime,
    /// Branches of recorded runs find their prefix's files and resend its bytes
    Branches(branches::Options),
    /// Branches of Claude Code and Codex are exact; their steps and starts, beside the same programs run bare
    Agents(agents::Options),
    /// What recorded runs cost under `replay`, beside a perfect cache and none
    Caching(caching::Options),
    /// Recorded replies of the hosted providers decode, and go back unchanged
    Exchanges,
    /// Time a step, time to launch and to branch, and memory, beside mini-swe-agent
    Overhead(overhead::Options),
    /// The time to write the report of a 5,000-step run, and to open it in Chromium
    Report(report_speed::Options),
    /// Pinning, a step and memory on a repository of 70,000 files, and with a 5 GB build directory
    Large(large::Options),
    /// Resolve rate, attempts and honesty of `auto` with a reviewer, from a strong model's kept answers
    Reviews(reviews::Options),
    /// How often `evidence` picks a right patch, with no model and no tests
    Selection,
    /// The time to choose among 11 and 110 patches
    SelectionSpeed(selection_speed::Options),
    /// Resolve rate and cost of `auto`, `replay` and `sample` on labelled pools
    Strategies(strategies::Options),
    /// Whether `mcts --paper`, `mcts` and `auto` end with a patch on runs of the usual length, under random rewards
    PatchRate(patch_rate::Options),
    /// Value calls and cost of `mcts`, and its time to select a node
    TreeSearch(tree_search::Options),
    /// The time and memory of each command and MCP tool, at the usual size and at ten times it
    Scale(scale::Options),
    /// Each strategy, reviews, outside agents, selection, `apply` and `batch`, killed often. Needs cargo and this source
    Crashes(crashes::Options),
    /// Attempts, outside agents and reviews for 20 minutes, against a server that fails a fifth of its requests
    Soak(soak::Options),
    /// Recorded runs go through `batch` in containers, with branches, and give the recorded changes
    BatchRecorded(batch::recorded::Options),
    /// The commands of docs/experiments.md give the papers' figures, on real tasks and patches in containers
    Experiments(batch::experiments::Options),
    /// The time of a step in a container, beside mini-swe-agent's Docker mode
    BatchStep(batch::step::Options),
    /// Memory and time of a batch, from 50 tasks to 500
    BatchScale(batch::scale::Options),
}

impl Benchmark {
    fn run(&self, context: &Context, report: &mut Report) -> Result<()> {
        match self {
            Self::All => all::run(context, report),
            Self::Agents(options) => agents::run(context, options, report),
            Self::Crashes(options) => crashes::run(options, report),
            Self::BatchRecorded(options) => batch::recorded::run(context, options, report),
            Self::Experiments(options) => batch::experiments::run(context, options, report),
            Self::BatchStep(options) => batch::step::run(context, options, report),
            Self::BatchScale(options) => batch::scale::run(context, options, report),
            Self::CodeGraph(options) => code_graph::run(context, options, report),
            Self::Localisation(options) => localisation::run(context, options, report),
            Self::Evidence(options) => evidence::run(context, options, report),
            Self::Verdicts(options) => verdicts::run(context, options, report),
            Self::VerdictTime => verdicts::timing::run(context, report),
            Self::Recorded(options) => recorded::run(context, options, report),
            Self::Demo(options) => demo::run(context, options, report),
            Self::ToyBugs(options) => toy_bugs::run(context, options, report),
            Self::Branches(options) => branches::run(context, options, report),
            Self::Report(options) => report_speed::run(context, options, report),
            Self::Reviews(options) => reviews::run(context, options, report),
            Self::Selection => selection::run(context, report),
            Self::SelectionSpeed(options) => selection_speed::run(context, options, report),
            Self::Strategies(options) => strategies::run(context, options, report),
            Self::PatchRate(options) => patch_rate::run(context, options, report),
            Self::TreeSearch(options) => tree_search::run(context, options, report),
            Self::Scale(options) => scale::run(context, options, report),
            Self::Soak(options) => soak::run(context, options, report),
            Self::Exchanges => exchanges::run(context, report),
            Self::Caching(options) => caching::run(context, options, report),
            Self::Large(options) => large::run(context, options, report),
            Self::Overhead(options) => overhead::run(context, options, report),
        }
    }
}

/// The exit status of a benchmark whose inputs were not given.
const SKIPPED: u8 = 77;

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let mut report = Report::default();
    match arguments.benchmark.run(&arguments.context, &mut report) {
        Err(error) if error.is::<Missing>() => {
            report.note(format!("skipped: {error:#}"));
            Ok(SKIPPED.into())
        }
        result => result.map(|()| if report.all_met() { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}
