//! Counts of tokens and their cost, which add up.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Tokens used and what they cost. The three kinds of input token do not overlap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: u64,
    /// Input that was read from the cache.
    pub cache_read_tokens: u64,
    /// Input that was written to the cache.
    pub cache_write_tokens: u64,
    /// All output, reasoning included.
    pub output_tokens: u64,
    /// The part of the output that was reasoning.
    pub reasoning_tokens: u64,
    /// Null if any of the tokens have no price.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// The size of the prompt, cached or not.
    pub fn prompt_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.cache_read_tokens).saturating_add(self.cache_write_tokens)
    }
}

impl Add for Usage {
    type Output = Usage;

    fn add(self, other: Usage) -> Usage {
        if self == Usage::default() {
            return other;
        }
        if other == Usage::default() {
            return self;
        }
        Usage {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_add(other.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(other.cache_write_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            reasoning_tokens: self.reasoning_tokens.saturating_add(other.reasoning_tokens),
            cost_usd: self.cost_usd.zip(other.cost_usd).map(|(ours, theirs)| ours + theirs),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Usage) {
        *self = *self + other;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Usage>>(usages: I) -> Usage {
        usages.fold(Usage::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_keeps_a_price_and_unpriced_tokens_lose_it() {
        let priced = Usage { input_tokens: 5, cost_usd: Some(0.5), ..Usage::default() };
        let unpriced = Usage { output_tokens: 1, ..Usage::default() };
        assert_eq!([priced, Usage::default(), priced].into_iter().sum::<Usage>().cost_usd, Some(1.0));
        assert_eq!([priced, unpriced, priced].into_iter().sum::<Usage>().cost_usd, None);
    }
}
