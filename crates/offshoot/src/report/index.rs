//! A batch: an index, and beside it a directory with a page for each task.

use std::path::Path;

use anyhow::{Context, Result};
use offshoot_batch::{Directory, Record, StoredTask};
use offshoot_history::store::Summary;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use super::RunPage;
use crate::ui::terminal;

#[derive(Serialize)]
struct Row {
    id: String,
    /// Absent, like the task's page, if it has no run that can be read.
    summary: Option<Summary>,
    /// Without its patch, which is on the task's page.
    record: Option<Record>,
    why_empty: Option<String>,
    verification: Option<[&'static str; 2]>,
}

pub fn write_batch(batch: &Directory, index: &Path) -> Result<()> {
    let name = |part: Option<&std::ffi::OsStr>| Some(part?.to_str()?.to_owned());
    let (file, stem) = name(index.file_name()).zip(name(index.file_stem())).context("-o needs a file's name")?;
    let pages = format!("{stem}-tasks");
    let row = |StoredTask { id, record, run }| {
        let page = run.and_then(|run| {
            RunPage::of(&run).inspect_err(|error| terminal::warn(&format!("{id} gets no page: {error}"))).ok()
        });
        let page = page.map(|page| page.in_batch(&file));
        if let Some(page) = &page {
            super::write(&index.with_file_name(&pages).join(format!("{id}.html")), &page.html()?)?;
        }
        let why_empty = record.as_ref().and_then(Record::why_empty);
        let record = record.map(|record| Record { patch: String::new(), ..record });
        let (summary, verification) = page.map(|page| (page.summary, page.verification)).unzip();
        Ok(Row { id, summary, record, why_empty, verification })
    };
    let tasks: Vec<Row> = batch.tasks()?.into_par_iter().map(row).collect::<Result<_>>()?;
    let title = name(batch.path().canonicalize()?.file_name()).unwrap_or_default();
    super::write(index, &super::html(&title, &json!({ "title": title, "pages": pages, "tasks": tasks }))?)
}
