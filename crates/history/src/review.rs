//! What a model made of one patch, and what that changes in the patch's checks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks::Checks;

/// A model's reading of one patch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    /// What the issue requires, and what the patch does about it.
    pub explanation: String,
    /// What is wrong with it: an input and its result, or an edit that the issue does not call for.
    pub faults: Vec<String>,
    /// The failing tests that the issue contradicts. Each was checked against the failures and the text.
    pub waived: Vec<Waiver>,
    /// From 0 to 100: the chance that a maintainer who tested the patch would accept it.
    pub confidence: u8,
}

/// An existing test that is not held against a patch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    /// Its name. This covers its parameters and subtests.
    pub test: String,
    /// The words of the issue that contradict it.
    pub quote: String,
}

impl Review {
    /// The confidence at which no more is spent on the issue.
    pub const CONFIDENT: u8 = 80;
    /// Under this confidence, the run says that it failed.
    pub const DOUBTED: u8 = 50;

    /// Whether the search may stop at this patch, if it also fails no check.
    pub fn is_confident(&self) -> bool {
        self.confidence >= Review::CONFIDENT
    }

    /// Whether the patch is more likely wrong than right.
    pub fn is_doubted(&self) -> bool {
        self.confidence < Review::DOUBTED
    }
}

impl Waiver {
    /// The one of `names` that a model means by `test`, which may be only its end, or else `test` itself.
    pub fn in_full<'a>(test: &'a str, names: impl Iterator<Item = &'a String>) -> &'a str {
        let mut fitting =
            names.filter(|name| name.strip_suffix(test).is_some_and(|start| start.ends_with([':', '.', ' '])));
        fitting.next().filter(|first| fitting.all(|other| other == *first)).map_or(test, String::as_str)
    }

    /// Whether a waiver of `test` applies to the result called `name`, which may be one of its parameters or subtests.
    pub fn covers(test: &str, name: &str) -> bool {
        let is_part = |rest: &str| test.contains("::") && rest.starts_with(['[', '/', ' ']);
        name.strip_prefix(test).is_some_and(|rest| rest.is_empty() || is_part(rest))
    }
}

impl Checks {
    /// The existing tests that the patch breaks, deletes or rewrites, and that nobody has waived.
    pub fn unexcused(&self) -> impl Iterator<Item = &String> {
        self.regressions.iter().chain(&self.removed).chain(&self.contested)
    }

    /// Once a reviewer has been asked, each such test is either waived or fails the patch.
    pub fn apply_review(&mut self, review: Option<&Review>) {
        let waivers = review.map_or(&[][..], |review| &review.waived);
        self.regressions.append(&mut self.contested);
        let is_waived = |name: &mut String| waivers.iter().any(|waiver| Waiver::covers(&waiver.test, name));
        self.waived.extend(self.regressions.extract_if(.., is_waived));
        self.waived.extend(self.removed.extract_if(.., is_waived));
        self.removal_fails = !self.removed.is_empty();
    }
}
