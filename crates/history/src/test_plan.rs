//! What a model decided about the tests, which every later check honours.

use std::collections::BTreeSet;

use crate::checks::Reproduction;
use crate::review::Waiver;
use serde::{Deserialize, Serialize};

/// What the tester decided about the tests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestPlan {
    /// Existing test files. They join the nearest ones when the suite is too slow to run whole.
    pub chosen: Vec<String>,
    /// Failing tests that do not count.
    pub waivers: Vec<TesterWaiver>,
    /// The broken tests that it was shown. No patch can contest one of them: it is waived, or it stands.
    #[serde(default)]
    pub judged: BTreeSet<String>,
    /// New tests, which are run on every candidate.
    pub tests: Vec<Reproduction>,
}

/// An existing test that the issue contradicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TesterWaiver {
    /// The test's name.
    pub test: String,
    /// What in the issue contradicts it.
    pub reason: String,
}

impl TestPlan {
    /// A waiver covers every parameter and subtest of its test.
    pub fn waives(&self, name: &str) -> bool {
        self.waivers.iter().any(|waiver| Waiver::covers(&waiver.test, name))
    }
}
