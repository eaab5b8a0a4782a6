//! One task of a batch, and the checks that make it safe to use.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Ids name directories, and file systems stop at 255 bytes.
const MAX_ID_BYTES: usize = 200;

const FIELDS: [&str; 8] =
    ["instance_id", "problem_statement", "base_commit", "image", "image_name", "docker_image", "workdir", "repo_path"];

/// Whether an [`Instance`] is made from the column of this name.
pub fn reads_field(name: &str) -> bool {
    FIELDS.iter().any(|field| is_named(name, field))
}

fn is_named(name: &str, field: &str) -> bool {
    name.trim().eq_ignore_ascii_case(field)
}

/// Only these fields survive loading, so no answer (`patch`, `test_patch`, `hints_text`, the test lists, or whatever
/// another data set calls them) can reach a prompt, a test command or the output directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    /// Names the task and its directory.
    pub instance_id: String,
    /// The issue.
    pub problem_statement: String,
    /// The commit to start from, or else `HEAD`.
    pub base_commit: Option<String>,
    /// The container image that the data set names.
    pub image: Option<String>,
    /// Where the repository is inside the image.
    pub workdir: Option<PathBuf>,
    /// A local repository, in place of the image's.
    pub repo_path: Option<PathBuf>,
}

impl Instance {
    /// Reads one record. A relative `repo_path` starts at `directory`.
    pub fn from_record(record: &Value, directory: &Path) -> Result<Instance> {
        ensure!(record.is_object(), "expected an object");
        let instance_id = text(record, "instance_id")?.context("`instance_id` is missing")?;
        check_id(&instance_id)?;
        let image = [text(record, "image")?, text(record, "image_name")?, text(record, "docker_image")?];
        let instance = Instance {
            instance_id,
            problem_statement: text(record, "problem_statement")?.context("`problem_statement` is missing or empty")?,
            base_commit: text(record, "base_commit")?,
            image: image.into_iter().flatten().next(),
            workdir: text(record, "workdir")?.map(PathBuf::from),
            repo_path: text(record, "repo_path")?.map(|path| directory.join(path)),
        };
        for (field, value) in [("base_commit", &instance.base_commit), ("image", &instance.image)] {
            ensure!(!value.as_ref().is_some_and(|value| value.starts_with('-')), "`{field}` must not start with `-`");
        }
        ensure!(instance.workdir.as_deref().is_none_or(Path::is_absolute), "`workdir` must be an absolute path");
        Ok(instance)
    }

    /// The image that it runs in: its own, or `default`, or else the one that SWE-bench publishes for its id.
    /// A local repository needs none.
    pub fn image_or(&self, default: Option<&str>) -> Option<String> {
        let name = self.instance_id.replace("__", "_1776_").to_lowercase();
        let official = self.repo_path.is_none().then(|| format!("docker.io/swebench/sweb.eval.x86_64.{name}:latest"));
        self.image.clone().or(default.map(str::to_owned)).or(official)
    }

    /// Of the problem, and not of where it is run: a moved repository or a corrected image is the same task.
    pub fn digest(&self) -> String {
        let problem = format!("{:?}{}", self.base_commit, self.problem_statement);
        blake3::hash(problem.as_bytes()).to_hex()[..16].to_owned()
    }

    pub(crate) fn seed(&self) -> u64 {
        seed_of(&self.instance_id)
    }
}

/// What the task with this id adds to the batch's seed.
pub fn seed_of(id: &str) -> u64 {
    let [a, b, c, ..] = *blake3::hash(id.as_bytes()).as_bytes();
    u32::from_le_bytes([a, b, c, 0]).into()
}

/// A field's text, trimmed. Tables write a missing value as null or as an empty string, and a numeric id as a number.
fn text(record: &Value, field: &str) -> Result<Option<String>> {
    let mut fields = record.as_object().into_iter().flatten();
    match fields.find(|(name, _)| is_named(name, field)).map_or(&Value::Null, |(_, value)| value) {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
        Value::Number(number) if field == "instance_id" => Ok(Some(number.to_string())),
        _ => bail!("`{field}` must be a string"),
    }
}

fn check_id(id: &str) -> Result<()> {
    ensure!(id.len() <= MAX_ID_BYTES, "`instance_id` is longer than {MAX_ID_BYTES} bytes");
    let names_a_directory = !matches!(id, "." | "..") && !id.contains(|c: char| c == '/' || c.is_control());
    ensure!(names_a_directory, "`instance_id` {id:?} cannot name a directory: leave out `/` and control characters");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn images_follow_the_official_naming() {
        let record = json!({"instance_id": "PyCQA__pylint-1", "problem_statement": "x"});
        let image = Instance::from_record(&record, Path::new("/")).unwrap().image_or(None).unwrap();
        assert_eq!(image, "docker.io/swebench/sweb.eval.x86_64.pycqa_1776_pylint-1:latest");
    }

    #[test]
    fn values_that_would_act_as_paths_or_options_are_refused() {
        for (field, value) in
            [("instance_id", "../x"), ("instance_id", ".."), ("image", "--privileged"), ("base_commit", "--all")]
        {
            let mut record = json!({"instance_id": "a", "problem_statement": "x"});
            record[field] = value.into();
            let error = Instance::from_record(&record, Path::new("/")).unwrap_err();
            assert!(error.to_string().contains(field), "{error}");
        }
    }
}
