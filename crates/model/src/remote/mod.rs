//! A model behind an HTTP API.

mod advice;
mod cache;
mod context;
mod credentials;
mod failure;
mod forecast;
mod http;
mod pace;
mod quirks;
mod relay;
mod session;
mod text_calls;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use reqwest::Url;

use crate::catalog::{Catalog, Listing, Reasoning};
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
    listed: Option<Listing>,
    context: context::Context,
    tariff: Option<Tariff>,
    tuning: Tuning,
    /// Servers quote keys back in their errors, and whatever they say may be stored.
    secrets: Secrets,
    /// What the user's address may mean. `url_index` moves on when one is not found.
    urls: Vec<Url>,
    url_index: AtomicUsize,
    credentials: credentials::Credentials,
    transport: http::Transport,
    pace: Arc<pace::Pace>,
    /// `None` if cached tokens are no cheaper.
    ledger: Option<cache::Ledger>,
    quirks: Mutex<quirks::Quirks>,
    forecast: Mutex<forecast::Forecast>,
    /// Each request that was declined on grounds of policy, by its hash. Asking again would be billed, and declined.
    refusals: Mutex<HashMap<blake3::Hash, ModelError>>,
    /// The tokens that the server counted in each prompt of another program, by its hash.
    counted: Mutex<HashMap<blake3::Hash, u64>>,
    has_answered: AtomicBool,
    has_refused_tools: AtomicBool,
    has_omitted_usage: AtomicBool,
    has_trimmed_prompt: AtomicBool,
}

impl Remote {
    pub fn new(spec: &ModelSpec, environment: Environment) -> Result<Remote, ModelError> {
        let (provider, model) = provider::split(&spec.name)?;
        let urls = provider.urls(model, spec.base_url.as_deref(), environment)?;
        let credentials = credentials::Credentials::new(provider, spec.base_url.as_deref(), environment)?;
        let tuning = Tuning::read(environment)?;
        let catalog = Catalog::current()?;
        let listed = provider.catalog_name(model).and_then(|name| catalog.find(&name));
        let tariff = match (spec.price, listed.as_ref().and_then(Listing::price_today)) {
            (Some(price), _) => Some((price, None)),
            (None, Some(entry)) => Some((entry.price, entry.long_prompt)),
            (None, None) => provider.is_free(model, &urls[0]).then_some((Price::FREE, None)),
        }
        .map(|(price, long_prompt)| Tariff::new(price, provider.cache_factors, long_prompt));
        let marks_cache = provider.dialect.profile().marks_cache;
        let caches = marks_cache || tariff.map_or(provider.cache_factors.read < 1.0, |tariff| tariff.rewards_caching());
        let lifetime = if marks_cache { tuning.cache_lifetime } else { CacheLifetime::FiveMinutes };
        Ok(Remote {
            spec: spec.clone(),
            provider,
            model: model.to_owned(),
            context: context::Context::new(tuning.context_tokens.or(listed.as_ref().map(|listed| listed.context))),
            listed,
            tariff,
            tuning,
            secrets: Secrets::of(environment),
            pace: pace::Pace::shared(format!("{} {model}", urls[0])),
            urls,
            url_index: AtomicUsize::new(0),
            credentials,
            transport: http::Transport::new(tuning),
            ledger: caches.then(|| cache::Ledger::new(lifetime)),
            quirks: Mutex::default(),
            forecast: Mutex::default(),
            refusals: Mutex::default(),
            counted: Mutex::default(),
            has_answered: AtomicBool::new(false),
            has_refused_tools: AtomicBool::new(false),
            has_omitted_usage: AtomicBool::new(false),
            has_trimmed_prompt: AtomicBool::new(false),
        })
    }

    pub fn price(&self) -> Option<Price> {
        self.tariff.map(|tariff| tariff.price())
    }

    pub fn reasons(&self) -> bool {
        match self.spec.effort.as_deref() {
            Some(effort) => effort != "none",
            // A gateway may serve Claude under any prefix.
            None => self.listed.as_ref().map_or(self.model.contains("claude"), |it| it.reasoning != Reasoning::None),
        }
    }

    fn mask(&self, text: String) -> String {
        self.credentials.mask(self.secrets.mask(text))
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
        let hash = || cache::hash_of(request);
        let refusals = self.refusals.lock();
        if let Some(refusal) = (!refusals.is_empty()).then(hash).and_then(|hash| refusals.get(&hash)) {
            return Err(refusal.clone());
        }
        drop(refusals);
        session::Session::new(self, request, meter).run().inspect_err(|error| {
            self.refusals.lock().extend((error.kind() == ErrorKind::Refused).then(|| (hash(), error.clone())));
        })
    }

    /// Whether the failure shows that the user's address has another meaning, which later tries then take.
    fn moves_to_next_url(&self, failure: &failure::Failure, url_index: usize) -> bool {
        // An error about the model shows that the path is right.
        failure.cause == failure::Cause::NotFound
            && url_index + 1 < self.urls.len()
            && !failure.mentions(&["model"])
            && !self.has_answered.load(Relaxed)
            && self.url_index.fetch_max(url_index + 1, Relaxed) <= url_index + 1
    }

    fn usual_output_cap(&self) -> u32 {
        let by_model =
            self.listed.as_ref().map_or(UNKNOWN_MODEL_CAP, |it| it.max_output.unwrap_or(u32::MAX).min(KNOWN_MODEL_CAP));
        self.spec.max_output_tokens.unwrap_or(by_model)
    }
}
