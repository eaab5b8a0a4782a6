//! What the coder is told: its first message, and the results that would otherwise cost it a turn.

use offshoot_testkit::buggy::{self, FIX, ISSUE};
use offshoot_testkit::{Offshoot, Reply, Repo, Server};
use serde_json::json;

use crate::support::{BINARY, ONCE, offshoot, play};

const RED: &str = "import time, unittest\nclass T(unittest.TestCase):\n    def test_red(self):\n        self.fail()\n";

#[test]
fn the_first_message_has_the_layout_the_status_the_directory_and_the_failing_tests() {
    let (repo, server) = (Repo::buggy(), Server::scripted(buggy::attempt(FIX)));
    repo.write("docs/api/mean.md", "Mean.\n").write(".gitignore", "*.log\n").write("docs/noise.log", "");
    repo.write("test_red.py", RED).commit();
    let offshoot = Offshoot::new(BINARY, repo.path().join("docs/api"));
    offshoot.solve(&server, ISSUE, &[ONCE, &["--test", "python3 -m unittest"]].concat()).success();
    let first = &server.prompts()[0];
    for said in
        ["./docs: api/\n./docs/api: mean.md", "tree is clean", "user is in docs/api", "fail already", "test_red"]
    {
        assert!(first.mentions(said), "{said}: {:?}", first.messages);
    }
    assert!(!first.mentions("noise.log"));
}

#[test]
fn the_layout_of_a_large_repository_is_short() {
    let files: Vec<_> = (0..900).map(|index| (format!("part{}/file{index}.txt", index % 300), "")).collect();
    let files: Vec<_> = files.iter().map(|(path, text)| (path.as_str(), *text)).collect();
    let server = Server::scripted([]);
    offshoot(&Repo::with_files(&files)).solve(&server, ISSUE, &[ONCE, &["--no-test"]].concat());
    assert!(server.prompts()[0].mentions("and 150 more") && !server.prompts()[0].mentions("file1"));
}

#[test]
fn the_failing_tests_of_a_slow_suite_are_told_once_when_they_are_known() {
    let repo = Repo::buggy();
    repo.write("test_red.py", format!("{RED}    def test_a_slow_one(self):\n        time.sleep(3)\n")).commit();
    let server = Server::model(|prompt| match prompt.mentions("fail already") {
        false => Reply::bash(format!("sleep 0.5; echo {}", prompt.index)),
        true if prompt.mentions("Edited") => Reply::task_done(),
        true => buggy::edit(FIX),
    });
    offshoot(&repo).solve(&server, ISSUE, &[ONCE, &["--test", "python3 -m unittest"]].concat()).success();
    let prompts = server.prompts();
    assert!(!prompts[0].mentions("fail already"));
    assert_eq!(prompts.last().unwrap().body.to_string().matches("fail already").count(), 1);
}

#[test]
fn claude_md_is_read_only_where_there_is_no_agents_md() {
    let repo = Repo::buggy();
    let first_message = || {
        let server = Server::scripted([]);
        offshoot(&repo).solve(&server, ISSUE, &[ONCE, &["--no-test"]].concat());
        ["Rule for Claude", "Rule for all"].map(|rule| server.prompts()[0].mentions(rule))
    };
    repo.write("CLAUDE.md", "Rule for Claude");
    assert_eq!(first_message(), [true, false]);
    repo.write("AGENTS.md", "Rule for all");
    assert_eq!(first_message(), [false, true]);
}

#[test]
fn search_shows_its_top_hit_whole() {
    let body: String = (0..70).map(|index| format!("    step{index} = 1\n")).collect();
    let repo = Repo::with_files(&[("a.py", format!("def parse_timezone(text):\n{body}    return the_bug\n"))]);
    play(&repo, [Reply::call("code_graph", json!({"command": "search", "query": "parse timezone"}))]).saw(0, "the_bug");
}

#[test]
fn a_failed_replacement_shows_the_lines_that_differ() {
    let repo = Repo::with_files(&[("f", "zero\nfirst line\nsecond = 2\nthird line\nfourth line\n")]);
    let olds = ["first line\nsecond = 3\nthird line", "frist line\nsecond = 2\nthird line", "third  line"];
    let played = play(&repo, olds.map(|old| Reply::str_replace("f", old, "x")));
    played.saw(0, "has:\n     3\tsecond = 2").saw(1, "has:\n     2\tfirst line").saw(2, "4\tthird line");
    assert!(!played.results[0].contains("third line"));
}

#[test]
fn an_edit_that_breaks_the_syntax_says_so() {
    let repo = Repo::with_files(&[("a.py", "def f():\n    return g(1)\n")]);
    let steps = [
        Reply::str_replace("a.py", "g(1)", "g(2)"),
        Reply::str_replace("a.py", "g(2)", "g(2"),
        Reply::str_replace("a.py", "g(2", "g(3)"),
        Reply::create("b.rs", "fn main() {\n"),
    ];
    let warned: Vec<_> = play(&repo, steps).results.iter().map(|result| result.contains("syntax")).collect();
    assert_eq!(warned[..4], [false, true, false, true]);
}

#[test]
fn bash_states_its_timeout_and_caveats_reach_the_user() {
    let done = Reply::call("task_done", json!({"summary": "Fixed.", "caveats": ["Untried on Windows"]}));
    let (repo, server) = (Repo::buggy(), Server::scripted([buggy::edit(FIX), done]));
    let offshoot = offshoot(&repo);
    let arguments = [ONCE, &["--no-test", "--json", "--command-timeout", "77"]].concat();
    let result = offshoot.solve(&server, ISSUE, &arguments).success().json();
    assert_eq!(result["candidates"][0]["caveats"], json!(["Untried on Windows"]));
    assert!(server.prompts()[0].body["tools"].to_string().contains("after 77 seconds"));
    assert!(offshoot.run(&["show"]).stdout.contains("Untried on Windows"));
}

#[test]
fn a_long_edit_is_shown_by_its_ends() {
    let text: String = (0..60).map(|index| format!("line{index}.\n")).collect();
    let played = play(&Repo::with_files(&[("f", "top\nbottom\n")]), [Reply::insert("f", 1, &text)]);
    played.saw(0, "top").saw(0, "line0.").saw(0, "line59.").saw(0, "bottom");
    assert!(!played.results[0].contains("line30."));
}

#[test]
fn a_red_command_that_names_no_tests_has_its_output_shown() {
    let (repo, server) = (Repo::buggy(), Server::scripted([]));
    offshoot(&repo).solve(&server, ISSUE, &[ONCE, &["--test", "echo check $((6 * 7)) is wrong; false"]].concat());
    assert!(server.prompts()[0].mentions("check 42 is wrong"));
}
