//! Takes a model, makes two small real requests, and gives what they cost and what went wrong.

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Budget, Message, Meter, Model, ModelError, ModelSpec, Purse, Request, Schema, ToolSpec, Usage};

/// Room for some reasoning before a short answer.
const OUTPUT_CAP: u32 = 4096;

/// What came of trying a model.
#[derive(Default)]
pub struct Probe {
    /// Of both requests.
    pub usage: Usage,
    /// What a run could work around, such as a parameter that the server refuses.
    pub notices: Vec<String>,
    /// What would stop a run.
    pub error: Option<ModelError>,
}

impl Probe {
    /// Asks for a tool call, then for an answer in JSON.
    pub fn of(spec: &ModelSpec) -> Probe {
        let probe = Mutex::new(Probe::default());
        let meter = Meter {
            budget: &Budget::new(None, 0.0, 0.0),
            purse: Purse::Selection,
            on_charge: &|usage| probe.lock().usage += usage,
            on_estimate: &|_| {},
            on_notice: &|notice| probe.lock().notices.push(notice.to_owned()),
        };
        let error = ask(spec, &meter).err();
        Probe { error, ..probe.into_inner() }
    }
}

fn ask(spec: &ModelSpec, meter: &Meter) -> Result<(), ModelError> {
    // Someone is waiting, so a busy server is reported and not waited out.
    let environment =
        |name: &str| offshoot_net::variable(name).or((name == "OFFSHOOT_RETRY_SECONDS").then(|| "5".into()));
    let max_output_tokens = spec.max_output_tokens.or(Some(OUTPUT_CAP));
    let model = Model::connect_in(&ModelSpec { max_output_tokens, ..spec.clone() }, &environment)?;
    let schema = json!({"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]});
    let tools = [ToolSpec { name: "report".into(), description: "Reports a sum.".into(), parameters: schema.clone() }];
    let messages = [Message::User("Call the tool `report` with the sum of 2 and 3.")];
    let has_called = match model
        .supports_tools()
        .then(|| model.complete(&Request { tools: &tools, messages: &messages, ..Request::default() }, meter))
    {
        Some(Ok(turn)) => !turn.calls.is_empty(),
        Some(Err(error)) if model.supports_tools() => return Err(error),
        _ => false,
    };
    if !has_called {
        (meter.on_notice)("it made no tool call. Turn tools on in the server, or use --coder direct");
    }
    let (schema, messages) =
        (Schema { name: "sum".into(), schema }, [Message::User("Give the `sum` of 2 and 3, in JSON.")]);
    let answer =
        model.complete(&Request { schema: Some(&schema), messages: &messages, ..Request::default() }, meter)?.text;
    let object = answer.find('{').zip(answer.rfind('}')).and_then(|(start, end)| answer.get(start..=end));
    if object.is_none_or(|json| serde_json::from_str::<Value>(json).is_err()) {
        (meter.on_notice)(
            "it did not answer in JSON. Let another model choose with --role-model, or use --selector evidence",
        );
    }
    Ok(())
}
