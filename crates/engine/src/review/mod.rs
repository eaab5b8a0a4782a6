//! Has a model read a patch: it takes candidates and what the tests said of them, and gives a review of each.

mod answer;
mod comparison;

use std::collections::BTreeMap;

use answer::Answer;
use offshoot_history::{Actor, Checks, CoderKind, CommandRun, Event, ReproductionFile, Review, Role, Settings, text};
use offshoot_model::{Model, ModelSpec};
use serde_json::{Value, json};

use crate::candidate::Candidate;
use crate::error::Result;
use crate::hash::hash;
use crate::prompt::prompt;
use crate::services::{Question, ReadingServices};
use crate::view::{Judged, PatchView, related_code, some_of};

/// Bytes of each part of a request. Together they keep a review at a small share of an attempt's cost.
const LONGEST_ISSUE: usize = 30_000;
const LONGEST_PATCH: usize = 36_000;
const LONGEST_OUTPUT: usize = 4_000;

/// The model that reviews a run's patches.
#[derive(Clone, Copy)]
pub(crate) struct Reviewer<'a> {
    pub services: ReadingServices<'a>,
    model: &'a Model,
}

/// Whether these settings ask for reviews. A coder that is too small for tools is too small to give one.
pub fn is_wanted(settings: &Settings) -> bool {
    let is_able = |spec: &ModelSpec| !spec.name.starts_with("local/") && settings.coder != Some(CoderKind::Direct);
    match settings.selector.as_str() {
        "review" => true,
        "auto" => settings.role_models.contains_key(&Role::Reviewer) || settings.coders.first().is_some_and(is_able),
        _ => false,
    }
}

/// Only a broken test can be waived, so a review could change nothing for a patch that fails another check.
pub(crate) fn could_pass(checks: &Checks) -> bool {
    checks.accepted != Some(false) && checks.fault.is_none()
}

impl<'a> Reviewer<'a> {
    /// There is none for a selector that asks for no review, or if the model turned out to be too small for tools.
    pub fn of(services: ReadingServices<'a>) -> Option<Reviewer<'a>> {
        let model = services.models.of_role(Role::Reviewer).filter(|_| is_wanted(services.settings))?;
        (model.supports_tools() || services.settings.selector == "review").then_some(Reviewer { services, model })
    }

    /// Reviews the patches side by side and stores each review. `None` stands for an answer that cannot be used.
    ///
    /// Patches that make the same change, and fail the same tests, share one review for the life of the run.
    pub fn review(&self, patches: &[Judged]) -> Result<Vec<Option<Review>>> {
        let ReadingServices { journal, workers, graph, .. } = self.services;
        let views: Vec<_> = patches.iter().map(|&patch| PatchView::of(patch, graph, LONGEST_PATCH)).collect();
        let issue = self.issue();
        let keys: Vec<_> = patches.iter().zip(&views).map(|(&patch, view)| key(&issue, patch, view)).collect();
        // The shortest patch stands for those that share a review, so their order does not matter.
        let mut unasked: Vec<_> = (0..patches.len()).collect();
        unasked.retain(|&index| !journal.tree().reviews.contains_key(&keys[index]));
        let text = |index: usize| patches[index].candidate.patch.as_deref().unwrap_or_default();
        unasked.sort_by_key(|&index| (&keys[index], text(index).len(), text(index)));
        unasked.dedup_by_key(|index| &keys[*index]);
        let ask = |&index: &usize| Ok((&keys[index], self.ask(patches[index], &views[index], &keys[index])?));
        let answers: BTreeMap<_, _> = workers.map(&unasked, ask)?.into_iter().collect();
        let store = |(patch, key): (&Judged, &String)| {
            let (review, is_stored) = {
                let tree = journal.tree();
                let review = answers.get(key).cloned().unwrap_or_else(|| tree.reviews.get(key).cloned());
                let is_stored = match patch.candidate.attempt {
                    Some(index) => tree.attempts[index].is_reviewed && tree.attempts[index].review == review,
                    None => review.is_none() || tree.reviews.contains_key(key),
                };
                (review, is_stored)
            };
            if !is_stored {
                let attempt = patch.candidate.attempt;
                journal.record(Event::Reviewed { attempt, key: key.clone(), review: review.clone() })?;
            }
            Ok(review)
        };
        patches.iter().zip(&keys).map(store).collect()
    }

    fn ask(&self, patch: Judged, view: &PatchView, key: &str) -> Result<Option<Review>> {
        let ReadingServices { settings, journal, models, prompts, .. } = self.services;
        let values = json!({
            "issue": self.issue(),
            "patch": view.text(),
            "other_files": view.other_files,
            "related": related_code(self.services, patch.candidate, view)?,
            "tests": test_results(settings, patch.checks),
            "reproduction": reproduction(patch.candidate, patch.checks),
        });
        // Replies are stored under their actor, so each `retry` asks again where the last one was unreadable.
        let retry = Some(journal.tree()).filter(|tree| tree.retried).map(|tree| format!(", wave {}", tree.waves));
        let question = Question {
            actor: Actor::helper(Role::Reviewer, format!("reviewer ({}{})", &key[..8], retry.unwrap_or_default())),
            model: self.model,
            system: &prompts.render(prompt!("reviewer"), json!({}))?,
            parts: &[&prompts.render(prompt!("review"), values)?],
            schema: answer::schema(),
        };
        let Some(answer) = question.ask::<Answer>(models)? else {
            let label = &patch.candidate.label;
            journal.notice(format!("{label} has no review: the answer was unreadable, or past the budget."))?;
            return Ok(None);
        };
        let (review, refused) = answer.into_review(&self.issue(), patch.checks);
        refused.into_iter().try_for_each(|notice| journal.notice(notice))?;
        Ok(Some(review))
    }

    /// The issue, and what the user has added to it with `retry --hint`.
    fn issue(&self) -> String {
        let tree = self.services.journal.tree();
        let mut hints: Vec<_> = tree.attempts.iter().filter_map(|attempt| attempt.start.hint()).collect();
        hints.dedup();
        let added: String = hints.iter().map(|hint| format!("\n\nIts author added: {hint}")).collect();
        text::clip(&format!("{}{added}", self.services.settings.issue.trim()), LONGEST_ISSUE).into_owned()
    }
}

/// Equal for patches that a reviewer has no reason to judge differently.
fn key(issue: &str, Judged { facts, checks, .. }: Judged, view: &PatchView) -> String {
    let results = (checks.accepted, checks.unexcused().collect::<Vec<_>>());
    format!("{:016x}", hash((issue, facts.key, view.lines_beyond_the_fix(facts), results)))
}

fn test_results(settings: &Settings, checks: &Checks) -> Value {
    json!({
        "accept": settings.accept.as_ref().filter(|_| checks.accepted == Some(true)),
        "ran": checks.ran,
        "untested": some_of(&checks.untested),
        "fixed": some_of(&checks.fixed),
        "breaks": some_of(&checks.lost_tests()),
        "rewrites": some_of(&checks.contested),
        "output": quoted(&checks.failure_output),
    })
}

fn reproduction(candidate: &Candidate, checks: &Checks) -> Option<Value> {
    let declared = candidate.reproduction.as_ref()?;
    // In a long file of existing tests, the new one would be cut out.
    let edit_of = |path: &str| candidate.changes.iter().find(|change| change.path == path && change.before.is_some());
    let shown = |file: &ReproductionFile| match edit_of(&file.path) {
        Some(change) => offshoot_sandbox::patch::render(std::slice::from_ref(change)),
        None => format!("# {}\n{}\n", file.path, file.text),
    };
    let files: String = declared.files.iter().map(shown).collect();
    let run = |run: &CommandRun| {
        let status = run.status.map_or("ran out of time".into(), |status| format!("exited with {status}"));
        json!({ "status": status, "output": quoted(&text::clip(&run.output, LONGEST_OUTPUT / 4)) })
    };
    let runs = checks.reproduction.as_ref().map(|it| json!({ "base": run(&it.base), "patched": run(&it.patched) }));
    Some(json!({ "command": quoted(&declared.command), "files": quoted(&files), "runs": runs }))
}

/// Text that the patch's author controls, with each line marked so that none can pass for a part of the request.
fn quoted(text: &str) -> String {
    text::clip(text.trim_end(), LONGEST_OUTPUT).lines().map(|line| format!("| {line}")).collect::<Vec<_>>().join("\n")
}
