//! Takes a suite that is too slow to run whole and a patch, and gives the tests near it that the base runs in the time.
//!
//! A file's size says little about its time. So the base's run has an allowance, and one that is stopped is cut down to
//! the tests that it finished.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use offshoot_history::TestPlan;
use offshoot_syntax::Family;
use offshoot_syntax::paths::is_prose;
use offshoot_testrun::{Report, Status, Subset, Suite, TestResult};

use super::executor::{Code, Job, SLOW_SHARE, TestExecutor, if_time, key};
use super::names::own_name;
use super::near::tests_near;
use super::own_tests::changed_functions;
use super::scope::{FILES_TO_JUDGE_PACE, bytes_run, test_files};
use crate::error::{Error, Result};

/// How many test files, and how many bytes of them, screen each patch.
const NEAREST: (usize, u64) = (8, 300_000);
/// A short time limit allows fewer: this many bytes for each of its seconds.
const NEAREST_BYTES_A_SECOND: u64 = 2_000;
/// Less than this would go on starting the runner.
const LEAST_ALLOWANCE: Duration = Duration::from_secs(5);
/// The part of the time limit that one run of the winner's tests is meant to take.
const FINAL_SHARE: f64 = 0.2;
/// The winner gets no further files once less than this part of the time limit is left.
const LEAST_SHARE_TO_WIDEN: f64 = 0.2;
/// The status of pytest and unittest when they find no test to run.
const NO_TESTS: i32 = 5;

/// Some of a suite's tests, and their results on the base.
pub struct Narrowed {
    pub subset: Subset,
    pub base: Report,
}

/// Narrows one suite for one patch, as it will be applied.
pub struct Narrower<'a> {
    pub executor: TestExecutor<'a>,
    pub suite: &'a Suite,
    pub patch: &'a Code,
    pub plan: &'a TestPlan,
}

impl Narrower<'_> {
    /// The tests that screen the patch. `None` if no test is near the change.
    pub fn nearest(&self) -> Result<Option<Narrowed>> {
        let (executor, size) = (self.executor, nearest_size(self.executor));
        let (all, first) = (self.files(size, "")?, self.files((1, size.1), "")?);
        let most = executor.limits().command.mul_f64(SLOW_SHARE);
        // Every patch that waits needs as long as the base does.
        let allowance =
            if executor.checker.clock.is_shared() { (most / 3).max(LEAST_ALLOWANCE).min(most) } else { most };
        for files in [&all, &first] {
            let part = match self.run_base(executor.taking(0.5).within(allowance), Subset::of_files(files.clone())) {
                Err(Error::OutOfTime(part)) => part,
                result => return result,
            };
            let finished = self.finished_in(&part);
            if finished.values().any(|test| test.file.as_ref().is_some_and(|file| first.contains(file))) {
                return self.run_base(executor.taking(0.5), self.only(&finished));
            } else if part.tests.is_empty() {
                break;
            }
        }
        self.run_base(executor.taking(0.5), Subset::of_files(first))
    }

    /// For the winner: the nearest tests, those that a rival failed, and as many more as there is time for.
    ///
    /// `first_try` is the start of the whole suite, which shows its pace.
    pub fn widest(&self, first_try: &Report) -> Result<Option<Narrowed>> {
        let executor = self.executor.inside_the_limit();
        let nearest = self.nearest()?;
        let screened = nearest.as_ref().map(|it| it.base.tests.clone()).unwrap_or_default();
        let mut more = executor.checker.suspects.lock().clone();
        let limit = executor.limits().command;
        if executor.time_left() > limit.mul_f64(LEAST_SHARE_TO_WIDEN) {
            // The nearest tests are few, and their pace is the poorer guide.
            let whole_files = nearest.iter().filter(|it| it.subset.functions.is_empty()).map(|it| &it.base);
            let shows_pace = bytes_run(executor, first_try).0 >= FILES_TO_JUDGE_PACE;
            let pace = |run: &Report| bytes_run(executor, run).1 as f64 / run.seconds.max(1.0);
            let per_second = whole_files.filter(|_| !shows_pace).chain([first_try]).map(pace).fold(0.0, f64::max);
            // In two steps, so that a later call most often asks for the same run.
            let share = if executor.time_left() > limit.mul_f64(0.75) { FINAL_SHARE } else { FINAL_SHARE / 2.0 };
            let (bytes, least) = ((per_second * limit.as_secs_f64() * share) as u64, nearest_size(executor));
            // Rivals need not share this run, so it can go by what the patch changes in its files too.
            let functions = self.patch.changes.iter().flat_map(|it| offshoot_syntax::changed_functions(&it.into()));
            let functions = Vec::from_iter(functions.map(|function| function.name)).join(" ");
            let mut files = self.files(if bytes > least.1 { (usize::MAX, bytes) } else { least }, &functions)?;
            files.extend(nearest.iter().flat_map(|it| it.subset.files.clone()));
            files.extend(more.values().filter_map(|test| test.file.clone()));
            // Three runs follow: the base's if this one is cut down, the patch's, and one with tripwires.
            match self.run_base(executor.taking(0.25), Subset::of_files(files)) {
                Err(Error::OutOfTime(part)) => more.extend(self.finished_in(&part)),
                result => return result,
            }
        }
        more.retain(|name, test| !screened.contains_key(name) && test.file.iter().any(|it| self.suite.can_run(it)));
        if more.is_empty() {
            return Ok(nearest);
        }
        more.extend(screened);
        Ok(if_time(self.run_base(executor.taking(0.5), self.only(&more)))?.flatten().or(nearest))
    }

    fn files(&self, size: (usize, u64), more_words: &str) -> Result<Vec<String>> {
        let near = near(self.executor, self.suite, self.patch, size, more_words)?;
        Ok(near.into_iter().chain(self.plan.chosen.iter().cloned()).collect())
    }

    fn picks_functions(&self) -> bool {
        self.suite.family() == Some(Family::Python)
    }

    /// The tests that passed in a stopped run, and that can be run without the one that was under way.
    fn finished_in(&self, part: &Report) -> BTreeMap<String, TestResult> {
        let unit = |name: &str, test: &TestResult| match self.picks_functions() {
            true => Some(own_name(name).to_owned()),
            false => test.file.clone(),
        };
        let under_way: Vec<_> = part.tests.iter().filter(|(_, test)| test.is_unfinished()).collect();
        let mut tests = part.tests.clone();
        tests.retain(|name, test| {
            test.outcome == Status::Passed && under_way.iter().all(|(other, it)| unit(other, it) != unit(name, test))
        });
        tests
    }

    /// These tests and those that the patch edits, with as few others as the runner allows.
    fn only(&self, tests: &BTreeMap<String, TestResult>) -> Subset {
        let mut subset = Subset::of_files(tests.values().filter_map(|test| test.file.clone()));
        if self.picks_functions() {
            subset.functions.extend(tests.keys().map(|name| own_name(name).to_owned()));
            for change in self.patch.changes.iter().filter(|it| it.before.is_some() && self.suite.can_run(&it.path)) {
                subset.files.insert(change.path.clone());
                subset.functions.extend(changed_functions(change));
            }
        }
        subset
    }

    fn run_base(&self, executor: TestExecutor, mut subset: Subset) -> Result<Option<Narrowed>> {
        subset.files.retain(|file| self.suite.can_run(file) && executor.setup.project.has(file));
        if subset.files.is_empty() {
            return Ok(None);
        }
        // The search below must not leave the base a greater share of the time than the caller gave it.
        let share = executor.time_left().div_duration_f64(self.executor.time_left()).min(0.5);
        let mut base = self.on_base(executor, &subset)?;
        if subset.files.len() > 1 && stops_the_runner(&base) {
            let sound = self.files_that_load(self.executor.taking(1.0 / 3.0), &Vec::from_iter(subset.files.clone()))?;
            // If none does, the bug may be the cause, and a patch can still show a fix.
            if !sound.is_empty() {
                subset.files = sound;
                base = self.on_base(self.executor.taking(share), &subset)?;
            }
        }
        Ok(Some(Narrowed { subset, base }))
    }

    /// A file that needs what this machine lacks can stop the runner before any test, and must not hide the others.
    fn files_that_load(&self, executor: TestExecutor, files: &[String]) -> Result<BTreeSet<String>> {
        let mut sound = BTreeSet::new();
        for half in files.chunks(files.len().div_ceil(2)) {
            // No test has this name, so a Python runner only loads the files.
            let subset = Subset { functions: ["-".into()].into(), ..Subset::of_files(half.to_vec()) };
            let report = self.on_base(executor, &subset)?;
            if !stops_the_runner(&report) || self.picks_functions() && report.exit == Some(NO_TESTS) {
                sound.extend(subset.files);
            } else if half.len() > 1 {
                sound.extend(self.files_that_load(executor, half)?);
            }
        }
        Ok(sound)
    }

    fn on_base(&self, executor: TestExecutor, subset: &Subset) -> Result<Report> {
        executor.test(&Code::default(), &Job::new(self.suite, subset.clone()), executor.limits())
    }
}

fn stops_the_runner(report: &Report) -> bool {
    report.tests.is_empty() && report.exit.is_some_and(|status| status != 0)
}

/// The number and size of the test files that screen a patch.
pub fn nearest_size(executor: TestExecutor) -> (usize, u64) {
    (NEAREST.0, NEAREST.1.min(NEAREST_BYTES_A_SECOND.saturating_mul(executor.limits().command.as_secs())))
}

/// The test files nearest to the changes, up to a number and a size, and those that the changes touch.
///
/// `more_words` count as the issue's.
pub fn near(
    executor: TestExecutor,
    suite: &Suite,
    code: &Code,
    size: (usize, u64),
    more_words: &str,
) -> Result<Vec<String>> {
    let (tests, sources): (Vec<_>, Vec<_>) = code.changes.iter().partition(|it| executor.setup.splitter.is_test(it));
    // New files are reached through the existing ones that changed with them, and are often scratch work.
    let existing = sources.iter().filter(|change| change.before.is_some() && !is_prose(&change.path));
    let mut changed: BTreeSet<&str> = existing.map(|change| change.path.as_str()).collect();
    if changed.is_empty() {
        changed = sources.iter().map(|change| change.path.as_str()).collect();
    }
    let mut files: Vec<String> =
        executor.checker.memos.get_or_compute(&key("near", &(&suite.command, &changed, size, more_words)), || {
            let (project, words) =
                (&executor.setup.project, format!("{} {more_words}", executor.checker.settings.issue));
            Ok(match suite.narrows_by_source() {
                true => changed.iter().map(|path| path.to_string()).collect(),
                false => tests_near(project, &test_files(executor, suite), &changed, &words, size),
            })
        })?;
    files.extend(tests.iter().filter(|test| test.before.is_some()).map(|test| test.path.clone()));
    files.retain(|file| suite.can_run(file));
    Ok(files)
}
