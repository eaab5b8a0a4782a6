//! Takes a finished run and what the user wants next, and plans the work that goes on from one of its patches.
//!
//! A follow-up becomes part of the issue, so every check and every model holds the new patch to both.

use offshoot_history::{BranchPoint, Event, Settings, Start, Tree, path};

use super::Retry;
use crate::error::{Error, Result};
use crate::strategy;

const ADDED: &str = "Its author has seen a patch, and adds this, which outranks the above where the two differ:";
/// One attempt, and one repair.
const ATTEMPTS: usize = 2;

/// What the user wants of a patch that they have seen.
pub struct FollowUp(pub String);

impl FollowUp {
    /// Changes the settings of a run that is reopened to go on from the end of `attempt`.
    pub fn amend(&self, settings: &mut Settings, tree: &Tree, attempt: usize) {
        let parent = &tree.attempts[attempt];
        // Follow-ups that came after this attempt were given up with their patches.
        settings.issue = format!("{}\n\n{ADDED}\n\n{}", parent.settings.issue, self.0);
        // Inherited steps count, and a follow-up gets as many of its own as the first attempt did.
        let steps = path::turns(&parent.steps).saturating_add(tree.attempts[0].settings.max_steps);
        settings.max_steps = settings.max_steps.max(steps);
    }

    /// The settings of a new run on the checkout as it is, for a patch whose sandbox and conversation are not at hand.
    ///
    /// `settings` are those that the patch was made under. `patch` is `None` if the checkout has it.
    pub fn in_new_run(&self, settings: &Settings, patch: Option<String>) -> Settings {
        let place = match patch {
            Some(_) => "That patch is in the working tree, as `git status` shows, and is to be built on.",
            None => "Any such patch is in the repository already, and is to be built on.",
        };
        let issue = match settings.issue.trim() {
            "" => format!("{}\n\nThis follows up on a patch. {place}", self.0),
            issue => format!("{issue}\n\n{ADDED}\n\n{}\n\n{place}", self.0),
        };
        Settings { issue, starting_patch: patch, only_chooses: false, attempts: ATTEMPTS, ..settings.clone() }
    }
}

impl super::Run {
    /// Plans an attempt that goes on from the end of `attempt`, in a run that [`FollowUp::amend`] has changed.
    pub fn refine(&self, follow_up: &FollowUp, attempt: usize) -> Result<()> {
        let (services, tree) = (&self.services, self.tree());
        let from = BranchPoint { attempt, kept: tree.attempts[attempt].steps.len() };
        Retry { from: Some(from), hint: None, attempts: 1 }.check(services, &tree).map_err(Error::Usage)?;
        let note = format!(
            "The user has seen your work, which is still in place, and asks for this:\n\n<follow_up>\n{}\n</follow_up>\n\n\
             The issue still holds, except where this differs. Keep what you did unless this calls for a change. Run \
             the tests again and finish as before, with a summary of the whole patch.",
            follow_up.0
        );
        let start = strategy::branch(&tree, from);
        drop(tree);
        let model = services.models.coder(&start.model)?.spec().name.clone();
        let start = Start { model, note: Some(note), is_follow_up: true, ..start };
        services.journal.record(Event::Retried(vec![start.into()]))
    }
}

/// The follow-ups, for an attempt that may start before them. The stored opening prompt has only the first issue.
pub(super) fn reminder(tree: &Tree) -> Option<String> {
    let added = tree.settings.issue.strip_prefix(&tree.attempts.first()?.settings.issue)?.trim();
    (!added.is_empty()).then(|| format!("The issue has grown. {added}"))
}
