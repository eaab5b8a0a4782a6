//! Other people's agents: a small script as the agent, and in `real` the makers' own programs.

mod branches;
mod callers;
mod crashes;
mod gateway;
mod real;
mod set_up;

use std::fs;
use std::path::Path;

use offshoot_testkit::{Offshoot, Prompt, Reply, Repo, SCRIPT_AGENT, Server, buggy};
use serde_json::Value;

use crate::support::offshoot;

const KEY: &str = "sk-made-up-0123456789abcdef";
/// One attempt, and no model call but the agent's.
const ALONE: [&str; 6] = ["-n", "1", "--selector", "evidence", "--no-test", "--json"];

/// The binary with an empty home and a made-up key, and the script agent at `repo.beside("agent.py")`.
fn isolated(repo: &Repo) -> Offshoot {
    fs::write(repo.beside("agent.py"), SCRIPT_AGENT).unwrap();
    fs::create_dir_all(repo.beside("bin")).unwrap();
    offshoot(repo).with_agents(&repo.beside("bin"), &repo.beside("home")).env("OFFSHOOT_API_KEY", KEY)
}

fn script_agent(repo: &Repo, dialect: &str) -> String {
    format!("python3 {} {dialect}", repo.beside("agent.py").display())
}

fn fix() -> String {
    format!("sed -i 's|{}|{}|' {}", buggy::BUG, buggy::FIX, buggy::FILE)
}

/// Runs the command at the prompt's depth, and past the last says that it is done.
fn play(commands: &[String], prompt: &Prompt) -> Reply {
    commands.get(prompt.depth()).map_or_else(|| Reply::text("All done."), |command| Reply::shell(prompt, command))
}

fn playing(commands: &[&str]) -> Server {
    let commands: Vec<_> = commands.iter().map(|command| (*command).to_owned()).collect();
    Server::model(move |prompt| play(&commands, prompt))
}

#[track_caller]
fn assert_fixes(candidate: &Value) {
    let patch = candidate["patch"].as_str().unwrap_or_default();
    assert!(patch.contains(buggy::FIX) && patch.matches("diff --git").count() == 1, "{candidate:#}");
    assert_eq!(candidate["ending"], "done", "{candidate:#}");
}

fn any_file_holds(directory: &Path, text: &str) -> bool {
    let found = std::process::Command::new("grep").args(["-rqsF", "-D", "skip", text]).arg(directory).status();
    found.unwrap().success()
}
