//! A project's test command: finding it, running it in a sandbox, and telling when it cannot run.

mod detect;
mod diagnose;
mod execute;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use execute::Limits;
use offshoot_syntax::Family;
use offshoot_syntax::paths::file_name;
use serde::{Deserialize, Serialize};

use crate::project::Project;
use crate::runner::{Call, Runner};

/// The part of a suite to run. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subset {
    /// Test files, relative to the repository.
    pub files: BTreeSet<String>,
    /// Test functions within those files. Only a saving of time: runners other than Python's run the whole file.
    pub functions: BTreeSet<String>,
    /// Tests whose failure is no news, and so does not end a run that stops at a failure.
    pub known_failures: BTreeSet<String>,
}

impl Subset {
    /// These test files, whole.
    pub fn of_files(files: impl IntoIterator<Item = String>) -> Self {
        Self { files: files.into_iter().collect(), ..Self::default() }
    }
}

/// A test command, and what is known about the runner in it.
#[derive(Clone)]
pub struct Suite {
    /// As the user gave it or would type it.
    pub command: String,
    call: Option<Call>,
    /// The files that "all of it" means, where the runner's own discovery would miss some.
    all_files: Vec<String>,
}

impl Suite {
    /// Recognises the runner, if there is one, in a command.
    pub fn new(command: &str, project: &Project) -> Self {
        Self { command: command.to_owned(), call: Call::find(command, project), all_files: Vec::new() }
    }

    /// `None` if the command starts no known runner, or several.
    pub fn runner(&self) -> Option<&'static dyn Runner> {
        self.call.as_ref().map(|call| call.runner)
    }

    /// Whether building is a step of its own.
    pub fn compiles(&self) -> bool {
        self.runner().is_some_and(|runner| runner.profile().compiles)
    }

    /// The languages whose tests it runs, if the runner is known.
    pub fn family(&self) -> Option<Family> {
        self.runner().map(|runner| runner.profile().family)
    }

    /// Where its runner starts, relative to the repository.
    pub fn directory(&self) -> &str {
        self.call.as_ref().map_or("", |call| &call.top)
    }

    /// Whether any source file selects the tests of its package, since tests are inside the sources.
    pub fn narrows_by_source(&self) -> bool {
        self.family() == Some(Family::Rust)
    }

    /// False if the runner is unknown, or the command itself names the tests to run.
    pub fn can_narrow(&self) -> bool {
        self.call.as_ref().is_some_and(|call| !call.names_a_part())
    }

    /// The Python that the command names.
    pub fn python(&self) -> &str {
        let words = self.call.iter().flat_map(|call| &call.words).map(|word| word.text.as_str());
        words.into_iter().find(|word| file_name(word).starts_with("python")).unwrap_or("python3")
    }

    /// Whether the suite can be narrowed to this file.
    pub fn can_run(&self, path: &str) -> bool {
        self.call.as_ref().is_some_and(|call| call.can_run(path))
    }
}
