//! `eval --selector review`.

use std::fs;

use offshoot_testkit::buggy::{FIX, ISSUE, NON_FIX};
use offshoot_testkit::{Repo, Server, Usage};
use serde_json::json;

use super::{FAULT, fair_review, reviews};
use crate::select::{patch, save};
use crate::support::offshoot;

#[test]
fn it_scores_review_and_auto_with_their_cost_with_or_without_a_clone() {
    let repo = Repo::buggy();
    let clones = repo.beside("clones");
    fs::create_dir(&clones).unwrap();
    std::os::unix::fs::symlink(repo.path(), clones.join("stats")).unwrap();
    let pool = |name: &str, expressions: &[&str]| {
        let candidates: Vec<_> =
            expressions.iter().map(|it| json!({"patch": patch(&repo, it), "resolved": *it == FIX})).collect();
        let commit = repo.git(&["rev-parse", "HEAD"]);
        json!({"instance_id": name, "repo": name, "base_commit": commit.trim(), "problem_statement": ISSUE, "candidates": candidates})
    };
    let file =
        save(&repo, "pools.jsonl", format!("{}\n{}\n", pool("stats", &[NON_FIX, FIX]), pool("absent", &[NON_FIX])));
    let server = Server::model(|prompt| fair_review(prompt, &[FAULT]).costing(Usage::new(10_000, 0)));
    let url = server.base_url();
    let model = ["-m", "chat/scripted", "--base-url", &url, "--price", "1,1"];
    let command = [&["eval", &file, "--selector", "review", "--repos", clones.to_str().unwrap()], &model[..]].concat();

    let result = offshoot(&repo).run(&[&command[..], &["--json", "--orders", "400"]].concat()).success().json();
    let headed = |prompt: &&offshoot_testkit::Prompt| prompt.mentions("@@ def mean(values):\n def mean");
    assert_eq!((server.request_count(), reviews(&server).iter().filter(headed).count()), (3, 2));
    assert_eq!(
        (&result["selectors"][2]["selector"], &result["selectors"][2]["resolved"]),
        (&json!("review"), &json!(0.5))
    );
    let auto = &result["auto"]["by_review"];
    assert_eq!((&auto["gap_closed"], &auto["mean"]["wrong_and_failed"]), (&json!(1.0), &json!(0.5)));
    let [attempts, cost] = ["attempts", "cost_usd"].map(|name| auto["by_task"][0][name].as_f64().unwrap());
    assert!((attempts - 1.5).abs() < 0.1 && (cost - 0.01 * attempts).abs() < 1e-9, "{attempts} {cost}");

    let table = offshoot(&repo).run(&command).success().stdout;
    assert!(
        ["auto by review", "$0.015 a task", "1 of 2 tasks had no clone"].iter().all(|it| table.contains(it)),
        "{table}"
    );
}
