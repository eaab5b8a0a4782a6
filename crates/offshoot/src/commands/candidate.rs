//! Finds the candidate that a command names.

use anyhow::{Context, Result, ensure};
use offshoot_engine::outcome::{CandidateOutcome, Outcome};
use offshoot_history::Tree;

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
