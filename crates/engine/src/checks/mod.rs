//! Runs tests on a patch: it takes a candidate, and gives its [`Checks`]. It calls no model.
//!
//! "Breaks no test" must mean that tests judged the patch, so there are four rules:
//!
//! 1. The winner is run as it will be applied, on all the tests that fit in the time limit (`scope`, `regressions`).
//! 2. Tests count only if they are shown to reach the changed code (`reach`).
//! 3. The result says how many tests ran, and names what did not.
//! 4. A failure is excused only with proof: it varied on the base, or it was waived.
//!
//! All checks after the last patch share one time limit (`clock`). What it cuts off is neither claimed nor excused.
//! It never cuts off the screening of a new patch or of the winner, since nothing could be decided without that.

mod clock;
mod commands;
mod executor;
mod faults;
mod matrix;
mod names;
mod narrowing;
mod near;
mod own_tests;
mod private_names;
mod probe;
mod reach;
mod regressions;
mod removals;
mod scope;
mod servers;
mod setup;
mod split;
mod subset;
mod suggestions;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clock::Clock;
use executor::{TestExecutor, if_time, last_line};
use offshoot_history::{Checks, Matrix, Reproduction, Settings, SuiteCounts, TestPlan, Tests, text};
use offshoot_sandbox::{Change, Workspace};
use offshoot_syntax::{ChangeKey, bytes_key};
pub use offshoot_testrun::COMMAND;
use offshoot_testrun::{Report, Status, TestResult};
use parking_lot::Mutex;
use scope::{Depth, RUN_SHARE, WholeTime};
use setup::Setup;
pub use suggestions::Suggestions;

use crate::candidate::Candidate;
use crate::error::{OUT_OF_TIME, Result};
use crate::services::{Journal, Memos, Services, Workers};

const MOST_FAILING: usize = 10;
const LONGEST_NAME: usize = 200;
const LONGEST_OUTPUT: usize = 1_500;
/// Once this share of the time is spent, no further patch is screened or cross-run. The rest is the winner's.
const COMPARING_SHARE: f64 = 0.5;
/// It is cut as far as this, if the whole suite then fits in the rest.
const LEAST_COMPARING_SHARE: f64 = 0.3;

/// Runs tests on a run's patches. It calls no model.
pub struct Checker {
    settings: Arc<Settings>,
    journal: Arc<Journal>,
    memos: Arc<Memos>,
    workspace: Arc<Workspace>,
    workers: Workers,
    setup: OnceLock<Setup>,
    failing_on_base: OnceLock<String>,
    /// What the suites said of each patch at the greatest depth that was asked for, and whether there was a plan.
    results: Mutex<HashMap<ChangeKey, (Depth, bool, Checks)>>,
    clock: Clock,
    /// The runs that the clock stopped, each with the time that it had and what it showed.
    stopped_runs: Mutex<HashMap<String, (Duration, Box<Report>)>>,
    /// By the command of a slow suite.
    whole_times: Mutex<HashMap<String, WholeTime>>,
    /// Tests that failed in a final run. Every later one has them, however little of the suite fits.
    suspects: Mutex<BTreeMap<String, TestResult>>,
}

impl Checker {
    pub(crate) fn new(services: &Services) -> Checker {
        Checker {
            settings: Arc::clone(&services.settings),
            journal: Arc::clone(&services.journal),
            memos: Arc::clone(&services.memos),
            workspace: Arc::clone(&services.workspace),
            workers: services.workers,
            setup: OnceLock::new(),
            failing_on_base: OnceLock::new(),
            results: Mutex::default(),
            clock: Clock::new(Duration::from_secs(services.settings.test_timeout_seconds)),
            stopped_runs: Mutex::default(),
            whole_times: Mutex::default(),
            suspects: Mutex::default(),
        }
    }

    /// Fails if one of the user's commands cannot run, and tells of one that will show little. No model is called before.
    pub(crate) fn probe(&self) -> Result<()> {
        // Patches that were given are there already, so this is part of the wait for their verdict.
        let _running = self.settings.only_chooses.then(|| self.clock.run());
        if self.runs_anything() || self.settings.service.is_some() { probe::all(self.unhurried()) } else { Ok(()) }
    }

    /// How the `--accept` command fails on the base. It is an error if it does not.
    pub(crate) fn failure_of_accept(&self) -> Result<String> {
        probe::failure_of_accept(self.unhurried())
    }

    /// Runs the base's tests ahead of the first check. Errors are not remembered, so that check meets any that this does.
    pub(crate) fn run_base_early(&self) {
        // Where sandboxes take turns, this would only hold up the first attempt.
        if self.settings.tests != Tests::Off && self.workspace.max_sandboxes().is_none() {
            let main = self.executor().setup.main.as_ref();
            main.and_then(|suite| scope::whole_base(self.executor(), suite).ok()?).inspect(|it| self.keep_failing(it));
        }
    }

    /// A sentence on what fails on the base, or an empty one. `None` until the whole of the main suite has run there.
    pub(crate) fn failing_on_base(&self) -> Option<&str> {
        self.failing_on_base.get().map(String::as_str)
    }

    fn keep_failing(&self, base: &Report) {
        let mut names: Vec<_> = base.named(Status::Failed).map(String::from).collect();
        for name in names.iter_mut().take(MOST_FAILING) {
            *name = format!("{} ({})", text::headline(name, LONGEST_NAME), last_line(&base.explain(name)));
        }
        let sentence = match base.exit {
            None => return,
            Some(0) if names.is_empty() => String::new(),
            _ if names.is_empty() => {
                let output = text::clip(base.output.trim(), LONGEST_OUTPUT);
                format!("The test command fails already, before any change. It prints:\n{output}")
            }
            _ => format!("These tests fail already, before any change: {}", text::some_of(&names, MOST_FAILING)),
        };
        self.failing_on_base.get_or_init(|| sentence);
    }

    /// How the base's tests do in the sandbox: those of the project or, if it has no suite of its own, of each package.
    pub(crate) fn count_base(&self) -> Result<Vec<SuiteCounts>> {
        self.probe()?;
        if self.settings.tests == Tests::Off {
            return Ok(Vec::new());
        }
        let executor = self.unhurried();
        let suites = executor.setup.main.clone().map_or_else(|| executor.setup.package_suites(), |main| vec![main]);
        self.workers.map(&suites, |suite| {
            let base = scope::first_try(executor, suite)?;
            let cannot_run = suite.why_it_cannot_run(&base, &executor.setup.project, "");
            let cut_short = base.exit.is_none().then(|| format!("it was stopped after {:.0} s", base.seconds));
            Ok(SuiteCounts { not_run_because: cannot_run.or(cut_short), ..regressions::counts(suite, &base) })
        })
    }

    /// The settings that the base's tests seem to lack.
    pub(crate) fn suggest_settings(&self) -> Result<Suggestions> {
        suggestions::all(self.executor())
    }

    /// The command that builds the project and runs its tests, given or detected.
    pub fn test_command(&self) -> Option<&str> {
        (self.settings.tests != Tests::Off).then(|| self.executor().setup.main_with_build.as_deref()).flatten()
    }

    /// Makes these patches share the time that is left. Any other is taken to be new, and starts the time anew.
    pub(crate) fn share_time_among(&self, candidates: &[Candidate]) {
        self.clock.share_among(candidates.iter().map(|candidate| bytes_key(&candidate.changes)));
    }

    /// Whether the time limit is used up.
    pub(crate) fn is_out_of_time(&self) -> bool {
        self.clock.reading() >= self.clock.end
    }

    /// Checks a patch: in a slow suite, by the tests nearest to it. It is safe to call from many threads, and again.
    pub fn check(&self, candidate: &Candidate) -> Result<Checks> {
        if candidate.changes.is_empty() {
            return Ok(Checks::default());
        }
        if self.clock.restart_if_new(bytes_key(&candidate.changes)) {
            return self.screen_fully(candidate);
        }
        let executor = match self.executor() {
            _ if self.comparing().time_left().is_zero() => self.comparing(),
            // A patch that hangs must leave time for the others.
            executor if self.clock.is_shared() => executor.taking(0.5),
            executor => executor,
        };
        self.check_at_least(executor, candidate, Depth::Screening)
    }

    /// [`Checker::check`] with as much of each suite as fits in the time limit. From now on `check` gives this result.
    pub fn final_run(&self, candidate: &Candidate) -> Result<Checks> {
        if candidate.changes.is_empty() {
            return Ok(Checks::default());
        }
        let known = self.results.lock().get(&bytes_key(&candidate.changes)).cloned();
        // The nearest tests come first, so that there is a result if the rest do not fit.
        if known.is_none_or(|(depth, _, checks)| depth == Depth::Screening && checks.out_of_time) {
            let screened = self.screen_fully(candidate)?;
            if !screened.passed() {
                return Ok(screened);
            }
        }
        self.check_at_least(self.executor(), candidate, Depth::Final)
    }

    /// Screens a patch in the time left, which may narrow the tests, and if that is too little, past the limit.
    fn screen_fully(&self, candidate: &Candidate) -> Result<Checks> {
        let checks = self.check_at_least(self.executor(), candidate, Depth::Screening)?;
        if checks.out_of_time { self.check_at_least(self.unhurried(), candidate, Depth::Screening) } else { Ok(checks) }
    }

    /// Gives a notice of each thing that the chosen patch's checks leave out.
    pub(crate) fn tell_of_gaps(&self, label: &str, checks: &Checks) -> Result<()> {
        for SuiteCounts { command, not_run_because, ran_on_patch, .. } in &checks.suites {
            let Some(because) = not_run_because else { continue };
            let ran = format!("{ran_on_patch} of its tests ran, and the others may be broken");
            self.journal.notice(format!("Not all of `{command}` ran on {label}: {because}. Only {ran}."))?;
        }
        checks.untested.iter().try_for_each(|it| self.journal.notice(format!("Not tested in {label}: {it}.")))
    }

    fn check_at_least(&self, executor: TestExecutor, candidate: &Candidate, depth: Depth) -> Result<Checks> {
        let _running = self.clock.run();
        let (key, changes) = (bytes_key(&candidate.changes), &candidate.changes);
        let plan = self.journal.tree().test_plan.clone();
        let known = self.results.lock().get(&key).cloned();
        let depth = known.as_ref().map_or(depth, |(known, ..)| depth.max(*known));
        let can_add_to = |checks: &Checks| checks.out_of_time && !executor.time_left().is_zero();
        let mut checks = match known {
            Some((known, had_plan, checks)) if (known, had_plan) == (depth, plan.is_some()) && !can_add_to(&checks) => {
                checks
            }
            known => {
                let later = self.check_changes(executor, changes, &plan.clone().unwrap_or_default(), depth)?;
                more_telling(known.map(|(.., earlier)| earlier), later)
            }
        };
        let mut results = self.results.lock();
        if results.get(&key).is_none_or(|(known, ..)| *known <= depth) {
            results.insert(key, (depth, plan.is_some(), checks.clone()));
        }
        drop(results);
        if candidate.changed_for_follow_up.as_ref().is_some_and(Vec::is_empty) {
            checks.fault = Some("is the same as before the follow-up".into());
        }
        if self.settings.tests != Tests::Off && checks.passed() {
            checks.reproduction = if_time(own_tests::run_reproduction(executor, candidate, &checks))?.flatten();
        }
        Ok(checks)
    }

    fn check_changes(
        &self,
        executor: TestExecutor,
        changes: &[Change],
        plan: &TestPlan,
        depth: Depth,
    ) -> Result<Checks> {
        let mut checks = Checks::default();
        // The user's own commands go first, since no patch may win without them.
        let mut of_commands = Checks::default();
        let time = if_time(commands::run(executor, changes, &mut of_commands))?;
        let had_time = time.is_some();
        // Their time is not taken from the winner's whole suite.
        let given_back = time.filter(|_| depth == Depth::Final).map(|time| self.clock.reading() + time);
        let executor = TestExecutor { until: executor.until.max(given_back.unwrap_or_default()), ..executor };
        if self.settings.tests != Tests::Off {
            reach::run_suites(executor, changes, plan, depth, &mut checks)?;
        }
        let not_run = (!had_time).then(|| format!("did not get through --accept or --check: {OUT_OF_TIME}"));
        checks.accepted = of_commands.accepted;
        checks.failure_output.insert_str(0, &of_commands.failure_output);
        checks.out_of_time |= !had_time || of_commands.out_of_time;
        checks.product_files = self.product_files(changes);
        checks.fault = (checks.fault.take().or(of_commands.fault).or(not_run))
            .or_else(|| faults::find(executor.setup, changes, &self.settings.issue, &checks));
        Ok(checks)
    }

    fn runs_anything(&self) -> bool {
        self.settings.tests != Tests::Off || self.settings.accept.is_some() || self.settings.check.is_some()
    }

    /// The changed files that are named like tests, and are product code.
    pub fn product_files(&self, changes: &[Change]) -> Vec<String> {
        let named_like_tests = changes.iter().filter(|change| offshoot_syntax::is_test_path(&change.path));
        named_like_tests
            .filter(|change| !self.executor().setup.splitter.is_test(change))
            .map(|it| it.path.clone())
            .collect()
    }

    /// Runs each candidate's tests and reproduction, and the `extra` ones, on the base and on every candidate.
    /// Cells are stored, so a later call pays only for newcomers.
    pub fn cross_run(&self, candidates: &[&Candidate], extra: &[Reproduction]) -> Result<Matrix> {
        match self.settings.tests {
            Tests::Off => Ok(Matrix::default()),
            _ => {
                let _running = self.clock.run();
                matrix::cross_run(self.comparing(), candidates, extra)
            }
        }
    }

    /// The patch with the base's tests and test configuration put back.
    pub fn code_of(&self, changes: &[Change]) -> Vec<Change> {
        self.executor().setup.splitter.code(changes)
    }

    /// The existing test file that `test` names, relative to the root, if the suite can be narrowed to it.
    pub fn test_file(&self, test: &str) -> Option<String> {
        let Setup { project, main: suite, .. } = self.executor().setup;
        let path = project.resolve("", test.split("::").next().unwrap_or(test));
        (project.has(&path) && suite.iter().any(|suite| suite.can_run(&path))).then_some(path)
    }

    fn executor(&self) -> TestExecutor<'_> {
        TestExecutor { checker: self, setup: self.setup.get_or_init(|| Setup::new(self)), until: self.clock.end }
    }

    fn comparing(&self) -> TestExecutor<'_> {
        let whole_suites: f64 = self.whole_times.lock().values().map(|time| time.expected()).sum();
        let spare = 1.0 - whole_suites / RUN_SHARE.powi(2) / self.clock.end.as_secs_f64();
        let share = if spare < LEAST_COMPARING_SHARE { COMPARING_SHARE } else { spare.min(COMPARING_SHARE) };
        TestExecutor { until: self.clock.end.mul_f64(share), ..self.executor() }
    }

    /// Each run has only its own limit.
    fn unhurried(&self) -> TestExecutor<'_> {
        TestExecutor { until: Duration::MAX, ..self.executor() }
    }
}

/// The later result, unless the time cut it short before it found anything that tests had not shown already.
fn more_telling(earlier: Option<Checks>, later: Checks) -> Checks {
    let failures = |it: &Checks| [&it.regressions[..], &it.removed, &it.contested, &it.waived].concat();
    let adds_nothing = |earlier: &Checks| {
        (later.accepted, &later.fault) == (earlier.accepted, &earlier.fault)
            && later.waived.len() <= earlier.waived.len()
            && failures(&later).iter().all(|test| failures(earlier).contains(test))
    };
    let was_judged = |earlier: &Checks| earlier.ran || !earlier.out_of_time;
    let Some(mut earlier) = earlier.filter(|it| later.out_of_time && was_judged(it) && adds_nothing(it)) else {
        return later;
    };
    let reasons = earlier.suites.iter_mut().filter_map(|suite| suite.not_run_because.as_mut());
    reasons.filter(|it| !it.contains(OUT_OF_TIME)).for_each(|because| *because += &format!("; {OUT_OF_TIME}"));
    Checks { out_of_time: true, ..earlier }
}
