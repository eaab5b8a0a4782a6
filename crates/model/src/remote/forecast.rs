//! Bounds what a try can cost before it is sent.
//!
//! A token is at least a byte, and a server keeps to the output cap. Servers that break either rule (a gateway that
//! adds its own prompt, one that ignores the cap) are caught by their first bill, for which one call goes alone.

use crate::budget::Quote;
use crate::price::Tariff;
use crate::{Message, Request, Usage};

/// For text that a provider adds to a prompt, such as its instructions on tools.
pub(super) const HIDDEN_PROMPT_TOKENS: u64 = 600;
/// For the marks around one message or result.
const FRAMING_TOKENS: u64 = 100;
const LEAST_USEFUL_OUTPUT: u64 = 256;
pub(super) const USUAL_BYTES_PER_TOKEN: u64 = 4;

/// What a server's bills have shown so far.
#[derive(Debug, Default)]
pub(super) struct Forecast {
    bills: u64,
    output_tokens: u64,
    /// The most by which a prompt has been billed above its bound.
    prompt_excess: u64,
    /// The longest reply that ignored its cap.
    longest_overrun: u64,
}

impl Forecast {
    pub fn quote(&self, tariff: &Tariff, prompt_bound: u64, most_output: u32, hour_cache: bool) -> Quote {
        let (fixed_usd, output_token_usd) =
            tariff.worst_case(prompt_bound.saturating_add(self.prompt_excess), hour_cache);
        let overrun = self.longest_overrun.saturating_sub(most_output.into());
        // A cap below the usual reply would only buy a reply that is cut off.
        let least_output =
            self.usual_output().max(self.longest_overrun).max(LEAST_USEFUL_OUTPUT).min(most_output.into());
        Quote {
            fixed_usd: fixed_usd + overrun as f64 * output_token_usd,
            output_token_usd,
            least_output: least_output as u32,
            most_output,
            is_probe: self.bills == 0,
        }
    }

    fn usual_output(&self) -> u64 {
        self.output_tokens.div_ceil(self.bills.max(1))
    }

    /// What a server may bill beyond what it had `stated` when its reply broke off.
    pub fn unstated(&self, stated: Option<Usage>, prompt_bound: u64, output_received: u64) -> Usage {
        // Anthropic opens a stream with the prompt's count and one token of output.
        let has_stated_output = stated.is_some_and(|usage| usage.output_tokens > 1);
        Usage {
            input_tokens: if stated.is_some() { 0 } else { prompt_bound.saturating_add(self.prompt_excess) },
            output_tokens: if has_stated_output { 0 } else { output_received.max(self.usual_output()) },
            ..Usage::default()
        }
    }

    pub fn learn(&mut self, usage: &Usage, prompt_bound: u64, output_cap: u32) {
        self.bills += 1;
        self.output_tokens = self.output_tokens.saturating_add(usage.output_tokens);
        if usage.prompt_tokens() > prompt_bound {
            // With a margin, since the next prompt may have a tighter bound.
            self.prompt_excess = self.prompt_excess.max(usage.prompt_tokens());
        }
        if usage.output_tokens > output_cap.into() {
            self.longest_overrun = self.longest_overrun.max(usage.output_tokens);
        }
    }
}

/// The most tokens that a request of `body_bytes` can be. What this model has already counted is not counted by bytes.
pub(super) fn prompt_bound(request: &Request, model: &str, body_bytes: u64) -> u64 {
    let by_bytes = body_bytes + HIDDEN_PROMPT_TOKENS;
    let mut added = HIDDEN_PROMPT_TOKENS;
    let size = |text: &str| text.len() as u64 + FRAMING_TOKENS;
    for message in request.messages.iter().rev() {
        match message {
            Message::User(text) => added += size(text),
            Message::ToolResults(results) => added += results.iter().map(|result| size(&result.content)).sum::<u64>(),
            Message::Assistant(turn) if turn.model == model && turn.usage.prompt_tokens() > 0 => {
                let counted = turn.usage.prompt_tokens().saturating_add(turn.usage.output_tokens);
                // The floor covers a history that was counted under another system prompt, or not in full.
                return counted.saturating_add(added + size(&turn.raw)).max(body_bytes / 3).min(by_bytes);
            }
            Message::Assistant(_) => break,
        }
    }
    by_bytes
}

/// Stands in for usage that the server did not state.
pub(super) fn estimate(body_bytes: u64, reply_bytes: u64, events: u64) -> Usage {
    Usage {
        input_tokens: body_bytes.div_ceil(USUAL_BYTES_PER_TOKEN),
        output_tokens: reply_bytes.div_ceil(USUAL_BYTES_PER_TOKEN).max(events),
        ..Usage::default()
    }
}
