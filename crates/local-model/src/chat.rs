//! Conversations to tokens, in the ChatML format, and tokens back to text.

use std::path::Path;

use tokenizers::Tokenizer;

use crate::Error;

pub const TOKENIZER_FILE: &str = "tokenizer.json";

/// Who says a message.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Standing instructions.
    System,
    /// The one who asks.
    User,
    /// The model.
    Assistant,
}

pub struct Vocabulary {
    tokenizer: Tokenizer,
    turn_start: u32,
    turn_end: u32,
}

impl Vocabulary {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let mut tokenizer = Tokenizer::from_file(folder.join(TOKENIZER_FILE))
            .map_err(|error| Error::unsupported(folder, format!("{TOKENIZER_FILE}: {error}")))?;
        // A marker quoted in an issue or a source file must stay text, not end the turn.
        tokenizer.set_encode_special_tokens(true);
        let marker =
            |name| tokenizer.token_to_id(name).ok_or_else(|| Error::unsupported(folder, format!("it lacks {name}")));
        Ok(Self { turn_start: marker("<|im_start|>")?, turn_end: marker("<|im_end|>")?, tokenizer })
    }

    /// The conversation, followed by the start of the assistant's next turn.
    pub fn encode(&self, messages: &[(Role, &str)], opening: &str) -> Result<Vec<u32>, Error> {
        let mut tokens = Vec::new();
        for &(role, text) in messages {
            self.open_turn(&mut tokens, role, text)?;
            tokens.push(self.turn_end);
            self.append(&mut tokens, "\n")?;
        }
        self.open_turn(&mut tokens, Role::Assistant, opening)?;
        Ok(tokens)
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String, Error> {
        self.tokenizer.decode(tokens, true).map_err(|error| Error::Inference(error.to_string()))
    }

    pub fn ends_turn(&self, token: u32) -> bool {
        token == self.turn_end || token == self.turn_start
    }

    fn open_turn(&self, tokens: &mut Vec<u32>, role: Role, text: &str) -> Result<(), Error> {
        tokens.push(self.turn_start);
        self.append(tokens, &format!("{role}\n{text}"))
    }

    fn append(&self, tokens: &mut Vec<u32>, text: &str) -> Result<(), Error> {
        let encoding = self.tokenizer.encode_fast(text, false).map_err(|error| Error::Inference(error.to_string()))?;
        tokens.extend(encoding.get_ids());
        Ok(())
    }
}
