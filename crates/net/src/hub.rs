//! Takes a path on the Hugging Face hub, or a mirror of it, and gives its bytes. Downloads to a file can be resumed.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::{ETAG, RANGE};

use crate::{root_cause, variable};

/// How many tries in a row may add nothing to the file.
const FRUITLESS_TRIES: u32 = 3;
/// Applies to each read, not to the whole transfer.
const IDLE_LIMIT: Duration = Duration::from_secs(120);

/// Where the hub is, and who asks.
#[derive(Clone)]
pub struct Hub {
    /// Such as `https://huggingface.co`.
    pub endpoint: String,
    /// For private and gated files.
    pub token: Option<String>,
}

/// Why a file did not arrive.
#[derive(Debug, thiserror::Error)]
pub enum HubError {
    /// This address answered with this status, and would again.
    #[error("{0} answered {1}; check the name, and set HF_TOKEN if it is gated or private")]
    Refused(String, u16),
    /// The transfer from this address broke, for this reason.
    #[error("cannot download {0}: {1}. Run again to go on, or set HF_ENDPOINT to a mirror")]
    Download(String, String),
    /// This file cannot be written.
    #[error("cannot use {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
}

impl Hub {
    /// From `HF_ENDPOINT` and `HF_TOKEN`.
    pub fn from_env() -> Self {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        Self { endpoint, token: variable("HF_TOKEN") }
    }

    /// The content of `path`, from the byte `from` on.
    pub fn get(&self, path: &str, from: u64) -> Result<Response, HubError> {
        let url = format!("{}/{path}", self.endpoint.trim_end_matches('/'));
        let failed = |error| HubError::Download(url.clone(), root_cause(&error));
        let mut request = crate::client().timeout(IDLE_LIMIT).build().map_err(failed)?.get(&url);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if from > 0 {
            request = request.header(RANGE, format!("bytes={from}-"));
        }
        let response = request.send().map_err(failed)?;
        match response.status().as_u16() {
            200 | 206 => Ok(response),
            416 if from > 0 => Ok(response),
            status @ (401 | 403 | 404) => Err(HubError::Refused(url, status)),
            status => Err(HubError::Download(url, format!("the server answered {status}"))),
        }
    }

    /// Saves `path` as `target`, unless that exists. The file appears only once it is whole.
    /// `on_progress` is given the bytes so far and the total.
    pub fn download(&self, path: &str, target: &Path, on_progress: &dyn Fn(u64, u64)) -> Result<(), HubError> {
        let (mut fruitless, mut furthest) = (0, bytes_held(target));
        while !target.exists() {
            match self.try_download(path, target, on_progress) {
                Err(error @ HubError::Download(..)) => {
                    fruitless = if bytes_held(target) > furthest { 0 } else { fruitless + 1 };
                    furthest = furthest.max(bytes_held(target));
                    if fruitless == FRUITLESS_TRIES {
                        return Err(error);
                    }
                    std::thread::sleep(Duration::from_millis(500) * fruitless);
                }
                outcome => return outcome,
            }
        }
        Ok(())
    }

    fn try_download(&self, path: &str, target: &Path, on_progress: &dyn Fn(u64, u64)) -> Result<(), HubError> {
        // The ETag of the bytes so far is kept beside them, so that two versions of a file are never joined.
        let (partial, version_file) = (target.with_added_extension("part"), target.with_added_extension("etag"));
        let unwritable = |cause| HubError::Io(partial.clone(), cause);
        // Asking for the last byte again keeps the range valid when the file is already whole.
        let mut done = bytes_held(target).saturating_sub(1);
        let mut response = self.get(path, done)?;
        let same_version = fs::read(&version_file).is_ok_and(|held| held == version(&response));
        if done > 0 && !(same_version && response.status() == StatusCode::PARTIAL_CONTENT) {
            (done, response) = (0, self.get(path, 0)?);
        }
        let mut file = File::options().create(true).append(true).open(&partial).map_err(unwritable)?;
        file.set_len(done).and_then(|()| fs::write(&version_file, version(&response))).map_err(unwritable)?;

        let total = done + response.content_length().unwrap_or(0);
        let mut buffer = vec![0; 1 << 20];
        loop {
            on_progress(done, total.max(done));
            let count =
                response.read(&mut buffer).map_err(|error| HubError::Download(path.into(), root_cause(&error)))?;
            if count == 0 {
                let finished = file.sync_all().and_then(|()| fs::rename(&partial, target));
                return finished.and_then(|()| fs::remove_file(&version_file)).map_err(unwritable);
            }
            file.write_all(&buffer[..count]).map_err(unwritable)?;
            done += count as u64;
        }
    }
}

fn bytes_held(target: &Path) -> u64 {
    fs::metadata(target.with_added_extension("part")).map_or(0, |metadata| metadata.len())
}

fn version(response: &Response) -> &[u8] {
    response.headers().get(ETAG).map_or(&[], |tag| tag.as_bytes())
}
