//! Takes two public tables, and gives a catalogue. Both tables are under the MIT licence.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::{Catalog, DatedPrice, Listing, Reasoning, today, version_in};
use crate::json::items;
use crate::price::LongPrompt;
use crate::{ModelError, Price};

/// Pydantic's genai-prices, which lists new models first, and has the dates of announced changes in price.
pub const PRICES_TABLE: &str =
    "https://raw.githubusercontent.com/pydantic/genai-prices/main/prices/new_data/v2/data.json";
/// LiteLLM's table, for output limits, reasoning and retirement dates.
pub const LIMITS_TABLE: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";

/// A provider in the table of prices, the start of its ids there, and the start of their names here.
const SECTIONS: [(&str, &str, &str); 4] = [
    ("anthropic", "claude-", "anthropic/claude-"),
    ("openai", "", "openai/"),
    ("google", "gemini-", "gemini/gemini-"),
    ("aws", "regional.anthropic.", "bedrock/anthropic."),
];

/// Fetches a table.
pub fn download_table(url: &str) -> Result<Vec<u8>, ModelError> {
    let get = || {
        offshoot_net::client().timeout(Duration::from_secs(120)).build()?.get(url).send()?.error_for_status()?.bytes()
    };
    get().map(Vec::from).map_err(|error: reqwest::Error| {
        let cause = offshoot_net::root_cause(&error);
        ModelError::config(format!("cannot download {url}: {cause}. Check the network, or save it and name the file"))
    })
}

/// The catalogue as of today, from the content of [`PRICES_TABLE`] and [`LIMITS_TABLE`].
pub fn build_catalog(prices: &Value, limits: &Value) -> Result<Catalog, ModelError> {
    let mut models = BTreeMap::new();
    for (provider, their_start, our_start) in SECTIONS {
        let section = items(prices).iter().filter(|section| section["id"] == provider);
        for model in section.flat_map(|section| items(&section["models"])) {
            let Some(id) = model["id"].as_str().map(|id| id.trim_end_matches("-v1:0")) else { continue };
            let aliases = items(&model["match"]["or"]).iter().filter_map(|clause| clause["equals"].as_str());
            // The other table says which aliases the maker serves.
            for name in aliases.filter(|alias| limits_of(limits, alias).is_object()).chain([id]) {
                if let Some((rest, listing)) =
                    name.strip_prefix(their_start).zip(listing(model, limits_of(limits, name)))
                {
                    models.insert(format!("{our_start}{rest}"), listing);
                }
            }
        }
    }
    let in_both: Vec<String> =
        models.iter().filter(|(_, it)| it.max_output.is_some()).map(|(name, _)| name.clone()).collect();
    // What the second table lacks is either too new for it or long retired, and its version says which.
    models.retain(|name, listing| {
        let line = name.split(|letter: char| letter.is_ascii_digit()).next().unwrap_or_default();
        let latest = in_both.iter().filter(|other| other.starts_with(line)).map(|other| version_in(other)).max();
        listing.max_output.is_some() || version_in(name) >= latest.unwrap_or_default().max(vec![1])
    });
    if in_both.is_empty() {
        return Err(ModelError::config("the tables hold no model in a form that this release reads; update Offshoot"));
    }
    Ok(Catalog { date: today(), models })
}

fn limits_of<'a>(limits: &'a Value, id: &str) -> &'a Value {
    limits.get(format!("gemini/{id}")).unwrap_or(&limits[id.trim_start_matches("regional.anthropic.")])
}

/// `None` for what is no chat model with tools. `limits` is null for a model that is too new to be in that table.
fn listing(model: &Value, limits: &Value) -> Option<Listing> {
    let takes_tools =
        limits["supports_function_calling"] == true && (limits["mode"] == "chat" || limits["mode"] == "responses");
    let is_claude = model["id"].as_str()?.contains("claude");
    let reasoning = match limits {
        Value::Null => Reasoning::Adaptive,
        _ if !takes_tools => return None,
        _ if limits["supports_reasoning"] != true => Reasoning::None,
        _ if limits["default_reasoning_effort"] == "none" => Reasoning::OnRequest,
        _ if is_claude && limits["supports_adaptive_thinking"] != true => Reasoning::Budget,
        _ if model["id"].as_str()?.starts_with("gemini-2") => Reasoning::Budget,
        _ => Reasoning::Adaptive,
    };
    let dated = |period: &Value| {
        // A rate for certain hours of the day has no start, and is left out.
        let from = match &period["constraint"] {
            Value::Null => None,
            constraint => Some(constraint["start_date"].as_str()?.parse().ok()?),
        };
        Some(DatedPrice { from, ..price(&period["prices"])? })
    };
    let mut prices: Vec<_> = items(&model["prices"]).iter().filter_map(dated).chain(price(&model["prices"])).collect();
    prices.drain(..prices.iter().rposition(|price| price.from.is_none_or(|from| from <= today()))?);
    prices[0].from = None;
    Some(Listing {
        prices,
        context: limits["max_input_tokens"].as_u64().or(model["context_window"].as_u64())?,
        max_output: limits["max_output_tokens"].as_u64().and_then(|tokens| tokens.try_into().ok()),
        reasoning,
        retires: limits["deprecation_date"].as_str().and_then(|date| date.parse().ok()),
    })
}

/// A rate is a number, or a `base` with `tiers` for long prompts.
fn price(rates: &Value) -> Option<DatedPrice> {
    let rate = |name: &str| rates[name].as_f64().or(rates[name]["base"].as_f64());
    let input = rate("input_mtok")?;
    let price = Price {
        input,
        output: rate("output_mtok")?,
        cache_read: rate("cache_read_mtok").or(Some(input)),
        cache_write: rate("cache_write_mtok").or(Some(input)),
    };
    let factor = |name: &str| {
        Some(items(&rates[name]["tiers"]).last()?["price"].as_f64()? / rate(name)?).filter(|it| it.is_finite())
    };
    let long_prompt = rates["input_mtok"]["tiers"][0]["start"].as_u64().map(|above| LongPrompt {
        above,
        input_factor: factor("input_mtok").unwrap_or(1.0),
        output_factor: factor("output_mtok").unwrap_or(1.0),
    });
    price.is_valid().then_some(DatedPrice { from: None, price, long_prompt })
}
