//! Claude Code and Codex themselves call `offshoot mcp`, set up as the manual says, with a scripted model behind each.

use std::process::Command;

use offshoot_testkit::{Dialect, Running};
use regex::Regex;
use serde_json::json;

use super::*;
use crate::support::BINARY;

const SKILL: &str = include_str!("../../../../../integrations/skill/offshoot/SKILL.md");

/// From here on, this thread and all that it starts can reach only a loopback of their own.
#[expect(unsafe_code, reason = "the standard library has no call for namespaces")]
fn leave_the_network() {
    // SAFETY: the call takes no pointer, and changes only the calling thread.
    assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0, "this test needs root");
    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
}

/// Starts a run, polls it and applies it, going only by what the tools answer.
fn caller(prompt: &Prompt) -> Reply {
    let call = |tool: &str, arguments: Value| match prompt.dialect {
        Dialect::Responses => {
            Reply::raw_call("exec", &format!("text((await tools.mcp__offshoot__{tool}({arguments})).content[0].text)"))
        }
        _ => Reply::call(&format!("mcp__offshoot__{tool}"), arguments),
    };
    let field = |name: &str| {
        let found = Regex::new(&format!(r#""{name}":"([\w-]+)""#)).unwrap().captures(prompt.last_result());
        found.map(|found| found[1].to_owned())
    };
    match field("state").as_deref() {
        _ if prompt.depth() == 0 => call("solve", json!({"issue": buggy::ISSUE, "accept": buggy::REPRODUCTION})),
        Some("running") => call("status", json!({"run": field("run"), "wait": 5})),
        Some("solved") => call("apply", json!({"run": field("run")})),
        _ => Reply::text("That is all."),
    }
}

/// `arguments` makes those of the agent's one task from the address of its model.
fn solves_through_mcp(agent: &str, skills: &str, arguments: impl Fn(&str) -> Vec<String>) {
    leave_the_network();
    let (repo, its_model, our_model) =
        (Repo::buggy(), Server::model(caller), Server::scripted(buggy::attempt(buggy::FIX)));
    let programs = super::real::programs();
    let quiet = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"];
    let program = Offshoot::new(programs.join(agent), repo.path()).with_agents(&programs, &repo.beside("home"));
    let program = quiet.iter().fold(program, |program, name| program.env(name, "1"));
    let program =
        program.env("ANTHROPIC_BASE_URL", its_model.url()).env("ANTHROPIC_API_KEY", KEY).env("OPENAI_API_KEY", KEY);
    let skill = repo.beside("home").join(skills).join("offshoot");
    fs::create_dir_all(&skill).and_then(|()| fs::write(skill.join("SKILL.md"), SKILL)).unwrap();
    let server = [BINARY, "mcp", "-m", "chat/m", "--base-url", &our_model.base_url()];
    program.run(&[&["mcp", "add", "offshoot", "--"][..], &server].concat()).success();

    Running::start(program.command(&[]).args(arguments(&its_model.url()))).wait().success();
    let results = its_model.results();
    assert!(repo.read(buggy::FILE).contains(buggy::FIX), "{results:#?}");
    assert!(results.iter().any(|result| result.contains(r#""verified":"accept""#)), "{results:#?}");
    assert!(its_model.prompts()[0].raw.contains("Hand a bug or a small feature to Offshoot"));
}

#[test]
#[ignore = "needs the agents"]
fn needs_agents_claude_code_solves_and_applies_through_mcp() {
    solves_through_mcp("claude", ".claude/skills", |_| {
        let flags = "-p --model claude-sonnet-5-6 --permission-mode dontAsk --allowedTools mcp__offshoot -- Go";
        flags.split(' ').map(str::to_owned).collect()
    });
}

#[test]
#[ignore = "needs the agents"]
fn needs_agents_codex_solves_and_applies_through_mcp() {
    solves_through_mcp("codex", ".agents/skills", |url| {
        let settings = format!(
            "mcp_servers.offshoot.default_tools_approval_mode='approve' model_provider=mock \
             model_providers.mock={{name='mock',base_url='{url}/v1',env_key='OPENAI_API_KEY',wire_api='responses'}} \
             analytics.enabled=false feedback.enabled=false check_for_update_on_startup=false features.plugins=false \
             features.apps=false web_search=disabled chatgpt_base_url={url}/backend-api/"
        );
        let settings = settings.split(' ').flat_map(|setting| ["-c", setting]);
        ["exec", "Go"].into_iter().chain(settings).map(str::to_owned).collect()
    });
}
