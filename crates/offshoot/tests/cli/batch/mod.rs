//! `offshoot batch`.

mod experiments;
mod harnesses;
mod images;
mod local;
mod slurm;
mod sources;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use offshoot_testkit::{Offshoot, Outcome, Prompt, Reply, Repo, Running, Server, Usage, script, wait_until};
use serde_json::{Value, json};

use crate::support::{BINARY, crash_moments};

const ONE_ATTEMPT: &[&str] = &["-n", "1", "--strategy", "sample", "--selector", "vote", "--no-test"];

/// A repository, with an instances file and an output directory beside it.
struct Batch {
    repo: Repo,
    offshoot: Offshoot,
}

impl Batch {
    fn new() -> Batch {
        let repo = Repo::buggy();
        Batch { offshoot: Offshoot::new(BINARY, repo.path().parent().unwrap()), repo }
    }

    /// Tasks `t0`, `t1` and so on, on the repository.
    fn of(count: usize) -> Batch {
        let batch = Batch::new();
        batch.write((0..count).map(|number| batch.task(number)));
        batch
    }

    fn env(self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Batch {
        Batch { offshoot: self.offshoot.env(name, value), ..self }
    }

    fn task(&self, number: usize) -> Value {
        json!({"instance_id": format!("t{number}"), "problem_statement": issue(number), "repo_path": self.repo.path()})
    }

    fn write(&self, lines: impl IntoIterator<Item = impl std::fmt::Display>) {
        let text: String = lines.into_iter().map(|line| format!("{line}\n")).collect();
        fs::write(self.repo.beside("tasks.jsonl"), text).unwrap();
    }

    fn command(&self, source: &str, server: &Server, arguments: &[&str]) -> Command {
        let model = ["-m", "chat/scripted", "--base-url", &server.base_url()];
        self.offshoot.command(&[&["batch", source, "-o", "the output", "--json"], &model[..], arguments].concat())
    }

    fn start(&self, server: &Server, arguments: &[&str]) -> Running {
        Running::start(self.command("tasks.jsonl", server, arguments).args(ONE_ATTEMPT))
    }

    fn run(&self, server: &Server, arguments: &[&str]) -> Outcome {
        self.start(server, arguments).wait()
    }

    fn output(&self, path: &str) -> PathBuf {
        self.repo.beside("the output").join(path)
    }

    fn patches(&self) -> BTreeMap<String, String> {
        let text = fs::read_to_string(self.output("predictions.jsonl")).unwrap();
        let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let field = |line: &Value, name: &str| line[name].as_str().unwrap().to_owned();
        let patches: BTreeMap<_, _> =
            lines.iter().map(|it| (field(it, "instance_id"), field(it, "model_patch"))).collect();
        assert_eq!(patches.len(), lines.len(), "an id is repeated");
        patches
    }

    /// Kills the batch again and again, each time within `longest` of its start or of a model call, then finishes it.
    fn survives_kills(&self, tasks: usize, longest: Duration, after_each: impl Fn()) {
        let (server, moments, mut known) = (Server::model(solve), crash_moments(longest), BTreeMap::new());
        for (kill, moment) in moments.iter().enumerate() {
            let (before, mut running) = (server.request_count(), self.start(&server, &["-w", "2"]));
            wait_until("a call", || kill % 2 == 1 || server.request_count() > before || running.has_exited());
            std::thread::sleep(*moment);
            running.kill();
            after_each();
            if self.output("predictions.jsonl").exists() {
                let patches = self.patches();
                assert!(known.iter().all(|(id, patch)| patches.get(id) == Some(patch)), "{known:?} became {patches:?}");
                known = patches.into_iter().filter(|(_, patch)| !patch.is_empty()).collect();
            }
        }
        self.run(&server, &["-w", "2"]).success();
        self.assert_each_has_its_own_patch(tasks);
        assert!(server.request_count() <= 3 * tasks + 2 * moments.len(), "{} calls", server.request_count());
    }

    fn assert_each_has_its_own_patch(&self, count: usize) {
        let patches = self.patches();
        assert_eq!(patches.len(), count);
        for number in 0..count {
            let patch = &patches[&format!("t{number}")];
            assert!(
                patch.contains(&format!("+# solves {number}\n")) && patch.matches("solves").count() == 1,
                "{patch}"
            );
        }
    }
}

fn issue(number: usize) -> String {
    format!("Please solve <task {number}>.")
}

fn task_of(prompt: &Prompt) -> usize {
    let body = prompt.body.to_string();
    body.split_once("<task ").unwrap().1.split_once('>').unwrap().0.parse().unwrap()
}

/// Three calls, which leave a line that names the task. At `--price 1000,0` each costs ten cents.
fn solve(prompt: &Prompt) -> Reply {
    let edit = Reply::bash(format!("echo '# solves {}' >> stats.py", task_of(prompt)));
    script(&[edit, Reply::bash("cat stats.py")], prompt).costing(Usage::new(100, 10))
}

fn write_program(path: &Path, script: &str) {
    // By another process: a descriptor open for writing here could leak into another test's child, and make it busy.
    let written = Command::new("sh")
        .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#])
        .arg(path)
        .arg(script)
        .status();
    assert!(written.unwrap().success());
}
