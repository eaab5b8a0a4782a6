//! `node --test`, with a reporter of our own.

use offshoot_syntax::Family;

use crate::project::Project;
use crate::runner::{Invocation, Profile, Runner};

struct Node;

inventory::submit!(&Node as &dyn Runner);

impl Runner for Node {
    fn profile(&self) -> Profile {
        Profile {
            programs: &["node"],
            subcommand: Some("--test"),
            precedence: 0,
            options_with_values: "-r --require --import --loader --test-name-pattern --test-reporter \
                --test-reporter-destination --test-concurrency --test-timeout",
            conflicting_options: "--test-reporter --test-reporter-destination",
            hooks: crate::hooks::NODE,
            ..Profile::new("node", Family::JavaScript)
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        let mut tests = project
            .paths()
            .filter(|path| Family::of(path) == Some(Family::JavaScript) && offshoot_syntax::is_test_path(path));
        tests.any(|path| project.text(path).contains("node:test")).then(|| "node --test".into())
    }

    fn options(&self, invocation: &Invocation) -> String {
        let scratch = invocation.scratch;
        format!(
            "--test-reporter=spec --test-reporter-destination=stdout \
             --test-reporter={scratch}/node_reporter.mjs --test-reporter-destination={scratch}/results.jsonl"
        )
    }
}
