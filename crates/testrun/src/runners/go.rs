//! `go test`, read from the events of `-json`.

use std::collections::BTreeMap;

use offshoot_sandbox::SandboxError;
use offshoot_syntax::Family;
use offshoot_syntax::paths::directory;
use serde::Deserialize;

use crate::project::Project;
use crate::report::{ENDS_THE_RUN, Results, Status, UNFINISHED};
use crate::runner::{Finished, Invocation, Profile, Runner};

struct Go;

inventory::submit!(&Go as &dyn Runner);

impl Runner for Go {
    fn profile(&self) -> Profile {
        Profile {
            programs: &["go"],
            subcommand: Some("test"),
            options_with_values: "-run -skip -tags -timeout -count -p -parallel -cpu -bench -coverprofile -covermode \
                -coverpkg -ldflags -gcflags -mod -vet -shuffle -C -exec",
            conflicting_flags: "-failfast",
            is_test_file: offshoot_syntax::paths::is_test_file,
            compiles: true,
            prints_results: true,
            ..Profile::new("go", Family::Go)
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        project.has("go.mod").then(|| "go test ./...".into())
    }

    fn options(&self, invocation: &Invocation) -> String {
        if invocation.build_only { "-json -run=^$" } else { "-json -count=1" }.into()
    }

    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        Some(invocation.each_file(|path| invocation.absolute(directory(path))))
    }

    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        run.output = read(&run.output, results);
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    test: Option<String>,
    output: String,
}

/// Returns the output as a person would have seen it.
pub(super) fn read(text: &str, results: &mut Results) -> String {
    let mut plain = String::new();
    let mut running: BTreeMap<String, String> = BTreeMap::new();
    for line in text.lines() {
        let Ok(event) = serde_json::from_str::<Event>(line) else {
            plain.extend([line, "\n"]);
            continue;
        };
        let Some(test) = event.test else {
            plain.push_str(&event.output);
            continue;
        };
        let name = format!("{}::{test}", event.package);
        let outcome = match event.action.as_str() {
            "pass" => Status::Passed,
            "fail" => Status::Failed,
            "skip" => Status::Skipped,
            "run" => {
                running.insert(name, String::new());
                continue;
            }
            _ => {
                running.entry(name).and_modify(|output| output.push_str(&event.output));
                continue;
            }
        };
        let mut output = running.remove(&name).unwrap_or_default();
        // A panic ends the tests of its package, and so does `-timeout`, which is reported as one.
        if output.lines().any(|line| line.starts_with("panic: ")) {
            output.insert_str(0, &format!("{ENDS_THE_RUN}\n"));
        }
        results.add(&name, outcome, None, &output);
    }
    for (name, output) in running {
        results.add(&name, Status::Failed, None, &format!("{UNFINISHED}\n{output}"));
    }
    plain
}
