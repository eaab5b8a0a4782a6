//! Takes a patch and some test files, and gives the tests among them that the patch breaks. It runs no others.

use offshoot_testrun::{Status, Subset};

use super::Checker;
use super::executor::{Code, Job};
use crate::candidate::Candidate;
use crate::error::Result;

impl Checker {
    /// The base's tests in `files` that pass without the patch and not with it.
    ///
    /// `None` if the suite cannot be narrowed to those files, or none of their tests passes on the base.
    pub fn tests_lost_in(&self, files: &[String], candidate: &Candidate) -> Result<Option<Vec<String>>> {
        if files.is_empty() {
            return Ok(None);
        }
        let executor = self.executor();
        let Some(suite) = executor.setup.main.as_ref().filter(|suite| suite.can_narrow()) else { return Ok(None) };
        let job = Job::new(suite, Subset::of_files(files.iter().cloned()));
        let base = executor.test(&Code::default(), &job, executor.limits())?;
        if base.named(Status::Passed).next().is_none() {
            return Ok(None);
        }
        let code = executor.code(&candidate.changes)?;
        Ok(Some(base.lost_in(&executor.test(&code, &job, executor.limits_after(&base, &code, suite))?)))
    }
}
