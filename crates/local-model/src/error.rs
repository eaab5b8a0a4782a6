use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "`{0}` is neither a folder nor a Hugging Face model; write local/OWNER/NAME, local/./FOLDER or local//FOLDER"
    )]
    BadName(String),
    #[error("cannot find a cache directory for the model; set OFFSHOOT_MODELS to one")]
    NoCacheDirectory,
    #[error(transparent)]
    Hub(#[from] offshoot_net::HubError),
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "cannot run the model in {}: {reason}. The embedded runtime takes Llama models with the ChatML format in \
         safetensors files, such as SmolLM2; serve others with Ollama or llama.cpp", folder.display()
    )]
    Unsupported { folder: PathBuf, reason: String },
    #[error("{} is damaged ({cause}); delete it and run again", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("the prompt has {tokens} tokens and the embedded model reads {limit}; shorten it or use a larger model")]
    ContextFull { tokens: usize, limit: usize },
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
