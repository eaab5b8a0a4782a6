//! Going on from a stored step: branches, repair and `resume`.

use offshoot_testkit::{Role, Running, inline_agent, wait_until};
use serde_json::json;

use super::*;

/// The script agent as a preset that can resume, under the name `tiny`.
pub fn with_preset(repo: &Repo) -> Offshoot {
    let offshoot = isolated(repo);
    fs::write(repo.beside("tiny.toml"), format!("start = {}\nresumes = true", json!(inline_agent()))).unwrap();
    offshoot.configured(format!("agent = 'tiny'\n[agent-preset]\ntiny = '{}'", repo.beside("tiny.toml").display()))
}

#[test]
fn a_branch_has_its_prefixs_files_and_conversation() {
    let (repo, server) = (
        Repo::buggy(),
        playing(&[
            "echo one >>/tmp/trail; touch $AGENT_CACHE/a",
            "echo two >>/tmp/trail; cat /tmp/trail; ls $AGENT_CACHE",
            &fix(),
        ]),
    );
    let offshoot = with_preset(&repo);
    offshoot.solve(&server, buggy::ISSUE, &ALONE).success();
    let result =
        offshoot.run(&["retry", "--from", "1:2", "-n", "1", "--hint", "Mind the gap", "--json"]).success().json();
    assert_fixes(&result["candidates"][1]);
    let prompts = server.prompts();
    let (hint, prefix) = prompts[4].messages.split_last().unwrap();
    assert!(prefix == prompts[1].messages && hint.text.contains("Mind the gap"));
    assert_eq!([prompts[2].last_result(), prompts[5].last_result()], ["one\ntwo\na\n", "one\ntwo\n"]);
}

#[test]
fn a_branch_keeps_the_bytecode_that_its_prefix_made_just_after_an_edit() {
    let compile = "echo x = 1 >fresh.py; touch -d '1 hour' fresh.py; python3 -m py_compile fresh.py";
    let (repo, server) = (Repo::buggy(), playing(&[compile, "ls __pycache__", &fix()]));
    let offshoot = with_preset(&repo);
    offshoot.solve(&server, buggy::ISSUE, &ALONE).success();
    offshoot.run(&["retry", "--from", "1:2", "-n", "1"]).success();
    let prompts = server.prompts();
    assert!(prompts[2].last_result().starts_with("fresh.cpython"));
    assert_eq!(prompts[5].last_result(), prompts[2].last_result());
}

#[test]
fn an_agent_that_cannot_resume_starts_afresh_on_the_files_and_the_run_says_so() {
    let (repo, server) = (Repo::buggy(), playing(&["echo one >>/tmp/trail; cat /tmp/trail", &fix()]));
    let (offshoot, agent) = (isolated(&repo), script_agent(&repo, "chat"));
    offshoot.solve(&server, buggy::ISSUE, &[&ALONE[..], &["--agent-command", &agent]].concat()).success();
    let result =
        offshoot.run(&["retry", "--from", "1:2", "-n", "1", "--hint", "Mind the gap", "--json"]).success().json();
    assert!(result["notices"].to_string().contains("starts afresh"), "{result:#}");
    let prompts = server.prompts();
    assert!(prompts[3].depth() == 0 && prompts[3].mentions(buggy::ISSUE) && prompts[3].mentions("Mind the gap"));
    assert_eq!(prompts[4].last_result(), "one\none\n");
}

#[test]
fn faults_go_back_to_the_agents_own_conversation() {
    let repo = Repo::buggy();
    let server = Server::model(|prompt| {
        let edit = |from: &str, to: &str| Reply::bash(format!("sed -i 's|{from}|{to}|' {}", buggy::FILE));
        let review = json!({"explanation": "Right.", "faults": [], "waived": [], "confidence": 95});
        match prompt.depth() {
            _ if prompt.schema.is_some() => Reply::json(review),
            0 => edit(buggy::BUG, buggy::REGRESSION),
            2 => edit(buggy::REGRESSION, buggy::FIX),
            _ => Reply::text("Done."),
        }
    });
    let result =
        with_preset(&repo).solve(&server, buggy::ISSUE, &["--test", buggy::TEST_COMMAND, "--json"]).success().json();
    assert_fixes(&result["candidates"][1]);
    assert_eq!(result["candidates"][1]["branched_from"], json!({"attempt": 1, "step": 3}));
    let repair = server.prompts().into_iter().find(|prompt| prompt.depth() == 2).unwrap();
    assert!(repair.texts(Role::User).next_back().unwrap().contains("test_mean_of_three"));
}

#[test]
fn resume_finishes_a_killed_run() {
    let repo = Repo::buggy();
    assert_resumes(&with_preset(&repo), &["-m", "chat/m"]);
}

/// Kills the run while its third command runs. The first two must not be paid for or run again.
pub fn assert_resumes(offshoot: &Offshoot, arguments: &[&str]) {
    let server = Server::model(|prompt| match prompt.results().len() {
        0 | 1 => Reply::shell(prompt, "echo step >>/tmp/trail"),
        2 if prompt.index == 2 => Reply::shell(prompt, "touch /tmp/started; sleep 100"),
        2 => Reply::shell(prompt, &format!("echo steps=$(wc -l </tmp/trail); {}", fix())),
        _ => Reply::text("Done."),
    });
    let solve = ["solve", buggy::ISSUE, "--base-url", &server.url()];
    let running = Running::start(&mut offshoot.command(&[&solve[..], arguments, &ALONE].concat()));
    let has_started = || {
        let found = std::process::Command::new("find").arg(offshoot.home()).args(["-name", "started"]).output();
        !found.unwrap().stdout.is_empty()
    };
    wait_until("the third command", has_started);
    running.kill();
    assert_fixes(&offshoot.run(&["resume", "--json"]).success().json()["candidates"][0]);
    assert!(server.request_count() == 5 && server.results()[2].contains("steps=2"), "{:?}", server.results());
}

#[test]
fn a_follow_up_resumes_the_agents_conversation_with_its_patch_in_place() {
    let (repo, played) = (Repo::buggy(), playing(&[&fix(), "", "git diff; echo notes > notes.txt"]));
    let first = playing(&[&fix()]);
    let offshoot = with_preset(&repo);
    offshoot.solve(&first, buggy::ISSUE, &[&ALONE[..], &["--apply"]].concat()).success();
    offshoot.run(&["refine", "Add notes.", "--apply", "--base-url", &played.base_url()]).success();
    let prompts = played.prompts();
    assert!(prompts[0].messages.starts_with(&first.prompts()[1].messages) && prompts[0].mentions("Add notes."));
    assert!(prompts[1].last_result().contains(buggy::FIX));
    assert_eq!(repo.git(&["status", "--porcelain"]), " M stats.py\n?? notes.txt\n");
}
