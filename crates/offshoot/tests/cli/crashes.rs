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

/// A run to kill again and again.
pub struct Job<'a> {
    /// The binary, with a new state directory.
    pub offshoot: &'a dyn Fn(&Repo) -> Offshoot,
    /// Takes a command that only this job runs, which it should leave in the background.
    pub model: &'a dyn Fn(&str) -> Server,
    pub command: &'a dyn Fn(&Repo, &Offshoot, &Server) -> Command,
    /// The most calls that a kill may waste.
    pub in_flight: usize,
}

impl Job<'_> {
    /// Kills it at each of the crash moments, and gives `check` the server that served it and its resumption.
    pub fn crash_and_resume(&self, check: impl Fn(&Server)) -> Value {
        let (repo, sleep) = (Repo::buggy(), unique_sleep());
        let start = |offshoot: &Offshoot, server: &Server| Running::start(&mut (self.command)(&repo, offshoot, server));
        let (server, started) = ((self.model)(&sleep), Instant::now());
        let expected = start(&(self.offshoot)(&repo), &server).wait().success().json();
        let allowed = server.request_count() + self.in_flight;

        for moment in crash_moments(started.elapsed()) {
            let (offshoot, server) = ((self.offshoot)(&repo), (self.model)(&sleep));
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
            assert!(server.request_count() <= allowed, "killed at {moment:?}: {}", server.request_count());
            check(&server);
        }
        expected
    }
}

fn essentials(result: &Value) -> Value {
    let candidates = result["candidates"].as_array().unwrap().iter();
    let candidates =
        Vec::from_iter(candidates.map(|it| ["patch", "steps", "branched_from", "agent", "review"].map(|key| &it[key])));
    json!([result["patch"], result["verified"], candidates])
}

fn crash_strategy(strategy: &str, check: impl Fn(&Server)) {
    let flags = format!("--strategy {strategy} --selector vote --seed 1 --json -n {ATTEMPTS} -j {JOBS}");
    let flags: Vec<_> = flags.split(' ').collect();
    let command = &|_: &Repo, offshoot: &Offshoot, server: &Server| offshoot.solve_command(server, ISSUE, &flags);
    let result = Job { offshoot: &offshoot, model: &model, command, in_flight: JOBS }.crash_and_resume(check);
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
    let job = Job { offshoot: &offshoot, model: &model, command: &select, in_flight: JOBS };
    assert_eq!(job.crash_and_resume(|_| {})["winner"], 3);
}

#[test]
fn a_review_and_its_repair_survive_a_kill_at_any_moment() {
    const FAULT: &str = "mean([1, 2]) still returns 1";
    let model = |sleep: &str| {
        let attempt = [Reply::bash(format!("{sleep} &")).and(buggy::edit(NON_FIX)), Reply::task_done()];
        Server::model(move |prompt| {
            // A review is slow enough for some kills to fall inside it.
            thread::sleep(Duration::from_millis(if prompt.is_review() { 60 } else { 10 }));
            match prompt.is_review() {
                true if prompt.mentions(NON_FIX) => Reply::review(20, &[FAULT]),
                false if prompt.depth() == 2 && prompt.mentions(FAULT) => Reply::str_replace(FILE, NON_FIX, FIX),
                _ => script(&attempt, prompt),
            }
        })
    };
    let command = &|_: &Repo, offshoot: &Offshoot, server: &Server| offshoot.solve_command(server, ISSUE, &["--json"]);
    let result = Job { offshoot: &offshoot, model: &model, command, in_flight: 1 }.crash_and_resume(|_| {});
    let [first, repair] = &result["candidates"].as_array().unwrap()[..] else { panic!("{result:#}") };
    assert_eq!([&first["review"]["confidence"], &repair["review"]["confidence"]], [20, 90]);
    assert_eq!((&repair["branched_from"]["attempt"], &repair["patch"]), (&json!(1), &result["patch"]));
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
