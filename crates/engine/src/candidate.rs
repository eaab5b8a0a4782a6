//! The patches that a run chooses among.

use offshoot_history::{Attempt, Reproduction, Tree};
use offshoot_sandbox::{Change, Checkpoint};

use crate::services::Services;

/// A patch that may be chosen, with what is known of where it came from.
#[derive(Clone, Default)]
pub struct Candidate {
    /// "attempt 2", or a file's name.
    pub label: String,
    /// An index into the tree's attempts.
    pub attempt: Option<usize>,
    /// As a unified diff; `None` if nothing changed.
    pub patch: Option<String>,
    /// Empty if there is no patch or it has a fault.
    pub changes: Vec<Change>,
    /// Changed files that are named like tests, and are product code.
    pub product_files: Vec<String>,
    /// Why the patch does not apply, or must not be applied.
    pub fault: Option<String>,
    /// Candidates that inherited an edit from one another have the same family.
    pub family: usize,
    /// The families whose patches its author was shown.
    pub shown_families: Vec<usize>,
    /// The check that its author declared.
    pub reproduction: Option<Reproduction>,
    /// Its author's last checkpoint, if that has files that were left out of the patch.
    pub left_out_at: Option<Checkpoint>,
    /// What its author said of it.
    pub summary: Option<String>,
    /// Its author followed advice from the user that the others did not have.
    pub hinted: bool,
    /// Tests that the source of a given patch reports it to break.
    pub reported_regressions: Vec<String>,
}

impl Candidate {
    /// The run's candidates, in order of starting or of the arguments.
    pub fn gather(services: &Services) -> Vec<Candidate> {
        let mut candidates = Candidate::list(&services.journal.tree());
        candidates.iter_mut().for_each(|candidate| candidate.load_changes(services));
        candidates
    }

    /// One attempt's patch as it stands.
    pub fn of_attempt(services: &Services, index: usize) -> Candidate {
        let mut candidate = Candidate::describe(&services.journal.tree(), index);
        candidate.load_changes(services);
        candidate
    }

    /// A patch with no known author.
    pub fn of_patch(services: &Services, patch: Option<String>) -> Candidate {
        let mut candidate = Candidate { patch, ..Candidate::default() };
        candidate.load_changes(services);
        candidate
    }

    /// The candidates as far as the tree alone can tell, which is without their `changes`.
    pub fn list(tree: &Tree) -> Vec<Candidate> {
        let given = tree.given.iter().enumerate().map(|(index, given)| Candidate {
            label: given.label.clone(),
            patch: Some(given.patch.clone()).filter(|patch| !patch.is_empty()),
            fault: given.fault.clone(),
            reported_regressions: given.regressions.clone(),
            family: index,
            ..Candidate::default()
        });
        // A paused path competes only when no finished one has a patch.
        let any_finished = tree.attempts.iter().any(|attempt| attempt.is_finished() && attempt.has_patch());
        let competes = |attempt: &Attempt| attempt.is_finished() || attempt.ending.is_none() || !any_finished;
        let attempts = (0..tree.attempts.len()).filter(|&index| competes(&tree.attempts[index]));
        given.chain(attempts.map(|index| Candidate::describe(tree, index))).collect()
    }

    pub(crate) fn describe(tree: &Tree, index: usize) -> Candidate {
        let attempt = &tree.attempts[index];
        let has_left_out_files = attempt.left_out.iter().any(|path| !path.ends_with('/'));
        Candidate {
            label: format!("attempt {}", index + 1),
            attempt: Some(index),
            patch: attempt.patch(),
            family: tree.given.len() + tree.family(index),
            shown_families: attempt.start.shown.iter().map(|&shown| tree.given.len() + tree.family(shown)).collect(),
            reproduction: attempt.reproduction().cloned(),
            left_out_at: attempt.steps.last().filter(|_| has_left_out_files).map(|step| step.checkpoint.clone()),
            summary: attempt.summary().map(str::to_owned),
            hinted: attempt.start.hinted,
            product_files: attempt.checks.as_ref().map(|checks| checks.product_files.clone()).unwrap_or_default(),
            ..Candidate::default()
        }
    }

    fn load_changes(&mut self, services: &Services) {
        let Some(patch) = self.patch.as_ref().filter(|_| self.fault.is_none()) else { return };
        match services.workspace.changes_of(patch.as_bytes()) {
            Ok(changes) => match &services.workspace.lost_work(&changes)[..] {
                [] => self.changes = changes,
                paths => self.fault = Some(format!("takes away your uncommitted work in {}", paths.join(", "))),
            },
            Err(error) => self.fault = Some(error.to_string()),
        }
    }
}
