//! Why a patch's text gave no changes.

/// Why a patch cannot be read or applied.
#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    /// The text is not a patch.
    #[error("not a usable patch: {0}; make one with `git diff --binary`")]
    Malformed(String),
    /// It would write outside the working tree.
    #[error("the patch names {0:?}, which is not a path in the repository's working tree")]
    UnsafePath(String),
    /// It was made for other files than these.
    #[error("the patch does not apply to {path:?}: {reason}")]
    DoesNotApply {
        /// The first file that it does not fit.
        path: String,
        /// What was found there.
        reason: String,
    },
}
