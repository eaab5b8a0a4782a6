//! Runs commands in a file system that can be checkpointed and forked.
//!
//! A [`Workspace`] takes a repository, pins it as it is now, and gives [`Sandbox`]es. A sandbox takes commands, and
//! gives output, [`Checkpoint`]s and [`Changes`]. [`checkout`] writes changes back to the user's repository.
//!
//! Each layer uses only those below it:
//!
//! ```text
//! probe, subprocess, workspace          the API, and the entry of our subprocesses
//! sandbox, changes, checkout            what is the same on every backend
//! task_checkout                         the repository for a benchmark task
//! overlay, docker, in_place             the backends, which implement the traits in `backend`
//! base, ancestors, cleanup              the pinned repository, and its history
//! command_server, tar_layers            what runs inside a sandbox
//! secrets, environment, files, ...      rules and utilities
//! ```

#![deny(missing_docs)]

mod ancestors;
mod backend;
mod base;
mod bytecode;
mod changes;
pub mod checkout;
mod cleanup;
mod clock;
mod command_server;
mod disk_space;
mod docker;
mod environment;
mod error;
mod file_kind;
mod files;
mod in_place;
mod messages;
mod mirror;
mod options;
mod output;
mod overlay;
mod probe;
mod products;
mod program;
mod sandbox;
mod secrets;
mod subprocess;
mod tar_layers;
mod task_checkout;
mod workspace;

pub use backend::UNSAVED_DIRECTORY;
pub use base::{is_worktree_of, repository_root};
pub use changes::Changes;
pub use cleanup::{Ledger, holds_files, release_run, remove_unused, renew_run};
pub use command_server::{Activity, Interrupter};
pub use disk_space::{disk_usage, free_bytes, reclaim};
pub use docker::{describe_engine, has_image, remove_image};
pub use error::{ErrorKind, SandboxError};
pub use files::remove_tree;
pub use in_place::repair_checkout;
use offshoot_patch::names;
pub use offshoot_patch::{self as patch, Blob, Change, PatchError};
pub use options::{Backend, Limits, Options};
pub use output::{Exit, Output};
pub use probe::probe;
pub use sandbox::{Checkpoint, Sandbox};
pub use secrets::is_credential_file;
pub use subprocess::run_helper_if_invoked;
pub use workspace::Workspace;
