//! Why a call failed, and what a caller can do about it.

/// Why a model gave no turn. The message names the cause and a next step, and never holds a key.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    kind: ErrorKind,
    message: String,
    befalls_every_call: bool,
}

/// What a caller can do about an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// A setting is wrong or missing.
    Config,
    /// A bad key, a spent quota, or retries that ran out. The same request may work later.
    Provider,
    /// The server objects to this very request, and would again.
    Rejected,
    /// The model or its provider declined on grounds of policy. Nothing of the reply may be used.
    Refused,
    /// The history must be shortened.
    ContextFull,
    /// The run's own budget cannot cover the call.
    OverBudget,
    /// The budget that several runs share is spent. Unlike a run's own, it pauses the run rather than ending it.
    SharedBudget,
    /// The model or its server takes no tools.
    NoToolSupport,
}

impl ModelError {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> ModelError {
        ModelError { kind, message: message.into(), befalls_every_call: false }
    }

    pub(crate) fn for_every_call(self, befalls_every_call: bool) -> ModelError {
        ModelError { befalls_every_call, ..self }
    }

    /// Whether the cause is the key or the money, so that other runs would fail in the same way.
    pub fn befalls_every_call(&self) -> bool {
        self.befalls_every_call
    }

    pub(crate) fn config(message: impl Into<String>) -> ModelError {
        ModelError::new(ErrorKind::Config, message)
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
