//! Works out a project's test command from its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::shell::{join, quote};
use super::{Runner, Suite, directory, file_name};

/// In the order in which `make` looks for them.
pub const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// The base's files that git does not ignore.
#[derive(Debug)]
pub struct Project {
    /// The repository's path as commands see it.
    pub root: String,
    base: PathBuf,
    /// The size of each file, by path.
    pub files: BTreeMap<String, u64>,
}

impl Project {
    pub fn open(root: &Path, base: &Path) -> Self {
        let is_the_projects = |entry: &ignore::DirEntry| {
            !entry.file_type().is_some_and(|kind| kind.is_dir())
                || entry.file_name() != "node_modules" && !entry.path().join("pyvenv.cfg").exists()
        };
        let mut walk = ignore::WalkBuilder::new(base);
        walk.parents(false).require_git(false).git_global(false).ignore(false).filter_entry(is_the_projects);
        let sized = |entry: ignore::DirEntry| {
            let size = entry.metadata().ok().filter(|metadata| metadata.is_file())?.len();
            Some((entry.path().strip_prefix(base).ok()?.to_str()?.to_owned(), size))
        };
        let files = Mutex::new(BTreeMap::new());
        walk.build_parallel().run(|| {
            Box::new(|entry| {
                let file = entry.ok().and_then(sized);
                files.lock().extend(file);
                ignore::WalkState::Continue
            })
        });
        Self { root: root.to_string_lossy().into_owned(), base: base.to_owned(), files: files.into_inner() }
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    /// A listed file's text; empty for anything else. The listing holds no links, so this never leaves the base.
    pub fn text(&self, path: &str) -> String {
        let bytes = self.has(path).then(|| std::fs::read(self.base.join(path)).ok()).flatten().unwrap_or_default();
        offshoot_history::text::decode(&bytes).into_owned()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub(super) fn package_json(&self, directory: &str) -> Option<serde_json::Value> {
        serde_json::from_str(&self.text(&join(directory, "package.json"))).ok()
    }

    /// Looks in the checkout too, since a large ignored directory is not copied into the base.
    fn has_ignored(&self, path: &str) -> bool {
        [self.base.as_path(), Path::new(&self.root)].iter().any(|top| top.join(path).symlink_metadata().is_ok())
    }

    fn count(&self, runner: Runner) -> usize {
        self.paths().filter(|path| runner.reads(path)).count()
    }
}

/// The suite of the language that most of the project is written in, among those that have one.
/// `on_host` is false inside an image, where the checkout's virtual environment is of no use.
pub fn detect(project: &Project, on_host: bool) -> Option<Suite> {
    let simple = |manifest: &str, command: &str| project.has(manifest).then(|| command.to_owned());
    let gradle = if project.has("gradlew") { "./gradlew test" } else { "gradle test" };
    let gradle_files = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
    let commands = [
        (Runner::Gradle, gradle_files.iter().find_map(|file| simple(file, gradle))),
        (Runner::Maven, simple("pom.xml", if project.has("mvnw") { "./mvnw test" } else { "mvn test" })),
        (Runner::Jest, javascript(project)),
        (Runner::Go, simple("go.mod", "go test ./...")),
        (Runner::Cargo, simple("Cargo.toml", "cargo test --workspace")),
        (Runner::Pytest, python(project, on_host)),
    ];
    let found = commands.into_iter().filter_map(|(language, command)| Some((project.count(language), command?)));
    let command = found.max_by_key(|(files, _)| *files).map(|(_, command)| command).or_else(|| make(project))?;
    let mut suite = Suite::new(&command, project);
    if suite.runner() == Some(Runner::Unittest) {
        suite.all_files = python_tests(project).map(|(path, _)| path.to_owned()).collect();
    }
    Some(suite)
}

fn make(project: &Project) -> Option<String> {
    let makefile = project.text(MAKEFILES.into_iter().find(|name| project.has(name))?);
    let rules = makefile.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let rules = rules.filter(|(targets, rest)| !targets.contains('=') && !rest.starts_with('='));
    let targets: Vec<_> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
    let has_target = |target: &&str| targets.contains(target);
    ["test", "check"].into_iter().find(has_target).map(|target| format!("make {target}"))
}

fn javascript(project: &Project) -> Option<String> {
    let package = project.package_json("").unwrap_or_default();
    if package["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified")) {
        return Some("npm test".into());
    }
    if package["jest"].is_object() || package["devDependencies"]["jest"].is_string() {
        return Some("node_modules/.bin/jest".into());
    }
    let mut tests = project.paths().filter(|path| Runner::Node.runs(path));
    tests.any(|path| project.text(path).contains("node:test")).then(|| "node --test".into())
}

/// Python test files with their text, read lazily.
fn python_tests(project: &Project) -> impl Iterator<Item = (&str, String)> {
    let files = project.paths().filter(|path| Runner::Pytest.runs(path));
    files.map(|path| (path, project.text(path))).filter(|(_, text)| text.contains("def test"))
}

fn python(project: &Project, on_host: bool) -> Option<String> {
    let environment = [".venv", "venv", "env", ".env"]
        .into_iter()
        .find(|directory| on_host && project.has_ignored(&format!("{directory}/pyvenv.cfg")));
    let python = environment.map_or_else(|| "python3".into(), |directory| format!("{directory}/bin/python"));
    // These two run the checkout's code whether or not it is installed.
    if project.has("tests/runtests.py") && project.has("django/__init__.py") {
        return Some(format!("PYTHONPATH=. {python} tests/runtests.py --parallel 1"));
    }
    if project.has("bin/test") && project.has("sympy/__init__.py") {
        return Some(format!("{python} bin/test --no-subprocess --no-colors --seed 1"));
    }
    let tests: Vec<_> = python_tests(project).collect();
    let (first, _) = tests.first()?;
    let search_path = match project.paths().any(|path| path.starts_with("src/") && path.ends_with(".py")) {
        true if !project.has("src/__init__.py") => "PYTHONPATH=src ",
        _ => "",
    };
    let manage = project.paths().filter(|path| file_name(path) == "manage.py").min_by_key(|path| path.len());
    let needs_pytest = configures_pytest(project) || tests.iter().any(|(_, text)| is_pytest_style(text));
    Some(match manage.filter(|path| project.text(path).contains("django")) {
        _ if needs_pytest => format!("{search_path}{python} -m pytest"),
        Some("manage.py") => format!("{python} manage.py test"),
        Some(manage) => {
            let up = environment.map(|_| "../".repeat(manage.matches('/').count())).unwrap_or_default();
            format!("cd {} && {up}{python} manage.py test", quote(directory(manage)))
        }
        None => match first.split_once('/') {
            Some((top, _)) if !project.has(&format!("{top}/__init__.py")) => {
                format!("{search_path}{python} -m unittest discover -s {}", quote(top))
            }
            _ => format!("{search_path}{python} -m unittest discover"),
        },
    })
}

fn configures_pytest(project: &Project) -> bool {
    let sections = [("pyproject.toml", "[tool.pytest"), ("setup.cfg", "[tool:pytest]"), ("tox.ini", "[pytest]")];
    project.paths().any(|path| ["pytest.ini", "conftest.py"].contains(&file_name(path)))
        || sections.iter().any(|(file, section)| project.text(file).contains(section))
}

fn is_pytest_style(source: &str) -> bool {
    let is_plain_class = |line: &str| line.starts_with("class Test") && !line.contains('(');
    let marks = ["import pytest", "from pytest", "def test", "async def test"];
    source.lines().any(|line| marks.iter().any(|mark| line.starts_with(mark)))
        || !source.contains("TestCase") && source.lines().any(is_plain_class)
}
