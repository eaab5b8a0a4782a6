//! Takes the arguments of `select`, and gives the patches that they name: diffs, branches, worktrees, or one task's
//! patches from files of SWE-bench predictions or of Trae's candidates.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use offshoot_batch::{input, pools};
use offshoot_engine::Submission;
use offshoot_history::{MAX_ATTEMPTS, text};
use offshoot_sandbox::checkout::{self, Work};
use serde_json::Value;

use crate::ui::{terminal, words};

const LARGEST_FILE: u64 = 256 << 20;

enum Source<'a> {
    Patch(Submission),
    Tasks(&'a Path, Vec<Task>),
}

struct Task {
    id: String,
    /// Empty if the file does not have it.
    issue: String,
    patches: Vec<Submission>,
}

/// The patches, and the issue if a file has it.
pub fn read(repository: &Path, names: &[PathBuf], instance: Option<&str>) -> Result<(Vec<Submission>, String)> {
    let sources: Vec<_> = names.iter().map(|name| read_one(repository, name)).collect::<Result<_>>()?;
    let instance = instance.map_or_else(|| only_instance(&sources), |id| Ok(id.to_owned()))?;
    let (mut patches, mut issue) = (Vec::new(), String::new());
    for source in sources {
        match source {
            Source::Patch(patch) => patches.push(patch),
            Source::Tasks(path, mut tasks) => {
                let (file, first) = (path.display(), tasks[0].id.clone());
                tasks.retain(|task| task.id == instance);
                ensure!(
                    !tasks.is_empty(),
                    "{file} has no task `{instance}`. Name one that it has, as in --instance {first}"
                );
                for task in tasks {
                    patches.extend(task.patches);
                    issue = if task.issue.is_empty() { issue } else { task.issue };
                }
            }
        }
    }
    ensure!(patches.len() <= MAX_ATTEMPTS, "there are more than {MAX_ATTEMPTS} patches. Choose in parts");
    ensure!(!patches.is_empty(), "the task has no patches. Name another with --instance");
    Ok((patches, issue))
}

/// The one task that all the files have.
fn only_instance(sources: &[Source]) -> Result<String> {
    let mut files = sources.iter().filter_map(|source| match source {
        Source::Tasks(_, tasks) => Some(tasks.iter().map(|task| task.id.as_str())),
        Source::Patch(_) => None,
    });
    let Some(first) = files.next() else { return Ok(String::new()) };
    let (others, mut seen): (Vec<HashSet<_>>, _) = (files.map(Iterator::collect).collect(), HashSet::new());
    match first.filter(|id| seen.insert(*id) && others.iter().all(|ids| ids.contains(id))).collect::<Vec<_>>()[..] {
        [] => bail!("the files have no task in common. Give files with patches for the same task"),
        [id] => Ok(id.to_owned()),
        ref ids => bail!("there are patches for {} tasks. Name one, as in --instance {}", ids.len(), ids[0]),
    }
}

/// A file comes before a branch of the same name.
fn read_one<'a>(repository: &Path, name: &'a Path) -> Result<Source<'a>> {
    let label = name.display().to_string();
    if name != Path::new("-") && (name.is_dir() || !name.exists()) {
        let found = if name.is_dir() { "a directory, but not the top of a worktree" } else { "no such file" };
        let Work { patch, left_out } = checkout::work_in(repository, name)?.with_context(|| {
            format!("cannot read {label}: there is {found}, and no such branch. `git branch --all` lists the branches")
        })?;
        if !left_out.is_empty() {
            let paths = words::some_of(&left_out, 5);
            terminal::note(&format!("left out of {label} as secret, too large or another repository: {paths}"));
        }
        if patch.is_empty() {
            terminal::note(&format!("{label} has no change that the checkout lacks, so it is no candidate."));
        }
        return Ok(Source::Patch(Submission { label, bytes: patch.into_bytes(), ..Submission::default() }));
    }
    let bytes = input::read_bytes(name, LARGEST_FILE)?;
    if !is_json(name, &text::decode(&bytes)) {
        return Ok(Source::Patch(Submission { label, bytes, ..Submission::default() }));
    }
    if let Some(predictions) = predictions(&label, &bytes)? {
        return Ok(Source::Tasks(name, predictions));
    }
    let tasks = pools::parse(name, &bytes)?.into_iter().map(|pool| pool.task);
    Ok(Source::Tasks(name, tasks.map(|it| Task { id: it.instance_id, issue: it.issue, patches: it.patches }).collect()))
}

/// `None` if the file holds no prediction.
fn predictions(file: &str, bytes: &[u8]) -> Result<Option<Vec<Task>>> {
    let mut records = Vec::new();
    input::json_records(bytes, |line, record| records.push((line, record)))
        .with_context(|| format!("cannot read {file}"))?;
    if !records.iter().any(|(_, record)| record.as_ref().is_ok_and(|it| field(it, "model_patch").is_some())) {
        return Ok(None);
    }
    let task = |record: Value| {
        let text = |name| field(&record, name).and_then(Value::as_str);
        let patch = field(&record, "model_patch").filter(|patch| patch.is_string() || patch.is_null());
        let bytes = patch.context("it has no text as `model_patch`")?.as_str().unwrap_or_default().into();
        let label = text("model_name_or_path").map_or_else(|| file.to_owned(), |model| format!("{model} in {file}"));
        anyhow::Ok(Task {
            id: text("instance_id").context("it has no `instance_id`")?.to_owned(),
            issue: text("problem_statement").unwrap_or_default().to_owned(),
            patches: vec![Submission { label, bytes, ..Submission::default() }],
        })
    };
    let read = |(line, record): (usize, Result<Value>)| {
        record.and_then(task).with_context(|| format!("line {line} of {file} is not a prediction"))
    };
    records.into_iter().map(read).collect::<Result<_>>().map(Some)
}

fn field<'a>(record: &'a Value, name: &str) -> Option<&'a Value> {
    record.as_object()?.iter().find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

/// An object or a list of them. A patch may start with a bracket too, as in `[PATCH] Fix the mean`.
fn is_json(path: &Path, text: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
        || text.trim_start().trim_start_matches('[').trim_start().starts_with('{')
}
