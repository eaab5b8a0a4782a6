//! Takes a provider and the environment, and gives the headers of each request, with a key that is still good.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::provider::{self, BEARER, OWN_KEY, Provider};
use crate::{Environment, ErrorKind, ModelError, Secrets};

/// Tokens mostly last an hour, but a command may print one that it has held for most of that.
const COMMAND_KEY_LIFE: Duration = Duration::from_secs(5 * 60);
const VERTEX_KEY_COMMAND: &str = "gcloud auth print-access-token";

pub(super) struct Credentials {
    headers: HeaderMap,
    /// The variable to check if the key is refused.
    pub source: String,
    /// A command that prints a key, and the header that carries it.
    command: Option<(String, &'static str)>,
    /// The keys that the command has printed, and when it printed the last.
    printed: Mutex<(Vec<String>, Option<Instant>)>,
}

impl Credentials {
    /// A server that the user names may need no key; the provider's own always does.
    pub fn new(
        provider: &Provider,
        base_url: Option<&str>,
        environment: Environment,
    ) -> Result<Credentials, ModelError> {
        let gateway = provider.url_in(environment);
        // A gateway in the maker's own variable gets the maker's key, as it does from the maker's SDK.
        let is_own_server = provider.keys.is_empty() || base_url.is_some_and(|url| Some(url) != gateway.as_deref());
        let own_key = (OWN_KEY, provider.keys.first().map_or(BEARER, |(_, header)| header));
        let mut keys = is_own_server.then_some(&own_key).into_iter().chain(provider.keys);
        let key = keys.find_map(|(name, header)| Some((*name, *header, environment(name)?)));
        let upper = provider.name.to_uppercase();
        let command_variable = format!("OFFSHOOT_{upper}_KEY_COMMAND");
        let by_default = provider.name == "vertex" && key.is_none() && base_url.is_none() && gateway.is_none();
        let command = environment(&command_variable).or(by_default.then(|| VERTEX_KEY_COMMAND.to_owned()));
        let custom = provider::custom_headers(provider.name, environment);
        let usual_variable = provider.keys.first().map_or(OWN_KEY, |(name, _)| name);
        if !is_own_server && key.is_none() && command.is_none() && custom.is_empty() {
            return Err(ModelError::config(format!("{}/ needs a key: set {usual_variable}", provider.name)));
        }

        let mut headers = HeaderMap::new();
        for (name, value) in [("content-type", "application/json")].iter().chain(provider.dialect.profile().headers) {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        if let Some((variable, header, key)) = key.as_ref().filter(|_| command.is_none()) {
            insert_key(&mut headers, header, key, variable)?;
        }
        for (variable, header) in provider.header_variables {
            environment(variable).map(|value| insert_key(&mut headers, header, &value, variable)).transpose()?;
        }
        for (name, value) in custom {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let advice = format!("{upper}_CUSTOM_HEADERS must hold one `Name: value` on each line");
            let (name, mut value) = header.ok_or(ModelError::config(advice))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let source = if command.is_some() { command_variable } else { key.map_or(usual_variable, |key| key.0).into() };
        Ok(Credentials {
            headers,
            source,
            command: command.map(|command| (command, own_key.1)),
            printed: Mutex::default(),
        })
    }

    pub fn headers(&self) -> Result<HeaderMap, ModelError> {
        let mut headers = self.headers.clone();
        let Some((command, header)) = &self.command else { return Ok(headers) };
        let (keys, printed_at) = &mut *self.printed.lock();
        if printed_at.is_none_or(|time| time.elapsed() > COMMAND_KEY_LIFE) {
            keys.push(self.run(command)?);
            *printed_at = Some(Instant::now());
        }
        keys.last().map(|key| insert_key(&mut headers, header, key, &self.source)).transpose()?;
        Ok(headers)
    }

    /// Has the command asked again before the next request. False if there is no command.
    pub fn expire(&self) -> bool {
        self.printed.lock().1 = None;
        self.command.is_some()
    }

    /// Hides the keys that the command has printed.
    pub fn mask(&self, text: String) -> String {
        Secrets::default().and(self.printed.lock().0.clone()).mask(text)
    }

    fn run(&self, command: &str) -> Result<String, ModelError> {
        let said = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        let cause = match Command::new("sh").args(["-c", command]).stdin(Stdio::null()).output() {
            Ok(output) if !output.status.success() => format!("{}, {}", output.status, said(&output.stderr)),
            Ok(output) if said(&output.stdout).is_empty() => "it printed nothing".to_owned(),
            Ok(output) => return Ok(said(&output.stdout)),
            Err(error) => error.to_string(),
        };
        let message = format!("the command for a key failed ({cause}). Log in again, or set {}", self.source);
        Err(ModelError::new(ErrorKind::Provider, message).for_every_call(true))
    }
}

fn insert_key(headers: &mut HeaderMap, header: &'static str, key: &str, source: &str) -> Result<(), ModelError> {
    let text = if header == BEARER { format!("Bearer {key}") } else { key.to_owned() };
    let advice = format!("{source} holds a line break or control character; set it to the key alone");
    let mut value = HeaderValue::try_from(text).map_err(|_| ModelError::config(advice))?;
    value.set_sensitive(true);
    headers.insert(header, value);
    Ok(())
}
