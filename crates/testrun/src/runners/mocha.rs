//! Mocha, with a reporter of our own.

use offshoot_syntax::Family;
use offshoot_syntax::paths::file_name;

use crate::project::Project;
use crate::runner::{Invocation, Runner};

struct Mocha;

inventory::submit!(&Mocha as &dyn Runner);

impl Runner for Mocha {
    fn name(&self) -> &'static str {
        "mocha"
    }

    fn family(&self) -> Family {
        Family::JavaScript
    }

    fn detect(&self, project: &Project) -> Option<String> {
        project.package_json("")?["devDependencies"].get("mocha")?;
        project.find_upwards("node_modules/.bin/mocha")
    }

    fn recognise(&self, program: &str, _: &[&str], _: &Project) -> Option<usize> {
        ["mocha", "_mocha", "mocha.js"].contains(&file_name(program)).then_some(0)
    }

    fn options_with_values(&self) -> &'static str {
        "-r -R -O -g -f -t -s -u -j -n --require --reporter --reporter-option --reporter-options --grep --fgrep \
         --timeout --slow --ui --jobs --config --extension --file --ignore --exclude --retries --loader --import"
    }

    fn options(&self, invocation: &Invocation) -> String {
        format!("--no-bail --reporter={}/mocha_reporter.cjs", invocation.scratch)
    }

    fn conflicting_options(&self) -> (&'static str, &'static str) {
        ("--bail -b --watch -w", "--reporter -R --reporter-option --reporter-options -O")
    }

    fn hooks(&self) -> &'static [(&'static str, &'static str)] {
        &[("mocha_reporter.cjs", include_str!("../hooks/mocha_reporter.cjs"))]
    }
}
