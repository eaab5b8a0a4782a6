//! A run by outside agents keeps the promises of [`crate::crashes`].

use offshoot_testkit::inline_agent;

use super::*;
use crate::crashes::Job;

/// A step is stored just after the request that follows it has gone out, so a kill between the two wastes both calls.
const IN_FLIGHT_AN_ATTEMPT: usize = 2;

/// A step that is lost or taken twice, inside the repository or outside it, shows in the patch.
fn model(sleep: &str) -> Server {
    let commands = [
        format!("echo '# 1' >> /tmp/trail; {sleep} >/dev/null 2>&1 &"),
        format!("echo '# 2' >> /tmp/trail; sleep 0.02; echo '# 3' >> {}", buggy::FILE),
        fix(),
        format!("cat /tmp/trail >> {}", buggy::FILE),
    ];
    Server::model(move |prompt| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        commands.get(prompt.results().len()).map_or_else(|| Reply::text("Done."), |it| Reply::shell(prompt, it))
    })
}

fn crash_attempts(offshoot: &dyn Fn(&Repo) -> Offshoot, attempts: usize, flags: &[&str]) {
    let command = &|_: &Repo, offshoot: &Offshoot, server: &Server| {
        let mut command = offshoot.command(&["solve", buggy::ISSUE, "--base-url", &server.url(), "--json"]);
        command.args(["--strategy", "sample", "--selector", "evidence", "--no-test", "-n", &attempts.to_string()]);
        command.args(flags);
        command
    };
    let job = Job { offshoot, model: &model, command, in_flight: attempts * IN_FLIGHT_AN_ATTEMPT };
    for candidate in job.crash_and_resume(|_| {})["candidates"].as_array().unwrap() {
        assert_fixes(candidate);
        assert!(candidate["patch"].as_str().unwrap().ends_with("+# 3\n+# 1\n+# 2\n"), "{candidate:#}");
    }
}

#[test]
fn a_preset_and_a_command_survive_a_kill_at_any_moment() {
    // A command is never told to resume, so this one looks for its saved conversation.
    let command = format!("AGENT_RESUMES=$(ls $AGENT_HOME) {}", inline_agent());
    crash_attempts(&branches::with_preset, 2, &["-m", "chat/m", "--agent", "tiny", "--agent-command", &command]);
}

#[test]
#[ignore = "needs the agents; `offshoot-bench crashes` runs it"]
fn claude_code_survives_a_kill_at_any_moment() {
    crash_attempts(&real::real, 1, &["--agent", "claude", "-m", real::CLAUDE]);
}
