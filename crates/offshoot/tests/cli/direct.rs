use offshoot_testkit::{Reply, Repo, Server};

use crate::support::{files_under, offshoot};

const ISSUE: &str = "area(2, 3) gives 5, not 6";
const SHAPES: &str = "def area(w, h):\r\n    return w + h\r\n\r\ndef half(x):\r\n    return x / 2\r\n";
const ONCE: [&str; 5] = ["--strategy", "sample", "-n", "1", "--no-test"];

fn project() -> Repo {
    Repo::with_files(&[("my src/shapes.py", SHAPES), ("README.md", "area(2, 3) gives the area\n")])
}

fn area(expression: &str) -> Reply {
    Reply::text(format!("```python\ndef area(w, h):\n    return {expression}\n```"))
}

fn direct(more: &[&'static str]) -> Vec<&'static str> {
    [&ONCE[..], &["--coder", "direct"], more].concat()
}

#[test]
fn a_function_comes_back_as_a_patch_in_every_dialect() {
    let server = Server::model(|_| area("w * h"));
    for model in ["chat/m", "anthropic/m", "openai/m", "gemini/m"] {
        let repo = project();
        let keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"];
        let offshoot = keys.iter().fold(offshoot(&repo), |offshoot, key| offshoot.env(key, "made-up"));
        let solve = ["solve", ISSUE, "-m", model, "--base-url", &server.base_url()];
        repo.apply(offshoot.run(&[&solve[..], &direct(&[])].concat()).success().stdout);
        assert_eq!(repo.read("my src/shapes.py"), SHAPES.replace('+', "*"), "{model}");
    }
    let asked_well = |prompt: &offshoot_testkit::Prompt| {
        prompt.tools.is_empty() && prompt.mentions("w + h") && !prompt.mentions("README")
    };
    assert!(server.prompts().iter().all(asked_well));
}

#[test]
fn a_useless_reply_is_asked_for_again_with_the_reason() {
    let server = Server::model(|prompt| area(["w + h", "(w *", "w * h"][prompt.index]));
    offshoot(&project()).solve(&server, ISSUE, &direct(&[])).success();
    let prompts = server.prompts();
    assert!(prompts[1].mentions("must change") && prompts[2].mentions("syntax error"));
}

#[test]
fn a_model_that_is_always_cut_off_gives_no_patch() {
    let server = Server::model(|_| area("w").cut_off());
    offshoot(&project()).solve(&server, ISSUE, &direct(&[])).exits(1).says("no usable change");
    assert_eq!(server.request_count(), 3);
}

#[test]
fn a_server_without_tools_gets_the_direct_coder_unless_the_agent_was_asked_for() {
    let server = Server::model(|prompt| {
        if prompt.tools.is_empty() { area("w * h") } else { Reply::error(400, "m does not support tools") }
    });
    offshoot(&project()).solve(&server, ISSUE, &ONCE).success().says("rewrites code directly");
    offshoot(&project()).solve(&server, ISSUE, &[&ONCE[..], &["--coder", "agent"]].concat()).exits(2);
}

#[test]
fn auto_starts_afresh_after_rejected_replies_and_stops_when_two_agree() {
    let server = Server::model(|prompt| area(if prompt.mentions("must change") { "6" } else { "w + h" }));
    let failing = ["--coder", "direct", "-n", "3", "--no-test", "--accept", "false", "--selector", "evidence"];
    offshoot(&project()).solve(&server, ISSUE, &failing).exits(1);
    assert!(!server.prompts().iter().any(|prompt| prompt.mentions("Other attempts")));

    let server = Server::model(|_| area("w * h"));
    offshoot(&project()).solve(&server, ISSUE, &["--coder", "direct", "--test", "true"]).success();
    assert_eq!(server.request_count(), 2);
}

#[test]
fn a_retry_passes_its_hint_on() {
    let server = Server::model(|prompt| area(if prompt.mentions("multiply") { "w * h" } else { "6" }));
    let repo = project();
    let offshoot = offshoot(&repo);
    offshoot.solve(&server, ISSUE, &direct(&[])).success();
    assert!(offshoot.run(&["retry", "--hint", "multiply", "-n", "1"]).success().stdout.contains("w * h"));
}

#[test]
fn an_export_shows_what_the_direct_coder_was_really_asked() {
    let repo = project();
    let (offshoot, folder) = (offshoot(&repo), repo.beside("export"));
    offshoot.solve(&Server::model(|_| area("w * h")), ISSUE, &direct(&[])).success();
    offshoot.run(&["export", "--format", "atif", "-o", folder.to_str().unwrap()]).success();
    let exported = String::from_utf8(files_under(&folder).into_values().flatten().collect()).unwrap();
    assert!(exported.contains("Bug report") && exported.contains("w * h") && !exported.contains("task_done"));
}

#[test]
fn only_the_likely_function_of_a_large_file_is_shown_and_new_files_stay_inside() {
    let filler: String = (0..400).map(|n| format!("def filler_{n}():\n    return None\n\n")).collect();
    let repo = Repo::with_files(&[("shapes.py", format!("{filler}def area(w, h):\n    return w + h\n"))]);
    let reply = "shapes.py\n```\nfrom util import times\ndef area(w, h):\n    return times(w, h)\n```\n\
                 util.py\n```\ndef times(a, b):\n    return a * b\n```\n../out.py\n```\nx = 1\n```";
    let server = Server::model(move |_| Reply::text(reply));
    repo.apply(offshoot(&repo).solve(&server, ISSUE, &direct(&[])).success().stdout);
    assert!(!server.prompts()[0].mentions("filler_200"));
    assert_eq!(repo.git(&["status", "--short"]).trim(), "M shapes.py\n?? util.py");
    assert!(repo.read("shapes.py").starts_with("from util import times\n"));
}

#[test]
fn a_small_project_is_shown_even_if_the_issue_shares_no_word_with_it() {
    let server = Server::model(|_| area("w * h"));
    offshoot(&project()).solve(&server, "Rectangles measure incorrectly", &direct(&[])).success();
    assert!(server.prompts()[0].mentions("def area"));
}
