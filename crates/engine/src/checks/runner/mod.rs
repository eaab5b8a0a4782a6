//! Finds a project's test command, runs it in a sandbox, and reads the results test by test.

mod detect;
mod diagnose;
mod execute;
mod invocation;
mod readers;
mod recognise;
mod report;
pub(super) mod shell;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub(super) use detect::{MAKEFILES, Project, detect};
pub(super) use diagnose::why_it_cannot_run;
pub(super) use execute::Limits;
pub use report::COMMAND;
pub(super) use report::{Outcome, Report};
use serde::{Deserialize, Serialize};

/// The test runners whose arguments and reports are understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Runner {
    Pytest,
    Unittest,
    /// A project's `manage.py test`, or Django's own `tests/runtests.py`.
    Django,
    /// SymPy's `bin/test`.
    Sympy,
    Cargo,
    Go,
    Jest,
    Node,
    Maven,
    Gradle,
}

impl Runner {
    pub(super) fn is_python(self) -> bool {
        matches!(self, Self::Pytest | Self::Unittest | Self::Django | Self::Sympy)
    }

    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Pytest | Self::Unittest | Self::Django | Self::Sympy => &["py"],
            Self::Cargo => &["rs"],
            Self::Go => &["go"],
            Self::Jest | Self::Node => &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"],
            Self::Maven | Self::Gradle => &["java", "kt", "groovy", "scala"],
        }
    }

    fn reads(self, path: &str) -> bool {
        path.rsplit_once('.').is_some_and(|(_, extension)| self.extensions().contains(&extension))
    }

    /// Whether the file holds tests that this runner can be pointed at, as opposed to their helpers and data.
    fn runs(self, path: &str) -> bool {
        let name = file_name(path);
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        self.reads(path)
            && match self {
                Self::Pytest | Self::Unittest | Self::Django | Self::Sympy => {
                    stem.starts_with("test_") || stem.ends_with("_test") || stem == "tests" || stem == "test"
                }
                Self::Cargo => true,
                Self::Go => stem.ends_with("_test"),
                Self::Jest | Self::Node | Self::Maven | Self::Gradle => offshoot_syntax::is_test_path(path),
            }
    }
}

/// The part of a suite to run. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Selection {
    /// Test files, relative to the repository.
    pub files: BTreeSet<String>,
    /// Test functions within those files. Only a saving of time: runners other than Python's run the whole file.
    pub functions: BTreeSet<String>,
}

impl Selection {
    pub(super) fn of_files(files: impl IntoIterator<Item = String>) -> Self {
        Self { files: files.into_iter().collect(), functions: BTreeSet::new() }
    }
}

/// A test command, and what is known about the runner in it.
#[derive(Clone, Debug)]
pub(super) struct Suite {
    /// As the user gave it or would type it.
    pub command: String,
    call: Option<recognise::Call>,
    /// The files that "all of it" means, where the runner's own discovery would miss some.
    all_files: Vec<String>,
}

impl Suite {
    /// Recognises the runner, if there is one, in a command.
    pub(super) fn new(command: &str, project: &Project) -> Self {
        Self { command: command.to_owned(), call: recognise::call(command, project), all_files: Vec::new() }
    }

    pub(super) fn runner(&self) -> Option<Runner> {
        self.call.as_ref().map(|call| call.runner)
    }

    /// Whether building is a step of its own.
    pub(super) fn compiles(&self) -> bool {
        matches!(self.runner(), Some(Runner::Cargo | Runner::Go))
    }

    /// False if the runner is unknown, or the command itself names the tests to run.
    pub(super) fn can_narrow(&self) -> bool {
        self.call.as_ref().is_some_and(|call| !call.targets.iter().any(|&at| call.names_a_part(at)))
    }

    /// The Python that the command names.
    pub(super) fn python(&self) -> &str {
        let words = self.call.iter().flat_map(|call| &call.words).map(|word| word.text.as_str());
        words.into_iter().find(|word| file_name(word).starts_with("python")).unwrap_or("python3")
    }

    /// Whether the suite can be narrowed to this file.
    pub(super) fn can_run(&self, path: &str) -> bool {
        self.call.as_ref().is_some_and(|call| call.runner.runs(path) && call.reaches(path))
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn directory(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}
