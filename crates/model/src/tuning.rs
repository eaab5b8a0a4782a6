//! Limits that depend on the machine and the account rather than on the run, read from the environment.

use std::time::Duration;

use crate::{Environment, ModelError};

const YEAR_SECONDS: f64 = 365.0 * 86_400.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum CacheLifetime {
    /// Five minutes, until expired entries have cost more than an hour's would have.
    Auto,
    FiveMinutes,
    Hour,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Tuning {
    /// How long a server may send nothing but keep-alives.
    pub idle: Duration,
    /// How long one reply may take.
    pub deadline: Duration,
    /// How long a call waits for a busy server.
    pub patience: Duration,
    /// The least time between two requests.
    pub spacing: Duration,
    pub cache_lifetime: CacheLifetime,
    /// Replaces the size of the context that the catalogue gives.
    pub context_tokens: Option<u64>,
}

impl Tuning {
    pub fn read(environment: Environment) -> Result<Tuning, ModelError> {
        let number = |name: &str| -> Result<Option<f64>, ModelError> {
            let Some(text) = environment(name) else { return Ok(None) };
            let value = text.trim().parse().ok().filter(|value: &f64| *value > 0.0);
            value.map(Some).ok_or_else(|| ModelError::config(format!("{name} is {text:?}; set it to a number above 0")))
        };
        let duration = |seconds: f64| Duration::from_secs_f64(seconds.min(YEAR_SECONDS));
        let cache_lifetime = match environment("OFFSHOOT_CACHE_LIFETIME").map(|text| text.to_lowercase()).as_deref() {
            None | Some("auto") => CacheLifetime::Auto,
            Some("5m") => CacheLifetime::FiveMinutes,
            Some("1h") => CacheLifetime::Hour,
            Some(other) => {
                return Err(ModelError::config(format!("OFFSHOOT_CACHE_LIFETIME is {other:?}; use auto, 5m or 1h")));
            }
        };
        Ok(Tuning {
            idle: duration(number("OFFSHOOT_IDLE_SECONDS")?.unwrap_or(300.0)),
            deadline: duration(number("OFFSHOOT_REPLY_SECONDS")?.unwrap_or(1800.0)),
            patience: duration(number("OFFSHOOT_RETRY_SECONDS")?.unwrap_or(300.0)),
            spacing: duration(number("OFFSHOOT_REQUESTS_PER_MINUTE")?.map_or(0.0, |rate| 60.0 / rate)),
            cache_lifetime,
            context_tokens: number("OFFSHOOT_CONTEXT_TOKENS")?.map(|tokens| tokens as u64),
        })
    }
}
