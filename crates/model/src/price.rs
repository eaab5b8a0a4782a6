//! What tokens cost.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{ModelError, Usage};

const MILLION: f64 = 1e6;
/// The rates of Anthropic and OpenAI.
pub(crate) const USUAL_CACHE_FACTORS: CacheFactors = CacheFactors { read: 0.1, write: 1.25 };
/// Anthropic's rate for a cache entry that lives an hour, as a multiple of the input rate.
pub(crate) const HOUR_WRITE_FACTOR: f64 = 2.0;

/// Dollars per million tokens. A missing cache rate is the provider's usual multiple of `input`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For a prompt that is not cached.
    pub input: f64,
    /// For the reply, reasoning included.
    pub output: f64,
    /// For a prompt that is read from the cache.
    pub cache_read: Option<f64>,
    /// For a prompt that is written to it.
    pub cache_write: Option<f64>,
}

impl Price {
    /// The price of a model on the user's own hardware.
    pub const FREE: Price = Price { input: 0.0, output: 0.0, cache_read: None, cache_write: None };

    pub(crate) fn is_valid(&self) -> bool {
        let rates = [Some(self.input), Some(self.output), self.cache_read, self.cache_write];
        rates.into_iter().flatten().all(|rate| rate.is_finite() && rate >= 0.0)
    }
}

impl FromStr for Price {
    type Err = ModelError;

    /// Reads `IN,OUT[,CACHE_READ[,CACHE_WRITE]]`.
    fn from_str(text: &str) -> Result<Price, ModelError> {
        let rates: Option<Vec<f64>> =
            text.split(',').map(|rate| rate.trim().trim_start_matches('$').parse().ok()).collect();
        let price = match rates.as_deref() {
            Some([input, output, cache @ ..]) if cache.len() <= 2 => Some(Price {
                input: *input,
                output: *output,
                cache_read: cache.first().copied(),
                cache_write: cache.get(1).copied(),
            }),
            _ => None,
        };
        price.filter(Price::is_valid).ok_or_else(|| {
            ModelError::config(format!(
                "{text:?} is not a price; give dollars per million tokens as \
                 IN,OUT[,CACHE_READ[,CACHE_WRITE]], like 3,15"
            ))
        })
    }
}

/// Higher rates for the whole of a request whose prompt is longer than `above` tokens.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LongPrompt {
    pub above: u64,
    pub input_factor: f64,
    pub output_factor: f64,
}

/// Cache rates as multiples of the input rate.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CacheFactors {
    pub read: f64,
    pub write: f64,
}

/// A price with every rate known.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tariff {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
    long_prompt: Option<LongPrompt>,
}

impl Tariff {
    pub fn new(price: Price, usual: CacheFactors, long_prompt: Option<LongPrompt>) -> Tariff {
        Tariff {
            input: price.input,
            output: price.output,
            cache_read: price.cache_read.unwrap_or(price.input * usual.read),
            cache_write: price.cache_write.unwrap_or(price.input * usual.write),
            long_prompt,
        }
    }

    pub fn price(&self) -> Price {
        let (cache_read, cache_write) = (Some(self.cache_read), Some(self.cache_write));
        Price { input: self.input, output: self.output, cache_read, cache_write }
    }

    pub fn is_free(&self) -> bool {
        self.input + self.output + self.cache_read + self.cache_write == 0.0
    }

    pub fn rewards_caching(&self) -> bool {
        self.cache_read < self.input
    }

    /// `hour_writes` is the part of the cache writes that lives an hour.
    pub fn cost(&self, usage: &Usage, hour_writes: u64) -> f64 {
        let (input_factor, output_factor) = self.factors(usage.prompt_tokens());
        let hour_writes = hour_writes.min(usage.cache_write_tokens);
        let input = usage.input_tokens as f64 * self.input
            + usage.cache_read_tokens as f64 * self.cache_read
            + (usage.cache_write_tokens - hour_writes) as f64 * self.cache_write
            + hour_writes as f64 * self.input * HOUR_WRITE_FACTOR;
        (input * input_factor + usage.output_tokens as f64 * self.output * output_factor) / MILLION
    }

    /// The most that a prompt of this size can cost, and each token of its reply.
    pub fn worst_case(&self, prompt_tokens: u64, hour_writes: bool) -> (f64, f64) {
        let (input_factor, output_factor) = self.factors(prompt_tokens);
        let fresh = if hour_writes { self.input * HOUR_WRITE_FACTOR } else { self.input };
        let dearest = fresh.max(self.cache_write).max(self.cache_read);
        (prompt_tokens as f64 * dearest * input_factor / MILLION, self.output * output_factor / MILLION)
    }

    fn factors(&self, prompt_tokens: u64) -> (f64, f64) {
        let tier = self.long_prompt.filter(|tier| prompt_tokens > tier.above);
        tier.map_or((1.0, 1.0), |tier| (tier.input_factor, tier.output_factor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_two_to_four_rates_and_nothing_else() {
        assert_eq!(" $3, 15 ".parse::<Price>().unwrap(), Price { input: 3.0, output: 15.0, ..Price::FREE });
        assert_eq!("3,15,0.3,3.75".parse::<Price>().unwrap().cache_write, Some(3.75));
        for bad in ["", "3", "3,", "a,b", "-1,2", "nan,1", "inf,1", "1,2,3,4,5"] {
            assert!(bad.parse::<Price>().is_err(), "{bad}");
        }
    }

    #[test]
    fn no_split_of_a_prompt_costs_more_than_its_worst_case() {
        let tier = LongPrompt { above: 2000, input_factor: 2.0, output_factor: 1.5 };
        let tariff = Tariff::new("2,10".parse().unwrap(), USUAL_CACHE_FACTORS, Some(tier));
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let [input_tokens, cache_read_tokens, cache_write_tokens, output_tokens] =
                [(); 4].map(|()| rng.u64(..1500));
            let usage =
                Usage { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, ..Usage::default() };
            let hour_writes = if rng.bool() { rng.u64(..=cache_write_tokens) } else { 0 };
            let (prompt, each) = tariff.worst_case(usage.prompt_tokens() + rng.u64(..500), hour_writes > 0);
            assert!(tariff.cost(&usage, hour_writes) <= prompt + each * output_tokens as f64 + 1e-12);
        }
    }
}
