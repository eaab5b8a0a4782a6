//! What is sent to a model and what comes back, in no provider's terms.

use serde::{Deserialize, Serialize};

use crate::Usage;

/// One entry of a history. `User` may follow any message.
#[derive(Debug, Clone, Copy)]
pub enum Message<'a> {
    /// Text from the user or from Offshoot.
    User(&'a str),
    /// An earlier reply.
    Assistant(&'a Turn),
    /// One result for each call of the turn before.
    ToolResults(&'a [ToolResult]),
}

/// Everything that a model is shown in one call.
#[derive(Debug, Clone, Copy, Default)]
pub struct Request<'a> {
    /// The system prompt.
    pub system: &'a str,
    /// The tools that it may call.
    pub tools: &'a [ToolSpec],
    /// The whole history.
    pub messages: &'a [Message<'a>],
    /// Asks for a reply whose text is JSON of this shape. Not every server enforces it.
    pub schema: Option<&'a Schema>,
    /// The same for every request of a run, so that they reach the same cache.
    pub cache_key: &'a str,
    /// Message counts at which a branch starts, or is likely to.
    pub branch_points: &'a [usize],
    /// Must differ between attempts: a server that honours it gives the same reply to the same request.
    pub seed: Option<u64>,
    /// Only the embedded model can be held to this.
    pub code_block: Option<CodeBlock<'a>>,
}

/// A reply that is one block of corrected code.
#[derive(Debug, Clone, Copy)]
pub struct CodeBlock<'a> {
    /// As a Markdown fence names it.
    pub language: &'a str,
    /// The block is one function, which begins with this, indentation included.
    pub function_start: Option<&'a str>,
}

/// A tool as a model is told of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// What the model calls it.
    pub name: String,
    /// When and how to use it.
    pub description: String,
    /// A JSON schema.
    pub parameters: serde_json::Value,
}

impl ToolSpec {
    /// Whether it is an MCP server's, which are named `mcp_SERVER_TOOL`.
    pub(crate) fn is_external(&self) -> bool {
        self.name.starts_with("mcp_")
    }
}

/// The shape of an answer in JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// Some providers demand one.
    pub name: String,
    /// A JSON schema.
    pub schema: serde_json::Value,
}

/// One reply of a model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// The [`ModelSpec`](crate::ModelSpec) name. Any other model is sent only `text` and `calls`.
    pub model: String,
    /// The provider's own blocks as JSON text, which later requests copy without parsing. Empty if there are none.
    pub raw: String,
    /// What it said, apart from calls.
    pub text: String,
    /// Whatever reasoning the provider shows; often a summary.
    pub reasoning: String,
    /// Each needs a result in the next request, also when `stop` is `Length` and it must not be run.
    pub calls: Vec<ToolCall>,
    /// Why it ended.
    pub stop: Stop,
    /// Every billed try that it took to get this turn.
    pub usage: Usage,
}

impl Turn {
    /// A turn that no model wrote.
    pub fn synthetic(text: &str, calls: Vec<ToolCall>) -> Turn {
        Turn { text: text.to_owned(), calls, ..Turn::default() }
    }
}

/// A model's request to use a tool.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique in its turn.
    pub id: String,
    /// As the model wrote it, which may be no tool's.
    pub name: String,
    /// JSON text as sent, which may be malformed.
    pub arguments: String,
}

/// The answer to a [`ToolCall`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The call's `id`.
    pub call_id: String,
    /// The call's `name`.
    pub name: String,
    /// What the model is shown.
    pub content: String,
    /// Whether the call failed.
    pub is_error: bool,
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model was done.
    #[default]
    Complete,
    /// Cut off by the output cap or the context window.
    Length,
    /// It was declined. Only stored turns have this, since a new refusal is an error.
    Refusal,
}
