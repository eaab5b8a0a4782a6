//! The text that `cargo test` prints; stable Rust has no structured report.
//!
//! A test's children may print between its name and its verdict, so the verdict is taken from the list of failures
//! that closes each binary's output whenever the binary gets that far.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::{Outcome, Results, UNFINISHED};
use crate::words::pattern;

static BINARY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^ {3,}(?:Running (?:unittests )?(.+) \((?:.*/)?([^/]+)-[0-9a-f]{16}\)|Doc-tests (\S+))$")
});
static TEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"test (\S+|\S.*? - .*?\(line \d+\))(?: - [a-z ]+)? \.\.\. (.*)$"));
static LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r" ?\(line (\d+)\)$"));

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

pub fn read(text: &str, results: &mut Results) {
    let mut binary = Binary::default();
    for line in text.lines() {
        match BINARY.captures(line).filter(|_| !binary.in_summary) {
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
        } else if let Some((_, [name, verdict])) = TEST.captures(line).map(|found| found.extract()) {
            // Doc tests run in two batches, each with its own summary.
            self.finished = false;
            self.tests.push((name, verdict));
        } else if let Some((_, verdict)) = self.tests.last_mut().filter(|_| line == "ok" || line == "FAILED") {
            *verdict = line;
        }
    }

    fn close(mut self, results: &mut Results) {
        // A doc test's name holds its line, which any edit above it moves; its rank among its namesakes stays.
        let line_of = |name: &str| LINE_NUMBER.captures(name).and_then(|found| found[1].parse::<u64>().ok());
        self.tests.sort_by_cached_key(|(name, _)| line_of(name));
        for (name, verdict) in self.tests {
            let message = self.messages.get(name).map_or("", String::as_str);
            let (outcome, message) = match verdict {
                _ if self.failures.contains(name) || verdict == "FAILED" => (Outcome::Failed, message),
                _ if verdict.starts_with("ignored") => (Outcome::Skipped, ""),
                _ if self.finished || verdict == "ok" => (Outcome::Passed, ""),
                _ => (Outcome::Failed, UNFINISHED),
            };
            results.add(&format!("{}::{}", self.name, LINE_NUMBER.replace(name, "")), outcome, None, message);
        }
    }
}
