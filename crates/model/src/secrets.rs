//! Keeps provider keys out of whatever is stored, shown or sent.

use crate::{Environment, ForeignRequest, provider};

/// The values of the keys in the environment.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The providers' keys in this process's environment.
    pub fn of_process() -> Secrets {
        Secrets::of(&offshoot_net::variable)
    }

    pub(crate) fn of(environment: Environment) -> Secrets {
        let headers = provider::providers().flat_map(|name| provider::custom_headers(name, environment));
        let in_headers = headers.filter(|(name, _)| provider::names_a_key(name));
        // Without a scheme such as `Bearer`.
        let in_headers = in_headers.filter_map(|(_, value)| value.rsplit(' ').next().map(str::to_owned));
        Secrets(Vec::new()).and(provider::key_variables().filter_map(environment).chain(in_headers))
    }

    /// These keys and `more`, less any that is a placeholder.
    pub fn and(mut self, more: impl IntoIterator<Item = String>) -> Secrets {
        self.0.extend(more.into_iter().filter(|value| is_secret(value)));
        // A key that is part of another would otherwise leave the rest of that one to be seen.
        self.0.sort_by_key(|key| std::cmp::Reverse(key.len()));
        self
    }

    /// Whether `text` holds a key, as it is or as JSON writes it.
    pub fn occur_in(&self, text: &str) -> bool {
        let escaped = |key: &str| serde_json::Value::from(key).to_string();
        self.0.iter().any(|key| text.contains(key) || text.contains(escaped(key).trim_matches('"')))
    }

    /// `text` with each key replaced by `[key hidden]`.
    pub fn mask(&self, text: String) -> String {
        let hide =
            |text: String, key: &String| if text.contains(key) { text.replace(key, "[key hidden]") } else { text };
        self.0.iter().fold(text, hide)
    }

    /// Does that to every text in another program's request.
    pub fn mask_request(&self, request: &mut ForeignRequest) {
        self.mask_json(&mut request.body);
    }

    /// Does that to every text in `json`.
    pub fn mask_json(&self, json: &mut serde_json::Value) {
        use serde_json::Value::{Array, Object, String};
        match json {
            String(text) => *text = self.mask(std::mem::take(text)),
            Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Object(fields) => fields.values_mut().for_each(|field| self.mask_json(field)),
            _ => {}
        }
    }
}

/// Servers that check no key are given words such as `placeholder`, and masking those would damage a model's edits.
fn is_secret(value: &str) -> bool {
    value.len() >= 12 || (value.len() >= 8 && value.contains(|letter: char| letter.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_hidden_whole_and_placeholders_are_left() {
        let secrets = Secrets::of(&|name| match name {
            "ANTHROPIC_API_KEY" => Some("sk-fake-1".into()),
            "OPENAI_API_KEY" => Some("sk-fake-1-and-more".into()),
            _ => Some("placeholder".into()),
        });
        let masked = secrets.mask("sk-fake-1-and-more, sk-fake-1, placeholder".into());
        assert_eq!(masked, "[key hidden], [key hidden], placeholder");
    }
}
