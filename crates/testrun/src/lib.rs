//! Runs a project's tests. It takes a [`Project`]'s files, finds its [`Suite`], runs that in a sandbox, and gives a
//! [`Report`] with a result for each test. It knows nothing of runs, patches or models.
//!
//! Each test runner is one file in `runners/` that implements [`Runner`].

#![deny(missing_docs)]

mod formats;
mod hooks;
mod project;
mod report;
mod runner;
mod runners;
mod service;
mod suite;

pub use project::{Build, MAKEFILES, Project, is_manifest};
pub use report::{COMMAND, Report, Results, Status, TestResult};
pub use runner::{Call, Finished, Invocation, Profile, Runner};
pub use service::start_service;
pub use suite::{Limits, Subset, Suite};
