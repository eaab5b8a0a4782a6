//! More attempts for a finished run, where and how the user asks.

use offshoot_history::{BranchPoint, Event, MAX_ATTEMPTS, Move, Start, Tree, path, text};

use super::refine;
use crate::candidate::Candidate;
use crate::error::{Error, Result};
use crate::services::Services;
use crate::{scheduler, strategy};

/// What the user asks of a finished run.
pub struct Retry {
    /// `None` redoes the first edit of the best attempt.
    pub from: Option<BranchPoint>,
    /// Advice for the model.
    pub hint: Option<String>,
    /// How many attempts to add.
    pub attempts: usize,
}

impl super::Run {
    /// Plans the attempts that `request` asks for. [`Run::solve`](super::Run::solve) then makes them.
    pub fn retry(&self, request: &Retry) -> Result<()> {
        self.services.journal.record(Event::Retried(request.moves(&self.services)?))
    }
}

impl Retry {
    fn moves(&self, services: &Services) -> Result<Vec<Move>> {
        let tree = services.journal.tree();
        self.check(services, &tree).map_err(Error::Usage)?;
        let hint = self.hint.as_deref().map(str::trim).filter(|hint| !hint.is_empty());
        let hint = hint.map(|hint| format!("{}{hint}", Start::HINT_OPENING));
        let from = self.from.or_else(|| best_first_edit(&tree)).filter(|from| from.kept > 0);
        // A user who names the step knows what went wrong there, so only the hint is added.
        let told =
            self.from.map_or_else(|| strategy::hindsight::with_note(&tree, Start::default()), |_| Start::default());
        let note = told
            .note
            .into_iter()
            .chain(refine::reminder(&tree))
            .chain(hint.clone())
            .reduce(|tried, hint| format!("{tried}\n\n{hint}"));
        let mut starts: Vec<Start> = Vec::new();
        for _ in 0..self.attempts {
            let start = match from.or(self.from) {
                Some(from) => strategy::branch(&tree, from),
                None => strategy::from_root(&tree, &starts),
            };
            let model = services.models.coder(&start.model)?.spec().name.clone();
            starts.push(Start {
                model,
                note: note.clone(),
                hinted: hint.is_some(),
                shown: told.shown.clone(),
                ..start
            });
        }
        Ok(starts.into_iter().map(Move::from).collect())
    }

    pub(super) fn check(&self, services: &Services, tree: &Tree) -> Result<(), String> {
        let id = &services.journal.stored.id;
        if !tree.given.is_empty() {
            return Err(format!("run {id} only chose among given patches. Use `offshoot solve` to make attempts."));
        }
        if tree.verdict.is_none() {
            return Err(format!("run {id} is not finished. Finish it first: offshoot resume {id}"));
        }
        if self.attempts == 0 || tree.attempts.len() + self.attempts.min(MAX_ATTEMPTS) > MAX_ATTEMPTS {
            return Err(format!("-n must be at least 1, and a run holds at most {MAX_ATTEMPTS} attempts."));
        }
        if !scheduler::can_afford_an_attempt(services, tree) {
            let spent = services.models.budget.spent();
            return Err(format!("the run has spent ${spent:.2}, most of its budget. Raise the total with --budget."));
        }
        self.from.or_else(|| best_first_edit(tree)).map_or(Ok(()), |from| check_point(services, tree, from))
    }
}

fn check_point(services: &Services, tree: &Tree, from: BranchPoint) -> Result<(), String> {
    let Some(attempt) = tree.attempts.get(from.attempt) else {
        return Err(format!("there is no step {from}: the run has {}.", text::count(tree.attempts.len(), "attempt")));
    };
    // One past the last step is allowed, and goes on from where the attempt ended.
    let Some(kept) = attempt.steps.get(..from.kept) else {
        let (steps, number) = (text::count(attempt.steps.len(), "step"), from.attempt + 1);
        return Err(format!("there is no step {from}: it has {steps}. See `offshoot show --attempt {number}`."));
    };
    if path::turns(kept) >= services.settings.max_steps {
        return Err(format!("step {from} is past the run's step limit. Raise it with --max-steps."));
    }
    if !services.workspace.is_intact(&path::checkpoint(kept)) {
        return Err(format!("the files of step {from} have been cleaned up. Start again with --from 1:1."));
    }
    Ok(())
}

fn best_first_edit(tree: &Tree) -> Option<BranchPoint> {
    let winner = tree.verdict.as_ref()?.winner?;
    let attempt = Candidate::list(tree).get(winner)?.attempt?;
    // What the user has accepted and built on is not redone.
    let kept = match tree.refined_by(attempt).first() {
        Some(&refined) => tree.attempts[refined].steps.len(),
        None => path::first_edit(&tree.attempts[attempt].steps)?,
    };
    Some(BranchPoint { attempt, kept })
}
