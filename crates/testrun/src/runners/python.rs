//! What Python's runners share: the project's interpreter, and its test files.

use offshoot_syntax::Family;
use offshoot_syntax::paths::file_name;

use crate::project::Project;
use crate::runner::Profile;

pub fn profile(name: &'static str) -> Profile {
    Profile { is_test_file, hooks: crate::hooks::PRELOADED, ..Profile::new(name, Family::Python) }
}

/// The interpreter, set to import the checkout's code whether or not it is installed.
pub fn command(project: &Project) -> String {
    let has_source = project.paths().any(|path| path.starts_with("src/") && path.ends_with(".py"));
    let search_path = if has_source && !project.has("src/__init__.py") { "PYTHONPATH=src " } else { "" };
    format!("{search_path}{}", project.python())
}

pub fn is_test_file(path: &str) -> bool {
    let name = file_name(path);
    name == "test.py" || name.ends_with(".py") && name != "conftest.py" && offshoot_syntax::paths::is_test_file(path)
}

pub fn needs_pytest(project: &Project) -> bool {
    let sections = [("pyproject.toml", "[tool.pytest"), ("setup.cfg", "[tool:pytest]"), ("tox.ini", "[pytest]")];
    project.paths().any(|path| ["pytest.ini", "conftest.py"].contains(&file_name(path)))
        || sections.iter().any(|(file, section)| project.text(file).contains(section))
        || test_files(project).any(|(_, text)| is_pytest_style(&text))
}

/// Python test files with their text, read lazily.
pub fn test_files(project: &Project) -> impl Iterator<Item = (&str, String)> {
    let files = project.paths().filter(|path| is_test_file(path));
    files.map(|path| (path, project.text(path))).filter(|(_, text)| text.contains("def test"))
}

fn is_pytest_style(source: &str) -> bool {
    let is_plain_class = |line: &str| line.starts_with("class Test") && !line.contains('(');
    let marks = ["import pytest", "from pytest", "def test", "async def test"];
    source.lines().any(|line| marks.iter().any(|mark| line.starts_with(mark)))
        || !source.contains("TestCase") && source.lines().any(is_plain_class)
}
