//! Talks to a language model: wire dialects, retries, prompt caching, prices and the budget.
//!
//! A [`Model`] holds no conversation. Each [`Request`] carries its whole history, so a branch is just another request
//! with the same prefix, and that prefix is sent byte for byte as it was before.
#![deny(missing_docs)]

mod budget;
mod catalog;
mod conversation;
mod dialect;
mod error;
mod json;
#[cfg(feature = "local")]
mod local;
mod model;
mod price;
mod probe;
mod provider;
mod remote;
mod secrets;
mod spec;
mod tuning;
mod usage;

pub use budget::{Budget, Meter, Purse};
pub use catalog::{Catalog, LIMITS_TABLE, Listing, PRICES_TABLE, build_catalog, download_table};
pub use conversation::{CodeBlock, Message, Request, Schema, Stop, ToolCall, ToolResult, ToolSpec, Turn};
pub use dialect::{Api, ForeignRequest};
pub use error::{ErrorKind, ModelError};
pub use model::Model;
pub use price::Price;
pub use probe::Probe;
pub use provider::{
    Environment, api_of, default_model, default_model_for, gateway_of, keys_present, providers, strongest_model,
};
pub use secrets::Secrets;
pub use spec::ModelSpec;
pub use usage::Usage;
