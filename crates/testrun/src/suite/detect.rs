//! Works out a project's test command from its files.

use offshoot_syntax::Family;

use crate::project::{MAKEFILES, Project};
use crate::runner::all;
use crate::runners::python;
use crate::suite::Suite;

impl Suite {
    /// The suite of the language that most of the project is written in, among those that have one.
    pub fn detect(project: &Project) -> Option<Suite> {
        let mut sizes: std::collections::BTreeMap<Family, usize> = all().iter().map(|it| (it.family(), 0)).collect();
        project.paths().filter_map(Family::of).for_each(|family| _ = sizes.entry(family).and_modify(|size| *size += 1));
        let mut families: Vec<_> = sizes.into_iter().map(|(family, size)| (size, family)).collect();
        families.sort_unstable();
        let command = families.iter().rev().find_map(|&(_, family)| command_for(family, project));
        let mut suite = Suite::new(&command.or_else(|| make(project))?, project);
        if suite.runner().is_some_and(|runner| runner.name() == "unittest") {
            suite.all_files = python::test_files(project).map(|(path, _)| path.to_owned()).collect();
        }
        Some(suite)
    }
}

fn command_for(family: Family, project: &Project) -> Option<String> {
    let script = (family == Family::JavaScript).then(|| package_script(project)).flatten();
    script.or_else(|| all().into_iter().filter(|runner| runner.family() == family).find_map(|it| it.detect(project)))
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
