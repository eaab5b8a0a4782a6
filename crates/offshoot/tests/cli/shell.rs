//! The `bash` tool: no command hangs, floods or breaks the attempt.

use offshoot_testkit::{Reply, Repo, wait_until};

use crate::support::{Played, play, processes_mentioning, unique_sleep};

fn run(commands: &[&str]) -> Played {
    play(&Repo::buggy(), commands.iter().map(Reply::bash).collect::<Vec<_>>())
}

#[test]
fn pagers_editors_and_prompts_never_wait() {
    let played = run(&[
        "git -c core.pager='sleep 999' log; echo after log",
        "git -c user.name=a -c user.email=a@b commit --allow-empty; echo after commit",
        "read line; echo read gave $?",
        "cat /dev/tty; echo tty gave $?",
    ]);
    played.saw(0, "after log").saw(1, "after commit").saw(2, "read gave 1").saw(3, "tty gave 1");
}

#[test]
fn a_timeout_keeps_the_output_and_kills_the_whole_tree() {
    let sleep = unique_sleep();
    let steps = [
        Reply::bash_within(&format!("echo started; sh -c '{sleep}; :'; :"), 1),
        Reply::bash("echo sleepers: $(cat /proc/[0-9]*/comm | grep -c '^sleep$')"),
    ];
    play(&Repo::buggy(), steps).saw(0, "started").saw(0, "timed out").saw(1, "sleepers: 0");
}

#[test]
fn background_processes_hold_up_nothing_and_end_with_the_attempt() {
    let sleep = unique_sleep();
    let played = run(&[
        &format!("{sleep} & echo $! > /tmp/first; echo hi"),
        &format!("setsid {sleep} & echo ho"),
        "kill -0 $(cat /tmp/first) && echo alive",
    ]);
    played.saw(0, "hi").saw(1, "ho").saw(2, "alive");
    assert!(!played.results.concat().contains("timed out"));
    wait_until("the sleepers end", || processes_mentioning(&sleep) == 0);
}

#[test]
fn output_is_bounded_on_every_path() {
    let steps = [
        Reply::bash("echo first; head -c 30000000 /dev/zero; echo last"),
        Reply::bash("seq 500000 >&2; exit 1"),
        Reply::bash_within("yes", 1),
    ];
    let played = play(&Repo::buggy(), steps);
    played.saw(0, "first").saw(0, "bytes of output dropped").saw(0, "last").saw(1, "500000").saw(2, "timed out");
    assert!(played.results.iter().all(|result| result.len() < 50_000));
}

#[test]
fn binary_and_empty_output_come_back_as_text() {
    let played = run(&[r"printf 'a\377\376\0b'", "true", "echo ok"]);
    played.saw(0, "a\u{fffd}").saw(2, "ok");
    assert!(!played.results[1].trim().is_empty());
}

#[test]
fn bash_gets_the_text_unchanged() {
    let long = format!("cat <<'EOF' | wc -c\n{}\nEOF", "x".repeat(299_999));
    let played = run(&["cat <<'EOF'\n$HOME `x` \\n\nEOF", "echo $((6 * 7)) # note", "echo 'open", &long, "echo a\0b"]);
    played.saw(0, "$HOME `x` \\n").saw(1, "42").saw(2, "unexpected EOF").saw(3, "300000");
    assert_eq!(played.candidate["ending"], "done");
}

#[test]
fn the_exit_status_is_the_real_one_and_ends_only_its_command() {
    let played = run(&["set -e; false; echo reached", "exit 33", "sh -c 'exit 77'", "kill -9 $$", "kill 0", "echo ok"]);
    played.saw(0, "code 1]").saw(1, "code 33]").saw(2, "code 77]").saw(3, "code 137]").saw(5, "ok");
    assert!(!played.results[0].contains("reached"));
}

#[test]
fn each_command_starts_afresh_at_the_real_root() {
    let repo = Repo::buggy();
    let played = play(&repo, [Reply::bash("cd tests; export A=1"), Reply::bash("echo \"$PWD [$A]\"")]);
    played.saw(1, &format!("{} []", repo.path().display()));
}
