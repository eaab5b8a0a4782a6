//! Takes the way in which the base's tests fail, and gives the settings that the project seems to lack.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use offshoot_history::Tests;
use offshoot_syntax::words::pattern;
use offshoot_testrun::{Project, Status, Suite};
use regex::Regex;

use super::executor::TestExecutor;
use super::scope;
use super::servers::{self, NO_SERVER};
use crate::error::Result;

/// Keys of the configuration, each with a command if one can be guessed.
pub type Suggestions = BTreeMap<&'static str, Option<String>>;

static MISSING_FILE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"No such file|ENOENT|No module named|Cannot find (?:module|package)|: not found"));

pub fn all(executor: TestExecutor) -> Result<Suggestions> {
    let (settings, setup) = (&executor.checker.settings, executor.setup);
    let mut suggestions = Suggestions::new();
    if settings.tests == Tests::Off {
        return Ok(suggestions);
    }
    let suites = setup.main.clone().map_or_else(|| setup.package_suites(), |main| vec![main]);
    if suites.is_empty() {
        suggestions.insert("test", setup.project.guess_test(&settings.directory));
    }
    for suite in &suites {
        suggestions.extend(for_suite(executor, suite)?);
    }
    let given = [("build", &settings.build), ("service", &settings.service), ("setup", &settings.sandbox.setup)];
    suggestions.retain(|key, _| !given.iter().any(|(name, command)| name == key && command.is_some()));
    Ok(suggestions)
}

fn for_suite(executor: TestExecutor, suite: &Suite) -> Result<Suggestions> {
    let (project, run_from) = (&executor.setup.project, executor.checker.settings.directory.as_str());
    let base = scope::first_try(executor, suite)?;
    let mut suggestions = Suggestions::new();
    let mut of_servers: String =
        servers::tests_without_one(&base).map(|(name, said)| format!("{name} {said}\n")).collect();
    let failures = base.named(Status::Failed).map(|name| base.explain(name));
    let said = failures.chain([base.explain("")]).collect::<Vec<_>>().join("\n");
    if base.exit != Some(0) && NO_SERVER.is_match(&said) {
        of_servers += &said;
    }
    if !of_servers.is_empty() {
        suggestions.insert("service", servers::command_for(&of_servers).map(String::from));
    }
    if base.exit == Some(0) {
        return Ok(suggestions);
    }
    // `setup` starts at the root, and the user's other commands in the package that they run from.
    let (top, way_there) = if run_from.is_empty() { (suite.directory(), suite.directory()) } else { (run_from, "") };
    let cannot_run = suite.why_it_cannot_run(&base, project, "").is_some();
    let build = project.guess_build(top).filter(|_| MISSING_FILE.is_match(&said));
    let install = project.guess_install(top).map(|install| Project::in_directory(top, &install));
    if cannot_run && (install.is_some() || build.is_none()) {
        suggestions.insert("setup", install);
    }
    suggestions.extend(build.map(|build| ("build", Some(Project::in_directory(way_there, &build)))));
    Ok(suggestions)
}
