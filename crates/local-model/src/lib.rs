//! A small language model that runs inside the process, on the CPU.
//!
//! [`Library`] fetches weights and quantises them once; [`LocalModel`] answers prompts. A reply depends on the
//! prompt and the seed alone: caching and speculation change how fast it comes, never what it says.
#![deny(missing_docs)]

mod attention;
mod chat;
mod config;
mod decoder;
mod error;
mod library;
mod network;
mod quantize;
mod sampling;

pub use offshoot_net::{Hub, HubError};
use parking_lot::Mutex;

pub use crate::chat::Role;
use crate::chat::Vocabulary;
use crate::config::Config;
use crate::decoder::Decoder;
pub use crate::error::Error;
pub use crate::library::{Library, Prepared, Source};
use crate::network::Network;

/// The model behind a bare `local/`.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

/// How far the one-time preparation of a model has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "`done` and `total` are in the unit of their variant")]
pub enum Progress {
    /// Another process is preparing the same model.
    Waiting,
    /// Bytes of a weights file.
    Downloading { done: u64, total: u64 },
    /// Tensors.
    Quantising { done: u64, total: u64 },
}

/// Is told how the preparation of a model goes, from any thread.
pub type OnProgress<'a> = &'a (dyn Fn(Progress) + Sync);

/// One request to the model.
#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    /// The conversation so far.
    pub messages: &'a [(Role, &'a str)],
    /// Text that the reply is made to begin with. It is not part of [`Completion::text`].
    pub opening: &'a str,
    /// Is shown the reply as it grows, and ends it by saying at which byte.
    pub end: &'a (dyn Fn(&str) -> Option<usize> + Sync),
    /// No token is chosen that would write one of these. The reply counts as following a space.
    pub avoid: &'a [&'a str],
    /// The longest reply.
    pub max_tokens: usize,
    /// Zero always takes the likeliest token.
    pub temperature: f32,
    /// The same seed gives the same reply.
    pub seed: u64,
}

/// One reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    /// What the model wrote after the opening.
    pub text: String,
    /// The reply reached `max_tokens` or the end of the context.
    pub cut_off: bool,
    /// The size of the prompt.
    pub prompt_tokens: usize,
    /// The part of `prompt_tokens` that an earlier call had already read.
    pub cached_tokens: usize,
    /// The size of the reply.
    pub output_tokens: usize,
}

/// A loaded model. Callers take turns, since one call already keeps every core busy.
pub struct LocalModel {
    vocabulary: Vocabulary,
    context: usize,
    decoder: Mutex<Decoder>,
}

impl LocalModel {
    /// Reads the weights into memory.
    pub fn load(Prepared { folder, weights }: Prepared) -> Result<Self, Error> {
        let config = Config::read(&folder)?;
        let (vocabulary, network) = rayon::join(|| Vocabulary::read(&folder), || Network::load(&weights, &config));
        let network = network.map_err(|cause| Error::Damaged { path: weights, cause: cause.to_string() })?;
        Ok(Self { vocabulary: vocabulary?, context: config.context(), decoder: Mutex::new(Decoder::new(network)) })
    }

    /// Answers the prompt, after any call that is under way.
    pub fn complete(&self, prompt: &Prompt) -> Result<Completion, Error> {
        let tokens = self.vocabulary.encode(prompt.messages, prompt.opening)?;
        let prompt_tokens = tokens.len();
        if prompt_tokens >= self.context {
            return Err(Error::ContextFull { tokens: prompt_tokens, limit: self.context });
        }
        let room = prompt.max_tokens.min(self.context - prompt_tokens);

        let mut decoder = self.decoder.lock();
        let cached_tokens = decoder.already_read(&tokens);
        let mut generation = decoder.start(tokens, prompt.temperature, prompt.seed);
        let mut reply = Vec::new();
        let mut text = String::new();
        let mut ended = false;
        while !ended && reply.len() < room {
            let token = generation.next_token(|token| !self.would_write(prompt.avoid, &text, token))?;
            reply.push(token);
            text = self.vocabulary.decode(&reply)?;
            let stop_at = (prompt.end)(&text);
            text.truncate(stop_at.unwrap_or(text.len()));
            ended = stop_at.is_some() || self.vocabulary.ends_turn(token);
        }
        Ok(Completion { text, cut_off: !ended, prompt_tokens, cached_tokens, output_tokens: reply.len() })
    }

    fn would_write(&self, avoid: &[&str], text: &str, token: u32) -> bool {
        let Ok(piece) = self.vocabulary.decode(&[token]) else { return false };
        let longer = format!(" {text}{piece}");
        let ends_in_piece =
            |avoided: &&str| longer.rfind(avoided).is_some_and(|at| at + avoided.len() > 1 + text.len());
        avoid.iter().any(ends_in_piece)
    }
}
