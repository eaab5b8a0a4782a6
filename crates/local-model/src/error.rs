//! What can go wrong with the embedded model, each with a next step.

use std::io;
use std::path::{Path, PathBuf};

/// Why the embedded model gave no reply.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The name is neither a folder nor a model on the hub.
    #[error(
        "`{0}` is neither a folder nor a Hugging Face model; write local/OWNER/NAME, local/./FOLDER or local//FOLDER"
    )]
    BadName(String),
    /// There is nowhere to keep the weights.
    #[error("cannot find a cache directory for the model; set OFFSHOOT_MODELS to one")]
    NoCacheDirectory,
    /// The download failed.
    #[error(transparent)]
    Hub(#[from] offshoot_net::HubError),
    /// A file cannot be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    /// The model is of a kind that the runtime lacks.
    #[error(
        "cannot run the model in {}: {reason}. The embedded runtime takes Llama models with the ChatML format in \
         safetensors files, such as SmolLM2; serve others with Ollama or llama.cpp", folder.display()
    )]
    Unsupported { folder: PathBuf, reason: String },
    /// A file is not what it should be.
    #[error("{} is damaged ({cause}); delete it and run again", path.display())]
    Damaged { path: PathBuf, cause: String },
    /// The prompt is longer than the model reads.
    #[error("the prompt has {tokens} tokens and the embedded model reads {limit}; shorten it or use a larger model")]
    ContextFull { tokens: usize, limit: usize },
    /// The computation failed.
    #[error("the embedded model failed: {0}")]
    Inference(String),
}

impl Error {
    /// Whether the user named the wrong thing, so that trying again will not help.
    pub fn is_misconfiguration(&self) -> bool {
        match self {
            Self::BadName(_) | Self::NoCacheDirectory | Self::Unsupported { .. } => true,
            Self::Hub(error) => matches!(error, offshoot_net::HubError::Refused(..)),
            Self::Io { cause, .. } => cause.kind() == io::ErrorKind::NotFound,
            _ => false,
        }
    }

    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn unsupported(folder: &Path, reason: impl ToString) -> Self {
        Self::Unsupported { folder: folder.to_owned(), reason: reason.to_string() }
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Inference(error.to_string())
    }
}
