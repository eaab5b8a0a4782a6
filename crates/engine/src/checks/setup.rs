//! What is known about the project's tests before any is run: its suites, its builds, and which files are tests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use offshoot_history::Tests;
use offshoot_sandbox::{Change, Checkpoint};
use offshoot_syntax::Family;
use offshoot_testrun::{Build, Project, Suite};
use parking_lot::Mutex;

use super::Checker;
use super::split::Splitter;

type PackageAndLanguage = (String, Option<Family>);

pub struct Setup {
    pub project: Arc<Project>,
    /// The user's test command, or that of the package which the user ran from. It runs on every patch.
    pub main: Option<Suite>,
    /// The same as a person would type it, after its build.
    pub main_with_build: Option<String>,
    pub splitter: Splitter,
    /// The base with the main suite's tests compiled, for runners that compile.
    pub compiled: Mutex<Option<Checkpoint>>,
    packages: BTreeSet<String>,
    /// The main suite's package.
    home: String,
    suites: Mutex<BTreeMap<PackageAndLanguage, Option<Suite>>>,
    builds: Mutex<BTreeMap<String, Vec<Build>>>,
}

impl Setup {
    pub fn new(Checker { settings, workspace, .. }: &Checker) -> Self {
        let project = Arc::new(Project::open(workspace.root(), workspace.base_dir(), settings.sandbox.image.is_none()));
        let mut setup = Setup {
            packages: project.packages().into_iter().chain([""]).map(String::from).collect(),
            splitter: Splitter::new([], Arc::clone(&project)),
            home: settings.directory.clone(),
            project,
            main: None,
            main_with_build: None,
            compiled: Mutex::default(),
            suites: Mutex::default(),
            builds: Mutex::default(),
        };
        setup.main = match &settings.tests {
            Tests::Detect => setup.nearest_suite(&format!("{}/", settings.directory), None).or_else(|| {
                let mut suites = setup.package_suites();
                suites.pop().filter(|_| suites.is_empty())
            }),
            Tests::Command(command) => Some(Suite::new(command, &setup.project)),
            Tests::Off => None,
        };
        setup.main_with_build = setup.main.as_ref().map(|main| {
            let builds = settings.build.clone().map_or_else(|| setup.builds_for(Some(main), &[]), |build| vec![build]);
            builds.iter().map(|build| format!("({build}) && ")).collect::<String>() + &main.command
        });
        let commands = setup.main.iter().map(|main| &main.command).chain(&settings.accept).chain(&settings.check);
        setup.splitter = Splitter::new(commands.map(String::as_str), Arc::clone(&setup.project));
        setup
    }

    /// The packages that hold a file, the nearest first.
    fn packages_above<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a str> {
        let holds =
            move |top: &&str| top.is_empty() || path.strip_prefix(top).is_some_and(|rest| rest.starts_with('/'));
        self.packages.iter().rev().map(String::as_str).filter(holds)
    }

    /// The directory of the package that a file belongs to.
    pub fn package_of<'a>(&'a self, path: &'a str) -> &'a str {
        self.packages_above(path).next().unwrap_or_default()
    }

    pub fn package_suites(&self) -> Vec<Suite> {
        self.packages.iter().filter_map(|top| self.suite_in(top, None)).collect()
    }

    /// The suite that is detected nearest above a file, in its language if there is one.
    pub fn suite_of(&self, path: &str) -> Option<Suite> {
        let family = Family::of(path).filter(|family| family.is_code());
        let in_own_package =
            || self.suite_in(self.package_of(path), family).or_else(|| self.suite_in(self.package_of(path), None));
        in_own_package().or_else(|| self.nearest_suite(path, family)).or_else(|| self.nearest_suite(path, None))
    }

    fn nearest_suite(&self, path: &str, family: Option<Family>) -> Option<Suite> {
        self.packages_above(path).find_map(|top| self.suite_in(top, family))
    }

    fn suite_in(&self, top: &str, family: Option<Family>) -> Option<Suite> {
        let detect = || Suite::detect(&self.project, top, family);
        self.suites.lock().entry((top.to_owned(), family)).or_insert_with(detect).clone()
    }

    /// The detected builds that a run of `suite` on these changes needs: of the changed packages, and then of its own.
    pub fn builds_for(&self, suite: Option<&Suite>, changes: &[Change]) -> Vec<String> {
        let is_compiled = |path: &str| {
            Family::of(path).is_some_and(Family::is_compiled) || path.ends_with(".pyx") || path.ends_with(".pxd")
        };
        let own = suite.map(Suite::directory).filter(|top| !top.is_empty()).unwrap_or(&self.home);
        let changed =
            changes.iter().flat_map(|it| self.packages_above(&it.path).map(|top| (top, is_compiled(&it.path))));
        let (mut known, mut needed) = (self.builds.lock(), Vec::new());
        for (top, is_compiled) in changed.chain([(own, false)]) {
            let builds = known.entry(top.to_owned()).or_insert_with(|| self.project.builds(top));
            for build in builds.iter().filter(|build| is_compiled || !build.is_for_extensions) {
                if !needed.contains(&build.command)
                    && !suite.is_some_and(|suite| suite.command.contains(&build.command))
                {
                    needed.push(build.command.clone());
                }
            }
        }
        needed
    }
}
