//! The trait that each test runner implements, and the finding and rewriting of a call to one.

mod invocation;
mod recognise;

use std::path::Path;

pub use invocation::Invocation;
use offshoot_sandbox::{Sandbox, SandboxError};
use offshoot_syntax::paths::file_name;
use offshoot_syntax::shell::quote;
use offshoot_syntax::{Family, shell};
pub use recognise::Call;
pub(crate) use recognise::carrying_on;

use crate::formats::{junit, lines};
use crate::project::Project;
use crate::report::Results;

/// What is true of a test runner in every project.
#[derive(Clone, Copy)]
pub struct Profile {
    /// What its users call it.
    pub name: &'static str,
    /// The languages whose tests it runs.
    pub family: Family,
    /// The file names of the programs that start it.
    pub programs: &'static [&'static str],
    /// The argument that those need to run tests, as in `cargo test`.
    pub subcommand: Option<&'static str>,
    /// Of the runners of one family that a project seems to use, the one with the highest is taken.
    pub precedence: u8,
    /// The options whose value is the next word, which is therefore not a test to run.
    pub options_with_values: &'static str,
    /// The user's options without a value that are dropped, since they would hide results.
    pub conflicting_flags: &'static str,
    /// The same for options with a value.
    pub conflicting_options: &'static str,
    /// Whether a file of its family holds tests that it can be pointed at, as opposed to their helpers and data.
    pub is_test_file: fn(&str) -> bool,
    /// Whether it compiles the tests, and can stop there when [`Invocation::build_only`] is set.
    pub compiles: bool,
    /// Whether the results are read from what it prints, so that none of that may be cut.
    pub prints_results: bool,
    /// Files to write to [`Invocation::scratch`] before a run, each a name and its text.
    pub hooks: &'static [(&'static str, &'static str)],
}

impl Profile {
    /// What holds for a runner that says nothing else.
    pub fn new(name: &'static str, family: Family) -> Profile {
        Profile {
            name,
            family,
            programs: &[],
            subcommand: None,
            precedence: 1,
            options_with_values: "",
            conflicting_flags: "",
            conflicting_options: "",
            is_test_file: offshoot_syntax::is_test_path,
            compiles: false,
            prints_results: false,
            hooks: &[],
        }
    }
}

/// A test runner whose arguments and reports are understood.
pub trait Runner: Sync {
    /// Its name, its options and its other fixed facts.
    fn profile(&self) -> Profile;

    /// The command that runs the project's tests, if the project uses this runner.
    fn detect(&self, project: &Project) -> Option<String>;

    /// If a command starts this runner, how many of its `arguments` that takes: 0 for `pytest`, 1 for `cargo test`.
    fn recognise(&self, program: &str, arguments: &[&str], _project: &Project) -> Option<usize> {
        let Profile { programs, subcommand, .. } = self.profile();
        subcommand.map_or(Some(0), |word| through(arguments, word)).filter(|_| programs.contains(&file_name(program)))
    }

    /// Whether an argument says which tests to run.
    fn is_target(&self, word: &str, previous: &str) -> bool {
        !word.starts_with('-')
            && !self.profile().options_with_values.split_whitespace().any(|option| option == previous)
    }

    /// The options that make it report every test and carry on after a failure, with spaces between them.
    fn options(&self, _invocation: &Invocation) -> String {
        String::new()
    }

    /// The arguments that select [`Invocation::files`]. `None` leaves the command as it is.
    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        Some(invocation.each_file(|path| invocation.absolute(path)))
    }

    /// Adds each test's result. It must take any text: what it cannot read has no result.
    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        lines::read(&run.scratch_file("results.jsonl")?, results);
        Ok(())
    }
}

inventory::collect!(&'static dyn Runner);

/// Every runner, the highest precedence first.
pub fn all() -> Vec<&'static dyn Runner> {
    let mut runners: Vec<_> = inventory::iter::<&dyn Runner>().copied().collect();
    runners.sort_by_key(|runner| (std::cmp::Reverse(runner.profile().precedence), runner.profile().name));
    runners
}

/// For [`Runner::recognise`]: how many arguments there are up to and including `wanted`.
pub fn through(arguments: &[&str], wanted: &str) -> Option<usize> {
    Some(arguments.iter().position(|word| *word == wanted)? + 1)
}

/// A test command that has ended, and the sandbox that holds its reports.
pub struct Finished<'a> {
    /// What it printed. A runner may replace it by what a person would have seen.
    pub output: String,
    /// The project that it ran in.
    pub project: &'a Project,
    /// Where the runner started, relative to the repository.
    pub directory: &'a str,
    pub(crate) command: &'a str,
    pub(crate) scratch: &'a str,
    pub(crate) sandbox: &'a mut Sandbox,
}

impl Finished<'_> {
    /// A file in [`Invocation::scratch`]. It is empty if the runner did not get as far as writing it.
    pub fn scratch_file(&mut self, name: &str) -> Result<String, SandboxError> {
        self.file(&format!("{}/{name}", self.scratch))
    }

    /// Adds the results of the JUnit XML files that the run wrote in the repository, or at a path that the command names.
    pub fn read_junit_files(&mut self, results: &mut Results) -> Result<(), SandboxError> {
        let (root, scratch) = (&self.project.root, self.scratch);
        let words = shell::commands(self.command).into_iter().flat_map(|command| command.words);
        let named = words.filter_map(|word| Some(word.text.rsplit('=').next()?.to_owned()));
        let is_for_reports = |path: &String| path.starts_with("/tmp/") || path.to_ascii_lowercase().ends_with(".xml");
        let outside =
            named.filter(|path| path.starts_with('/') && !Path::new(path).starts_with(root)).filter(is_for_reports);
        let places: String = outside.map(|path| format!(" {}", quote(&path))).collect();
        let find = format!(
            "find .{places} \\( -name .git -o -name node_modules \\) -prune -o \
             -type f -iname '*.xml' -newer {scratch}/request.json -print 2>/dev/null | LC_ALL=C sort -u"
        );
        let listing = self.sandbox.run_bounded(&find, std::time::Duration::from_secs(60), 64 << 20)?;
        for path in String::from_utf8_lossy(&listing.text).lines() {
            junit::read(&self.file(path)?, results);
        }
        Ok(())
    }

    fn file(&mut self, path: &str) -> Result<String, SandboxError> {
        Ok(encoding_rs::UTF_8.decode(&self.sandbox.read(Path::new(path))?.unwrap_or_default()).0.into_owned())
    }
}
