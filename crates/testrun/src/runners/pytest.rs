//! pytest. A plugin reports its tests and narrows them.

use crate::project::Project;
use crate::runner::{Invocation, Profile, Runner};
use crate::runners::python;

struct Pytest;

inventory::submit!(&Pytest as &dyn Runner);

impl Runner for Pytest {
    fn profile(&self) -> Profile {
        Profile {
            programs: &["pytest", "py.test", "pytest-3"],
            options_with_values: "-k -m -p -c -o -n -W -r --tb --maxfail --deselect --ignore --rootdir --cov \
                --timeout --junitxml --durations",
            conflicting_flags: "-x --exitfirst",
            conflicting_options: "--maxfail",
            ..python::profile("pytest")
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        python::test_files(project).next()?;
        python::needs_pytest(project).then(|| format!("{} -m pytest", python::command(project)))
    }

    /// The plugin cannot turn fail-fast off in pytest-xdist's workers.
    fn options(&self, _invocation: &Invocation) -> String {
        "--maxfail=0".into()
    }

    fn targets(&self, _: &Invocation) -> Option<Vec<String>> {
        None
    }
}
