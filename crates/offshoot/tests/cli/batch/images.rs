//! Batches in container images. `.ci/test-images.sh` makes those that the real engine needs.

use std::fs;
use std::process::Command;
use std::time::Duration;

use offshoot_testkit::buggy::{BUG, FILE, FIX, ISSUE};
use offshoot_testkit::{Offshoot, Reply, Repo, Running, Server, script, wait_until};
use serde_json::{Value, json};

use super::{Batch, issue, solve, write_program};
use crate::support::{ONCE, offshoot};

fn in_image(number: usize, image: &str) -> Value {
    json!({"instance_id": format!("t{number}"), "problem_statement": issue(number), "image": image})
}

pub fn docker(arguments: &[&str]) -> String {
    let output = Command::new("docker").args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// The ids of the batch's containers, running or not.
fn containers(batch: &Batch) -> Vec<String> {
    let all = docker(&["ps", "--all", "--filter=label=offshoot.run", "--format={{.ID}} {{.Label \"offshoot.run\"}}"]);
    let ours = all.lines().filter(|line| line.contains(batch.output("").to_str().unwrap()));
    ours.map(|line| line[..12].to_owned()).collect()
}

/// With a `docker` on the path that logs its arguments, has an image for `architecture` once `pull` has succeeded,
/// and starts no container.
fn with_fake_docker(repo: &Repo, architecture: &str, pull: &str, store: &str) -> Offshoot {
    let script = format!(
        r#"echo "$*" >>"$0.log"
        case $1 in
            info) echo {store} ;;
            pull) {pull} && touch "$0.pulled" ;;
            image) [ -e "$0.pulled" ] || {{ echo 'No such image' >&2; exit 1; }}
                echo '[{{"Id": "sha256:1", "Architecture": "{architecture}"}}]' ;;
            *) exit 1 ;;
        esac"#
    );
    fs::create_dir(repo.beside("bin")).unwrap();
    write_program(&repo.beside("bin/docker"), &script);
    offshoot(repo).path_first(&repo.beside("bin"))
}

fn calls(repo: &Repo, verb: &str) -> Vec<String> {
    let log = fs::read_to_string(repo.beside("bin/docker.log")).unwrap();
    log.lines().filter(|line| line.starts_with(verb)).map(str::to_owned).collect()
}

#[test]
fn nothing_is_pulled_onto_a_disk_that_is_nearly_full() {
    let (repo, server) = (Repo::buggy(), Server::scripted([]));
    // This file system never has any free space.
    let offshoot = with_fake_docker(&repo, "amd64", "true", "/proc");
    offshoot.solve(&server, ISSUE, &["--image", "app"]).exits(3).says("0 MB are free in /proc").says("--remove-images");
    assert!(calls(&repo, "pull").is_empty() && server.request_count() == 0);
}

#[test]
fn an_image_for_another_machine_is_pulled_and_run_by_its_platform_with_a_notice() {
    let (native, foreign) = if cfg!(target_arch = "aarch64") { ("arm64", "amd64") } else { ("amd64", "arm64") };
    let pull = r#"[ $3 = --platform=linux/amd64 ] || { echo 'no matching manifest for linux' >&2; exit 1; }"#;
    for architecture in [native, foreign] {
        let (repo, server) = (Repo::buggy(), Server::scripted([]));
        let offshoot = with_fake_docker(&repo, architecture, pull, "");
        fs::write(repo.beside("fix.patch"), repo.patch_replacing(FILE, BUG, FIX)).unwrap();
        let arguments = ["--image", "app", "--no-test"];
        let chosen =
            offshoot.run(&[&["select", "../fix.patch", "--selector", "vote"], &arguments[..]].concat()).success();
        assert_eq!(chosen.stderr.contains("emulated"), architecture == foreign, "{}", chosen.stderr);
        offshoot.solve(&server, ISSUE, &[ONCE, &arguments].concat()).exits(3).says("the container did not start");
        assert_eq!(calls(&repo, "pull"), ["pull --quiet -- app", "pull --quiet --platform=linux/amd64 -- app"]);
        let is_named = calls(&repo, "run")[0].contains(&format!("--platform=linux/{architecture}"));
        assert_eq!(is_named, architecture == foreign);
    }
}

#[test]
fn pulls_are_retried_and_a_missing_image_fails_its_task_alone() {
    let batch = Batch::new();
    let (engine, log) = (batch.repo.beside("engine"), batch.repo.beside("engine.log"));
    let refusals = r#"echo "$*" >>"$0.log"
        case $1 in
            pull) [ "$(grep -c ^pull "$0.log")" = 1 ] && echo 'toomanyrequests: limit' >&2 || echo 'manifest unknown' >&2 ;;
            image) echo 'No such image' >&2 ;;
        esac
        exit 1"#;
    write_program(&engine, refusals);
    batch.write([json!({"instance_id": "Org__repo-1", "problem_statement": "x"}), batch.task(1)]);
    let batch = batch.env("OFFSHOOT_DOCKER", &engine);
    let summary = batch.run(&Server::model(solve), &[]).exits(3).says("manifest unknown").json();
    assert_eq!(summary["empty"], json!({"the image or the sandbox failed": ["Org__repo-1"]}));
    assert!(batch.patches()["t1"].contains("solves 1"));
    let pull = "pull --quiet --platform=linux/amd64 -- docker.io/swebench/sweb.eval.x86_64.org_1776_repo-1:latest";
    assert_eq!(fs::read_to_string(log).unwrap().matches(pull).count(), 2);
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_the_images_repository_is_solved_with_its_toolchain_and_without_its_future() {
    let batch = Batch::new();
    batch.write([in_image(0, "offshoot-test/conda")]);
    let server = Server::scripted([
        Reply::bash("pwd; command -v python; git log --all --format=%s; git tag; git status --short; cat extension.so"),
        Reply::bash(
            "git cat-file --batch-all-objects --batch | grep -a FUTURE.FIX; grep -rs FUTURE.FIX /testbed /.offshoot/base; ls /sys/class/net",
        ),
        Reply::str_replace("calc.py", "a - b", "a + b"),
    ]);
    batch.run(&server, &[]).success();
    let results = server.results();
    let expected = "/testbed\n/opt/miniconda3/envs/testbed/bin/python\nDescribe it\nAdd the calculator\nv1\nbuilt";
    assert_eq!((results[0].trim(), results[1].trim()), (expected, "lo"));
    assert!(batch.patches()["t0"].contains("+    return a + b"));
    assert_eq!(containers(&batch), [""; 0]);
}

/// With a `git` on the host whose `pack-objects` starts with these commands.
fn with_packing(batch: Batch, commands: &str) -> Batch {
    let programs = batch.repo.beside("programs");
    fs::create_dir(&programs).unwrap();
    write_program(
        &programs.join("git"),
        &format!("[ $1 = pack-objects ] && {{ {commands}; }}\nPATH=${{PATH#*:}} exec git \"$@\""),
    );
    Batch { offshoot: batch.offshoot.path_first(&programs), ..batch }
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_commands_run_while_the_history_is_packed_and_git_waits_for_it() {
    let batch = Batch::new();
    let go = batch.repo.beside("go");
    let batch = with_packing(batch, &format!("until [ -e '{}' ]; do sleep 0.05; done; sleep 2", go.display()));
    batch.write([in_image(0, "offshoot-test/conda")]);
    let later = docker(&["run", "--rm", "--network=none", "offshoot-test/conda", "git", "rev-parse", "later"]);
    let steps = [
        Reply::bash(
            "find /testbed/.git/objects /.offshoot/objects /.offshoot/outgoing -type f; touch /.offshoot/outgoing/x 2>&- || echo closed",
        ),
        Reply::bash_within("git log --all --reflog --format=%s; git blame -s calc.py | wc -l", 1),
        Reply::bash(format!(
            "git cat-file -e {later} || echo gone; git fsck --unreachable; grep -rls {later} /testbed /.offshoot/base"
        )),
    ];
    let server = Server::model(move |prompt| {
        if prompt.depth() == 1 {
            fs::write(&go, "").unwrap();
        }
        script(&steps, prompt)
    });
    batch.run(&server, &[]).success();
    let results = server.results();
    assert_eq!(results[0].trim(), "/testbed/.git/objects/info/alternates\nclosed");
    assert_eq!(results[1].trim(), "Describe it\nAdd the calculator\n2");
    assert!(results[2].starts_with("gone") && !results[2].contains(['/', '.']), "{}", results[2]);
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_a_history_that_cannot_be_packed_fails_its_task_until_it_can() {
    let batch = with_packing(Batch::new(), r#"mkdir "$0.failed" 2>&- && { sleep 1; echo 'no room' >&2; exit 1; }"#);
    batch.write([in_image(0, "offshoot-test/conda")]);
    let server = Server::scripted([Reply::bash("git log --format=%s >>README")]);
    batch.run(&server, &[]).exits(3).says("later history: no room");
    batch.run(&server, &[]).success();
    assert!(batch.patches()["t0"].contains("+Describe it\n+Add the calculator\n"));
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_an_engine_whose_containers_cannot_write_here_copies_the_repository_itself() {
    let batch = Batch::new();
    let engine = batch.repo.beside("engine");
    let read_only = r#"echo "$1" >>"$0.log"
        for it; do shift; case $it in --mount=*/outgoing*) it=$it,readonly ;; esac; set -- "$@" "$it"; done
        exec docker "$@""#;
    write_program(&engine, read_only);
    batch.write([in_image(0, "offshoot-test/conda")]);
    let (batch, server) =
        (batch.env("OFFSHOOT_DOCKER", &engine), Server::scripted([Reply::bash("git log --all --format=%s")]));
    batch.run(&server, &[]).success();
    assert_eq!(server.results()[0].trim(), "Describe it\nAdd the calculator");
    assert_eq!(fs::read_to_string(batch.repo.beside("engine.log")).unwrap(), "image\nrun\ncp\nrun\n");
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_an_image_is_moved_to_the_base_commit_and_other_layouts_work() {
    let batch = Batch::new();
    let (mut earlier, mut plain, mut local) =
        (in_image(0, "offshoot-test/conda"), in_image(1, "offshoot-test/shell"), batch.task(2));
    (earlier["base_commit"], plain["workdir"], local["image"]) =
        ("v1".into(), "/etc".into(), "offshoot-test/shell".into());
    batch.write([earlier, plain, local]);
    let server = Server::model(|prompt| match prompt.depth() {
        0 => Reply::bash("{ pwd; ls; } > listing.txt"),
        _ => Reply::task_done(),
    });
    batch.run(&server, &[]).success();
    let patches = batch.patches();
    assert!(patches["t0"].contains("+/testbed\n+calc.py\n+extension.so\n"), "{}", patches["t0"]);
    assert!(patches["t1"].contains("+/etc\n+group\n") && patches["t2"].contains("+stats.py\n"), "{patches:?}");
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_containers_are_confined_and_never_outlive_the_batch() {
    for signal in ["INT", "TERM", "KILL"] {
        let batch = Batch::new();
        batch.write((0..2).map(|number| in_image(number, "offshoot-test/conda")));
        let server = Server::model(|prompt| script(&[Reply::bash("trap '' TERM; while :; do sleep 1; done")], prompt));
        let running: Running = batch.start(&server, &["--memory", "256M", "--cpus", "0.5"]);
        wait_until("both tasks", || server.request_count() == 2);
        let format = "--format={{with .HostConfig}}{{.Privileged}} {{.NetworkMode}} {{.Memory}} {{.NanoCpus}}{{end}}";
        assert_eq!(docker(&["inspect", format, &containers(&batch)[0]]), format!("false none {} 500000000", 320 << 20));
        running.signal(signal);
        running.wait();
        wait_until("the containers to go", || containers(&batch).is_empty());
    }
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_kills_at_random_moments_lose_nothing_and_leave_no_container() {
    let batch = Batch::new();
    batch.write((0..3).map(|number| in_image(number, "offshoot-test/conda")));
    let are_gone = || wait_until("the containers to go", || containers(&batch).is_empty());
    batch.survives_kills(3, Duration::from_millis(1500), are_gone);
    are_gone();
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_an_official_image_keeps_its_installation_and_its_submodules_files() {
    let (batch, number) = (Batch::new(), fastrand::u32(..));
    let (name, image) = (format!("offshoot-{number}"), format!("swebench/sweb.eval.x86_64.lab_1776_calc-{number}"));
    let install = "git clone -q . /tmp/helpers; git -c protocol.file.allow=always submodule -q add /tmp/helpers helpers
        rm -r /tmp/helpers; git commit -qm Base; git rev-parse HEAD; echo installed >README; git commit -qam SWE-bench";
    let commit = docker(&["run", "--name", &name, "--network=none", "offshoot-test/conda", "bash", "-ec", install]);
    docker(&["commit", &name, &image]);
    docker(&["rm", &name]);
    batch.write([
        json!({"instance_id": format!("Lab__calc-{number}"), "problem_statement": "x", "base_commit": commit}),
    ]);
    let look =
        "git status --short; cat README helpers/README; git -C helpers log --all -p | grep FUTURE.FIX; echo >>calc.py";
    let server = Server::scripted([Reply::bash(look)]);
    let outcome = batch.run(&server, &[]);
    docker(&["image", "rm", &image]);
    outcome.success();
    assert_eq!(server.results()[0].trim(), "installed\nA calculator.");
    assert_eq!(batch.patches().into_values().next().unwrap().matches("diff --git").count(), 1);
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_only_images_that_the_batch_pulled_are_removed() {
    let batch = Batch::new();
    let (engine, pulled) = (batch.repo.beside("engine"), format!("offshoot-test/pulled-{}", fastrand::u32(..)));
    write_program(
        &engine,
        &format!("[ $1 = pull ] && exec docker tag offshoot-test/conda {pulled}\nexec docker \"$@\""),
    );
    batch.write([in_image(0, &pulled), in_image(1, "offshoot-test/conda")]);
    batch.env("OFFSHOOT_DOCKER", &engine).run(&Server::model(solve), &["--remove-images", "-w", "1"]).success();
    assert!(docker(&["images", "--quiet", &pulled]).is_empty());
    assert!(!docker(&["images", "--quiet", "offshoot-test/conda"]).is_empty());
}
