//! Where state lives.

use std::env;
use std::path::{self, PathBuf};

use anyhow::{Context, Result, anyhow};
use etcetera::BaseStrategy;
use offshoot_history::store::Store;

const LIMIT_VARIABLE: &str = "OFFSHOOT_STORE_LIMIT";

pub fn store() -> Result<Store> {
    let home = match env::var_os("OFFSHOOT_HOME").filter(|home| !home.is_empty()) {
        Some(home) => PathBuf::from(home),
        None => {
            let platform = etcetera::choose_base_strategy().context("set OFFSHOOT_HOME to a directory for runs")?;
            platform.state_dir().unwrap_or_else(|| platform.data_dir()).join("offshoot")
        }
    };
    Ok(Store::new(path::absolute(home)?))
}

/// Brings the store back within its limit.
pub fn trim() -> Result<()> {
    let store = store()?;
    let limit = match env::var(LIMIT_VARIABLE).ok().filter(|limit| !limit.is_empty()) {
        Some(limit) => {
            crate::input::bytes(&limit).map_err(|advice| anyhow!("{LIMIT_VARIABLE} is {limit:?}; {advice}"))?
        }
        None => store.default_limit(),
    };
    Ok(store.trim(limit)?)
}
