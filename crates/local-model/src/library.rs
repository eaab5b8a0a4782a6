//! The cache of quantised models.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use etcetera::BaseStrategy;
use serde::Deserialize;

use crate::chat::{TOKENIZER_FILE, Vocabulary};
use crate::config::{CONFIG_FILE, Config, read_json};
use crate::{DEFAULT_MODEL, Error, Hub, HubError, OnProgress, Progress, quantize};

const WHOLE_WEIGHTS: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";

/// Where models come from and where they are kept.
#[derive(Clone)]
pub struct Library {
    /// Where weights are kept.
    pub directory: PathBuf,
    /// Where they come from.
    pub hub: Hub,
}

/// A model that is ready to load.
#[derive(Debug)]
pub struct Prepared {
    /// Holds the configuration and the tokenizer.
    pub(crate) folder: PathBuf,
    pub(crate) weights: PathBuf,
}

/// Which model: `OWNER/NAME` on the hub, a folder, or nothing for the default.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source(Place);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Hub(String),
    Folder(PathBuf),
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let path = Path::new(name);
        let place = if name.is_empty() {
            Place::Hub(DEFAULT_MODEL.to_owned())
        } else if name.starts_with(['/', '.']) || path.join(CONFIG_FILE).is_file() {
            Place::Folder(path.canonicalize().map_err(Error::at(path))?)
        } else if name.split_once('/').is_some_and(|(owner, name)| is_plain_name(owner) && is_plain_name(name)) {
            Place::Hub(name.to_owned())
        } else {
            return Err(Error::BadName(name.to_owned()));
        };
        Ok(Self(place))
    }
}

impl Library {
    /// `$OFFSHOOT_MODELS`, else the platform's cache directory.
    pub fn from_env() -> Result<Self, Error> {
        let directory = match std::env::var_os("OFFSHOOT_MODELS").filter(|value| !value.is_empty()) {
            Some(directory) => directory.into(),
            None => {
                let platform = etcetera::choose_base_strategy().map_err(|_| Error::NoCacheDirectory)?;
                platform.cache_dir().join("offshoot/models")
            }
        };
        Ok(Self { directory, hub: Hub::from_env() })
    }

    /// Downloads and quantises a model, unless that has been done.
    pub fn prepare(&self, source: &Source, on_progress: OnProgress) -> Result<Prepared, Error> {
        match &source.0 {
            Place::Hub(model) => self.prepare_from_hub(model, on_progress),
            Place::Folder(folder) => self.prepare_from_folder(folder, on_progress),
        }
    }

    fn prepare_from_hub(&self, model: &str, on_progress: OnProgress) -> Result<Prepared, Error> {
        let folder = self.directory.join("hub").join(model);
        let weights = build_once(&folder, on_progress, |weights| {
            let fetch = |name: &str, on_progress: OnProgress| {
                let on_progress = |done, total| on_progress(Progress::Downloading { done, total });
                self.hub.download(&format!("{model}/resolve/main/{name}"), &folder.join(name), &on_progress)
            };
            let fetch_small = |name| fetch(name, &|_| {});
            fetch_small(CONFIG_FILE)?;
            fetch_small(TOKENIZER_FILE)?;
            let config = runnable_config(&folder)?;
            if let Err(error) = fetch(WHOLE_WEIGHTS, on_progress) {
                let may_be_sharded = matches!(error, HubError::Refused(..));
                if !may_be_sharded || fetch_small(SHARD_INDEX).is_err() {
                    return Err(error.into());
                }
            }
            let shards = shard_names(&folder)?;
            shards.iter().try_for_each(|shard| fetch(shard, on_progress))?;
            let sources: Vec<_> = shards.iter().map(|shard| folder.join(shard)).collect();
            quantize::convert(&sources, &config, weights, on_progress)?;
            sources.iter().try_for_each(|source| fs::remove_file(source).map_err(Error::at(source)))
        })?;
        Ok(Prepared { folder, weights })
    }

    /// The user's folder is only read. Its quantised copy is keyed by the files' sizes and times.
    fn prepare_from_folder(&self, folder: &Path, on_progress: OnProgress) -> Result<Prepared, Error> {
        let sources: Vec<_> = shard_names(folder)?.iter().map(|shard| folder.join(shard)).collect();
        let mut key = blake3::Hasher::new();
        for path in [folder.join(CONFIG_FILE)].iter().chain(&sources) {
            let metadata = fs::metadata(path).map_err(Error::at(path))?;
            key.update(format!("{path:?} {} {:?}", metadata.len(), metadata.modified().ok()).as_bytes());
        }
        let cached = self.directory.join("folders").join(&key.finalize().to_hex()[..16]);
        let weights = build_once(&cached, on_progress, |weights| {
            quantize::convert(&sources, &runnable_config(folder)?, weights, on_progress)
        })?;
        Ok(Prepared { folder: folder.to_owned(), weights })
    }
}

/// Refuses a model before gigabytes are fetched or converted for it.
fn runnable_config(folder: &Path) -> Result<Config, Error> {
    let config = Config::read(folder)?;
    Vocabulary::read(folder)?;
    Ok(config)
}

/// The quantised weights in `folder`, made by `build` under a lock if they are missing.
fn build_once(
    folder: &Path,
    on_progress: OnProgress,
    build: impl FnOnce(&Path) -> Result<(), Error>,
) -> Result<PathBuf, Error> {
    let weights = folder.join(quantize::FILE_NAME);
    if weights.exists() {
        return Ok(weights);
    }
    fs::create_dir_all(folder).map_err(Error::at(folder))?;
    let lock_path = folder.join("lock");
    let lock = File::create(&lock_path).map_err(Error::at(&lock_path))?;
    if lock.try_lock().is_err() {
        on_progress(Progress::Waiting);
        lock.lock().map_err(Error::at(&lock_path))?;
    }
    if !weights.exists() {
        build(&weights)?;
    }
    Ok(weights)
}

fn shard_names(folder: &Path) -> Result<BTreeSet<String>, Error> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }

    if !folder.join(SHARD_INDEX).exists() {
        return Ok([WHOLE_WEIGHTS.to_owned()].into());
    }
    let names: BTreeSet<_> = read_json::<Index>(folder, SHARD_INDEX)?.weight_map.into_values().collect();
    if names.is_empty() || !names.iter().all(|name| is_plain_name(name)) {
        return Err(Error::unsupported(folder, format!("{SHARD_INDEX} must name files beside it")));
    }
    Ok(names)
}

/// Safe as one component of both a path and a URL.
fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
