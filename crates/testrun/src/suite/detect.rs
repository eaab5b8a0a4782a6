//! Works out a project's test command from its files.

use offshoot_syntax::Family;
use offshoot_syntax::paths::join;
use std::collections::BTreeMap;

use crate::project::{MAKEFILES, Project};
use crate::runner::all;
use crate::runners::python;
use crate::suite::Suite;

impl Suite {
    /// The suite of the package in `top`, for `family` or else for the language that most of it is written in.
    pub fn detect(project: &Project, top: &str, family: Option<Family>) -> Option<Suite> {
        let package = project.within(top);
        let mut sizes: BTreeMap<Family, usize> = all().iter().map(|runner| (runner.profile().family, 0)).collect();
        package.paths().filter_map(Family::of).for_each(|family| *sizes.entry(family).or_default() += 1);
        let mut families: Vec<_> =
            sizes.into_iter().filter(|(it, _)| family.is_none_or(|family| *it == family)).collect();
        families.sort_by_key(|(_, size)| *size);
        let command = families.iter().rev().find_map(|&(family, _)| command_for(family, &package));
        let command = command.or_else(|| make(&package).filter(|_| family.is_none()))?;
        let mut suite = Suite::new(&Project::in_directory(top, &command), project);
        if suite.runner().is_some_and(|runner| runner.profile().name == "unittest") {
            suite.all_files = python::test_files(&package).map(|(path, _)| join(top, path)).collect();
        }
        Some(suite)
    }
}

fn command_for(family: Family, project: &Project) -> Option<String> {
    let by_runner = || all().into_iter().filter(|it| it.profile().family == family).find_map(|it| it.detect(project));
    let has_under =
        |top: &str, ending: &str| project.paths().any(|path| path.starts_with(top) && path.ends_with(ending));
    match family {
        Family::JavaScript => package_script(project).or_else(by_runner),
        Family::Perl => has_under("t/", ".t").then(|| "prove -lr".into()),
        _ => by_runner(),
    }
}

fn package_script(project: &Project) -> Option<String> {
    let package = project.package_json("")?;
    package["scripts"]["test"]
        .as_str()
        .filter(|script| !script.contains("no test specified"))
        .map(|_| "npm test".into())
}

fn make(project: &Project) -> Option<String> {
    let makefile = project.text(MAKEFILES.into_iter().find(|name| project.has(name))?);
    let rules = makefile.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let rules = rules.filter(|(targets, rest)| !targets.contains('=') && !rest.starts_with('='));
    let targets: Vec<_> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
    let has_target = |target: &&str| targets.contains(target);
    ["test", "check"].into_iter().find(has_target).map(|target| format!("make {target}"))
}
