//! A batch as an experiment: its settings, more attempts, grading, and `eval` on it.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use offshoot_testkit::buggy::{self, FIX, NON_FIX, OTHER_FIX, REGRESSION};
use offshoot_testkit::{Outcome, Prompt, Reply, Running, Server, Usage, script};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Batch, task_of};
use crate::selectors::number_of;

const OUTPUT: &str = "the output";
/// What each task's attempts write, in turn.
const EDITS: [[&str; 4]; 2] = [[NON_FIX, NON_FIX, FIX, OTHER_FIX], [FIX, REGRESSION, REGRESSION, REGRESSION]];

/// An attempt is three calls, and at the price that [`run`] gives, a call costs ten cents. As a judge it is right.
fn model() -> Server {
    let made = Mutex::new(HashMap::new());
    Server::model(move |prompt| {
        let reply = match prompt.depth() {
            _ if prompt.is_review() => Reply::review(if writes_a_fix(prompt) { 90 } else { 10 }, &[]),
            _ if asks_for(prompt, "value") => {
                let value = if writes_a_fix(prompt) { 90 } else { 20 };
                Reply::json(json!({"explanation": "Read it.", "feedback": "Go on.", "value": value}))
            }
            _ if asks_for(prompt, "choice") => {
                Reply::json(json!({"explanation": "Read it.", "choice": number_of(prompt, FIX).unwrap_or(1)}))
            }
            1 => {
                let (task, mut made) = (task_of(prompt), made.lock());
                let turn = *made.entry(task).and_modify(|turn| *turn += 1).or_insert(0);
                buggy::edit(EDITS[task][turn % 4])
            }
            _ => script(&[Reply::bash("cat stats.py")], prompt),
        };
        reply.costing(Usage::new(1000, 0))
    })
}

fn asks_for(prompt: &Prompt, field: &str) -> bool {
    prompt.schema.is_some() && prompt.raw.contains(&format!("\"{field}\":{{"))
}

fn writes_a_fix(prompt: &Prompt) -> bool {
    [FIX, OTHER_FIX].iter().any(|fix| prompt.mentions(&format!("+    return {fix}\n")))
}

fn run(batch: &Batch, server: &Server, arguments: &[&str]) -> Outcome {
    let usual = ["--strategy", "sample", "--selector", "vote", "--no-test", "-j", "1", "--price", "100,0"];
    Running::start(batch.command("tasks.jsonl", server, &usual).args(arguments)).wait()
}

fn eval(batch: &Batch, arguments: &[&str]) -> Outcome {
    batch.offshoot.run(&[&["eval", OUTPUT], arguments].concat())
}

/// Each prediction of a file, as its id, its patch, and whether that is right.
fn predictions(file: &Path) -> Vec<(String, String, bool)> {
    let read = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        assert_eq!(line["model_name_or_path"], "offshoot/chat/scripted");
        let [id, patch] = ["instance_id", "model_patch"].map(|name| line[name].as_str().unwrap().to_owned());
        let is_right = [FIX, OTHER_FIX].iter().any(|fix| patch.contains(&format!("+    return {fix}\n")));
        (id, patch, is_right)
    };
    fs::read_to_string(file).unwrap().lines().map(read).collect()
}

/// Leaves the logs that the harness does, and returns how many patches it graded.
fn grade_file(batch: &Batch, file: &str) -> usize {
    let (file, logs) = (batch.repo.beside(file), batch.repo.beside("logs/run_evaluation"));
    let grade = |(id, patch, is_right): &(String, String, bool)| {
        let logs = logs.join(file.file_stem().unwrap()).join("offshoot__chat__scripted").join(id);
        fs::create_dir_all(&logs).unwrap();
        fs::write(logs.join("patch.diff"), patch).unwrap();
        let report = json!({id: {"patch_is_None": false, "patch_exists": true, "resolved": is_right}});
        match patch.contains(REGRESSION) {
            true => fs::write(logs.join("run_instance.log"), "INFO - >>>>> Patch Apply Failed:\n").unwrap(),
            false => fs::write(logs.join("report.json"), report.to_string()).unwrap(),
        }
    };
    predictions(&file).iter().map(grade).count()
}

fn grade(batch: &Batch, directory: &str) -> usize {
    let files = batch.offshoot.run(&["export", directory, "-o", "candidates"]).success().stdout;
    files.lines().map(|file| grade_file(batch, file)).sum()
}

fn graded(arguments: &[&str]) -> (Batch, Server) {
    let (batch, server) = (Batch::of(2), model());
    run(&batch, &server, arguments).success();
    grade(&batch, OUTPUT);
    (batch, server)
}

/// The figure at `pointer` in each row, to the thousandth.
fn column(rows: &Value, pointer: &str) -> Vec<f64> {
    let figure = |row: &Value| (row.pointer(pointer).unwrap().as_f64().unwrap() * 1e3).round() / 1e3;
    rows.as_array().unwrap().iter().map(figure).collect()
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn the_settings_are_recorded_and_another_method_in_the_same_directory_is_refused() {
    let (batch, server) = (Batch::of(2), model());
    let refusing = Server::model(|_| Reply::error(401, "no such key"));
    run(&batch, &refusing, &["-n", "4", "--strategy", "replay"]).exits(3);
    run(&batch, &server, &["-n", "2", "--slice", ":1"]).success();
    let (settings, calls) = (read_json(&batch.output("settings.json")), server.request_count());
    assert_eq!(
        ["strategy", "selector", "attempts"].map(|it| settings[it].clone()),
        [json!("sample"), json!("vote"), json!(2)]
    );
    for (flags, named) in [
        (["--strategy", "replay"], "`strategy` is \"sample\", not \"replay\""),
        (["--selector", "judge"], "`selector`"),
        (["--seed", "4000000000"], "`seed`"),
        (["-m", "chat/other"], "solved by chat/scripted"),
        (["--temperature", "0.5"], "`coders.temperature`"),
        (["--max-steps", "7"], "`max_steps`"),
        (["-n", "1"], "-n 2, which can only be raised"),
    ] {
        run(&batch, &server, &[&["-n", "2"], &flags[..]].concat()).exits(2).says(named);
    }
    assert_eq!((server.request_count(), &read_json(&batch.output("settings.json"))), (calls, &settings));
    run(&batch, &model(), &["-n", "2", "--budget", "5", "-j", "2"]).success();
    assert_eq!(read_json(&batch.output("settings.json"))["seed"], settings["seed"]);
}

#[test]
fn a_directory_of_the_first_release_resumes_grows_and_refuses_another_method() {
    let (batch, server) = (Batch::of(2), model());
    run(&batch, &server, &["-n", "1", "--slice", ":1", "--seed", "7"]).success();
    let mut result = read_json(&batch.output("tasks/t0/result.json"));
    result.as_object_mut().unwrap().remove("allowed").unwrap();
    fs::write(batch.output("tasks/t0/result.json"), result.to_string()).unwrap();
    fs::remove_file(batch.output("settings.json")).unwrap();

    run(&batch, &server, &["-n", "1", "--strategy", "replay"]).exits(2).says("`strategy`");
    run(&batch, &server, &["-n", "1"]).success();
    assert_eq!((server.request_count(), &read_json(&batch.output("settings.json"))["seed"]), (6, &json!(7)));
    run(&batch, &server, &["-n", "2", "--seed", "7"]).success();
    assert_eq!(server.request_count(), 12);
}

#[test]
fn raising_n_pays_only_for_the_new_attempts_and_earlier_grades_still_count() {
    let (batch, server) = graded(&["-n", "2"]);
    eval(&batch, &["--reports", "logs"]).success();
    fs::remove_dir_all(batch.repo.beside("logs")).unwrap();
    for _ in 0..2 {
        run(&batch, &server, &["-n", "3"]).success();
        assert_eq!(server.request_count(), 2 * 3 * 3);
    }
    assert_eq!(grade(&batch, OUTPUT), 1, "of the two new attempts, one repeats a patch");
    let report = eval(&batch, &["--reports", "logs", "--json"]).success().json();
    assert_eq!(column(&report["by_attempts"], "/perfect"), [0.5, 0.5, 1.0]);
}

#[test]
fn a_larger_n_that_was_tried_on_some_tasks_leaves_all_to_be_scored_at_the_old_sizes() {
    let (batch, server) = graded(&["-n", "2"]);
    run(&batch, &server, &["-n", "3", "--slice", "1:"]).success();
    let report = eval(&batch, &["--reports", "logs", "--json"]).success().json();
    assert_eq!(["tasks", "outgrown", "unfinished"].map(|it| report[it].as_u64().unwrap()), [1, 1, 0]);
    assert!(eval(&batch, &[]).success().stdout.contains("under --sizes within their own: 1"));
    eval(&batch, &["--only", "t0"]).exits(2).says("smaller --sizes");

    let report = eval(&batch, &["--sizes", "1,2", "--against", OUTPUT, "--json"]).success().json();
    assert_eq!((&report["tasks"], &report["against"]["tasks"]), (&json!(2), &json!(1)));
    assert_eq!(column(&report["by_attempts"], "/random"), [0.5, 0.25]);
}

#[test]
fn tasks_that_their_budget_stopped_are_counted() {
    let (batch, _server) = graded(&["-n", "20", "--budget", "1", "--slice", ":1"]);
    let table = eval(&batch, &["--reports", "logs"]).success().stdout;
    assert!(table.contains("their budget stopped, which count with the attempts that they made: 1"), "{table}");
}

#[test]
fn a_tasks_own_report_is_read_as_the_harness_writes_it_on_windows() {
    let (batch, _server) = graded(&["-n", "1", "--slice", "1:"]);
    let run = fs::read_dir(batch.repo.beside("logs/run_evaluation")).unwrap().next().unwrap().unwrap();
    let [patch, report] =
        ["patch.diff", "report.json"].map(|it| run.path().join("offshoot__chat__scripted/t1").join(it));
    fs::write(&patch, format!("\u{feff}{}", fs::read_to_string(&patch).unwrap().replace('\n', "\r\n"))).unwrap();
    let report = eval(&batch, &["--reports", report.to_str().unwrap(), "--json"]).success().json();
    assert_eq!(report["as_run"]["resolved"], 1.0);
    batch.offshoot.run(&["export", OUTPUT, "-o", "out", "--format", "atif"]).exits(2).says("/tasks/ID");
}

#[test]
fn a_directory_of_the_first_release_is_scored_with_its_own_models_and_settings() {
    let (batch, server) =
        graded(&["-n", "2", "--slice", "1:", "--max-steps", "9", "--role-model", "selector=chat/judge"]);
    fs::remove_file(batch.output("settings.json")).unwrap();
    let report = eval(&batch, &["--reports", "logs", "--selector", "judge", "--json"]).success().json();
    assert_eq!(report["settings"]["max_steps"], 9);
    assert!(server.prompts().last().unwrap().raw.contains(r#""model":"judge""#));
}

#[test]
fn after_n_is_raised_branches_start_from_the_edits_of_steps_that_were_cleaned_up() {
    let batch = Batch::of(1);
    let steps =
        [Reply::bash("cat stats.py"), buggy::edit(FIX), Reply::bash("cat stats.py").saying("So.\n\n".repeat(9))];
    let server = Server::scripted(steps);
    let replay =
        |attempts| run(&batch, &server, &["--strategy", "replay", "--seed", "1", "--price", "0,0", "-n", attempts]);
    replay("1").success();
    replay("8").success();
    let outcome = batch.offshoot.run(&["show", "the output/tasks/t0", "--json"]).success().json();
    let candidates = outcome["candidates"].as_array().unwrap();
    let is_rebuilt = |it: &Value| it["branched_from"]["attempt"] == 1 && it["branched_from"]["step"].as_u64() > Some(2);
    assert!(candidates.len() == 8 && candidates.iter().any(is_rebuilt), "{outcome}");
    assert!(candidates.iter().all(|candidate| candidate["patch"] == candidates[0]["patch"]));
    let after_reading = server.prompts().into_iter().filter(|prompt| prompt.depth() == 3);
    assert!(after_reading.into_iter().all(|prompt| prompt.last_result().contains(&format!("return {FIX}"))));
}

#[test]
fn a_repository_that_has_moved_on_gets_no_more_attempts() {
    let (batch, server) = (Batch::of(1), model());
    run(&batch, &server, &["-n", "1"]).success();
    let patches = batch.patches();
    batch.repo.commit_files(&[(buggy::FILE, batch.repo.read(buggy::FILE) + "# Later.\n")]);
    run(&batch, &server, &["-n", "2"]).exits(3).says("has changed since");
    assert_eq!((server.request_count(), batch.patches()), (3, patches));
    batch.repo.git(&["reset", "--hard", "HEAD~"]);
    run(&batch, &server, &["-n", "2"]).success();
    assert_eq!(server.request_count(), 6);
}

#[test]
fn selectors_choose_again_from_the_same_candidates_each_at_its_own_cost() {
    let (batch, server) = graded(&["-n", "3"]);
    let (before, predicted) = (server.request_count(), batch.patches());
    let flags = ["--reports", "logs", "--selectors", "vote,judge,review"];
    let report = eval(&batch, &[&flags[..], &["--json", "--plots", "figures"]].concat()).success().json();
    let rows = &report["by_attempts"];
    assert_eq!(column(rows, "/cost/usd"), [0.3, 0.6, 0.9]);
    assert_eq!(column(rows, "/random"), [0.5, 0.25, 0.333]);
    assert_eq!(column(rows, "/perfect"), [0.5, 0.5, 1.0]);
    assert_eq!(column(rows, "/pass_at_k"), [0.333, 0.667, 1.0]);
    assert_eq!(column(&rows[2]["selectors"], "/resolved"), [0.0, 1.0, 1.0]);
    assert_eq!(column(rows, "/selectors/0/cost/usd"), [0.0; 3]);
    assert_eq!(column(rows, "/selectors/1/cost/usd"), [0.0, 0.05, 0.1]);
    assert_eq!(column(rows, "/selectors/2/cost/usd"), [0.1, 0.15, 0.2]);
    assert_eq!(
        (&report["as_run"]["resolved"], &report["selectors"][1]["score"]["gap_closed"]),
        (&json!(0.0), &json!(1.0))
    );
    let asked = &server.prompts()[before..];
    assert!(asked.iter().all(|prompt| prompt.tools.is_empty()), "no attempt is made");
    assert_eq!(asked.iter().filter(|prompt| prompt.is_review()).count(), 4, "no review is paid for twice");
    for name in ["attempts", "cost"] {
        let picture = fs::read_to_string(batch.repo.beside(&format!("figures/{name}.svg"))).unwrap();
        assert!(["perfect", "random", "vote", "judge", "review"].iter().all(|it| picture.contains(&format!(">{it}<"))));
    }

    let calls = server.request_count();
    let table = eval(&batch, &flags[2..]).success().stdout;
    assert!(["100.0% +$0.100", "pass@k", "coder $0.900"].iter().all(|it| table.contains(it)), "{table}");
    assert_eq!((server.request_count(), batch.patches()), (calls, predicted));
    for (position, resolved) in [("0", 0.5), ("2", 0.5), ("1", 0.0)] {
        let own = eval(&batch, &["--selector-command", &format!("echo {position}"), "--sizes", "3", "--json"]);
        assert_eq!(column(&own.success().json()["by_attempts"], "/selectors/0/resolved"), [resolved]);
    }
}

#[test]
fn a_selector_whose_budget_runs_out_says_how_many_tasks_it_judged_and_can_go_on() {
    let (batch, server) = graded(&["-n", "3"]);
    let before = server.request_count();
    let flags = ["--reports", "logs", "--selector", "judge", "--sizes", "3", "-w", "1", "--price", "0,1000"];
    let judge = Server::model(|_| Reply::json(json!({"explanation": "", "choice": 1})).costing(Usage::new(0, 1000)));
    let url = judge.base_url();
    let flags = [&flags[..], &["--max-output-tokens", "1000", "--base-url", &url, "--budget", "1.5"]].concat();
    let table = eval(&batch, &flags).success().stdout;
    assert!(table.contains("1 of 2 judged") && table.contains("budget ran out"), "{table}");
    assert!(!eval(&batch, &flags).success().stdout.contains("judged"));
    assert_eq!((judge.request_count(), server.request_count()), (2, before));
}

#[test]
fn tree_search_is_scored_against_iterations_and_its_saving_may_be_negative() {
    let search = ["--strategy", "mcts", "--selector", "value", "--slice", ":1", "--price", "10,0"];
    let (batch, server) = graded(&[&search[..], &["-n", "1"]].concat());
    run(&batch, &server, &[&search[..], &["-n", "2"]].concat()).success();
    grade(&batch, OUTPUT);
    let (before, flags) = (server.request_count(), ["--reports", "logs", "--selector", "value", "--plots", "figures"]);
    let report = eval(&batch, &[&flags[..], &["--json"]].concat()).success().json();
    let rows = &report["by_iterations"];
    let (perfect, cost) = (column(rows, "/perfect"), column(rows, "/cost/usd"));
    assert_eq!((perfect[0], perfect[perfect.len() - 1]), (0.0, 1.0));
    assert_eq!(column(rows, "/selectors/0/resolved"), perfect);
    assert!(cost.is_sorted() && (cost[cost.len() - 1] - 0.01 * before as f64).abs() < 1e-6, "{cost:?}");
    assert_eq!((server.request_count(), column(&report["by_attempts"], "/size")), (before, vec![1.0, 2.0]));
    assert!(report["by_attempts"][0]["pass_at_k"].is_null(), "its paths are not independent");
    assert!(batch.repo.beside("figures/iterations.svg").exists());

    let outcome = batch.offshoot.run(&["show", "the output/tasks/t0", "--json"]).success().json();
    let extra = 1000 * before as i64 - outcome["savings"]["baseline_tokens"].as_i64().unwrap();
    assert!(extra > 0 && outcome["savings"]["cost_usd"].as_f64() < Some(0.0), "{outcome}");
    assert_eq!((&outcome["savings"]["tokens"], &report["saving"]["tokens"]), (&json!(-extra), &json!(-extra)));
    assert!(eval(&batch, &[]).success().stdout.contains("Saved in all: -$0."));
    assert!(batch.offshoot.run(&["show", "the output/tasks/t0"]).success().stdout.contains("about -$0."));
}

#[test]
fn two_batches_are_compared_task_by_task_from_their_predictions_alone() {
    let batch = Batch::of(2);
    run(&batch, &model(), &["-n", "3", "--selector", "judge"]).success();
    run(&batch, &model(), &["-n", "1", "-o", "single"]).success();
    eval(&batch, &[]).exits(2).says("has no grade").says("offshoot export");
    fs::copy(batch.repo.beside("single/predictions.jsonl"), batch.repo.beside("single.jsonl")).unwrap();
    assert_eq!(grade_file(&batch, "the output/predictions.jsonl") + grade_file(&batch, "single.jsonl"), 4);

    let flags = ["--reports", "logs", "--against", "single"];
    let report = eval(&batch, &[&flags[..], &["--json"]].concat()).success().json();
    let against = &report["against"];
    assert_eq!(
        (&against["difference"], &against["only_this"], &against["only_other"]),
        (&json!(0.5), &json!(["t0"]), &json!([]))
    );
    assert!(against["difference_interval"][0].as_f64() < Some(0.0), "two tasks show nothing");
    assert_eq!(column(&json!([against]), "/cost_change"), [2.333]);
    assert_eq!((&report["ungraded"], &report["by_attempts"]), (&json!(1), &json!([])));
    let table = eval(&batch, &flags).success().stdout;
    assert!(["+50.0 points", "+233.3%", "Still to grade: 1"].iter().all(|it| table.contains(it)), "{table}");
    eval(&batch, &["--selector", "vote"]).exits(2).says("no grade for 1 candidate");
}

#[test]
fn the_harnesss_summaries_are_enough_and_what_it_failed_on_is_exported_again() {
    let batch = Batch::of(2);
    run(&batch, &model(), &["-n", "3"]).success();
    let export = || batch.offshoot.run(&["export", OUTPUT, "-o", "candidates"]).success();
    for file in export().says("written: 4").stdout.lines().map(|file| batch.repo.beside(file)) {
        let graded = predictions(&file);
        let ids = |kind: &str| {
            let kind_of = |patch: &str, is_right| {
                [["unresolved", "resolved"][usize::from(is_right)], "error"][usize::from(patch.contains(REGRESSION))]
            };
            Vec::from_iter(graded.iter().filter(|it| kind_of(&it.1, it.2) == kind).map(|it| it.0.clone()))
        };
        let summary =
            json!({"resolved_ids": ids("resolved"), "unresolved_ids": ids("unresolved"), "error_ids": ids("error")});
        let name = format!("offshoot__chat__scripted.{}.json", file.file_stem().unwrap().display());
        fs::write(batch.repo.beside(&name), format!("\u{feff}{summary:#}").replace('\n', "\r\n")).unwrap();
    }
    let report = eval(&batch, &["--reports", ".", "--json"]).success().json();
    assert_eq!(
        (column(&report["by_attempts"], "/perfect"), &report["harness_errors"]),
        (vec![0.5, 0.5, 1.0], &json!(1))
    );
    export().says("written: 1. Graded already: 3");
    eval(&batch, &["--reports", "nowhere"]).exits(2).says("Check --reports");
}

#[test]
fn every_command_that_show_suggests_for_a_task_works_and_its_reason_counts_truly() {
    let batch = Batch::of(1);
    run(&batch, &model(), &["-n", "3", "--selector", "judge"]).success();
    let show =
        |flags: &[&str]| batch.offshoot.run(&[&["show", "the output/tasks/t0"], flags].concat()).success().stdout;
    let shown = [show(&[]), show(&["--attempt", "1"]), show(&["--step", "1:1"])].concat();
    assert!(shown.contains("the judge read 2 distinct patches, and chose attempt 3"), "{shown}");
    let suggested = shown.lines().filter_map(|line| line.split_once("offshoot ")?.1.split("  ").next());
    let works = |command: &str| {
        let words = shlex::split(&command.replace("STEP", "1")).unwrap();
        batch.offshoot.run(&crate::select::words(&words)).success()
    };
    assert_eq!(suggested.map(works).count(), 2, "{shown}");
}
