//! What is sent to a model and what comes back, in no provider's terms.

use serde::{Deserialize, Serialize};

use crate::Usage;

/// One entry of a history. `User` may follow any message.
#[derive(Debug, Clone, Copy)]
pub enum Message<'a> {
    User(&'a str),
    Assistant(&'a Turn),
    /// One result for each call of the turn before.
    ToolResults(&'a [ToolResult]),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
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
    pub language: &'a str,
    /// The block is one function, which begins with this, indentation included.
    pub function_start: Option<&'a str>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub name: String,
    pub schema: serde_json::Value,
}

/// One reply of a model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// The [`ModelSpec`](crate::ModelSpec) name. Any other model is sent only `text` and `calls`.
    pub model: String,
    /// The provider's own blocks as JSON text, which later requests copy without parsing. Empty if there are none.
    pub raw: String,
    pub text: String,
    /// Whatever reasoning the provider shows; often a summary.
    pub reasoning: String,
    /// Each needs a result in the next request, also when `stop` is `Length` and it must not be run.
    pub calls: Vec<ToolCall>,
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

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text as sent, which may be malformed.
    pub arguments: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub name: String,
    pub content: String,
    pub is_error: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[default]
    Complete,
    /// Cut off by the output cap or the context window.
    Length,
    Refusal,
}
