//! Finds the tests that a candidate brings with it.

use offshoot_syntax::paths::file_name;
use offshoot_syntax::shell;
use std::collections::BTreeSet;

use offshoot_history::{Reproduction, ReproductionFile};
use offshoot_sandbox::Change;

use super::executor::TestExecutor;
use crate::candidate::Candidate;
use offshoot_syntax::words::text_of;
use offshoot_testrun::{Subset, Suite};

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

pub fn of_candidate(executor: TestExecutor, candidate: &Candidate) -> Vec<AuthoredTests> {
    let tests = executor.setup.splitter.tests(&candidate.changes);
    let mut batches: Vec<AuthoredTests> = changed_tests(executor, &tests).into_iter().collect();
    // A script that was left out of the patch as scratch can still show the fix. If it is lost, it shows nothing.
    let read_scratch = |checkpoint| executor.checker.workspace.fork(checkpoint).and_then(|mut it| it.changes()).ok();
    let scratch = candidate.left_out_at.as_ref().and_then(read_scratch).unwrap_or_default().scratch;
    let written = [&candidate.changes[..], &scratch].concat();
    match &candidate.reproduction {
        Some(reproduction) => batches.extend(of_command(executor, reproduction, &written)),
        None => batches.extend(stray_scripts(executor, &written)),
    }
    batches
}

fn changed_tests(executor: TestExecutor, tests: &[Change]) -> Option<AuthoredTests> {
    let suite = executor.setup.suite.as_ref().filter(|_| tests.iter().any(|change| change.after.is_some()))?;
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
fn changed_functions(change: &Change) -> BTreeSet<String> {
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
    let is_source = |file: &ReproductionFile| setup.project.has(&file.path) && !setup.splitter.is_test(&file.path);
    let mut files: Vec<ReproductionFile> = given.files.iter().map(relative).filter(|file| !is_source(file)).collect();
    let named = offshoot_syntax::shell_words(&given.command);
    let undeclared = authors_changes.iter().filter(|change| change.before.is_none() && named.contains(&change.path));
    files.extend(undeclared.map(as_file));

    let (suite, subset) = if given.command.trim().is_empty() {
        let suite = setup.suite.clone()?;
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
    let Some(suite) = &executor.setup.suite else { return Vec::new() };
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
