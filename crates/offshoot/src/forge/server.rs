//! Takes a server's address, and gives its API and the token that may be sent there.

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

/// Reads a variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone)]
pub struct Server {
    pub forge: Forge,
    /// Scheme, host and port.
    pub origin: String,
}

pub struct Token {
    pub variable: &'static str,
    pub value: String,
}

impl Server {
    /// The servers that the user's variables name, and then the two public ones.
    pub fn known(environment: Environment) -> impl Iterator<Item = Server> {
        let named = TOKENS.map(|(forge, _, server, _)| (forge, environment(server)));
        let usual = TOKENS.map(|(forge, _, _, usual)| (forge, usual.map(str::to_owned)));
        let server =
            |(forge, name): (_, Option<String>)| Some(Server { forge, origin: origin_of(&with_scheme(&name?)?) });
        named.into_iter().chain(usual).filter_map(server)
    }

    /// Where the API has the project with this path.
    pub fn api_of(&self, project: &[&str]) -> String {
        let origin = &self.origin;
        match self.forge {
            Forge::GitLab => format!("{origin}/api/v4/projects/{}", project.join("%2F")),
            // GitHub's own hosts have their API on a host of its own.
            Forge::GitHub if origin == "https://github.com" || origin.ends_with(".ghe.com") => {
                format!("{}/repos/{}", origin.replace("://", "://api."), project.join("/"))
            }
            Forge::GitHub => format!("{origin}/api/v3/repos/{}", project.join("/")),
        }
    }

    /// Scheme, host and port must all be the token's own, since anyone can put any host in an address.
    pub fn token(&self, environment: Environment) -> Option<Token> {
        TOKENS.into_iter().filter(|(forge, ..)| *forge == self.forge).find_map(|(_, variable, server, usual)| {
            let server = with_scheme(environment(server).as_deref().or(usual)?)?;
            (origin_of(&server) == self.origin).then_some(Token { variable, value: environment(variable)? })
        })
    }

    /// How to give a token for this server.
    pub fn token_advice(&self) -> String {
        match (self.forge, self.origin.as_str()) {
            (Forge::GitHub, "https://github.com") => "set GITHUB_TOKEN".into(),
            (Forge::GitLab, "https://gitlab.com") => "set GITLAB_TOKEN".into(),
            (Forge::GitHub, origin) => format!("set GH_ENTERPRISE_TOKEN and GH_HOST={origin}"),
            (Forge::GitLab, origin) => format!("set GITLAB_TOKEN and GITLAB_HOST={origin}"),
        }
    }
}

pub fn with_scheme(text: &str) -> Option<Url> {
    if text.contains("://") { text.parse().ok() } else { format!("https://{text}").parse().ok() }
}

/// Every spelling of the two public servers leads to their HTTPS address.
pub fn origin_of(url: &Url) -> String {
    match url.host_str().map(|host| host.trim_start_matches("www.")) {
        Some("github.com" | "ssh.github.com") => "https://github.com".into(),
        Some("gitlab.com" | "altssh.gitlab.com") => "https://gitlab.com".into(),
        _ => url.origin().ascii_serialization(),
    }
}
