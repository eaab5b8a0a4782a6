//! Finds the candidate that a command names, and reads its patch for applying.

use anyhow::{Context, Result, ensure};
use offshoot_engine::outcome::{CandidateOutcome, Outcome};
use offshoot_history::Tree;
use offshoot_history::store::StoredRun;
use offshoot_sandbox::checkout::{Patches, Record};

/// The attempt or given patch with that number, or else the winner.
pub fn chosen(outcome: &Outcome, tree: &Tree, number: Option<usize>) -> Result<Option<CandidateOutcome>> {
    if let Some(number) = number {
        return numbered(outcome, tree, number).map(Some);
    }
    let run = &outcome.run;
    ensure!(
        tree.verdict.is_some(),
        "run {run} has not chosen a patch yet. Finish it with `offshoot resume {run}`, or name one with --attempt"
    );
    Ok(outcome.winner.map(|winner| outcome.candidates[winner].clone()))
}

pub fn numbered(outcome: &Outcome, tree: &Tree, number: usize) -> Result<CandidateOutcome> {
    let listed = (1..).zip(&outcome.candidates).find(|(place, it)| it.attempt.unwrap_or(*place) == number);
    let found = listed.map(|(_, it)| it.clone()).or_else(|| CandidateOutcome::of_attempt(tree, number.checked_sub(1)?));
    found.with_context(|| format!("there is no attempt {number}. `offshoot show {}` lists them", outcome.run))
}

/// The candidate's patch, with the others of its run that the checkout may have.
pub fn patches(stored: &StoredRun, tree: &Tree, outcome: &Outcome, candidate: &CandidateOutcome) -> Result<Patches> {
    let database = stored.database()?;
    let read = |it: &CandidateOutcome| {
        let changes = it.patch.as_deref().map(|patch| database.changes_of(patch)).transpose()?;
        anyhow::Ok(Record::new(&stored.id, &it.label, changes.unwrap_or_default()))
    };
    let refined = candidate.attempt.map(|number| tree.refined_by(number - 1)).unwrap_or_default();
    let refined = refined.into_iter().filter_map(|index| CandidateOutcome::of_attempt(tree, index));
    let rivals = outcome.candidates.iter().filter(|it| it.patch != candidate.patch);
    Ok(Patches {
        chosen: read(candidate)?,
        refined: refined.filter_map(|it| read(&it).ok()).collect(),
        rivals: rivals.filter_map(|it| read(it).ok()).collect(),
    })
}
