//! Asking one model for its opinion of some candidates.

use std::path::Path;

use offshoot_history::{Actor, Ballot, Choice, Role, TestOutcome, text};
use offshoot_model::{Model, Schema, ToolSpec};
use offshoot_sandbox::{Sandbox, patch};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::agents::is_abstention;
use super::candidate_set::CandidateSet;
use crate::agent::Helper;
use crate::error::Result;
use crate::hash::{generator, hash};
use crate::prompt::{Prompt, prompt};
use crate::services::{Question, Services, object_schema};
use crate::view::{PatchView, related_code, show_shared_hunks_once, some_of};

pub(super) const SYSTEM: Prompt = prompt!("selector");
const PATCHES: Prompt = prompt!("patches");
const JUDGE: Prompt = prompt!("judge");
const VERIFIER: Prompt = prompt!("verifier");
const VOTER: Prompt = prompt!("voter");

const MOST_STEPS: usize = 30;
const LONGEST_PATCH: usize = 20_000;
const LONGEST_PATCHES: usize = 120_000;
const LONGEST_REASON: usize = 4_000;

#[derive(Deserialize)]
pub(super) struct Pick {
    choice: usize,
    #[serde(default, alias = "reasoning")]
    explanation: String,
}

#[derive(Deserialize)]
struct Confirmation {
    correct: bool,
    #[serde(default, alias = "reasoning")]
    explanation: String,
}

/// One call that reads the patches and must pick one.
pub(super) fn judge(services: &Services, model: &Model, set: &CandidateSet, candidates: &[usize]) -> Result<Ballot> {
    let view = VoterView::new(services, set, "judge", candidates);
    let question = Question {
        actor: view.actor(),
        model,
        system: &services.prompts.render(SYSTEM, json!({}))?,
        parts: &[&view.render(JUDGE)?],
        schema: Schema { name: "patch_choice".into(), schema: pick_schema(1, candidates.len()) },
    };
    let pick = question
        .ask::<Pick>(&services.models)?
        .ok_or_else(|| "gave no readable answer, or could not be afforded".to_owned());
    Ok(view.ballot(pick))
}

/// An agent that examines the repository with one patch applied, and confirms it or not.
pub(super) fn verify(services: &Services, model: &Model, set: &CandidateSet, candidate: usize) -> Result<Ballot> {
    let view = VoterView::new(services, set, "verifier", &[candidate]);
    let correct = json!({ "type": "boolean", "description": "True if the patch resolves the issue, false if not." });
    let finish = ToolSpec {
        name: "confirm_patch".into(),
        description: "End the task by saying whether the patch is correct.".into(),
        parameters: answer_schema("correct", correct),
    };
    let apply = |sandbox: &mut Sandbox| Ok(sandbox.apply(&set.candidates[candidate].changes)?);
    let answer = view.consult::<Confirmation>(model, VERIFIER, finish, apply)?;
    Ok(view.ballot(answer.map(|answer| Pick { choice: answer.correct.into(), explanation: answer.explanation })))
}

/// An agent that compares the patches in a fork of its own, and picks one or none.
pub(super) fn vote(
    services: &Services,
    model: &Model,
    set: &CandidateSet,
    voter: &str,
    candidates: &[usize],
) -> Result<Ballot> {
    let view = VoterView::new(services, set, voter, candidates);
    let finish = ToolSpec {
        name: "select_patch".into(),
        description: "End the task by giving the number of the correct patch.".into(),
        parameters: pick_schema(if view.may_refuse() { 0 } else { 1 }, candidates.len()),
    };
    let write_patches = |sandbox: &mut Sandbox| {
        for (position, &index) in view.shown.iter().enumerate() {
            let path = format!("{}/{}.diff", view.directory, position + 1);
            let patch = patch::render(&set.candidates[index].changes);
            if let Err(error) = sandbox.write(Path::new(&path), patch.as_bytes())? {
                services.journal.notice(format!("A selector agent has to do without {path}: {error}"))?;
            }
        }
        Ok(())
    };
    let answer = view.consult::<Pick>(model, VOTER, finish, write_patches)?;
    let answer = answer.and_then(|pick| match pick.choice == 0 && !view.may_refuse() {
        true => Err("had to choose a patch, and chose none".to_owned()),
        false => Ok(pick),
    });
    Ok(view.ballot(answer))
}

pub(super) fn pick_schema(lowest: usize, patches: usize) -> Value {
    let or_none = if lowest == 0 { ", or 0 if none of them is correct" } else { "" };
    let description = format!("The number of the best patch, from 1 to {patches}{or_none}.");
    answer_schema(
        "choice",
        json!({ "type": "integer", "minimum": lowest, "maximum": patches, "description": description }),
    )
}

/// The explanation comes first, so that a model has written it by the time it answers.
/// It is not named `reasoning`, which Anthropic may refuse as an attempt to extract the model's own.
fn answer_schema(name: &str, answer: Value) -> Value {
    object_schema(
        json!({ "explanation": { "type": "string", "description": "Why, in a few sentences." }, name: answer }),
    )
}

/// The candidates as one voter sees them.
pub(super) struct VoterView<'a> {
    services: &'a Services,
    set: &'a CandidateSet<'a>,
    voter: String,
    pub shown: Vec<usize>,
    /// Where its sandbox has the patches as files.
    directory: String,
}

#[derive(Serialize)]
struct ShownPatch {
    text: String,
    /// Tests, documentation and scratch files, which are named but not shown.
    other_files: Vec<String>,
    /// Existing tests that it fails, though it was kept.
    breaks: Vec<String>,
    /// Tests written for this issue that it fails and a rival passes.
    fails: Vec<String>,
}

impl<'a> VoterView<'a> {
    pub(super) fn new(
        services: &'a Services,
        set: &'a CandidateSet<'a>,
        voter: &str,
        candidates: &[usize],
    ) -> VoterView<'a> {
        let mut shown = candidates.to_vec();
        shown.sort_by_key(|&index| set.facts[index].key);
        generator(services.settings.seed, voter).shuffle(&mut shown);
        // After a retry the same voter may meet other patches, and must not take up its old conversation.
        let digest = hash(shown.iter().map(|&index| &set.candidates[index].patch).collect::<Vec<_>>()) >> 32;
        VoterView {
            services,
            set,
            voter: format!("{voter} ({digest:08x})"),
            shown,
            directory: format!("/tmp/patches-{digest:08x}"),
        }
    }

    /// Trae's voters are told that one of the patches is right.
    fn may_refuse(&self) -> bool {
        !self.services.settings.follows_paper("agents")
    }

    fn actor(&self) -> Actor {
        Actor::helper(Role::Selector, &self.voter)
    }

    pub(super) fn render(&self, prompt: Prompt) -> Result<String> {
        let Services { settings, prompts, workspace, graph, .. } = self.services;
        let longest = LONGEST_PATCH.min(LONGEST_PATCHES / self.shown.len().max(1));
        let view = |&index: &usize| PatchView::of(self.set.judged(index), Some(graph), longest);
        let mut views: Vec<_> = self.shown.iter().map(view).collect();
        let related = related_code(self.services.reading(), &self.set.candidates[self.shown[0]], &views[0])?;
        show_shared_hunks_once(&mut views);
        let patches: Vec<_> = self.shown.iter().zip(views).map(|(&index, view)| self.show(index, view)).collect();
        let patches = prompts.render(PATCHES, json!({ "patches": patches, "related": related }))?;
        let (issue, root) = (&settings.issue, workspace.root().to_string_lossy());
        let values = json!({
            "issue": issue,
            "root": root,
            "directory": self.directory,
            "patches": patches,
            "count": self.shown.len(),
            "may_refuse": self.may_refuse(),
        });
        prompts.render(prompt, values)
    }

    fn show(&self, index: usize, view: PatchView) -> ShownPatch {
        let fails = self.set.cross_run_tests(index, TestOutcome::Fail).into_iter().map(|row| row.name.clone());
        // Neither paper tells its selectors what the tests said.
        let is_told = !["agents", "debate"].iter().any(|selector| self.services.settings.follows_paper(selector));
        ShownPatch {
            text: view.text(),
            other_files: view.other_files,
            breaks: some_of(&Vec::from_iter(self.set.checks(index).unexcused().filter(|_| is_told).cloned())),
            fails: some_of(&Vec::from_iter(fails)),
        }
    }

    /// The agent's answer, or why it gave none.
    fn consult<T: serde::de::DeserializeOwned>(
        &self,
        model: &Model,
        task: Prompt,
        finish: ToolSpec,
        prepare: impl FnOnce(&mut Sandbox) -> Result<()>,
    ) -> Result<Result<T, String>> {
        let (system, task) = (self.services.prompts.render(SYSTEM, json!({}))?, self.render(task)?);
        let helper = Helper { actor: self.actor(), model, system, task, finish, max_steps: MOST_STEPS };
        match helper.consult(self.services, prepare) {
            Ok(consulted) => Ok(consulted.answer.ok_or_else(|| consulted.ending.to_string())),
            Err(error) if is_abstention(&error) => Ok(Err(error.to_string())),
            Err(error) => Err(error),
        }
    }

    pub(super) fn ballot(&self, answer: Result<Pick, String>) -> Ballot {
        let (choice, reason) = match answer {
            Err(cause) => (Choice::Abstained, cause),
            Ok(Pick { choice: 0, explanation }) => (Choice::NoneOfThese, explanation),
            Ok(Pick { choice, explanation }) => match self.shown.get(choice - 1) {
                Some(&index) => (Choice::Candidate(index), explanation),
                None => (Choice::Abstained, format!("chose patch {choice} of {}", self.shown.len())),
            },
        };
        let reason = text::clip(&reason, LONGEST_REASON).into_owned();
        Ballot { voter: self.voter.clone(), shown: self.shown.clone(), choice, reason }
    }
}
