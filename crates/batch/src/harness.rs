//! Takes a row of a data set, and gives what that data set's own harness assumes: the image, the repository's place,
//! the task's text and the form of predictions.

use std::sync::LazyLock;

use offshoot_syntax::words::pattern;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Columns that only tell which data set a row is from. Their values are never read.
pub const MARKS: [&str; 5] = ["install_config", "before_repo_set_cmd", "all_hints_text", "commit_urls", "test_cmds"];

/// As in `owner__name.1a2b3c4d.how_the_bug_was_made`.
static SMITH_ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"^.+__.+\.[0-9a-f]{6,40}\..+"));
/// Docker allows no longer tag.
const LONGEST_TAG: usize = 128;

/// Whose conventions a task follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Harness {
    /// SWE-bench with its Lite, Verified and Multilingual sets, and any row that is not recognised.
    #[default]
    SweBench,
    /// SWE-bench Pro.
    Pro,
    /// SWE-bench-Live.
    Live,
    /// SWE-rebench and its leaderboard.
    Rebench,
    /// SWE-rebench V2.
    RebenchV2,
    /// SWE-smith.
    Smith,
}

/// The names in a row. Each is empty if the row lacks it.
pub struct Names<'a> {
    pub id: &'a str,
    /// `owner/name` on GitHub.
    pub repo: &'a str,
    pub image: &'a str,
    pub dockerhub_tag: &'a str,
}

impl Harness {
    /// `has` says whether the row has a value in a column.
    pub(crate) fn of(names: &Names, has: impl Fn(&str) -> bool) -> Harness {
        let has_smith_id = !has("base_commit") && SMITH_ID.is_match(names.id);
        if has_smith_id || names.repo.starts_with("swesmith/") || names.image.contains("swesmith.") {
            Harness::Smith
        } else if names.image.contains("swerebenchv2/") || has("install_config") && has("language") {
            Harness::RebenchV2
        } else if has("install_config") || names.image.contains("swerebench/") {
            // Before Pro, because it has `requirements` too: the list of installed packages.
            Harness::Rebench
        } else if has("dockerhub_tag") || has("before_repo_set_cmd") || has("requirements") && has("interface") {
            Harness::Pro
        } else if ["all_hints_text", "commit_urls", "test_cmds"].into_iter().any(has) {
            Harness::Live
        } else {
            Harness::SweBench
        }
    }

    /// The columns that follow the statement in the task's text, each with its heading.
    pub(crate) fn sections(self) -> &'static [(&'static str, &'static str)] {
        const SECTIONS: [(&str, &str); 2] =
            [("requirements", "Requirements"), ("interface", "New interfaces introduced")];
        match self {
            Harness::Pro => &SECTIONS,
            Harness::Rebench | Harness::RebenchV2 => &SECTIONS[1..],
            Harness::SweBench | Harness::Live | Harness::Smith => &[],
        }
    }

    /// The image that is published for a row that names none.
    pub(crate) fn image(self, names: &Names) -> String {
        let plain = |name: &str| name.replace("__", "_1776_").to_lowercase();
        let by_id = |account| format!("docker.io/{account}/sweb.eval.x86_64.{}:latest", plain(names.id));
        match self {
            Harness::SweBench => by_id("swebench"),
            Harness::Live => by_id("starryzhang"),
            Harness::Rebench | Harness::RebenchV2 => by_id("swerebench"),
            Harness::Pro => format!("docker.io/jefzda/sweap-images:{}", pro_tag(names)),
            Harness::Smith => format!("docker.io/swebench/swesmith.x86_64.{}:latest", plain(smith_repository(names))),
        }
    }

    /// Where its images have the repository, if that is not /testbed.
    pub(crate) fn workdir(self, names: &Names) -> Option<String> {
        match self {
            Harness::Pro => Some("/app".into()),
            Harness::RebenchV2 => names.repo.split_once('/').map(|(_, name)| format!("/{name}")),
            _ => None,
        }
    }

    /// Where the task's branch is kept. SWE-smith's images have only those that existed when they were built.
    pub(crate) fn remote(self, names: &Names) -> Option<String> {
        (self == Harness::Smith && names.repo.contains('/')).then(|| format!("https://github.com/{}", names.repo))
    }

    /// Whether the grader resets the repository before it applies a patch.
    pub(crate) fn resets_files(self) -> bool {
        matches!(self, Harness::Pro | Harness::RebenchV2)
    }

    /// Takes SWE-bench's lines of predictions, and gives the one document that this harness reads instead, if any.
    pub fn predictions(self, lines: &str) -> Option<Value> {
        let predictions = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let keyed = |it: Value| (it["instance_id"].as_str().unwrap_or_default().to_owned(), it);
        // SWE-rebench V2 would grade the reference patch in place of one that is not under `patch`.
        let listed =
            |it: Value| json!({"instance_id": it["instance_id"], "patch": it["model_patch"], "prefix": "offshoot"});
        match self {
            Harness::Live => Some(Value::Object(predictions.map(keyed).collect())),
            Harness::Pro | Harness::RebenchV2 => Some(predictions.map(listed).collect()),
            Harness::SweBench | Harness::Rebench | Harness::Smith => None,
        }
    }
}

/// Early releases have no column for it.
fn pro_tag(names: &Names) -> String {
    /// The one task of its repository whose tag is not shortened.
    const IN_FULL: &str = "element-hq__element-web-ec0f940ef0e8e3b61078f145f34dc40d1938e6c5-vnan";
    if !names.dockerhub_tag.is_empty() {
        return names.dockerhub_tag.to_owned();
    }
    let (repo, task) = (names.repo.to_lowercase().replace('/', "."), names.id.trim_start_matches("instance_"));
    let tag = match task {
        IN_FULL => format!("{repo}-{task}"),
        _ => format!(
            "{}-{}",
            repo.replace("element-hq.element-web", "element-hq.element"),
            task.trim_end_matches("-vnan")
        ),
    };
    tag.chars().take(LONGEST_TAG).collect()
}

/// `owner__name.1a2b3c4d`, with which the id starts.
fn smith_repository<'a>(names: &Names<'a>) -> &'a str {
    let from_id = || names.id.rsplit_once('.').map_or(names.id, |(repository, _)| repository);
    names.repo.strip_prefix("swesmith/").unwrap_or_else(from_id)
}
