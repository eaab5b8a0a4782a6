//! Takes a patch's changes, and writes them to the user's checkout or to a new branch in it.

mod apply;
mod branch;

pub use apply::apply_to_checkout;
pub(crate) use apply::serve_application;
pub use branch::{Commit, commit_to_branch};

use crate::SandboxError;

#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("nothing was applied, because the patch conflicts with later changes to {}; commit, stash or undo them and try again", .0.join(", "))]
    Conflict(Vec<String>),
    #[error("no branch was made, because the patch builds on work that HEAD lacks, or conflicts with HEAD, in {}; commit that work first, or apply without --branch", .0.join(", "))]
    NotOnHead(Vec<String>),
    #[error("no branch was made, because HEAD already has this change")]
    AlreadyCommitted,
    #[error("no branch was made: {0}")]
    NoBranch(String),
    #[error(transparent)]
    Patch(#[from] offshoot_patch::PatchError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}
