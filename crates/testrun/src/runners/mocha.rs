//! Mocha, with a reporter of our own.

use offshoot_syntax::Family;

use crate::project::Project;
use crate::runner::{Invocation, Profile, Runner};

struct Mocha;

inventory::submit!(&Mocha as &dyn Runner);

impl Runner for Mocha {
    fn profile(&self) -> Profile {
        Profile {
            programs: &["mocha", "_mocha", "mocha.js"],
            options_with_values: "-r -R -O -g -f -t -s -u -j -n --require --reporter --reporter-option \
                --reporter-options --grep --fgrep --timeout --slow --ui --jobs --config --extension --file --ignore \
                --exclude --retries --loader --import",
            conflicting_flags: "--bail -b --watch -w",
            conflicting_options: "--reporter -R --reporter-option --reporter-options -O",
            hooks: &[("mocha_reporter.cjs", include_str!("../hooks/mocha_reporter.cjs"))],
            ..Profile::new("mocha", Family::JavaScript)
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        project.package_json("")?["devDependencies"].get("mocha")?;
        project.find_upwards("node_modules/.bin/mocha")
    }

    fn options(&self, invocation: &Invocation) -> String {
        format!("--no-bail --reporter={}/mocha_reporter.cjs", invocation.scratch)
    }
}
