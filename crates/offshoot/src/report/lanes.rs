//! The steps of each attempt and each other agent. A step appears once, in the lane that took it.

use std::collections::BTreeMap;
use std::sync::Arc;

use offshoot_engine::strategy::mcts;
use offshoot_history::store::{Database, Transcript};
use offshoot_history::{Actor, EditedFile, Node, Role, Step, StepOutline, Tree, Uct, Value, path, tool_calls};
use offshoot_model::{ToolResult, Usage};
use offshoot_sandbox::{Change, patch};
use serde::Serialize;

use crate::ui::words;

#[derive(Serialize)]
pub struct Lane {
    name: String,
    role: Role,
    /// The lane that took the last inherited step. Attempts come first, so this is an index into them too.
    parent: Option<usize>,
    inherited: usize,
    model: Option<String>,
    ending: Option<String>,
    usage: Usage,
    steps: Vec<StepView>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Read,
    Think,
    Edit,
    Error,
    Compaction,
    Finish,
}

#[derive(Serialize)]
struct StepView {
    kind: Kind,
    title: String,
    /// Since the run began.
    seconds: Option<f64>,
    note: Option<String>,
    reasoning: String,
    text: String,
    calls: Vec<Call>,
    nudge: Option<String>,
    compaction: Option<String>,
    edits: Vec<Edit>,
    usage: Usage,
    valuation: Option<Valuation>,
}

#[derive(Serialize)]
struct Call {
    name: String,
    arguments: String,
    result: Option<ToolResult>,
}

#[derive(Serialize)]
struct Edit {
    #[serde(flatten)]
    from_base: EditedFile,
    /// The step's own part of that, if earlier steps changed the file too.
    own: Option<String>,
}

#[derive(Serialize)]
struct Valuation {
    value: Option<Value>,
    visits: u32,
    selections: Vec<Uct>,
    /// As the search left it.
    last: Uct,
}

pub struct Lanes<'a> {
    tree: &'a Tree,
    database: &'a Database,
    transcript: &'a Transcript,
    /// By the actor that took the step, and its depth.
    nodes: BTreeMap<(Actor, usize), &'a Node>,
}

impl<'a> Lanes<'a> {
    pub fn new(transcript: &'a Transcript, database: &'a Database) -> Lanes<'a> {
        let tree = &transcript.tree;
        let nodes = tree.valued.nodes.iter().map(|node| ((Actor::Attempt(node.attempt), node.depth), node)).collect();
        Lanes { tree, database, transcript, nodes }
    }

    pub fn all(&self) -> Vec<Lane> {
        let attempts = self.tree.attempts.iter().enumerate().map(|(index, attempt)| Lane {
            parent: attempt.inherited().checked_sub(1).map(|last| self.tree.author(index, last)),
            model: Some(attempt.start.author()),
            ending: attempt.ending.as_ref().map(ToString::to_string),
            ..self.lane(&Actor::Attempt(index), &attempt.steps, attempt.inherited())
        });
        let others = self.tree.helpers.iter().map(|(actor, consulted)| self.lane(actor, &consulted.steps, 0));
        attempts.chain(others).collect()
    }

    fn lane(&self, actor: &Actor, steps: &[Arc<StepOutline>], inherited: usize) -> Lane {
        let (kept, own) = steps.split_at(inherited.min(steps.len()));
        let mut diffs = path::diffs(kept);
        let mut views = Vec::new();
        for (depth, step) in (inherited + 1..).zip(own) {
            let edits = step.edits.iter().map(|edit| Edit {
                own: diffs.insert(&edit.path, edit).and_then(|earlier| self.between(earlier, edit)),
                from_base: edit.clone(),
            });
            views.push(self.view(step, edits.collect(), self.nodes.get(&(actor.clone(), depth)).copied()));
        }
        Lane {
            name: actor.to_string(),
            role: actor.role(),
            parent: None,
            inherited,
            model: own.first().map(|step| self.transcript.step(step).1.turn.model.clone()),
            ending: None,
            usage: self.transcript.usage_by_actor.get(actor).copied().unwrap_or_default(),
            steps: views,
        }
    }

    fn view(&self, outline: &StepOutline, edits: Vec<Edit>, node: Option<&Node>) -> StepView {
        let (time, step) = self.transcript.step(outline);
        let calls = step.turn.calls.iter().enumerate().map(|(place, call)| Call {
            name: call.name.clone(),
            arguments: call.arguments.clone(),
            result: step.results.get(place).cloned(),
        });
        StepView {
            kind: kind(step),
            title: words::action(step),
            seconds: self.transcript.times.map(|(first, _)| time.duration_since(first).as_secs_f64()),
            note: step.note.clone(),
            reasoning: step.turn.reasoning.clone(),
            text: step.turn.text.clone(),
            calls: calls.collect(),
            nudge: step.nudge.clone(),
            compaction: step.compaction.clone(),
            edits,
            usage: step.turn.usage,
            valuation: node.map(|node| Valuation {
                value: node.value.clone(),
                visits: node.visits,
                selections: node.selections.clone(),
                last: mcts::uct(self.tree, node),
            }),
        }
    }

    /// The store has only differences from the base, so both versions of the file are rebuilt.
    fn between(&self, earlier: &EditedFile, later: &EditedFile) -> Option<String> {
        let change = |diff: &str| self.database.changes_of(diff).ok()?.pop();
        let Change { path, before: original, after: before } = change(earlier.diff.as_deref()?)?;
        let after = match &later.diff {
            Some(diff) => change(diff)?.after,
            None => original,
        };
        Some(patch::render(&[Change { path, before, after }]))
    }
}

fn kind(step: &Step) -> Kind {
    if step.compaction.is_some() {
        Kind::Compaction
    } else if !step.edits.is_empty() {
        Kind::Edit
    } else if step.conclusion.is_some() {
        Kind::Finish
    } else if step.has_error() {
        Kind::Error
    } else if step.turn.calls.iter().all(|call| tool_calls::thought_of(call).is_some()) {
        Kind::Think
    } else {
        Kind::Read
    }
}
