//! Stores the results of test runs and questions under a key, so that none is paid for twice.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Journal;
use crate::error::Result;

/// A run's stored results.
pub struct Memos {
    journal: Arc<Journal>,
    in_progress: Mutex<HashMap<String, Arc<Mutex<()>>>>,
}

impl Memos {
    /// Keeps them in the journal's database.
    pub fn new(journal: Arc<Journal>) -> Memos {
        Memos { journal, in_progress: Mutex::default() }
    }

    /// Computes the value once for the life of the run, across threads and crashes. Errors are not remembered.
    pub fn get_or_compute<T>(&self, key: &str, compute: impl FnOnce() -> Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let turn = Arc::clone(self.in_progress.lock().entry(key.to_owned()).or_default());
        let _turn = turn.lock();
        let stored = self.journal.with_database(|database| database.memo(key))?;
        // A value in another release's shape is computed again.
        if let Some(value) = stored.and_then(|json| serde_json::from_str(&json).ok()) {
            return Ok(value);
        }
        let value = compute()?;
        if let Ok(json) = serde_json::to_string(&value) {
            self.journal.with_database(|database| database.remember(key, &self.journal.mask(json)))?;
        }
        Ok(value)
    }
}
