//! The file that `jest --json` writes.

use serde::Deserialize;

use super::{Outcome, Results};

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

pub fn read(text: &str, root: &str, results: &mut Results) {
    for file in serde_json::from_str::<Run>(text).unwrap_or_default().test_results {
        let path = file.name.strip_prefix(root).map_or(file.name.as_str(), |path| path.trim_start_matches('/'));
        if file.status == "failed" && file.assertion_results.iter().all(|test| test.status != "failed") {
            results.add(path, Outcome::Failed, Some(path.into()), &file.message);
        }
        for mut test in file.assertion_results {
            let outcome = match test.status.as_str() {
                "passed" => Outcome::Passed,
                "failed" => Outcome::Failed,
                _ => Outcome::Skipped,
            };
            test.ancestor_titles.push(test.title);
            let name = format!("{path}::{}", test.ancestor_titles.join(" > "));
            results.add(&name, outcome, Some(path.into()), &test.failure_messages.unwrap_or_default().join("\n"));
        }
    }
}
