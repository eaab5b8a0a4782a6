//! SymPy's `bin/test`.

use offshoot_syntax::Family;

use crate::project::Project;
use crate::runner::{Invocation, Runner};
use crate::runners::python;

struct Sympy;

inventory::submit!(&Sympy as &dyn Runner);

impl Runner for Sympy {
    fn name(&self) -> &'static str {
        "sympy"
    }

    fn family(&self) -> Family {
        Family::Python
    }

    fn detect(&self, project: &Project) -> Option<String> {
        let is_sympy = project.has("bin/test") && project.has("sympy/__init__.py");
        is_sympy.then(|| format!("{} bin/test --no-subprocess --no-colors --seed 1", project.python()))
    }

    fn precedence(&self) -> u8 {
        2
    }

    fn recognise(&self, program: &str, _: &[&str], project: &Project) -> Option<usize> {
        (program.ends_with("bin/test") && project.has("sympy/__init__.py")).then_some(0)
    }

    fn options_with_values(&self) -> &'static str {
        "-k -t --seed --timeout --tb --split --types --rerun"
    }

    fn is_test_file(&self, path: &str) -> bool {
        python::is_test_file(path) && path.starts_with("sympy/") && path.contains("/tests/")
    }

    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        Some(invocation.each_file(str::to_owned))
    }

    fn hooks(&self) -> &'static [(&'static str, &'static str)] {
        crate::hooks::PYTHON
    }
}
