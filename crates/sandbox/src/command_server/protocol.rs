//! The requests that a command server takes.
//!
//! Each request gets one `Result<T, SandboxError>`. Paths travel as the text that `names` makes of them.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::environment::Environment;
use crate::{Blob, Output};

/// The first message. It is answered with `()`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    pub root: String,
    pub environment: Environment,
    pub max_processes: u64,
    pub max_memory_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered with an `Output`.
    Run {
        command: String,
        timeout: Duration,
        max_output: usize,
    },
    /// Answered with the earlier commands that still have a live process, oldest first.
    Background,
    /// Reads a regular file at an absolute path, following links.
    Read {
        path: String,
    },
    /// Writes a regular file at an absolute path, following links, making parents and keeping the mode.
    Write {
        path: String,
        bytes: Vec<u8>,
    },
    /// Replaces or removes whatever is at a path from the root, without following a link there.
    Put {
        path: String,
        blob: Option<Blob>,
    },
    /// Answered with what is at each path from the root, following no link on the way.
    Inspect {
        paths: Vec<String>,
    },
    /// Takes Python sources, by their paths from the root.
    RemoveStaleBytecode {
        paths: Vec<String>,
    },
    /// Opens the port, and is answered with its number.
    Listen,
    /// Starts the sandbox's one long-running command, and does not wait for it.
    Launch {
        command: String,
        max_output: usize,
    },
    /// Answered with the next `Activity` of that command. When the time is up, it is killed.
    Watch {
        timeout: Duration,
    },
    /// Writes to a connection of the port.
    Send {
        connection: u64,
        bytes: Vec<u8>,
        close: bool,
    },
    /// Answered with whether any file below an absolute path holds the text.
    Holds {
        directory: String,
        text: String,
    },
    // For a server that has a process namespace and a root of its own.
    SkipProcessIds {
        until: i32,
    },
    Remove {
        path: String,
    },
    // For a server that has a recorder.
    Touched,
    SendLayer,
}

/// What a launched command did.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants' fields are named for what they hold")]
pub enum Activity {
    /// It wrote to the port.
    Received { connection: u64, bytes: Vec<u8> },
    /// It closed a connection.
    Closed { connection: u64 },
    /// It exited or was killed, and so were all the processes that it started.
    Ended(Output),
}

/// An `io::Error` that can be sent.
#[derive(Serialize, Deserialize)]
pub(crate) enum FileError {
    System(i32),
    Other(String),
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or_else(|| Self::Other(error.to_string()), Self::System)
    }
}

impl From<FileError> for io::Error {
    fn from(error: FileError) -> Self {
        match error {
            FileError::System(code) => Self::from_raw_os_error(code),
            FileError::Other(message) => Self::other(message),
        }
    }
}

/// A command that left a process running.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Background {
    pub command: String,
    /// The process id of its shell.
    pub shell: i32,
    /// In nanoseconds. Files that its shell wrote are dated before this, and those of later commands are not.
    pub ended: i128,
}
