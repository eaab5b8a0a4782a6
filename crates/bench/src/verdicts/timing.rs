//! The time from an attempt's end to the verdict, in runs of a suite that takes a known time.

use std::time::Instant;

use anyhow::{Context as _, Result};
use offshoot_testkit::{Reply, Repo, Server, buggy};

use crate::support::{Context, Report};

const TEST_FILES: usize = 40;
const SUITE_SECONDS: f64 = 20.0;

pub fn run(context: &Context, report: &mut Report) -> Result<()> {
    let adds_a_test =
        "printf '\\n    def test_pair(self):\\n        assert mean([1, 2]) == 1.5\\n' >> tests/test_stats.py";
    // The suite is quick beside the first time limit, and slow beside the second.
    for (timeout, last_step) in [("600", "true"), ("600", adds_a_test), ("100", "true"), ("100", adds_a_test)] {
        let repo = Repo::buggy();
        for number in 0..TEST_FILES {
            let seconds = SUITE_SECONDS / TEST_FILES as f64;
            let test =
                format!("import time, unittest\nclass T(unittest.TestCase):\n  def test(s): time.sleep({seconds})\n");
            repo.write(&format!("tests/test_other{number}.py"), test);
        }
        repo.commit();
        let works = Reply::bash(format!("sleep {}", SUITE_SECONDS * 1.1));
        let server = Server::scripted([works, buggy::edit(buggy::FIX), Reply::bash(last_step), Reply::task_done()]);
        let flags = ["-n", "1", "--selector", "evidence", "--test-timeout", timeout];
        context.offshoot(repo.path())?.solve(&server, buggy::ISSUE, &flags).success();
        let waited = Instant::now() - server.requests().last().context("no request")?.received;
        let patch = if last_step == "true" { "a fix" } else { "a fix and a test" };
        report.at_most(
            &format!("Verdict on {patch}, --test-timeout {timeout}"),
            waited.as_secs_f64() / SUITE_SECONDS,
            2.5,
            "T",
        );
    }
    Ok(())
}
