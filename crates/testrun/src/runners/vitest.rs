//! Vitest, whose JSON report has Jest's format.

use offshoot_sandbox::SandboxError;
use offshoot_syntax::Family;
use offshoot_syntax::paths::file_name;

use crate::project::Project;
use crate::report::Results;
use crate::runner::{Finished, Invocation, Profile, Runner};

struct Vitest;

inventory::submit!(&Vitest as &dyn Runner);

impl Runner for Vitest {
    fn profile(&self) -> Profile {
        Profile {
            options_with_values: "-c -t -r --config --testNamePattern --root --dir --reporter --environment --project \
                --pool --bail",
            conflicting_flags: "--watch -w",
            conflicting_options: "--bail --reporter --outputFile",
            ..Profile::new("vitest", Family::JavaScript)
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        project.package_json("")?["devDependencies"].get("vitest")?;
        Some(project.find_upwards("node_modules/.bin/vitest")? + " run")
    }

    fn recognise(&self, program: &str, arguments: &[&str], _: &Project) -> Option<usize> {
        ["vitest", "vitest.mjs"].contains(&file_name(program)).then_some(usize::from(arguments.first() == Some(&"run")))
    }

    fn options(&self, invocation: &Invocation) -> String {
        format!(
            "--run --bail=0 --reporter=default --reporter=json --outputFile.json={}/vitest.json",
            invocation.scratch
        )
    }

    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        super::jest::read(&run.scratch_file("vitest.json")?, &run.project.root, results);
        Ok(())
    }
}
