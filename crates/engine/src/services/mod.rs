//! What the layers above work with: the run's journal, memos, models, prompts and sandboxes.
//!
//! Code that needs only some of them takes only those. [`Journal`], [`Memos`], [`Models`] and
//! [`Prompts`] can be made without a repository.

mod journal;
mod mcp;
mod memos;
mod models;
pub(crate) mod processes;
mod question;
mod reading;
mod workers;

use std::sync::Arc;

pub use journal::{Journal, Observer};
pub(crate) use mcp::McpServers;
pub use memos::Memos;
pub use models::{Connections, Models};
use offshoot_history::Settings;
use offshoot_sandbox::Workspace;
use offshoot_syntax::CodeGraph;
pub use question::{Question, object_schema};
pub use reading::{DetachedServices, ReadingServices};
pub use workers::Workers;

use crate::prompt::Prompts;

/// All of a run's services, for code that drives an agent and so needs nearly all.
pub struct Services {
    /// What the user decided.
    pub settings: Arc<Settings>,
    /// Stores events, and holds the tree.
    pub journal: Arc<Journal>,
    /// Results of work that must not be done twice.
    pub memos: Arc<Memos>,
    /// The one way to call a model.
    pub models: Models,
    /// Fills in prompt templates.
    pub prompts: Prompts,
    /// The pinned repository, from which sandboxes are forked.
    pub workspace: Arc<Workspace>,
    /// Threads for work that needs a sandbox or a model each.
    pub workers: Workers,
    /// The code of the base.
    pub graph: CodeGraph,
    pub(crate) mcp: McpServers,
}
