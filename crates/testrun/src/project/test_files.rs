//! Tells tests from product code. A name is only a hint: `shop/ab_test.py` and `spec/parser.py` may be the product.

use offshoot_syntax::paths::{
    directory, file_name, is_prose, is_surely_under_tests, is_test_configuration, is_test_file, stem_and_extension,
};
use offshoot_syntax::words::has_word;
use offshoot_syntax::{Family, is_test_path};
use regex::{Regex, regex};

use super::Project;
use super::packages::is_manifest;

/// Words in the names of files that may hold what tests expect, wherever they are.
const SUPPORT_WORDS: &[&str] = &[
    "assertions",
    "baseline",
    "expected",
    "fixture",
    "fixtures",
    "golden",
    "helper",
    "helpers",
    "snapshot",
    "snapshots",
];
impl Project {
    /// Whether a file is a test, or something that only tests use. `new_text` is read if the project has no such file.
    pub fn is_test(&self, path: &str, new_text: &[u8]) -> bool {
        let stem = stem_and_extension(path).0.to_ascii_lowercase();
        let is_hinted = is_test_path(path) || ["test", "spec"].iter().any(|word| stem.contains(word));
        let has_support_name = stem.split(['_', '-', '.']).any(|word| SUPPORT_WORDS.contains(&word));
        if !is_hinted && has_support_name && !is_test_configuration(path) && self.has(path) {
            return *self.known_tests.lock().entry(path.to_owned()).or_insert_with(|| self.holds_expectations(path));
        }
        if is_test_configuration(path) || is_surely_under_tests(path) || !is_hinted {
            return is_hinted && is_test_path(path) || is_test_configuration(path);
        }
        match Family::of(path) {
            // Here the build tool goes by the name too.
            Some(family) if family.is_compiled() => is_test_path(path),
            _ if !self.has(path) => self.looks_like_a_test(path, &String::from_utf8_lossy(new_text)),
            _ => *self.known_tests.lock().entry(path.to_owned()).or_insert_with(|| {
                self.looks_like_a_test(path, &self.text(path)) && !self.is_imported_by_the_product(path)
            }),
        }
    }

    /// It is data, or a script with assertions, that tests name and the product does not.
    fn holds_expectations(&self, path: &str) -> bool {
        let name = match Family::of(path).filter(|family| family.is_code()) {
            None => file_name(path),
            Some(family) if !family.is_compiled() && asserts(&self.text(path)) => stem_and_extension(path).0,
            Some(_) => return false,
        };
        self.is_named_only_by_tests(path, name) == Some(true)
    }

    /// Whether giving a file this text may change what tests expect: only tests use it, by its name or its directory's,
    /// and it is data, a script with no function, or a script that loses an assertion.
    pub fn may_change_expectations(&self, path: &str, new_text: &[u8]) -> bool {
        let (name, parent) = (file_name(path), file_name(directory(path)));
        match Family::of(path).filter(|family| family.is_code()) {
            _ if is_manifest(name) || new_text.starts_with(b"#!") => false,
            None => {
                let by_directory = || self.is_named_only_by_tests(path, parent).filter(|_| !is_prose(path));
                self.is_named_only_by_tests(path, name).or_else(by_directory) == Some(true)
            }
            Some(family) => {
                let (old, new) = (self.text(path), String::from_utf8_lossy(new_text));
                let loses_assertion = old.lines().any(|line| asserts(line) && !new.contains(line.trim()));
                let is_table =
                    || offshoot_syntax::functions(path, old.as_bytes()).is_empty() && !imports().is_match(&old);
                !family.is_compiled()
                    && (loses_assertion || is_table())
                    && self.is_named_only_by_tests(path, stem_and_extension(path).0) == Some(true)
            }
        }
    }

    /// Whether all the code that holds `name`, other than `path` itself, is tests. `None` if none holds it.
    fn is_named_only_by_tests(&self, path: &str, name: &str) -> Option<bool> {
        let is_code = |path: &str| Family::of(path).is_some_and(Family::is_code) && !is_manifest(file_name(path));
        let is_user =
            |other: &&str| !name.is_empty() && *other != path && is_code(other) && self.text(other).contains(name);
        let mut users = self.paths().filter(is_user).peekable();
        users.peek().is_some().then(|| users.all(is_test_path))
    }

    /// It defines tests, or is in a directory that is named for tests and holds some.
    fn looks_like_a_test(&self, path: &str, text: &str) -> bool {
        let is_code = |path: &str| Family::of(path).is_some_and(Family::is_code);
        let above = std::iter::successors(Some(directory(path)), |it| (!it.is_empty()).then(|| directory(it)));
        let extension = stem_and_extension(path).1;
        let top = above.filter(|top| is_test_path(&format!("{top}/_.{extension}"))).last();
        let defines_tests = regex!(
            r#"(?mx) ^\s* (?: (?:async\ )?(?:def|(?:public\ )?function)\ test | (?:RSpec\.)?(?:describe|context|it|test|suite)(?:\.\w+)*[\ (]\s*["'`A-Z\[] )
               | ^assert\b | TestCase\b | ^\s*(?:import|from)\ (?:pytest|unittest|doctest)\b | ["'](?:node:)?(?:assert|test)(?:/strict)?["']\)?;?\s*$"#
        );
        let holds_tests = |top: &str| {
            let mut inside = self.paths().filter(|other| other.strip_prefix(top).is_some_and(|it| it.starts_with('/')));
            inside.any(|other| is_test_file(other) || is_code(other) && defines_tests.is_match(&self.text(other)))
        };
        match Family::of(path) {
            Some(Family::Python | Family::JavaScript | Family::Ruby | Family::Php) => {
                defines_tests.is_match(text) || top.is_some_and(holds_tests)
            }
            _ => is_test_path(path),
        }
    }

    fn is_imported_by_the_product(&self, path: &str) -> bool {
        let (stem, family) = (stem_and_extension(path).0, Family::of(path));
        // A name such as `parser` says too little, so its directory must be named with it.
        let parent = directory(path).rsplit('/').next().filter(|_| !is_test_file(path)).unwrap_or_default();
        let import = imports();
        let names_it = |line: &str| line.contains(stem) && stem.split(['.', '-']).all(|word| has_word(line, word));
        let mut sources =
            self.paths().filter(|other| *other != path && Family::of(other) == family && !is_test_path(other));
        !["test", "tests"].contains(&stem)
            && family.is_some_and(Family::is_code)
            && sources.any(|other| {
                let text = self.text(other);
                text.contains(stem)
                    && import.find_iter(&text).any(|it| names_it(it.as_str()) && it.as_str().contains(parent))
            })
    }
}

fn asserts(text: &str) -> bool {
    regex!(r"\bassert|\bexpect\(").is_match(text)
}

fn imports() -> &'static Regex {
    regex!(r"(?m)^.*\b(?:import|from|require|require_relative|require_once|include|use)\b.*$")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_only_a_hint() {
        let product = [
            ("shop/ab_test.py", "def test_group(user): return 1"),
            ("shop/cart.py", "from .ab_test import test_group\nimport unittest"),
            ("shop/speed_test.py", "def measure(): return 1"),
            ("spec/parser.py", "def parse(): return 1"),
            ("src/test_list.js", "exports.list = () => []"),
        ];
        let tests = [
            ("test.py", "import unittest"),
            ("shop/cart_test.py", "def test_cart(): pass"),
            ("tests/helper.py", "X = 1"),
            ("test/support.js", "exports.x = 1"),
            ("test/a.js", "it('works', () => {})"),
            ("test/data.json", "{}"),
            ("a_test.go", "package a"),
            ("conftest.py", ""),
        ];
        let repository = offshoot_testkit::Repo::with_files(&[&product[..], &tests].concat());
        let project = Project::open(repository.path(), repository.path(), true);
        assert_eq!(product.map(|(path, _)| project.is_test(path, b"")), [false; 5]);
        assert_eq!(tests.map(|(path, _)| project.is_test(path, b"")), [true; 8]);
        assert!(project.is_test("test_new.py", b"assert f()") && !project.is_test("shop/load_test.py", b"X = 1"));
    }
}
