//! `select` on branches, worktrees and SWE-bench predictions.

use std::fs;

use offshoot_testkit::buggy::{BUG, FILE, FIX, NON_FIX, OTHER_FIX, REPRODUCTION};
use offshoot_testkit::{Repo, git};
use serde_json::{Value, json};

use crate::select::{patch, save};
use crate::strategies::each;
use crate::support::{files_under, offshoot};

fn commit_on(repo: &Repo, branch: &str, expression: &str) {
    repo.git(&["switch", "-qc", branch]);
    repo.commit_files(&[(FILE, repo.read(FILE).replace(BUG, expression))]).commit_files(&[("second.py", "x = 1\n")]);
    repo.git(&["switch", "-q", "main"]);
}

fn changed_files(patch: &Value) -> Vec<&str> {
    patch.as_str().unwrap().lines().filter_map(|line| line.strip_prefix("diff --git ")?.split(" b/").nth(1)).collect()
}

#[test]
fn a_branch_is_its_commits_since_it_forked_merged_with_what_came_later() {
    let repo = Repo::buggy();
    commit_on(&repo, "tests", NON_FIX);
    commit_on(&repo, "pushed", FIX);
    repo.git(&["update-ref", "refs/remotes/origin/fix", "pushed"]);
    repo.commit_files(&[(FILE, format!("# Later.\n{}", repo.read(FILE))), ("later.py", String::new())]);
    let offshoot = offshoot(&repo);
    let command = ["select", "tests", "origin/fix", "main", "--no-test", "--accept", REPRODUCTION, "--apply", "--json"];
    let result = offshoot.run(&command).success().says("main has no change").json();
    assert_eq!(each(&result, "label"), ["tests", "origin/fix", "main"]);
    assert_eq!(changed_files(&result["patch"]), ["second.py", FILE]);
    assert!(repo.read(FILE).starts_with("# Later.") && repo.read(FILE).contains(FIX));

    offshoot.run(&["select", "tests", "--no-test"]).exits(1).says(FILE);
    offshoot.run(&["select", "fix"]).exits(2).says("no such branch");
    let unrelated = repo.git(&["commit-tree", "HEAD^{tree}", "-m", "Unrelated"]);
    offshoot.run(&["select", unrelated.trim()]).exits(2).says("shares no commit");
}

#[test]
fn a_worktree_or_clone_brings_its_uncommitted_files_but_no_secret_and_is_left_as_it_was() {
    let repo = Repo::buggy();
    commit_on(&repo, "agent", NON_FIX);
    repo.git(&["worktree", "add", "-q", "../tree", "agent"]);
    repo.git(&["clone", "-q", ".", "../clone"]);
    repo.commit_files(&[("later.py", "")]);
    let files = [
        ("tree/stats.py", repo.read(FILE).replace(BUG, FIX)),
        ("tree/new file.py", "y = 1\n".into()),
        ("tree/.env.local", "API_KEY=made-up-0123456789abcdef\n".into()),
        ("tree/stats.pyc", "\0".into()),
        ("clone/stats.py", repo.read(FILE).replace(BUG, OTHER_FIX)),
    ];
    files.iter().for_each(|(path, text)| fs::write(repo.beside(path), text).unwrap());
    git(&repo.beside("tree"), &["rm", "-q", "tests/__init__.py"]);
    let before = files_under(&repo.beside(""));
    let outcome = offshoot(&repo).run(&["select", "../tree", "../clone", "--no-test", "--json"]);
    let patches = each(&outcome.success().says(".env.local").json(), "patch");
    assert_eq!(changed_files(&patches[0]), ["new file.py", "second.py", FILE, "tests/__init__.py"]);
    assert_eq!(changed_files(&patches[1]), [FILE]);
    assert!(patches[0].as_str().unwrap().contains(FIX));
    assert_eq!(files_under(&repo.beside("")), before);
}

#[test]
fn a_branch_has_the_line_endings_of_the_checkout() {
    let repo = Repo::with_files(&[(".gitattributes", "*.py eol=crlf\n"), ("a.py", "a = 1\r\nb = 1\r\n")]);
    repo.git(&["switch", "-qc", "fix"]);
    repo.commit_files(&[("a.py", "a = 2\r\nb = 1\r\n")]).git(&["switch", "-q", "main"]);
    offshoot(&repo).run(&["select", "fix", "--no-test", "--apply"]).success();
    assert_eq!(repo.read("a.py"), "a = 2\r\nb = 1\r\n");
}

#[test]
fn predictions_are_read_as_lines_a_list_or_a_map_for_the_task_that_is_named_or_shared() {
    let repo = Repo::buggy();
    let prediction = |id, model, patch: Option<String>| json!({"instance_id": id, "model_name_or_path": model, "model_patch": patch});
    let other = prediction("p-2", "one", None);
    let lines = format!("\u{feff}{other}\r\n\r\n{}\r\n", prediction("p-1", "one", Some(patch(&repo, NON_FIX))));
    let list = format!("{:#}", json!([prediction("p-1", "two", None), other]));
    let map = json!({"p-1": {"Model_Patch": patch(&repo, FIX)}}).to_string();
    for (name, text) in [("a.jsonl", &lines), ("b.json", &list), ("c.json", &map), ("d.jsonl", &format!("{lines}{{"))] {
        save(&repo, name, text);
    }
    let select = |rest: &[&str]| offshoot(&repo).run(&[&["select", "--no-test", "--json"], rest].concat());
    let result = select(&["../a.jsonl", "../b.json", "../c.json", "--accept", REPRODUCTION]).success().json();
    assert_eq!(each(&result, "label"), ["one in ../a.jsonl", "two in ../b.json", "../c.json"]);
    assert_eq!(result["winner"], 2);
    select(&["../a.jsonl", "../b.json"]).exits(2).says("2 tasks").says("--instance p-2");
    assert_eq!(select(&["../a.jsonl", "../b.json", "--instance", "p-1"]).success().json()["winner"], 0);
    select(&["../d.jsonl"]).exits(2).says("line 4");
}
