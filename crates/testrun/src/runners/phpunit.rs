//! PHPUnit, read from the JUnit XML that it writes.

use offshoot_sandbox::SandboxError;
use offshoot_syntax::Family;
use offshoot_syntax::paths::stem_and_extension;

use crate::formats::junit;
use crate::project::Project;
use crate::report::Results;
use crate::runner::{Finished, Invocation, Profile, Runner};

struct Phpunit;

inventory::submit!(&Phpunit as &dyn Runner);

impl Runner for Phpunit {
    fn profile(&self) -> Profile {
        Profile {
            programs: &["phpunit", "phpunit.phar", "simple-phpunit"],
            options_with_values: "-c -d --configuration --bootstrap --filter --testsuite --group --exclude-group \
                --log-junit --order-by",
            conflicting_flags: "--stop-on-failure --stop-on-error --stop-on-defect",
            conflicting_options: "--log-junit",
            is_test_file: |path| path.ends_with("Test.php"),
            ..Profile::new("PHPUnit", Family::Php)
        }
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

    fn options(&self, invocation: &Invocation) -> String {
        format!("--log-junit={}/phpunit.xml", invocation.scratch)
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
