//! The results so far, and the predictions made from them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use crate::directory::{self, Directory};
use crate::instance::Instance;
use crate::record::Record;

/// Each task's latest record, by id.
pub struct Results {
    records: BTreeMap<String, Record>,
    is_published: bool,
    next_publication: Instant,
}

impl Results {
    pub(crate) fn of(records: impl IntoIterator<Item = Record>) -> Results {
        let records = records.into_iter().map(|record| (record.instance_id.clone(), record)).collect();
        Results { records, is_published: false, next_publication: Instant::now() }
    }

    /// Every result in the directory, with those of `instances` brought up to date.
    pub fn load(directory: &Directory, instances: &[Instance]) -> Result<Results> {
        let mut results = Results::of(directory.saved_records()?);
        for instance in instances {
            results.records.remove(&instance.instance_id);
            directory.record(instance).into_iter().for_each(|record| results.insert(record));
        }
        Ok(results)
    }

    pub(crate) fn insert(&mut self, record: Record) {
        self.records.insert(record.instance_id.clone(), record);
        self.is_published = false;
    }

    pub(crate) fn get(&self, instance: &Instance) -> Option<&Record> {
        self.records.get(&instance.instance_id)
    }

    pub(crate) fn is_finished(&self, instance: &Instance) -> bool {
        self.get(instance).is_some_and(|record| record.finished)
    }

    /// The results of those of `instances` that are finished.
    pub fn finished<'a>(&'a self, instances: &'a [Instance]) -> impl Iterator<Item = &'a Record> {
        instances.iter().filter_map(|instance| self.get(instance)).filter(|record| record.finished)
    }

    pub(crate) fn spent<'a>(&self, instances: impl IntoIterator<Item = &'a Instance>) -> f64 {
        instances.into_iter().filter_map(|instance| self.get(instance)).fold(0.0, |sum, record| sum + record.cost())
    }

    /// One line a task, by id, as SWE-bench's harness reads them.
    pub fn predictions(&self) -> String {
        self.records.values().map(|record| prediction_line(record, &record.patch)).collect()
    }

    /// Writes `predictions.json` too, if the harness of these instances does not read SWE-bench's lines.
    pub fn publish_for_harness(&self, directory: &Directory, instances: &[Instance]) -> Result<()> {
        let lines = self.predictions();
        let document = instances.iter().find_map(|instance| instance.harness.predictions(&lines));
        document.map_or(Ok(()), |it| directory::write_json(&directory.predictions().with_extension("json"), &it))
    }

    pub(crate) fn publish(&mut self, directory: &Directory) -> Result<()> {
        let start = Instant::now();
        directory::write(&directory.predictions(), self.predictions().as_bytes())?;
        self.is_published = true;
        // The file is written whole, so spacing the writes by their cost keeps a large batch linear.
        self.next_publication = Instant::now() + (start.elapsed() * 50).max(Duration::from_millis(200));
        Ok(())
    }

    /// Keeps the predictions nearly up to date while work goes on.
    pub fn publish_when_due(&mut self, directory: &Directory) {
        if !self.is_published && Instant::now() >= self.next_publication {
            // A full disk must not stop the tasks that still work. The last write reports it, if it lasts.
            let _ = self.publish(directory);
        }
    }
}

/// The line that offers `patch` for the record's task.
pub fn prediction_line(record: &Record, patch: &str) -> String {
    let model = format!("offshoot/{}", record.model);
    format!("{}\n", json!({"instance_id": record.instance_id, "model_name_or_path": model, "model_patch": patch}))
}

/// SWE-bench's harness reuses the results of a run id that it has seen, so this one changes with the predictions.
pub fn grading_id(predictions: &str) -> String {
    format!("offshoot-{}", &blake3::hash(predictions.as_bytes()).to_hex()[..12])
}
