//! Picks the test files nearest to a change, for a suite too slow to run whole.
//!
//! The choice depends on which files changed and on the issue, not on how they changed, so rival patches to the same
//! files face the same tests and share one run on the base.

use std::collections::{BTreeMap, BTreeSet};

use offshoot_syntax::paths::file_name;
use offshoot_syntax::words::identifiers;
use offshoot_testrun::Project;

/// The nearest files are run whatever their size. A huge one further off would take most of the time.
const ALWAYS_RUN: usize = 2;
/// Names that files all over a project have, so that only the directory says what such a file is about.
const GENERIC: &[&str] = &["__init__", "base", "common", "core", "index", "lib", "mod", "src", "util", "utils"];

/// How often each wanted word occurs in one test file.
type Counts<'a> = BTreeMap<&'a str, f64>;

/// Ranks by two signs with equal say: words shared with the changed files' paths, and use of the names that the
/// issue shares with those files. Rare words count for more.
pub fn tests_near(
    project: &Project,
    tests: &[&str],
    changed: &BTreeSet<&str>,
    issue: &str,
    (most_files, most_bytes): (usize, u64),
) -> Vec<String> {
    let mut path_words: BTreeMap<String, f64> = BTreeMap::new();
    for path in changed {
        path_words.extend(parts(path).filter(|part| !GENERIC.contains(&part.as_str())).map(|part| (part, 1.0)));
    }
    path_words.extend(changed.iter().flat_map(|path| parts(module(path))).map(|part| (part, 2.0)));
    let count_parts = |test: &&str| -> Counts {
        parts(test).filter_map(|part| path_words.get_key_value(&part)).map(|(word, &n)| (word.as_str(), n)).collect()
    };

    let sources: Vec<String> = changed.iter().map(|path| project.text(path)).collect();
    // Short words are mostly English, unless they are spelt like the name of a class.
    let is_telling = |word: &&str| word.len() > 3 || word.len() == 3 && word.starts_with(char::is_uppercase);
    let in_issue: BTreeSet<&str> = identifiers(issue).filter(is_telling).collect();
    let shared = sources.iter().flat_map(|source| identifiers(source)).filter(|word| in_issue.contains(word));
    let names: BTreeSet<&str> = shared.chain(changed.iter().map(|path| module(path))).collect();
    let count_names = |test: &&str| {
        let (text, mut counts) = (project.text(test), Counts::new());
        identifiers(&text).filter_map(|word| names.get(word)).for_each(|name| *counts.entry(name).or_default() += 1.0);
        // Okapi BM25's damping: repeats count less and less, and long files less than short ones.
        let damping = 1.0 + text.len() as f64 / 20_000.0;
        counts.into_iter().map(|(name, count)| (name, count / (count + damping))).collect()
    };

    let by_path = scores(&tests.iter().map(count_parts).collect::<Vec<_>>());
    let by_name = scores(&tests.iter().map(count_names).collect::<Vec<_>>());
    let mut ranked: Vec<(f64, &str)> = (0..tests.len()).map(|at| (by_path[at] + by_name[at], tests[at])).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut bytes = 0;
    let fits = |(rank, test): &(usize, &str)| {
        let total = bytes + project.files.get(*test).copied().unwrap_or_default();
        let has_room = *rank < ALWAYS_RUN || total <= most_bytes;
        bytes = if has_room { total } else { bytes };
        has_room
    };
    let related = ranked.into_iter().filter(|(score, _)| *score > 0.0).map(|(_, test)| test);
    related.take(most_files).enumerate().filter(fits).map(|(_, test)| test.to_owned()).collect()
}

/// Each file's words weighted by their rarity, scaled so that the best file has 1.
fn scores(files: &[Counts]) -> Vec<f64> {
    let mut holders = Counts::new();
    files.iter().flat_map(Counts::keys).for_each(|word| *holders.entry(word).or_default() += 1.0);
    let rarity = |word: &str| (files.len() as f64 / holders[word]).ln().powi(2);
    let raw: Vec<f64> = files.iter().map(|file| file.iter().map(|(word, n)| n * rarity(word)).sum()).collect();
    let best = raw.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    raw.into_iter().map(|score| score / best).collect()
}

/// The name that other code imports the file by.
fn module(path: &str) -> &str {
    let stems = path.rsplit('/').map(|part| file_name(part).split('.').next().unwrap_or_default());
    stems.into_iter().find(|stem| !GENERIC.contains(stem)).unwrap_or_default()
}

/// A path's words, singular and in lower case.
fn parts(path: &str) -> impl Iterator<Item = String> {
    let words = path.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word.trim_end_matches("Test").to_lowercase().replace("ies", "y").trim_end_matches('s').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_is_near_by_its_path_or_by_the_names_it_uses() {
        let files = [
            ("shop/query.py", "def bulk_insert(): pass"),
            ("tests/queries/tests.py", "x"),
            ("tests/test_import.py", "bulk_insert()"),
            ("tests/test_mail.py", "send()"),
        ];
        let repository = offshoot_testkit::Repo::with_files(&files);
        let project = Project::open(repository.path(), repository.path(), true);
        let tests: Vec<&str> = files[1..].iter().map(|(path, _)| *path).collect();
        let near = tests_near(&project, &tests, &["shop/query.py"].into(), "bulk_insert loses rows", (8, 300_000));
        assert_eq!(near, tests[..2]);
        assert_eq!(
            tests_near(&project, &["a/test_base.py", "test_mail.py"], &["mail/base.py"].into(), "", (8, 300_000)),
            ["test_mail.py"]
        );
    }
}
