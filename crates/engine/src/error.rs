//! Why a run cannot go on, and whether the user has to change something first.

use offshoot_history::store::StoreError;
use offshoot_model::{ErrorKind as ModelErrorKind, ModelError};
use offshoot_sandbox::{ErrorKind as SandboxErrorKind, SandboxError};

pub(crate) const OUT_OF_TIME: &str = "the time for tests ran out. Raise --test-timeout";

/// The result of anything that can stop a run.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run cannot go on. Anything that a model can put right is a tool result instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user has to change something. The message names the cause and the remedy.
    #[error("{0}")]
    Usage(String),
    /// A model could not be called.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// A sandbox could not be made or used.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    /// The user's own selector gave no choice. The message names the cause and the remedy.
    #[error("{0}")]
    Selector(String),
    /// The run could not be stored or read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// `--test-timeout` ended a run of tests, which had shown this much. The checks deal with it, so it stops no run.
    #[error("{OUT_OF_TIME}")]
    OutOfTime(Box<offshoot_testrun::Report>),
}

impl Error {
    /// Whether the same command would fail again until the user changes it. Other failures can be resumed.
    pub fn is_usage(&self) -> bool {
        match self {
            Error::Selector(_) => false,
            Error::Usage(_) | Error::OutOfTime(_) => true,
            Error::Model(error) => matches!(error.kind(), ModelErrorKind::Config | ModelErrorKind::NoToolSupport),
            Error::Sandbox(error) => error.kind() == SandboxErrorKind::Config,
            Error::Store(error) => error.is_usage(),
        }
    }

    /// The kind of a model's failure, if that is what this is.
    pub fn model_kind(&self) -> Option<ModelErrorKind> {
        match self {
            Error::Model(error) => Some(error.kind()),
            _ => None,
        }
    }
}
