//! Where an issue comes from: files as people save them, and stand-ins for the REST APIs of GitHub and GitLab.

use offshoot_testkit::buggy::{self, FIX};
use offshoot_testkit::{HttpReply, HttpRequest, Offshoot, Outcome, Repo, Server};
use serde_json::{Value, json};

use crate::support::{ONCE, offshoot};

const TOKEN: &str = "a-token-for-one-server";
const GITHUB_ISSUE: &str = "/api/v3/repos/o/r/issues/7";
const GITLAB_ISSUE: &str = "/api/v4/projects/g%2Fsub%2Fp/issues/7";

/// The outcome, and the first message that the model got.
fn solve(offshoot: &Offshoot, issue: &[&str]) -> (Outcome, String) {
    let model = Server::scripted([buggy::edit(FIX)]);
    let flags = ["solve", "--no-test", "-m", "chat/m", "--base-url", &model.base_url()];
    let outcome = offshoot.run(&[&flags, ONCE, issue].concat());
    let told =
        model.prompts().first().and_then(|prompt| prompt.texts(offshoot_testkit::Role::User).next().map(str::to_owned));
    (outcome, told.unwrap_or_default())
}

/// Both APIs page by `page` and `per_page`, and name the next page in a `Link` header.
fn page_of(items: &[Value], request: &HttpRequest, next_at: &str) -> HttpReply {
    let parameter = |name: &str| request.path.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.parse().ok());
    let (page, size): (usize, usize) = (parameter("page=").unwrap_or(1), parameter("per_page=").unwrap_or(20).min(100));
    let reply = HttpReply::json(200, &json!(items.chunks(size).nth(page - 1).unwrap_or_default()));
    let link = |page, relation| format!("<{next_at}?per_page={size}&page={page}>; rel=\"{relation}\"");
    let next = (page * size < items.len()).then(|| link(page + 1, "next"));
    reply.header("Link", &[link(1, "first")].into_iter().chain(next).collect::<Vec<_>>().join(", "))
}

fn github(comments: usize) -> Server {
    let comment = |number| json!({"id": number, "body": format!("remark {number}."), "user": {"login": "reader"}});
    let mut comments: Vec<_> = (1..=comments).map(comment).collect();
    comments.push(json!({"id": 0, "body": "from nobody", "user": null}));
    Server::start(move |request| {
        let by_id = format!("http://{}/api/v3/repositories/1/issues/7/comments", request.header("host").unwrap());
        match request.path.split('?').next().unwrap() {
            _ if request.header("user-agent").is_none() => HttpReply::new(403),
            GITHUB_ISSUE => HttpReply::json(200, &json!({"title": "Mean is wrong", "body": "It floors.\r\nAlways."})),
            "/api/v3/repos/o/old-name/issues/7" => HttpReply::new(301).header("Location", GITHUB_ISSUE),
            path if path.ends_with("/issues/7/comments") => page_of(&comments, request, &by_id),
            _ => HttpReply::json(404, &json!({"message": "Not Found"})),
        }
    })
}

/// Its links name `calls_itself`, as a server behind a proxy may.
fn gitlab(calls_itself: String) -> Server {
    let note = |body: &str, system, internal| json!({"body": body, "author": {"username": "reader"}, "system": system, "internal": internal});
    let mut notes = vec![note("changed the label", true, false), note("for members only", false, true)];
    notes.extend((1..=120).map(|number| note(&format!("remark {number}."), false, false)));
    Server::start(move |request| match request.path.strip_prefix(GITLAB_ISSUE) {
        Some("") => HttpReply::json(200, &json!({"iid": 7, "title": "Mean is wrong", "description": null})),
        Some(_) if request.header("authorization").is_none() => HttpReply::json(401, &json!({"message": "401"})),
        Some(_) => page_of(&notes, request, &format!("{calls_itself}{GITLAB_ISSUE}/notes")),
        None => HttpReply::new(404),
    })
}

fn tokens_seen(server: &Server) -> Vec<Option<String>> {
    server.requests().iter().map(|request| request.header("authorization").map(str::to_owned)).collect()
}

#[test]
fn a_github_issue_comes_with_every_page_of_comments() {
    let (repo, github) = (Repo::buggy(), github(230));
    let offshoot = offshoot(&repo).env("GH_HOST", github.url()).env("GH_ENTERPRISE_TOKEN", TOKEN);
    let page = format!("{}/o/r/issues/7", github.url());
    let (outcome, told) = solve(&offshoot, &[&format!("{page}#issuecomment-1")]);
    outcome.success().says("231 comments");
    let places = ["# Mean is wrong", "It floors.\nAlways.", "remark 1.", "remark 101.", "remark 230.", "from nobody"];
    let places = places.map(|text| told.find(text).expect(text));
    assert!(places.is_sorted() && !told.contains(TOKEN), "{told}");
    assert_eq!(tokens_seen(&github), vec![Some(format!("Bearer {TOKEN}")); 4]);

    offshoot.run(&["apply", "--branch", "fix"]).success();
    let message = repo.git(&["log", "-1", "--format=%s%n%(trailers:key=Issue)", "fix"]);
    assert_eq!(message.trim_end(), format!("Fix: Mean is wrong\nIssue: {page}"));
}

#[test]
fn tokens_for_other_servers_are_not_sent_and_a_renamed_repository_is_followed() {
    let (repo, github) = (Repo::buggy(), github(1));
    let variables = ["GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"];
    let offshoot = variables.iter().fold(offshoot(&repo), |offshoot, name| offshoot.env(name, TOKEN));
    let (outcome, told) = solve(&offshoot, &["-f", &format!("{}/o/old-name/issues/7", github.url())]);
    outcome.success();
    assert!(told.contains("It floors."));
    assert_eq!(tokens_seen(&github), [None, None, None]);
}

#[test]
fn a_gitlab_issue_comes_with_its_public_notes_from_its_own_server_alone() {
    let (repo, elsewhere) = (Repo::buggy(), Server::start(|_| HttpReply::new(404)));
    let gitlab = gitlab(elsewhere.url());
    let page = format!("{}/g/sub/p/-/issues/7", gitlab.url());
    let (outcome, told) = solve(&offshoot(&repo).env("GITLAB_HOST", gitlab.url()).env("GITLAB_TOKEN", TOKEN), &[&page]);
    outcome.success().says("120 comments");
    assert!(told.contains("remark 120.") && !told.contains("label") && !told.contains("members only"), "{told}");
    assert_eq!(elsewhere.request_count(), 0);

    let (outcome, told) = solve(&offshoot(&repo), &[&page]);
    outcome.success().says("the comments are left out").says("GITLAB_TOKEN");
    assert!(told.contains("Mean is wrong"));
}

#[test]
fn a_pull_request_or_merge_request_comes_with_its_reviews() {
    let server = Server::start(|request| {
        let user = json!({"login": "reader"});
        let reply = match request.path.split('?').next().unwrap().splitn(4, '/').last().unwrap() {
            "repos/o/r/issues/7" => json!({"title": "Mean", "body": null, "pull_request": {"url": "..."}}),
            "repos/o/r/issues/7/comments" => json!([]),
            "repos/o/r/pulls/7/reviews" => json!([
                {"user": user, "state": "CHANGES_REQUESTED", "body": "Not yet."},
                {"user": user, "state": "PENDING", "body": "Unsent."},
            ]),
            "repos/o/r/pulls/7/comments" => json!([
                {"user": user, "body": "It floors.", "path": "stats.py", "line": 2, "position": 3, "diff_hunk": "@@ -1 +1 @@\n+a // b"},
                {"user": user, "body": "Outdated.", "path": "old.py", "line": null, "position": null},
            ]),
            "projects/g%2Fp/merge_requests/7" => json!({"title": "Mean", "description": "", "state": "opened"}),
            "projects/g%2Fp/merge_requests/7/notes" => json!([{
                "author": {"username": "reader"}, "body": "It floors.", "system": false, "resolved": true,
                "position": {"old_path": "stats.py", "new_path": "stats.py", "old_line": null, "new_line": 2},
            }]),
            _ => return HttpReply::new(404),
        };
        HttpReply::json(200, &reply)
    });
    let repo = Repo::buggy();
    let told = |page: &str| solve(&offshoot(&repo), &[&format!("{}/{page}", server.url())]).1;
    let (github, gitlab) = (told("o/r/pull/7/files"), told("g/p/-/merge_requests/7/diffs"));
    for text in ["reader (changes requested)\n\nNot yet.", "on stats.py:2", "    +a // b\n\nIt floors.", "on old.py\n"]
    {
        assert!(github.contains(text) && !github.contains("Unsent."), "{text}: {github}");
    }
    assert!(gitlab.contains("Review comment by reader on stats.py:2 (resolved)\n\nIt floors."), "{gitlab}");
}

#[test]
fn an_issue_that_cannot_be_fetched_is_refused_with_the_remedy() {
    let (repo, elsewhere) = (Repo::buggy(), github(0));
    let cases = [
        (HttpReply::new(404), "GH_ENTERPRISE_TOKEN"),
        (HttpReply::new(410), "deleted"),
        (HttpReply::new(403).header("x-ratelimit-remaining", "0"), "rate limit"),
        (HttpReply::new(502), "Try again"),
        (HttpReply::new(200).body("<html>Sign in</html>"), "not what GitHub's API sends"),
        (HttpReply::new(301).header("Location", &(elsewhere.url() + GITHUB_ISSUE)), "another server"),
    ];
    for (reply, remedy) in cases {
        let server = Server::start(move |_| reply.clone());
        let (outcome, told) = solve(&offshoot(&repo), &[&format!("{}/o/r/issues/7", server.url())]);
        assert_eq!((outcome.exits(2).says(remedy).stdout, told), Default::default());
    }
    solve(&offshoot(&repo), &[&format!("{}/o/r", elsewhere.url())]).0.exits(2).says("not the address of");
    assert_eq!(elsewhere.request_count(), 0);
}

#[test]
fn a_file_in_any_common_encoding_gives_the_same_issue() {
    let repo = Repo::buggy();
    let text = "Café “mean” floors\r\n\r\nat 1½";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let marked = format!("\u{feff}{text}");
    let files = [
        text.replace("\r\n", "\r").into_bytes(),
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        b"Caf\xe9 \x93mean\x94 floors\r\n\r\nat 1\xbd".to_vec(),
    ];
    for bytes in files {
        std::fs::write(repo.beside("the issue.TXT"), &bytes).unwrap();
        let (outcome, told) = solve(&offshoot(&repo), &["-f", "../the issue.TXT"]);
        outcome.success();
        assert!(told.contains("Café “mean” floors\n\nat 1½") && !told.contains('\u{feff}'), "{bytes:?}: {told}");
    }
}

#[test]
fn western_text_is_read_as_windows_1252_wherever_its_accents_stand() {
    let repo = Repo::buggy();
    for text in ["the mean of the list is “voilà…”", "mean costs £5 and is naïve", "mean took 5 µs"] {
        std::fs::write(repo.beside("issue"), encoding_rs::WINDOWS_1252.encode(text).0).unwrap();
        let (outcome, told) = solve(&offshoot(&repo), &["-f", "../issue"]);
        outcome.success().says("read as Windows-1252");
        assert!(told.contains(text), "{told}");
    }
}

#[test]
fn what_is_no_description_is_refused_with_its_cause() {
    let repo = Repo::buggy();
    let files: [(&[u8], _); 5] = [
        (b"caf\xc3\xa9\nna\xefve", "line 2 is not UTF-8"),
        (b"ok\n\xd1\xf0\xe5\xe4\xed\xe5\xe5", "line 2 is not UTF-8"),
        (b"{\\rtf1\\ansi mean}", "rich text"),
        (b"\xff\xfe\0\0m\0\0\0", "UTF-32"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "not text"),
    ];
    for (bytes, cause) in files {
        std::fs::write(repo.beside("issue"), bytes).unwrap();
        solve(&offshoot(&repo), &["-f", "../issue"]).0.exits(2).says(cause);
    }
    for (argument, remedy) in [("stats.py", "-f stats.py"), ("isue.md", "-f isue.md"), ("#12", "whole address")] {
        solve(&offshoot(&repo), &[argument]).0.exits(2).says(remedy);
    }
}
