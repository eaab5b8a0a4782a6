//! Batches as job arrays. `.ci/suites/slurm.sh` starts the real cluster.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Once};
use std::time::Duration;

use offshoot_testkit::Server;

use super::{Batch, solve, task_of, write_program};

#[test]
fn a_cluster_that_loses_every_shard_is_given_up_on() {
    let batch = Batch::of(3).env("OFFSHOOT_REQUESTS_PER_MINUTE", "100").env("OFFSHOOT_API_KEY", "sk-not-for-scripts");
    let programs = batch.repo.beside("programs");
    fs::create_dir(&programs).unwrap();
    write_program(
        &programs.join("sbatch"),
        r#"{ echo "$* $OFFSHOOT_REQUESTS_PER_MINUTE"; cat; } >>"$0.log"; echo '7;main'"#,
    );
    write_program(&programs.join("squeue"), "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1");
    let batch = Batch { offshoot: batch.offshoot.path_first(&programs), ..batch };
    let outcome = batch.run(&Server::model(solve), &["--slurm", "--shards", "2", "--sbatch=--mem=1G"]);
    assert_eq!(outcome.exits(3).says("Lost: 2 shards").json()["not_run"].as_array().unwrap().len(), 3);
    let log = fs::read_to_string(programs.join("sbatch.log")).unwrap();
    assert_eq!(log.matches("--mem=1G --parsable --array=0,1 50\n").count(), 3, "{log}");
    assert!(!log.contains("sk-not-for-scripts"));
}

#[test]
fn a_job_on_another_cluster_is_followed_there_and_submitted_once() {
    let batch = Batch::of(2);
    let programs = batch.repo.beside("programs");
    fs::create_dir(&programs).unwrap();
    write_program(&programs.join("sbatch"), r#"echo "$*" >>"$0.log"; cat >"${0%/*}/job"; echo '7;far'"#);
    // Only that cluster knows the job, which is pending at the first question and runs at the second.
    let squeue = r#"case "$*" in *--clusters=far*) ;; *) echo 'Invalid job id specified' >&2; exit 1 ;; esac
        echo 'CLUSTER: far'
        [ -e "$0.asked" ] || { touch "$0.asked"; echo 7_0; exit; }
        SLURM_ARRAY_TASK_ID=0 sh "${0%/*}/job" >&2"#;
    write_program(&programs.join("squeue"), squeue);
    let batch = Batch { offshoot: batch.offshoot.path_first(&programs), ..batch };
    let outcome = batch.run(&Server::model(solve), &["--slurm", "--shards", "1", "--sbatch=--clusters=near,far"]);
    assert!(!outcome.success().says("Submitted job 7 with").stderr.contains("Lost"));
    batch.assert_each_has_its_own_patch(2);
    assert_eq!(fs::read_to_string(programs.join("sbatch.log")).unwrap().lines().count(), 1);
}

#[test]
#[ignore = "needs Slurm"]
fn needs_slurm_a_shard_killed_midway_is_resubmitted_and_nothing_is_paid_twice() {
    let configuration = std::env::var("SLURM_CONF").unwrap();
    let (batch, once) = (Batch::of(12).env("SLURM_CONF", configuration), Arc::new(Once::new()));
    let job_file = batch.output("slurm/job");
    let server = Server::model(move |prompt| {
        // Task 4 is the second of shard 1, and its edit has been paid for.
        if (task_of(prompt), prompt.depth()) == (4, 1) {
            once.call_once(|| {
                let job: String = serde_json::from_slice(&fs::read(&job_file).unwrap()).unwrap();
                let killed = Command::new("scancel").args(["--full", "--signal=KILL", &format!("{job}_1")]).status();
                assert!(killed.unwrap().success());
                std::thread::sleep(Duration::from_secs(3));
            });
        }
        solve(prompt)
    });
    let arguments =
        ["--slurm", "--shards", "3", "-w", "1", "--sbatch=--exclusive", "--price", "1000,0", "--total-budget", "900"];
    let summary = batch.run(&server, &arguments).success().says("with 3 shards").says("Lost: 1 shard.").json();
    batch.assert_each_has_its_own_patch(12);
    assert_eq!(server.request_count(), 12 * 3 + 1, "only the call in flight is sent again");
    assert!((summary["usage"]["cost_usd"].as_f64().unwrap() - 3.6).abs() < 1e-9);
    for shard in 0..3 {
        assert_eq!(fs::read_dir(batch.output(&format!("shards/{shard}/runs"))).unwrap().count(), 4);
    }
    let nodes = Command::new("squeue").args(["--states=all", "--noheader", "--format=%N"]).output().unwrap().stdout;
    assert!(["first", "second"].iter().all(|node| String::from_utf8_lossy(&nodes).contains(node)));
}
