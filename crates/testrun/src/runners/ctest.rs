//! CMake's CTest, read from the JUnit XML that it writes from version 3.21 on.

use offshoot_sandbox::SandboxError;
use offshoot_syntax::Family;

use crate::formats::junit;
use crate::project::Project;
use crate::report::Results;
use crate::runner::{Finished, Invocation, Profile, Runner};

struct Ctest;

inventory::submit!(&Ctest as &dyn Runner);

impl Runner for Ctest {
    fn profile(&self) -> Profile {
        Profile {
            programs: &["ctest"],
            conflicting_flags: "--stop-on-failure",
            is_test_file: |_| false,
            ..Profile::new("CTest", Family::C)
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        Some(format!("ctest --test-dir {}", project.cmake_build_directory()?))
    }

    fn is_target(&self, _word: &str, _: &str) -> bool {
        false
    }

    fn options(&self, invocation: &Invocation) -> String {
        format!("--output-on-failure --output-junit {}/ctest.xml", invocation.scratch)
    }

    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        junit::read(&run.scratch_file("ctest.xml")?, results);
        if results.tests.is_empty() { run.read_junit_files(results) } else { Ok(()) }
    }
}
