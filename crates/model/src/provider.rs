//! Takes a model's name, and gives who serves it: the address, the dialect and where the key comes from.

use offshoot_net::variable;
use reqwest::Url;

use crate::dialect::{Anthropic, Api, Chat, Dialect, Gemini, Responses};
use crate::price::{CacheFactors, USUAL_CACHE_FACTORS};
use crate::{Catalog, ModelError};

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The key for a server that the user names.
pub(crate) const OWN_KEY: &str = "OFFSHOOT_API_KEY";

pub(crate) struct Provider {
    pub name: &'static str,
    pub dialect: &'static dyn Dialect,
    host: Host,
    /// A variable that replaces the host.
    url_variable: Option<&'static str>,
    /// The path of the API, for an address given without it.
    api_root: &'static str,
    /// Each variable that may hold the key, with the header that then carries it.
    pub keys: &'static [(&'static str, &'static str)],
    /// Variables that the maker's SDK sends as these headers.
    pub header_variables: &'static [(&'static str, &'static str)],
    pub cache_factors: CacheFactors,
    /// The lines of models in the catalogue whose latest are the default and the strongest.
    lines: Option<[&'static str; 2]>,
}

#[derive(Clone, Copy)]
enum Host {
    /// The user must name it.
    Unknown,
    Fixed(&'static str),
    Bedrock,
    /// With the publisher of the model.
    Vertex(&'static str),
}

pub(crate) const BEARER: &str = "authorization";

const CHAT: Provider = Provider {
    name: "chat",
    dialect: &Chat::PLAIN,
    host: Host::Unknown,
    url_variable: None,
    api_root: "/v1",
    keys: &[],
    header_variables: &[],
    cache_factors: CacheFactors { read: 1.0, write: 1.0 },
    lines: None,
};

const ANTHROPIC: Provider = Provider {
    name: "anthropic",
    dialect: &Anthropic::DIRECT,
    host: Host::Fixed("https://api.anthropic.com"),
    url_variable: Some("ANTHROPIC_BASE_URL"),
    keys: &[("ANTHROPIC_API_KEY", "x-api-key"), ("ANTHROPIC_AUTH_TOKEN", BEARER)],
    header_variables: &[("ANTHROPIC_WORKSPACE_ID", "anthropic-workspace-id")],
    cache_factors: USUAL_CACHE_FACTORS,
    lines: Some(["anthropic/claude-sonnet-*", "anthropic/claude-fable-*"]),
    ..CHAT
};

const GEMINI: Provider = Provider {
    name: "gemini",
    dialect: &Gemini,
    host: Host::Fixed("https://generativelanguage.googleapis.com"),
    url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
    api_root: "/v1beta",
    keys: &[("GEMINI_API_KEY", "x-goog-api-key"), ("GOOGLE_API_KEY", "x-goog-api-key")],
    cache_factors: CacheFactors { read: 0.1, write: 1.0 },
    lines: Some(["gemini/gemini-*-neon", "gemini/gemini-*-carbon"]),
    ..CHAT
};

const VERTEX: Provider = Provider {
    name: "vertex",
    host: Host::Vertex("google"),
    url_variable: Some("GOOGLE_VERTEX_BASE_URL"),
    api_root: "/v1beta1",
    keys: &[("CLOUDSDK_AUTH_ACCESS_TOKEN", BEARER)],
    lines: None,
    ..GEMINI
};

static CLAUDE_ON_VERTEX: Provider = Provider {
    dialect: &Anthropic::VERTEX,
    host: Host::Vertex("anthropic"),
    url_variable: Some("ANTHROPIC_VERTEX_BASE_URL"),
    api_root: "/v1",
    cache_factors: USUAL_CACHE_FACTORS,
    ..VERTEX
};

/// In order of preference as the default.
static PROVIDERS: [Provider; 9] = [
    ANTHROPIC,
    Provider {
        name: "openai",
        dialect: &Responses,
        host: Host::Fixed("https://api.openai.com"),
        url_variable: Some("OPENAI_BASE_URL"),
        keys: &[("OPENAI_API_KEY", BEARER)],
        header_variables: &[("OPENAI_ORG_ID", "openai-organization"), ("OPENAI_PROJECT_ID", "openai-project")],
        lines: Some(["openai/gpt-*-sol", "openai/gpt-*-astra"]),
        ..ANTHROPIC
    },
    GEMINI,
    Provider {
        name: "openrouter",
        dialect: &Chat::OPENROUTER,
        host: Host::Fixed("https://openrouter.ai/api/v1"),
        url_variable: Some("OPENROUTER_BASE_URL"),
        keys: &[("OPENROUTER_API_KEY", BEARER)],
        header_variables: &[],
        ..ANTHROPIC
    },
    Provider {
        name: "bedrock",
        host: Host::Bedrock,
        url_variable: Some("ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
        keys: &[("AWS_BEARER_TOKEN_BEDROCK", BEARER)],
        header_variables: &[],
        // An account must be granted the dearest models one by one.
        lines: Some(["bedrock/anthropic.claude-sonnet-*", "bedrock/anthropic.claude-opus-*"]),
        ..ANTHROPIC
    },
    VERTEX,
    Provider {
        name: "azure",
        dialect: &Responses,
        url_variable: Some("AZURE_OPENAI_ENDPOINT"),
        api_root: "/openai/v1",
        keys: &[("AZURE_OPENAI_API_KEY", "api-key")],
        cache_factors: USUAL_CACHE_FACTORS,
        ..CHAT
    },
    Provider { name: "ollama", host: Host::Fixed("http://127.0.0.1:11434"), url_variable: Some("OLLAMA_HOST"), ..CHAT },
    CHAT,
];

/// A good model for whichever provider's key is set.
pub fn default_model() -> Result<String, ModelError> {
    default_model_for(&[])?.ok_or_else(|| ModelError::config(include_str!("no_model.txt").trim_end()))
}

/// The same, among the providers that offer one of `apis`. With none named, any will do.
pub fn default_model_for(apis: &[Api]) -> Result<Option<String>, ModelError> {
    let catalog = Catalog::current()?;
    let fitting = PROVIDERS.iter().filter(|it| apis.is_empty() || apis.contains(&it.dialect.profile().api));
    let mut with_key = fitting.filter(|it| it.keys.iter().any(|(name, _)| variable(name).is_some()));
    Ok(with_key.find_map(|provider| provider.latest(catalog, provider.lines?[0])))
}

/// The routes that `model`'s server offers. The embedded model has none.
pub fn api_of(model: &str) -> Option<Api> {
    split(model).ok().map(|(provider, _)| provider.dialect.profile().api)
}

/// The strongest model of the provider that serves `model`, if that provider has a default model.
pub fn strongest_model(model: &str) -> Option<String> {
    let (provider, _) = split(model).ok()?;
    provider.latest(Catalog::current().ok()?, provider.lines?[1])
}

/// The server that the environment names in place of the provider's public one, as `ANTHROPIC_BASE_URL` does.
pub fn gateway_of(model: &str) -> Option<String> {
    let (provider, _) = split(model).ok()?;
    variable(provider.url_variable.filter(|name| name.ends_with("_BASE_URL"))?)
}

/// The names of the key variables that are set.
pub fn keys_present() -> Vec<&'static str> {
    key_variables().filter(|name| variable(name).is_some()).collect()
}

/// Every variable that may hold a key.
pub(crate) fn key_variables() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().flat_map(|provider| provider.keys).map(|(name, _)| *name).chain([OWN_KEY])
}

/// What may stand before the slash of a model's name.
pub fn providers() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().map(|provider| provider.name).chain(["local"])
}

/// The lines of `PROVIDER_CUSTOM_HEADERS`. One with no colon has an empty name.
pub(crate) fn custom_headers(provider: &str, environment: Environment) -> Vec<(String, String)> {
    let text = environment(&format!("{}_CUSTOM_HEADERS", provider.to_uppercase())).unwrap_or_default();
    let lines =
        text.lines().filter(|line| !line.trim().is_empty()).map(|line| line.split_once(':').unwrap_or_default());
    lines.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect()
}

/// Whether a header or a query parameter of this name carries a credential.
pub(crate) fn names_a_key(name: &str) -> bool {
    ["key", "token", "secret", "auth", "cookie"].iter().any(|word| name.to_lowercase().contains(word))
}

/// Splits `provider/model`.
pub(crate) fn split(name: &str) -> Result<(&'static Provider, &str), ModelError> {
    let found = name.split_once('/').filter(|(_, model)| !model.trim().is_empty()).and_then(|(prefix, model)| {
        let provider = PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(prefix))?;
        Some((
            if provider.name == "vertex" && model.starts_with("claude") { &CLAUDE_ON_VERTEX } else { provider },
            model,
        ))
    });
    found.ok_or_else(|| {
        ModelError::config(format!(
            "{name:?} is not PROVIDER/MODEL; the providers are {}, as in anthropic/claude-sonnet-5-6",
            Vec::from_iter(providers()).join(", ")
        ))
    })
}

impl Provider {
    /// The addresses that the user may mean, likeliest first.
    pub fn urls(&self, model: &str, base_url: Option<&str>, environment: Environment) -> Result<Vec<Url>, ModelError> {
        // These become part of a host's name, so they must not be able to end it.
        let setting = |names: &[&str], default: Option<&str>| {
            let value = names.iter().find_map(|name| environment(name)).or(default.map(str::to_owned));
            let is_plain = |value: &String| value.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
            let advice = format!("{}/ needs {}, in letters, digits and dashes", self.name, names[0]);
            value.filter(is_plain).ok_or(ModelError::config(advice))
        };
        let (mut route, query) = self.dialect.route(model);
        let mut location = String::new();
        if let Host::Vertex(publisher) = self.host {
            let mut names =
                [["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"], ["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"]];
            names.iter_mut().filter(|_| publisher == "anthropic").for_each(|names| names.reverse());
            location = setting(&names[1], Some("global"))?;
            route =
                format!("/projects/{}/locations/{location}/publishers/{publisher}{route}", setting(&names[0], None)?);
        }
        let given = match (base_url.map(str::to_owned).or_else(|| self.url_in(environment)), self.host) {
            (Some(given), _) => given,
            (None, Host::Fixed(url)) => url.to_owned(),
            (None, Host::Bedrock) => {
                format!(
                    "https://bedrock-mantle.{}.api.aws/anthropic/v1",
                    setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], None)?
                )
            }
            (None, Host::Vertex(_)) => match location.as_str() {
                "global" => format!("https://aiplatform.googleapis.com{}", self.api_root),
                "us" | "eu" => format!("https://aiplatform.{location}.rep.googleapis.com{}", self.api_root),
                region => format!("https://{region}-aiplatform.googleapis.com{}", self.api_root),
            },
            (None, Host::Unknown) => {
                return Err(ModelError::config(format!(
                    "{}/ needs the server's address: add --base-url URL",
                    self.name
                )));
            }
        };
        let base = self.parse_base(given.trim())?;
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

    /// The address in the provider's own variable.
    pub fn url_in(&self, environment: Environment) -> Option<String> {
        self.url_variable.and_then(environment)
    }

    /// The provider's name for the latest model of a line in the catalogue.
    fn latest(&self, catalog: &Catalog, line: &str) -> Option<String> {
        let name = catalog.latest(line)?;
        if self.name != "openrouter" {
            return Some(name.to_owned());
        }
        let (start, version) = name.split_at(line.find('*')?);
        Some(format!("openrouter/{start}{}", version.replace('-', ".")))
    }

    /// The name under which the catalog lists `model`. What other servers charge is not known.
    pub fn catalog_name(&self, model: &str) -> Option<String> {
        match self.name {
            "chat" | "ollama" => None,
            "vertex" if model.starts_with("claude") => Some(format!("anthropic/{model}")),
            "vertex" => Some(format!("gemini/{model}")),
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
    fn a_cloud_is_reached_in_the_region_that_its_variables_name() {
        let url = |name, region: &'static str| {
            let (provider, model) = split(name)?;
            let environment = |name: &str| match name {
                "AWS_REGION" | "GOOGLE_CLOUD_LOCATION" => Some(region.to_owned()),
                _ => (name == "GOOGLE_CLOUD_PROJECT").then(|| "p".to_owned()),
            };
            Ok::<_, ModelError>(provider.urls(model, None, &environment)?[0].to_string())
        };
        assert_eq!(
            url("bedrock/m", "eu-west-1").unwrap(),
            "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages"
        );
        assert_eq!(
            url("vertex/claude-x", "eu").unwrap(),
            "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu/publishers/anthropic/models/claude-x:streamRawPredict"
        );
        assert!(
            url("vertex/gemini-x", "us-east5")
                .unwrap()
                .starts_with("https://us-east5-aiplatform.googleapis.com/v1beta1/")
        );
        assert!(url("bedrock/m", "example.com/").is_err());
    }

    #[test]
    fn every_default_and_strongest_model_has_a_price_and_was_in_service_when_it_was_listed() {
        let catalog = Catalog::current().unwrap();
        for provider in &PROVIDERS {
            for line in provider.lines.into_iter().flatten() {
                let name = provider.latest(catalog, line).unwrap();
                let listing = catalog.find(&provider.catalog_name(split(&name).unwrap().1).unwrap()).unwrap();
                assert!(listing.price().is_some() && listing.retires.is_none_or(|day| day > catalog.date), "{name}");
            }
        }
    }
}
