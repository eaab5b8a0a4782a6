//! What a batch cost, and why any patch is empty.

use std::collections::BTreeMap;

use anyhow::Result;
use offshoot_model::Usage;
use serde::Serialize;

use crate::directory::{self, Directory};
use crate::instance::Instance;
use crate::load::Malformed;
use crate::record::{Failure, FailureKind};
use crate::results::{Results, grading_id};

/// Of the selected tasks. The predictions also hold those of earlier selections into the same directory.
#[derive(Serialize)]
pub struct Summary {
    /// How many were selected.
    pub tasks: usize,
    /// How many of them need no more work.
    pub finished: usize,
    /// How many have a patch, finished or not.
    pub with_patch: usize,
    /// By id, the check that a task's patch fails although it was the best.
    pub fails_check: BTreeMap<String, String>,
    /// Ids, by the reason that their patch is empty.
    pub empty: BTreeMap<String, Vec<String>>,
    /// By id. These are tried again by the next run.
    pub failed: BTreeMap<String, Failure>,
    /// Never started, or cut short by a kill.
    pub not_run: Vec<String>,
    /// The records that were skipped.
    pub malformed: Vec<Malformed>,
    /// Whether any task's commands could reach the network.
    pub network: bool,
    /// Of all the selected tasks.
    pub usage: Usage,
    /// The run id to give SWE-bench's harness. It changes with the patches.
    pub grading_id: String,
}

impl Summary {
    /// Sums up the results of `instances`.
    pub fn of(results: &Results, instances: &[Instance], malformed: Vec<Malformed>) -> Summary {
        let records: Vec<_> = instances.iter().filter_map(|instance| results.get(instance)).collect();
        let mut empty: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (why, record) in records.iter().filter_map(|record| Some((record.why_empty()?, record))) {
            empty.entry(why).or_default().push(record.instance_id.clone());
        }
        let has_ended =
            |instance: &&Instance| results.get(instance).is_some_and(|it| it.finished || it.failure.is_some());
        let with_patch = || records.iter().filter(|record| !record.patch.is_empty());
        Summary {
            tasks: instances.len(),
            finished: records.iter().filter(|record| record.finished).count(),
            with_patch: with_patch().count(),
            fails_check: with_patch()
                .filter_map(|it| Some((it.instance_id.clone(), it.fails_check.clone()?)))
                .collect(),
            empty,
            failed: records.iter().filter_map(|it| Some((it.instance_id.clone(), it.failure.clone()?))).collect(),
            not_run: instances.iter().filter(|it| !has_ended(it)).map(|it| it.instance_id.clone()).collect(),
            malformed,
            network: records.iter().any(|record| record.network),
            usage: records.iter().map(|record| record.usage).sum(),
            grading_id: grading_id(&results.predictions()),
        }
    }

    /// Whether nothing but the total budget kept a task from finishing.
    pub fn only_lacked_money(&self) -> bool {
        !self.failed.is_empty() && self.failed.values().all(|failure| failure.kind == FailureKind::TotalBudget)
    }

    /// Writes `summary.json`.
    pub fn save(&self, directory: &Directory) -> Result<()> {
        directory::write_json(&directory.path().join("summary.json"), self)
    }
}
