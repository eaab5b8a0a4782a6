//! What a path says about its file: whether it is a test or documentation. Paths are relative to the repository.

pub use offshoot_patch::names::{file_name, parent as directory};

use crate::language::Family;

const PROSE_DIRECTORIES: &[&str] = &["doc", "docs", "changelog", "changes", "newsfragments"];
const PROSE_NAMES: &[&str] =
    &["authors", "changelog", "changes", "contributors", "copying", "history", "licence", "license", "news", "readme"];
const TEST_CONFIGURATION: &[&str] = &[
    "pytest.",
    ".pytest.",
    "jest.config.",
    "jest.setup.",
    "vitest.config.",
    ".mocharc",
    "nextest.toml",
    "phpunit.xml",
];

/// Singular `test` and `testing` are handled apart: they also name shipped packages.
const TEST_DIRECTORIES: &[&str] =
    &["tests", "__tests__", "__mocks__", "__snapshots__", "testdata", "test_data", "testsuite", "unittests", "e2e"];

/// Whether a path, relative to the repository, is a test or a test's data by the conventions of its language.
pub fn is_test_path(path: &str) -> bool {
    let mut parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let Some(file) = parts.pop() else { return false };
    is_test_file(file) || (0..parts.len()).any(|depth| is_test_directory(&parts[..depth], parts[depth], file))
}

/// Whether a path is under a directory whose name means tests in any project, unlike `spec` or `testing`.
pub fn is_surely_under_tests(path: &str) -> bool {
    directory(path)
        .split('/')
        .any(|name| name != "e2e" && TEST_DIRECTORIES.contains(&name.to_ascii_lowercase().as_str()))
}

fn is_test_directory(parents: &[&str], directory: &str, file: &str) -> bool {
    let name = directory.to_ascii_lowercase();
    match name.as_str() {
        "testing" => parents.is_empty(),
        // `django/test/client.py` is a library, while `src/test/Foo.java` and `pkg/test/a.js` are tests.
        "test" => matches!(parents.last(), None | Some(&"src")) || !file.ends_with(".py"),
        "spec" | "specs" => parents.is_empty() || file.ends_with(".rb"),
        name => TEST_DIRECTORIES.contains(&name) || name.ends_with(".tests") || name.ends_with(".unittests"),
    }
}

/// Whether a file is named as its language names a file of tests, whatever directory it is in.
pub fn is_test_file(path: &str) -> bool {
    let Some((stem, _)) = file_name(path).rsplit_once('.') else { return false };
    let lower = stem.to_ascii_lowercase();
    let ends_with_any = |text: &str, suffixes: &[&str]| suffixes.iter().any(|suffix| text.ends_with(suffix));
    match Family::of(path) {
        Some(Family::Go) => lower.ends_with("_test"),
        Some(Family::Jvm | Family::DotNet | Family::Php | Family::Swift) => ends_with_any(stem, &["Test", "Tests"]),
        Some(Family::Ruby) if lower.ends_with("_spec") => true,
        _ => {
            matches!(lower.as_str(), "tests" | "conftest")
                || lower.starts_with("test_")
                || ends_with_any(&lower, &["_test", "_tests", "_unittest", ".test", ".spec", "-test"])
        }
    }
}

/// Whether a file configures a test runner.
pub fn is_test_configuration(path: &str) -> bool {
    let name = file_name(path);
    name == "conftest.py" || TEST_CONFIGURATION.iter().any(|start| name.starts_with(start)) && name != "pytest.py"
}

/// Whether a file is documentation.
pub fn is_prose(path: &str) -> bool {
    let (stem, extension) = stem_and_extension(path);
    let top = path.split_once('/').map(|(top, _)| top.to_ascii_lowercase()).unwrap_or_default();
    let is_plain = matches!(extension.as_str(), "" | "txt");
    Family::of(path) == Some(Family::Prose)
        || is_plain
            && (PROSE_DIRECTORIES.contains(&top.as_str()) || PROSE_NAMES.contains(&stem.to_lowercase().as_str()))
}

/// A file's stem, and its extension in lower case.
pub fn stem_and_extension(path: &str) -> (&str, String) {
    let file = file_name(path);
    let (stem, extension) = file.rsplit_once('.').unwrap_or((file, ""));
    (stem, extension.to_ascii_lowercase())
}

/// Resolves `.` and `..` without touching the file system.
pub fn join(directory: &str, path: &str) -> String {
    let directory = if path.starts_with('/') { "" } else { directory };
    let root = if path.starts_with('/') || directory.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in directory.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    format!("{root}{}", parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_told_from_code_that_only_sounds_like_them() {
        let tests = "tests/a.py a/tests/data.json test_a.py a/conftest.py app/tests.py a_test.go src/a.test.tsx \
            src/test/java/A.java testing/python/a.py spec/a.rb App.Tests/A.cs src/ATest.php Tests/a.cs src/a/tests.rs";
        let code = "django/test/client.py sympy/testing/runtests.py src/_pytest/main.py latest_news.py contest.py \
            src/Contest.java commands/test.py src/spec/parser.rs attestation/a.go test_helpers.go tests";
        for path in tests.split_whitespace() {
            assert!(is_test_path(path), "{path}");
        }
        for path in code.split_whitespace() {
            assert!(!is_test_path(path), "{path}");
        }
    }
}
