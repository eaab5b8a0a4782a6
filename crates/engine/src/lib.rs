//! Turns an issue into a chosen patch: give [`Run::create`] the settings, call [`Run::solve`], and read the
//! [`outcome::Outcome`]. `examples/search.rs` does just that.
//!
//! Modules import only from the rows below their own:
//!
//! | Modules | Job |
//! |---|---|
//! | `run`, [`outcome`] | wiring and the public interface |
//! | `scheduler` | carries out a strategy's moves, then has a patch chosen |
//! | [`select`], [`strategy`] | which patch wins; where the next attempts start |
//! | `review`, `view` | has a model read a patch; what such a model is shown |
//! | [`checks`], `coder` | runs tests on a patch; makes one attempt |
//! | `agent`, `tools` | the loop of model calls and tool calls |
//! | [`footprint`], [`candidate`] | a patch, and what it edits |
//! | [`services`] | the journal, memos, models, prompts and sandboxes of a run |

#![deny(missing_docs)]

mod agent;
pub mod candidate;
pub mod checks;
mod coder;
mod error;
pub mod footprint;
pub mod hash;
pub mod outcome;
pub mod prompt;
mod review;
mod run;
mod scheduler;
pub mod select;
pub mod services;
pub mod strategy;
mod tools;
mod view;

pub use error::{Error, Result};
pub use review::is_wanted as asks_for_reviews;
pub use run::{FollowUp, Retry, Run, Submission};
pub use services::Observer;
pub use tools::NAMES as TOOL_NAMES;
