//! Rows in the shapes of other data sets than SWE-bench.

use std::fs;

use offshoot_testkit::buggy::{BUG, FILE, FIX};
use offshoot_testkit::{Reply, Running, Server};
use serde_json::{Value, json};

use super::images::docker;
use super::sources::parquet_of;
use super::{Batch, ONE_ATTEMPT, solve, write_program};

const SMITH_ID: &str = "lab__calc.1a2b3c4d.func_basic__x1";

fn harness_predictions(batch: &Batch) -> Value {
    serde_json::from_slice(&fs::read(batch.output("predictions.json")).unwrap()).unwrap()
}

/// An image that is `offshoot-test/conda` after these commands.
struct Image(String);

impl Image {
    fn after(commands: &str) -> Image {
        let name = format!("offshoot-{}", fastrand::u32(..));
        docker(&["run", "--name", &name, "--network=none", "offshoot-test/conda", "bash", "-ec", commands]);
        docker(&["commit", &name, &name]);
        docker(&["rm", &name]);
        Image(name)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["image", "rm", &self.0]).output();
    }
}

#[test]
fn a_pro_task_is_told_its_requirements_and_is_predicted_in_its_harnesss_form() {
    let (batch, server) = (Batch::new(), Server::model(solve));
    let mut row = batch.task(0);
    (row["requirements"], row["interface"], row["dockerhub_tag"]) = ("MUST-ADD".into(), "NEW-NAME".into(), "t".into());
    row["before_repo_set_cmd"] = "git checkout CANARY -- tests".into();
    batch.write([row]);
    batch.run(&server, &[]).success();
    let request = server.prompts()[0].body.to_string();
    assert!(request.contains("MUST-ADD") && request.contains("NEW-NAME") && !request.contains("CANARY"));
    let expected = json!([{"instance_id": "t0", "patch": batch.patches()["t0"], "prefix": "offshoot"}]);
    assert_eq!(harness_predictions(&batch), expected);
}

#[test]
fn a_live_row_in_parquet_asks_for_its_own_image_and_is_predicted_by_id() {
    let batch = Batch::new();
    let row = json!({"instance_id": "Lab__calc-1", "problem_statement": "x", "all_hints_text": "CANARY"});
    fs::write(batch.repo.beside("tasks.parquet"), parquet_of(&row)).unwrap();
    let engine = batch.repo.beside("engine");
    write_program(&engine, "echo 'No such image' >&2; exit 1");
    let (batch, server) = (batch.env("OFFSHOOT_DOCKER", &engine), Server::model(solve));
    let outcome = Running::start(&mut batch.command("tasks.parquet", &server, ONE_ATTEMPT)).wait();
    outcome.exits(3).says("docker.io/starryzhang/sweb.eval.x86_64.lab_1776_calc-1:latest");
    assert_eq!(harness_predictions(&batch)["Lab__calc-1"]["model_patch"], "");
}

#[test]
fn a_smith_task_starts_on_its_branch_and_cannot_read_the_code_before_the_bug() {
    let batch = Batch::new();
    let (repo, buggy) = (&batch.repo, batch.repo.read(FILE));
    repo.commit_files(&[(FILE, buggy.replace(BUG, FIX))]);
    repo.git(&["checkout", "-qb", SMITH_ID]);
    repo.commit_files(&[(FILE, &buggy)]);
    repo.git(&["checkout", "-q", "-"]);
    batch.write([json!({"instance_id": SMITH_ID, "problem_statement": "x", "repo_path": repo.path()})]);
    let server = Server::scripted([
        Reply::bash("git log --all --format=%s; git cat-file --batch-all-objects --batch | grep -a return"),
        Reply::str_replace(FILE, BUG, FIX),
    ]);
    batch.run(&server, &[]).success();
    let seen = &server.results()[0];
    assert!(seen.starts_with("Base\n") && seen.contains(BUG) && !seen.contains(FIX), "{seen}");
    assert!(batch.patches()[SMITH_ID].contains(FIX));
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_a_smith_branch_is_found_in_the_image_or_fetched_and_the_answer_is_gone() {
    let image = Image::after(&format!(
        "git update-ref refs/remotes/origin/{SMITH_ID} $(git commit-tree -p later -m Bug main^{{tree}})
        git checkout -q later; mkdir __pycache__; echo FUTURE-FIX >__pycache__/calc.cpython-311.pyc"
    ));
    let (batch, [fetched, missing]) = (Batch::new(), ["2", "3"].map(|end| format!("{SMITH_ID}{end}")));
    batch.repo.git(&["branch", &fetched]);
    let row =
        |id: &str| json!({"instance_id": id, "problem_statement": "x", "image_name": image.0, "repo": "swesmith/calc"});
    batch.write([SMITH_ID, &fetched, &missing].map(row));
    let mirror = format!("url.{}.insteadOf", batch.repo.path().display());
    let batch = batch.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_KEY_0", mirror);
    let batch = batch.env("GIT_CONFIG_VALUE_0", "https://github.com/swesmith/calc");
    let look = "{ git log --all --format=%s; git cat-file --batch-all-objects --batch | grep -a FUTURE.FIX
        grep -rls FUTURE.FIX /testbed /.offshoot/base; git status --short; cat *.py; } >/tmp/seen; cp /tmp/seen listing.txt";
    batch.run(&Server::scripted([Reply::bash(look)]), &[]).exits(3).says(&format!("has no branch {missing}"));
    let patches = batch.patches();
    assert!(patches[SMITH_ID].ends_with("@@\n+Base\n+def add(a, b):\n+    return a - b\n"), "{patches:?}");
    assert!(patches[&fetched].contains(BUG) && !patches[&fetched].contains("FUTURE"), "{patches:?}");
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_pro_and_live_repositories_are_found_where_their_harnesses_look() {
    let image = Image::after("echo installed >README; cp -a /testbed /app; rm -r .git; cp -a /app calc");
    let row = |id: &str, mark: &str| json!({"instance_id": id, "problem_statement": "x", "image": image.0, "base_commit": "main", mark: "y"});
    let batch = Batch::new();
    batch.write([row("pro", "dockerhub_tag"), row("live", "all_hints_text")]);
    let look = "{ pwd; cat README; git log --all --format=%s -- calc.py; git fsck 2>&1; } >listing.txt";
    batch.run(&Server::scripted([Reply::bash(look)]), &[]).success();
    let patches = batch.patches();
    assert!(patches["pro"].ends_with("+/app\n+A calculator.\n+Add the calculator\n"), "{patches:?}");
    assert!(patches["live"].ends_with("+/testbed/calc\n+installed\n+Add the calculator\n"), "{patches:?}");
}
