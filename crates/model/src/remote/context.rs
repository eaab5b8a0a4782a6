//! Takes the sizes of a request and its reply, and says whether the model's context is full.
//!
//! Servers word that in many ways, and some do not say it at all.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::forecast::USUAL_BYTES_PER_TOKEN;
use crate::{Message, Request, Usage};

/// A little under the smallest context that is in use.
const SMALLEST_CONTEXT: u64 = 4000;
/// No server caps its replies this low.
const SHORTEST_CAP: u64 = 256;
/// The room to keep for a reply, where the context is large.
const REPLY_ROOM: u64 = 16_000;

/// In bytes. A summary of less would be no shorter, so the server gets to decide.
const LEAST_TO_COMPACT: u64 = 4000;

pub(super) struct Context {
    /// In tokens, if it is known.
    size: Option<u64>,
    /// The largest body that the server has answered.
    answered_bytes: AtomicU64,
}

impl Context {
    pub fn new(size: Option<u64>) -> Context {
        Context { size, answered_bytes: AtomicU64::new(0) }
    }

    pub fn note_answered(&self, body_bytes: u64) {
        self.answered_bytes.fetch_max(body_bytes, Relaxed);
    }

    /// Whether the history has grown to leave no room for a reply, going by the server's own count of the last turn.
    pub fn is_outgrown_by(&self, request: &Request) -> bool {
        let Some(size) = self.size else { return false };
        let bytes = |message: &Message| match message {
            Message::User(text) => text.len() as u64,
            Message::ToolResults(results) => results.iter().map(|result| result.content.len() as u64).sum(),
            Message::Assistant(turn) => turn.raw.len() as u64,
        };
        let mut turns = request.messages.iter().enumerate().rev();
        let Some((last, Message::Assistant(turn))) = turns.find(|(_, it)| matches!(it, Message::Assistant(_))) else {
            return false;
        };
        let added = request.messages[last + 1..].iter().map(bytes).sum::<u64>() / USUAL_BYTES_PER_TOKEN;
        let can_shrink = request.messages[1..].iter().map(bytes).sum::<u64>() >= LEAST_TO_COMPACT;
        // A count above the size shows that the size is wrong, or is the sum of several tries.
        let counted = total(&turn.usage);
        can_shrink && counted <= size && counted + added + REPLY_ROOM.min(size / 8) > size
    }

    /// Whether a reply that was cut off ran into the end of the context, and not into a cap on its own length.
    pub fn cut_off(&self, usage: &Usage, output_cap: Option<u32>) -> bool {
        let total = total(usage);
        let is_at_known_end = self.size.is_some_and(|size| total >= size - size / 50);
        let is_at_round_end = (total + 4) % 1024 <= 8;
        let is_below_cap = output_cap.is_none_or(|cap| usage.output_tokens < u64::from(cap - cap / 10));
        let is_large = total >= SMALLEST_CONTEXT;
        is_below_cap && (is_at_known_end || is_large && (usage.output_tokens < SHORTEST_CAP || is_at_round_end))
    }

    /// Whether size may explain a rejection that nothing else does: the server has answered only smaller requests.
    pub fn may_be_passed_by(&self, body_bytes: u64) -> bool {
        (1..body_bytes).contains(&self.answered_bytes.load(Relaxed))
            && body_bytes / USUAL_BYTES_PER_TOKEN >= SMALLEST_CONTEXT
    }
}

fn total(usage: &Usage) -> u64 {
    usage.prompt_tokens().saturating_add(usage.output_tokens).min(u64::MAX / 2)
}
