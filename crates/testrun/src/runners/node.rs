//! `node --test`, with a reporter of our own.

use offshoot_syntax::Family;
use offshoot_syntax::paths::file_name;

use crate::project::Project;
use crate::runner::{Invocation, Runner, through};

struct Node;

inventory::submit!(&Node as &dyn Runner);

impl Runner for Node {
    fn name(&self) -> &'static str {
        "node"
    }

    fn family(&self) -> Family {
        Family::JavaScript
    }

    fn detect(&self, project: &Project) -> Option<String> {
        let mut tests =
            project.paths().filter(|path| Family::of(path) == Some(self.family()) && self.is_test_file(path));
        tests.any(|path| project.text(path).contains("node:test")).then(|| "node --test".into())
    }

    fn precedence(&self) -> u8 {
        0
    }

    fn recognise(&self, program: &str, arguments: &[&str], _: &Project) -> Option<usize> {
        through(arguments, "--test").filter(|_| file_name(program) == "node")
    }

    fn options_with_values(&self) -> &'static str {
        "-r --require --import --loader --test-name-pattern --test-reporter --test-reporter-destination \
         --test-concurrency --test-timeout"
    }

    fn options(&self, invocation: &Invocation) -> String {
        let scratch = invocation.scratch;
        format!(
            "--test-reporter=spec --test-reporter-destination=stdout \
             --test-reporter={scratch}/node_reporter.mjs --test-reporter-destination={scratch}/results.jsonl"
        )
    }

    fn conflicting_options(&self) -> (&'static str, &'static str) {
        ("", "--test-reporter --test-reporter-destination")
    }

    fn hooks(&self) -> &'static [(&'static str, &'static str)] {
        crate::hooks::NODE
    }
}
