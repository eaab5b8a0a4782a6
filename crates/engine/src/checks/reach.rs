//! Runs the suites that apply to a patch, and finds out whether their tests reach what it changes.
//!
//! Tests can pass without running the patch: they read a built or installed copy, are for another language, or never
//! call the code. So the changed functions are made to fail in a fork, and some test must notice.

use std::collections::BTreeMap;

use offshoot_history::text::count;
use offshoot_history::{Checks, SuiteCounts, Tests, text};
use offshoot_sandbox::{Blob, Change};
use offshoot_syntax::paths::{file_name, is_prose};
use offshoot_syntax::{Family, TRIPWIRE, code_key, with_tripwires};
use offshoot_testrun::{COMMAND, Limits, Report, Status, Subset, Suite, is_manifest};

use super::executor::{Code, Job, TestExecutor, if_time};
use super::regressions::{Comparison, Patch, QUICK_SECONDS};
use super::scope::{self, Depth};
use super::{narrowing, probe, servers};
use crate::error::{OUT_OF_TIME, Result};
use offshoot_history::TestPlan;

/// The files that a patch changes in one language of one package.
type Part<'a> = Vec<&'a Change>;

/// Fills in all that the project's own tests say about the changes.
pub fn run_suites(
    executor: TestExecutor,
    changes: &[Change],
    plan: &TestPlan,
    depth: Depth,
    checks: &mut Checks,
) -> Result<()> {
    let (setup, is_detected) = (executor.setup, executor.checker.settings.tests == Tests::Detect);
    let patch = Patch { applied: executor.version(changes.to_vec())?, code: executor.code(changes)? };
    let unregistered = Patch { applied: patch.applied.clone(), code: without_manifests(executor, &patch.code)? };
    let mut unreached = parts(executor, &patch.code);
    let part_count = unreached.len();
    let mut others: Vec<Suite> = Vec::new();
    for suite in changes.iter().filter(|it| !is_prose(&it.path)).filter_map(|change| setup.suite_of(&change.path)) {
        // The user's own command stands for its package and language, even where it leaves tests out.
        let is_main = |main: &Suite| {
            main.command == suite.command
                || !is_detected
                    && main.directory() == suite.directory()
                    && main.family().is_none_or(|it| Some(it) == suite.family())
        };
        if !setup.main.iter().any(is_main) && others.iter().all(|other| other.command != suite.command) {
            others.push(suite);
        }
    }
    let (mut obstacles, mut rewritten, mut unconfirmed) = (Vec::new(), Vec::new(), Vec::new());
    let mut without_server = Vec::new();
    for (place, suite) in setup.main.iter().chain(&others).enumerate() {
        // Cargo, Maven, Gradle and CMake run their members' tests from the top, and the user's command may too.
        let may_be_covered = !is_detected || suite.family().is_some_and(|it| it.is_compiled() && it != Family::Go);
        if place > 0 && setup.main.is_some() && may_be_covered && (unreached.is_empty() || !checks.passed()) {
            continue;
        }
        let compared = if_time(Comparison::new(executor, suite, &patch, plan, depth))?;
        checks.out_of_time |= compared.is_none();
        let Some(mut comparison) = compared.flatten() else {
            obstacles
                .push(format!("`{}` runs out of time. Raise --test-timeout, or give a quicker --test", suite.command));
            let (command, not_run_because) = (suite.command.clone(), Some(OUT_OF_TIME.into()));
            checks.suites.push(SuiteCounts { command, not_run_because, ..SuiteCounts::default() });
            continue;
        };
        if comparison.only_own_tests_run() && unregistered.code.identity != patch.code.identity {
            let second = comparison.if_time(Comparison::new(executor, suite, &unregistered, plan, depth))?;
            comparison = second.flatten().filter(|second| !second.only_own_tests_run()).unwrap_or(comparison);
        }
        comparison.add_to(checks, plan)?;
        if depth == Depth::Final {
            let broken = checks.regressions.iter().filter_map(|name| comparison.base.tests.get_key_value(name));
            executor.checker.suspects.lock().extend(broken.map(|(name, test)| (name.clone(), test.clone())));
        }
        rewritten.extend(changes.iter().filter(|change| rewrites_doctests(change, &comparison.base)));
        if let Some(obstacle) = obstacle(executor, &comparison) {
            obstacles.push(obstacle);
        } else if checks.passed() {
            without_server.extend(tests_without_server(&comparison).map(String::from));
            let has_noticed = !(checks.fixed.is_empty() && checks.contested.is_empty() && checks.waived.is_empty());
            for part in std::mem::take(&mut unreached) {
                let reached = match has_noticed && part_count == 1 {
                    true => Some(true),
                    false => comparison.if_time(is_reached(comparison.executor, &comparison, &part))?,
                };
                obstacles.extend(reached.is_none().then(|| OUT_OF_TIME.to_owned()));
                if reached != Some(true) {
                    unreached.push(part);
                } else if depth == Depth::Final {
                    let [missed, not_tried] = files_not_reached(&comparison, &part)?;
                    unreached.extend(Some(missed).filter(|files| !files.is_empty()));
                    unconfirmed.extend(Some(not_tried).filter(|files| !files.is_empty()));
                }
            }
            if depth == Depth::Final {
                comparison.repeat(checks, plan)?;
            }
        }
        checks.out_of_time |= comparison.is_out_of_time();
    }
    obstacles.dedup();
    checks.ran = !checks.regressions.is_empty() || part_count > 0 && unreached.is_empty();
    let commands: Vec<_> = checks.suites.iter().map(|suite| format!("`{}`", suite.command)).collect();
    let why = match &commands[..] {
        _ if !obstacles.is_empty() => obstacles.join("; "),
        [] => "no tests were found. Name a command with --test".into(),
        _ if checks.suites.iter().any(|suite| suite.not_run_because.is_some()) => format!(
            "only a part of {} ran, and no test in it fails when the changed code is made to fail",
            commands.join(" and ")
        ),
        _ => format!(
            "no test of {} fails when the changed code is made to fail. None runs that code, or they use a built or \
             installed copy (see --build)",
            commands.join(" or ")
        ),
    };
    let describe = |part: &Part, why: &str| {
        let more = (part.len() > 1).then(|| format!(" and {}", count(part.len() - 1, "other file")));
        format!("{}{}: {why}", part[0].path, more.unwrap_or_default())
    };
    if checks.passed() {
        checks.untested.extend(unreached.iter().map(|part| describe(part, &why)));
        let why = "tests reach the patch, but there was no time to show that for each of its files";
        checks.untested.extend(unconfirmed.iter().map(|part| describe(part, why)));
    }
    let mut unjudged = Vec::new();
    for path in rewritten_expectations(executor, &patch.code) {
        unjudged.push(format!("{path}: the patch rewrites this, which only tests use, so those judge nothing"));
    }
    for change in rewritten {
        unjudged.push(format!("{}: the patch rewrites doctests, so those judge nothing", change.path));
    }
    if !without_server.is_empty() {
        let tests = text::some_of(&without_server, 2);
        unjudged.push(format!("{tests}: a test that cannot reach its server judges nothing. Start one with --service"));
    }
    checks.ran &= unjudged.is_empty() || !checks.regressions.is_empty();
    checks.untested.extend(unjudged);
    Ok(())
}

/// However few these are, the patch may break them.
fn tests_without_server<'a>(Comparison { base, patched, .. }: &'a Comparison) -> impl Iterator<Item = &'a str> {
    servers::tests_without_one(base).map(|(name, _)| name).filter(|name| patched.outcome(name) == base.outcome(name))
}

/// The files that may hold what tests expect, whatever they are called, in a patch that changes other code too.
///
/// They are not put back like tests, since they may just as well be the product.
fn rewritten_expectations<'a>(executor: TestExecutor, code: &'a Code) -> Vec<&'a str> {
    let is_code = |change: &Change| Family::of(&change.path).is_some_and(Family::is_code);
    let may_be_one = |change: &&Change| {
        let has_other_code = code.changes.iter().any(|other| other.path != change.path && is_code(other));
        let after = change.after.as_ref().map_or(&[][..], |blob| &blob.bytes);
        has_other_code && change.before.is_some() && executor.setup.project.may_change_expectations(&change.path, after)
    };
    code.changes.iter().filter(may_be_one).map(|change| change.path.as_str()).collect()
}

/// Whether the change alters or removes an example in a Python module whose doctests the suite runs.
fn rewrites_doctests(change: &Change, base: &Report) -> bool {
    let examples = |blob: &Option<Blob>| {
        let (mut examples, mut is_open) = (Vec::<String>::new(), false);
        for line in String::from_utf8_lossy(blob.as_ref().map_or(&[], |blob| &blob.bytes)).lines().map(str::trim) {
            is_open = line.starts_with(">>>") || is_open && !matches!(line, "" | "\"\"\"" | "'''");
            match examples.last_mut() {
                _ if line.starts_with(">>>") => examples.push(line.to_owned()),
                Some(example) if is_open => *example += line,
                _ => {}
            }
        }
        examples
    };
    let has_tests = base.tests.values().any(|test| test.file.as_ref() == Some(&change.path));
    has_tests && change.path.ends_with(".py") && {
        let kept = examples(&change.after);
        examples(&change.before).iter().any(|example| !kept.contains(example))
    }
}

/// A build file that lists the patch's new tests does not build with the base's tests, so it may have to go back too.
fn without_manifests(executor: TestExecutor, code: &Code) -> Result<Code> {
    let is_manifest = |change: &Change| change.before.is_some() && is_manifest(file_name(&change.path));
    executor.version(code.changes.iter().filter(|change| !is_manifest(change)).cloned().collect())
}

/// Why a suite can judge no patch.
fn obstacle(executor: TestExecutor, comparison: &Comparison) -> Option<String> {
    let Comparison { base, patched, job: Job { suite, .. }, .. } = comparison;
    let passes_some = |report: &Report| {
        report.named(Status::Passed).next().is_some() || report.tests.is_empty() && report.passes(COMMAND)
    };
    if comparison.stopped_after.is_some() {
        Some(OUT_OF_TIME.into())
    } else if patched.is_mostly_red() && base.is_mostly_red() {
        probe::mostly_red(suite, base)
    } else if passes_some(base) || passes_some(patched) {
        None
    } else {
        let cause = suite.why_it_cannot_run(base, &executor.setup.project, &executor.checker.settings.issue);
        let cause = cause.map(|cause| format!(": {}", text::headline(&cause, 300))).unwrap_or_default();
        Some(format!("`{}` fails on the base with no passing test{cause}", suite.command))
    }
}

/// What tests have to reach: edits to existing code or, in a patch with none, its new code or else its data.
fn parts<'a>(executor: TestExecutor<'a>, code: &'a Code) -> Vec<Part<'a>> {
    let changed = code.changes.iter().filter(|it| !is_prose(&it.path) && code_key(std::slice::from_ref(it)).is_some());
    let mut parts: BTreeMap<_, Part> = BTreeMap::new();
    for change in changed {
        let family = Family::of(&change.path).filter(|family| family.is_code());
        // Cython is Python's, but is seen only after a build.
        let is_cython = change.path.ends_with(".pyx");
        parts.entry((executor.setup.package_of(&change.path), family, is_cython)).or_default().push(change);
    }
    let rank = |family: Option<Family>, part: &Part| {
        (family.is_some(), part.iter().any(|change| change.before.is_some() && change.after.is_some()))
    };
    let highest = parts.iter().map(|((_, family, _), part)| rank(*family, part)).max();
    parts
        .into_iter()
        .filter(|((_, family, _), part)| Some(rank(*family, part)) == highest)
        .map(|(_, part)| part)
        .collect()
}

/// `code` with tripwires in the files that are `wanted`, unless none of them can take one.
pub fn with_tripwires_in(code: &Code, wanted: impl Fn(&Change) -> bool) -> Option<Code> {
    let wire = |change: &Change| {
        let wired = wanted(change).then(|| with_tripwires(&change.into())).flatten().zip(change.after.as_ref());
        let after = wired.map(|(bytes, blob)| Blob { bytes, mode: blob.mode }).or_else(|| change.after.clone());
        Change { after, ..change.clone() }
    };
    Some(code.changes.iter().map(wire).collect()).filter(|wired| *wired != code.changes).map(Code::exactly)
}

/// The same in all that a fix consists of.
pub fn fix_with_tripwires(executor: TestExecutor, code: &Code) -> Option<Code> {
    let parts = parts(executor, code).concat();
    with_tripwires_in(code, |change| parts.contains(&change))
}

/// Of a part that tests reach, the edited files that they do not reach, and those that there was no time to try.
///
/// Tests may read one file of a package as it is, and a built copy of another.
fn files_not_reached<'a>(comparison: &Comparison, part: &Part<'a>) -> Result<[Part<'a>; 2]> {
    let can_be_tried = |change: &&Change| change.before.is_some() && with_tripwires(&(*change).into()).is_some();
    // These runners compile every file themselves.
    let is_built_whole = comparison.job.suite.family().is_some_and(|it| it.is_compiled() && it != Family::C);
    let files: Part = part.iter().copied().filter(|it| part.len() > 1 && !is_built_whole && can_be_tried(it)).collect();
    let spare = comparison.in_spare_time(2.0 * QUICK_SECONDS);
    let reached = spare.checker.workers.map(&files, |file| if_time(is_reached(spare, comparison, &[*file])))?;
    let those = |wanted| files.iter().zip(&reached).filter(|(_, it)| **it == wanted).map(|(file, _)| *file).collect();
    Ok([Some(false), None].map(those))
}

fn is_reached(executor: TestExecutor, comparison: &Comparison, part: &[&Change]) -> Result<bool> {
    let code = &comparison.patch.code;
    let Some(wired) = with_tripwires_in(code, |change| part.contains(&change)) else { return Ok(false) };
    // Patches that make the same change share this run too.
    let paths: Vec<_> = part.iter().map(|change| change.path.as_str()).collect();
    let wired = Code { identity: format!("tripwires in {} of {}", paths.join(" "), code.identity), ..wired };
    let Comparison { job, patched, .. } = comparison;
    let mut subsets = vec![job.subset.clone()];
    if patched.seconds > QUICK_SECONDS && scope::can_narrow(executor, job.suite) {
        let mut files = narrowing::near(executor, job.suite, code, narrowing::nearest_size(executor), "")?;
        files.retain(|file| job.subset.files.is_empty() || job.subset.files.contains(file));
        let nearest = comparison.job_in(files).subset;
        subsets.splice(0..0, Some(nearest).filter(|it| !it.files.is_empty() && *it != job.subset));
    }
    for subset in subsets {
        let subset = Subset { known_failures: patched.named(Status::Failed).map(String::from).collect(), ..subset };
        let report = comparison.run_with(
            executor,
            &wired,
            &Job::new(job.suite, subset),
            Limits { until_failure: true, ..comparison.limits },
        )?;
        let says_so = |text: &str| text.contains(TRIPWIRE);
        let is_newly_failing = |name: &str| patched.outcome(name) != Some(Status::Failed);
        let mut failures = report.named(Status::Failed).filter(|name| is_newly_failing(name));
        // With no single test to blame, the failure might be a compiler's or a linter's.
        let needs_no_word = patched.tests.is_empty() || Family::of(&part[0].path).is_none_or(|it| !it.is_code());
        let is_compiled = Family::of(&part[0].path).is_some_and(Family::is_compiled);
        let status_tells = patched.passes(COMMAND)
            && !report.passes(COMMAND)
            && (says_so(&report.explain("")) || needs_no_word && !is_compiled);
        let stopped_early = report.tests.is_empty() && !patched.tests.is_empty() && says_so(&report.output);
        if status_tells || stopped_early || failures.any(|name| patched.passes(name) || says_so(&report.explain(name)))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
