//! Batches on local repositories.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use offshoot_testkit::{HttpReply, Reply, Running, Server, Usage, buggy, script, wait_until};
use serde_json::json;

use super::{Batch, solve, task_of};
use crate::support::files_under;

#[test]
fn each_patch_is_filed_under_its_own_id_and_nothing_is_paid_twice() {
    let (batch, server) = (Batch::of(16), Server::model(solve));
    let summary = batch.run(&server, &["-w", "8", "--price", "1000,0"]).success().json();
    batch.assert_each_has_its_own_patch(16);
    assert_eq!((&summary["finished"], &summary["with_patch"]), (&json!(16), &json!(16)));
    assert!((summary["usage"]["cost_usd"].as_f64().unwrap() - 4.8).abs() < 1e-9);

    let result = batch.output("tasks/t3/result.json");
    fs::write(&result, &fs::read(&result).unwrap()[..90]).unwrap();
    fs::write(batch.output("predictions.jsonl"), "{\"instance_id\": \"t").unwrap();
    assert_eq!(batch.run(&server, &["--price", "1000,0"]).success().json(), summary);
    batch.assert_each_has_its_own_patch(16);
    assert_eq!(server.request_count(), 48);

    let shown = batch.offshoot.run(&["show", "the output/tasks/t3", "--patch"]).success();
    assert_eq!(shown.stdout, batch.patches()["t3"]);
    let mut kept = files_under(&batch.output("")).into_keys();
    assert_eq!(kept.find(|path| path.ends_with(buggy::FILE)), None, "copies of the repository are removed");
}

#[test]
fn only_what_failed_for_outside_reasons_is_retried() {
    let (batch, is_down) = (Batch::of(3).env("OFFSHOOT_RETRY_SECONDS", "0.05"), Arc::new(AtomicBool::new(true)));
    let down = Arc::clone(&is_down);
    let server = Server::model(move |prompt| match (task_of(prompt), prompt.depth()) {
        (0, _) => Reply::task_done(),
        (1, 1) if down.load(Ordering::SeqCst) => Reply::error(503, "down"),
        _ => solve(prompt),
    });
    let summary = batch.run(&server, &[]).exits(3).json();
    assert_eq!(summary["failed"]["t1"]["kind"], "provider");
    assert_eq!(summary["empty"], json!({"the model changed nothing": ["t0"]}));
    assert!(batch.patches()["t1"].contains("solves 1"), "the patch so far is kept");

    is_down.store(false, Ordering::SeqCst);
    let before = server.request_count();
    batch.run(&server, &[]).success();
    let again: Vec<_> = server.prompts()[before..].iter().map(|prompt| (task_of(prompt), prompt.depth())).collect();
    assert_eq!(again, [(1, 1), (1, 2)]);
}

#[test]
fn a_task_whose_every_attempt_was_ended_by_a_failure_goes_on_from_there() {
    let batch = Batch::of(1);
    let refusing =
        Server::model(|prompt| if prompt.depth() == 0 { solve(prompt) } else { Reply::error(400, "not now") });
    for _ in 0..2 {
        assert_eq!(batch.run(&refusing, &[]).exits(3).says("not now").json()["failed"]["t0"]["kind"], "attempts");
    }
    let server = Server::model(solve);
    batch.run(&server, &[]).success();
    batch.assert_each_has_its_own_patch(1);
    assert_eq!(server.request_count(), 2);
}

#[test]
fn kills_at_random_moments_repeat_only_the_calls_in_flight() {
    Batch::of(16).survives_kills(16, Duration::from_millis(150), || ());
}

#[test]
fn another_models_results_are_not_passed_off_as_this_ones() {
    let (batch, server) = (Batch::of(1), Server::model(solve));
    batch.run(&server, &[]).success();
    batch.run(&server, &["-m", "chat/other"]).exits(2).says("solved by chat/scripted");
}

#[test]
fn two_batches_cannot_share_a_directory() {
    let (batch, server) = (Batch::of(1), Server::scripted([Reply::bash("sleep 60")]));
    let _first = batch.start(&server, &[]);
    wait_until("the first batch", || server.request_count() > 0);
    batch.run(&server, &[]).exits(2).says("another batch");
}

#[test]
fn a_spent_quota_pauses_the_batch() {
    let quota = json!({"error": {"message": "You exceeded your current quota", "code": "insufficient_quota"}});
    let (batch, server) = (Batch::of(8), Server::model(move |_| Reply::http(HttpReply::json(429, &quota))));
    let summary = batch.run(&server, &["-w", "1"]).exits(3).json();
    assert_eq!((server.request_count(), summary["not_run"].as_array().unwrap().len()), (1, 7));
    batch.run(&Server::model(solve), &[]).success();
    batch.assert_each_has_its_own_patch(8);
}

#[test]
fn the_total_budget_holds_across_workers_and_runs() {
    let batch = Batch::of(8);
    let server = Server::model(|prompt| solve(prompt).costing(Usage::new(0, 100)));
    // Each call costs a dollar.
    let with =
        |total| batch.run(&server, &["--price", "0,10000", "--max-output-tokens", "100", "--total-budget", total]);
    for _ in 0..2 {
        with("10.5").exits(1).says("--total-budget");
        assert_eq!(server.request_count(), 10);
    }
    with("24.5").success();
    assert_eq!(server.request_count(), 24);
    batch.assert_each_has_its_own_patch(8);
    batch.run(&server, &["--total-budget", "5"]).exits(2).says("--price");
}

#[test]
fn workers_share_one_rate_limit() {
    let (batch, server) = (Batch::of(4).env("OFFSHOOT_REQUESTS_PER_MINUTE", "600"), Server::model(solve));
    batch.run(&server, &[]).success();
    let requests = server.requests();
    assert!(requests[11].received - requests[0].received > Duration::from_millis(800));
}

#[test]
fn edits_to_tests_stay_out_of_predictions_and_a_limit_keeps_the_patch() {
    let batch = Batch::of(2);
    let server = Server::model(|prompt| {
        let fix = if task_of(prompt) == 0 { buggy::edit(buggy::FIX) } else { Reply::bash("ls") };
        script(&[Reply::bash("echo 'x = 1' | tee -a tests/test_stats.py tests/test_new.py"), fix], prompt)
    });
    let summary = batch.run(&server, &["--max-steps", "2"]).success().json();
    assert_eq!(summary["empty"], json!({"only tests were changed": ["t1"]}));
    batch.repo.apply(&batch.patches()["t0"]);
    assert_eq!(batch.repo.git(&["diff", "--name-only"]).trim(), buggy::FILE);
    assert!(fs::read_to_string(batch.output("tasks/t0/result.json")).unwrap().contains("step_limit"));
}

#[test]
fn neither_answers_nor_later_commits_can_be_found() {
    // The instances file lies in a directory that sandboxes do see.
    let batch = Batch::new();
    let (repo, mut task) = (&batch.repo, batch.task(0));
    repo.git(&["tag", "v1"]);
    task["base_commit"] = repo.git(&["rev-parse", "HEAD"]).trim().into();
    repo.commit_files(&[("stats.py", "CANARY")]).git(&["tag", "v2"]);
    repo.write("__pycache__/built", "CANARY").write("node_modules/dependency", "installed");
    for field in ["patch", "test_patch", "hints_text", "FAIL_TO_PASS", "PASS_TO_PASS", "solution"] {
        task[field] = "CANARY".into();
    }
    batch.write([task]);
    let around = repo.path().parent().unwrap().to_str().unwrap();
    let search = format!("git cat-file --batch-all-objects --batch | grep -a CAN.RY; grep -rs CAN.RY '{around}'; true");
    let server = Server::scripted([Reply::bash(search), Reply::bash("pwd; git tag; cat node_modules/dependency")]);
    batch.run(&server, &["--expose", around]).success();
    assert!(
        server.results()[1].contains(&format!("{}\nv1\ninstalled", repo.path().display())),
        "{:?}",
        server.results()
    );
    assert!(server.requests().iter().all(|request| !request.text().contains("CANARY")), "{:?}", server.results());
    let mut written = walkdir::WalkDir::new(batch.output("")).into_iter().map(Result::unwrap);
    assert!(
        written.all(|file| !String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).contains("CANARY"))
    );
}

#[test]
fn commands_have_no_network_unless_asked_and_the_summary_says_which() {
    let upstream = Server::scripted([]);
    let fetch = format!(": 3<>/dev/tcp/{} && echo reached", upstream.url().replace("http://", "").replace(':', "/"));
    for (arguments, is_open) in [(&[][..], false), (&["--network"], true)] {
        let server = Server::scripted([Reply::bash(&fetch)]);
        assert_eq!(Batch::of(1).run(&server, arguments).success().json()["network"], is_open);
        assert_eq!(server.results()[0] == "reached\n", is_open);
    }
}

#[test]
fn a_task_that_cannot_start_fails_alone_and_can_be_corrected() {
    let (batch, server) = (Batch::new(), Server::model(solve));
    let mut tasks: Vec<_> = (0..4).map(|number| batch.task(number)).collect();
    tasks[0]["base_commit"] = "0123456789abcdef".into();
    tasks[1]["repo_path"] = "nowhere".into();
    batch.write(&tasks);
    // Writing here fails as it does on a full disk.
    fs::create_dir_all(batch.output("tasks/t2")).unwrap();
    std::os::unix::fs::symlink("/dev/full", batch.output("tasks/t2/run.partial")).unwrap();
    let outcome =
        batch.run(&server, &[]).exits(3).says("no commit 0123456789abcdef").says("nowhere").says("No space left");
    assert_eq!((outcome.json()["finished"].as_u64(), server.request_count()), (Some(1), 3));

    fs::remove_file(batch.output("tasks/t2/run.partial")).unwrap();
    batch.write((0..4).map(|number| batch.task(number)));
    batch.run(&server, &[]).success();
    batch.assert_each_has_its_own_patch(4);
}

#[test]
fn a_repo_path_below_the_root_is_named_as_such() {
    let batch = Batch::new();
    let mut task = batch.task(0);
    task["repo_path"] = json!(batch.repo.path().join("tests"));
    batch.write([task]);
    batch.run(&Server::model(solve), &[]).exits(3).says("tests is not the root of a git repository");
}

#[test]
fn a_patch_that_breaks_a_test_is_not_reported_like_a_good_one() {
    let batch = Batch::of(2);
    let server =
        Server::model(|prompt| script(&[buggy::edit([buggy::FIX, buggy::REGRESSION][task_of(prompt)])], prompt));
    let mut command = batch.command("tasks.jsonl", &server, &["-n", "1", "--selector", "evidence"]);
    let outcome = Running::start(&mut command).wait().success().says("1 attempt, but it breaks");
    let summary = outcome.says("1 with a patch that fails a check").json();
    assert_eq!(Vec::from_iter(summary["fails_check"].as_object().unwrap().keys()), ["t1"]);

    let show = |task: &str| batch.offshoot.run(&["show", &format!("the output/tasks/{task}"), "--patch"]).success();
    assert_eq!(show("t1").says("but it breaks").stdout, batch.patches()["t1"]);
    assert_eq!(show("t0").stderr, "");
}

#[test]
fn the_grading_id_follows_the_patches() {
    let (batch, server) = (Batch::of(2), Server::model(solve));
    let first = batch.run(&server, &["--slice", ":1"]).success().json();
    let second = batch.run(&server, &["--slice", "1:"]).success().json();
    assert_ne!(first["grading_id"], second["grading_id"]);
    batch.assert_each_has_its_own_patch(2);
}
