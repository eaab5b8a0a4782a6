//! Takes the reports of SWE-bench's harness, and keeps in the batch's `grades.json` what they say of each patch.
//!
//! A grade belongs to a patch's text, so it outlives any change to which attempt made it or which one was chosen.
//! The harness writes two kinds of report, and either is enough:
//!
//! ```text
//! logs/run_evaluation/RUN/MODEL/ID/   patch.diff, and report.json unless run_instance.log says why there is none
//! MODEL.RUN.json                      lists of ids, which tell of patches only if we chose RUN
//! ```

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use walkdir::WalkDir;

use crate::directory::{self, Directory};
use crate::input;
use crate::results::{Results, grading_id};

const LARGEST_REPORT: u64 = 256 << 20;
/// From the directory that the harness ran in down to a `patch.diff`.
const DEEPEST_REPORT: usize = 6;
/// What the harness logs, in place of a report, of a patch that is itself at fault.
const FAULTS_OF_THE_PATCH: [&str; 2] = [">>>>> Patch Apply Failed", "Test timed out after"];

/// What the harness made of a patch.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Resolved,
    Unresolved,
    /// It could not tell. That counts as unresolved, as in its own figures, until another report says more.
    Error,
}

/// A batch's grades.
#[derive(Default, Serialize, Deserialize)]
pub struct Grades {
    /// By task, and then by the patch's [`digest`].
    grades: BTreeMap<String, BTreeMap<String, Grade>>,
    /// The digest of each task's patch, by the run id that its predictions were given.
    runs: BTreeMap<String, BTreeMap<String, String>>,
}

/// The harness's report of a whole run.
#[derive(Deserialize)]
struct RunReport {
    resolved_ids: Vec<String>,
    #[serde(default)]
    unresolved_ids: Vec<String>,
    #[serde(default)]
    error_ids: Vec<String>,
}

pub fn digest(patch: &str) -> String {
    blake3::hash(patch.as_bytes()).to_hex()[..16].to_owned()
}

impl Grades {
    /// Lets `change` work on the batch's grades, and saves them if it succeeds.
    pub fn update<T>(batch: &Directory, change: impl FnOnce(&mut Grades) -> Result<T>) -> Result<T> {
        let _lock = directory::wait_for_lock(batch.path(), "grades.lock")?;
        let file = batch.path().join("grades.json");
        // They can all be read from the reports again.
        let mut grades = directory::read_json(&file).unwrap_or_default();
        let result = change(&mut grades)?;
        directory::write_json(&file, &grades).map(|()| result)
    }

    /// The batch's grades, with those added that are in `reports`: files, or directories to search.
    pub fn with_reports(batch: &Directory, reports: &[PathBuf]) -> Result<Grades> {
        if !reports.is_empty() {
            Grades::update(batch, |grades| {
                let records: Vec<_> = batch.saved_records()?.collect();
                let chosen = records.iter().map(|it| (it.instance_id.clone(), digest(&it.patch))).collect();
                grades.note_export(grading_id(&Results::of(records).predictions()), chosen);
                reports.iter().try_for_each(|path| grades.read(batch, path))
            })?;
        }
        Ok(directory::read_json(&batch.path().join("grades.json")).unwrap_or_default())
    }

    /// The harness does not run an empty patch, and counts it as unresolved.
    pub fn of(&self, id: &str, patch: &str) -> Option<Grade> {
        if patch.is_empty() { Some(Grade::Unresolved) } else { self.grades.get(id)?.get(&digest(patch)).copied() }
    }

    /// Remembers which patches a run id stands for.
    pub fn note_export(&mut self, run_id: String, digests: BTreeMap<String, String>) {
        self.runs.insert(run_id, digests);
    }

    fn read(&mut self, batch: &Directory, path: &Path) -> Result<()> {
        path.metadata().with_context(|| format!("cannot read {}. Check --reports", path.display()))?;
        // A task's report says nothing without the patch that lies beside it.
        let path = if path.ends_with("report.json") { path.with_file_name("patch.diff") } else { path.to_owned() };
        let found = WalkDir::new(path).max_depth(DEEPEST_REPORT).into_iter().flatten();
        let is_report = |file: &PathBuf| file.ends_with("patch.diff") || self.run_named_by(file).is_some();
        let mut files: Vec<_> = found.map(walkdir::DirEntry::into_path).filter(is_report).collect();
        // Where a flaky test gave one patch two grades, the later holds.
        files.sort_by_cached_key(|file| (file.metadata().and_then(|it| it.modified()).ok(), file.clone()));
        for file in files {
            match self.run_named_by(&file).cloned() {
                Some(digests) => self.read_run(&file, &digests)?,
                None => _ = self.read_task(batch, &file),
            }
        }
        Ok(())
    }

    fn run_named_by(&self, file: &Path) -> Option<&BTreeMap<String, String>> {
        let name = file.file_name()?.to_str()?.strip_suffix(".json")?;
        self.runs.iter().find(|(run_id, _)| name.contains(*run_id)).map(|(_, digests)| digests)
    }

    fn read_run(&mut self, file: &Path, digests: &BTreeMap<String, String>) -> Result<()> {
        let report: RunReport = serde_json::from_value(read_report(file)?)
            .with_context(|| format!("{} is no report of the harness. Remove it, or grade again", file.display()))?;
        let RunReport { resolved_ids, unresolved_ids, error_ids } = report;
        for (ids, grade) in
            [(error_ids, Grade::Error), (unresolved_ids, Grade::Unresolved), (resolved_ids, Grade::Resolved)]
        {
            for (id, digest) in ids.iter().filter_map(|id| digests.get_key_value(id)) {
                self.add(id, digest.clone(), grade);
            }
        }
        Ok(())
    }

    /// A task that the harness has not finished with, or that is not the batch's, gives nothing.
    fn read_task(&mut self, batch: &Directory, patch: &Path) -> Option<()> {
        let logs = patch.parent()?;
        let id = logs.file_name()?.to_str().filter(|id| batch.task(id).is_dir())?;
        let reported = read_report(&logs.join("report.json")).ok().and_then(|it| it[id]["resolved"].as_bool());
        let is_faulty = || {
            let log = fs::read(logs.join("run_instance.log")).ok()?;
            FAULTS_OF_THE_PATCH.iter().any(|fault| String::from_utf8_lossy(&log).contains(fault)).then_some(false)
        };
        let grade = if reported.or_else(is_faulty)? { Grade::Resolved } else { Grade::Unresolved };
        self.add(id, digest(&read_patch(patch)?), grade);
        Some(())
    }

    fn add(&mut self, id: &str, digest: String, grade: Grade) {
        let known = self.grades.entry(id.to_owned()).or_default().entry(digest).or_insert(grade);
        if grade != Grade::Error {
            *known = grade;
        }
    }
}

/// On Windows the harness ends every line with CRLF. The header tells that from a patch to a file with such lines.
fn read_patch(file: &Path) -> Option<String> {
    let bytes = fs::read(file).ok()?;
    let patch = input::decode(&bytes, encoding_rs::UTF_8).ok()?;
    Some(if patch.split('\n').next()?.ends_with('\r') { patch.replace("\r\n", "\n") } else { patch.into_owned() })
}

fn read_report(file: &Path) -> Result<Value> {
    let bytes = input::read_bytes(file, LARGEST_REPORT)?;
    let parse = || anyhow::Ok(serde_json::from_str(&input::decode(&bytes, encoding_rs::UTF_8)?)?);
    parse().with_context(|| format!("{} is damaged. Remove it, or grade again", file.display()))
}
