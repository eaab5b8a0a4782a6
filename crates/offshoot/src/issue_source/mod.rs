//! Fetches an issue and its comments from GitHub or GitLab.

mod address;

use std::io::Read;
use std::time::Duration;

use address::{Address, Forge, Token};
use anyhow::{Context, Result, anyhow, ensure};
use offshoot_history::{MAX_ISSUE_BYTES, text};
use reqwest::blocking::{Client, Response};
use reqwest::header::{ACCEPT, LINK};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

const PATIENCE: Duration = Duration::from_secs(30);
const MOST_PAGES: usize = 50;
/// A full page of the longest comments that GitHub allows is well under this.
const LARGEST_REPLY: u64 = 32 << 20;
const SOURCE: &str = "Source: ";

#[derive(Deserialize)]
struct Issue {
    title: String,
    #[serde(alias = "description")]
    body: Option<String>,
}

#[derive(Deserialize)]
struct Comment {
    body: Option<String>,
    #[serde(alias = "author")]
    user: Option<User>,
    /// GitLab's record of a change, such as a new label.
    system: Option<bool>,
    /// GitLab shows these to members alone, so they are not for a model's provider.
    internal: Option<bool>,
    confidential: Option<bool>,
}

#[derive(Deserialize)]
struct User {
    #[serde(alias = "username")]
    login: String,
}

/// Whether an argument is a web address and nothing else.
pub fn is_address(text: &str) -> bool {
    let starts = ["https://", "http://", "github.com/", "www.github.com/", "gitlab.com/"];
    !text.contains(char::is_whitespace) && starts.iter().any(|start| text.to_lowercase().starts_with(start))
}

/// The address that [`fetch`] took this issue from.
pub fn source_of(issue: &str) -> Option<&str> {
    issue.lines().nth(2)?.strip_prefix(SOURCE).filter(|address| is_address(address))
}

/// The issue as Markdown: its title, address, text and comments.
pub fn fetch(address: &str, say: fn(&str), warn: fn(&str)) -> Result<String> {
    let api = Api::new(Address::parse(address)?)?;
    let page = &api.address.page;
    let issue = api.get(&api.address.issue).and_then(|response| api.read::<Issue>(response));
    let Issue { title, body } = issue.with_context(|| format!("cannot fetch {page}"))?;
    let mut markdown =
        format!("# {}\n\n{SOURCE}{page}\n\n{}\n", text::headline(&title, 1000), body.unwrap_or_default());
    let comments =
        api.add_comments(&mut markdown, warn).with_context(|| format!("cannot fetch the comments of {page}"))?;
    say(&format!("Fetched “{}”, with {}.", text::headline(&title, 100), text::count(comments, "comment")));
    Ok(markdown)
}

struct Api {
    address: Address,
    token: Option<Token>,
    client: Client,
}

impl Api {
    fn new(address: Address) -> Result<Api> {
        let mut builder = offshoot_net::client_for(&address.issue).timeout(PATIENCE);
        if address.issue.scheme() == "http" {
            // A proxy would see the token.
            builder = builder.no_proxy();
        }
        Ok(Api { token: address.token(), address, client: builder.build()? })
    }

    /// Returns how many it added.
    fn add_comments(&self, markdown: &mut String, warn: fn(&str)) -> Result<usize> {
        let (mut next, mut added) = (self.address.comments.clone(), 0);
        'pages: for _ in 0..MOST_PAGES {
            let response = self.get(&next)?;
            // GitLab may show a public issue to anyone, and its comments only to those with a token.
            if response.status() == StatusCode::UNAUTHORIZED && self.token.is_none() && added == 0 {
                warn(&format!("the comments are left out. To include them, {}.", self.address.token_advice()));
                return Ok(0);
            }
            let following = self.next_page(&response);
            for comment in self.read::<Vec<Comment>>(response)?.iter().filter_map(Comment::markdown) {
                if markdown.len() + comment.len() > MAX_ISSUE_BYTES {
                    break 'pages;
                }
                *markdown += &comment;
                added += 1;
            }
            let Some(following) = following else { return Ok(added) };
            next = following;
        }
        warn(&format!("the discussion is too long, so only its first {added} comments are included."));
        Ok(added)
    }

    fn next_page(&self, response: &Response) -> Option<Url> {
        let links = response.headers().get_all(LINK).iter().filter_map(|header| header.to_str().ok());
        let link = links.flat_map(|header| header.split('<')).find(|link| link.contains("rel=\"next\""))?;
        let link = response.url().join(link.split_once('>')?.0).ok()?;
        if link.origin() == self.address.issue.origin() {
            return Some(link);
        }
        // A server behind a proxy may name itself wrongly. The token never follows it.
        let mut own = self.address.comments.clone();
        own.set_query(link.query());
        Some(own)
    }

    fn get(&self, url: &Url) -> Result<Response> {
        let mut request = self.client.get(url.clone());
        if self.address.forge == Forge::GitHub {
            request = request.header(ACCEPT, "application/vnd.github+json");
        }
        if let Some(token) = &self.token {
            request = request.bearer_auth(&token.value);
        }
        request.send().map_err(|error| {
            let cause = anyhow!(error).root_cause().to_string();
            anyhow!("{cause}. Check the address and the network, or save the issue's text and use -f FILE")
        })
    }

    fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let (forge, status) = (self.address.forge, response.status());
        ensure!(status.is_success(), "{forge} answered {status}. {}", self.remedy(&response));
        let mut json = Vec::new();
        response.take(LARGEST_REPLY).read_to_end(&mut json)?;
        serde_json::from_slice(&json).map_err(|error| {
            anyhow!("the reply is not what {forge}'s API sends ({error}). Save the issue's text, and use -f FILE")
        })
    }

    fn remedy(&self, response: &Response) -> String {
        let (headers, advice) = (response.headers(), self.address.token_advice());
        let is_limited =
            headers.contains_key("retry-after") || headers.get("x-ratelimit-remaining").is_some_and(|it| it == "0");
        match (response.status().as_u16(), &self.token) {
            (403 | 429, None) if is_limited => format!("Its rate limit is reached: wait, or {advice}"),
            (code @ (403 | 429), _) if is_limited || code == 429 => "Its rate limit is reached: try again later".into(),
            (401, Some(token)) => format!("It refuses the token in {}: renew or unset that", token.variable),
            (403 | 404, Some(token)) => format!("Check the address, and that {} may read the issue", token.variable),
            (401 | 403 | 404, None) => format!("Check the address; if the issue is private, {advice}"),
            (410, _) => "The issue was deleted".into(),
            (300..=399, _) => {
                "It leads to another server. Open it in a browser, and give the address that it ends at".into()
            }
            _ => "Try again, or save the issue's text and use -f FILE".into(),
        }
    }
}

impl Comment {
    fn markdown(&self) -> Option<String> {
        let is_withheld = [self.system, self.internal, self.confidential].contains(&Some(true));
        let body = self.body.as_deref().map(str::trim).filter(|body| !body.is_empty() && !is_withheld)?;
        let author = self.user.as_ref().map_or("a deleted user", |user| &user.login);
        Some(format!("\n## Comment by {author}\n\n{body}\n"))
    }
}
