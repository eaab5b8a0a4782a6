//! Takes a patch's changes, and writes them to the user's checkout or to a new branch in it. It also takes
//! them back, and reads the work on other branches as a patch.

mod apply;
mod branch;
mod elsewhere;
mod git;
mod leaks;
mod plan;
mod push;
mod record;
mod status;
mod unmask;

pub(crate) use apply::subprocess_main;
pub use apply::{Applied, Undone, apply_to_checkout, undo_in_checkout};
pub(crate) use branch::note_base;
pub use branch::{Commit, commit_to_branch};
pub use elsewhere::{Work, work_in};
pub use leaks::LeakGuard;
pub use plan::Patches;
pub use push::Remote;
pub use record::Record;
pub(crate) use record::patched_paths;
pub use status::RunStatus;
pub(crate) use unmask::note_masked;

use crate::SandboxError;

/// Why nothing was written.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// These files have changed since the run in a way that does not merge.
    #[error("nothing was applied, because the patch conflicts with later changes to {}; commit, stash or undo them and try again", .0.join(", "))]
    Conflict(Vec<String>),
    /// The user has edited the lines that undoing would change.
    #[error("nothing was undone, because later edits to {} overlap the patch; take those back first, or edit by hand: `offshoot show {run} --patch` prints the patch", paths.join(", "))]
    EditedSince {
        /// The run that made the patch.
        run: String,
        /// The files.
        paths: Vec<String>,
    },
    /// These files would get a mask in place of a secret value.
    #[error("nothing was applied, because the patch puts in {} a secret value that attempts saw masked, and that this checkout no longer has; put the value back in its file and try again", .0.join(", "))]
    UnknownSecret(Vec<String>),
    /// The patch does not merge with these files of `HEAD`.
    #[error("no branch was made, because the patch builds on work that HEAD lacks, or conflicts with HEAD, in {}; commit that work first, or apply without --branch", .0.join(", "))]
    NotOnHead(Vec<String>),
    /// The commit would be empty.
    #[error("no branch was made, because HEAD already has this change")]
    AlreadyCommitted,
    /// The branch's name or the repository's state does not allow it.
    #[error("no branch was made: {0}")]
    NoBranch(String),
    /// The patch itself is at fault.
    #[error(transparent)]
    Patch(#[from] offshoot_patch::PatchError),
    /// A file could not be read or written, or git failed.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}
