//! What can go wrong with a sandbox, sorted by who has to act.

use std::fmt::Display;
use std::io;
use std::path::Path;

pub(crate) type Result<T, E = SandboxError> = std::result::Result<T, E>;

/// Who has to act on an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ErrorKind {
    /// The options, the repository or the machine need changing; trying again will not help.
    Config,
    /// The sandbox broke. The run can be resumed.
    Failure,
    /// One sandbox died, or went past a limit and was ended. Its checkpoints and all other sandboxes are unharmed.
    Lost,
}

/// An error whose message gives the cause and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct SandboxError {
    kind: ErrorKind,
    message: String,
}

impl SandboxError {
    /// Who has to act on it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Config, message: message.into() }
    }

    pub(crate) fn failure(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Failure, message: message.into() }
    }

    pub(crate) fn lost(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Lost, message: message.into() }
    }
}

/// Turns an I/O error into a failure that says what was being done: "cannot {action}: {cause}".
pub(crate) trait Context<T>: Sized {
    fn doing(self, action: impl Display) -> Result<T>;

    fn at(self, action: &str, path: &Path) -> Result<T> {
        self.doing(format_args!("{action} {}", path.display()))
    }
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn doing(self, action: impl Display) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            let remedy = match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    "; free some space (`offshoot gc`) or point OFFSHOOT_HOME at a larger disk"
                }
                _ => "",
            };
            SandboxError::failure(format!("cannot {action}: {error}{remedy}"))
        })
    }
}
