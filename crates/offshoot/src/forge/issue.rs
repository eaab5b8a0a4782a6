//! Takes the address of an issue or a pull request, and gives its text, comments and reviews as Markdown.

use anyhow::{Context, Result};
use offshoot_history::{MAX_ISSUE_BYTES, text};
use reqwest::blocking::Response;
use reqwest::header::LINK;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::address::Address;
use super::api::{Api, Purpose};
use super::server::Forge;

const MOST_PAGES: usize = 50;
/// A review comment's excerpt ends at the line that it is about, and may begin far above.
const QUOTED_LINES: usize = 8;
const SOURCE: &str = "Source: ";
const READING: Purpose = Purpose { action: "read the issue", by_hand: "save the issue's text and use -f FILE" };

#[derive(Deserialize)]
struct Issue {
    title: String,
    #[serde(alias = "description")]
    body: Option<String>,
    /// GitHub has it for an issue that is a pull request.
    pull_request: Option<IgnoredAny>,
}

/// A comment, a review, or a review's comment on a line.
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
    resolved: Option<bool>,
    /// Of a GitHub review. Only its author sees one that is pending.
    state: Option<String>,
    path: Option<String>,
    line: Option<u64>,
    diff_hunk: Option<String>,
    position: Option<Position>,
}

/// GitHub has a number under the same name.
#[derive(Deserialize)]
#[serde(untagged)]
enum Position {
    GitLab { new_path: String, new_line: Option<u64> },
    Other(IgnoredAny),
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

/// The address that [`fetch_issue`] took this issue from.
pub fn source_of(issue: &str) -> Option<&str> {
    issue.lines().nth(2)?.strip_prefix(SOURCE).filter(|address| is_address(address))
}

/// The issue as Markdown: its title, address, text and comments.
pub fn fetch_issue(address: &str, say: fn(&str), warn: fn(&str)) -> Result<String> {
    let address = Address::parse(address)?;
    let (api, page, url) = (Api::new(&address.project, READING)?, &address.page, address.issue());
    let issue = api.get(&url.parse()?).and_then(|response| api.read::<Issue>(response));
    let Issue { title, body, pull_request } = issue.with_context(|| format!("cannot fetch {page}"))?;
    let markdown = format!("# {}\n\n{SOURCE}{page}\n\n{}\n", text::headline(&title, 1000), body.unwrap_or_default());
    let pull = format!("{}/pulls/{}", address.project.api, address.number);
    let lists = match api.server.forge {
        Forge::GitLab => vec![format!("{url}/notes?order_by=created_at&sort=asc&")],
        Forge::GitHub if pull_request.is_none() => vec![format!("{url}/comments?")],
        Forge::GitHub => vec![format!("{url}/comments?"), format!("{pull}/reviews?"), format!("{pull}/comments?")],
    };
    let mut discussion = Discussion { api, markdown, comments: 0, warn };
    for list in lists {
        let added = discussion.add(&format!("{list}per_page=100").parse()?);
        if !added.with_context(|| format!("cannot fetch the comments of {page}"))? {
            break;
        }
    }
    let comments = text::count(discussion.comments, "comment");
    say(&format!("Fetched “{}”, with {comments}.", text::headline(&title, 100)));
    Ok(discussion.markdown)
}

struct Discussion {
    api: Api,
    markdown: String,
    comments: usize,
    warn: fn(&str),
}

impl Discussion {
    /// Adds a list of comments, and says whether that was all of it.
    fn add(&mut self, list: &Url) -> Result<bool> {
        let mut next = list.clone();
        'pages: for _ in 0..MOST_PAGES {
            let response = self.api.get(&next)?;
            // GitLab may show a public issue to anyone, and its comments only to those with a token.
            if response.status() == StatusCode::UNAUTHORIZED && self.api.token.is_none() && self.comments == 0 {
                let advice = self.api.server.token_advice();
                (self.warn)(&format!("the comments are left out. To include them, {advice}."));
                return Ok(false);
            }
            let following = next_page(list, &response);
            for comment in self.api.read::<Vec<Comment>>(response)?.iter().filter_map(Comment::markdown) {
                if self.markdown.len() + comment.len() > MAX_ISSUE_BYTES {
                    break 'pages;
                }
                self.markdown += &comment;
                self.comments += 1;
            }
            let Some(following) = following else { return Ok(true) };
            next = following;
        }
        (self.warn)(&format!("the discussion is too long, so only its first {} comments are included.", self.comments));
        Ok(false)
    }
}

fn next_page(list: &Url, response: &Response) -> Option<Url> {
    let links = response.headers().get_all(LINK).iter().filter_map(|header| header.to_str().ok());
    let link = links.flat_map(|header| header.split('<')).find(|link| link.contains("rel=\"next\""))?;
    let link = response.url().join(link.split_once('>')?.0).ok()?;
    if link.origin() == list.origin() {
        return Some(link);
    }
    // A server behind a proxy may name itself wrongly. The token never follows it.
    let mut own = list.clone();
    own.set_query(link.query());
    Some(own)
}

impl Comment {
    fn markdown(&self) -> Option<String> {
        let is_withheld = [self.system, self.internal, self.confidential].contains(&Some(true))
            || self.state.as_deref() == Some("PENDING");
        let body = self.body.as_deref().map(str::trim).filter(|body| !body.is_empty() && !is_withheld)?;
        let author = self.user.as_ref().map_or("a deleted user", |user| &user.login);
        let mut heading = match (&self.state, self.place()) {
            (_, Some((path, Some(line)))) => format!("Review comment by {author} on {path}:{line}"),
            (_, Some((path, None))) => format!("Review comment by {author} on {path}"),
            (Some(state), None) => format!("Review by {author} ({})", state.to_lowercase().replace('_', " ")),
            (None, None) => format!("Comment by {author}"),
        };
        heading.extend((self.resolved == Some(true)).then_some(" (resolved)"));
        let hunk: Vec<_> = self.diff_hunk.iter().flat_map(|hunk| hunk.lines()).collect();
        let code: String =
            hunk[hunk.len().saturating_sub(QUOTED_LINES)..].iter().map(|it| format!("\n    {it}")).collect();
        Some(format!("\n## {heading}\n{code}{}\n{body}\n", if code.is_empty() { "" } else { "\n" }))
    }

    fn place(&self) -> Option<(&str, Option<u64>)> {
        match &self.position {
            Some(Position::GitLab { new_path, new_line }) => Some((new_path, *new_line)),
            _ => Some((self.path.as_deref()?, self.line)),
        }
    }
}
