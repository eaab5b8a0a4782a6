//! `apply --push` and the GitHub Action, against a bare repository and stand-ins for the two REST APIs.

mod action;
mod push;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offshoot_testkit::buggy::{self, FIX};
use offshoot_testkit::{HttpReply, HttpRequest, Offshoot, Reply, Repo, Server, git};
use parking_lot::Mutex;
use serde_json::{Value, json};

const TOKEN: &str = "a-token-for-1-server";
const GITHUB: &str = "/api/v3/repos/o/r/";
const GITLAB: &str = "/api/v4/projects/o%2Fr/";

/// A project `o/r` on a server that speaks both APIs. Git reaches it as a bare repository.
struct Hosted {
    repo: Repo,
    bare: PathBuf,
    server: Server,
    /// The requests that made a pull request.
    opened: Arc<Mutex<Vec<Value>>>,
    is_down: Arc<AtomicBool>,
}

impl Hosted {
    fn new() -> Hosted {
        let repo = Repo::buggy();
        let bare = repo.beside("remote.git");
        let (opened, is_down) = (Arc::<Mutex<Vec<Value>>>::default(), Arc::<AtomicBool>::default());
        let state = (bare.clone(), Arc::clone(&opened), Arc::clone(&is_down));
        let server = Server::start(move |request| match &state {
            (_, _, is_down) if is_down.load(Ordering::SeqCst) => HttpReply::new(502),
            (bare, opened, _) => {
                answer(request, &git(bare, &["branch", "--format=%(refname:short)"]), &mut opened.lock())
            }
        });
        let address = format!("{}/o/r.git", server.url());
        repo.git(&["init", "-q", "--bare", "-b", "main", bare.to_str().unwrap()]);
        repo.git(&["remote", "add", "origin", &address]);
        repo.git(&["config", &format!("url.{}.insteadOf", bare.display()), &address]);
        repo.git(&["push", "-q", "-u", "origin", "main"]);
        Hosted { repo, bare, server, opened, is_down }
    }

    /// Every ref of the remote.
    fn refs(&self) -> Vec<String> {
        git(&self.bare, &["for-each-ref", "--format=%(refname:short)"]).lines().map(str::to_owned).collect()
    }

    fn last_opened(&self) -> Value {
        self.opened.lock().last().unwrap().clone()
    }
}

fn answer(request: &HttpRequest, branches: &str, opened: &mut Vec<Value>) -> HttpReply {
    let url: reqwest::Url = format!("http://host{}", request.path).parse().unwrap();
    let query = |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
    let refuse = |status, message: &str| HttpReply::json(status, &json!({"message": message}));
    let is_github = url.path().starts_with(GITHUB);
    let (route, [head, base, page]) = match url.path().strip_prefix(GITHUB) {
        Some(route) => (route, ["head", "base", "html_url"]),
        None => (url.path().strip_prefix(GITLAB).unwrap_or_default(), ["source_branch", "target_branch", "web_url"]),
    };
    let collection = if is_github { "pulls" } else { "merge_requests" };
    let described = |number: usize| json!({page: format!("https://forge.example/{}", number + 1)});
    let is_branch = |name: &Value| branches.lines().any(|branch| name == branch);
    match (request.method.as_str(), route) {
        _ if url.path().starts_with("/o/r.git") => refuse(403, "Git is not served here"),
        _ if request.header("authorization") != Some(&format!("Bearer {TOKEN}")) => refuse(401, "Bad credentials"),
        ("POST", _) if route == collection => match request.json() {
            new if !is_branch(&new[head]) || !is_branch(&new[base]) || !new["title"].is_string() => {
                refuse(422, "Validation Failed")
            }
            new if opened.iter().any(|old| old[head] == new[head]) => {
                refuse(if is_github { 422 } else { 409 }, "It exists")
            }
            new => {
                opened.push(new);
                HttpReply::json(201, &described(opened.len() - 1))
            }
        },
        ("GET", _) if route == collection => {
            let owner = if is_github { "o:" } else { "" };
            let is_wanted = |old: &Value| query(head) == Some(format!("{owner}{}", old[head].as_str().unwrap()));
            HttpReply::json(200, &opened.iter().position(is_wanted).map(described).into_iter().collect())
        }
        ("GET", "collaborators/writer/permission") => {
            HttpReply::json(200, &json!({"permission": "write", "role_name": "maintain"}))
        }
        ("GET", "collaborators/triager/permission") => {
            HttpReply::json(200, &json!({"permission": "read", "role_name": "triage"}))
        }
        ("GET", "issues/7/comments") => {
            let comment = |body: &str, day: &str| json!({"body": body, "user": null, "updated_at": format!("2027-01-{day}T00:00:00Z")});
            let first_page = vec![comment("Me too.", "01"); 100];
            let second_page = vec![comment("It floors.", "01"), comment("Added later.", "03")];
            HttpReply::json(200, &json!(if query("page").as_deref() == Some("2") { second_page } else { first_page }))
        }
        _ => refuse(404, "Not Found"),
    }
}
