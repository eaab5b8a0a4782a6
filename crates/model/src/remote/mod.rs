//! A model behind an HTTP API.

mod advice;
mod cache;
mod failure;
mod forecast;
mod http;
mod pace;
mod quirks;
mod session;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use reqwest::Url;

use crate::catalog::{self, Entry};
use crate::price::Tariff;
use crate::provider::{self, Provider};
use crate::tuning::{CacheLifetime, Tuning};
use crate::{Environment, ErrorKind, Meter, ModelError, ModelSpec, Price, Request, Secrets, Turn};

/// Output caps, where one must be sent and the user set none. A higher one only ties up more of a budget.
const KNOWN_MODEL_CAP: u32 = 32_000;
const UNKNOWN_MODEL_CAP: u32 = 8192;

pub(crate) struct Remote {
    spec: ModelSpec,
    provider: &'static Provider,
    /// The provider's name for the model.
    model: String,
    listed: Option<Entry>,
    tariff: Option<Tariff>,
    tuning: Tuning,
    /// Servers quote keys back in their errors, and whatever they say may be stored.
    secrets: Secrets,
    /// What the user's address may mean. `url_index` moves on when one is not found.
    urls: Vec<Url>,
    url_index: AtomicUsize,
    transport: http::Transport,
    pace: Arc<pace::Pace>,
    /// `None` if cached tokens are no cheaper.
    ledger: Option<cache::Ledger>,
    quirks: Mutex<quirks::Quirks>,
    forecast: Mutex<forecast::Forecast>,
    has_answered: AtomicBool,
    has_refused_tools: AtomicBool,
    has_omitted_usage: AtomicBool,
    has_trimmed_prompt: AtomicBool,
}

impl Remote {
    pub fn new(spec: &ModelSpec, environment: Environment) -> Result<Remote, ModelError> {
        let (provider, model) = provider::split(&spec.name)?;
        let urls = provider.urls(model, spec.base_url.as_deref(), environment)?;
        let headers = provider.headers(spec.base_url.is_some(), environment)?;
        let tuning = Tuning::read(environment)?;
        let listed = provider.catalog_name(model).map(|name| catalog::find(&name)).transpose()?.flatten();
        let tariff = match (spec.price, listed) {
            (Some(price), _) => Some((price, None)),
            (None, Some(entry)) => Some((entry.price, entry.long_prompt)),
            (None, None) => provider.is_free(model, &urls[0]).then_some((Price::FREE, None)),
        }
        .map(|(price, long_prompt)| Tariff::new(price, provider.cache_factors, long_prompt));
        let marks_cache = provider.dialect.marks_cache();
        let caches = marks_cache || tariff.map_or(provider.cache_factors.read < 1.0, |tariff| tariff.rewards_caching());
        let lifetime = if marks_cache { tuning.cache_lifetime } else { CacheLifetime::FiveMinutes };
        Ok(Remote {
            spec: spec.clone(),
            provider,
            model: model.to_owned(),
            listed,
            tariff,
            tuning,
            secrets: Secrets::of(environment),
            pace: pace::Pace::shared(format!("{} {model}", urls[0])),
            urls,
            url_index: AtomicUsize::new(0),
            transport: http::Transport::new(headers, tuning),
            ledger: caches.then(|| cache::Ledger::new(lifetime)),
            quirks: Mutex::default(),
            forecast: Mutex::default(),
            has_answered: AtomicBool::new(false),
            has_refused_tools: AtomicBool::new(false),
            has_omitted_usage: AtomicBool::new(false),
            has_trimmed_prompt: AtomicBool::new(false),
        })
    }

    pub fn price(&self) -> Option<Price> {
        self.tariff.map(|tariff| tariff.price())
    }

    pub fn supports_tools(&self) -> bool {
        !self.has_refused_tools.load(Relaxed)
    }

    pub fn complete(&self, request: &Request, meter: &Meter) -> Result<Turn, ModelError> {
        let name = &self.spec.name;
        if !request.tools.is_empty() && !self.supports_tools() {
            return Err(ModelError::new(
                ErrorKind::NoToolSupport,
                format!("{name} takes no tools; use --coder direct"),
            ));
        }
        session::Session::new(self, request, meter).run()
    }

    fn usual_output_cap(&self) -> u32 {
        let by_model = self.listed.map_or(UNKNOWN_MODEL_CAP, |entry| entry.max_output.unwrap_or(KNOWN_MODEL_CAP));
        self.spec.max_output_tokens.unwrap_or(by_model)
    }
}
