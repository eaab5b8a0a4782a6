//! Decides how much of a suite a patch gets. Time decides: all of it if that fits, and otherwise the nearest tests.

use std::collections::BTreeSet;
use std::time::Instant;

use offshoot_history::TestPlan;
use offshoot_history::text::count;
use offshoot_syntax::Family;
use offshoot_testrun::{Limits, Report, Status, Subset, Suite};

use super::executor::{Code, Job, SLOW_SHARE, TestExecutor, if_time};
use super::narrowing::{Narrowed, Narrower};
use crate::error::{Error, Result};

/// The part of the time left that a patch's run may take. The rest is for looking into what it shows.
pub const RUN_SHARE: f64 = 0.85;
/// Merely loading more test code than this takes long.
const LARGE_SUITE_BYTES: u64 = 2 << 20;
/// The pace of fewer files says too little about a suite to give up on it.
pub const FILES_TO_JUDGE_PACE: usize = 5;
/// Paces vary, so a suite may take this many times less than its start suggests.
const PROJECTION_ERROR: f64 = 1.5;

/// How long the whole of a slow suite takes on the base.
#[derive(Clone, Copy)]
pub enum WholeTime {
    /// Its run is under way. The projection is in seconds.
    Running { since: Instant, projected: Option<f64> },
    /// In seconds: infinite if it was stopped or died.
    Known(f64),
}

impl WholeTime {
    /// The best guess, in seconds.
    pub fn expected(self) -> f64 {
        match self {
            Self::Running { since, projected } => projected.unwrap_or_default().max(since.elapsed().as_secs_f64()),
            Self::Known(seconds) => seconds,
        }
    }

    fn least(self) -> f64 {
        match self {
            Self::Running { since, .. } => since.elapsed().as_secs_f64(),
            Self::Known(seconds) => seconds,
        }
    }
}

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
    if !may_fit(executor, suite, &first, 1) {
        return Ok(None);
    }
    let keep = |time| executor.checker.whole_times.lock().insert(suite.command.clone(), time);
    keep(WholeTime::Running { since: Instant::now(), projected: projected_seconds(executor, suite, &first) });
    let job = Job::new(suite, Subset::default());
    let base = if_time(executor.taking(RUN_SHARE).test(&Code::default(), &job, executor.limits()))?.filter(is_whole);
    keep(WholeTime::Known(base.as_ref().map_or(f64::INFINITY, |base| base.seconds)));
    Ok(base)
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
    if depth == Depth::Final
        && let Some(base) = whole_for_winner(executor, suite, &first, [applied, code])?
    {
        return Ok(Some(Scope { job, base, narrowed_because: None }));
    }
    let narrower = Narrower { executor, suite, patch: applied, plan };
    let (narrowed, why) = match depth {
        Depth::Screening => (narrower.nearest()?, "the suite is slow"),
        Depth::Final => {
            (narrower.widest(&first)?, "the whole suite does not fit in --test-timeout, or dies on the base")
        }
    };
    Ok(narrowed.map(|Narrowed { subset, base }| {
        let (some, files) = (if subset.functions.is_empty() { "" } else { "a part of " }, subset.files.len());
        let because = format!("{why}, so it was narrowed to {some}the {} nearest to the change", count(files, "file"));
        Scope { job: Job::new(suite, subset), base, narrowed_because: Some(because) }
    }))
}

/// The base's run of the whole suite, if the time left seems enough for the patch's runs too.
fn whole_for_winner(
    executor: TestExecutor,
    suite: &Suite,
    first: &Report,
    forms: [&Code; 2],
) -> Result<Option<Report>> {
    let (workers, mut versions) = (executor.checker.workers, forms.to_vec());
    versions.dedup_by_key(|code| &code.identity);
    if !may_fit(executor, suite, first, versions.len().div_ceil(workers.0.max(1))) {
        return Ok(None);
    }
    if workers.0 < 2 {
        return whole_base(executor.taking(0.5), suite);
    }
    // The base may still be running, and the patch need not wait for it.
    let (base, job, early) = (Code::default(), Job::new(suite, Subset::default()), executor.taking(RUN_SHARE));
    versions.push(&base);
    // With no pace to go by yet, only the clock stops a run: it is too early to call one a hang.
    let limits = Limits { command: early.limits().command * 2, ..early.limits() };
    let run = |code: &&Code| match early.within(early.limits().command).test(code, &job, limits) {
        Err(Error::OutOfTime(part)) => Ok(*part),
        other => other,
    };
    let mut reports = workers.map(&versions, run)?;
    let base = reports.pop().unwrap_or_default();
    // What the patch's runs have shown is used, however little time they leave.
    if !is_whole(&base) {
        let mut failures: Vec<_> = reports.into_iter().flat_map(|report| report.tests).collect();
        failures.retain(|(name, test)| {
            test.outcome == Status::Failed && !test.is_unfinished() && base.outcome(name) != Some(Status::Failed)
        });
        executor.checker.suspects.lock().extend(failures);
    }
    Ok(Some(base).filter(is_whole))
}

fn is_whole(report: &Report) -> bool {
    report.exit.is_some() && report.died_in().is_none()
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
pub fn bytes_run(executor: TestExecutor, report: &Report) -> (usize, u64) {
    let files: BTreeSet<_> = report.tests.values().filter_map(|test| test.file.as_ref()).collect();
    (files.len(), files.iter().filter_map(|file| executor.setup.project.files.get(*file)).sum())
}

/// False only if `rounds` runs of the whole suite, one after another, clearly need more than the time left.
fn may_fit(executor: TestExecutor, suite: &Suite, first: &Report, rounds: usize) -> bool {
    let left = executor.to_the_end().time_left().min(executor.limits().command).as_secs_f64();
    let time = executor.checker.whole_times.lock().get(&suite.command).copied();
    let projected = projected_seconds(executor, suite, first).filter(|_| !matches!(time, Some(WholeTime::Known(_))));
    let least = (projected.unwrap_or_default() / PROJECTION_ERROR).max(time.map_or(0.0, WholeTime::least));
    least * rounds as f64 <= left * RUN_SHARE
}

/// How long the whole suite takes at the pace of a run that was cut short, if that shows a pace.
fn projected_seconds(executor: TestExecutor, suite: &Suite, first: &Report) -> Option<f64> {
    let (files, _) = bytes_run(executor, first);
    // Python's runners report as they go, so a large suite that has hardly begun is far from its end.
    let is_pace_known =
        files >= FILES_TO_JUDGE_PACE || suite.family() == Some(Family::Python) && is_large(executor, suite);
    is_pace_known.then(|| first.seconds * test_files(executor, suite).len() as f64 / files.max(1) as f64)
}
