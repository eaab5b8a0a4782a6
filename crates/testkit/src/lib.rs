//! Support for tests and benchmarks: model servers on loopback, scratch repositories and a runner for the binary.
//!
//! Nothing here depends on the product's crates, so it checks them from outside. Failures panic, as a test's do.
#![deny(missing_docs)]

mod agents;
mod biller;
mod browser;
mod data;
mod http;
mod mcp_client;
mod prompt;
mod render;
mod reply;
mod repository;
mod runner;

pub use agents::{SCRIPT_AGENT, inline_agent};
pub use biller::{Bill, Biller, Rates};
pub use browser::Browser;
pub use data::{Candidate, Pool, RecordedRun, RecordedStep, Task, read_json_lines};
pub use http::{HttpReply, HttpRequest, Server};
pub use mcp_client::McpClient;
pub use prompt::{Call, Dialect, Message, Prompt, Role};
pub use reply::{Reply, Usage, script};
pub use repository::{Repo, buggy, git};
pub use runner::{Offshoot, Outcome, Running, wait_until};
