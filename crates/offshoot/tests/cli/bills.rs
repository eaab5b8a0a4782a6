//! No run's bill is open-ended by default, and a run goes only where the user's environment says.

use std::process::Command;
use std::time::Duration;

use offshoot_testkit::buggy::{self, FIX, ISSUE};
use offshoot_testkit::{Reply, Repo, Running, Server, Usage, script, wait_until};
use serde_json::json;

use crate::support::{ONCE, offshoot};

/// A model that never finishes, and whose every call takes half a million tokens.
fn endless() -> Server {
    Server::model(|prompt| Reply::bash(format!("echo {}", prompt.index)).costing(Usage::new(500_000, 0)))
}

#[test]
fn a_model_that_never_finishes_is_stopped_by_the_default_budget() {
    for (flags, said, calls) in [
        (&["--price", "2,2"][..], "$10.00 by default", 7..=10),
        (&[], "10.0M tokens at an unknown price by default", 15..=24),
        (&["--budget", "NONE", "-n", "1", "--max-steps", "30"], "Budget none", 30..=30),
        (&["--paper", "--strategy", "sample", "-n", "1", "--max-steps", "30"], "Budget none", 30..=30),
    ] {
        let server = endless();
        offshoot(&Repo::buggy()).solve(&server, ISSUE, &[&["--no-test"], flags].concat()).exits(1).says(said);
        assert!(calls.contains(&server.request_count()), "{flags:?}: {}", server.request_count());
    }
}

#[test]
fn a_stored_run_keeps_its_own_budget() {
    let (repo, server) = (Repo::buggy(), endless());
    let offshoot = offshoot(&repo);
    offshoot.solve(&server, ISSUE, &[ONCE, &["--no-test"]].concat()).exits(1).says("--budget none");
    offshoot.run(&["retry"]).says("10.0M tokens");
    assert_eq!(server.request_count(), 20);
    offshoot.run(&["retry", "--budget", "none", "--from", "1:20", "--max-steps", "22"]).says("Budget none");
    offshoot.run(&["retry", "--from", "1:20"]).says("Budget none");
    assert_eq!(server.request_count(), 26);
}

#[test]
fn each_task_of_a_batch_gets_the_default_budget() {
    let (repo, server) = (Repo::buggy(), endless());
    let task = |id| json!({"instance_id": id, "problem_statement": ISSUE, "repo_path": repo.path()});
    std::fs::write(repo.beside("tasks.json"), json!([task("a"), task("b")]).to_string()).unwrap();
    let batch = ["batch", "../tasks.json", "-o", "../out", "-m", "chat/m", "--base-url", &server.url(), "--no-test"];
    offshoot(&repo).run(&[&batch[..], ONCE].concat()).success().says("Budget: 10.0M tokens");
    assert_eq!(server.request_count(), 40);
}

#[test]
fn a_gateway_in_the_environment_is_shown_and_kept_with_the_run() {
    for (key, url) in [
        ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    ] {
        let (repo, server) = (Repo::buggy(), Server::scripted([buggy::edit(FIX)]));
        let offshoot = offshoot(&repo).env(key, "made-up").env(url, server.url());
        let solved = offshoot.run(&[&["solve", ISSUE, "--no-test"], ONCE].concat()).success();
        solved.says(&format!(" at {}", server.url())).says("$10.00 by default");
        let other = Server::scripted([]);
        offshoot.env(url, other.url()).run(&["retry"]).success().says(&server.url());
        assert_eq!(other.request_count(), 0);
    }
}

#[test]
fn a_signal_that_was_ignored_stays_ignored() {
    for signal in ["HUP", "INT"] {
        let server = Server::model(|prompt| {
            std::thread::sleep(Duration::from_millis(300));
            script(&[buggy::edit(FIX)], prompt)
        });
        let repo = Repo::buggy();
        let offshoot = offshoot(&repo);
        let solve = offshoot.solve_command(&server, ISSUE, &[ONCE, &["--no-test"]].concat());
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("trap '' {signal}; exec \"$0\" \"$@\"")]).arg(solve.get_program());
        shell
            .args(solve.get_args())
            .env_clear()
            .envs(solve.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let running = Running::start(shell.current_dir(repo.path()));
        wait_until("the model is asked", || server.request_count() > 0);
        running.signal(signal);
        running.wait().success();
    }
}
