//! Takes the name of a data set on the Hugging Face hub, and gives the files of one split.

use std::fs::File;
use std::io::Seek;

use anyhow::{Context, Result, ensure};
use offshoot_net::Hub;
use serde::Deserialize;

/// In order of preference, for a data set that has its rows in several formats.
const FORMATS: [&str; 4] = [".parquet", ".jsonl", ".jsonl.gz", ".json"];

#[derive(Deserialize)]
struct Dataset {
    sha: String,
    siblings: Vec<Sibling>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

/// Whether `text` reads as `owner/name` rather than as the path of a file that is missing.
pub fn is_dataset_name(text: &str) -> bool {
    let is_word = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    text.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name))
        && !FORMATS.iter().any(|format| text.to_lowercase().ends_with(format))
}

/// The files of one split. They hold the answers, so they are given no name on disk.
pub fn download(dataset: &str, split: &str) -> Result<Vec<(String, File)>> {
    let hub = Hub::from_env();
    let list = || anyhow::Ok(hub.get(&format!("api/datasets/{dataset}"), 0)?.json::<Dataset>()?);
    let listing =
        list().with_context(|| format!("{dataset} is not a file here, and cannot be fetched as a data set"))?;
    let all: Vec<&str> = listing.siblings.iter().map(|sibling| sibling.rfilename.as_str()).collect();
    let names = files_of_split(&all, split);
    ensure!(!names.is_empty(), "{dataset} has no split `{split}`: choose one with --split (files: {})", all.join(", "));
    let fetch = |name: &str| {
        let mut file = tempfile::tempfile()?;
        hub.get(&format!("datasets/{dataset}/resolve/{}/{name}", listing.sha), 0)?.copy_to(&mut file)?;
        file.rewind()?;
        anyhow::Ok((name.to_owned(), file))
    };
    names.into_iter().map(|name| fetch(name).with_context(|| format!("cannot download {name} of {dataset}"))).collect()
}

/// By the hub's conventions: `data/test-00000-of-00002.parquet`, `test.jsonl` or `default/test/0000.parquet`.
fn files_of_split<'a>(names: &[&'a str], split: &str) -> Vec<&'a str> {
    let names_split = |part: &str| {
        part.strip_prefix(split).is_some_and(|rest| {
            rest.is_empty()
                || rest.starts_with('.')
                || rest.strip_prefix('-').is_some_and(|shard| shard.starts_with(|c: char| c.is_ascii_digit()))
        })
    };
    let in_format = |format: &&str| -> Vec<&str> {
        names.iter().copied().filter(|name| name.ends_with(format) && name.split('/').any(names_split)).collect()
    };
    let mut files = FORMATS.iter().map(in_format).find(|files| !files.is_empty()).unwrap_or_default();
    files.sort_unstable();
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_file_is_not_taken_for_a_data_set() {
        assert!(is_dataset_name("SWE-bench/SWE-bench_Verified"));
        for path in ["data/tasks.jsonl", "data/TASKS.JSON", "./tasks", "../tasks", "/tasks", "a/b/c", "tasks"] {
            assert!(!is_dataset_name(path), "{path}");
        }
    }

    #[test]
    fn a_split_takes_its_own_shards_in_one_format() {
        let names = ["d/test-01.parquet", "d/test-00.parquet", "d/test_lite-00.parquet", "test.jsonl", "dev/0.json"];
        assert_eq!(files_of_split(&names, "test"), ["d/test-00.parquet", "d/test-01.parquet"]);
        assert_eq!(files_of_split(&names, "dev"), ["dev/0.json"]);
        assert!(files_of_split(&names, "train").is_empty());
    }
}
