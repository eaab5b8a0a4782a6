//! Takes a model's name, and gives its price and limits from the built-in catalogue or the user's fresher copy.

mod build;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

pub use build::{LIMITS_TABLE, PRICES_TABLE, build_catalog, download_table};
use etcetera::BaseStrategy;
use jiff::civil::Date;
use regex::regex;
use serde::{Deserialize, Serialize};

use crate::price::LongPrompt;
use crate::{ModelError, Price};

/// What is known of models, by `maker/model`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Catalog {
    /// The day that it was made.
    pub date: Date,
    /// In the order of their names.
    pub models: BTreeMap<String, Listing>,
}

/// What is known of one model.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listing {
    /// The price on the catalogue's day, then any that is announced.
    prices: Vec<DatedPrice>,
    /// The most tokens in a prompt.
    pub context: u64,
    /// The most tokens in a reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output: Option<u32>,
    pub(crate) reasoning: Reasoning,
    /// The day from which its maker no longer serves it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retires: Option<Date>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct DatedPrice {
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Date>,
    pub price: Price,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub long_prompt: Option<LongPrompt>,
}

/// How a model is asked to reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reasoning {
    /// The model decides how much, guided by an effort level.
    #[default]
    Adaptive,
    /// By an effort level, without which it does not reason at all.
    OnRequest,
    /// By a number of tokens.
    Budget,
    None,
}

fn today() -> Date {
    jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date()
}

impl Listing {
    pub(crate) fn price_today(&self) -> Option<DatedPrice> {
        self.prices.iter().rfind(|price| price.from.is_none_or(|from| from <= today())).copied()
    }

    /// Today's list price.
    pub fn price(&self) -> Option<Price> {
        self.price_today().map(|dated| dated.price)
    }

    /// Whether the day of its retirement has come.
    pub fn is_retired(&self) -> bool {
        self.retires.is_some_and(|day| day <= today())
    }
}

impl Catalog {
    /// Where the user's copy is or would be.
    pub fn user_file() -> Option<PathBuf> {
        Some(etcetera::choose_base_strategy().ok()?.config_dir().join("offshoot/catalog.json"))
    }

    /// The built-in catalogue, with the user's copy laid over it unless that is older.
    pub fn current() -> Result<&'static Catalog, ModelError> {
        static CURRENT: LazyLock<Result<Catalog, ModelError>> = LazyLock::new(|| {
            let mut catalog = Catalog::built_in();
            let Some((bytes, path)) = Catalog::user_file().and_then(|path| Some((std::fs::read(&path).ok()?, path)))
            else {
                return Ok(catalog);
            };
            let copy: Catalog = serde_json::from_slice(&bytes).map_err(|error| {
                let path = path.display();
                ModelError::config(format!(
                    "{path} is damaged ({error}); delete it, or run `offshoot models --refresh`"
                ))
            })?;
            if copy.date >= catalog.date {
                catalog.date = copy.date;
                catalog.models.extend(copy.models);
            }
            Ok(catalog)
        });
        CURRENT.as_ref().map_err(Clone::clone)
    }

    fn built_in() -> Catalog {
        serde_json::from_str(include_str!("catalog.json")).expect("the built-in catalogue is tested")
    }

    /// As JSON, with a line for each model so that two versions compare well.
    pub fn to_json(&self) -> String {
        let line = |(name, listing)| format!("{}: {}", serde_json::json!(name), serde_json::json!(listing));
        let lines: Vec<_> = self.models.iter().map(line).collect();
        format!("{{\"date\": \"{}\", \"models\": {{\n{}\n}}}}\n", self.date, lines.join(",\n"))
    }

    /// Looks up `maker/model`, whatever snapshot date follows it. A model that is missing gets the limits of the one
    /// whose name is most like its own, but no price.
    pub(crate) fn find(&self, name: &str) -> Option<Listing> {
        let snapshot = regex!("[-@](20[0-9]{2}-?[0-9]{2}-?[0-9]{2}|latest|default)$");
        // Gateways write `claude-sonnet-4.5` for `claude-sonnet-4-5`.
        let name = if name.starts_with("anthropic/") { name.replace('.', "-") } else { name.to_owned() };
        if let Some(listing) = self.models.get(&name).or_else(|| self.models.get(&*snapshot.replace(&name, ""))) {
            return Some(listing.clone());
        }
        let family = &name[..=name.find('-')?];
        let shared = |other: &str| name.bytes().zip(other.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
        let relatives = self.models.iter().filter(|(other, _)| other.starts_with(family));
        let (_, nearest) =
            relatives.max_by_key(|(other, listing)| (shared(other), version_in(other), listing.context))?;
        Some(Listing { prices: Vec::new(), retires: None, ..nearest.clone() })
    }

    /// The latest model that is named like `pattern`, in which `*` stands for a version.
    pub(crate) fn latest(&self, pattern: &str) -> Option<&str> {
        let (start, end) = pattern.split_once('*')?;
        let is_version = |text: &str| text.len() < 8 && text.chars().all(|it| it.is_ascii_digit() || ".-".contains(it));
        let fits =
            |name: &str| name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)).is_some_and(is_version);
        let line = self.models.iter().filter(|(name, _)| fits(name));
        line.max_by_key(|(name, listing)| (!listing.is_retired(), version_in(name))).map(|(name, _)| name.as_str())
    }
}

/// The first two small numbers of a name. Dates and sizes are no version.
fn version_in(name: &str) -> Vec<u8> {
    let parts = name.split(['-', '.']).skip_while(|part| part.parse::<u64>().is_err());
    parts.map_while(|part| part.parse().ok()).take(2).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_has_its_models_price_and_a_relative_only_its_limits() {
        let catalog = Catalog::built_in();
        for name in ["claude-sonnet-5-5-20261001", "claude-sonnet-5.5", "claude-sonnet-5-5@default"] {
            assert!(catalog.find(&format!("anthropic/{name}")).unwrap().price().is_some(), "{name}");
        }
        for name in ["anthropic/claude-sonnet-5-5-turbo", "anthropic/claude-epic-9", "openai/gpt-9", "gemini/gemini-9"]
        {
            let relative = catalog.find(name).unwrap();
            assert!(relative.price().is_none() && relative.context > 500_000, "{name}");
            assert_eq!(relative.reasoning, Reasoning::Adaptive, "{name}");
        }
        assert!(catalog.find("openai/my-deployment").is_none());
    }
}
