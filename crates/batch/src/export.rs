//! Takes a batch, and writes every candidate of its finished tasks as predictions for SWE-bench's harness.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::directory::{self, Directory, StoredTask};
use crate::grades::{Grade, Grades, digest};
use crate::results::{grading_id, prediction_line};
use crate::stages::Stage;

/// What an export wrote.
pub struct Exported {
    /// Each is named after the run id to grade it under.
    pub files: Vec<PathBuf>,
    /// How many patches they hold.
    pub written: usize,
    /// How many of the batch's distinct patches had a grade.
    pub graded: usize,
}

/// The harness takes one patch a task, so the k-th file has each task's k-th distinct patch.
///
/// Those that have a grade are left out, unless `all` are wanted.
pub fn export(batch: &Directory, output: &Path, all: bool) -> Result<Exported> {
    Grades::update(batch, |grades| {
        let mut files: Vec<(String, BTreeMap<String, String>)> = Vec::new();
        let (mut finished, mut graded) = (0, 0);
        for StoredTask { id, record, run } in batch.tasks()? {
            let Some((record, run)) = record.filter(|record| record.finished).zip(run) else { continue };
            let (tree, mut seen) = (run.database()?.tree()?, HashSet::new());
            let candidates = Stage::all_of(&tree).into_iter().flat_map(|stage| stage.patches());
            let patches = candidates.chain([record.patch.clone()]);
            let mut patches: Vec<_> = patches.filter(|patch| !patch.is_empty() && seen.insert(digest(patch))).collect();
            let has_grade = |patch: &String| grades.of(&id, patch).is_some_and(|grade| grade != Grade::Error);
            (finished, graded) = (finished + 1, graded + patches.iter().filter(|patch| has_grade(patch)).count());
            patches.retain(|patch| all || !has_grade(patch));
            files.resize_with(files.len().max(patches.len()), Default::default);
            for (patch, (lines, digests)) in patches.iter().zip(&mut files) {
                lines.push_str(&prediction_line(&record, patch));
                digests.insert(id.clone(), digest(patch));
            }
        }
        ensure!(finished > 0, "{} has no finished task. Run the batch first", batch.path().display());
        let mut exported = Exported { files: Vec::new(), written: 0, graded };
        for (lines, digests) in files {
            let run_id = grading_id(&lines);
            let file = output.join(format!("{run_id}.jsonl"));
            directory::write(&file, lines.as_bytes()).context("choose another -o")?;
            exported.written += digests.len();
            exported.files.push(file);
            grades.note_export(run_id, digests);
        }
        Ok(exported)
    })
}
