//! What an agent can do. A tool's failure is a result for the model, never an error of the run.

mod bash;
mod code_graph;
mod editor;
mod near_miss;
mod splice;
pub(crate) mod task_done;
mod thinking;
mod toolbox;
mod undo;

use offshoot_history::Role;
use offshoot_model::ToolSpec;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error as _};
use serde_json::Value;
pub(crate) use toolbox::{Toolbox, start_service};

use crate::error::Error;
use crate::error::Result;
use crate::services::Services;

/// The most that one result adds to the context.
const LONGEST_RESULT: usize = 16_000;

/// The built-in tools, as `--tools` takes them.
pub const NAMES: [&str; 4] = [bash::NAME, editor::NAME, code_graph::NAME, thinking::NAME];

/// The tools of every agent, with the one that ends its task last.
pub(crate) fn specs(services: &Services, role: Role, finish: ToolSpec) -> Vec<ToolSpec> {
    let settings = &services.settings;
    let follows_trae = settings.follows_paper("sample") || settings.follows_paper("agents");
    let is_offered = |tool: &ToolSpec| match (&settings.tools, tool.name.as_str()) {
        (Some(names), _) => names.contains(&tool.name),
        (None, bash::NAME | editor::NAME) => true,
        _ if role == Role::Selector && settings.follows_paper("agents") => false,
        // A model that reasons by itself gains nothing from it, and Anthropic may refuse a request for its thoughts.
        (None, thinking::NAME) => follows_trae || !services.models.any_reasons(role),
        _ => true,
    };
    let own = [bash::spec(settings.command_timeout_seconds), editor::spec(), code_graph::spec(), thinking::spec()];
    own.into_iter().filter(is_offered).chain(services.mcp.specs()).chain([finish]).collect()
}

type ToolReply = Result<String, Fault>;

enum Fault {
    /// The call cannot be understood.
    Malformed(String),
    /// It was understood, and did not work.
    Failed(String),
    /// The sandbox or the store broke, which is not the model's to put right.
    Fatal(Error),
}

impl<E: Into<Error>> From<E> for Fault {
    fn from(error: E) -> Fault {
        Fault::Fatal(error.into())
    }
}

/// Reads a call's arguments, naming the field at fault if they do not fit.
fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, Fault> {
    serde_path_to_error::deserialize(arguments).map_err(|error| Fault::Malformed(format!("Bad arguments: {error}.")))
}

/// An optional argument that is not text. Models send `"30"`, `30.0` or `"[1, 9]"`, and `""` or `[]` for none.
fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned>(argument: D) -> Result<Option<T>, D::Error> {
    let value = match Value::deserialize(argument)? {
        Value::String(text) if text.trim().is_empty() => Value::Null,
        Value::String(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        value => value,
    };
    serde_json::from_value(plain(value)).map_err(D::Error::custom)
}

fn plain(value: Value) -> Value {
    match value {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.into_iter().map(plain).collect(),
        _ => value.as_f64().filter(|number| number.fract() == 0.0).map_or(value, |number| (number as i64).into()),
    }
}
