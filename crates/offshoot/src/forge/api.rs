//! Takes a request to a project's REST API, adds that server's own token, and gives the reply or what to do.

use std::io::Read;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use offshoot_history::text;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::ACCEPT;
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::address::Project;
use super::server::{Forge, Server, Token};

const PATIENCE: Duration = Duration::from_secs(30);
/// A full page of the longest comments that GitHub allows is well under this.
const LARGEST_REPLY: u64 = 32 << 20;

/// What the requests are for, in the words of an error.
pub struct Purpose {
    /// What the token must be allowed to do.
    pub action: &'static str,
    /// How to do without the API.
    pub by_hand: &'static str,
}

pub struct Api {
    pub server: Server,
    pub token: Option<Token>,
    purpose: Purpose,
    client: Client,
}

impl Api {
    pub fn new(project: &Project, purpose: Purpose) -> Result<Api> {
        let url: Url = project.api.parse()?;
        let mut builder = offshoot_net::client_for(&url).timeout(PATIENCE);
        if url.scheme() == "http" {
            // A proxy would see the token.
            builder = builder.no_proxy();
        }
        let server = project.server.clone();
        Ok(Api { token: server.token(&offshoot_net::variable), server, purpose, client: builder.build()? })
    }

    pub fn get(&self, url: &Url) -> Result<Response> {
        self.send(self.client.request(Method::GET, url.clone()))
    }

    pub fn post(&self, url: &Url, body: &Value) -> Result<Response> {
        self.send(self.client.request(Method::POST, url.clone()).json(body))
    }

    fn send(&self, mut request: RequestBuilder) -> Result<Response> {
        if self.server.forge == Forge::GitHub {
            request = request.header(ACCEPT, "application/vnd.github+json");
        }
        if let Some(token) = &self.token {
            request = request.bearer_auth(&token.value);
        }
        request.send().map_err(|error| {
            let cause = offshoot_net::root_cause(&error);
            anyhow!("{cause}. Check the address and the network, or {}", self.purpose.by_hand)
        })
    }

    pub fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let (forge, status, remedy) = (self.server.forge, response.status(), self.remedy(&response));
        let mut json = Vec::new();
        response.take(LARGEST_REPLY).read_to_end(&mut json)?;
        if !status.is_success() {
            bail!("{forge} answered {status}{}. {remedy}", self.complaint(&json).unwrap_or_default());
        }
        serde_json::from_slice(&json).map_err(|error| {
            anyhow!(
                "the reply is not what {forge}'s API sends ({error}). Check the address, or {}",
                self.purpose.by_hand
            )
        })
    }

    /// The server's own words, in brackets.
    fn complaint(&self, json: &[u8]) -> Option<String> {
        let reply: Value = serde_json::from_slice(json).ok()?;
        let said =
            ["/errors/0/message", "/errors/0", "/message/0", "/message"].iter().find_map(|it| reply.pointer(it))?;
        let said = said.as_str().map_or_else(|| said.to_string(), str::to_owned);
        let said = self.token.iter().fold(said, |said, token| said.replace(&token.value, token.variable));
        Some(format!(" ({})", text::headline(&said, 300)))
    }

    fn remedy(&self, response: &Response) -> String {
        let (headers, advice) = (response.headers(), self.server.token_advice());
        let Purpose { action, by_hand } = self.purpose;
        let is_limited =
            headers.contains_key("retry-after") || headers.get("x-ratelimit-remaining").is_some_and(|it| it == "0");
        match (response.status().as_u16(), &self.token) {
            (403 | 429, None) if is_limited => format!("Its rate limit is reached: wait, or {advice}"),
            (code @ (403 | 429), _) if is_limited || code == 429 => "Its rate limit is reached: try again later".into(),
            (401, Some(token)) => format!("It refuses the token in {}: renew or unset that", token.variable),
            (403 | 404, Some(token)) => format!("Check the address, and that {} may {action}", token.variable),
            (401 | 403 | 404, None) => format!("Check the address; if the issue is private, {advice}"),
            (410, _) => "The issue was deleted".into(),
            (300..=399, _) => {
                "It leads to another server. Open it in a browser, and give the address that it ends at".into()
            }
            _ => format!("Try again, or {by_hand}"),
        }
    }
}
