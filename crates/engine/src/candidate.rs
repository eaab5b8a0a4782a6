//! The patches that a run chooses among.

use std::collections::BTreeMap;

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
    /// Files that its author changed only by edits aimed at particular lines, which may be the user's.
    pub edited_in_place: Vec<String>,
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
    /// It was made before the user's latest follow-up, so it cannot win.
    pub is_outdated: bool,
    /// The files in which it differs from the patch that the user followed up on, if they did.
    pub changed_for_follow_up: Option<Vec<String>>,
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
        let follow_up = tree.follow_up().unwrap_or(0);
        let describe = |index: usize| Candidate {
            is_outdated: index < follow_up,
            fault: (index < follow_up).then(|| "was made before the follow-up".to_owned()),
            ..Candidate::describe(tree, index)
        };
        given.chain(attempts.map(describe)).collect()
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
            edited_in_place: edited_in_place(attempt),
            hinted: attempt.start.hinted,
            product_files: attempt.checks.as_ref().map(|checks| checks.product_files.clone()).unwrap_or_default(),
            ..Candidate::default()
        }
    }

    fn load_changes(&mut self, services: &Services) {
        let Some(patch) = self.patch.as_ref().filter(|_| self.fault.is_none()) else { return };
        let lost_work = |changes: &[Change]| {
            let mut paths = services.workspace.lost_work(changes);
            paths.retain(|path| !self.edited_in_place.contains(path));
            paths
        };
        match services.workspace.changes_of(patch.as_bytes()) {
            Ok(changes) => match &lost_work(&changes)[..] {
                [] => self.changes = changes,
                paths => self.fault = Some(format!("takes away your uncommitted work in {}", paths.join(", "))),
            },
            Err(error) => self.fault = Some(error.to_string()),
        }
        let earlier = services.journal.tree().patch_before_follow_up();
        let earlier = earlier.and_then(|patch| services.workspace.changes_of(patch.as_bytes()).ok());
        self.changed_for_follow_up =
            earlier.map(|earlier| Change::between(&earlier, &self.changes).into_iter().map(|it| it.path).collect());
    }
}

/// A patch alone cannot tell a line that was corrected back to its committed text from one that git restored.
fn edited_in_place(attempt: &Attempt) -> Vec<String> {
    let mut files = BTreeMap::new();
    for step in attempt.steps.iter().filter(|step| !step.edits.is_empty()) {
        let mut arguments = step.calls.iter().map(|call| serde_json::from_str(&call.arguments).unwrap_or_default());
        let is_aimed = |arguments: serde_json::Value| arguments["command"].as_str().is_some_and(edits_in_place);
        let is_in_place = !step.calls.is_empty() && arguments.all(is_aimed);
        for edit in &step.edits {
            let so_far = files.entry(&edit.path).or_insert(true);
            *so_far = edit.diff.is_none() || *so_far && is_in_place;
        }
    }
    files.into_iter().filter(|(_, is_in_place)| *is_in_place).map(|(path, _)| path.clone()).collect()
}

/// `command` is the editor's, or a line for the shell.
fn edits_in_place(command: &str) -> bool {
    let commands = offshoot_syntax::shell::commands(command);
    let programs: Vec<_> = commands.iter().map(|it| it.texts()).collect();
    let is_stream_editor = |words: &Vec<&str>| matches!(words[..], ["sed" | "perl", ..]);
    let replaces_files = |words: &Vec<&str>| match words[..] {
        ["git", "diff" | "status", ..] => false,
        _ => words.iter().any(|word| ["git", "rm", "mv", "cp", "tee", "truncate", "patch"].contains(word)),
    };
    let redirects = command.replace("2>", "").replace("->", "").replace(">=", "").contains('>');
    ["str_replace", "insert", "view"].contains(&command)
        || programs.iter().any(is_stream_editor) && !programs.iter().any(replaces_files) && !redirects
}
