//! What the user chose of a model, and the check that it makes sense.

use serde::{Deserialize, Serialize};

use crate::{ModelError, Price};

/// A model and how to call it. It is stored with the run, so it never holds a key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelSpec {
    /// `provider/model`.
    pub name: String,
    /// A server in place of the provider's own.
    pub base_url: Option<String>,
    /// How hard to reason, in the provider's words: `low`, `medium`, `high` and so on.
    pub effort: Option<String>,
    /// `None` leaves it to the provider.
    pub temperature: Option<f64>,
    /// `None` takes a cap that suits the model.
    pub max_output_tokens: Option<u32>,
    /// Replaces the listed price.
    pub price: Option<Price>,
}

impl ModelSpec {
    /// The model with no settings of its own.
    pub fn named(name: &str) -> ModelSpec {
        ModelSpec { name: name.to_owned(), ..ModelSpec::default() }
    }

    pub(crate) fn check(&self) -> Result<(), ModelError> {
        let problem = if self.price.is_some_and(|price| !price.is_valid()) {
            "a price must be 0 or more"
        } else if self.temperature.is_some_and(|value| !value.is_finite() || value < 0.0) {
            "the temperature must be 0 or more"
        } else if self.max_output_tokens == Some(0) {
            "the output cap must be 1 or more"
        } else {
            return Ok(());
        };
        Err(ModelError::config(format!("{}: {problem}", self.name)))
    }
}
