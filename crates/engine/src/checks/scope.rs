//! Decides how much of a suite a patch gets. Time decides: all of it if that fits, and otherwise the nearest tests.

use std::collections::BTreeSet;

use offshoot_history::text::count;
use offshoot_syntax::Family;
use offshoot_syntax::paths::is_prose;
use offshoot_testrun::{Limits, Report, Subset, Suite};

use super::executor::{Code, Job, SLOW_SHARE, TestExecutor, if_time, key};
use super::near::tests_near;
use crate::error::{Error, Result};
use offshoot_history::TestPlan;

/// How many test files, and how many bytes of them, screen each patch in a slow suite.
const NEAREST: (usize, u64) = (8, 300_000);
/// A short time limit allows fewer: this many bytes for each of its seconds.
const NEAREST_BYTES_A_SECOND: u64 = 2_000;
/// The part of the time limit that the nearest tests may take in the final run, which also runs them on the base.
const FINAL_SHARE: f64 = 0.2;
/// The part of the time left that a patch's run may take. The rest is for looking into what it shows.
pub const RUN_SHARE: f64 = 0.85;
/// Merely loading more test code than this takes long.
const LARGE_SUITE_BYTES: u64 = 2 << 20;
/// The pace of fewer files says too little about a suite to give up on it.
const FILES_TO_JUDGE_PACE: usize = 5;

/// How thorough a check is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// For every candidate.
    Screening,
    /// For the winner.
    Final,
}

/// The tests that a patch gets, and their results on the base.
pub struct Scope<'a> {
    pub job: Job<'a>,
    pub base: Report,
    /// Why that is less than the whole suite.
    pub narrowed_because: Option<String>,
}

/// The whole suite on the base. If it can be narrowed, it is stopped once it proves slow.
pub fn first_try(executor: TestExecutor, suite: &Suite) -> Result<Report> {
    let usual = executor.limits();
    let command = if can_narrow(executor, suite) { usual.command.mul_f64(SLOW_SHARE) } else { usual.command };
    executor.to_the_end().test(&Code::default(), &first_job(suite), Limits { command, ..usual })
}

/// The job under which [`first_try`] is stored.
pub fn first_job(suite: &Suite) -> Job<'_> {
    Job::new(suite, Subset::default()).in_round(usize::MAX)
}

/// The whole suite on the base, unless it can be narrowed, is slow, and runs out of time or dies.
pub fn whole_base(executor: TestExecutor, suite: &Suite) -> Result<Option<Report>> {
    let first = first_try(executor, suite)?;
    if first.exit.is_some() || !can_narrow(executor, suite) {
        return Ok(Some(first));
    }
    let run = || executor.test(&Code::default(), &Job::new(suite, Subset::default()), executor.limits());
    Ok(if_time(may_fit(executor, suite, &first).then(run).transpose())?.flatten().filter(is_whole))
}

/// `None` if the suite is too slow to run whole and has no test near the change. The patch is given with its tests, and without.
pub fn choose<'a>(
    executor: TestExecutor,
    suite: &'a Suite,
    [applied, code]: [&Code; 2],
    plan: &TestPlan,
    depth: Depth,
) -> Result<Option<Scope<'a>>> {
    let (first, job) = (first_try(executor, suite)?, Job::new(suite, Subset::default()));
    if first.exit.is_some() || !can_narrow(executor, suite) {
        return Ok(Some(Scope { job, base: first, narrowed_because: None }));
    }
    if depth == Depth::Final && may_fit(executor, suite, &first) {
        if executor.checker.workers.0 > 1 {
            // The base may still be running, and the patch need not wait for it.
            let early = executor.taking(RUN_SHARE).within(executor.limits().command);
            // With no pace to go by yet, only the clock stops a run: it is too early to call one a hang.
            let limits = Limits { command: early.limits().command * 2, ..early.limits() };
            let run = |code: &&Code| if_time(early.test(code, &job, limits));
            executor.checker.workers.map(&[&Code::default(), applied, code], run)?;
            // What the patch's runs have shown is used, however little time they leave.
            if let Some(base) = run(&&Code::default())?.filter(is_whole) {
                return Ok(Some(Scope { job, base, narrowed_because: None }));
            }
        } else if let Some(base) = whole_base(executor.taking(0.5), suite)? {
            return Ok(Some(Scope { job, base, narrowed_because: None }));
        }
    }
    let (nearest, limit) = (nearest(executor), executor.limits().command);
    let (size, why) = match depth {
        Depth::Screening => (nearest, "the suite is slow"),
        Depth::Final => {
            let per_second = bytes_run(executor, &first).1 as f64 / first.seconds.max(1.0);
            // In two steps, so that a later call most often asks for the same run.
            let share = if executor.time_left() > limit.mul_f64(0.75) { FINAL_SHARE } else { FINAL_SHARE / 2.0 };
            let bytes = (per_second * limit.as_secs_f64() * share) as u64;
            (
                if bytes > nearest.1 { (usize::MAX, bytes) } else { nearest },
                "the whole suite does not fit in --test-timeout, or dies on the base",
            )
        }
    };
    // The patch needs as long as the base, so tests that take more than half of the time do not fit.
    let narrowed = |size| narrowed_to(executor.taking(0.5), suite, near(executor, suite, applied, size)?, plan, why);
    match narrowed(size) {
        Err(Error::OutOfTime(_)) if depth == Depth::Screening => narrowed((1, nearest.1)),
        other => other,
    }
}

fn narrowed_to<'a>(
    executor: TestExecutor,
    suite: &'a Suite,
    files: Vec<String>,
    plan: &TestPlan,
    why: &str,
) -> Result<Option<Scope<'a>>> {
    let files = files.into_iter().chain(plan.chosen.iter().cloned()).filter(|it| suite.can_run(it));
    let subset = without_files_that_stop_the_runner(executor, suite, Subset::of_files(files))?;
    if subset.files.is_empty() {
        return Ok(None);
    }
    let because =
        format!("{why}, so it was narrowed to the {} nearest to the change", count(subset.files.len(), "file"));
    let job = Job::new(suite, subset);
    let base = executor.test(&Code::default(), &job, executor.limits())?;
    Ok(Some(Scope { base, job, narrowed_because: Some(because) }))
}

fn is_whole(report: &Report) -> bool {
    report.exit.is_some() && report.died_in().is_none()
}

/// The number and size of the test files that screen a patch.
pub fn nearest(executor: TestExecutor) -> (usize, u64) {
    (NEAREST.0, NEAREST.1.min(NEAREST_BYTES_A_SECOND.saturating_mul(executor.limits().command.as_secs())))
}

pub fn is_large(executor: TestExecutor, suite: &Suite) -> bool {
    let sizes = test_files(executor, suite).into_iter().map(|path| executor.setup.project.files[path]);
    // Cargo's test files are all of its sources, which says nothing about their pace.
    !suite.narrows_by_source() && sizes.sum::<u64>() > LARGE_SUITE_BYTES
}

pub fn test_files<'a>(executor: TestExecutor<'a>, suite: &Suite) -> Vec<&'a str> {
    executor.setup.project.paths().filter(|path| suite.can_run(path)).collect()
}

pub fn can_narrow(executor: TestExecutor, suite: &Suite) -> bool {
    suite.can_narrow() && executor.setup.project.paths().any(|path| suite.can_run(path))
}

/// How many test files a run got to, and their size.
fn bytes_run(executor: TestExecutor, report: &Report) -> (usize, u64) {
    let files: BTreeSet<_> = report.tests.values().filter_map(|test| test.file.as_ref()).collect();
    (files.len(), files.iter().filter_map(|file| executor.setup.project.files.get(*file)).sum())
}

/// Whether the suite is too slow to screen by, and still seems to fit in the time limit.
pub fn is_slow_but_fits(executor: TestExecutor, suite: &Suite) -> Result<bool> {
    let first = first_try(executor, suite)?;
    let fits =
        || projected_seconds(executor, suite, &first).is_none_or(|it| it <= executor.limits().command.as_secs_f64());
    Ok(first.exit.is_none() && can_narrow(executor, suite) && fits())
}

/// False only if the pace of a run that was cut short puts the whole well over the time left, since paces vary.
fn may_fit(executor: TestExecutor, suite: &Suite, first: &Report) -> bool {
    let left = executor.to_the_end().time_left().min(executor.limits().command);
    projected_seconds(executor, suite, first).is_none_or(|seconds| seconds <= 1.5 * left.as_secs_f64())
}

/// How long the whole suite takes at the pace of a run that was cut short, if that shows a pace.
fn projected_seconds(executor: TestExecutor, suite: &Suite, first: &Report) -> Option<f64> {
    let (files, _) = bytes_run(executor, first);
    // Python's runners report as they go, so a large suite that has hardly begun is far from its end.
    let is_pace_known =
        files >= FILES_TO_JUDGE_PACE || suite.family() == Some(Family::Python) && is_large(executor, suite);
    is_pace_known.then(|| first.seconds * test_files(executor, suite).len() as f64 / files.max(1) as f64)
}

/// The test files nearest to the changes, up to a number and a size, and those that the changes touch.
pub fn near(executor: TestExecutor, suite: &Suite, code: &Code, size: (usize, u64)) -> Result<Vec<String>> {
    let (tests, sources): (Vec<_>, Vec<_>) = code.changes.iter().partition(|it| executor.setup.splitter.is_test(it));
    // New files are reached through the existing ones that changed with them, and are often scratch work.
    let existing = sources.iter().filter(|change| change.before.is_some() && !is_prose(&change.path));
    let mut changed: BTreeSet<&str> = existing.map(|change| change.path.as_str()).collect();
    if changed.is_empty() {
        changed = sources.iter().map(|change| change.path.as_str()).collect();
    }
    let mut files: Vec<String> =
        executor.checker.memos.get_or_compute(&key("near", &(&suite.command, &changed, size)), || {
            let (project, issue) = (&executor.setup.project, &executor.checker.settings.issue);
            Ok(match suite.narrows_by_source() {
                true => changed.iter().map(|path| path.to_string()).collect(),
                false => tests_near(project, &test_files(executor, suite), &changed, issue, size),
            })
        })?;
    files.extend(
        tests.iter().filter(|test| test.before.is_some() && test.after.is_some()).map(|test| test.path.clone()),
    );
    files.retain(|file| suite.can_run(file));
    Ok(files)
}

/// A file that needs what this machine lacks can stop the runner before any test, and must not hide the others.
fn without_files_that_stop_the_runner(executor: TestExecutor, suite: &Suite, subset: Subset) -> Result<Subset> {
    let stops_the_runner = |subset: Subset| -> Result<bool> {
        let report = executor.test(&Code::default(), &Job::new(suite, subset), executor.limits())?;
        Ok(report.tests.is_empty() && report.exit.is_some_and(|status| status != 0))
    };
    if subset.files.len() < 2 || !stops_the_runner(subset.clone())? {
        return Ok(subset);
    }
    let mut sound = Vec::new();
    for file in &subset.files {
        if !stops_the_runner(Subset::of_files([file.clone()]))? {
            sound.push(file.clone());
        }
    }
    // If all do, the bug may be the cause, and a patch can still show a fix.
    Ok(if sound.is_empty() { subset } else { Subset::of_files(sound) })
}
