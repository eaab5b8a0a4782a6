//! The events of `go test -json`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Outcome, Results, UNFINISHED};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    test: Option<String>,
    output: String,
}

/// Returns the output as a person would have seen it.
pub fn read(text: &str, results: &mut Results) -> String {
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
            "pass" => Outcome::Passed,
            "fail" => Outcome::Failed,
            "skip" => Outcome::Skipped,
            "run" => {
                running.insert(name, String::new());
                continue;
            }
            _ => {
                running.entry(name).and_modify(|output| output.push_str(&event.output));
                continue;
            }
        };
        results.add(&name, outcome, None, &running.remove(&name).unwrap_or_default());
    }
    for (name, output) in running {
        results.add(&name, Outcome::Failed, None, &format!("{UNFINISHED}\n{output}"));
    }
    plain
}
