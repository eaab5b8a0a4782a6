//! Takes a branch that was pushed, and gives its draft pull request or merge request.

use anyhow::{Result, ensure};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::json;

use super::address::Project;
use super::api::{Api, Purpose};
use super::server::Forge;

const OPENING: Purpose = Purpose { action: "open pull requests there", by_hand: "open it in a browser" };

pub struct PullRequest<'a> {
    pub branch: &'a str,
    /// The branch that it is to be merged into.
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
}

/// The address of its page.
pub enum Opened {
    Now(String),
    Earlier(String),
}

#[derive(Deserialize)]
struct Reply {
    #[serde(alias = "web_url")]
    html_url: String,
}

impl PullRequest<'_> {
    /// Opens it, unless the branch has an open one already.
    pub fn open(&self, project: &Project) -> Result<Opened> {
        let PullRequest { branch, base, title, body } = *self;
        let api = Api::new(project, OPENING)?;
        ensure!(api.token.is_some(), "there is no token for {}: {}", api.server.origin, api.server.token_advice());
        let (collection, fields, search) = match api.server.forge {
            Forge::GitHub => (
                "pulls",
                json!({"head": branch, "base": base, "title": title, "body": body, "draft": true}),
                [("head", format!("{}:{branch}", project.owner)), ("state", "open".into())],
            ),
            Forge::GitLab => (
                "merge_requests",
                json!({
                    "source_branch": branch, "target_branch": base,
                    "title": format!("Draft: {title}"), "description": body,
                }),
                [("source_branch", branch.into()), ("state", "opened".into())],
            ),
        };
        let url = format!("{}/{collection}", project.api);
        let response = api.post(&url.parse()?, &fields)?;
        // These are the two servers' answers to a second request for one branch, among other faults.
        if [StatusCode::UNPROCESSABLE_ENTITY, StatusCode::CONFLICT].contains(&response.status()) {
            let open = api.get(&Url::parse_with_params(&url, search)?).and_then(|found| api.read::<Vec<Reply>>(found));
            if let Some(earlier) = open.into_iter().flatten().next() {
                return Ok(Opened::Earlier(earlier.html_url));
            }
        }
        Ok(Opened::Now(api.read::<Reply>(response)?.html_url))
    }
}
