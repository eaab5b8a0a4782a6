//! pytest. A plugin reports its tests and narrows them.

use offshoot_syntax::Family;
use offshoot_syntax::paths::file_name;

use crate::project::Project;
use crate::runner::{Invocation, Runner};
use crate::runners::python;

struct Pytest;

inventory::submit!(&Pytest as &dyn Runner);

impl Runner for Pytest {
    fn name(&self) -> &'static str {
        "pytest"
    }

    fn family(&self) -> Family {
        Family::Python
    }

    fn detect(&self, project: &Project) -> Option<String> {
        python::test_files(project).next()?;
        python::needs_pytest(project).then(|| format!("{} -m pytest", python::command(project)))
    }

    fn recognise(&self, program: &str, _: &[&str], _: &Project) -> Option<usize> {
        ["pytest", "py.test", "pytest-3"].contains(&file_name(program)).then_some(0)
    }

    fn options_with_values(&self) -> &'static str {
        "-k -m -p -c -o -n -W -r --tb --maxfail --deselect --ignore --rootdir --cov --timeout --junitxml --durations"
    }

    /// The plugin cannot turn fail-fast off in pytest-xdist's workers.
    fn options(&self, _invocation: &Invocation) -> String {
        "--maxfail=0".into()
    }

    fn conflicting_options(&self) -> (&'static str, &'static str) {
        ("-x --exitfirst", "--maxfail")
    }

    fn targets(&self, _: &Invocation) -> Option<Vec<String>> {
        None
    }

    fn is_test_file(&self, path: &str) -> bool {
        python::is_test_file(path)
    }

    fn hooks(&self) -> &'static [(&'static str, &'static str)] {
        crate::hooks::PYTHON
    }
}
