//! Jest, read from the file that `--json` writes.

use offshoot_sandbox::SandboxError;
use offshoot_syntax::Family;
use offshoot_syntax::paths::file_name;
use serde::Deserialize;

use crate::project::Project;
use crate::report::{Results, Status};
use crate::runner::{Finished, Invocation, Profile, Runner, through};

struct Jest;

inventory::submit!(&Jest as &dyn Runner);

impl Runner for Jest {
    fn profile(&self) -> Profile {
        Profile {
            options_with_values: "-c -t -w --config --testNamePattern --maxWorkers --env --rootDir --roots \
                --testTimeout --reporters --outputFile --testMatch --testEnvironment --testPathIgnorePatterns \
                --selectProjects --projects",
            conflicting_flags: "--bail -b --watch --watchAll",
            conflicting_options: "--outputFile",
            ..Profile::new("jest", Family::JavaScript)
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        let package = project.package_json("")?;
        (package["jest"].is_object() || package["devDependencies"]["jest"].is_string())
            .then(|| project.find_upwards("node_modules/.bin/jest").unwrap_or("node_modules/.bin/jest".into()))
    }

    fn recognise(&self, program: &str, arguments: &[&str], _: &Project) -> Option<usize> {
        match file_name(program) {
            "jest" | "jest.js" => Some(0),
            "react-scripts" => through(arguments, "test"),
            _ => None,
        }
    }

    fn options(&self, invocation: &Invocation) -> String {
        format!("--ci --bail=0 --watchAll=false --json --outputFile={}/jest.json", invocation.scratch)
    }

    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        Some([vec!["--runTestsByPath".into()], invocation.each_file(|path| invocation.absolute(path))].concat())
    }

    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        read(&run.scratch_file("jest.json")?, &run.project.root, results);
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Run {
    test_results: Vec<File>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    name: String,
    status: String,
    message: String,
    assertion_results: Vec<Test>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Test {
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
    failure_messages: Option<Vec<String>>,
}

pub(super) fn read(text: &str, root: &str, results: &mut Results) {
    for file in serde_json::from_str::<Run>(text).unwrap_or_default().test_results {
        let path = file.name.strip_prefix(root).map_or(file.name.as_str(), |path| path.trim_start_matches('/'));
        if file.status == "failed" && file.assertion_results.iter().all(|test| test.status != "failed") {
            results.add(path, Status::Failed, Some(path.into()), &file.message);
        }
        for mut test in file.assertion_results {
            let outcome = match test.status.as_str() {
                "passed" => Status::Passed,
                "failed" => Status::Failed,
                _ => Status::Skipped,
            };
            test.ancestor_titles.push(test.title);
            let name = format!("{path}::{}", test.ancestor_titles.join(" > "));
            results.add(&name, outcome, Some(path.into()), &test.failure_messages.unwrap_or_default().join("\n"));
        }
    }
}
