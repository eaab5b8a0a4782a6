//! Python's own unittest. A hook in its runner reports the tests and narrows them.

use offshoot_syntax::shell::quote;

use crate::project::Project;
use crate::runner::{Invocation, Profile, Runner};
use crate::runners::python;

struct Unittest;

inventory::submit!(&Unittest as &dyn Runner);

impl Runner for Unittest {
    fn profile(&self) -> Profile {
        Profile {
            precedence: 0,
            options_with_values: "-k -p -s -t --pattern --start-directory --top-level-directory",
            ..python::profile("unittest")
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        let ((first, _), python) = (python::test_files(project).next()?, python::command(project));
        let top = first.split_once('/').map(|(top, _)| top).filter(|top| !project.has(&format!("{top}/__init__.py")));
        let start = top.map(|top| format!(" -s {}", quote(top))).unwrap_or_default();
        Some(format!("{python} -m unittest discover{start}"))
    }

    fn recognise(&self, program: &str, arguments: &[&str], _: &Project) -> Option<usize> {
        (program == "unittest").then_some(usize::from(arguments.first() == Some(&"discover")))
    }

    fn targets(&self, _: &Invocation) -> Option<Vec<String>> {
        None
    }
}
