//! `eval` on pools, with selectors that need a checkout.

use offshoot_testkit::buggy::{FIX, NON_FIX, REGRESSION};
use offshoot_testkit::{Outcome, Reply, Repo, Server, Usage};
use serde_json::{Value, json};

use crate::select::{pool, save};
use crate::selectors::{TEST, VERIFY};
use crate::support::offshoot;

fn eval(repo: &Repo, pools: &[Value], server: &Server, flags: &[&str]) -> Outcome {
    let file = save(repo, "pools.jsonl", pools.iter().map(|pool| format!("{pool}\n")).collect::<String>());
    let (clones, url) = (repo.beside(""), server.base_url());
    let command = ["eval", &file, "--repos", clones.to_str().unwrap(), "-m", "chat/scripted", "--base-url", &url];
    offshoot(repo).run(&[&command, flags].concat()).success()
}

#[test]
fn agents_get_their_tester_and_their_filter_as_in_select() {
    let repo = Repo::buggy();
    let server = Server::model(|prompt| match prompt.has_tool(TEST) {
        true => Reply::call(TEST, json!({"existing_tests": [], "waivers": [], "new_tests": []})),
        false => Reply::call(VERIFY, json!({"explanation": "Tried it.", "correct": true})),
    });
    let pools = [pool(&repo, 1, &[(REGRESSION, false), (REGRESSION, false), (FIX, true)])];
    let report = eval(&repo, &pools, &server, &["--selector", "agents", "--json"]).json();
    let agents = &report["selectors"][2];
    assert_eq!(agents["resolved"], 1.0);
    assert_eq!(agents["choices"][0]["assessments"][0]["dropped"]["stage"], "regressions");
    assert!(server.prompts().iter().any(|prompt| prompt.has_tool(TEST)));
}

#[test]
fn a_budget_that_runs_out_says_how_many_tasks_were_judged_and_gives_no_score() {
    let repo = Repo::buggy();
    let server = Server::model(|_| Reply::json(json!({"explanation": "", "choice": 1})).costing(Usage::new(0, 1000)));
    let pools: Vec<_> = (1..=4).map(|number| pool(&repo, number, &[(NON_FIX, false), (FIX, true)])).collect();
    // Each call costs a dollar.
    let flags =
        ["--selector", "judge", "--no-test", "--price", "0,1000", "--max-output-tokens", "1000", "--budget", "1.5"];
    let table = eval(&repo, &pools, &server, &flags).says("the budget ran out (0 tokens)").stdout;
    let rows: Vec<_> = table.lines().filter(|line| line.contains("judge")).collect();
    assert!(matches!(rows[..], [row] if row.contains("only 1 of the 4 tasks") && !row.contains('%')), "{table}");
    assert_eq!(server.request_count(), 1);
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_patches_are_tested_in_the_images_own_repository() {
    let repo = Repo::buggy();
    let candidate = |expression: &str| {
        let hunk = format!("@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return {expression}\n");
        json!({"patch": format!("--- a/calc.py\n+++ b/calc.py\n{hunk}"), "resolved": expression == "a + b"})
    };
    let pool = json!({"instance_id": "calc-1", "candidates": (["a * b", "a * b", "a + b"].map(candidate))});
    // As with an installed project, the import does not depend on the working directory.
    let accept = "cd / && PYTHONPATH=/testbed python -c 'import calc; assert calc.add(1, 2) == 3'";
    let flags = ["--image", "offshoot-test/conda", "--selector", "vote", "--no-test", "--accept", accept, "--json"];
    let file = save(&repo, "pools.jsonl", pool.to_string());
    let report = offshoot(&repo).run(&[&["eval", &file], &flags[..]].concat()).success().json();
    assert_eq!((&report["selectors"][0]["resolved"], &report["selectors"][2]["resolved"]), (&json!(0.0), &json!(1.0)));
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_an_image_with_only_a_toolchain_is_given_the_clone() {
    let repo = Repo::buggy();
    let pools = [pool(&repo, 1, &[(REGRESSION, false), (REGRESSION, false), (FIX, true)])];
    let flags = ["--image", "offshoot-test/env-path", "--selector", "vote", "--test", "python3 -m unittest", "--json"];
    assert_eq!(eval(&repo, &pools, &Server::scripted([]), &flags).json()["selectors"][2]["resolved"], 1.0);
}
