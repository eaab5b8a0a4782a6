//! Maven, read from the JUnit XML that Surefire writes.

use offshoot_sandbox::SandboxError;
use offshoot_syntax::Family;
use offshoot_syntax::paths::stem_and_extension;

use crate::project::Project;
use crate::report::Results;
use crate::runner::{Finished, Invocation, Profile, Runner};

struct Maven;

inventory::submit!(&Maven as &dyn Runner);

impl Runner for Maven {
    fn profile(&self) -> Profile {
        Profile { programs: &["mvn", "mvnw"], precedence: 2, ..Profile::new("maven", Family::Jvm) }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        project.has("pom.xml").then(|| if project.has("mvnw") { "./mvnw test" } else { "mvn test" }.into())
    }

    fn is_target(&self, word: &str, _: &str) -> bool {
        word.starts_with("-Dtest=")
    }

    fn options(&self, invocation: &Invocation) -> String {
        format!("--batch-mode -Dmaven.test.failure.ignore=true {}", invocation.if_offline("--offline"))
    }

    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        let classes = invocation.each_file(|path| stem_and_extension(path).0.into()).join(",");
        Some(vec![
            format!("-Dtest={classes}"),
            "-DfailIfNoTests=false".into(),
            "-Dsurefire.failIfNoSpecifiedTests=false".into(),
        ])
    }

    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        run.read_junit_files(results)
    }
}
