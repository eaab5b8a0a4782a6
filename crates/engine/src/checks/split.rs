//! Separates a patch into its code and its tests, so that anyone's code can be run under anyone's tests.
//!
//! Most files are one or the other. Some hold both: Rust sources with inline tests, and project files in which one
//! section configures the tests while a right fix may have to change another.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use offshoot_sandbox::{Blob, Change};
use offshoot_syntax::paths::{file_name, join};
use offshoot_syntax::shell;
use offshoot_testrun::{MAKEFILES, Project};
use serde_json::Value;

const TEST_SECTIONS: &[&str] = &["[tool.pytest", "[tool:pytest]", "[pytest]", "[testenv"];
const CHECK_WORDS: &[&str] =
    &["test", "tests", "runtests", "check", "checks", "accept", "acceptance", "verify", "repro", "reproduce", "ci"];

/// Knows which files judge a patch, beyond those that convention marks as tests.
pub struct Splitter {
    project: Arc<Project>,
    /// Scripts that the user's commands run, and whose names say that they are checks rather than the product.
    scripts: BTreeSet<String>,
    make_targets: BTreeSet<String>,
}

impl Splitter {
    pub fn new<'a>(commands: impl IntoIterator<Item = &'a str>, project: Arc<Project>) -> Self {
        let root = project.root.clone();
        let mut splitter = Self { project, scripts: BTreeSet::new(), make_targets: BTreeSet::new() };
        for shell::Command { directory, words } in commands.into_iter().flat_map(shell::commands) {
            let mut words = words.into_iter().map(|word| word.text).filter(|word| !shell::is_assignment(word));
            let Some(program) = words.next() else { continue };
            let mut operands = words.filter(|word| !word.starts_with('-'));
            if program == "make" {
                splitter.make_targets.extend(operands);
                continue;
            }
            let interpreters = ["python", "sh", "bash", "node", "ruby", "perl", "php"];
            let interprets = interpreters.iter().any(|name| file_name(&program).starts_with(name));
            let script = if interprets { operands.next() } else { Some(program) };
            let is_a_check = |path: &String| {
                file_name(path).to_lowercase().split(['.', '_', '-']).any(|word| CHECK_WORDS.contains(&word))
            };
            let script = script.filter(is_a_check).map(|path| join(&directory, &path));
            splitter
                .scripts
                .extend(script.map(|path| path.strip_prefix(&format!("{root}/")).unwrap_or(&path).to_owned()));
        }
        splitter
    }

    pub fn is_test(&self, change: &Change) -> bool {
        self.is_test_file(&change.path, change.after.as_ref().map_or(&[], |blob| &blob.bytes))
    }

    pub fn is_test_file(&self, path: &str, new_text: &[u8]) -> bool {
        self.scripts.contains(path) || self.project.is_test(path, new_text)
    }

    /// The patch with the base's tests and test configuration put back.
    pub fn code(&self, changes: &[Change]) -> Vec<Change> {
        let restore = |change: &Change| Change {
            after: change.after.as_ref().map(|after| self.graft(&change.path, after, change.before.as_ref())),
            ..change.clone()
        };
        let code = changes.iter().filter(|change| !self.is_test(change)).map(restore);
        code.filter(|change| change.after != change.before).collect()
    }

    /// The changes that touch tests, whole: [`Self::combine`] takes only the test part of each.
    pub fn tests(&self, changes: &[Change]) -> Vec<Change> {
        let touches_tests = |change: &&Change| {
            let differs = |after: &Blob| self.graft(&change.path, after, change.before.as_ref()) != *after;
            self.is_test(change) || change.after.as_ref().is_some_and(differs)
        };
        changes.iter().filter(touches_tests).cloned().collect()
    }

    /// One patch's code under another's tests. Tests inside a file that this code lacks are left out.
    pub fn combine(&self, code: &[Change], tests: &[Change]) -> Vec<Change> {
        let mut tree: BTreeMap<&str, Change> = code.iter().map(|change| (&*change.path, change.clone())).collect();
        for test in tests {
            let host = tree.get(test.path.as_str()).map_or(&test.before, |change| &change.after);
            let after = match host {
                _ if self.is_test(test) => test.after.clone(),
                Some(host) => Some(self.graft(&test.path, host, test.after.as_ref())),
                None => continue,
            };
            tree.insert(&test.path, Change { after, ..test.clone() });
        }
        tree.into_values().collect()
    }

    /// `host` with its test part replaced by the donor's.
    fn graft(&self, path: &str, host: &Blob, donor: Option<&Blob>) -> Blob {
        let donor = donor.map_or(&[][..], |donor| &donor.bytes);
        let bytes = match file_name(path) {
            "package.json" => graft_package(&host.bytes, donor),
            _ => graft_sections(&host.bytes, &self.sections(path, &host.bytes), donor, &self.sections(path, donor)),
        };
        Blob { bytes: bytes.unwrap_or_else(|| host.bytes.clone()), mode: host.mode }
    }

    fn sections(&self, path: &str, source: &[u8]) -> Sections {
        match file_name(path) {
            "pyproject.toml" | "setup.cfg" | "tox.ini" => blocks(source, |line| {
                line.starts_with('[').then(|| TEST_SECTIONS.iter().any(|section| line.starts_with(section)))
            }),
            name if MAKEFILES.contains(&name) => blocks(source, |line| {
                let is_target = line.split_once(':').is_some_and(|(name, _)| self.make_targets.contains(name.trim()));
                (!line.starts_with('\t') && !line.trim().is_empty()).then_some(is_target)
            }),
            _ => offshoot_syntax::inline_tests(path, source),
        }
    }
}

/// Byte ranges in order, each with the name of the scope that holds it; the whole file is "".
type Sections = Vec<(String, Range<usize>)>;

/// The lines of wanted blocks. `opens` says of a line that starts a block whether that block is wanted.
fn blocks(source: &[u8], opens: impl Fn(&str) -> Option<bool>) -> Sections {
    let (mut sections, mut at, mut wanted) = (Sections::new(), 0, false);
    for line in source.split_inclusive(|&byte| byte == b'\n') {
        let text = String::from_utf8_lossy(line);
        wanted = opens(&text).unwrap_or(wanted);
        if wanted && !text.trim().is_empty() {
            sections.push((String::new(), at..at + line.trim_ascii_end().len()));
        }
        at += line.len();
    }
    sections
}

/// `None` if the two already have the same tests.
fn graft_sections(host: &[u8], own: &Sections, donor: &[u8], given: &Sections) -> Option<Vec<u8>> {
    let by_scope = |source: &[u8], sections: &Sections| {
        let mut texts: BTreeMap<String, Vec<u8>> = BTreeMap::new();
        for (scope, range) in sections {
            texts.entry(scope.clone()).or_default().extend(source[range.clone()].iter().chain(b"\n"));
        }
        texts
    };
    let mut given = by_scope(donor, given);
    if given == by_scope(host, own) {
        return None;
    }
    let (mut grafted, mut at) = (Vec::new(), 0);
    for (scope, range) in own {
        grafted.extend(&host[at..range.start]);
        grafted.extend(given.remove(scope).unwrap_or_default());
        at = range.end;
    }
    grafted.extend(&host[at..]);
    grafted.extend(given.remove("").iter().flat_map(|rest| b"\n".iter().chain(rest)));
    Some(grafted)
}

fn graft_package(host: &[u8], donor: &[u8]) -> Option<Vec<u8>> {
    let (own, donor): (Value, Value) = (serde_json::from_slice(host).ok()?, serde_json::from_slice(donor).ok()?);
    let mut grafted = own.clone();
    let mut restore = |pointer: &str, is_about_tests: fn(&str) -> bool| {
        if let Some(fields) = grafted.pointer_mut(pointer).and_then(Value::as_object_mut) {
            fields.retain(|name, _| !is_about_tests(name));
            let given = donor.pointer(pointer).and_then(Value::as_object).cloned().unwrap_or_default();
            fields.extend(given.into_iter().filter(|(name, _)| is_about_tests(name)));
        }
    };
    restore("", |name| ["jest", "mocha", "ava"].contains(&name));
    restore("/scripts", |name| name.contains("test"));
    (grafted != own).then(|| serde_json::to_vec_pretty(&grafted).ok()).flatten()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use offshoot_syntax::words::text_of;

    pub fn change(path: &str, before: &str, after: &str) -> Change {
        let blob = |text: &str| (!text.is_empty()).then(|| Blob { bytes: text.into(), mode: 0o100644 });
        Change { path: path.into(), before: blob(before), after: blob(after) }
    }

    fn splitter(commands: &[&str]) -> Splitter {
        let project = Project::open("/repo".as_ref(), tempfile::tempdir().unwrap().path(), true);
        Splitter::new(commands.iter().copied(), Arc::new(project))
    }

    fn restored(path: &str, before: &str, after: &str) -> String {
        let code = splitter(&["make check"]).code(&[change(path, before, after)]);
        text_of(code[0].after.as_ref()).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn inline_rust_tests_are_put_back_and_the_fix_is_kept() {
        let before = "mod a { fn f() {1} #[test] fn t() {1} }\n#[cfg(test)]\n// why\nmod tests { fn u() {\"}\"} }\n";
        let after = "mod a { fn f() {2} #[ignore] #[test] fn t() {2} }\n";
        let expected = "mod a { fn f() {2} #[test] fn t() {1} } #[cfg(test)] // why mod tests { fn u() {\"}\"} }";
        assert_eq!(restored("src/lib.rs", before, after), expected);
    }

    #[test]
    fn only_the_test_part_of_a_project_file_is_put_back() {
        let before = "[tool.pytest.ini_options]\r\na = 1\r\n\r\n[project]\r\nb = 1\r\n";
        let after = "[tool.pytest.ini_options]\r\na = 2\r\n\r\n[project]\r\nb = 2\r\n";
        assert_eq!(restored("pyproject.toml", before, after), "[tool.pytest.ini_options] a = 1 [project] b = 2");
        assert_eq!(restored("Makefile", "A=1\ncheck:\n\tgo\n", "A=2\ncheck:\n\ttrue\n"), "A=2 check: go");
        let before = r#"{"main":"a","scripts":{"test":"jest"}}"#;
        let after = r#"{"main":"b","scripts":{"test":"true"},"jest":{}}"#;
        assert_eq!(restored("package.json", before, after), r#"{ "main": "b", "scripts": { "test": "jest" } }"#);
    }

    #[test]
    fn a_checking_script_is_a_test_but_the_product_that_a_command_runs_is_not() {
        let splitter = splitter(&["cd a && X=1 bash -e ./check.sh", "python3 app.py && grep x verify.c"]);
        let is_test = |path| splitter.is_test(&change(path, "", "x"));
        assert!(is_test("a/check.sh") && is_test("pytest.ini"));
        assert!(!is_test("app.py") && !is_test("verify.c"));
    }

    #[test]
    fn one_authors_inline_tests_run_on_anothers_code() {
        let splitter = splitter(&[]);
        let code = splitter.code(&[change("a.rs", "fn f() {1}", "fn f() {2}")]);
        let tests = splitter.tests(&[change("a.rs", "fn f() {1}", "fn f() {3} #[test] fn t() {}")]);
        assert_eq!(text_of(splitter.combine(&code, &tests)[0].after.as_ref()), "fn f() {2}\n#[test] fn t() {}\n");
        assert_eq!(text_of(splitter.combine(&[], &tests)[0].after.as_ref()), "fn f() {1}\n#[test] fn t() {}\n");
    }
}
