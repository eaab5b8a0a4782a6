//! Runs tasks side by side, as many at once as `--jobs` and the sandbox allow.

use rayon::prelude::*;

use crate::error::{Error, Result};

/// The most tasks that may run at once.
#[derive(Clone, Copy)]
pub struct Workers(pub usize);

impl Workers {
    /// `work` on each item, with the results in order.
    pub fn map<'a, T: Sync, R: Send>(self, items: &'a [T], work: impl Fn(&'a T) -> Result<R> + Sync) -> Result<Vec<R>> {
        // A pool of its own, because these threads wait on sandboxes and on each other's runs.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.0.min(items.len()).max(1)).build();
        let pool = pool.map_err(|error| Error::Usage(format!("cannot start threads: {error}. Lower --jobs.")))?;
        // One at a time, or a slow task would hold up the items dealt out with it.
        pool.install(|| items.par_iter().with_max_len(1).map(&work).collect())
    }
}
