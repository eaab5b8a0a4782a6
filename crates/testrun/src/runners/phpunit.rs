//! PHPUnit, read from the JUnit XML that it writes.

use offshoot_sandbox::SandboxError;
use offshoot_syntax::Family;
use offshoot_syntax::paths::{file_name, stem_and_extension};

use crate::formats::junit;
use crate::project::Project;
use crate::report::Results;
use crate::runner::{Finished, Invocation, Runner};

struct Phpunit;

inventory::submit!(&Phpunit as &dyn Runner);

impl Runner for Phpunit {
    fn name(&self) -> &'static str {
        "PHPUnit"
    }

    fn family(&self) -> Family {
        Family::Php
    }

    fn detect(&self, project: &Project) -> Option<String> {
        ["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"].iter().find(|file| project.has(file))?;
        // A PHPUnit from elsewhere does not load the project's classes by itself.
        let installed = || {
            if project.has_ignored("vendor/autoload.php") {
                "phpunit --bootstrap vendor/autoload.php"
            } else {
                "phpunit"
            }
            .into()
        };
        Some(project.find_upwards("vendor/bin/phpunit").unwrap_or_else(installed))
    }

    fn recognise(&self, program: &str, _: &[&str], _: &Project) -> Option<usize> {
        ["phpunit", "phpunit.phar", "simple-phpunit"].contains(&file_name(program)).then_some(0)
    }

    fn options_with_values(&self) -> &'static str {
        "-c -d --configuration --bootstrap --filter --testsuite --group --exclude-group --log-junit --order-by"
    }

    fn is_test_file(&self, path: &str) -> bool {
        path.ends_with("Test.php")
    }

    fn options(&self, invocation: &Invocation) -> String {
        format!("--log-junit={}/phpunit.xml", invocation.scratch)
    }

    fn conflicting_options(&self) -> (&'static str, &'static str) {
        ("--stop-on-failure --stop-on-error --stop-on-defect", "--log-junit")
    }

    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        // Before version 10, it takes only one path.
        let classes = invocation.each_file(|path| stem_and_extension(path).0.into());
        Some(vec!["--filter".into(), format!("/({})::/", classes.join("|"))])
    }

    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        junit::read(&run.scratch_file("phpunit.xml")?, results);
        Ok(())
    }
}
