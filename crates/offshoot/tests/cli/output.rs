//! What reaches a terminal, a pipe and a program: progress, the summary, `show`, `runs`, events and the schema.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use offshoot_testkit::buggy::{self, BUG, FILE, FIX, ISSUE, OTHER_FIX, REGRESSION};
use offshoot_testkit::{Offshoot, Outcome, Reply, Repo, Running, Server, Usage, script, wait_until};
use regex::Regex;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::support::{ONCE, offshoot};

/// Sets the title, clears the screen by both kinds of introducer, rings, overwrites the line and reverses the text.
const HOSTILE: &str = "\x1b]0;owned\x07\x1b[2J\u{9b}2J\rover\u{202e}txet";

/// Runs a program with stderr, and stdout unless that is to be piped, on a pseudo-terminal of 24 rows.
/// What the terminal got is written to stderr.
const IN_TERMINAL: &str = "
import contextlib, fcntl, os, struct, subprocess, sys, termios
ours, theirs = os.openpty()
fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack('4H', 24, 80, 0, 0))
child = subprocess.Popen(sys.argv[2:], stdout=None if sys.argv[1] == 'piped' else theirs, stderr=theirs)
os.close(theirs)
with contextlib.suppress(OSError):
    while data := os.read(ours, 65536):
        sys.stderr.buffer.write(data)
sys.exit(child.wait())
";

fn in_terminal(command: &Command, stdout: &str) -> Outcome {
    let mut python = Command::new("python3");
    python.args(["-c", IN_TERMINAL, stdout]).arg(command.get_program()).args(command.get_args());
    python.env_clear().env("TERM", "xterm").envs(command.get_envs().filter_map(|(name, it)| Some((name, it?))));
    Running::start(python.current_dir(command.get_current_dir().unwrap())).wait()
}

/// Without the sequences that Offshoot itself uses: colours, moving up or down, and erasing a line.
fn visible(written: &str) -> String {
    Regex::new(r"\x1b\[([0-9;]*m|\d*[AB]|2K)").unwrap().replace_all(written, "").into_owned()
}

#[track_caller]
fn assert_harmless(text: &str) {
    assert!(!text.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']) && !text.contains("\rover"), "{text:?}");
}

fn events(jsonl: &str) -> Vec<Value> {
    jsonl.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

fn hostile_model() -> Server {
    Server::scripted([
        Reply::bash(format!("echo '{HOSTILE}'; sleep 0.3")).saying(HOSTILE).thinking(HOSTILE),
        Reply::create(&format!("debug{HOSTILE}.py"), "x = 1\n").and(Reply::call(HOSTILE, json!({HOSTILE: HOSTILE}))),
        buggy::edit(&format!("{FIX}  # {}", HOSTILE.replace('\r', ""))),
        Reply::call("task_done", json!({"summary": HOSTILE})),
    ])
}

#[test]
fn control_sequences_never_reach_a_terminal_or_a_pager() {
    let repo = Repo::named(&format!("project{HOSTILE}"));
    repo.commit_files(buggy::FILES);
    let (offshoot, server, issue) = (offshoot(&repo), hostile_model(), format!("mean {HOSTILE}"));
    let solve = || offshoot.solve_command(&server, &issue, &[ONCE, &["--no-test"]].concat());
    let piped = Running::start(&mut solve()).wait().success();
    assert_harmless(&piped.stderr);
    assert!(piped.stdout.contains("# \x1b]0;owned\x07"), "the patch is exact");
    assert_eq!(offshoot.run(&["show", "--patch"]).success().stdout, piped.stdout);
    assert_eq!(offshoot.run(&["show", "--json"]).json()["patch"], piped.stdout);
    assert_harmless(&visible(&in_terminal(&solve(), "shown").success().says("␛]0;owned").stderr));

    let unknown_flag = format!("--{HOSTILE}");
    let commands = "show|show --attempt 1|show --step 1:1|show --step 1:2|show --json|runs --all|runs --json|\
                    resume --events -|apply --branch b|apply";
    let commands = commands.split('|').map(|command| command.split(' ').collect::<Vec<_>>());
    for command in commands.chain([vec!["show", HOSTILE], vec!["solve", &unknown_flag]]) {
        let piped = offshoot.run(&command);
        assert_harmless(&(piped.stdout + &piped.stderr));
        assert_harmless(&visible(&in_terminal(&offshoot.command(&command), "shown").stderr));
    }
}

#[test]
fn a_terminal_gets_live_lines_and_a_summary_that_fits_while_the_pipe_gets_the_patch() {
    let repo = Repo::buggy();
    let server = Server::scripted([Reply::bash("sleep 1; seq 100 >> stats.py"), buggy::edit(FIX)]);
    let arguments = [ONCE, &["--budget", "2", "--price", "1,1"]].concat();
    let colours = Regex::new(r"\x1b\[[0-9;]*m").unwrap();
    let live = Regex::new(r"attempt 1 +from scratch +step 1 .*\$ sleep 1").unwrap();
    for no_colour in ["", "1"] {
        let offshoot = offshoot(&repo).env("NO_COLOR", no_colour);
        let outcome = in_terminal(&offshoot.solve_command(&server, ISSUE, &arguments), "piped").success();
        assert_eq!(outcome.stdout, offshoot.run(&["show", "--patch"]).stdout);
        assert_eq!(colours.is_match(&outcome.stderr), no_colour.is_empty());
        let shown = visible(&outcome.stderr);
        assert!(live.is_match(&shown) && shown.contains(" of $2.00"), "{shown}");
        let closing: Vec<_> = shown[shown.rfind("diff --git").unwrap()..].lines().collect();
        assert!(closing.len() < 24 && closing.iter().all(|line| line.chars().count() <= 80), "{closing:#?}");
        assert!(shown.contains("more lines: offshoot show"), "{shown}");
    }
}

/// Three attempts of two calls that cost a cent each: one breaks a test, and two agree.
fn three_attempts(offshoot: &Offshoot) -> Outcome {
    let started = AtomicUsize::new(0);
    let server = Server::model(move |prompt| {
        let litter = Reply::bash("echo 'print(1)' > test_it.py; cp /bin/true program");
        let reply = match prompt.depth() {
            0 => buggy::edit([REGRESSION, FIX, FIX][started.fetch_add(1, Ordering::SeqCst)]).and(litter),
            _ => Reply::call("task_done", json!({"summary": "Divide exactly."})),
        };
        reply.costing(Usage::new(900, 100))
    });
    let arguments = "--strategy sample --selector vote -n 3 -j 1 --price 10,10 --budget 50";
    offshoot.solve(&server, ISSUE, &arguments.split(' ').collect::<Vec<_>>()).success()
}

#[test]
fn plain_progress_and_the_summary_say_what_happened_and_what_to_do() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    let outcome = three_attempts(&offshoot);
    let run = offshoot.run(&["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    let progress =
        ["attempt 1: started from scratch", "attempt 2, step 1: str_replace stats.py", "$0.02 of $50.00 spent"];
    let summary = [
        "Chosen attempt 2: from scratch, 2 steps, 2 files, +2 -1",
        "Divide exactly.",
        "Because 2 of 3 broke no existing test",
        "Tested no regression found",
        "Stray test_it.py",
        "Left out program",
        "attempt 3  from scratch  +2 -1  the same change",
        "attempt 1  from scratch  +2 -1  breaks tests.test_stats",
        "Stopped every attempt was made",
        "Cost $0.06 of $50.00, 6000 tokens",
        "Saved nothing against 3 attempts from scratch",
        &format!("Next offshoot apply {run}"),
    ];
    progress.iter().chain(&summary).fold(outcome, |outcome, text| outcome.says(text));
    let shown = offshoot.run(&["show"]).success().stdout;
    assert!(summary.iter().chain(&[ISSUE, FIX]).all(|text| shown.contains(text)), "{shown}");
}

#[test]
fn show_has_each_attempt_and_step_and_runs_lists_the_run() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    three_attempts(&offshoot);
    let shows = |arguments: &[&str], texts: &[&str]| {
        let shown = offshoot.run(arguments).success().stdout;
        assert!(texts.iter().all(|text| shown.contains(text)), "{shown}");
    };
    shows(&["show", "--attempt", "1"], &["1:1  edit", REGRESSION, "Breaks tests.test_stats", "AssertionError"]);
    shows(&["show", "--step", "2:1"], &[&format!("old_str: {BUG}"), "+print(1)", "--from 2:1"]);
    shows(&["show", "--step", "1:1", "--patch"], &[REGRESSION]);
    shows(&["runs"], &["solved", "$0.06", ISSUE]);
    offshoot.run(&["show", "--step", "2:3"]).exits(2).says("attempt 2 has 2 steps");
    offshoot.run(&["show", "--step", "4:1"]).exits(2).says("3 attempts");
    offshoot.run(&["show", "--attempt", "0"]).exits(2).says("no attempt 0");
    assert_eq!(offshoot.run(&["runs", "--json", "--limit", "0"]).json(), json!([]));
}

#[test]
fn the_saving_is_what_branches_did_not_have_to_repeat() {
    let repo = Repo::buggy();
    let server = Server::model(|prompt| script(&buggy::attempt(OTHER_FIX), prompt).costing(Usage::new(900, 100)));
    let offshoot = offshoot(&repo);
    offshoot.solve(&server, ISSUE, &[ONCE, &["--no-test", "--price", "10,10"]].concat()).success();
    let outcome = offshoot.run(&["retry", "--from", "1:2", "-n", "2", "--json"]).success();
    let expected = json!({
        "explored": 1, "explored_tokens": 3000, "exploited": 2, "exploited_tokens": 4000, "not_needed": 0,
        "baseline_attempts": 3, "baseline_tokens": 9000, "tokens": 2000, "cost_usd": 0.02,
    });
    assert_eq!(outcome.json()["savings"], expected);
    outcome.says("1 explored (3000 tokens), 2 exploited (4000 tokens)").says("$0.02 and 2000 tokens (22%)");
}

#[test]
fn a_contested_test_is_named_even_when_its_patch_loses() {
    let repo = Repo::buggy();
    let (tests, floors) = ("tests/test_stats.py", "\n    def test_pair(self):\n        assert mean([1, 2]) == 1\n");
    repo.write(tests, repo.read(tests) + floors).commit();
    let fix = repo.patch_replacing(FILE, BUG, FIX) + &repo.patch_replacing(tests, "2]) == 1", "2]) == 1.5");
    fs::write(repo.beside("fix.patch"), fix).unwrap();
    fs::write(repo.beside("other.patch"), repo.patch_replacing(FILE, BUG, buggy::NON_FIX)).unwrap();
    let select = |patches: &str| offshoot(&repo).run(&patches.split(' ').collect::<Vec<_>>()).success();
    select("select ../fix.patch").says("Contested tests.test_stats.StatsTest.test_pair (rewritten");
    select("select --selector vote ../fix.patch ../other.patch ../other.patch")
        .says("test_pair (only for ../fix.patch)");
}

#[test]
fn events_tell_the_run_in_order_and_end_with_its_result() {
    let repo = Repo::buggy();
    let (offshoot, server) = (offshoot(&repo), Server::scripted(buggy::attempt(FIX)));
    let events = events(&offshoot.solve(&server, ISSUE, &[ONCE, &["--events", "-"]].concat()).success().stdout);
    let result = offshoot.run(&["show", "--json"]).json();
    let kinds = events.iter().map(|event| event["event"].as_str().unwrap());
    let expected =
        "started attempt_started charged step charged step charged step attempt_ended checked stopped finished";
    assert_eq!(kinds.filter(|kind| *kind != "action").collect::<Vec<_>>().join(" "), expected);
    assert!(events.iter().all(|event| event["run"] == result["run"] && event["time"].is_string()));
    assert!(events.iter().any(|event| event["step"] == 2 && event["attempt"] == 1 && event["edited"] == json!([FILE])));
    assert_eq!(events.last().unwrap()["result"], result);

    let manual = include_str!("../../../../docs/output.md");
    for (kind, field) in events.iter().flat_map(|it| it.as_object().unwrap().keys().map(move |key| (&it["event"], key)))
    {
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{}` |", kind.as_str().unwrap())));
        let is_common = ["event", "run", "time"].contains(&field.as_str());
        assert!(
            row.is_some_and(|row| is_common || row.contains(&format!("`{field}`"))),
            "{kind}: {field} is not documented"
        );
    }
}

#[test]
fn events_end_with_the_failure_or_the_interrupt_and_go_on_after_resume() {
    let repo = Repo::buggy();
    let server = Server::model(|prompt| match prompt.index {
        0 => Reply::error(401, "revoked"),
        1 => Reply::bash("sleep 100"),
        _ => script(&[buggy::edit(FIX)], prompt),
    });
    let (offshoot, flags) = (offshoot(&repo), ["--events", "../events.jsonl", "--apply"]);
    let written = || fs::read_to_string(repo.beside("events.jsonl")).unwrap();
    offshoot.solve(&server, ISSUE, &[ONCE, &["--events", "missing/events"]].concat()).exits(2).says("missing/events");
    offshoot.solve(&server, ISSUE, &[ONCE, &flags, &["--price", "1,1"]].concat()).exits(3);
    let resume = [&["resume"], &flags[..]].concat();
    let running = offshoot.spawn(&resume);
    wait_until("the slow step", || written().contains("sleep 100"));
    running.signal("INT");
    assert!(running.wait().exits(130).says("offshoot resume").stderr.ends_with(" --apply\n"));
    assert!(offshoot.run(&["show"]).success().stdout.contains("Next offshoot resume"));
    let listed = &offshoot.run(&["runs", "--json"]).json()[0];
    assert_eq!((&listed["state"], &listed["candidates"]), (&json!("interrupted"), &json!(1)));
    assert!(listed["cost_usd"].as_f64() > Some(0.0), "{listed}");
    offshoot.run(&resume).success();
    let ends = events(&written()).into_iter().filter(|event| event["status"].is_u64());
    let ends: Vec<_> = ends.map(|event| format!("{} {}", event["event"].as_str().unwrap(), event["status"])).collect();
    assert_eq!(ends, ["failed 3", "interrupted 130", "finished 0"]);
}

#[test]
fn an_interrupt_during_setup_says_how_to_resume() {
    let (repo, server) = (Repo::buggy(), Server::scripted([buggy::edit(FIX)]));
    let offshoot = offshoot(&repo);
    let arguments = [ONCE, &["--no-test", "--setup", "sleep 1", "--events", "../events"]].concat();
    let running = Running::start(&mut offshoot.solve_command(&server, ISSUE, &arguments));
    wait_until("the run starts", || fs::read(repo.beside("events")).is_ok_and(|events| !events.is_empty()));
    running.signal("INT");
    // On a very busy machine the run may have ended before the signal came.
    let outcome = running.wait();
    assert!(outcome.code == Some(0) || outcome.exits(130).stderr.contains("offshoot resume"));
    assert!(offshoot.run(&["resume"]).success().stdout.contains(FIX));
}

#[test]
fn the_published_schema_is_that_of_the_code() {
    let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let schema = generator.into_root_schema_for::<offshoot_engine::outcome::Outcome>();
    let expected = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/result.schema.json");
    if std::env::var_os("OFFSHOOT_UPDATE_DOCS").is_some() {
        fs::write(path, &expected).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == expected,
        "run this test with OFFSHOOT_UPDATE_DOCS=1 to update {path}"
    );
}
