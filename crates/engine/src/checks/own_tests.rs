//! Finds the tests that a candidate brings with it.

use std::collections::BTreeSet;

use offshoot_history::{Checks, CommandRun, Reproduction, ReproductionFile, ReproductionRun, text};
use offshoot_sandbox::Change;
use offshoot_syntax::paths::file_name;
use offshoot_syntax::shell;
use offshoot_syntax::words::text_of;
use offshoot_testrun::{COMMAND, Limits, Report, Status};
use offshoot_testrun::{Subset, Suite};

use super::executor::{Code, Job, TestExecutor};
use super::names::is_rewriting;
use super::private_names::blames_a_private_name;
use super::reach::fix_with_tripwires;
use crate::candidate::Candidate;
use crate::error::Result;

const MAX_SCRIPTS: usize = 2;

/// Tests from one source, ready to be run on any code.
pub struct AuthoredTests {
    pub suite: Suite,
    pub subset: Subset,
    pub tests: Vec<Change>,
    pub files: Vec<ReproductionFile>,
    /// Nobody vouched for it, so it counts only if it fails on the base and passes for its author.
    pub is_stray: bool,
}

impl AuthoredTests {
    pub fn job(&self) -> Job<'_> {
        Job { tests: &self.tests, files: &self.files, ..Job::new(&self.suite, self.subset.clone()) }
    }

    /// For the first run, which has no pace to go by.
    pub fn limits(executor: TestExecutor) -> Limits {
        Limits { command: executor.limits().command / 5, ..executor.limits() }
    }

    /// The run with tripwires in its author's fix. What still passes does not run the fix, like a `grep` for its text.
    pub fn with_tripwires(&self, executor: TestExecutor, code: &Code) -> Result<Option<Report>> {
        let run = |wired| executor.test(&wired, &self.job(), AuthoredTests::limits(executor));
        fix_with_tripwires(executor, code).map(run).transpose()
    }
}

/// Whether all that fails in `base` are existing tests that the patch rewrites. Those show only that it did so.
pub fn fails_only_rewritten_tests(base: &Report, checks: &Checks) -> bool {
    let rewritten = || checks.contested.iter().chain(&checks.waived);
    rewritten().next().is_some()
        && base.named(Status::Failed).all(|name| is_rewriting(name, base, checks))
        && (!base.tests.is_empty() || rewritten().any(|name| name == COMMAND))
}

/// Runs the reproduction that the candidate's author declared, on the base and on the patch.
pub fn run_reproduction(
    executor: TestExecutor,
    candidate: &Candidate,
    checks: &Checks,
) -> Result<Option<ReproductionRun>> {
    let declared =
        candidate.reproduction.as_ref().and_then(|it| of_command(executor, it, &written_by(executor, candidate)));
    let Some(tests) = declared else { return Ok(None) };
    let (code, job) = (executor.code(&candidate.changes)?, tests.job());
    let patched = executor.test(&code, &job, AuthoredTests::limits(executor))?;
    let base =
        executor.test(&Code::default(), &job, executor.limits_after(&patched, &Code::default(), &tests.suite))?;
    let shows_fix = patched.passes(COMMAND)
        && !base.passes(COMMAND)
        && !fails_only_rewritten_tests(&base, checks)
        && !blames_a_private_name(&base.explain(COMMAND), &code.changes, &[], &executor.checker.settings.issue)
        && tests.with_tripwires(executor, &code)?.is_none_or(|wired| !wired.passes(COMMAND));
    let [base, patched] =
        [base, patched].map(|it| CommandRun { status: it.exit, output: text::clip(&it.output, 2000).into() });
    Ok(Some(ReproductionRun { command: tests.suite.command.clone(), base, patched, shows_fix }))
}

pub fn of_candidate(executor: TestExecutor, candidate: &Candidate) -> Vec<AuthoredTests> {
    let tests = executor.setup.splitter.tests(&candidate.changes);
    let mut batches: Vec<AuthoredTests> = changed_tests(executor, &tests).into_iter().collect();
    let written = written_by(executor, candidate);
    match &candidate.reproduction {
        Some(reproduction) => batches.extend(of_command(executor, reproduction, &written)),
        None => batches.extend(stray_scripts(executor, &written)),
    }
    batches
}

fn changed_tests(executor: TestExecutor, tests: &[Change]) -> Option<AuthoredTests> {
    let suite = {
        let first = tests.iter().find(|change| change.after.is_some())?;
        let main = executor.setup.main.clone();
        &main
            .clone()
            .filter(|main| main.runner().is_none() || main.can_run(&first.path))
            .or_else(|| executor.setup.suite_of(&first.path))
            .or(main)?
    };
    let runnable: Vec<&Change> =
        tests.iter().filter(|test| test.after.is_some() && suite.can_run(&test.path)).collect();
    if runnable.is_empty() && suite.runner().is_some() {
        return None;
    }
    let mut subset = Subset::of_files(runnable.iter().map(|change| change.path.clone()));
    let functions = runnable.iter().map(|change| Some(changed_functions(change)).filter(|names| !names.is_empty()));
    subset.functions = functions.collect::<Option<Vec<_>>>().into_iter().flatten().flatten().collect();
    Some(AuthoredTests { suite: suite.clone(), subset, tests: tests.to_vec(), files: Vec::new(), is_stray: false })
}

/// The Python test functions that are new or different.
pub fn changed_functions(change: &Change) -> BTreeSet<String> {
    let changed = offshoot_syntax::changed_functions(&change.into()).into_iter().map(|function| function.name);
    changed.filter(|name| change.path.ends_with(".py") && name.starts_with("test")).collect()
}

/// A declared reproduction or a tester's tests. With no command, the project's runner is pointed at the files.
pub fn of_command(executor: TestExecutor, given: &Reproduction, authors_changes: &[Change]) -> Option<AuthoredTests> {
    let setup = executor.setup;
    let relative = |file: &ReproductionFile| ReproductionFile {
        path: file
            .path
            .strip_prefix(&format!("{}/", setup.project.root))
            .unwrap_or(&file.path)
            .trim_start_matches("./")
            .into(),
        text: file.text.clone(),
    };
    // Laying a source file over the others would hand them its author's fix.
    let is_source =
        |file: &ReproductionFile| setup.project.has(&file.path) && !setup.splitter.is_test_file(&file.path, &[]);
    let mut files: Vec<ReproductionFile> = given.files.iter().map(relative).filter(|file| !is_source(file)).collect();
    let named = offshoot_syntax::shell_words(&given.command);
    let undeclared = authors_changes.iter().filter(|change| change.before.is_none() && named.contains(&change.path));
    files.extend(undeclared.map(as_file));

    let (suite, subset) = if given.command.trim().is_empty() {
        let suite = setup.main.clone()?;
        let subset = Subset::of_files(files.iter().map(|file| file.path.clone()).filter(|path| suite.can_run(path)));
        (suite, subset)
    } else {
        (Suite::new(&given.command, &setup.project), Subset::default())
    };
    let runs_everything = given.command.trim().is_empty() && subset.files.is_empty() && suite.runner().is_some();
    let tests = setup.splitter.tests(authors_changes);
    (!runs_everything).then_some(AuthoredTests { suite, subset, tests, files, is_stray: false })
}

/// Patches from other tools declare no reproduction, but often leave one at the root.
fn stray_scripts(executor: TestExecutor, written: &[Change]) -> Vec<AuthoredTests> {
    let Some(suite) = &executor.setup.main else { return Vec::new() };
    let is_script = |change: &&Change| {
        let path = change.path.as_str();
        let is_new_at_root = change.before.is_none() && file_name(path) == path && path.ends_with(".py");
        is_new_at_root && (path.starts_with("repro") || path.starts_with("test_")) && !suite.can_run(path)
    };
    let batch = |change: &Change| AuthoredTests {
        suite: Suite::new(
            &format!("{} {}", shell::quote(suite.python()), shell::quote(&change.path)),
            &executor.setup.project,
        ),
        subset: Subset::default(),
        tests: Vec::new(),
        files: vec![as_file(change)],
        is_stray: true,
    };
    written.iter().filter(is_script).take(MAX_SCRIPTS).map(batch).collect()
}

fn as_file(change: &Change) -> ReproductionFile {
    ReproductionFile { path: change.path.clone(), text: text_of(change.after.as_ref()).into_owned() }
}

/// The patch's changes, and the scratch files that were left out of it.
fn written_by(executor: TestExecutor, candidate: &Candidate) -> Vec<Change> {
    // A script that was left out of the patch as scratch can still show the fix. If it is lost, it shows nothing.
    let read_scratch = |checkpoint| executor.checker.workspace.fork(checkpoint).and_then(|mut it| it.changes()).ok();
    let scratch = candidate.left_out_at.as_ref().and_then(read_scratch).unwrap_or_default().scratch;
    [&candidate.changes[..], &scratch].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::split::tests::change;

    #[test]
    fn only_new_and_edited_test_functions_are_picked() {
        let before =
            "class A:\n  def test_same(s):\n    1\n  def test_inner(s):\n    def f(): 1\n@p(1)\ndef test_p(): 1\n";
        let after =
            before.replace("f(): 1", "f(): 2").replace("p(1)", "p(2)") + "\nasync def test_new(): 1\ndef helper(): 1\n";
        let names = changed_functions(&change("test_a.py", before, &after));
        assert_eq!(Vec::from_iter(names), ["test_inner", "test_new", "test_p"]);
    }
}
