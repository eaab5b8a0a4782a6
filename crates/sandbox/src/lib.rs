//! Runs commands in a file system that can be checkpointed and forked.
//!
//! A [`Workspace`] pins a repository as it is now and hands out [`Sandbox`]es. What is the same for every backend
//! lives above the traits in `backend`: the base, setup, background commands, and working out the patch.

mod archive;
mod backend;
mod base;
mod bytecode;
mod changes;
pub mod checkout;
mod clock;
mod docker;
mod environment;
mod error;
mod files;
mod helper;
mod none;
mod options;
mod output;
mod overlay;
mod program;
mod sandbox;
mod secrets;
mod space;
mod staging;
mod upkeep;
mod workspace;

pub use base::repository_root;
pub use changes::Changes;
pub use docker::{describe_engine, has_image, remove_image};
pub use error::{ErrorKind, SandboxError};
pub use files::remove_tree;
pub use helper::run_helper_if_invoked;
pub use none::repair_checkout;
use offshoot_patch::names;
pub use offshoot_patch::{self as patch, Blob, Change, PatchError};
pub use options::{Backend, Limits, Options};
pub use output::{Exit, Output};
pub use sandbox::{Checkpoint, Sandbox};
pub use space::{disk_usage, free_bytes, reclaim};
pub use upkeep::{Ledger, holds_files, probe, release_run, remove_unused};
pub use workspace::Workspace;
