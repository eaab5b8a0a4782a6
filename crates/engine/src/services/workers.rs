//! Runs tasks side by side, as many at once as `--jobs` and the sandbox allow.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::error::{Error, Result};

/// The most tasks that may run at once.
#[derive(Clone, Copy)]
pub struct Workers(pub usize);

impl Workers {
    /// `work` on each item, with the results in order.
    pub fn map<'a, T: Sync, R: Send>(self, items: &'a [T], work: impl Fn(&'a T) -> Result<R> + Sync) -> Result<Vec<R>> {
        // Plain threads: one of rayon's takes up another item while it waits, and could then need a memo that it holds.
        let next = AtomicUsize::new(0);
        let work_through_items = || {
            let mut done = Vec::new();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(index) else { return done };
                let result = work(item);
                if result.is_err() {
                    next.store(items.len(), Ordering::Relaxed);
                }
                done.push((index, result));
            }
        };
        let mut results = Vec::new();
        thread::scope(|scope| {
            let start = |_| thread::Builder::new().spawn_scoped(scope, work_through_items);
            for thread in (0..self.0.max(1).min(items.len())).map(start).collect::<Vec<_>>() {
                let thread =
                    thread.map_err(|error| Error::Usage(format!("cannot start threads: {error}. Lower --jobs.")))?;
                results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            Ok::<_, Error>(())
        })?;
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;

    #[test]
    fn a_task_that_waits_on_parallel_work_never_starts_another_item() {
        thread_local!(static IS_BUSY: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
        let items: Vec<u64> = (0..200).collect();
        let work = |item: &u64| {
            assert!(!IS_BUSY.replace(true));
            let sum: u64 = (0..2000_u32).into_par_iter().with_max_len(1).map(u64::from).sum();
            IS_BUSY.set(false);
            Ok(item + sum - 1_999_000)
        };
        assert_eq!(Workers(4).map(&items, work).unwrap(), items);
    }
}
