//! Results that took long to get.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

pub struct Results {
    directory: PathBuf,
    _scratch: Option<TempDir>,
}

impl Results {
    pub(super) fn lasting(directory: PathBuf) -> Result<Results> {
        fs::create_dir_all(&directory)?;
        Ok(Results { directory, _scratch: None })
    }

    pub(super) fn temporary(scratch: TempDir) -> Results {
        Results { directory: scratch.path().to_owned(), _scratch: Some(scratch) }
    }

    pub fn path(&self) -> &Path {
        &self.directory
    }

    pub fn kept_or<T: Serialize + DeserializeOwned>(&self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let file = self.directory.join(format!("{name}.json"));
        if let Some(kept) = fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            return Ok(kept);
        }
        let result = work()?;
        fs::write(file, serde_json::to_vec(&result)?)?;
        Ok(result)
    }
}
