//! One attempt at the issue: a path of steps from the root, and what came of it.

use crate::checks::{Checks, Reproduction};
use crate::event::Ending;
use crate::moves::{Expansion, Start};
use crate::path;
use crate::review::Review;
use crate::settings::Settings;
use crate::step::StepOutline;
use crate::verdict::NoChange;
use std::sync::Arc;

use offshoot_model::Usage;

/// A path from the root.
#[derive(Clone, Default)]
pub struct Attempt {
    /// How it began.
    pub start: Start,
    /// The run's settings when it began, with the follow-ups that the issue had then.
    pub settings: Arc<Settings>,
    /// The whole path, inherited steps included.
    pub steps: Vec<Arc<StepOutline>>,
    /// Where tree search wants it to pause.
    pub expansion: Option<Expansion>,
    /// `None` while it runs, or if the run was cut short.
    pub ending: Option<Ending>,
    /// Build products and oversized files that were kept out of the patch.
    pub left_out: Vec<String>,
    /// `None` until its patch has been checked.
    pub checks: Option<Checks>,
    /// Whether the reviewer was asked about its patch and its latest checks.
    pub is_reviewed: bool,
    /// What the reviewer answered.
    pub review: Option<Review>,
    /// What its own calls were billed, failed ones included.
    pub usage: Usage,
}

impl Attempt {
    /// How many steps came from the parent.
    pub fn inherited(&self) -> usize {
        self.start.from.map_or(0, |from| from.kept)
    }

    /// The steps that it did not inherit.
    pub fn own_steps(&self) -> &[Arc<StepOutline>] {
        self.steps.get(self.inherited()..).unwrap_or_default()
    }

    /// Its difference from the base, unless there is none.
    pub fn patch(&self) -> Option<String> {
        path::patch(&self.steps)
    }

    /// Whether anything differs from the base.
    pub fn has_patch(&self) -> bool {
        !path::diffs(&self.steps).is_empty()
    }

    /// Whether it came to an end of its own, as opposed to being left off by tree search.
    pub fn is_finished(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| !matches!(ending, Ending::Paused | Ending::Duplicate))
    }

    /// What the model said of its work when it ended the task.
    pub fn summary(&self) -> Option<&str> {
        self.steps.last()?.conclusion.as_ref()?.get("summary")?.as_str()
    }

    /// What the model wanted the user to know before taking its patch.
    pub fn caveats(&self) -> Vec<String> {
        let given = self.steps.last().and_then(|step| step.conclusion.as_ref()?.get("caveats"));
        // Models also give one text in place of a list.
        let items = given.into_iter().flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        items.filter_map(|it| it.as_str()).map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect()
    }

    /// The check that the model declared when it ended the task.
    pub fn reproduction(&self) -> Option<&Reproduction> {
        // A repair need not declare again what its parent did.
        self.steps.iter().rev().find_map(|step| step.reproduction.as_ref())
    }

    /// Why it left the repository as it was, if it did so on purpose and gave a reason.
    pub fn no_change(&self) -> Option<(NoChange, &str)> {
        let reason = self.summary().filter(|reason| !reason.trim().is_empty() && !self.has_patch())?;
        let declared = self.steps.last()?.conclusion.as_ref()?.get("outcome").and_then(|outcome| outcome.as_str());
        match declared {
            Some("cannot_reproduce") => Some((NoChange::CannotReproduce, reason)),
            Some("changed") => None,
            _ => Some((NoChange::NoChangeNeeded, reason)),
        }
    }

    /// Whether it made a patch that no check has faulted.
    pub fn is_sound(&self) -> bool {
        self.has_patch() && self.checks.as_ref().is_none_or(Checks::passed)
    }
}
