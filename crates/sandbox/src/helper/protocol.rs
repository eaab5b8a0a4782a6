//! Messages between the main process and a helper: a length, then that many bytes of postcard.
//!
//! Each request gets one `Result<T, SandboxError>`. Paths travel as the text that `names` makes of them.

use std::io::{self, Read, Write};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Blob;
use crate::environment::Environment;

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
    Run { command: String, timeout: Duration, max_output: usize },
    Background,
    Read { path: String },
    Write { path: String, bytes: Vec<u8> },
    Put { path: String, blob: Option<Blob> },
    Inspect { paths: Vec<String> },
    RemoveDoubtfulBytecode { paths: Vec<String> },
    // For a helper that has a process namespace and a root of its own.
    SkipProcessIds { until: i32 },
    Remove { path: String },
    // For a helper that has a recorder.
    Touched,
    SendLayer,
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

pub(crate) fn send(mut output: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    output.write_all(&frame)
}

pub(crate) fn receive<T: DeserializeOwned>(mut input: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    let mut frame = Vec::with_capacity(length.min(1 << 16) as usize);
    input.take(length.into()).read_to_end(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}
