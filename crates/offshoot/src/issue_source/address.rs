//! From the address of an issue's page to its API, and the token that may be sent there.

use anyhow::{Context, Result};
use reqwest::Url;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Forge {
    GitHub,
    GitLab,
}

/// A token's variable, the variable that names its one server, and that server by default.
const TOKENS: [(Forge, &str, &str, Option<&str>); 4] = [
    (Forge::GitHub, "GH_TOKEN", "GITHUB_SERVER_URL", Some("github.com")),
    (Forge::GitHub, "GITHUB_TOKEN", "GITHUB_SERVER_URL", Some("github.com")),
    (Forge::GitHub, "GH_ENTERPRISE_TOKEN", "GH_HOST", None),
    (Forge::GitLab, "GITLAB_TOKEN", "GITLAB_HOST", Some("gitlab.com")),
];

pub struct Address {
    pub forge: Forge,
    /// Without credentials, query or fragment.
    pub page: Url,
    pub issue: Url,
    pub comments: Url,
}

pub struct Token {
    pub variable: &'static str,
    pub value: String,
}

impl Address {
    pub fn parse(text: &str) -> Result<Address> {
        let given = with_scheme(text).context("the issue's address is malformed. Copy it from the browser")?;
        let origin = match given.host_str().map(|host| host.trim_start_matches("www.")) {
            Some(host @ ("github.com" | "gitlab.com")) => format!("https://{host}"),
            _ => given.origin().ascii_serialization(),
        };
        let parts: Vec<_> = given.path().split('/').filter(|part| !part.is_empty()).collect();
        let is_number = |part: &str| part.parse::<u64>().is_ok();
        let gitlab = |project: &[&str], number| {
            (Forge::GitLab, format!("{origin}/api/v4/projects/{}/issues/{number}", project.join("%2F")), parts.len())
        };
        let (forge, issue, length) = match parts[..] {
            [ref project @ .., "-", "issues" | "work_items", number] if is_number(number) => gitlab(project, number),
            [ref project @ .., "issues", number] if is_number(number) && origin == "https://gitlab.com" => {
                gitlab(project, number)
            }
            [owner, name, "issues" | "pull", number, ..] if is_number(number) => {
                // GitHub's own hosts have their API on a host of its own.
                let is_hosted = origin == "https://github.com" || origin.ends_with(".ghe.com");
                let api = if is_hosted { origin.replace("://", "://api.") } else { format!("{origin}/api/v3") };
                (Forge::GitHub, format!("{api}/repos/{owner}/{name}/issues/{number}"), 4)
            }
            _ => anyhow::bail!(
                "{origin}{} is not the address of a GitHub or GitLab issue, such as \
                 https://github.com/OWNER/REPO/issues/1. Save the issue's text, and use -f FILE",
                given.path()
            ),
        };
        let comments = match forge {
            Forge::GitHub => format!("{issue}/comments?per_page=100"),
            Forge::GitLab => format!("{issue}/notes?per_page=100&order_by=created_at&sort=asc"),
        };
        let page = format!("{origin}/{}", parts[..length].join("/"));
        Ok(Address { forge, page: page.parse()?, issue: issue.parse()?, comments: comments.parse()? })
    }

    pub fn token(&self) -> Option<Token> {
        self.token_in(offshoot_net::variable)
    }

    /// Scheme, host and port must all be the token's own, since anyone can put any host in an address.
    fn token_in(&self, read: impl Fn(&str) -> Option<String>) -> Option<Token> {
        TOKENS.into_iter().filter(|(forge, ..)| *forge == self.forge).find_map(|(_, variable, server, usual)| {
            let server = with_scheme(read(server).as_deref().or(usual)?)?;
            (server.origin() == self.page.origin()).then_some(Token { variable, value: read(variable)? })
        })
    }

    /// How to give a token for this server.
    pub fn token_advice(&self) -> String {
        let origin = self.page.origin().ascii_serialization();
        match (self.forge, origin.as_str()) {
            (Forge::GitHub, "https://github.com") => "set GITHUB_TOKEN".into(),
            (Forge::GitLab, "https://gitlab.com") => "set GITLAB_TOKEN".into(),
            (Forge::GitHub, _) => format!("set GH_ENTERPRISE_TOKEN and GH_HOST={origin}"),
            (Forge::GitLab, _) => format!("set GITLAB_TOKEN and GITLAB_HOST={origin}"),
        }
    }
}

fn with_scheme(text: &str) -> Option<Url> {
    if text.contains("://") { text.parse().ok() } else { format!("https://{text}").parse().ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_lead_to_their_api() {
        let cases = [
            ("https://github.com/o/r/issues/7#issuecomment-1", "https://api.github.com/repos/o/r/issues/7"),
            ("http://me:secret@WWW.GitHub.com/o/r/pull/7/files?w=1", "https://api.github.com/repos/o/r/issues/7"),
            ("github.com/o/r/issues/7/", "https://api.github.com/repos/o/r/issues/7"),
            ("https://acme.ghe.com/o/r/issues/7", "https://api.acme.ghe.com/repos/o/r/issues/7"),
            ("https://code.example/o/r/issues/7", "https://code.example/api/v3/repos/o/r/issues/7"),
            ("https://gitlab.com/g/sub/p/-/issues/7", "https://gitlab.com/api/v4/projects/g%2Fsub%2Fp/issues/7"),
            ("https://gitlab.com/g/p/issues/7", "https://gitlab.com/api/v4/projects/g%2Fp/issues/7"),
            ("https://l.example:8443/g/p/-/work_items/7", "https://l.example:8443/api/v4/projects/g%2Fp/issues/7"),
        ];
        for (page, api) in cases {
            let address = Address::parse(page).unwrap();
            assert_eq!(address.issue.as_str(), api);
            assert!(!address.page.as_str().contains(['@', '#', '?']), "{}", address.page);
        }
        for page in ["https://github.com/o/r", "https://github.com/o/r/issues/new", "https://"] {
            assert!(Address::parse(page).is_err(), "{page}");
        }
    }

    #[test]
    fn a_token_goes_only_to_its_own_server() {
        let token = |page: &str, servers: &[(&str, &str)]| {
            let server = |name: &str| servers.iter().find(|(known, _)| *known == name).map(|(_, it)| it.to_string());
            let environment = |name: &str| if name.ends_with("TOKEN") { Some("secret".into()) } else { server(name) };
            Address::parse(page).unwrap().token_in(environment).map(|token| token.variable)
        };
        assert_eq!(token("github.com/o/r/issues/1", &[]), Some("GH_TOKEN"));
        assert_eq!(token("gitlab.com/o/r/-/issues/1", &[]), Some("GITLAB_TOKEN"));
        assert_eq!(token("c.example/o/r/issues/1", &[("GH_HOST", "c.example")]), Some("GH_ENTERPRISE_TOKEN"));
        for page in
            ["github.com.c.example/o/r/issues/1", "github.com@c.example/o/r/issues/1", "github.com/o/-/issues/1"]
        {
            assert_eq!(token(page, &[]), None, "{page}");
        }
        assert_eq!(token("http://c.example/o/r/issues/1", &[("GH_HOST", "c.example")]), None);
        assert_eq!(token("gitlab.com/o/r/-/issues/1", &[("GITLAB_HOST", "c.example")]), None);
        assert_eq!(token("github.com/o/r/issues/1", &[("GITHUB_SERVER_URL", "https://c.example")]), None);
    }
}
