//! Takes the address of an issue's page or of a git remote, and gives the project that it is in.

use anyhow::{Context, Result};
use reqwest::Url;

use super::server::{Environment, Forge, Server, origin_of, with_scheme};

/// A repository on GitHub or GitLab.
pub struct Project {
    pub(super) server: Server,
    /// The user or the top group.
    pub(super) owner: String,
    /// Where the API has it.
    pub(super) api: String,
    page: String,
}

/// An issue, a pull request or a merge request.
pub struct Address {
    pub project: Project,
    /// Without credentials, query or fragment.
    pub page: String,
    /// What the API calls things of its kind.
    collection: &'static str,
    pub number: String,
}

impl Project {
    fn new(server: Server, path: &[&str]) -> Project {
        let owner = path.first().copied().unwrap_or_default().to_owned();
        Project { api: server.api_of(path), page: format!("{}/{}", server.origin, path.join("/")), owner, server }
    }

    /// `None` unless the remote is on a public server or on one that the user's variables name.
    pub fn of_remote(remote: &str) -> Option<Project> {
        Project::of_remote_in(remote, &offshoot_net::variable)
    }

    fn of_remote_in(remote: &str, environment: Environment) -> Option<Project> {
        // The web's rules for hosts and paths are wanted for `ssh://HOST/PATH` and `HOST:PATH` too.
        let (scheme, url): (_, Url) = match remote.split_once("://") {
            Some((scheme @ ("http" | "https"), _)) => (scheme, remote.parse().ok()?),
            Some((scheme, rest)) => (scheme, with_scheme(rest).filter(|_| scheme != "file")?),
            None => {
                let (host, path) = remote.split_once(':').filter(|(host, _)| !host.contains('/'))?;
                ("ssh", with_scheme(&format!("{host}/{path}"))?)
            }
        };
        // The port of SSH says nothing of the API's.
        let host = |origin: &str| with_scheme(origin)?.host_str().map(str::to_owned);
        let origin = origin_of(&url);
        let server = Server::known(environment).find(|it| {
            if scheme.starts_with("http") { it.origin == origin } else { host(&it.origin) == host(&origin) }
        })?;
        let path: Vec<_> = url.path().trim_matches('/').trim_end_matches(".git").split('/').collect();
        (path.len() == 2 || path.len() > 2 && server.forge == Forge::GitLab).then(|| Project::new(server, &path))
    }

    /// The page at that address, if it is an issue of this project.
    pub fn own_issue(&self, address: &str) -> Option<String> {
        let address = Address::parse(address).ok()?;
        address.project.page.eq_ignore_ascii_case(&self.page).then_some(address.page)
    }
}

impl Address {
    pub fn parse(text: &str) -> Result<Address> {
        let given = with_scheme(text).context("the issue's address is malformed. Copy it from the browser")?;
        let origin = origin_of(&given);
        let parts: Vec<_> = given.path().split('/').filter(|part| !part.is_empty()).collect();
        let is_number = |part: &str| part.parse::<u64>().is_ok();
        let (before, after) = parts.split_at(parts.iter().position(|part| *part == "-").unwrap_or(parts.len()));
        let (forge, project, collection, length) = match (before, after) {
            (project, [_, "issues" | "work_items", number]) if is_number(number) => {
                (Forge::GitLab, project, "issues", parts.len())
            }
            (project, [_, "merge_requests", number, ..]) if is_number(number) => {
                (Forge::GitLab, project, "merge_requests", project.len() + 3)
            }
            ([project @ .., "issues", number], []) if is_number(number) && origin == "https://gitlab.com" => {
                (Forge::GitLab, project, "issues", parts.len())
            }
            ([_, _, "issues" | "pull", number, ..], _) if is_number(number) => {
                (Forge::GitHub, &parts[..2], "issues", 4)
            }
            _ => anyhow::bail!(
                "{origin}{} is not the address of a GitHub or GitLab issue, such as \
                 https://github.com/OWNER/REPO/issues/1. Save the issue's text, and use -f FILE",
                given.path()
            ),
        };
        let (page, number) = (format!("{origin}/{}", parts[..length].join("/")), parts[length - 1].to_owned());
        Ok(Address { project: Project::new(Server { forge, origin }, project), page, collection, number })
    }

    /// Where the API has it.
    pub fn issue(&self) -> String {
        format!("{}/{}/{}", self.project.api, self.collection, self.number)
    }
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
            ("gitlab.com/g/p/-/merge_requests/7/diffs", "https://gitlab.com/api/v4/projects/g%2Fp/merge_requests/7"),
        ];
        for (page, api) in cases {
            let address = Address::parse(page).unwrap();
            assert_eq!(address.issue(), api);
            assert!(!address.page.contains(['@', '#', '?']), "{}", address.page);
        }
        for page in ["https://github.com/o/r", "https://github.com/o/r/issues/new", "https://"] {
            assert!(Address::parse(page).is_err(), "{page}");
        }
    }

    #[test]
    fn remotes_lead_to_their_api_if_their_server_is_known() {
        let environment = |name: &str| (name == "GITLAB_HOST").then(|| "l.example:8443".to_owned());
        let api = |remote| Project::of_remote_in(remote, &environment).map(|project| project.api);
        for remote in [
            "https://github.com/o/r.git",
            "http://me:secret@GitHub.com/o/r/",
            "git@GitHub.com:o/r.git",
            "ssh://git@ssh.github.com:443/o/r.git",
        ] {
            assert_eq!(api(remote).as_deref(), Some("https://api.github.com/repos/o/r"), "{remote}");
        }
        for remote in ["git@l.example:g/s/p.git", "ssh://git@l.example:2222/g/s/p", "https://l.example:8443/g/s/p"] {
            assert_eq!(api(remote).as_deref(), Some("https://l.example:8443/api/v4/projects/g%2Fs%2Fp"), "{remote}");
        }
        for remote in [
            "/srv/github.com/o/r.git",
            "./github.com:o/r",
            "git@github.com.c.example:o/r",
            "https://github.com@c.example/o/r",
            "https://l.example/g/p",
            "https://github.com/o/r/issues",
        ] {
            assert_eq!(api(remote), None, "{remote}");
        }
    }

    #[test]
    fn a_token_goes_only_to_its_own_server() {
        let token = |page: &str, servers: &[(&str, &str)]| {
            let server = |name: &str| servers.iter().find(|(known, _)| *known == name).map(|(_, it)| it.to_string());
            let environment = |name: &str| if name.ends_with("TOKEN") { Some("secret".into()) } else { server(name) };
            Address::parse(page).unwrap().project.server.token(&environment).map(|token| token.variable)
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
