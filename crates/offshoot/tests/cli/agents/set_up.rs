//! Naming agents, what comes along from the user's home, and programs that fail.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

fn install(repo: &Repo, name: &str, script: &str) {
    let path = repo.beside("bin").join(name);
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn what_is_missing_is_named_before_anything_is_spent() {
    let (repo, server) = (Repo::buggy(), playing(&[]));
    let offshoot = isolated(&repo);
    let refused: [(&[&str], &str); 7] = [
        (&["--agent", "offshoot", "--agent", "mini"], "`mini` is not on PATH"),
        (&["--agent-command", "./no-such-agent"], "Give its path from the repository's root"),
        (&["--agent-command", "no-such-agent --fast"], "`no-such-agent` is not on PATH"),
        (&["--agent", "clod"], "there is no agent `clod`"),
        (&["--agent", "claude"], "needs a model that the anthropic API serves"),
        (&["--agent-command", "true", "--sandbox", "none"], "unconfined"),
        (&["--agent-command", "true", "--strategy", "mcts"], "only Offshoot's own agent"),
    ];
    for (arguments, message) in refused {
        offshoot.solve(&server, buggy::ISSUE, arguments).exits(2).says(message);
    }
    offshoot.run(&["solve", buggy::ISSUE, "--agent", "claude", "-m", "anthropic/m"]).exits(2).says("ANTHROPIC_API_KEY");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn a_program_that_hangs_crashes_or_does_nothing_costs_only_its_attempt() {
    let (repo, server) = (Repo::buggy(), Server::scripted(buggy::attempt(buggy::FIX)));
    let mut config = "agent = ['hangs', 'crashes', 'idles', 'offshoot']\n[agent-preset]\n".to_owned();
    for (name, start) in [("hangs", "sleep 1000"), ("crashes", "echo oops; exit 7"), ("idles", "touch .aider.history")]
    {
        fs::write(repo.beside(name), format!("start = '{start}'\nown_files = ['.aider.']")).unwrap();
        config += &format!("{name} = '{}'\n", repo.beside(name).display());
    }
    let search = ["--strategy", "sample", "-n", "4", "--command-timeout", "1"];
    let offshoot = isolated(&repo).configured(config);
    let result = offshoot.solve(&server, buggy::ISSUE, &[&search[..], &ALONE[2..]].concat()).success().json();
    for (index, cause) in ["called no model for 6 s", "status 7: oops", "changed nothing"].iter().enumerate() {
        assert!(result["candidates"][index]["ending"].to_string().contains(cause), "{result:#}");
    }
    assert_fixes(&result["candidates"][3]);
}

#[test]
fn a_repositorys_file_names_no_agent() {
    let (repo, server) = (Repo::buggy(), Server::scripted(buggy::attempt(buggy::FIX)));
    repo.commit_files(&[("offshoot.toml", "agent = 'mini'\nagent-command = 'false'\n[agent-preset]\na = 'b'\n")]);
    let outcome = isolated(&repo).solve(&server, buggy::ISSUE, &ALONE).success().says("`agent-command` is ignored");
    assert_fixes(&outcome.json()["candidates"][0]);
}

#[test]
fn instructions_skills_and_listed_settings_come_along_and_logins_do_not() {
    let (repo, server) = (Repo::buggy(), playing(&[]));
    let (offshoot, home) = (isolated(&repo), repo.beside("home").join(".claude"));
    fs::create_dir_all(home.join("skills/tidy")).unwrap();
    for (path, content) in [
        ("CLAUDE.md", "my-instructions"),
        ("skills/tidy/SKILL.md", "my-skill"),
        ("skills/tidy/.env", "made-up-login"),
        (".credentials.json", "made-up-login"),
        ("settings.json", r#"{"language": "my-language", "env": {"TOKEN": "made-up-login"}}"#),
    ] {
        fs::write(home.join(path), content).unwrap();
    }
    symlink(home.join(".credentials.json"), home.join("skills/tidy/notes.md")).unwrap();
    install(&repo, "claude", "grep -rh . \"$CLAUDE_CONFIG_DIR\" ~ | sed 's/^/# /' >>stats.py");
    let solve = ["solve", buggy::ISSUE, "--agent", "Claude", "-m", "anthropic/m", "--base-url", &server.url()];
    let result = offshoot.run(&[&solve[..], &ALONE].concat()).json();
    let patch = result["candidates"][0]["patch"].as_str().unwrap();
    assert!(["my-instructions", "my-skill", "my-language"].iter().all(|text| patch.contains(text)), "{patch}");
    assert!(!any_file_holds(&offshoot.home(), "made-up-login"));
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_an_agent_works_in_a_container() {
    let (repo, server) = (Repo::buggy(), playing(&["test -e /.offshoot && echo contained", &fix()]));
    let contained = ["--image", "offshoot-test/user", "--agent-command", &script_agent(&repo, "chat")];
    let offshoot = isolated(&repo).env("PATH", std::env::var_os("PATH").unwrap());
    let result = offshoot.solve(&server, buggy::ISSUE, &[&ALONE[..], &contained].concat()).json();
    assert_fixes(&result["candidates"][0]);
    assert_eq!(server.results()[0], "contained\n");
}
