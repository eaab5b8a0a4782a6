//! Gradle, read from the JUnit XML that it writes.

use offshoot_sandbox::SandboxError;
use offshoot_syntax::Family;
use offshoot_syntax::paths::stem_and_extension;

use crate::project::Project;
use crate::report::Results;
use crate::runner::{Finished, Invocation, Profile, Runner};

struct Gradle;

inventory::submit!(&Gradle as &dyn Runner);

impl Runner for Gradle {
    fn profile(&self) -> Profile {
        Profile {
            programs: &["gradle", "gradlew"],
            hooks: &[("filter.gradle", include_str!("../hooks/filter.gradle"))],
            ..Profile::new("gradle", Family::Jvm)
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        let files = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
        let command = if project.has("gradlew") { "./gradlew test" } else { "gradle test" };
        files.iter().any(|file| project.has(file)).then(|| command.into())
    }

    fn is_target(&self, word: &str, previous: &str) -> bool {
        word == "--tests" || previous == "--tests"
    }

    fn options(&self, invocation: &Invocation) -> String {
        // Gradle writes no report for a task that it takes to be up to date.
        format!("--continue --no-daemon --no-build-cache cleanTest {}", invocation.if_offline("--offline"))
    }

    /// `--tests` is refused after `check`, and fails a subproject in which nothing matches.
    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        let classes = invocation.each_file(|path| stem_and_extension(path).0.into()).join(",");
        Some(vec![
            "--init-script".into(),
            format!("{}/filter.gradle", invocation.scratch),
            format!("-Poffshoot.tests={classes}"),
        ])
    }

    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        run.read_junit_files(results)
    }
}
