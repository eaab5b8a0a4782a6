//! When the next request may be sent: waits that the whole process shares, and the back-off of one call.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::failure::{Cause, Failure};

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const GROWTH: f64 = 1.5;

/// The earliest time for the next request to one model on one server.
pub(super) struct Pace(Mutex<Instant>);

impl Pace {
    /// Limits belong to the account, so every run in the process shares them.
    pub fn shared(key: String) -> Arc<Pace> {
        static PACES: LazyLock<Mutex<HashMap<String, Arc<Pace>>>> = LazyLock::new(Mutex::default);
        PACES.lock().entry(key).or_insert_with(|| Arc::new(Pace(Mutex::new(Instant::now())))).clone()
    }

    /// Waits for this request's turn, and holds the next one back by `spacing`.
    pub fn wait(&self, spacing: Duration) {
        loop {
            let mut earliest = self.0.lock();
            let now = Instant::now();
            if *earliest <= now {
                *earliest = now + spacing;
                return;
            }
            let wait = *earliest - now;
            drop(earliest);
            std::thread::sleep(wait);
        }
    }

    pub fn pause(&self, wait: Duration) {
        let mut earliest = self.0.lock();
        *earliest = (*earliest).max(Instant::now() + wait);
    }
}

/// The failed tries of one call.
#[derive(Default)]
pub(super) struct Backoff {
    causes: Vec<Cause>,
    waited: Duration,
}

impl Backoff {
    pub fn failures(&self) -> usize {
        self.causes.len()
    }

    /// How long to wait before trying again, or `None` to give up.
    /// `has_answered` tells a server that is restarting from an address where there never was one.
    pub fn next(&mut self, failure: &Failure, patience: Duration, has_answered: bool) -> Option<Duration> {
        self.causes.push(failure.cause);
        let most_tries = match failure.cause {
            Cause::Busy => usize::MAX,
            Cause::Unreachable if !has_answered => 3,
            Cause::Server | Cause::Unreachable => 10,
            Cause::Broken | Cause::Unparsable => 6,
            _ => 1,
        };
        let tries = self.causes.iter().filter(|cause| **cause == failure.cause).count();
        let ceiling = FIRST_WAIT.mul_f64(GROWTH.powi(tries.min(30) as i32 - 1)).min(LONGEST_WAIT);
        let jittered = ceiling.mul_f64(0.5 + fastrand::f64() / 2.0);
        let wait = failure.retry_after.map_or(jittered, |floor| floor.max(jittered));
        self.waited = self.waited.saturating_add(wait);
        (tries < most_tries && self.waited <= patience).then_some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(cause: Cause) -> Vec<Duration> {
        let mut backoff = Backoff::default();
        std::iter::from_fn(|| backoff.next(&Failure::new(cause, ""), Duration::from_secs(300), true)).collect()
    }

    #[test]
    fn overload_is_retried_against_time_and_other_faults_by_count() {
        let busy = waits(Cause::Busy);
        assert!(busy.len() > 20 && (285..=300).contains(&busy.iter().sum::<Duration>().as_secs()));
        assert_eq!([Cause::Server, Cause::Broken, Cause::BadKey].map(|cause| waits(cause).len()), [9, 5, 0]);
    }
}
