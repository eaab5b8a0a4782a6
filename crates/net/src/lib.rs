//! Takes an address and gives an HTTP client for it. [`Hub`] downloads models and data sets.
#![deny(missing_docs)]

mod hub;

use std::net::IpAddr;

pub use hub::{Hub, HubError};
use reqwest::Url;
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::redirect::Policy;

const MOST_REDIRECTS: usize = 5;

/// A client that follows redirects to any server.
pub fn client() -> ClientBuilder {
    // An error means that a provider is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with no CMake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().user_agent(concat!("offshoot/", env!("CARGO_PKG_VERSION")))
}

/// A client that is never redirected away from the server of `url`, because the next one would get its key.
pub fn client_for(url: &Url) -> ClientBuilder {
    let origin = url.origin();
    let builder = client().redirect(Policy::custom(move |redirect| {
        let follow = redirect.url().origin() == origin && redirect.previous().len() <= MOST_REDIRECTS;
        if follow { redirect.follow() } else { redirect.stop() }
    }));
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    // Plain HTTP needs no certificates, which a bare machine may lack.
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let address = host.parse::<IpAddr>().map(|address| address.to_canonical());
    address.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
        || host == "localhost"
        || host.ends_with(".localhost")
}

/// The innermost cause, which is the one that says what happened: "connection refused", not "request failed".
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// An environment variable, trimmed. A blank one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
