//! Takes a commit or a text that is about to be published, and finds the secrets in it.

use std::path::Path;

use bstr::ByteSlice;

use super::git::Git;
use crate::error::Result;
use crate::{files, names, secrets};

const HIDDEN: &str = "[secret hidden]";
/// A variable with one of these in its name holds a credential.
const TELLING_WORDS: [&str; 4] = ["TOKEN", "SECRET", "PASSWORD", "KEY"];
const SHORTEST_VALUE: usize = 12;

/// Knows the credentials in the environment and in the checkout's untracked files, and the look of others.
pub struct LeakGuard<'a> {
    git: Git<'a>,
    values: Vec<String>,
}

impl LeakGuard<'_> {
    /// Reads the credentials.
    pub fn new(repository: &Path) -> Result<LeakGuard<'_>> {
        let git = Git::new(repository)?;
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let (name, value) = (name.into_string().ok()?, value.to_str()?.trim().to_owned());
            let is_telling = name.split('_').any(|word| TELLING_WORDS.iter().any(|it| word.ends_with(it)));
            (is_telling && value.len() >= SHORTEST_VALUE && !value.starts_with('/')).then_some(value)
        });
        let untracked = ["ls-files", "-z", "--others", "--directory"];
        let untracked = git.command().env_remove("GIT_INDEX_FILE").args(untracked).output();
        let untracked = untracked.map(|output| output.stdout).unwrap_or_default();
        let in_files = untracked.split_str("\0").map(names::from_bytes).filter(|it| secrets::is_secret_name(it));
        let in_files = in_files.flat_map(|name| {
            let text = files::read_regular(&repository.join(names::to_path(&name))).unwrap_or_default();
            secrets::distinctive_values(&name, &text)
        });
        Ok(LeakGuard { values: variables.chain(in_files).collect(), git })
    }

    /// `text` with a stand-in for each secret.
    pub fn hide(&self, text: &str) -> String {
        self.found_in("", text.as_bytes()).iter().fold(text.to_owned(), |text, value| text.replace(value, HIDDEN))
    }

    /// The first part of the commit that has a secret which its parent has nowhere.
    pub(super) fn leak_in(&self, commit: &str) -> Result<Option<String>> {
        let parent = format!("{commit}^");
        let is_new = |value: &String| {
            self.git.run(["grep", "--quiet", "--fixed-strings", "-f", "-", &parent, "--"], value.as_bytes()).is_err()
        };
        if self.found_in("", &self.git.run(["cat-file", "commit", commit], b"")?).iter().any(is_new) {
            return Ok(Some("its message".into()));
        }
        let changed = self.git.run(["diff-tree", "-r", "-z", "--diff-filter=d", &parent, commit], b"")?;
        let fields: Vec<_> = changed.split_str("\0").map(names::from_bytes).collect();
        for [facts, path] in fields.as_chunks().0 {
            let blob = |place| self.git.blob(facts.split(' ').nth(place).unwrap_or_default());
            let (before, after) = (blob(2).ok(), blob(3)?);
            let was_there = |value: &&String| before.as_ref().is_some_and(|before| before.contains_str(value));
            let is_credential_file = before.is_none() && secrets::is_secret_name(path);
            if is_credential_file || self.found_in(path, &after).iter().filter(|it| !was_there(it)).any(is_new) {
                return Ok(Some(names::quote(path)));
            }
        }
        Ok(None)
    }

    /// The longest first, since one may hold another.
    fn found_in(&self, path: &str, text: &[u8]) -> Vec<String> {
        let mut found = secrets::evident_values(path, text);
        found.extend(self.values.iter().filter(|value| text.contains_str(value)).cloned());
        found.sort_by_key(|value| std::cmp::Reverse(value.len()));
        found
    }
}
