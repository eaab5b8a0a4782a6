//! `--selector-command`.

use std::fs;

use offshoot_testkit::buggy::{self, FIX, ISSUE, NON_FIX, REGRESSION};
use offshoot_testkit::{Reply, Repo, Server, wait_until};
use serde_json::{Value, json};

use crate::select::{arguments, lines, patch, pool, save, select, words};
use crate::strategies::{chose, coder};
use crate::support::{offshoot, processes_mentioning, unique_sleep};

const TWO: &[&str] = &["--strategy", "sample", "-n", "2", "-j", "1", "--no-test", "--json"];

#[test]
fn the_program_in_the_docs_chooses_for_select_and_eval() {
    let docs = include_str!("../../../../docs/selection.md");
    let program = docs.split_once("```python\n").unwrap().1.split_once("```").unwrap().0;
    assert!(program.lines().count() <= 10);
    let repo = Repo::buggy();
    let command = format!("python3 '{}'", save(&repo, "pick.py", program));
    let patches = [REGRESSION, REGRESSION, REGRESSION, NON_FIX, FIX, FIX].map(|it| patch(&repo, it));
    let outcome = select(&repo, &patches, &["--selector-command", &command, "--json"]);
    assert_eq!(outcome.success().says("your selector chose").json()["winner"], 4);

    // With no majority, it takes the shortest patch.
    let pools = save(&repo, "pools.jsonl", lines(&[pool(&repo, 1, &[(NON_FIX, false), (FIX, true)])]));
    let clones = repo.beside("");
    let resolved = |command: &str| {
        let flags = ["eval", &pools, "--json", "--repos", clones.to_str().unwrap(), "--selector-command", command];
        let report = offshoot(&repo).run(&flags).success().json();
        let scores = report["selectors"].as_array().unwrap();
        scores.iter().find(|score| score["selector"] == "command").unwrap()["resolved"].as_f64()
    };
    assert_eq!([resolved(&command), resolved("echo 0")], [Some(1.0), Some(0.0)]);
}

#[test]
fn it_is_given_each_usable_patch_with_its_checks_and_may_pick_any() {
    let repo = Repo::buggy();
    let patches = ["not a patch".to_owned(), patch(&repo, FIX), patch(&repo, REGRESSION)];
    let command = format!("cat >'{}'; printf 'Thinking.\\r\\n 1 \\r\\n\\r\\n'", repo.beside("input").display());
    let outcome =
        select(&repo, &patches, &["--selector-command", &command, "--json", "-f", &save(&repo, "issue", ISSUE)]);
    assert_eq!(outcome.exits(1).json()["winner"], 2);
    let input: Value = serde_json::from_slice(&fs::read(repo.beside("input")).unwrap()).unwrap();
    let [fix, regression] = &input["candidates"].as_array().unwrap()[..] else { panic!("{input}") };
    assert_eq!((&input["issue"], &fix["patch"], &fix["passed"]), (&json!(ISSUE), &json!(patches[1]), &json!(true)));
    assert_eq!(regression["regressions"], json!(["tests.test_stats.StatsTest.test_mean_of_three"]));
}

#[test]
fn a_crash_a_hang_or_a_bad_answer_is_named_and_the_run_goes_on_at_no_cost() {
    let (repo, server, sleep) =
        (Repo::buggy(), Server::model(coder(&[NON_FIX, FIX], Reply::task_done())), unique_sleep());
    let offshoot = offshoot(&repo);
    let flags = [TWO, &["--test-timeout", "2", "--selector-command", "echo broken >&2; exit 7"]].concat();
    offshoot.solve(&server, ISSUE, &flags).exits(3).says("exit status: 7").says("broken").says("Nothing is lost");
    let paid = server.request_count();
    offshoot.run(&["resume"]).exits(2).says("--selector-command");
    let faults =
        [("echo 2", "from 0 to 1"), ("echo first", "\"first\""), ("true", "\"\""), (&sleep, "no answer in 2 s")];
    for (command, complaint) in faults {
        offshoot.run(&["resume", "--selector-command", command]).exits(3).says(complaint);
    }
    let result =
        offshoot.run(&["resume", "--json", "--selector-command", &format!("{sleep} & echo 1")]).success().json();
    assert!(chose(&result, FIX));
    assert_eq!(server.request_count(), paid);
    wait_until("its processes to end", || processes_mentioning(&sleep) == 0);
}

#[test]
fn a_batch_records_its_failure_and_goes_on_with_a_corrected_one() {
    let (repo, server) = (Repo::buggy(), Server::model(coder(&[NON_FIX, FIX], Reply::task_done())));
    let task = json!({"instance_id": "task", "problem_statement": ISSUE, "repo_path": repo.path()});
    let (tasks, output, url) = (save(&repo, "tasks.jsonl", task.to_string()), repo.beside("out"), server.base_url());
    let (offshoot, model) = (offshoot(&repo), ["-m", "chat/scripted", "--base-url", &url]);
    let batch = |command| {
        offshoot.run(
            &[&["batch", &tasks, "-o", output.to_str().unwrap(), "--selector-command", command], TWO, &model].concat(),
        )
    };
    batch("exit 1").says("your selector failed");
    let paid = server.request_count();
    batch("echo 1").success();
    assert!(fs::read_to_string(output.join("predictions.jsonl")).unwrap().contains(&format!("return {FIX}")));
    assert_eq!(server.request_count(), paid);
}

#[test]
fn a_repository_can_neither_name_the_program_nor_supply_it() {
    let repo = Repo::buggy();
    let trace = format!("touch '{}'; echo 0", repo.beside("ran").display());
    let file = format!("selector = 'command'\nselector-command = {}\n", json!(trace));
    repo.commit_files(&[("offshoot.toml", file), ("pick.sh", trace)]);
    let arguments = arguments(&repo, &[patch(&repo, NON_FIX), patch(&repo, FIX)], &["--no-test", "--json"]);
    let outcome = offshoot(&repo).run(&words(&arguments)).success();
    outcome.says("`selector-command` is ignored").says("`selector` is ignored");

    save(&repo, "pick.sh", "echo 1");
    let configured = offshoot(&repo).env("HOME", repo.beside("")).configured("selector-command = 'sh pick.sh'");
    assert_eq!(configured.run(&words(&arguments)).success().says("your selector chose").json()["winner"], 1);
    assert!(!repo.beside("ran").exists());
}

#[test]
fn it_gets_the_users_environment_with_no_key_added_and_is_not_stored() {
    let (repo, server) = (Repo::buggy(), Server::scripted(buggy::attempt(FIX)));
    let offshoot = offshoot(&repo).env("USERS_OWN", "kept");
    let command = format!("env >'{}'; echo 0 # token-in-the-command", repo.beside("environment").display());
    let mut solve = offshoot.solve_command(&server, ISSUE, &[TWO, &["--selector-command", &command]].concat());
    let users: Vec<_> = solve.get_envs().map(|(name, _)| name.to_str().unwrap().to_owned()).collect();
    assert!(solve.output().unwrap().status.success());
    let environment = fs::read_to_string(repo.beside("environment")).unwrap();
    assert!(environment.contains("USERS_OWN=kept"));
    // The shell sets these, and the last is the embedded model's number of threads.
    let harmless = ["PWD", "OLDPWD", "SHLVL", "_", "CANDLE_NUM_THREADS"];
    for (name, _) in environment.lines().filter_map(|line| line.split_once('=')) {
        assert!(users.iter().any(|own| own == name) || harmless.contains(&name), "{name}");
    }
    let stored = crate::support::files_under(&offshoot.home());
    assert!(stored.values().all(|bytes| !String::from_utf8_lossy(bytes).contains("token-in-the-command")));
}
