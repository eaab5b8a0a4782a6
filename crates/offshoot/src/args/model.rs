//! Takes the flags that name models, servers, prices and the budget, and changes their settings.

use clap::Args;
use offshoot_history::{Role, Settings};
use offshoot_model::{ModelError, ModelSpec, Price, providers};

use super::entry;
use crate::ui::terminal;

const DEFAULT_BUDGET_USD: f64 = 10.0;
/// For models with no price. It is about what five long attempts read and write.
const DEFAULT_BUDGET_TOKENS: u64 = 10_000_000;

/// Dollars, or `None` for no limit.
#[derive(Clone, Copy)]
pub struct Limit(pub Option<f64>);

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Models")]
pub struct ModelArgs {
    /// PROVIDER/NAME; several are used in rotation [default: chosen by the key that is set]
    #[arg(short, long = "model", value_name = "MODEL")]
    pub models: Vec<String>,
    /// The server for chat/ models, or a stand-in for another provider's
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The most that the whole run may cost, in dollars, or none [default: 10]
    #[arg(long, value_name = "USD|none", value_parser = limit)]
    pub budget: Option<Limit>,
    /// Dollars per million input and output tokens
    #[arg(long, value_name = "IN,OUT")]
    pub price: Option<Price>,
    /// The coder's reasoning effort, such as low or high
    #[arg(long, value_name = "LEVEL")]
    pub effort: Option<String>,
    /// The coder's sampling temperature
    #[arg(long, value_name = "T", hide_short_help = true)]
    pub temperature: Option<f64>,
    /// The longest reply to ask for
    #[arg(long, value_name = "N", hide_short_help = true)]
    pub max_output_tokens: Option<u32>,
    /// Another model for the reviewer, tester, selector or value role
    #[arg(long, value_name = "ROLE=MODEL", value_parser = for_role, hide_short_help = true)]
    pub role_model: Vec<(Role, String)>,
    /// Another reasoning effort for the reviewer, tester, selector or value role
    #[arg(long, value_name = "ROLE=LEVEL", value_parser = for_role, hide_short_help = true)]
    pub role_effort: Vec<(Role, String)>,
    /// The server for one provider's models, where the run has none for them yet
    #[arg(long, value_name = "PROVIDER=URL", value_parser = served, hide_short_help = true)]
    provider_url: Vec<(String, String)>,
    /// The price of one model, where the run has none for it yet
    #[arg(long, value_name = "MODEL=IN,OUT", value_parser = priced, hide_short_help = true)]
    model_price: Vec<(String, Price)>,
}

impl ModelArgs {
    /// As `apply`, and chooses a model by the user's keys if none is named.
    pub fn apply_or_choose(&self, settings: &mut Settings) -> offshoot_engine::Result<()> {
        if self.models.is_empty() && settings.coders.is_empty() {
            let names = default_models(settings)?;
            for name in &names {
                terminal::say(&format!("Using {name}, since its provider's key is set. -m names another model."));
                settings.coders.push(ModelSpec::named(name));
            }
            // A review is one short call that decides what the rest is worth, so it gets the provider's best.
            let reviewer = offshoot_model::strongest_model(&names[0]).filter(|_| self.price.is_none());
            settings.role_models.extend(reviewer.map(|reviewer| (Role::Reviewer, ModelSpec::named(&reviewer))));
        }
        self.apply(settings);
        Ok(())
    }

    /// Limits a new run, unless the user named a limit or follows a paper, whose method has none.
    pub fn apply_default_budget(&self, settings: &mut Settings) {
        if self.budget.is_none() && !settings.mcts.paper {
            (settings.budget_usd, settings.budget_tokens) = (Some(DEFAULT_BUDGET_USD), Some(DEFAULT_BUDGET_TOKENS));
        }
    }

    pub fn apply(&self, settings: &mut Settings) {
        if let Some(Limit(usd)) = self.budget {
            (settings.budget_usd, settings.budget_tokens) = (usd, None);
        }
        if !self.models.is_empty() {
            settings.coders = self.models.iter().map(|name| spec_named(name, &settings.coders)).collect();
        }
        for (role, name) in &self.role_model {
            settings.role_models.insert(*role, spec_named(name, &settings.coders));
        }
        for coder in &mut settings.coders {
            coder.effort = self.effort.clone().or(coder.effort.take());
            coder.temperature = self.temperature.or(coder.temperature);
        }
        for (role, effort) in &self.role_effort {
            let Some(inherited) = settings.role_models.get(role).or(settings.coders.first()).cloned() else { continue };
            settings.role_models.insert(*role, ModelSpec { effort: Some(effort.clone()), ..inherited });
        }
        for spec in settings.coders.iter_mut().chain(settings.role_models.values_mut()) {
            let listed_url = look_up(&self.provider_url, provider_of(&spec.name)).filter(|_| spec.base_url.is_none());
            let listed_price = look_up(&self.model_price, &spec.name).filter(|_| spec.price.is_none());
            spec.base_url = listed_url.or(self.base_url.clone()).or(spec.base_url.take());
            // Stored, so that a run which is resumed in another shell does not fall back on the public API.
            spec.base_url = spec.base_url.take().or_else(|| offshoot_model::gateway_of(&spec.name));
            spec.price = listed_price.or(self.price).or(spec.price);
            spec.max_output_tokens = self.max_output_tokens.or(spec.max_output_tokens);
        }
    }
}

/// One for each agent that speaks only some APIs, and otherwise one for all. There is at least one.
fn default_models(settings: &Settings) -> Result<Vec<String>, ModelError> {
    let mut names: Vec<String> = Vec::new();
    for agent in settings.agents.iter().filter(|agent| !agent.apis.is_empty()) {
        if !names.iter().any(|name| agent.speaks_to(name)) {
            names.extend(offshoot_model::default_model_for(&agent.apis)?);
        }
    }
    if names.is_empty() { Ok(vec![offshoot_model::default_model()?]) } else { Ok(names) }
}

pub fn provider_of(model: &str) -> &str {
    model.split_once('/').map_or(model, |(provider, _)| provider)
}

fn look_up<T: Clone>(table: &[(String, T)], wanted: &str) -> Option<T> {
    table.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.clone())
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount.filter(|amount: &f64| amount.is_finite() && *amount > 0.0).ok_or("give dollars above zero, such as 2.50")
}

fn limit(text: &str) -> Result<Limit, String> {
    let usd = (!text.trim().eq_ignore_ascii_case("none")).then(|| dollars(text)).transpose();
    usd.map(Limit).map_err(|advice| format!("{advice}, or none"))
}

fn served(argument: &str) -> Result<(String, String), String> {
    let (provider, url) = entry(argument)?;
    if !providers().any(|known| known.eq_ignore_ascii_case(&provider)) {
        let known = Vec::from_iter(providers()).join(", ");
        return Err(format!("there is no provider `{provider}`. Use one of {known}"));
    }
    Ok((provider, url))
}

fn priced(argument: &str) -> Result<(String, Price), String> {
    let (model, price) = entry(argument)?;
    if !model.contains('/') {
        return Err(format!("name the model with its provider, as in chat/{model}"));
    }
    Ok((model, price.parse().map_err(|error: ModelError| error.to_string())?))
}

/// A model already in use keeps its settings. Another from the same provider takes only the server's address.
fn spec_named(name: &str, known: &[ModelSpec]) -> ModelSpec {
    let of_same_provider = known.iter().find(|spec| provider_of(&spec.name) == provider_of(name));
    let new =
        || ModelSpec { base_url: of_same_provider.and_then(|spec| spec.base_url.clone()), ..ModelSpec::named(name) };
    known.iter().find(|spec| spec.name == name).cloned().unwrap_or_else(new)
}

fn for_role(argument: &str) -> Result<(Role, String), &'static str> {
    let argument = entry(argument).ok().map(|(role, value)| (role.to_lowercase(), value));
    match argument.as_ref().map(|(role, value)| (role.as_str(), value)) {
        Some(("reviewer", value)) => Ok((Role::Reviewer, value.into())),
        Some(("tester", value)) => Ok((Role::Tester, value.into())),
        Some(("selector", value)) => Ok((Role::Selector, value.into())),
        Some(("value", value)) => Ok((Role::Value, value.into())),
        _ => Err("start it with reviewer=, tester=, selector= or value="),
    }
}
