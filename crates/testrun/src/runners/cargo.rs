//! `cargo test`, read from what it prints; stable Rust has no structured report.
//!
//! A test's children may print between its name and its result, so the result is taken from the list of failures
//! that closes each binary's output whenever the binary gets that far.

use std::collections::{HashMap, HashSet};

use offshoot_sandbox::SandboxError;
use offshoot_syntax::Family;
use offshoot_syntax::paths::join;
use regex::regex;

use crate::project::Project;
use crate::report::{Results, Status, UNFINISHED};
use crate::runner::{Finished, Invocation, Profile, Runner};

pub(super) struct Cargo;

inventory::submit!(&Cargo as &dyn Runner);

impl Runner for Cargo {
    fn profile(&self) -> Profile {
        Profile {
            programs: &["cargo"],
            subcommand: Some("test"),
            conflicting_flags: "-q --quiet",
            conflicting_options: "--color --format",
            is_test_file: |path| path.ends_with(".rs"),
            compiles: true,
            prints_results: true,
            ..Profile::new("cargo", Family::Rust)
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        project.has("Cargo.toml").then(|| "cargo test --workspace".into())
    }

    fn is_target(&self, word: &str, previous: &str) -> bool {
        let takes_a_package = |word| ["-p", "--package", "--exclude"].contains(&word);
        ["--workspace", "--all"].contains(&word) || takes_a_package(word) || takes_a_package(previous)
    }

    fn options(&self, invocation: &Invocation) -> String {
        let mode = if invocation.build_only { "--no-run" } else { "--no-fail-fast" };
        format!("{mode} --color=never {}", invocation.if_offline("--offline"))
    }

    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        let package = |file: &String| {
            std::path::Path::new(file).ancestors().skip(1).find_map(|ancestor| {
                let manifest: toml::Table =
                    invocation.project.text(&join(ancestor.to_str()?, "Cargo.toml")).parse().ok()?;
                Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
            })
        };
        let packages: std::collections::BTreeSet<_> = invocation.files.iter().map(package).collect::<Option<_>>()?;
        Some(packages.into_iter().flat_map(|name| ["-p".into(), name]).collect())
    }

    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        read(&run.output, results);
        Ok(())
    }
}

#[derive(Default)]
struct Binary<'a> {
    name: String,
    tests: Vec<(&'a str, &'a str)>,
    /// Past the tests, where captured output is replayed.
    in_summary: bool,
    finished: bool,
    failures: HashSet<&'a str>,
    in_failure_list: bool,
    messages: HashMap<&'a str, String>,
    replaying: Option<&'a str>,
}

pub(super) fn read(text: &str, results: &mut Results) {
    let header = regex!(r"^ {3,}(?:Running (?:unittests )?(.+) \((?:.*/)?([^/]+)-[0-9a-f]{16}\)|Doc-tests (\S+))$");
    let mut binary = Binary::default();
    for line in text.lines() {
        match header.captures(line).filter(|_| !binary.in_summary) {
            Some(header) => {
                let name = match (header.get(1), header.get(2)) {
                    (Some(source), Some(target)) => format!("{} ({})", target.as_str(), source.as_str()),
                    _ => format!("{} (doc)", header.get(3).map_or("", |name| name.as_str())),
                };
                std::mem::replace(&mut binary, Binary { name, ..Binary::default() }).close(results);
            }
            None => binary.take(line),
        }
    }
    binary.close(results);
}

impl<'a> Binary<'a> {
    fn take(&mut self, line: &'a str) {
        let test = regex!(r"test (\S+|\S.*? - .*?\(line \d+\))(?: - [a-z ]+)? \.\.\. (.*)$");
        if line.starts_with("test result: ") {
            (self.finished, self.in_summary, self.replaying) = (true, false, None);
        } else if line == "failures:" || line == "successes:" {
            (self.in_summary, self.in_failure_list, self.replaying) = (true, line == "failures:", None);
        } else if let Some(name) = line.strip_prefix("---- ").and_then(|line| line.strip_suffix(" stdout ----")) {
            self.replaying = Some(name);
        } else if let Some(name) = self.replaying {
            self.messages.entry(name).or_default().extend([line, "\n"]);
        } else if self.in_summary {
            self.failures.extend(line.strip_prefix("    ").filter(|_| self.in_failure_list));
        } else if let Some((_, [name, result])) = test.captures(line).map(|found| found.extract()) {
            // Doc tests run in two batches, each with its own summary.
            self.finished = false;
            self.tests.push((name, result));
        } else if let Some((_, result)) = self.tests.last_mut().filter(|_| line == "ok" || line == "FAILED") {
            *result = line;
        }
    }

    fn close(mut self, results: &mut Results) {
        let line_number = regex!(r" ?\(line (\d+)\)$");
        // A doc test's name holds its line, which any edit above it moves; its rank among its namesakes stays.
        let line_of = |name: &str| line_number.captures(name).and_then(|found| found[1].parse::<u64>().ok());
        self.tests.sort_by_cached_key(|(name, _)| line_of(name));
        for (name, result) in self.tests {
            let message = self.messages.get(name).map_or("", String::as_str);
            let (outcome, message) = match result {
                _ if self.failures.contains(name) || result == "FAILED" => (Status::Failed, message),
                _ if result.starts_with("ignored") => (Status::Skipped, ""),
                _ if self.finished || result == "ok" => (Status::Passed, ""),
                _ => (Status::Failed, UNFINISHED),
            };
            results.add(&format!("{}::{}", self.name, line_number.replace(name, "")), outcome, None, message);
        }
    }
}
