//! Bills Messages requests by Anthropic's documented prompt-cache rules, beside a perfect cache and none.
//!
//! The prefix is tools, system, then messages, for one model. Entries are written only at breakpoints, of which there
//! are at most four. Each breakpoint looks back over 20 blocks for an entry. An entry can be read once the response
//! that wrote it has begun, and each read renews it. Four bytes of a block's JSON count as a token.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::prompt::items;
use crate::reply::tokens;
use crate::{Prompt, Reply, Usage};

const MAX_BREAKPOINTS: usize = 4;
const LOOKBACK: usize = 20;
const MIN_CACHED_TOKENS: u64 = 1024;
const FIVE_MINUTES: Duration = Duration::from_secs(300);
const HOUR: Duration = Duration::from_secs(3600);

/// Dollars per million tokens. Cache writes cost 1.25 times `input`, or twice for the one-hour lifetime.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    /// For uncached input.
    pub input: f64,
    /// For output.
    pub output: f64,
    /// For input that is read from the cache.
    pub cache_read: f64,
}

impl Rates {
    /// The dollars that `usage` comes to.
    pub fn cost(&self, usage: Usage) -> f64 {
        let at_input_rate = usage.input as f64 + 1.25 * usage.cache_write as f64 + 2.0 * usage.cache_write_hour as f64;
        (at_input_rate * self.input + usage.cache_read as f64 * self.cache_read + usage.output as f64 * self.output)
            / 1e6
    }
}

/// Dollars so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bill {
    /// What the provider charged.
    pub charged: f64,
    /// With a cache that writes every block once, at the five-minute rate, and from then on always finds it.
    pub perfect: f64,
    /// What it would have charged with no cache.
    pub uncached: f64,
}

/// The prompt up to and including one block.
struct Prefix {
    hash: u64,
    tokens: u64,
    /// The lifetime asked for, if the block is a breakpoint.
    breakpoint: Option<Duration>,
}

struct Entry {
    readable: Instant,
    renewed: Instant,
    lifetime: Duration,
}

#[derive(Default)]
struct Ledger {
    entries: HashMap<u64, Entry>,
    ever_sent: HashSet<u64>,
    skipped: Duration,
    bill: Bill,
}

/// Bills requests as a provider with a prompt cache does.
pub struct Biller {
    rates: Rates,
    latency: Duration,
    ledger: Mutex<Ledger>,
}

impl Biller {
    /// `latency` is how long a response takes to begin, and so how long a new entry stays unreadable.
    pub fn new(rates: Rates, latency: Duration) -> Self {
        Self { rates, latency, ledger: Mutex::default() }
    }

    /// Bills the request, waits out the latency, and returns `reply` with its usage, or a 400 for bad breakpoints.
    pub fn answer(&self, prompt: &Prompt, reply: Reply) -> Reply {
        match self.charge(&prompt.body, reply.usage_for(prompt).output) {
            Ok(usage) => {
                std::thread::sleep(self.latency);
                reply.costing(usage)
            }
            Err(complaint) => Reply::error(400, complaint),
        }
    }

    /// Moves the cache's clock forward.
    pub fn skip(&self, time: Duration) {
        self.ledger.lock().skipped += time;
    }

    /// The totals so far.
    pub fn bill(&self) -> Bill {
        self.ledger.lock().bill
    }

    fn charge(&self, body: &Value, output: u64) -> Result<Usage, &'static str> {
        let prefixes = prefixes(body);
        let lifetimes: Vec<Duration> = prefixes.iter().filter_map(|prefix| prefix.breakpoint).collect();
        if lifetimes.len() > MAX_BREAKPOINTS {
            return Err("A maximum of 4 blocks with cache_control may be provided");
        }
        if !lifetimes.iter().rev().is_sorted() {
            return Err("a cache_control block with ttl='1h' must not come after one with ttl='5m'");
        }
        let mut ledger = self.ledger.lock();
        let usage = Usage { output, ..ledger.use_cache(&prefixes, self.latency) };
        let seen = prefixes.iter().filter(|prefix| !ledger.ever_sent.insert(prefix.hash)).map(|prefix| prefix.tokens);
        let cache_read = seen.max().unwrap_or(0);
        let perfect = Usage { cache_read, cache_write: usage.total_input() - cache_read, output, ..Usage::default() };
        ledger.bill.charged += self.rates.cost(usage);
        ledger.bill.perfect += self.rates.cost(perfect);
        ledger.bill.uncached += self.rates.cost(Usage::new(usage.total_input(), output));
        Ok(usage)
    }
}

impl Ledger {
    fn use_cache(&mut self, prefixes: &[Prefix], latency: Duration) -> Usage {
        let now = Instant::now() + self.skipped;
        self.entries.retain(|_, entry| now < entry.renewed + entry.lifetime);
        let breakpoints = || {
            let cacheable = prefixes.iter().enumerate().filter(|(_, prefix)| prefix.tokens >= MIN_CACHED_TOKENS);
            cacheable.filter_map(|(index, prefix)| Some((index, prefix, prefix.breakpoint?)))
        };
        let hits = breakpoints().filter_map(|(index, ..)| self.look_back(&prefixes[..=index], now));
        let mut usage = Usage { cache_read: hits.max().unwrap_or(0), ..Usage::default() };
        for (_, prefix, lifetime) in breakpoints() {
            let written = prefix.tokens.saturating_sub(usage.total_input());
            *(if lifetime == HOUR { &mut usage.cache_write_hour } else { &mut usage.cache_write }) += written;
            // A breakpoint inside the part that was read is not paid for, so it cannot buy the longer lifetime.
            let lifetime = if written > 0 { lifetime } else { FIVE_MINUTES };
            self.entries.entry(prefix.hash).or_insert(Entry { readable: now + latency, renewed: now, lifetime });
        }
        usage.input = prefixes.last().map_or(0, |whole| whole.tokens) - usage.total_input();
        usage
    }

    /// Renews the longest readable entry near the end of `prefixes`, and returns its size.
    fn look_back(&mut self, prefixes: &[Prefix], now: Instant) -> Option<u64> {
        prefixes.iter().rev().take(LOOKBACK).find_map(|prefix| {
            self.entries.get_mut(&prefix.hash).filter(|entry| entry.readable <= now)?.renewed = now;
            Some(prefix.tokens)
        })
    }
}

fn prefixes(body: &Value) -> Vec<Prefix> {
    let mut hasher = DefaultHasher::new();
    let mut prefixes: Vec<Prefix> = Vec::new();
    let mut add = |context: &str, content: &Value| {
        for mut block in blocks(content) {
            let marker = block.as_object_mut().and_then(|fields| fields.shift_remove("cache_control"));
            let text = block.to_string();
            (context, &text).hash(&mut hasher);
            let tokens = prefixes.last().map_or(0, |before| before.tokens) + tokens(text.len());
            prefixes.push(Prefix { hash: hasher.finish(), tokens, breakpoint: marker.as_ref().map(lifetime) });
        }
    };
    add(&body["model"].to_string(), &body["tools"]);
    add(&body["model"].to_string(), &body["system"]);
    for message in items(&body["messages"]) {
        let context = json!([body["model"], body["thinking"], body["tool_choice"], message["role"]]);
        add(&context.to_string(), &message["content"]);
    }
    if let (Some(automatic), Some(last)) = (body.get("cache_control"), prefixes.last_mut()) {
        last.breakpoint = Some(lifetime(automatic));
    }
    prefixes
}

fn blocks(content: &Value) -> Vec<Value> {
    content.as_str().map_or_else(|| items(content).to_vec(), |text| vec![json!({"type": "text", "text": text})])
}

fn lifetime(marker: &Value) -> Duration {
    if marker["ttl"] == "1h" { HOUR } else { FIVE_MINUTES }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATES: Rates = Rates { input: 1.0, output: 5.0, cache_read: 0.1 };
    /// The tokens in each block of [`request`].
    const BLOCK: u64 = 2000;

    fn request(blocks: usize, markers: &[(usize, &str)]) -> Value {
        let mut content = vec![json!({"type": "text", "text": "x".repeat(7975)}); blocks];
        for (index, ttl) in markers {
            content[*index]["cache_control"] = json!({"type": "ephemeral", "ttl": ttl});
        }
        json!({"model": "m", "messages": [{"role": "user", "content": content}]})
    }

    /// Blocks that were read, written and neither.
    fn billed(biller: &Biller, blocks: usize, markers: &[(usize, &str)]) -> [u64; 3] {
        let usage = biller.charge(&request(blocks, markers), 0).unwrap();
        [usage.cache_read, usage.cache_write + usage.cache_write_hour, usage.input].map(|tokens| tokens / BLOCK)
    }

    #[test]
    fn only_breakpoints_within_reach_are_read() {
        let biller = Biller::new(RATES, Duration::ZERO);
        assert_eq!(billed(&biller, 4, &[(2, "5m")]), [0, 3, 1]);
        assert_eq!(billed(&biller, 2, &[(1, "5m")]), [0, 2, 0]);
        assert_eq!(billed(&biller, 23, &[(22, "5m")]), [0, 23, 0]);
        assert_eq!(billed(&biller, 22, &[(21, "5m")]), [3, 19, 0]);
        assert_eq!(billed(&biller, 3, &[]), [0, 0, 3]);
    }

    #[test]
    fn entries_wait_for_their_response_and_expire_unless_read() {
        let biller = Biller::new(RATES, Duration::from_secs(60));
        let markers = [(0, "1h"), (1, "5m")];
        for (seconds, expected) in
            [(0, [0, 2, 0]), (0, [0, 2, 0]), (200, [2, 0, 0]), (200, [2, 0, 0]), (400, [1, 1, 0])]
        {
            biller.skip(Duration::from_secs(seconds));
            assert_eq!(billed(&biller, 2, &markers), expected);
        }
    }

    #[test]
    fn bad_breakpoints_are_refused() {
        let biller = Biller::new(RATES, Duration::ZERO);
        assert!(biller.charge(&request(5, &[0, 1, 2, 3, 4].map(|index| (index, "5m"))), 0).is_err());
        assert!(biller.charge(&request(2, &[(0, "5m"), (1, "1h")]), 0).is_err());
    }

    #[test]
    fn the_perfect_cache_needs_no_breakpoints() {
        let biller = Biller::new(RATES, Duration::ZERO);
        billed(&biller, 1, &[]);
        billed(&biller, 2, &[]);
        let bill = biller.bill();
        let in_blocks = [bill.charged, bill.perfect, bill.uncached].map(|cost| (cost * 1e8 / BLOCK as f64).round());
        assert_eq!(in_blocks, [300.0, 260.0, 300.0]);
    }
}
