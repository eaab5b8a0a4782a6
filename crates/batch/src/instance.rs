//! One task of a batch, and the checks that make it safe to use.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use offshoot_sandbox::Options;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::harness::{self, Harness, Names};

/// Ids name directories, and file systems stop at 255 bytes.
const MAX_ID_BYTES: usize = 200;

const FIELDS: [&str; 13] = [
    "instance_id",
    "problem_statement",
    "base_commit",
    "image",
    "image_name",
    "docker_image",
    "workdir",
    "repo_path",
    "repo",
    "dockerhub_tag",
    "requirements",
    "interface",
    "language",
];

/// Whether an [`Instance`] is made from the column of this name.
pub fn reads_field(name: &str) -> bool {
    FIELDS.iter().any(|field| is_named(name, field))
}

/// Whether it matters only that a record has the column of this name.
pub fn is_mark(name: &str) -> bool {
    harness::MARKS.iter().any(|field| is_named(name, field))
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
    /// The issue, with what the data set's harness adds to it.
    pub problem_statement: String,
    /// The commit or branch to start from, or else `HEAD`.
    pub base_commit: Option<String>,
    /// The container image that the data set names.
    pub image: Option<String>,
    /// Where the repository is inside the image.
    pub workdir: Option<PathBuf>,
    /// A local repository, in place of the image's.
    pub repo_path: Option<PathBuf>,
    /// Whose conventions it follows.
    #[serde(default)]
    pub harness: Harness,
    /// The row's `repo`, as `owner/name`, or nothing.
    #[serde(default)]
    repo: String,
    #[serde(default)]
    dockerhub_tag: String,
}

impl Instance {
    /// Reads one record. A relative `repo_path` starts at `directory`.
    pub fn from_record(record: &Value, directory: &Path) -> Result<Instance> {
        ensure!(record.is_object(), "expected an object");
        let instance_id = text(record, "instance_id")?.context("`instance_id` is missing")?;
        check_id(&instance_id)?;
        let image = [text(record, "image")?, text(record, "image_name")?, text(record, "docker_image")?];
        let image = image.into_iter().flatten().next();
        // Other data sets may use these names for something else.
        let [repo, dockerhub_tag] =
            ["repo", "dockerhub_tag"].map(|name| text(record, name).ok().flatten().unwrap_or_default());
        let names = Names {
            id: &instance_id,
            repo: &repo,
            image: image.as_deref().unwrap_or_default(),
            dockerhub_tag: &dockerhub_tag,
        };
        let harness = Harness::of(&names, |name| match value(record, name) {
            Value::String(text) if name == "base_commit" => !text.trim().is_empty(),
            value => !value.is_null(),
        });
        let mut problem_statement =
            text(record, "problem_statement")?.context("`problem_statement` is missing or empty")?;
        for (field, heading) in harness.sections() {
            problem_statement.extend(text(record, field)?.map(|text| format!("\n\n{heading}:\n{text}")));
        }
        let instance = Instance {
            // SWE-smith keeps each bug on a branch. Where its rows have a commit, its harness passes over that.
            base_commit: if harness == Harness::Smith {
                Some(instance_id.clone())
            } else {
                text(record, "base_commit")?
            },
            workdir: text(record, "workdir")?.map(PathBuf::from),
            repo_path: text(record, "repo_path")?.map(|path| directory.join(path)),
            instance_id,
            problem_statement,
            image,
            harness,
            repo,
            dockerhub_tag,
        };
        for (field, value) in [("base_commit", &instance.base_commit), ("image", &instance.image)] {
            ensure!(!value.as_ref().is_some_and(|value| value.starts_with('-')), "`{field}` must not start with `-`");
        }
        ensure!(instance.workdir.as_deref().is_none_or(Path::is_absolute), "`workdir` must be an absolute path");
        Ok(instance)
    }

    /// The image that it runs in: its own, or `default`, or else the one that its data set publishes.
    /// A local repository needs none.
    pub fn image_or(&self, default: Option<&str>) -> Option<String> {
        let official = self.repo_path.is_none().then(|| self.harness.image(&self.names()));
        self.image.clone().or(default.map(str::to_owned)).or(official)
    }

    /// Makes the sandbox start from this task's repository. An image that it already names is the default.
    pub fn configure(&self, sandbox: &mut Options) {
        // The user's own image may be laid out in any way.
        let is_in_default_image = self.image.is_none() && sandbox.image.is_some();
        let usual_workdir = self.harness.workdir(&self.names()).filter(|_| !is_in_default_image);
        sandbox.image = self.image_or(sandbox.image.as_deref());
        sandbox.in_image = self.repo_path.is_none();
        sandbox.workdir = self.workdir.clone().or(usual_workdir.map(PathBuf::from));
        sandbox.commit = self.base_commit.clone().or(self.repo_path.as_ref().map(|_| "HEAD".into()));
        sandbox.remote = self.harness.remote(&self.names());
        // The parent of the commit that adds SWE-smith's bug is the answer.
        sandbox.without_history = self.harness == Harness::Smith;
        sandbox.discard_edits = self.harness.resets_files();
    }

    fn names(&self) -> Names<'_> {
        let image = self.image.as_deref().unwrap_or_default();
        Names { id: &self.instance_id, repo: &self.repo, image, dockerhub_tag: &self.dockerhub_tag }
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

fn value<'a>(record: &'a Value, field: &str) -> &'a Value {
    let mut fields = record.as_object().into_iter().flatten();
    fields.find(|(name, _)| is_named(name, field)).map_or(&Value::Null, |(_, value)| value)
}

/// A field's text, trimmed. Tables write a missing value as null or as an empty string, and a numeric id as a number.
fn text(record: &Value, field: &str) -> Result<Option<String>> {
    match value(record, field) {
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

    /// The task's text and its sandbox, for a row with these fields.
    fn loaded(mut row: Value) -> (String, Options) {
        row["problem_statement"] = "It breaks.".into();
        let (instance, mut sandbox) = (Instance::from_record(&row, Path::new("/")).unwrap(), Options::default());
        instance.configure(&mut sandbox);
        (instance.problem_statement, sandbox)
    }

    fn in_image(image: &str, commit: &str) -> Options {
        Options { image: Some(image.into()), commit: Some(commit.into()), in_image: true, ..Options::default() }
    }

    #[test]
    fn a_pro_row_has_its_requirements_its_interface_and_its_own_image() {
        let mut row = json!({"instance_id": "instance_Lab__Calc-ab12-vnan", "repo": "Lab/Calc", "base_commit": "c0",
            "requirements": "- It adds.", "interface": "add(a, b)", "dockerhub_tag": "given"});
        let text = "It breaks.\n\nRequirements:\n- It adds.\n\nNew interfaces introduced:\nadd(a, b)";
        let sandbox = |tag| Options {
            workdir: Some("/app".into()),
            discard_edits: true,
            ..in_image(&format!("docker.io/jefzda/sweap-images:{tag}"), "c0")
        };
        assert_eq!(loaded(row.clone()), (text.into(), sandbox("given")));
        row["dockerhub_tag"] = Value::Null;
        assert_eq!(loaded(row), (text.into(), sandbox("lab.calc-Lab__Calc-ab12")));
    }

    #[test]
    fn live_multilingual_and_rebench_rows_get_their_own_images() {
        let image = |account| in_image(&format!("docker.io/{account}/sweb.eval.x86_64.lab_1776_calc-7:latest"), "c0");
        let row = |fields: Value| {
            let mut row =
                json!({"instance_id": "Lab__calc-7", "repo": "Lab/calc", "base_commit": "c0", "hints_text": "h"});
            row.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            loaded(row)
        };
        let plain = || "It breaks.".to_owned();
        assert_eq!(row(json!({"version": "7", "install_config": null})), (plain(), image("swebench")));
        assert_eq!(row(json!({"all_hints_text": "", "test_cmds": ["pytest"]})), (plain(), image("starryzhang")));
        assert_eq!(row(json!({"test_cmds": [], "docker_image": "own"})), (plain(), in_image("own", "c0")));
        let rebench = json!({"install_config": {}, "requirements": "six==1.16", "docker_image": null, "interface": ""});
        assert_eq!(row(rebench), (plain(), image("swerebench")));
        let second = json!({"install_config": {}, "language": "c", "image_name": "own", "interface": "add(a, b)"});
        let sandbox = Options { workdir: Some("/calc".into()), discard_edits: true, ..in_image("own", "c0") };
        assert_eq!(row(second), ("It breaks.\n\nNew interfaces introduced:\nadd(a, b)".into(), sandbox));
    }

    #[test]
    fn a_smith_row_starts_on_its_branch_with_no_history() {
        let id = "Lab__calc.js.1a2b3c4d.lm_rewrite__x1";
        let row = json!({"instance_id": id, "repo": "swesmith/Lab__calc.js.1a2b3c4d", "base_commit": "c0"});
        let sandbox = Options {
            remote: Some("https://github.com/swesmith/Lab__calc.js.1a2b3c4d".into()),
            without_history: true,
            ..in_image("docker.io/swebench/swesmith.x86_64.lab_1776_calc.js.1a2b3c4d:latest", id)
        };
        assert_eq!(loaded(row).1, sandbox);
        assert_eq!(loaded(json!({"instance_id": id})).1, Options { remote: None, ..sandbox });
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
