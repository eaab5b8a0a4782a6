//! GitHub and GitLab: takes an address and gives its issue, or takes a pushed branch and opens its pull request.

mod address;
mod api;
mod issue;
mod pull_request;
mod server;

pub use address::Project;
pub use issue::{fetch_issue, is_address, source_of};
pub use pull_request::{Opened, PullRequest};
