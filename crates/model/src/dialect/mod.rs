//! The wire formats. A dialect turns a request into JSON and events into a reply; it does no I/O.

mod anthropic;
mod chat;
mod gemini;
mod history;
mod relay;
mod reshape;
mod responses;
mod schema;

use serde_json::Value;

pub(crate) use anthropic::Anthropic;
pub(crate) use chat::Chat;
pub(crate) use gemini::Gemini;
pub(crate) use history::History;
pub use relay::{Api, ForeignRequest};
pub(crate) use reshape::Reshape;
pub(crate) use responses::Responses;

use crate::catalog::Reasoning;
use crate::json::{append, count, items, objects, take, text};
use crate::{ModelSpec, Request, Stop, ToolCall, Usage};

/// What is true of a dialect in every request.
#[derive(Default)]
pub(crate) struct Profile {
    pub api: Api,
    pub headers: &'static [(&'static str, &'static str)],
    /// Where the output cap goes, then the name to try if that is refused.
    pub cap_names: &'static [&'static str],
    pub needs_cap: bool,
    /// JSON pointers to the parameters that a call can do without, inner ones first.
    pub optional: &'static [&'static str],
    /// The pointer to the parameter that carries the reply's schema.
    pub schema_parameter: &'static str,
    /// Whether requests say what to cache, and for how long.
    pub marks_cache: bool,
    /// Whether [`Call::reshapes`] are applied.
    pub reshapes: bool,
}

pub(crate) trait Dialect: Sync {
    fn profile(&self) -> Profile;

    /// The path below the API's root, and a query parameter.
    fn route(&self, model: &str) -> (String, Option<(&'static str, &'static str)>);

    /// Every field of the body but the history. Nulls are left out.
    fn parameters(&self, call: &Call, output_cap: Option<u32>) -> Value;

    fn history(&self, call: &Call) -> History;

    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Everything that decides the body of a request.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub request: &'a Request<'a>,
    pub spec: &'a ModelSpec,
    /// The provider's name for the model.
    pub model: &'a str,
    /// `None` for a model that the catalog does not list.
    pub reasoning: Option<Reasoning>,
    /// Message counts after which the prefix is to be cached.
    pub markers: &'a [usize],
    pub hour_cache: bool,
    /// False once the server has rejected its own blocks; turns are then sent as any other model's would be.
    pub replay_raw: bool,
    pub reshapes: &'a [Reshape],
    /// The server's token for going on with a reply that it paused.
    pub continuation: Option<&'a str>,
}

impl Call<'_> {
    /// The effort to ask for. A model that would otherwise not reason is asked for a middling one.
    fn effort(&self) -> Option<&str> {
        self.spec.effort.as_deref().or((self.reasoning == Some(Reasoning::OnRequest)).then_some("medium"))
    }
}

/// Builds a reply from a stream's events, or from one whole body.
pub(crate) trait Decoder {
    fn event(&mut self, event: Value);

    fn whole(&mut self, body: Value);

    /// What the server has said that it will bill, so far.
    fn bill(&self) -> Option<Bill>;

    /// `None` unless the reply came to its end. `position` makes invented call ids unique in a history.
    fn finish(&mut self, position: usize) -> Option<Reply>;

    /// The server marked the end with `[DONE]`.
    fn done(&mut self) {}

    /// Starts from the part of the reply that came before the server paused it.
    fn go_on_from(&mut self, _paused: &Reply) {}
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Bill {
    /// With a cost only if the server stated one.
    pub usage: Usage,
    /// The part of the cache writes that lives an hour, if the server says.
    pub hour_writes: Option<u64>,
}

impl Bill {
    /// For providers whose count of prompt tokens includes the cached ones.
    fn inclusive(prompt: u64, read: u64, written: u64, output_tokens: u64, reasoning_tokens: u64) -> Bill {
        let usage = Usage {
            input_tokens: prompt.saturating_sub(read).saturating_sub(written),
            cache_read_tokens: read,
            cache_write_tokens: written,
            output_tokens,
            reasoning_tokens,
            cost_usd: None,
        };
        Bill { usage, hour_writes: None }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Reply {
    /// Empty if there is nothing that the provider would take back.
    pub raw: String,
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    pub stop: Stop,
    /// The server paused the reply, and goes on with it when it is sent this.
    pub continuation: Option<String>,
    /// The provider's reason for a refusal, if it gave one.
    pub refusal: String,
}

/// The start of the id of a call that came without one.
const INVENTED_ID: &str = "call_offshoot_";

impl Reply {
    fn add_reasoning(&mut self, paragraph: &str) {
        if !self.reasoning.is_empty() && !paragraph.is_empty() {
            self.reasoning.push_str("\n\n");
        }
        self.reasoning.push_str(paragraph);
    }

    /// Adds a call, and returns the id that its result will carry: a new one if `id` is missing or taken.
    pub fn add_call(&mut self, position: usize, id: &Value, name: &Value, arguments: &Value) -> String {
        let id = match text(id) {
            id if !id.is_empty() && self.calls.iter().all(|call| call.id != id) => id.to_owned(),
            _ => format!("{INVENTED_ID}{position}_{}", self.calls.len()),
        };
        let arguments = match arguments {
            // Some servers encode the text twice.
            Value::String(sent) if !sent.trim().is_empty() => serde_json::from_str(sent)
                .ok()
                .filter(|inner: &String| inner.starts_with('{'))
                .unwrap_or_else(|| sent.clone()),
            Value::String(_) | Value::Null => "{}".to_owned(),
            parsed => parsed.to_string(),
        };
        self.calls.push(ToolCall { id: id.clone(), name: text(name).to_owned(), arguments });
        id
    }

    fn with_blocks(mut self, blocks: Vec<Value>) -> Reply {
        if !blocks.is_empty() {
            self.raw = Value::Array(blocks).to_string();
        }
        self
    }
}

/// A call's arguments in a form that servers take back: they refuse a history that holds anything but an object.
fn arguments_object(arguments: &str) -> Value {
    Value::Object(serde_json::from_str(arguments).unwrap_or_default())
}

/// The same as [`arguments_object`], for dialects that carry arguments as text.
fn arguments_text(arguments: &str) -> &str {
    if serde_json::from_str::<Value>(arguments).is_ok_and(|value| value.is_object()) { arguments } else { "{}" }
}

/// Providers refuse a history in which a call has no name, or one such as `functions.bash<|channel|>`.
fn call_name(name: &str) -> &str {
    let mut words =
        name.trim_start_matches("functions.").split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    words.find(|word| !word.is_empty()).unwrap_or("unnamed")
}

fn non_empty<T>(values: Vec<T>) -> Option<Vec<T>> {
    (!values.is_empty()).then_some(values)
}

/// Tokens of reasoning for models that take a number rather than a level.
fn thinking_budget(effort: &str) -> u32 {
    match effort {
        "minimal" | "low" => 1024,
        "medium" => 4096,
        _ => 16_384,
    }
}
