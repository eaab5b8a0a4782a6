//! What running tests adds to selection, on real pools that hold both right and wrong patches.

use std::fs;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use offshoot_history::store::Store;
use offshoot_history::{Checks, Stage, Verdict};
use offshoot_testkit::{Offshoot, Pool};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::support::{Context, Report, measure, median};

#[derive(clap::Args)]
pub struct Options {
    /// Only the tasks whose id contains this
    #[arg(long, default_value = "")]
    only: String,
    /// How many test runs at once
    #[arg(long, default_value_t = 2)]
    jobs: usize,
    /// Offshoot's --test-timeout, which the time to each verdict is held against. Most pools use nearly all of it
    #[arg(long, default_value_t = 60)]
    test_timeout: u64,
}

#[derive(Serialize, Deserialize)]
struct Trial {
    resolved: Vec<bool>,
    without_tests: Verdict,
    with_regressions: Verdict,
    with_tests: Verdict,
    /// From the start of `select` with tests to its end.
    seconds: f64,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let mut pools = context.pools()?;
    pools.retain(|pool| is_mixed(pool) && runs_on_python_3_9(pool) && pool.task.instance_id.contains(&options.only));
    let (results, mut trials) = (context.results("evidence")?, Vec::new());
    for pool in &pools {
        let trial = results.kept_or(&format!("{}-{}s", pool.task.instance_id, options.test_timeout), || {
            try_pool(context, options, pool)
        })?;
        let picks = trial.picks().map(|score| format!("{score:.0}")).join(" ");
        let (id, Trial { seconds, resolved, .. }, ran) = (&pool.task.instance_id, &trial, trial.tests_on_winner());
        report.figure(
            id,
            format!("{seconds:.1} s for {} patches; {ran} tests ran on the winner; picks {picks}", resolved.len()),
        );
        trial.winner().iter().flat_map(|checks| &checks.untested).for_each(|it| report.note(format!("untested: {it}")));
        trials.push(trial);
    }
    summarise(&trials, report);
    let longest = trials.iter().map(|trial| trial.seconds).fold(0.0, f64::max);
    report.at_most("Longest time to a verdict", longest, options.test_timeout as f64, "s");
    Ok(())
}

fn is_mixed(pool: &Pool) -> bool {
    [true, false].iter().all(|&label| pool.candidates.iter().any(|candidate| candidate.resolved == label))
}

fn runs_on_python_3_9(pool: &Pool) -> bool {
    let version: Vec<u32> = pool.task.version.split('.').filter_map(|part| part.parse().ok()).collect();
    match pool.task.repo.as_str() {
        "django/django" => version < vec![5],
        "sympy/sympy" => version >= vec![1, 4],
        _ => false,
    }
}

fn try_pool(context: &Context, options: &Options, pool: &Pool) -> Result<Trial> {
    let checkout = context.checkout(&pool.task.repo, &pool.task.base_commit)?;
    // A checkout that has been worked in has its bytecode, which would otherwise be compiled anew in every sandbox.
    let package = pool.task.repo.split('/').next().unwrap_or_default();
    let mut compile = std::process::Command::new(context.python()?.join("bin/python"));
    compile.args(["-m", "compileall", "-qq", "-x", "/tests/", package]).current_dir(checkout.path()).output()?;
    let (offshoot, started) = (context.offshoot(checkout.path())?, Instant::now());
    let choose = |regressions: &[&Vec<String>], arguments: &[&str]| -> Result<Verdict> {
        select(&offshoot, pool, regressions, arguments)?;
        let tree = Store::new(offshoot.home()).latest(checkout.path())?.database()?.tree()?;
        Ok(tree.verdict.as_deref().context("the run has no verdict")?.clone())
    };
    let with_tests =
        choose(&[], &["-j", &options.jobs.to_string(), "--test-timeout", &options.test_timeout.to_string()])?;
    let regressions: Vec<_> = with_tests.assessments.iter().map(|one| &one.checks.regressions).collect();
    Ok(Trial {
        seconds: started.elapsed().as_secs_f64(),
        resolved: pool.candidates.iter().map(|candidate| candidate.resolved).collect(),
        without_tests: choose(&[], &["--no-test"])?,
        with_regressions: choose(&regressions, &["--no-test"])?,
        with_tests,
    })
}

/// The binary sees the issue, the patches and any regressions found before, and no label.
fn select(offshoot: &Offshoot, pool: &Pool, regressions: &[&Vec<String>], arguments: &[&str]) -> Result<()> {
    let (id, issue) = (&pool.task.instance_id, &pool.task.problem_statement);
    let patches: Vec<_> = pool.candidates.iter().map(|candidate| &candidate.patch).collect();
    let file = offshoot.home().with_file_name("candidates.jsonl");
    let task = json!({"instance_id": id, "issue": issue, "patches": patches, "regressions": regressions});
    fs::write(&file, task.to_string())?;
    let outcome = measure(offshoot.command(&["select", "--selector", "evidence"]).arg(file).args(arguments))?.outcome;
    ensure!(matches!(outcome.code, Some(0 | 1)), "{id}: {}", outcome.stderr);
    Ok(())
}

impl Trial {
    /// 1 for a right pick: without tests, with regressions alone, and with cross-run tests too.
    fn picks(&self) -> [f64; 3] {
        [&self.without_tests, &self.with_regressions, &self.with_tests]
            .map(|verdict| f64::from(verdict.winner.is_some_and(|winner| self.resolved[winner])))
    }

    /// The right patches that were dropped for a test that some right patch passes, which the fix thus need not break.
    fn needlessly_breaking(&self) -> usize {
        let right = || self.with_tests.assessments.iter().zip(&self.resolved).filter(|(_, right)| **right);
        let is_passable = |test: &String| {
            right().any(|(one, _)| one.checks.ran && one.checks.passed() && !one.checks.contested.contains(test))
        };
        right().filter(|(one, _)| one.dropped.is_some() && one.checks.regressions.iter().any(is_passable)).count()
    }

    fn tests_on_winner(&self) -> usize {
        self.winner().iter().flat_map(|it| &it.suites).map(|suite| suite.ran_on_patch).sum()
    }

    fn winner(&self) -> Option<&Checks> {
        self.with_tests.winner.map(|winner| &self.with_tests.assessments[winner].checks)
    }

    fn chance(&self) -> f64 {
        self.resolved.iter().filter(|&&resolved| resolved).count() as f64 / self.resolved.len() as f64
    }
}

fn summarise(trials: &[Trial], report: &mut Report) {
    report.at_least("Pools", trials.len() as f64, 30.0, "");
    let tested = trials.iter().filter(|trial| trial.tests_on_winner() > 0);
    report.all_of("Winners that tests ran on", tested.count(), trials.len());
    // Some changes have no test that can run here, such as those to Django's other databases.
    let winners = || trials.iter().filter_map(Trial::winner);
    let judged = winners().filter(|checks| checks.ran).count();
    report.figure("Winners that tests judged, by reaching all of the change", format!("{judged} of {}", trials.len()));
    let cut_off = winners().filter(|checks| !checks.ran && checks.out_of_time).count();
    report.at_most("Winners left unjudged for want of time", cut_off as f64, 0.0, "");
    report.figure("Right picks at random", format!("{:.1}", trials.iter().map(Trial::chance).sum::<f64>()));
    for (stage, name) in ["without tests", "with regressions", "with cross-run tests too"].iter().enumerate() {
        let picks = trials.iter().map(Trial::picks);
        let moved = |sign: f64| picks.clone().filter(|picks| picks[stage] - picks[stage.max(1) - 1] == sign).count();
        let right: f64 = picks.clone().map(|picks| picks[stage]).sum();
        report.figure(&format!("Right picks {name}"), format!("{right} (+{} -{})", moved(1.0), moved(-1.0)));
    }
    let mut share_dropped = 0.0;
    for (label, kind) in [(false, "Wrong"), (true, "Right")] {
        let all = trials.iter().flat_map(|trial| trial.with_tests.assessments.iter().zip(&trial.resolved));
        let patches: Vec<_> = all.filter(|(_, resolved)| **resolved == label).map(|(one, _)| one).collect();
        let dropped =
            patches.iter().filter(|one| one.dropped.as_ref().is_some_and(|why| why.stage == Stage::Regressions));
        let contested = patches.iter().filter(|one| !one.checks.contested.is_empty()).count();
        let failing = patches.iter().filter(|one| !one.checks.regressions.is_empty()).count();
        let shares: Vec<f64> = patches.iter().filter_map(|one| one.tests).collect();
        let dropped = dropped.count();
        report.figure(&format!("{kind} patches dropped for regressions"), format!("{dropped} of {}", patches.len()));
        report.figure(&format!("{kind} patches with a regression, dropped or not"), failing);
        report.figure(&format!("{kind} patches with a contested test"), contested);
        let mean = 100.0 * shares.iter().sum::<f64>() / shares.len().max(1) as f64;
        report.figure(
            &format!("{kind} patches' mean share of cross-run tests passed"),
            format!("{mean:.0}% ({})", shares.len()),
        );
        share_dropped = 100.0 * dropped as f64 / patches.len().max(1) as f64;
    }
    report.at_most("Right patches dropped", share_dropped, 2.0, "%");
    let needless: usize = trials.iter().map(Trial::needlessly_breaking).sum();
    report.figure("Of those, for a test that another right patch does not break", needless);
    report.figure("Median seconds to a verdict", format!("{:.0}", median(trials.iter().map(|trial| trial.seconds))));
}
