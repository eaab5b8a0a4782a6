//! `offshoot export`, and the Harbor adapter. `.ci/suites/harbor.sh` installs Harbor.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use offshoot_testkit::{Reply, Repo, Running, Server, Usage, buggy, script};
use serde_json::{Value, json};

use crate::support::{BINARY, ONCE, offshoot};

fn read(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Exports a run with a malformed call, a silent turn, a compaction, and a hinted branch that redoes the edit.
fn export_an_eventful_run(repo: &Repo) -> Vec<PathBuf> {
    let steps = [
        Reply::bash("cat stats.py").and(Reply::bash("seq 3000")).saying("Reading.").thinking("Where is it?"),
        Reply::raw_call("bash", "{\"command\": "),
        Reply::text("No call."),
        buggy::edit(buggy::FIX),
    ];
    let server = Server::model(move |prompt| match prompt.index {
        4 => Reply::error(400, "This model's maximum context length is 4096 tokens"),
        5 => Reply::task_done().costing(Usage::new(100, 10)),
        _ => script(&steps, prompt).costing(Usage::new(100, 10)),
    });
    let offshoot = offshoot(repo);
    offshoot
        .solve(&server, buggy::ISSUE, &[ONCE, &["--no-test", "--price", "1000,0", "--budget", "none"]].concat())
        .success();
    offshoot.run(&["retry", "--from", "1:4", "--hint", "Divide truly.", "-n", "1"]).success();
    let output = repo.beside("the exports");
    let printed = offshoot.run(&["export", "--format", "atif", "-o", output.to_str().unwrap()]).success().stdout;
    assert_eq!(fs::read_dir(output).unwrap().count(), printed.lines().count());
    printed.lines().map(PathBuf::from).collect()
}

#[test]
fn each_attempt_is_a_trajectory_and_inherited_steps_are_not_counted_again() {
    let repo = Repo::buggy();
    let [first, branch] = <[_; 2]>::try_from(export_an_eventful_run(&repo)).unwrap().map(read);
    let column = |trajectory: &Value, field: &str| -> Value {
        trajectory["steps"].as_array().unwrap().iter().map(|step| step[field].clone()).collect()
    };
    let sources = json!(["system", "user", "agent", "agent", "agent", "user", "agent", "system", "agent"]);
    assert_eq!((column(&first, "source"), column(&first, "step_id")), (sources, (1..=9).collect()));
    let reading = &first["steps"][2];
    assert_eq!((&reading["message"], &reading["reasoning_content"]), (&json!("Reading."), &json!("Where is it?")));
    assert_eq!(reading["tool_calls"][0]["arguments"], json!({"command": "cat stats.py"}));
    assert_eq!(reading["observation"]["results"][1]["source_call_id"], reading["tool_calls"][1]["tool_call_id"]);
    assert_eq!(first["steps"][3]["tool_calls"][0]["arguments"], json!({}));

    assert_eq!(
        branch["extra"]["branched_from"],
        json!({"trajectory_id": first["trajectory_id"], "attempt": 1, "step": 4})
    );
    assert_eq!(column(&branch, "is_copied_context"), json!([true, true, true, true, true, true, null, null, null]));
    assert!(branch["steps"][6]["message"].as_str().unwrap().contains("Divide truly."));
    assert_eq!(
        (&branch["steps"][2]["timestamp"], &branch["steps"][2]["metrics"]),
        (&reading["timestamp"], &Value::Null)
    );
    let tokens = [&first, &branch].map(|it| it["final_metrics"]["total_prompt_tokens"].clone());
    assert_eq!(tokens, [500, 200]);
    assert_ne!(first["extra"]["chosen"], branch["extra"]["chosen"]);
}

#[test]
fn what_cannot_be_exported_is_refused() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    offshoot.run(&["export", "--format", "csv", "-o", "out"]).exits(2).says("atif");
    offshoot.run(&["export", "--format", "atif", "-o", "out"]).exits(2).says("no runs");
    offshoot
        .solve(&Server::scripted(buggy::attempt(buggy::FIX)), buggy::ISSUE, &[ONCE, &["--no-test"]].concat())
        .success();
    offshoot.run(&["export", "--format", "atif", "-o", buggy::FILE]).exits(2).says("another -o");
}

/// A program of the Python environment that has Harbor.
fn harbor_program(name: &str) -> Command {
    let mut command = Command::new(Path::new(&std::env::var_os("HARBOR_PREFIX").unwrap()).join("bin").join(name));
    command.envs([
        ("HARBOR_TELEMETRY", "off"),
        ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
        ("PYTHONDONTWRITEBYTECODE", "1"),
    ]);
    command
}

fn validate(trajectory: &Path) {
    Running::start(harbor_program("python").args(["-m", "harbor.utils.trajectory_validator"]).arg(trajectory))
        .wait()
        .success();
}

#[test]
#[ignore = "needs Harbor"]
fn needs_harbor_its_validator_accepts_the_exports() {
    let repo = Repo::buggy();
    export_an_eventful_run(&repo).iter().for_each(|path| validate(path));
}

#[test]
#[ignore = "needs Harbor and Docker"]
fn needs_harbor_a_task_is_solved_through_the_adapter() {
    let check = "cd /testbed; python3 -c 'import calc; assert calc.add(2, 3) == 5' && test ! -e scratch";
    let task = Repo::with_files(&[
        ("instruction.md", "add(2, 3) isn't 5; `touch scratch` and $(touch scratch) are only text.".into()),
        ("task.toml", "[environment]\ndocker_image = \"offshoot-test/conda\"\n".into()),
        // So that the container reaches the scripted model on loopback.
        ("environment/docker-compose.yaml", "services:\n  main:\n    network_mode: host\n".into()),
        ("tests/test.sh", format!("#!/bin/bash\n{check}\necho $(($? == 0)) >/logs/verifier/reward.txt\n")),
    ]);
    let steps = [
        Reply::bash("command -v python; echo key=$OFFSHOOT_API_KEY."),
        Reply::str_replace("calc.py", "a - b", "a + b"),
    ];
    let server = Server::model(move |prompt| script(&steps, prompt).costing(Usage::new(100, 10)));
    let binary = std::env::var("OFFSHOOT_STATIC_BINARY").unwrap_or(BINARY.into());
    let flags = format!("flags=--base-url {} --strategy sample --selector vote -n 2 --no-test", server.base_url());
    let mut harbor = harbor_program("harbor");
    harbor.args([
        "run",
        "--agent",
        "offshoot_harbor:Offshoot",
        "--model",
        "chat/scripted",
        "--job-name",
        "job",
        "--yes",
    ]);
    harbor.args(["--ak", &format!("binary={binary}"), "--ak", &flags, "--no-delete", "--path"]).arg(task.path());
    harbor.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../../integrations/harbor"));
    harbor
        .env("OFFSHOOT_API_KEY", "a-key-for-the-model-alone")
        .env("HOME", task.beside(""))
        .current_dir(task.beside(""));
    let outcome = Running::start(&mut harbor).wait().success();

    let mut trials = fs::read_dir(task.beside("jobs/job")).unwrap().map(|entry| entry.unwrap().path());
    let trial = trials.find(|path| path.is_dir()).unwrap();
    let result = read(trial.join("result.json"));
    assert_eq!(result["verifier_result"]["rewards"]["reward"], 1.0, "{result:#}\n{}", outcome.stdout);
    assert_eq!(result["agent_result"]["n_input_tokens"], 600);
    assert!(server.results()[0].contains("/envs/testbed/bin/python\nkey=."), "{:?}", server.results());
    assert_eq!(server.requests()[0].header("authorization"), Some("Bearer a-key-for-the-model-alone"));
    validate(&trial.join("agent/trajectory.json"));
}
