//! What the provider is believed to have cached, and so where to put markers and which requests should wait.
//!
//! Every request marks its tip, so each step of the tree leaves an entry that a branch from it can read.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::price::{CacheFactors, HOUR_WRITE_FACTOR, USUAL_CACHE_FACTORS};
use crate::tuning::CacheLifetime;
use crate::{Message, Request};

const MOST_MARKERS: usize = 4;
const SHORT_LIFE: Duration = Duration::from_secs(5 * 60);
const LONG_LIFE: Duration = Duration::from_secs(60 * 60);
/// About 512 tokens. No provider caches less, so it is not worth a wait.
const LEAST_SHARED_BYTES: usize = 2048;
/// A stalled request must not stall its siblings.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

/// The system prompt, the tools and some number of messages.
#[derive(Clone, Copy)]
pub(super) struct Prefix {
    hash: blake3::Hash,
    bytes: usize,
    /// Stored turns are copied as they are, so they cannot take a marker.
    markable: bool,
}

/// The prefixes of a request, indexed by their number of messages.
pub(super) fn prefixes(request: &Request) -> Vec<Prefix> {
    let mut hasher = blake3::Hasher::new();
    let mut extend = |texts: &mut dyn Iterator<Item = &str>, markable| {
        for text in texts {
            hasher.update(text.as_bytes()).update(&[0]);
        }
        Prefix { hash: hasher.finalize(), bytes: hasher.count() as usize, markable }
    };
    let tools = serde_json::json!([request.tools, request.schema]).to_string();
    let mut prefixes = vec![extend(&mut [tools.as_str(), request.system].into_iter(), !request.system.is_empty())];
    prefixes.extend(request.messages.iter().map(|message| match message {
        Message::User(text) => extend(&mut [*text].into_iter(), true),
        Message::ToolResults(results) => {
            extend(&mut results.iter().map(|result| &*result.content), !results.is_empty())
        }
        Message::Assistant(turn) if turn.raw.is_empty() => {
            extend(&mut turn.calls.iter().map(|call| &*call.arguments).chain([&*turn.text]), false)
        }
        Message::Assistant(turn) => extend(&mut [&*turn.raw].into_iter(), false),
    }));
    prefixes
}

/// The same for two requests that show a model the same.
pub(super) fn hash_of(request: &Request) -> blake3::Hash {
    prefixes(request)[request.messages.len()].hash
}

pub(super) struct Ledger {
    lifetime: CacheLifetime,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Prefixes that a request in flight is about to write.
    pending: Vec<blake3::Hash>,
    entries: HashMap<blake3::Hash, Entry>,
    prune_at: usize,
    /// Bytes written for the first time, which an hour's lifetime makes dearer.
    written: usize,
    /// Bytes written again, which it would have saved.
    rewritten: usize,
}

#[derive(Clone, Copy)]
struct Entry {
    used: Instant,
    life: Duration,
}

/// The markers of one try. Until it has [`begun`](Plan::begun) or is dropped, it holds back its siblings.
pub(super) struct Plan<'a> {
    ledger: &'a Ledger,
    pub markers: Vec<usize>,
    pub hour: bool,
    claims: Mutex<Vec<blake3::Hash>>,
    written: usize,
    rewritten: usize,
}

impl Ledger {
    pub fn new(lifetime: CacheLifetime) -> Ledger {
        Ledger { lifetime, state: Mutex::default(), changed: Condvar::new() }
    }

    /// First waits for any request that is about to cache much of this one: an entry can be read only once the reply
    /// that writes it has begun.
    pub fn plan(&self, prefixes: &[Prefix], branch_points: &[usize], now: impl Fn() -> Instant) -> Plan<'_> {
        let mut state = self.state.lock();
        let give_up = Instant::now() + LONGEST_HOLD;
        while state.is_worth_waiting(prefixes, now()) && !self.changed.wait_until(&mut state, give_up).timed_out() {}
        let warm = state.longest(prefixes, now(), None);
        let known = state.longest(prefixes, now(), Some(LONG_LIFE));
        let [warm_bytes, known_bytes, all_bytes] =
            [warm, known, Some(prefixes.len() - 1)].map(|index| index.map_or(0, |index| prefixes[index].bytes));
        let rewritten = known_bytes - warm_bytes;
        let hour = match self.lifetime {
            CacheLifetime::Auto => state.hour_pays(rewritten),
            fixed => fixed == CacheLifetime::Hour,
        };
        let markers = state.markers(prefixes, warm, branch_points, now());
        let claims: Vec<_> = markers.iter().map(|&index| prefixes[index].hash).collect();
        state.pending.extend(&claims);
        Plan { ledger: self, markers, hour, claims: Mutex::new(claims), written: all_bytes - known_bytes, rewritten }
    }
}

impl State {
    /// In order of worth: the tip; the entry to be read, which may lie beyond the provider's look-back of 20 blocks;
    /// branch points and the system prompt, unless freshly cached; the ancestors closest to expiry. A marker renews its
    /// entry for nothing, so a long attempt keeps its early steps cached for the branches that come after it.
    fn markers(&self, prefixes: &[Prefix], warm: Option<usize>, branch_points: &[usize], now: Instant) -> Vec<usize> {
        let place = |count: usize| prefixes.get(..=count)?.iter().rposition(|prefix| prefix.markable);
        let time_left = |index: usize| self.time_left(&prefixes[index], now);
        let mut shared: Vec<usize> = branch_points.iter().chain(&[0]).filter_map(|&count| place(count)).collect();
        shared.retain(|&index| time_left(index).is_none_or(|left| left < SHORT_LIFE / 2));
        shared.sort_unstable_by_key(|&index| Reverse(index));
        let mut ancestors: Vec<_> = (0..prefixes.len()).filter_map(|index| Some((time_left(index)?, index))).collect();
        ancestors.sort_unstable();
        let ageing = ancestors.into_iter().map(|(_, index)| index);
        let mut markers = Vec::new();
        for index in place(prefixes.len() - 1).into_iter().chain(warm).chain(shared).chain(ageing) {
            if markers.len() < MOST_MARKERS && !markers.contains(&index) {
                markers.push(index);
            }
        }
        markers
    }

    fn time_left(&self, prefix: &Prefix, now: Instant) -> Option<Duration> {
        let entry = self.entries.get(&prefix.hash)?;
        (entry.used + entry.life).checked_duration_since(now)
    }

    /// The longest prefix that is still cached, or that would be if entries lived for `life`.
    fn longest(&self, prefixes: &[Prefix], now: Instant, life: Option<Duration>) -> Option<usize> {
        let alive = |entry: &Entry| now.duration_since(entry.used) < life.unwrap_or(entry.life);
        prefixes.iter().rposition(|prefix| self.entries.get(&prefix.hash).is_some_and(alive))
    }

    fn is_worth_waiting(&self, prefixes: &[Prefix], now: Instant) -> bool {
        let cached = self.longest(prefixes, now, None).map_or(0, |index| prefixes[index].bytes);
        let is_gain = |prefix: &&Prefix| prefix.bytes > cached && prefix.bytes >= LEAST_SHARED_BYTES;
        prefixes.iter().filter(is_gain).any(|prefix| self.pending.contains(&prefix.hash))
    }

    /// Whether expiry has by now cost more than an hour's lifetime would have from the start.
    fn hour_pays(&self, rewriting: usize) -> bool {
        let CacheFactors { read, write } = USUAL_CACHE_FACTORS;
        let lost = (self.rewritten + rewriting) as f64 * (write - read);
        lost > self.written as f64 * (HOUR_WRITE_FACTOR - write)
    }

    fn prune(&mut self, now: Instant) {
        if self.entries.len() > self.prune_at {
            self.entries.retain(|_, entry| now.duration_since(entry.used) < LONG_LIFE);
            self.prune_at = self.entries.len() * 2;
        }
    }
}

impl Plan<'_> {
    /// The reply has begun, so the marked prefixes are cached. Calls after the first do nothing.
    pub fn begun(&self, now: Instant) {
        self.release(|state, claims| {
            let life = if self.hour { LONG_LIFE } else { SHORT_LIFE };
            for &hash in claims {
                // Reading an entry renews it for the lifetime that it was written with.
                let alive = state.entries.get(&hash).filter(|entry| now < entry.used + entry.life);
                state.entries.insert(hash, Entry { used: now, life: alive.map_or(life, |entry| entry.life) });
            }
            state.written += self.written;
            state.rewritten += self.rewritten;
            state.prune(now);
        });
    }

    fn release(&self, record: impl FnOnce(&mut State, &[blake3::Hash])) {
        let claims = std::mem::take(&mut *self.claims.lock());
        if claims.is_empty() {
            return;
        }
        let mut state = self.ledger.state.lock();
        record(&mut state, &claims);
        for claim in &claims {
            if let Some(index) = state.pending.iter().position(|hash| hash == claim) {
                state.pending.swap_remove(index);
            }
        }
        self.ledger.changed.notify_all();
    }
}

impl Drop for Plan<'_> {
    fn drop(&mut self) {
        self.release(|_, _| {});
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends a conversation that grows by one message after each gap, and returns which requests asked for an hour.
    fn hours(lifetime: CacheLifetime, gaps_in_minutes: &[u64]) -> Vec<bool> {
        let (ledger, text, mut now) = (Ledger::new(lifetime), "x".repeat(5000), Instant::now());
        let messages = vec![Message::User(&text); gaps_in_minutes.len()];
        let send = |(sent, gap): (usize, &u64)| {
            now += Duration::from_secs(gap * 60);
            let plan =
                ledger.plan(&prefixes(&Request { messages: &messages[..=sent], ..Request::default() }), &[], || now);
            plan.begun(now);
            plan.hour
        };
        gaps_in_minutes.iter().enumerate().map(send).collect()
    }

    #[test]
    fn the_hour_is_bought_only_once_slow_steps_make_it_pay() {
        assert_eq!(hours(CacheLifetime::Auto, &[0, 4, 4, 4]), [false; 4]);
        assert_eq!(hours(CacheLifetime::Auto, &[0, 1, 7, 7]), [false, false, true, true]);
        assert_eq!(hours(CacheLifetime::Auto, &[0, 90, 90]), [false; 3]);
        assert_eq!(hours(CacheLifetime::FiveMinutes, &[0, 7, 7]), [false; 3]);
        assert_eq!(hours(CacheLifetime::Hour, &[0, 1]), [true; 2]);
    }

    #[test]
    fn four_markers_go_to_the_tip_the_entry_to_read_and_the_latest_branch_points() {
        let turn = crate::Turn::synthetic("a", Vec::new());
        let messages: Vec<_> = [Message::User("u"), Message::Assistant(&turn)].into_iter().cycle().take(61).collect();
        let prefixes = prefixes(&Request { system: "s", messages: &messages, ..Request::default() });
        let (state, now) = (State::default(), Instant::now());
        assert_eq!(state.markers(&prefixes, Some(3), &[1, 10, 41, 99], now), [61, 3, 41, 9]);
        assert_eq!(state.markers(&prefixes, None, &[], now), [61, 0]);
    }

    #[test]
    fn every_step_of_a_ten_minute_attempt_is_still_cached_at_its_end() {
        let (ledger, mut now) = (Ledger::new(CacheLifetime::FiveMinutes), Instant::now());
        let prefixes = prefixes(&Request { system: "s", messages: &[Message::User("u"); 40], ..Request::default() });
        for step in 1..=40 {
            now += Duration::from_secs(15);
            ledger.plan(&prefixes[..=step], &[], || now).begun(now);
        }
        assert!(prefixes.iter().all(|prefix| ledger.state.lock().time_left(prefix, now).is_some()));
    }
}
