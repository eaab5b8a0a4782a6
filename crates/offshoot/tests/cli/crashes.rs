//! After `kill -9` at any moment, `resume` finishes the run, no process is left and little is paid twice.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use offshoot_testkit::buggy::{self, FILE, FIX, ISSUE, NON_FIX, OTHER_FIX};
use offshoot_testkit::{Offshoot, Prompt, Reply, Repo, Role, Running, Server, script, wait_until};
use serde_json::{Value, json};

use crate::selectors::{TEST, VERIFY, VOTE, number_of, select_arguments};
use crate::support::{crash_moments, offshoot, processes_mentioning, unique_sleep};

const ATTEMPTS: usize = 3;
const JOBS: usize = 2;
/// The calls in an attempt from the root, `task_done` included.
const CALLS: usize = 7;

/// Plays every role. A step that is lost or taken twice, inside the repository or outside it, shows in the patch.
fn model(sleep: &str) -> Server {
    let coding = [
        Reply::bash(format!("cat {FILE}; echo '# 1' >> /tmp/trail")),
        Reply::bash(format!("{sleep} &")),
        Reply::bash(format!("echo '# 2' >> /tmp/trail; sleep 0.02; echo '# 3' >> {FILE}")),
        buggy::edit(FIX),
        Reply::bash("echo '# 4' >> /tmp/trail"),
        Reply::bash(format!("cat /tmp/trail >> {FILE}")),
    ];
    Server::model(move |prompt| {
        thread::sleep(Duration::from_millis(10));
        let looks_and_says = |tool, answer| script(&[coding[1].clone(), Reply::call(tool, answer)], prompt);
        if prompt.has_tool(TEST) {
            looks_and_says(TEST, json!({"existing_tests": [], "waivers": [], "new_tests": []}))
        } else if prompt.has_tool(VERIFY) {
            looks_and_says(VERIFY, json!({"explanation": "Tried it.", "correct": false}))
        } else if prompt.has_tool(VOTE) {
            looks_and_says(VOTE, json!({"explanation": "Read it.", "choice": number_of(prompt, FIX)}))
        } else if prompt.schema.is_some() {
            Reply::json(json!({"explanation": "It was examined.", "feedback": "Go on.", "value": 80}))
        } else {
            script(&coding, prompt).saying(format!("reply {}", prompt.index))
        }
    })
}

/// Kills the command at each of the crash moments, and gives `check` the server that served it and its resumption.
fn crash_and_resume(command: impl Fn(&Repo, &Offshoot, &Server) -> Command, check: impl Fn(&Server)) -> Value {
    let (repo, sleep) = (Repo::buggy(), unique_sleep());
    let start = |offshoot: &Offshoot, server: &Server| Running::start(&mut command(&repo, offshoot, server));
    let (server, started) = (model(&sleep), Instant::now());
    let expected = start(&offshoot(&repo), &server).wait().success().json();
    let needed = server.request_count();

    for moment in crash_moments(started.elapsed()) {
        let (offshoot, server) = (offshoot(&repo), model(&sleep));
        let running = start(&offshoot, &server);
        thread::sleep(moment);
        running.kill();
        let home = offshoot.home().display().to_string();
        wait_until("no process is left", || processes_mentioning(&sleep) + processes_mentioning(&home) == 0);

        let mut resumed = offshoot.run(&["resume", "--json"]);
        if resumed.code == Some(2) && server.request_count() == 0 {
            // It was killed before there was a run.
            resumed = start(&offshoot, &server).wait();
        }
        assert_eq!(essentials(&resumed.success().json()), essentials(&expected), "killed at {moment:?}");
        assert!(server.request_count() <= needed + JOBS, "killed at {moment:?}: {}", server.request_count());
        check(&server);
    }
    expected
}

fn essentials(result: &Value) -> Value {
    let candidates = result["candidates"].as_array().unwrap().iter();
    let candidates = Vec::from_iter(candidates.map(|it| [&it["patch"], &it["steps"], &it["branched_from"]]));
    json!([result["patch"], result["verified"], candidates])
}

fn crash_strategy(strategy: &str, check: impl Fn(&Server)) {
    let flags = format!("--strategy {strategy} --selector vote --seed 1 --json -n {ATTEMPTS} -j {JOBS}");
    let flags: Vec<_> = flags.split(' ').collect();
    let result = crash_and_resume(|_, offshoot, server| offshoot.solve_command(server, ISSUE, &flags), check);
    assert!(result["patch"].as_str().unwrap().ends_with("+# 3\n+# 1\n+# 2\n+# 4\n"), "{result}");
}

#[test]
fn sampling_survives_a_kill_at_any_moment_and_repeats_at_most_one_call_an_attempt() {
    crash_strategy("sample", |server| {
        let prompts: Vec<Prompt> = server.prompts();
        let mut later_requests: BTreeMap<&str, usize> = BTreeMap::new();
        for first_reply in prompts.iter().filter_map(|prompt| prompt.texts(Role::Assistant).next()) {
            *later_requests.entry(first_reply).or_default() += 1;
        }
        assert_eq!(later_requests.len(), ATTEMPTS);
        assert!(later_requests.values().all(|count| *count <= CALLS), "{later_requests:?}");
    });
}

#[test]
fn replay_survives_a_kill_at_any_moment() {
    crash_strategy("replay", |_| {});
}

#[test]
fn auto_survives_a_kill_at_any_moment() {
    crash_strategy("auto", |_| {});
}

#[test]
fn tree_search_survives_a_kill_at_any_moment() {
    crash_strategy("mcts", |_| {});
}

#[test]
fn selection_by_agents_survives_a_kill_at_any_moment() {
    let select = |repo: &Repo, offshoot: &Offshoot, server: &Server| {
        let flags = ["--selector", "agents", "--seed", "1", "-j", &JOBS.to_string()];
        let mut command = offshoot.command(&[]);
        command.args(select_arguments(repo, server, &[NON_FIX, NON_FIX, OTHER_FIX, FIX], &flags));
        command
    };
    assert_eq!(crash_and_resume(select, |_| {})["winner"], 3);
}

#[test]
fn streams_that_broke_before_their_usage_still_count_against_the_budget_after_resume() {
    let server = Server::model(|prompt| Reply::http(Reply::text("Thinking.").render(prompt).truncate(1).hang_up()));
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo).env("OFFSHOOT_RETRY_SECONDS", "0.01");
    let priced = ["--no-test", "--price", "100,1", "--budget", "3"];
    offshoot.solve(&server, buggy::ISSUE, &[crate::support::ONCE, &priced].concat()).exits(3);
    let statuses: Vec<_> = (0..12).map(|_| offshoot.run(&["resume"]).code).collect();
    // A prompt is at least a token for every five bytes, at $100 for a million.
    let billed: f64 = server.requests().iter().map(|request| request.text().len() as f64 / 5.0 * 100e-6).sum();
    assert!(billed <= 3.0 && statuses.last() == Some(&Some(1)), "${billed} after {statuses:?}");
}
