//! The JSON lines that our own hooks write for Python's runners and Node's.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::report::{Results, Status, UNFINISHED};

#[derive(Deserialize)]
struct Line {
    id: String,
    outcome: String,
    file: Option<String>,
    #[serde(default)]
    message: String,
    #[serde(default)]
    seconds: f64,
}

pub fn read(text: &str, results: &mut Results) {
    let mut running = BTreeMap::new();
    for line in text.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok()) {
        let outcome = match line.outcome.as_str() {
            "started" => {
                running.insert(line.id, line.file);
                continue;
            }
            "interrupted" => {
                results.interrupted = true;
                continue;
            }
            "passed" => Status::Passed,
            "skipped" => Status::Skipped,
            _ => Status::Failed,
        };
        if outcome == Status::Passed {
            results.slowest_seconds = results.slowest_seconds.max(line.seconds);
        }
        running.remove(&line.id);
        results.add(&line.id, outcome, line.file, &line.message);
    }
    for (id, file) in running {
        results.add(&id, Status::Failed, file, UNFINISHED);
    }
}
