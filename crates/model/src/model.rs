//! Takes a [`ModelSpec`] and gives a [`Model`], which answers requests wherever it runs.

use std::fmt;

#[cfg(feature = "local")]
use crate::local::Local;
use crate::remote::Remote;
use crate::{Api, Environment, ForeignRequest, Meter, ModelError, ModelSpec, Price, Request, Turn};

/// Share one between threads: it keeps connections, and learns what its server refuses and has cached.
pub struct Model {
    spec: ModelSpec,
    backend: Backend,
}

enum Backend {
    Remote(Box<Remote>),
    #[cfg(feature = "local")]
    Local(Local),
}

impl Model {
    /// Checks the settings and finds the key. Nothing is sent yet.
    pub fn connect(spec: &ModelSpec) -> Result<Model, ModelError> {
        Model::connect_in(spec, &offshoot_net::variable)
    }

    /// Like [`Model::connect`], with keys and limits from `environment` instead of the process's.
    pub fn connect_in(spec: &ModelSpec, environment: Environment) -> Result<Model, ModelError> {
        spec.check()?;
        let backend = match spec.name.strip_prefix("local/") {
            #[cfg(feature = "local")]
            Some(name) => Backend::Local(Local::new(name)?),
            #[cfg(not(feature = "local"))]
            Some(_) => {
                return Err(ModelError::config("this build has no embedded model; build it with the `local` feature"));
            }
            None => Backend::Remote(Box::new(Remote::new(spec, environment)?)),
        };
        Ok(Model { spec: spec.clone(), backend })
    }

    /// Whether a limit in dollars can be kept: the price is given or listed, or the model is free.
    pub fn is_priced(spec: &ModelSpec) -> bool {
        // No key is needed for that, and nothing is sent.
        let environment =
            |name: &str| offshoot_net::variable(name).or(name.ends_with("_KEY_COMMAND").then(String::new));
        Model::connect_in(spec, &environment).is_ok_and(|model| model.price().is_some())
    }

    /// What it was made from.
    pub fn spec(&self) -> &ModelSpec {
        &self.spec
    }

    /// `None` if the price is unknown, which is not the same as free.
    pub fn price(&self) -> Option<Price> {
        self.remote().map_or(Some(Price::FREE), Remote::price)
    }

    /// Whether it is known to reason before it answers, so that it needs no tool for that.
    pub fn reasons(&self) -> bool {
        self.remote().is_some_and(Remote::reasons)
    }

    /// False for the embedded model, and once a server has refused tools.
    pub fn supports_tools(&self) -> bool {
        self.remote().is_some_and(Remote::supports_tools)
    }

    fn remote(&self) -> Option<&Remote> {
        match &self.backend {
            Backend::Remote(remote) => Some(remote),
            #[cfg(feature = "local")]
            Backend::Local(_) => None,
        }
    }

    /// Gets one whole turn, retrying what can be retried and charging every billed try to `meter`.
    pub fn complete(&self, request: &Request, meter: &Meter) -> Result<Turn, ModelError> {
        match &self.backend {
            Backend::Remote(remote) => remote.complete(request, meter),
            #[cfg(feature = "local")]
            Backend::Local(local) => local.complete(&self.spec, request, meter),
        }
    }

    /// The routes that its server offers. The embedded model has none.
    pub fn api(&self) -> Option<Api> {
        self.remote().map(Remote::api)
    }

    /// Sends another program's request to this model, and gives `sink` the reply as it comes.
    ///
    /// It retries and charges as [`Model::complete`] does. `None` means that the reply broke off after it had begun.
    pub fn relay(
        &self,
        request: ForeignRequest,
        meter: &Meter,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<Option<Turn>, ModelError> {
        let Some(remote) = self.remote().filter(|remote| remote.api() == request.api()) else {
            let (name, api) = (&self.spec.name, request.api().name());
            let message = format!("{name} is not served by the {api} API. Name a model that is, with -m");
            return Err(ModelError::new(crate::ErrorKind::Rejected, message));
        };
        remote.relay(request, meter, sink)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Model").field(&self.spec).finish()
    }
}
