//! RSpec, read from the file that its JSON formatter writes.

use offshoot_sandbox::SandboxError;
use offshoot_syntax::Family;

use crate::project::Project;
use crate::report::{Results, Status};
use crate::runner::{Finished, Invocation, Profile, Runner};

struct Rspec;

inventory::submit!(&Rspec as &dyn Runner);

impl Runner for Rspec {
    fn profile(&self) -> Profile {
        Profile {
            programs: &["rspec"],
            options_with_values: "-r -I -e -t -f -o -P --require --example --tag --format --out --pattern --order \
                --seed --default-path",
            conflicting_flags: "--fail-fast",
            is_test_file: |path| path.ends_with("_spec.rb"),
            ..Profile::new("RSpec", Family::Ruby)
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        project.paths().any(|path| path.ends_with("_spec.rb")).then(|| format!("{}rspec", bundler(project)))
    }

    fn options(&self, invocation: &Invocation) -> String {
        format!("--no-fail-fast --format=progress --format=json --out={}/rspec.json", invocation.scratch)
    }

    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        for example in serde_json::from_str::<Run>(&run.scratch_file("rspec.json")?).unwrap_or_default().examples {
            let status = match example.status.as_str() {
                "passed" => Status::Passed,
                "failed" => Status::Failed,
                _ => Status::Skipped,
            };
            // The id is the spec file, then a position that any added example would shift.
            let file = run.project.resolve(run.directory, example.id.split('[').next().unwrap_or_default());
            let message =
                example.exception["message"].as_str().or(example.pending_message.as_deref()).unwrap_or_default();
            results.add(&format!("{file}::{}", example.full_description), status, Some(file), message);
        }
        Ok(())
    }
}

#[derive(Default, serde::Deserialize)]
struct Run {
    examples: Vec<Example>,
}

#[derive(serde::Deserialize)]
struct Example {
    id: String,
    full_description: String,
    status: String,
    pending_message: Option<String>,
    #[serde(default)]
    exception: serde_json::Value,
}

/// What goes before a Ruby program's name if the project's gems are locked.
pub fn bundler(project: &Project) -> &'static str {
    if project.has_ignored("Gemfile.lock") { "bundle exec " } else { "" }
}
