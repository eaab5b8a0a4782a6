//! Runs everyone's tests on everyone's code.

use std::collections::BTreeSet;

use offshoot_history::{Author, Checks, Matrix, Reproduction, Row, TestOutcome, text};

use crate::candidate::Candidate;
use crate::error::Result;

use offshoot_syntax::words::text_of;

use super::executor::{Code, TestExecutor, if_time};
use super::names::{is_rewriting, own_name};
use super::own_tests::{self, AuthoredTests};
use super::private_names::blames_a_private_name;
use offshoot_testrun::{COMMAND, Report, Status};

/// Each author's tests run on every patch, so without a bound the work would grow with the square of their number.
const MOST_AUTHORS: usize = 16;
const FAILURE_BYTES: usize = 800;

pub fn cross_run(executor: TestExecutor, candidates: &[&Candidate], extra: &[Reproduction]) -> Result<Matrix> {
    let checks = executor.checker.workers.map(candidates, |candidate| executor.checker.check(candidate))?;
    let codes: Vec<Code> =
        candidates.iter().map(|candidate| executor.code(&candidate.changes)).collect::<Result<_>>()?;
    let batches = candidates.iter().map(|candidate| own_tests::of_candidate(executor, candidate));
    let authors = batches.enumerate().filter(|(_, batches)| !batches.is_empty()).take(MOST_AUTHORS);
    let own = authors
        .flat_map(|(position, batches)| batches.into_iter().map(move |batch| (Author::Candidate(position), batch)));
    let testers = extra.iter().filter_map(|tests| Some((Author::Tester, own_tests::of_command(executor, tests, &[])?)));
    let mut rows = red_tests_fixed(&checks);
    for (author, batch) in own.chain(testers) {
        // Tests that there was no time to run on every patch would favour some, and so are left out.
        let runner = CrossRunner { executor, codes: &codes, checks: &checks, author, batch: &batch };
        rows.extend(if_time(runner.rows())?.unwrap_or_default());
    }
    Ok(Matrix { rows })
}

/// Costs nothing: these come from the runs that looked for regressions.
fn red_tests_fixed(checks: &[Checks]) -> Vec<Row> {
    let row = |name: &String| {
        let outcome = |checks: &Checks| match checks.fixed.contains(name) {
            true => TestOutcome::Pass,
            false if checks.suites.iter().any(|it| it.not_run_because.is_none()) => TestOutcome::Fail,
            false => TestOutcome::NoEvidence,
        };
        let outcomes = checks.iter().map(outcome).collect();
        Row {
            name: name.clone(),
            author: Author::Base,
            base: TestOutcome::Fail,
            outcomes,
            failures: Vec::new(),
            cannot_verify: false,
        }
    };
    checks.iter().flat_map(|checks| &checks.fixed).collect::<BTreeSet<_>>().into_iter().map(row).collect()
}

struct CrossRunner<'a> {
    executor: TestExecutor<'a>,
    codes: &'a [Code],
    checks: &'a [Checks],
    author: Author,
    batch: &'a AuthoredTests,
}

impl CrossRunner<'_> {
    fn authors_code(&self) -> Option<&Code> {
        if let Author::Candidate(position) = self.author { self.codes.get(position) } else { None }
    }

    /// The author and the base go first, since they often show that the others need not be run.
    fn rows(&self) -> Result<Vec<Row>> {
        let (executor, batch, unchanged) = (self.executor, self.batch, Code::default());
        let job = batch.job();
        let first = executor.test(self.authors_code().unwrap_or(&unchanged), &job, AuthoredTests::limits(executor))?;
        if self.authors_code().is_some() && !first.passes(COMMAND) && (batch.is_stray || first.tests.is_empty()) {
            return Ok(Vec::new());
        }
        let run = |code: &Code| executor.test(code, &job, executor.limits_after(&first, code, &batch.suite));
        let base = run(&unchanged)?;
        if self.authors_code().is_some() && self.informative_tests(&base, std::slice::from_ref(&first)).is_empty() {
            return Ok(Vec::new());
        }
        let reports = executor.checker.workers.map(self.codes, run)?;
        let is_rewritten = |name: &str| {
            let rewrites =
                |it: &Checks| it.regressions.iter().any(|other| other == name) || is_rewriting(name, &first, it);
            let by_status = |it: &Checks| own_tests::fails_only_rewritten_tests(&base, it);
            self.checks.iter().any(|it| if name == COMMAND { by_status(it) } else { rewrites(it) })
        };
        // Tests in the project's own suite run the code as a rule. A command of the author's may do anything.
        let is_in_suite = batch.files.is_empty() && !batch.subset.files.is_empty();
        let wired = self.authors_code().filter(|_| !is_in_suite).map(|code| batch.with_tripwires(executor, code));
        let wired = wired.transpose()?.flatten();
        let row = |name: &str| Row {
            name: if name == COMMAND { batch.suite.command.clone() } else { name.to_owned() },
            author: self.author,
            failures: reports.iter().map(|report| failure(report, name)).collect(),
            cannot_verify: is_rewritten(name) || wired.as_ref().is_some_and(|wired| wired.passes(name)),
            base: self.outcome(name, &base, &unchanged),
            outcomes: reports.iter().zip(self.codes).map(|(report, code)| self.outcome(name, report, code)).collect(),
        };
        Ok(self.informative_tests(&base, &reports).into_iter().map(row).collect())
    }

    /// Tests that some patch passes, and that are new or fail on the base; the rest were run for regressions.
    fn informative_tests<'r>(&self, base: &Report, reports: &'r [Report]) -> BTreeSet<&'r str> {
        let batch = self.batch;
        let before: Vec<_> = batch.tests.iter().map(|change| text_of(change.before.as_ref())).collect();
        let after = batch.tests.iter().map(|change| text_of(change.after.as_ref()));
        let after: Vec<_> = after.chain(batch.files.iter().map(|file| file.text.as_str().into())).collect();
        let is_new = |name: &str| {
            let holds = |text: &std::borrow::Cow<str>| text.contains(own_name(name));
            !batch.is_stray && after.iter().any(holds) && !before.iter().any(holds)
        };
        let passed = reports.iter().flat_map(|report| report.named(Status::Passed));
        let mut names: BTreeSet<&str> = passed.filter(|name| !base.passes(name) || is_new(name)).collect();
        let is_one_check = !batch.files.is_empty() && !batch.is_stray && base.tests.is_empty();
        let status_tells = is_one_check || !base.passes(COMMAND);
        if names.is_empty() && status_tells && reports.iter().any(|report| report.passes(COMMAND)) {
            names.insert(COMMAND);
        }
        names
    }

    fn outcome(&self, name: &str, report: &Report, subject: &Code) -> TestOutcome {
        let is_excused = |author: &Code| {
            let issue = &self.executor.checker.settings.issue;
            blames_a_private_name(&report.explain(name), &author.changes, &subject.changes, issue)
        };
        match report.outcome(name) {
            Some(Status::Passed) => TestOutcome::Pass,
            Some(Status::Skipped) if name != COMMAND => TestOutcome::NoEvidence,
            _ if self.authors_code().is_some_and(is_excused) => TestOutcome::NoEvidence,
            _ => TestOutcome::Fail,
        }
    }
}

fn failure(report: &Report, name: &str) -> String {
    if report.passes(name) {
        String::new()
    } else {
        text::clip(report.explain(name).trim(), FAILURE_BYTES).into_owned()
    }
}
