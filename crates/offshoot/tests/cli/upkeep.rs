//! `doctor`, `gc` and the limit on the store's size.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use offshoot_testkit::buggy::{self, FILE, FIX, ISSUE};
use offshoot_testkit::{Offshoot, Reply, Repo, Running, Server, script, wait_until};

use crate::support::{ONCE, files_under, offshoot};

const QUICK: &[&str] = &["--no-test", "--json"];

/// With a stand-in for the container engine, which runs `engine`.
fn doctor(repo: &Repo, engine: &str) -> Offshoot {
    let program = repo.beside("engine");
    fs::write(&program, format!("#!/bin/sh\n{engine}\n")).unwrap();
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    offshoot(repo).env("OFFSHOOT_DOCKER", program)
}

/// `command` after `prelude`, in user and mount namespaces of their own, so that the machine is left as it is.
pub fn in_namespaces(prelude: &str, command: &Command) -> Command {
    let mut confined = Command::new("unshare");
    confined.args(["-Urm", "sh", "-c", &format!(r#"{prelude} && exec "$@""#), "sh"]);
    confined.arg(command.get_program()).args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    confined.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    confined
}

fn line<'a>(report: &'a str, subject: &str) -> &'a str {
    report.lines().find(|line| line.split_whitespace().nth(1) == Some(subject)).unwrap_or_else(|| panic!("{report}"))
}

/// A model whose attempt leaves 10 MB in its checkpoints.
fn bulky() -> Server {
    Server::scripted([Reply::bash("head -c 10M /dev/zero >/tmp/bulk"), buggy::edit(FIX)])
}

fn solve(offshoot: &Offshoot, server: &Server) -> String {
    offshoot.solve(server, ISSUE, &[ONCE, QUICK].concat()).success().json()["run"].as_str().unwrap().to_owned()
}

/// Leaves a run that a provider's failure has stopped. Asked again, the model answers.
fn interrupt(offshoot: &Offshoot) -> (String, Server) {
    let server = Server::model(|prompt| match prompt.index {
        2 => Reply::error(401, "revoked"),
        _ => script(&buggy::attempt(FIX), prompt),
    });
    offshoot.solve(&server, ISSUE, &[ONCE, QUICK].concat()).exits(3);
    (offshoot.run(&["runs", "--json"]).json()[0]["run"].as_str().unwrap().to_owned(), server)
}

fn megabytes(offshoot: &Offshoot) -> usize {
    files_under(&offshoot.home()).values().map(Vec::len).sum::<usize>() >> 20
}

#[test]
fn doctor_tries_the_sandbox_names_keys_without_their_values_and_leaves_nothing() {
    let repo = Repo::buggy();
    let offshoot = doctor(&repo, "echo 27.1").env("ANTHROPIC_API_KEY", "sk-fake-0123456789");
    let report = offshoot.run(&["doctor"]).success().stdout;
    let expected = [("sandbox", "fork"), ("keys", "ANTHROPIC_API_KEY"), ("containers", "27.1"), ("tests", "unittest")];
    for (subject, text) in expected {
        assert!(line(&report, subject).starts_with("ok") && line(&report, subject).contains(text), "{report}");
    }
    assert!(!report.contains("sk-fake") && files_under(&offshoot.home()).is_empty(), "{report}");
}

#[test]
fn doctor_fails_only_for_what_every_run_needs() {
    let repo = Repo::buggy();
    let offshoot = doctor(&repo, "echo no daemon >&2; exit 1");
    let report = offshoot.run(&["doctor", "-C", repo.beside("").to_str().unwrap()]).success().stdout;
    for subject in ["keys", "containers", "repository"] {
        assert!(line(&report, subject).starts_with("note"), "{report}");
    }
    let report = offshoot.env("OFFSHOOT_HOME", repo.path().join(FILE).join("state")).run(&["doctor"]).exits(2).stdout;
    assert!(line(&report, "sandbox").starts_with("FAIL") && report.contains("OFFSHOOT_HOME"), "{report}");
}

#[test]
fn doctor_and_solve_name_the_remedy_where_user_namespaces_are_withheld() {
    let (repo, server) = (Repo::buggy(), Server::scripted([]));
    let offshoot = doctor(&repo, "exit 1");
    let withhold = "echo 0 >/proc/sys/user/max_user_namespaces";
    for command in [offshoot.command(&["doctor"]), offshoot.solve_command(&server, ISSUE, &["--no-test"])] {
        let outcome = Running::start(&mut in_namespaces(withhold, &command)).wait().exits(2);
        let said = outcome.stdout + &outcome.stderr;
        assert!(said.contains("user namespace") && said.contains("--sandbox docker"), "{said}");
        assert!(said.contains("limit on namespaces") && said.contains("sudo "), "{said}");
    }
    assert_eq!(server.request_count(), 0);
}

#[test]
fn gc_frees_the_files_and_keeps_the_conversation_and_the_patch() {
    let (repo, server) = (Repo::buggy(), bulky());
    let offshoot = offshoot(&repo);
    offshoot.run(&["gc"]).success();
    solve(&offshoot, &server);
    offshoot.run(&["code", "def", "mean"]).success();
    let shown = offshoot.run(&["show", "--attempt", "1"]).success().stdout;
    assert!(megabytes(&offshoot) >= 10 && offshoot.home().join("graph").exists());

    offshoot.run(&["gc"]).success().says("1 run");
    assert!(megabytes(&offshoot) == 0 && !offshoot.home().join("graph").exists());
    assert!(!files_under(&offshoot.home()).keys().any(|path| path.ends_with(FILE)), "the base is still there");
    assert_eq!(offshoot.run(&["show", "--attempt", "1"]).success().stdout, shown);
    let paid = server.request_count();
    offshoot.run(&["retry"]).exits(2).says("cleaned up").says("offshoot solve");
    assert!(offshoot.run(&["resume"]).success().stdout.contains(FIX));
    assert_eq!(server.request_count(), paid);

    repo.write(FILE, repo.read(FILE) + "\n\nLATER = 1\n");
    offshoot.run(&["apply"]).success();
    assert!(repo.read(FILE).contains(FIX) && repo.read(FILE).contains("LATER"));
    repo.git(&["checkout", "."]);
    solve(&offshoot, &server);
}

#[test]
fn gc_counts_shared_files_once_and_follows_no_link_that_an_attempt_made() {
    let repo = Repo::buggy();
    repo.write("shared", vec![1; 4 << 20]);
    let offshoot = offshoot(&repo);
    let bulk =
        format!("head -c 10M /dev/zero >/tmp/bulk; ln /tmp/bulk /tmp/same; ln -s {} /tmp/link", repo.path().display());
    solve(&offshoot, &Server::scripted([Reply::bash(bulk), buggy::edit(FIX)]));
    repo.write("later", "");
    solve(&offshoot, &Server::scripted([buggy::edit(FIX)]));
    let (files, size) = (files_under(repo.path()), offshoot_sandbox::disk_usage(&offshoot.home()));
    let said = offshoot.run(&["gc"]).success().stderr;
    let freed = (size - offshoot_sandbox::disk_usage(&offshoot.home())) as f64 / f64::from(1 << 20);
    let reported: f64 = said.split_once("freed ").unwrap().1.split_once(" MiB").unwrap().0.parse().unwrap();
    assert!(freed > 14.0 && (freed - reported).abs() < 0.5, "{freed}: {said}");
    assert!(files == files_under(repo.path()));
}

#[test]
fn gc_spares_unfinished_runs_unless_told_and_never_touches_one_in_progress() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    let [(first, _first_model), (second, _second_model)] = [interrupt(&offshoot), interrupt(&offshoot)];
    offshoot.run(&["gc"]).success().says("2 unfinished runs");
    assert!(offshoot.run(&["resume", &first]).success().stdout.contains(FIX));

    let (release, wait) = std::sync::mpsc::channel::<()>();
    let wait = std::sync::Mutex::new(wait);
    let slow = Server::model(move |prompt| {
        let _ = wait.lock().unwrap().recv();
        script(&buggy::attempt(FIX), prompt)
    });
    let running = Running::start(&mut offshoot.solve_command(&slow, ISSUE, ONCE));
    wait_until("the run has begun", || slow.request_count() > 0);
    offshoot.run(&["gc", "--all"]).success().says("1 run in progress");
    drop(release);
    assert!(running.wait().success().stdout.contains(FIX));

    offshoot.run(&["resume", &second]).exits(2).says("cleaned up");
    offshoot.run(&["apply", &second, "--attempt", "1"]).success();
    assert!(repo.read(FILE).contains(FIX));
}

#[test]
fn past_its_limit_the_store_gives_up_the_oldest_finished_runs_checkpoints() {
    let (repo, server) = (Repo::buggy(), bulky());
    let offshoot = offshoot(&repo).env("OFFSHOOT_STORE_LIMIT", "25M");
    let (unfinished, _model) = interrupt(&offshoot);
    let runs = [(); 4].map(|()| solve(&offshoot, &server));
    assert!((20..25).contains(&megabytes(&offshoot)), "{} MB", megabytes(&offshoot));
    offshoot.run(&["retry", &runs[1]]).exits(2).says("cleaned up");
    offshoot.run(&["retry", &runs[2]]).success();
    assert!(offshoot.run(&["show", &runs[0]]).success().stdout.contains(FIX));
    assert!(offshoot.run(&["resume", &unfinished]).success().stdout.contains(FIX));
}
