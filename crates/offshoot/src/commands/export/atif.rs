//! A run in the Agent Trajectory Interchange Format.
//!
//! The format is linear, so each attempt is a trajectory, with the steps that it inherited marked as copied. Its
//! readers reject keys that they do not know: whatever else we have to say goes under `extra`.

use std::sync::Arc;

use anyhow::Result;
use offshoot_engine::outcome::Outcome;
use offshoot_history::store::{StoredRun, Transcript};
use offshoot_history::{Actor, Attempt, HelperConversation, OpeningPrompt, Step, StepOutline};
use offshoot_model::{ToolCall, ToolSpec, Usage};
use serde::Serialize;
use serde_json::{Value, json};

const SCHEMA_VERSION: &str = "ATIF-v1.8";

#[derive(Serialize)]
pub struct Trajectory {
    schema_version: &'static str,
    session_id: String,
    pub trajectory_id: String,
    agent: Value,
    steps: Vec<Value>,
    final_metrics: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subagent_trajectories: Vec<Trajectory>,
    extra: Value,
}

pub struct Exporter {
    transcript: Transcript,
    outcome: Outcome,
}

/// A conversation, whoever had it.
struct Conversation<'a> {
    name: String,
    brief: &'a OpeningPrompt,
    steps: &'a [Arc<StepOutline>],
    inherited: usize,
    usage: Usage,
}

impl Exporter {
    pub fn open(stored: &StoredRun) -> Result<Exporter> {
        let transcript = stored.database()?.transcript()?;
        Ok(Exporter { outcome: Outcome::of(&stored.id, &transcript.tree), transcript })
    }

    /// One for each attempt. The tester's and the selectors' conversations are embedded in the chosen attempt's, or
    /// stand by themselves if no attempt was chosen.
    pub fn trajectories(&self) -> impl Iterator<Item = Trajectory> {
        let attempts = self.transcript.tree.attempts.iter().enumerate();
        // The direct coder has no brief: each of its steps holds its whole question.
        let brief = self.transcript.tree.opening_prompt.clone().unwrap_or_default();
        let attempts = attempts.map(move |(index, attempt)| self.of_attempt(index, attempt, &brief));
        attempts.chain(self.of_helpers().filter(|_| self.chosen().is_none()))
    }

    fn chosen(&self) -> Option<usize> {
        Some(self.outcome.candidates.get(self.outcome.winner?)?.attempt? - 1)
    }

    fn of_attempt(&self, index: usize, attempt: &Attempt, brief: &OpeningPrompt) -> Trajectory {
        let is_chosen = self.chosen() == Some(index);
        let parent = attempt.start.from.map(|from| {
            json!({"trajectory_id": self.id(&attempt_name(from.attempt)), "attempt": from.attempt + 1, "step": from.kept + 1})
        });
        let extra = json!({
            "attempt": index + 1,
            "chosen": is_chosen,
            "branched_from": parent,
            "ending": attempt.ending,
            "patch": attempt.patch(),
        });
        let (name, inherited) = (attempt_name(index), attempt.inherited());
        // An outside agent has a system prompt and tools of its own, which are not stored.
        let brief = if attempt.start.agent.is_some() { &OpeningPrompt::default() } else { brief };
        let conversation = Conversation { name, brief, steps: &attempt.steps, inherited, usage: attempt.usage };
        let mut trajectory = self.trajectory(&conversation, Some(&attempt.start.model), extra);
        if let Some(agent) = &attempt.start.agent {
            trajectory.agent = json!({"name": agent, "version": "unknown", "model_name": attempt.start.model});
        }
        Trajectory { subagent_trajectories: self.of_helpers().filter(|_| is_chosen).collect(), ..trajectory }
    }

    fn of_helpers(&self) -> impl Iterator<Item = Trajectory> {
        (1..)
            .zip(&self.transcript.tree.helpers)
            .map(|(number, (actor, consultation))| self.of_helper(number, actor, consultation))
    }

    fn of_helper(
        &self,
        number: usize,
        actor: &Actor,
        HelperConversation { opening_prompt: brief, steps, .. }: &HelperConversation,
    ) -> Trajectory {
        let (name, usage) = (format!("{}-{number}", actor.role()), steps.iter().map(|step| step.usage).sum());
        let model = steps.first().map(|step| self.transcript.step(step).1.turn.model.as_str());
        let extra = json!({"role": actor.role(), "name": actor.to_string()});
        self.trajectory(&Conversation { name, brief, steps, inherited: 0, usage }, model, extra)
    }

    fn id(&self, name: &str) -> String {
        format!("{}-{name}", self.outcome.run)
    }

    fn trajectory(&self, conversation: &Conversation, model: Option<&str>, extra: Value) -> Trajectory {
        let Conversation { name, brief, usage, .. } = conversation;
        let steps = self.steps(conversation);
        let tools: Vec<Value> = brief.tools.iter().map(tool_definition).collect();
        let version = env!("CARGO_PKG_VERSION");
        Trajectory {
            schema_version: SCHEMA_VERSION,
            session_id: self.outcome.run.clone(),
            trajectory_id: self.id(name),
            agent: json!({"name": "offshoot", "version": version, "model_name": model, "tool_definitions": tools}),
            final_metrics: json!({
                "total_prompt_tokens": usage.prompt_tokens(),
                "total_completion_tokens": usage.output_tokens,
                "total_cached_tokens": usage.cache_read_tokens,
                "total_cost_usd": usage.cost_usd,
                "total_steps": steps.len(),
            }),
            steps,
            subagent_trajectories: Vec::new(),
            extra,
        }
    }

    fn steps(&self, conversation: &Conversation) -> Vec<Value> {
        let opening = [("system", &conversation.brief.system), ("user", &conversation.brief.task)].into_iter();
        let mut entries: Vec<_> =
            opening.filter(|(_, text)| !text.is_empty()).map(|(by, text)| said(by, text)).collect();
        let mut copied = 0;
        for (number, step) in (1..).zip(conversation.steps) {
            let (time, step) = self.transcript.step(step);
            let is_inherited = number <= conversation.inherited;
            let mut entry = match &step.compaction {
                Some(task) => compaction(task),
                None => turn(step, is_inherited),
            };
            entry["extra"]["step"] = number.into();
            entry["timestamp"] = json!(time);
            entries.extend(step.note.iter().map(|note| said("user", note)));
            entries.push(entry);
            entries.extend(step.nudge.iter().map(|nudge| said("user", nudge)));
            if is_inherited {
                copied = entries.len();
            }
        }
        for (index, entry) in entries.iter_mut().enumerate() {
            entry["step_id"] = (index + 1).into();
            entry["is_copied_context"] = json!((index < copied).then_some(true));
            entry.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        }
        entries
    }
}

fn attempt_name(index: usize) -> String {
    format!("attempt-{}", index + 1)
}

fn said(source: &str, message: &str) -> Value {
    json!({"step_id": null, "source": source, "message": message})
}

fn compaction(task: &str) -> Value {
    let mut entry = said("system", "The context was full, and the conversation starts again from this summary.");
    entry["observation"] = json!({"results": [{"content": task}]});
    entry["extra"] = json!({"context_management": {"type": "compaction", "boundary": "replace"}});
    entry
}

/// An inherited turn has no metrics, so that a sum over all the files counts each call once.
fn turn(Step { turn, results, .. }: &Step, is_inherited: bool) -> Value {
    let results = results.iter().map(|result| {
        json!({"source_call_id": result.call_id, "content": result.content, "extra": {"is_error": result.is_error}})
    });
    let results: Vec<Value> = results.collect();
    let calls: Vec<Value> = turn.calls.iter().map(tool_call).collect();
    let mut entry = said("agent", &turn.text);
    entry["model_name"] = json!((!turn.model.is_empty()).then_some(&turn.model));
    entry["reasoning_content"] = json!((!turn.reasoning.is_empty()).then_some(&turn.reasoning));
    entry["tool_calls"] = json!((!calls.is_empty()).then_some(calls));
    entry["observation"] = json!((!results.is_empty()).then(|| json!({"results": results})));
    entry["metrics"] = json!((!is_inherited).then(|| metrics(&turn.usage)));
    entry
}

fn metrics(usage: &Usage) -> Value {
    json!({
        "prompt_tokens": usage.prompt_tokens(),
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cache_read_tokens,
        "cost_usd": usage.cost_usd,
        "extra": {"cache_write_tokens": usage.cache_write_tokens, "reasoning_tokens": usage.reasoning_tokens},
    })
}

/// The arguments must be an object, which a model's are not always.
fn tool_call(call: &ToolCall) -> Value {
    let mut entry = json!({"tool_call_id": call.id, "function_name": call.name, "arguments": {}});
    match serde_json::from_str(&call.arguments) {
        Ok(arguments @ Value::Object(_)) => entry["arguments"] = arguments,
        _ => entry["extra"] = json!({"malformed_arguments": call.arguments}),
    }
    entry
}

fn tool_definition(tool: &ToolSpec) -> Value {
    json!({"type": "function", "function": tool})
}
