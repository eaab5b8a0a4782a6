//! `select` without a model, and `eval`.

use std::fs;

use offshoot_testkit::buggy::{BUG, FILE, FIX, NON_FIX, OTHER_FIX, REGRESSION, REPRODUCTION, TEST_COMMAND};
use offshoot_testkit::{Outcome, Repo, Server};
use serde_json::{Value, json};

use crate::support::offshoot;

pub fn patch(repo: &Repo, expression: &str) -> String {
    repo.patch_replacing(FILE, BUG, expression)
}

/// Saves `content` beside the repository, and returns its path.
pub fn save(repo: &Repo, name: &str, content: impl AsRef<[u8]>) -> String {
    fs::write(repo.beside(name), content).unwrap();
    repo.beside(name).to_str().unwrap().to_owned()
}

pub fn arguments<T: AsRef<[u8]>>(repo: &Repo, patches: &[T], flags: &[&str]) -> Vec<String> {
    let files = patches.iter().enumerate().map(|(index, patch)| save(repo, &format!("fix {index}.patch"), patch));
    ["select".to_owned()].into_iter().chain(files).chain(flags.iter().map(|flag| flag.to_string())).collect()
}

pub fn words(arguments: &[String]) -> Vec<&str> {
    arguments.iter().map(String::as_str).collect()
}

pub fn select<T: AsRef<[u8]>>(repo: &Repo, patches: &[T], flags: &[&str]) -> Outcome {
    offshoot(repo).run(&words(&arguments(repo, patches, flags)))
}

#[test]
fn the_choice_is_a_run_that_can_be_shown_and_applied() {
    let repo = Repo::buggy();
    let patches = [NON_FIX, FIX, &format!("{FIX}  # Exact.")].map(|expression| patch(&repo, expression));
    let offshoot = offshoot(&repo);
    let chosen = offshoot.run(&words(&arguments(&repo, &patches, &["--no-test"]))).success();
    assert_eq!(chosen.stdout, patches[1]);
    assert!(repo.read(FILE).contains(BUG));
    assert!(offshoot.run(&["show"]).success().stdout.contains("fix 1.patch"));
    offshoot.run(&["apply"]).success();
    assert!(repo.read(FILE).contains(FIX));
}

#[test]
fn patches_that_cannot_be_used_are_reported_and_passed_over() {
    let repo = Repo::buggy();
    let stale = patch(&repo, NON_FIX).replace(BUG, "something_else()");
    let patches = [stale.clone(), stale, String::new(), "Dear all,\n".into(), patch(&repo, FIX)];
    let outcome = select(&repo, &patches, &["--no-test", "--json"]).success().says("fix 0.patch").says(FILE);
    assert_eq!(outcome.json()["winner"], 4);
    assert!(outcome.json()["candidates"][0]["dropped"].as_str().unwrap().contains(FILE));
    assert_eq!(select(&repo, &patches[..4], &["--no-test"]).exits(1).stdout, "");
    offshoot(&repo).run(&["select", "missing.patch"]).exits(2).says("missing.patch");
}

#[test]
fn a_patch_as_people_save_it_comes_out_as_git_takes_it() {
    let repo = Repo::buggy();
    let clean = patch(&repo, FIX);
    let utf16 = |text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved: [Vec<u8>; 8] = [
        format!("Here is the fix:\n\n```diff\n{clean}```\n").into(),
        clean.replace("\n \n", "\n\n").into(),
        clean[clean.find("--- a/").unwrap()..]
            .replace("a/stats.py", "stats.py.orig")
            .replace("b/stats", "stats")
            .into(),
        clean.replace('\n', "\r\n").into(),
        format!("\u{feff}{clean}").into(),
        utf16(clean.replace('\n', "\r\n")),
        clean.trim_end().into(),
        format!("From 1234 Mon Sep 17 00:00:00 2001\nSubject: Fix\n\n---\n{clean}-- \n2.40.0\n\n").into(),
    ];
    for bytes in saved {
        repo.apply(select(&repo, &[bytes], &["--no-test"]).success().stdout);
        assert_eq!(repo.git(&["diff"]), clean);
        repo.git(&["checkout", "."]);
    }
}

#[test]
fn a_diff_of_two_directories_puts_its_files_in_the_repository() {
    let repo = Repo::buggy();
    let (old, new) = (repo.beside("old copy"), repo.beside("new copy"));
    for (top, text) in [(&old, repo.read(FILE)), (&new, repo.read(FILE).replace(BUG, FIX))] {
        fs::create_dir_all(top.join("a dir")).unwrap();
        fs::write(top.join(FILE), text).unwrap();
    }
    fs::write(new.join("a dir/new.py"), "x = 1\n").unwrap();
    for tops in [["old copy".into(), "new copy".into()], [old, new]] {
        let diff = std::process::Command::new("diff").arg("-ruN").args(tops).current_dir(repo.beside("")).output();
        repo.apply(select(&repo, &[diff.unwrap().stdout], &["--no-test"]).success().stdout);
        assert!(repo.read(FILE).contains(FIX) && repo.read("a dir/new.py") == "x = 1\n");
        repo.git(&["stash", "--include-untracked"]);
    }
}

#[test]
fn a_majority_that_breaks_a_test_loses_and_the_best_of_a_bad_lot_exits_1() {
    let repo = Repo::buggy();
    let patches = [REGRESSION, REGRESSION, FIX].map(|expression| patch(&repo, expression));
    let result = select(&repo, &patches, &["--test", TEST_COMMAND, "--json"]).success().json();
    assert_eq!((&result["winner"], &result["verified"]), (&json!(2), &json!("regressions")));
    assert!(result["candidates"][0]["regressions"][0].as_str().unwrap().contains("test_mean_of_three"));
    let outcome =
        select(&repo, &patches[..2], &["--test", TEST_COMMAND, "--apply"]).exits(1).says("test_mean_of_three");
    assert_eq!((outcome.stdout.as_str(), repo.git(&["status", "--short"]).as_str()), ("", ""));
}

#[test]
fn the_acceptance_command_overrules_the_vote() {
    let repo = Repo::buggy();
    let patches = [NON_FIX, NON_FIX, FIX].map(|expression| patch(&repo, expression));
    let result = select(&repo, &patches, &["--accept", REPRODUCTION, "--json"]).success().json();
    assert_eq!((&result["winner"], &result["verified"]), (&json!(2), &json!("accept")));
    select(&repo, &patches[..2], &["--accept", REPRODUCTION]).exits(1).says("acceptance command");
}

#[test]
fn one_patchs_new_test_overturns_a_majority_that_fails_it() {
    let repo = Repo::buggy();
    let test = "    def test_half(self):\n        self.assertEqual(mean([1, 2]), 1.5)\n\n    def test_spread";
    let with_test = patch(&repo, FIX) + &repo.patch_replacing("tests/test_stats.py", "    def test_spread", test);
    let patches = [patch(&repo, NON_FIX), patch(&repo, NON_FIX), patch(&repo, NON_FIX), with_test];
    let result = select(&repo, &patches, &["--json"]).success().json();
    assert_eq!((&result["winner"], &result["verified"]), (&json!(3), &json!("reproduction")));
    assert_eq!(select(&repo, &patches, &["--selector", "vote"]).success().stdout, patches[0]);
}

/// A repository with a test that pins the bug.
pub fn repo_that_expects_the_bug() -> Repo {
    let repo = Repo::buggy();
    let test = "\n    def test_rounding(self):\n        self.assertEqual(mean([1, 2]), 1)\n";
    repo.commit_files(&[("tests/test_stats.py", repo.read("tests/test_stats.py") + test)]);
    repo
}

#[test]
fn a_right_fix_that_must_change_a_test_beats_a_harmless_non_fix() {
    let repo = repo_that_expects_the_bug();
    let right = patch(&repo, FIX) + &repo.patch_replacing("tests/test_stats.py", "2]), 1)", "2]), 1.5)");
    let patches = [patch(&repo, NON_FIX), patch(&repo, NON_FIX), right];
    let outcome = select(&repo, &patches, &["--selector", "evidence", "--json"]).success().says("test_rounding");
    assert_eq!(outcome.json()["winner"], 2);
}

pub fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\r\n\r\n")).collect()
}

#[test]
fn traes_candidates_are_read_with_their_regressions_and_without_their_labels() {
    let repo = Repo::buggy();
    let patches = [patch(&repo, REGRESSION), patch(&repo, REGRESSION), String::new(), patch(&repo, FIX)];
    let task = |id, regressions| json!({"instance_id": id, "issue": "Wrong", "patches": patches, "success_id": [0, 0, false, true], "regressions": regressions});
    let tasks = [task("a-1", json!([["test_a"], ["test_a"], null, []])), task("a-2", json!(null))];
    let file = save(&repo, "candidates.jsonl", format!("\u{feff}{}", lines(&tasks)));
    let run = |flags: &[&str]| offshoot(&repo).run(&[&["select", &file, "--no-test", "--json"], flags].concat());
    assert_eq!(run(&["--instance", "a-1"]).success().json()["winner"], 3);
    assert_eq!(run(&["--instance", "a-2"]).success().json()["winner"], 0);
    run(&[]).exits(2).says("--instance a-1");
    run(&["--instance", "a-3"]).exits(2).says("no task `a-3`");
}

pub fn pool(repo: &Repo, number: usize, candidates: &[(&str, bool)]) -> Value {
    let candidate =
        |(expression, resolved): &(&str, bool)| json!({"patch": patch(repo, expression), "resolved": resolved});
    json!({
        "instance_id": format!("task-{number}"),
        "repo": "owner/project",
        "base_commit": repo.git(&["rev-parse", "HEAD"]).trim(),
        "problem_statement": "The mean is rounded.",
        "candidates": candidates.iter().map(candidate).collect::<Vec<_>>(),
    })
}

#[test]
fn eval_places_selectors_between_random_and_perfect() {
    let repo = Repo::buggy();
    let pools = [
        pool(&repo, 1, &[(NON_FIX, false), (FIX, true), (FIX, true), (FIX, true)]),
        pool(&repo, 2, &[(REGRESSION, false), (REGRESSION, false), (REGRESSION, false), (FIX, true)]),
        pool(&repo, 3, &[(FIX, true), (OTHER_FIX, true)]),
        pool(&repo, 4, &[(NON_FIX, false)]),
    ];
    let (file, clones) = (save(&repo, "pools.jsonl", lines(&pools)), repo.beside(""));
    let eval = |flags: &[&str]| offshoot(&repo).run(&[&["eval", &file], flags].concat());
    assert!(eval(&[]).success().stdout.contains("owner/project"));
    let report = eval(&["--json", "--repos", clones.to_str().unwrap(), "--test", TEST_COMMAND]).success().json();
    let figures = |index: usize| {
        ["random", "resolved", "perfect", "gap_closed"].map(|name| report["selectors"][index][name].as_f64().unwrap())
    };
    assert_eq!(
        [figures(0), figures(1), figures(2)],
        [[0.5, 0.5, 0.75, 0.0], [0.5, 0.5, 0.75, 0.0], [0.5, 0.75, 0.75, 1.0]]
    );
    let server = Server::scripted([]);
    eval(&["--selector", "judge", "-m", "chat/scripted", "--base-url", &server.base_url()]).exits(2).says("--repos");
    eval(&["--repos", "nowhere"]).exits(2).says("Clone owner/project");
    offshoot(&repo).run(&["eval", &save(&repo, "bad.jsonl", lines(&pools) + "{\"inst")]).exits(2).says("task 5");
}
