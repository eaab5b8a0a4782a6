//! Keeps `--test-timeout`: it takes the patches as they arrive, and gives how long checks have run since the last one.
//!
//! It stands still while no check runs, so that a slow model takes no time from the tests.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use offshoot_syntax::ChangeKey;
use parking_lot::Mutex;

/// What is kept back for stopping the last run and writing the verdict: a tenth of the limit, up to this.
const MOST_MARGIN: Duration = Duration::from_secs(15);

pub struct Clock {
    /// The reading at which every run stops.
    pub end: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The reading when it last stood still, and since when it has run again.
    earlier: Duration,
    since: Option<Instant>,
    checks_running: usize,
    patches: HashSet<ChangeKey>,
    is_shared: bool,
}

/// The clock runs while one of these exists.
pub struct Running<'a>(&'a Clock);

impl Clock {
    pub fn new(limit: Duration) -> Clock {
        Clock { end: limit - (limit / 10).min(MOST_MARGIN), state: Mutex::default() }
    }

    pub fn reading(&self) -> Duration {
        let state = self.state.lock();
        state.earlier + state.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn run(&self) -> Running<'_> {
        let mut state = self.state.lock();
        state.checks_running += 1;
        state.since.get_or_insert_with(Instant::now);
        Running(self)
    }

    /// A patch that has just been made starts the time anew. Says whether this is one.
    pub fn restart_if_new(&self, patch: ChangeKey) -> bool {
        let mut state = self.state.lock();
        let is_new = state.patches.insert(patch);
        if is_new {
            (state.earlier, state.since, state.is_shared) =
                (Duration::ZERO, state.since.map(|_| Instant::now()), false);
        }
        is_new
    }

    /// These patches exist already, and so share the time that is left.
    pub fn share_among(&self, patches: impl Iterator<Item = ChangeKey>) {
        let mut state = self.state.lock();
        let known = state.patches.len();
        state.patches.extend(patches);
        state.is_shared = state.patches.len() > known + 1;
    }

    /// Whether several patches wait for their first check.
    pub fn is_shared(&self) -> bool {
        self.state.lock().is_shared
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.checks_running -= 1;
        if state.checks_running == 0
            && let Some(since) = state.since.take()
        {
            state.earlier += since.elapsed();
        }
    }
}
