//! SymPy's `bin/test`.

use crate::project::Project;
use crate::runner::{Invocation, Profile, Runner};
use crate::runners::python;

struct Sympy;

inventory::submit!(&Sympy as &dyn Runner);

impl Runner for Sympy {
    fn profile(&self) -> Profile {
        Profile {
            precedence: 2,
            options_with_values: "-k -t --seed --timeout --tb --split --types --rerun",
            is_test_file: |path| python::is_test_file(path) && path.starts_with("sympy/") && path.contains("/tests/"),
            ..python::profile("sympy")
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        let is_sympy = project.has("bin/test") && project.has("sympy/__init__.py");
        is_sympy.then(|| format!("{} bin/test --no-subprocess --no-colors --seed 1", project.python()))
    }

    fn recognise(&self, program: &str, _: &[&str], project: &Project) -> Option<usize> {
        (program.ends_with("bin/test") && project.has("sympy/__init__.py")).then_some(0)
    }

    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        Some(invocation.each_file(str::to_owned))
    }
}
