//! Who serves a model: its address, dialect and key.

use offshoot_net::variable;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderValue};

use crate::ModelError;
use crate::dialect::{Anthropic, Chat, Dialect, Gemini, Responses};
use crate::price::{CacheFactors, USUAL_CACHE_FACTORS};

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The key for a server that the user names.
const OWN_KEY: &str = "OFFSHOOT_API_KEY";

pub(crate) struct Provider {
    pub name: &'static str,
    pub dialect: &'static dyn Dialect,
    base_url: Option<&'static str>,
    /// A variable that replaces `base_url`.
    url_variable: Option<&'static str>,
    /// The path of the API, for an address given without it.
    api_root: &'static str,
    key_variables: &'static [&'static str],
    key_header: &'static str,
    pub cache_factors: CacheFactors,
    default_model: Option<&'static str>,
}

const CHAT: Provider = Provider {
    name: "chat",
    dialect: &Chat::PLAIN,
    base_url: None,
    url_variable: None,
    api_root: "/v1",
    key_variables: &[],
    key_header: "authorization",
    cache_factors: CacheFactors { read: 1.0, write: 1.0 },
    default_model: None,
};

const OPENAI: Provider = Provider {
    name: "openai",
    dialect: &Responses,
    base_url: Some("https://api.openai.com"),
    key_variables: &["OPENAI_API_KEY"],
    cache_factors: USUAL_CACHE_FACTORS,
    default_model: Some("gpt-6.1-sol"),
    ..CHAT
};

/// In order of preference as the default.
static PROVIDERS: [Provider; 7] = [
    Provider {
        name: "anthropic",
        dialect: &Anthropic,
        base_url: Some("https://api.anthropic.com"),
        key_variables: &["ANTHROPIC_API_KEY"],
        key_header: "x-api-key",
        default_model: Some("claude-sonnet-5-5"),
        ..OPENAI
    },
    OPENAI,
    Provider {
        name: "gemini",
        dialect: &Gemini,
        base_url: Some("https://generativelanguage.googleapis.com"),
        api_root: "/v1beta",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        key_header: "x-goog-api-key",
        cache_factors: CacheFactors { read: 0.1, write: 1.0 },
        default_model: Some("gemini-4-argon"),
        ..CHAT
    },
    Provider {
        name: "openrouter",
        dialect: &Chat::OPENROUTER,
        base_url: Some("https://openrouter.ai/api/v1"),
        key_variables: &["OPENROUTER_API_KEY"],
        default_model: Some("anthropic/claude-sonnet-5.5"),
        ..OPENAI
    },
    Provider {
        name: "azure",
        base_url: None,
        url_variable: Some("AZURE_OPENAI_ENDPOINT"),
        api_root: "/openai/v1",
        key_variables: &["AZURE_OPENAI_API_KEY"],
        key_header: "api-key",
        default_model: None,
        ..OPENAI
    },
    Provider { name: "ollama", base_url: Some("http://127.0.0.1:11434"), url_variable: Some("OLLAMA_HOST"), ..CHAT },
    CHAT,
];

/// A good model for whichever provider's key is set.
pub fn default_model() -> Result<String, ModelError> {
    let with_key = |provider: &&Provider| provider.key_variables.iter().any(|name| variable(name).is_some());
    let model = |provider: &Provider| Some(format!("{}/{}", provider.name, provider.default_model?));
    PROVIDERS
        .iter()
        .filter(with_key)
        .find_map(model)
        .ok_or_else(|| ModelError::config(include_str!("no_model.txt").trim_end()))
}

/// The names of the key variables that are set.
pub fn keys_present() -> Vec<&'static str> {
    key_variables().filter(|name| variable(name).is_some()).collect()
}

/// Every variable that may hold a key.
pub(crate) fn key_variables() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().flat_map(|provider| provider.key_variables).copied().chain([OWN_KEY])
}

/// What may stand before the slash of a model's name.
pub fn providers() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().map(|provider| provider.name).chain(["local"])
}

/// Splits `provider/model`.
pub(crate) fn split(name: &str) -> Result<(&'static Provider, &str), ModelError> {
    let found = name.split_once('/').filter(|(_, model)| !model.trim().is_empty()).and_then(|(prefix, model)| {
        Some((PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(prefix))?, model))
    });
    found.ok_or_else(|| {
        ModelError::config(format!(
            "{name:?} is not PROVIDER/MODEL; the providers are {}, as in anthropic/claude-sonnet-5-5",
            Vec::from_iter(providers()).join(", ")
        ))
    })
}

impl Provider {
    /// The addresses that the user may mean, likeliest first.
    pub fn urls(&self, model: &str, base_url: Option<&str>, environment: Environment) -> Result<Vec<Url>, ModelError> {
        let from_variable = || self.url_variable.and_then(environment);
        let given = base_url.map(str::to_owned).or_else(from_variable).or(self.base_url.map(str::to_owned));
        let given = given.ok_or_else(|| {
            ModelError::config(format!("{}/ needs the server's address: add --base-url URL", self.name))
        })?;
        let base = self.parse_base(given.trim())?;
        let (route, query) = self.dialect.route(model);
        let path = base.path().trim_end_matches('/');
        let path = path.strip_suffix(&route).unwrap_or(path);
        let rooted = format!("{path}{}", self.api_root).replace("/openai/openai/", "/openai/");
        let is_version = |part: &str| part.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
        let roots = if base.path().trim_end_matches('/').ends_with(&route) || path.split('/').any(is_version) {
            vec![path]
        } else {
            vec![rooted.as_str(), path]
        };
        let url = |root| {
            let mut url = base.clone();
            url.set_path(&format!("{root}{route}"));
            if let Some((name, value)) = query {
                url.query_pairs_mut().append_pair(name, value);
            }
            url
        };
        Ok(roots.into_iter().map(url).collect())
    }

    fn parse_base(&self, given: &str) -> Result<Url, ModelError> {
        let has_scheme = given.contains("://");
        let parsed = if has_scheme { Url::parse(given) } else { Url::parse(&format!("http://{given}")) };
        let mut url = parsed.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            ModelError::config(
                "the server's address is not an http or https URL; write it like http://localhost:8080/v1",
            )
        })?;
        let names_a_key = |name: &str| ["key", "token", "secret"].iter().any(|word| name.to_lowercase().contains(word));
        if url.password().is_some()
            || !url.username().is_empty()
            || url.query_pairs().any(|(name, _)| names_a_key(&name))
        {
            return Err(ModelError::config(format!(
                "the server's address holds a credential, and addresses are stored with the run; put it in {OWN_KEY}"
            )));
        }
        if !has_scheme && url.port().is_none() {
            // Ollama reads a bare host this way. Any other may be sent a key, which must not travel in the clear.
            let _ = if self.name == "ollama" { url.set_port(Some(11434)) } else { url.set_scheme("https") };
        }
        Ok(url)
    }

    /// A server that the user names may need no key; the provider's own always does.
    pub fn headers(&self, own_server: bool, environment: Environment) -> Result<HeaderMap, ModelError> {
        let keyless = own_server || self.key_variables.is_empty();
        let mut variables = keyless.then_some(&OWN_KEY).into_iter().chain(self.key_variables);
        let mut headers = HeaderMap::new();
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        for (name, value) in self.dialect.headers() {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        match variables.find_map(|name| Some((name, environment(name)?))) {
            Some((name, key)) => {
                let text = if self.key_header == "authorization" { format!("Bearer {key}") } else { key };
                let mut value = HeaderValue::from_str(&text).map_err(|_| {
                    ModelError::config(format!(
                        "{name} holds a line break or control character; set it to the key alone"
                    ))
                })?;
                value.set_sensitive(true);
                headers.insert(self.key_header, value);
            }
            None if keyless => {}
            None => return Err(ModelError::config(format!("{}/ needs a key: set {}", self.name, self.key_variable()))),
        }
        Ok(headers)
    }

    pub fn key_variable(&self) -> &'static str {
        self.key_variables.first().unwrap_or(&OWN_KEY)
    }

    /// The name under which the catalog lists `model`. What other servers charge is not known.
    pub fn catalog_name(&self, model: &str) -> Option<String> {
        match self.name {
            "chat" | "ollama" => None,
            "azure" => Some(format!("openai/{model}")),
            "openrouter" => Some(model.replacen("google/", "gemini/", 1)),
            name => Some(format!("{name}/{model}")),
        }
    }

    /// Whether `model` runs on the user's own hardware.
    pub fn is_free(&self, model: &str, url: &Url) -> bool {
        self.name == "ollama" && !model.ends_with("cloud") && url.host_str() != Some("ollama.com")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_url(name: &str, base_url: Option<&str>) -> Result<String, ModelError> {
        let (provider, model) = split(name)?;
        Ok(provider.urls(model, base_url, &|_| None)?[0].to_string())
    }

    #[test]
    fn an_address_works_however_much_of_the_path_it_has() {
        for base in
            ["http://h:1", "h:1", "http://h:1/", "http://h:1/v1", " http://h:1/v1/ ", "http://h:1/v1/chat/completions"]
        {
            assert_eq!(first_url("chat/m", Some(base)).unwrap(), "http://h:1/v1/chat/completions", "{base}");
        }
        for (name, base, url) in [
            ("chat/m", Some("https://h/v1beta/openai/"), "https://h/v1beta/openai/chat/completions"),
            ("chat/m", Some("h/api/v4?api-version=1"), "https://h/api/v4/chat/completions?api-version=1"),
            ("chat/m", Some("https://h/openai"), "https://h/openai/v1/chat/completions"),
            ("Anthropic/m", Some("https://h/anthropic"), "https://h/anthropic/v1/messages"),
            ("azure/m", Some("https://h/openai/"), "https://h/openai/v1/responses"),
            ("azure/m", Some("https://h"), "https://h/openai/v1/responses"),
            ("gemini/m", Some("http://h"), "http://h/v1beta/models/m:streamGenerateContent?alt=sse"),
            ("ollama/m:7b", Some("box"), "http://box:11434/v1/chat/completions"),
            ("openrouter/a/b", None, "https://openrouter.ai/api/v1/chat/completions"),
        ] {
            assert_eq!(first_url(name, base).unwrap(), url);
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_being_repeated() {
        for base in ["ftp://h/hunter2", "http://me:hunter2@h", "http://h/v1?api_key=hunter2", "http://", ""] {
            assert!(!first_url("chat/m", Some(base)).unwrap_err().to_string().contains("hunter2"));
        }
    }

    #[test]
    fn every_default_model_has_a_price() {
        for provider in &PROVIDERS {
            if let Some(name) = provider.default_model.and_then(|model| provider.catalog_name(model)) {
                assert!(crate::catalog::find(&name).unwrap().is_some(), "{name}");
            }
        }
    }
}
