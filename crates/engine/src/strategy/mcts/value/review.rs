//! Asking the value model.

use std::sync::Arc;

use offshoot_history::{Actor, Checks, Role, Step, StepOutline, Value, path, text, tool_calls};
use offshoot_model::Schema;
use serde::Deserialize;
use serde_json::json;
use text::clip;

use super::{Action, rule};
use crate::candidate::Candidate;
use crate::checks::Checker;
use crate::error::Result;
use crate::prompt::prompt;
use crate::services::{Question, Services};

const MOST_STEPS_LISTED: usize = 40;
const LONGEST_PATCH: usize = 12_000;
const LONGEST_EXCHANGE: usize = 4000;

#[derive(Deserialize)]
struct Answer {
    value: f64,
    #[serde(default)]
    explanation: String,
    #[serde(default)]
    feedback: String,
}

/// Values the last step of `path`. After an edit or a finish the tests are run first, for the model to see.
pub(super) fn review_step(
    services: &Services,
    checker: &Checker,
    attempt: usize,
    path: &[Arc<StepOutline>],
    action: Action,
) -> Result<Value> {
    let candidate = Candidate::of_patch(services, path::patch(path));
    let is_tested = matches!(action, Action::Edit | Action::Finish) && !candidate.changes.is_empty();
    let checks = is_tested.then(|| checker.check(&candidate)).transpose()?;
    review(services, format!("value of step {}:{}", attempt + 1, path.len()), path, action, &candidate, checks.as_ref())
}

/// Values a finished patch that tree search did not make.
pub(crate) fn review_patch(services: &Services, candidate: &Candidate, checks: &Checks) -> Result<Value> {
    let path = candidate.attempt.map(|index| services.journal.tree().attempts[index].steps.clone()).unwrap_or_default();
    review(services, format!("value of {}", candidate.label), &path, Action::Finish, candidate, Some(checks))
}

/// A broken or unaffordable answer falls back on the rule.
fn review(
    services: &Services,
    name: String,
    path: &[Arc<StepOutline>],
    action: Action,
    candidate: &Candidate,
    checks: Option<&Checks>,
) -> Result<Value> {
    let Some(model) = services.models.of_role(Role::Value) else { return Ok(rule::value(path, action, checks)) };
    let (earlier, last) = path.split_at(path.len().saturating_sub(1));
    // The paper's value agent reads the whole path. A list of the latest calls costs far less.
    let (in_full, listed, longest) = match services.settings.mcts.paper {
        true => (earlier, &[][..], usize::MAX),
        false => (&[][..], &earlier[earlier.len().saturating_sub(MOST_STEPS_LISTED)..], LONGEST_EXCHANGE),
    };
    let history = listed.iter().flat_map(|step| &step.calls);
    let values = json!({
        "action": action.to_string(),
        "depth": path.len(),
        "history": history.map(tool_calls::describe).collect::<Vec<_>>(),
        "step": services.journal.full_steps(last)?.first().map(|step| describe(step, longest)),
        "patch": candidate.patch.as_ref().map(|patch| clip(patch, LONGEST_PATCH)),
        "checks": checks,
    });
    // The rubrics, the issue and each earlier step are shared with other calls, and so come from the provider's cache.
    let mut parts = vec![format!("<issue>\n{}\n</issue>", services.settings.issue)];
    for (number, step) in (1..).zip(services.journal.full_steps(in_full)?) {
        parts.push(format!("<earlier_step number=\"{number}\">\n{}\n</earlier_step>", describe(&step, longest)));
    }
    parts.push(services.prompts.render(prompt!("value_step"), values)?);
    let question = Question {
        actor: Actor::helper(Role::Value, name),
        model,
        system: &services.prompts.render(prompt!("value"), json!({}))?,
        parts: &Vec::from_iter(parts.iter().map(String::as_str)),
        schema: schema(),
    };
    Ok(match question.ask(&services.models)? {
        Some(Answer { value, explanation, feedback }) => {
            Value { reward: Some(value.clamp(-100.0, 100.0)), explanation, feedback, by_model: true }
        }
        None => rule::value(path, action, checks),
    })
}

fn describe(step: &Step, longest: usize) -> String {
    let exchanges = step.turn.calls.iter().zip(&step.results).map(|(call, result)| {
        let (arguments, result) = (clip(&call.arguments, longest), clip(&result.content, longest));
        format!("\n{} {arguments}\nResult:\n{result}", call.name)
    });
    exchanges.fold(clip(&step.turn.text, longest).into_owned(), |text, exchange| text + &exchange)
}

fn schema() -> Schema {
    let schema = json!({
        "type": "object",
        "properties": {
            "explanation": { "type": "string", "description": "Why the step earns its value." },
            "feedback": { "type": "string", "description": "What another attempt should do at this point instead." },
            "value": { "type": "integer", "description": "The score, from -100 to 100." },
        },
        "required": ["explanation", "feedback", "value"],
        "additionalProperties": false,
    });
    Schema { name: "value".into(), schema }
}
