//! Python's own unittest. A hook in its runner reports the tests and narrows them.

use offshoot_syntax::Family;
use offshoot_syntax::shell::quote;

use crate::project::Project;
use crate::runner::{Invocation, Runner};
use crate::runners::python;

struct Unittest;

inventory::submit!(&Unittest as &dyn Runner);

impl Runner for Unittest {
    fn name(&self) -> &'static str {
        "unittest"
    }

    fn family(&self) -> Family {
        Family::Python
    }

    fn detect(&self, project: &Project) -> Option<String> {
        let ((first, _), python) = (python::test_files(project).next()?, python::command(project));
        let top = first.split_once('/').map(|(top, _)| top).filter(|top| !project.has(&format!("{top}/__init__.py")));
        let start = top.map(|top| format!(" -s {}", quote(top))).unwrap_or_default();
        Some(format!("{python} -m unittest discover{start}"))
    }

    fn precedence(&self) -> u8 {
        0
    }

    fn recognise(&self, program: &str, arguments: &[&str], _: &Project) -> Option<usize> {
        (program == "unittest").then_some(usize::from(arguments.first() == Some(&"discover")))
    }

    fn options_with_values(&self) -> &'static str {
        "-k -p -s -t --pattern --start-directory --top-level-directory"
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
