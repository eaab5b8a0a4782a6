//! Reads the user's own instructions, skills and settings for an agent, without anything that logs them in.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use offshoot_history::{UserFiles, text};
use serde_json::{Map, Value};

use crate::services::Journal;

/// Skills can hold whole dependency trees, which every checkpoint would carry.
const MOST_BYTES: u64 = 32 << 20;

pub struct UserFile {
    /// Below the agent's home.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

/// What cannot be read is left out: the agent works without it.
pub fn read(wanted: &UserFiles, journal: &Journal) -> Vec<UserFile> {
    let named = wanted.variable.as_ref().and_then(std::env::var_os).filter(|it| !it.is_empty()).map(PathBuf::from);
    let Some(directory) = named.or_else(|| Some(std::env::home_dir()?.join(&wanted.directory))) else {
        return Vec::new();
    };
    let mut files = Vec::new();
    if let Some((path, kept)) =
        wanted.settings.as_ref().and_then(|it| Some((it, settings(&directory.join(it), &wanted.keys)?)))
    {
        files.push(UserFile { path: path.clone(), bytes: journal.mask(kept).into_bytes(), is_executable: false });
    }
    let is_open = |path: &Path| !offshoot_sandbox::is_credential_file(path);
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        // A link must not bring in a login under another name.
        let leads_to_secret = entry.path_is_symlink() && !entry.path().canonicalize().is_ok_and(|real| is_open(&real));
        !is_hidden && is_open(entry.file_name().as_ref()) && !leads_to_secret
    };
    let walk = |name| walkdir::WalkDir::new(directory.join(name)).follow_links(true).sort_by_file_name();
    let mut room = MOST_BYTES;
    for entry in wanted.copy.iter().flat_map(|name| walk(name).into_iter().filter_entry(is_wanted)).flatten() {
        let Some(metadata) = entry.metadata().ok().filter(|it| it.is_file() && it.len() <= room) else { continue };
        let (Ok(bytes), Ok(path)) = (fs::read(entry.path()), entry.path().strip_prefix(&directory)) else { continue };
        room -= metadata.len();
        let bytes = String::from_utf8(bytes).map_or_else(|it| it.into_bytes(), |text| journal.mask(text).into_bytes());
        files.push(UserFile {
            path: path.to_owned(),
            bytes,
            is_executable: metadata.permissions().mode() & 0o100 != 0,
        });
    }
    files
}

/// The file with only these keys.
fn settings(path: &Path, keys: &[String]) -> Option<String> {
    let content = text::decode(&fs::read(path).ok()?).to_string();
    let is_kept = |key: &str| keys.iter().any(|kept| kept == key);
    if path.extension().is_some_and(|extension| extension == "toml") {
        let mut table: toml::Table = content.parse().ok()?;
        table.retain(|key, _| is_kept(key));
        return Some(table.to_string());
    }
    let mut object: Map<String, Value> = serde_json::from_str(&content).ok()?;
    object.retain(|key, _| is_kept(key));
    Some(Value::Object(object).to_string())
}
