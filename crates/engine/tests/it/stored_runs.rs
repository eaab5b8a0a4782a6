//! Runs that a release stored must open whole for ever. Never edit a fixture: add one for each new format.

use serde_json::{Value, json};

use offshoot_engine::outcome::Outcome;
use offshoot_history::store::{Store, StoreError, StoredRun};
use std::path::Path;

/// A database as SQL, and what `--json` printed for it then.
const STORED: [(&str, &str); 3] = [
    (include_str!("stored_runs/1-auto.sql"), include_str!("stored_runs/1-auto.json")),
    (include_str!("stored_runs/1-mcts.sql"), include_str!("stored_runs/1-mcts.json")),
    (include_str!("stored_runs/1-select.sql"), include_str!("stored_runs/1-select.json")),
];

fn restore(directory: &Path, sql: &str) -> StoredRun {
    let run = Store::new(directory).create().unwrap();
    rusqlite::Connection::open(run.dir.join("run.db")).unwrap().execute_batch(sql).unwrap();
    run
}

/// Later releases may add fields.
fn assert_holds(now: &Value, then: &Value) {
    match then {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| assert_holds(&now[name], field)),
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()));
            items.iter().enumerate().for_each(|(index, item)| assert_holds(&now[index], item));
        }
        _ => assert_eq!(now, then),
    }
}

#[test]
fn every_released_format_opens_whole() {
    for (sql, printed) in STORED {
        let (directory, printed) = (tempfile::tempdir().unwrap(), serde_json::from_str::<Value>(printed).unwrap());
        let database = restore(directory.path(), sql).database().unwrap();
        let mut outcome = Outcome::of(printed["run"].as_str().unwrap(), &database.tree().unwrap());
        // The first release printed a negative saving as 0.
        outcome.savings.tokens = outcome.savings.tokens.max(0);
        outcome.savings.cost_usd = outcome.savings.cost_usd.map(|saved| saved.max(0.0));
        assert_holds(&serde_json::to_value(&outcome).unwrap(), &printed);
        assert_eq!(database.changes_of(outcome.good_patch().unwrap()).unwrap().len(), 1);
    }
}

#[test]
fn every_outline_leads_back_to_its_whole_step() {
    for (sql, _) in &STORED[..2] {
        let directory = tempfile::tempdir().unwrap();
        let database = restore(directory.path(), sql).database().unwrap();
        let transcript = database.transcript().unwrap();
        for outline in transcript.tree.attempts.iter().flat_map(|attempt| &attempt.steps) {
            let step = database.step(outline).unwrap();
            assert_eq!((outline.paragraphs, outline.has_error), (step.paragraphs(), step.has_error()));
            assert_eq!(json!(transcript.step(outline).1), json!(step));
        }
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let directory = tempfile::tempdir().unwrap();
    let run = restore(directory.path(), "PRAGMA user_version = 1000");
    assert!(matches!(run.database(), Err(StoreError::TooNew { found: 1000, .. })));
}
