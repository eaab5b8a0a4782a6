//! A Django project's `manage.py test`, and Django's own `tests/runtests.py`.

use offshoot_syntax::paths::{directory, file_name};
use offshoot_syntax::shell::quote;

use crate::project::Project;
use crate::runner::{Invocation, Profile, Runner, through};
use crate::runners::python;

struct Django;

inventory::submit!(&Django as &dyn Runner);

impl Runner for Django {
    fn profile(&self) -> Profile {
        Profile {
            precedence: 2,
            options_with_values: "-k -p -t -v --pattern --top-level-directory --verbosity --settings --pythonpath \
                --parallel --tag --exclude-tag --testrunner --shuffle --durations --start-at --start-after",
            ..python::profile("django")
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        let python = project.python();
        if project.has("tests/runtests.py") && project.has("django/__init__.py") {
            return Some(format!("PYTHONPATH=. {python} tests/runtests.py --parallel 1"));
        }
        let manage = project.paths().filter(|path| file_name(path) == "manage.py").min_by_key(|path| path.len())?;
        python::test_files(project)
            .next()
            .filter(|_| project.text(manage).contains("django") && !python::needs_pytest(project))?;
        let up = "../".repeat(if python.contains('/') { manage.matches('/').count() } else { 0 });
        let enter = if manage.contains('/') { format!("cd {} && ", quote(directory(manage))) } else { String::new() };
        Some(format!("{enter}{up}{python} manage.py test"))
    }

    fn recognise(&self, program: &str, arguments: &[&str], project: &Project) -> Option<usize> {
        match file_name(program) {
            "manage.py" | "django-admin" | "django" => through(arguments, "test"),
            "runtests.py" if project.has("django/__init__.py") => Some(0),
            _ => None,
        }
    }

    fn options(&self, _: &Invocation) -> String {
        "--noinput".into()
    }

    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        Some(invocation.each_file(|path| {
            let inside = path.strip_prefix(&invocation.call.top).unwrap_or(path).trim_start_matches('/');
            inside.trim_end_matches(".py").replace('/', ".")
        }))
    }
}
