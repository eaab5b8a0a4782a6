//! Claude Code, Codex, mini-swe-agent and Aider themselves, from the directory in `OFFSHOOT_TEST_AGENTS`.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use offshoot_testkit::{Dialect, Running};

use super::*;

pub(super) const CLAUDE: &str = "anthropic/claude-sonnet-5-6";
const GPT: &str = "openai/gpt-6.2-sol";
const NOBODY: u32 = 65534;

pub(super) fn programs() -> PathBuf {
    std::env::var_os("OFFSHOOT_TEST_AGENTS").expect("OFFSHOOT_TEST_AGENTS names the programs' directory").into()
}

pub(super) fn real(repo: &Repo) -> Offshoot {
    isolated(repo).with_agents(&programs(), &repo.beside("home"))
}

/// Fixes the bug in the way of whichever agent asks.
fn model() -> Server {
    Server::model(|prompt| match prompt.depth() {
        _ if prompt.tools.is_empty() && prompt.dialect == Dialect::Chat => {
            let fixed = include_str!("../../../../testkit/fixtures/buggy/stats.py").replace(buggy::BUG, buggy::FIX);
            Reply::text(format!("{}\n```\n{fixed}```\n", buggy::FILE))
        }
        2 if prompt.has_tool("bash") => Reply::bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
        _ => play(&[format!("cat {}", buggy::FILE), fix()], prompt),
    })
}

fn fixes_as(user: Option<u32>) {
    for (agent, model_name) in [("claude", CLAUDE), ("codex", GPT), ("mini", "chat/m"), ("aider", "chat/m")] {
        let (repo, server) = (Repo::buggy(), model());
        // The user may not be able to reach the build directory. A copy that we wrote ourselves could still be open in
        // another test's child, and could not then be run.
        assert!(
            Command::new("cp").arg(crate::support::BINARY).arg(repo.beside("offshoot")).status().unwrap().success()
        );
        let offshoot =
            Offshoot::new(repo.beside("offshoot"), repo.path()).with_agents(&programs(), &repo.beside("home"));
        let offshoot = offshoot.env("OFFSHOOT_API_KEY", KEY).env("OFFSHOOT_HOME", repo.beside("state"));
        let solve =
            ["solve", buggy::ISSUE, "--no-config", "--agent", agent, "-m", model_name, "--base-url", &server.url()];
        let mut command = offshoot.command(&[&solve[..], &ALONE].concat());
        if let Some(id) = user {
            assert!(
                Command::new("chown")
                    .args(["-R", &format!("{id}:{id}")])
                    .arg(repo.beside(""))
                    .status()
                    .unwrap()
                    .success()
            );
            command.uid(id).gid(id);
        }
        let outcome = Running::start(&mut command).wait();
        assert!(outcome.code == Some(0), "{agent}: {}\n{}", outcome.stdout, outcome.stderr);
        assert_fixes(&outcome.json()["candidates"][0]);
        assert_eq!(outcome.json()["candidates"][0]["steps"], server.request_count(), "{agent}");
        assert!(!outcome.stderr.contains("was refused"), "{}", outcome.stderr);
        assert!(!outcome.stderr.contains(KEY) && !any_file_holds(&repo.beside("state"), KEY));
    }
}

#[test]
#[ignore = "needs the agents"]
fn needs_agents_each_fixes_a_bug_as_root() {
    fixes_as(None);
}

#[test]
#[ignore = "needs the agents"]
fn needs_agents_each_fixes_a_bug_as_an_ordinary_user() {
    fixes_as(Some(NOBODY));
}

#[test]
#[ignore = "needs the agents"]
fn needs_agents_three_share_a_run_each_with_a_model_that_it_can_call() {
    let (repo, server) = (Repo::buggy(), model());
    let offshoot = real(&repo).env("ANTHROPIC_API_KEY", KEY).env("OPENAI_API_KEY", KEY);
    let solve = ["solve", buggy::ISSUE, "--agent", "claude,codex,mini", "--base-url", &server.url()];
    let search = ["--strategy", "sample", "-n", "3", "--selector", "evidence", "--test", buggy::TEST_COMMAND, "--json"];
    let result = offshoot.run(&[&solve[..], &search].concat()).success().json();
    for (index, (agent, provider)) in [("claude", "anthropic/"), ("codex", "openai/"), ("mini", "")].iter().enumerate()
    {
        let candidate = &result["candidates"][index];
        assert_fixes(candidate);
        assert!(candidate["agent"] == *agent && candidate["model"].as_str().unwrap().starts_with(provider));
    }
}

#[test]
#[ignore = "needs the agents"]
fn needs_agents_resume_finishes_a_killed_run() {
    for (agent, model) in [("claude", CLAUDE), ("codex", GPT)] {
        branches::assert_resumes(&real(&Repo::buggy()), &["--agent", agent, "-m", model]);
    }
}

#[test]
#[ignore = "needs the agents, and the test images"]
fn needs_agents_the_compiled_ones_work_in_a_container() {
    for (agent, model_name) in [("claude", CLAUDE), ("codex", GPT)] {
        let (repo, server) = (Repo::buggy(), model());
        let offshoot = real(&repo).env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", programs().display()));
        let solve = ["solve", buggy::ISSUE, "--agent", agent, "-m", model_name, "--base-url", &server.url()];
        let result = offshoot.run(&[&solve[..], &ALONE, &["--image", "offshoot-test/user"]].concat()).json();
        assert_fixes(&result["candidates"][0]);
    }
}
