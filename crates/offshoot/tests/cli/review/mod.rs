//! The reviewer, and `auto` with it, against a scripted model that plays every role.

mod choices;
mod scoring;
mod search;
mod view;
mod waivers;

use offshoot_testkit::buggy::{FIX, ISSUE, OTHER_FIX};
use offshoot_testkit::{Outcome, Prompt, Reply, Repo, Server};

use crate::select::{arguments, save, words};
use crate::support::offshoot;

const FAULT: &str = "mean([1, 2]) still returns 1";

fn adds(prompt: &Prompt, expression: &str) -> bool {
    prompt.mentions(&format!("+    return {expression}\n"))
}

/// Sure of the two right patches, and doubtful of any other, with these faults.
fn fair_review(prompt: &Prompt, faults: &[&str]) -> Reply {
    if adds(prompt, FIX) || adds(prompt, OTHER_FIX) { Reply::review(95, &[]) } else { Reply::review(20, faults) }
}

fn is_comparison(prompt: &Prompt) -> bool {
    prompt.schema.is_some() && !prompt.is_review()
}

fn reviews(server: &Server) -> Vec<Prompt> {
    server.prompts().into_iter().filter(Prompt::is_review).collect()
}

fn solve(repo: &Repo, server: &Server, flags: &[&str]) -> Outcome {
    offshoot(repo).solve(server, ISSUE, &[&["--json"], flags].concat())
}

fn select(repo: &Repo, server: &Server, patches: &[String], flags: &[&str]) -> Outcome {
    let (issue, url) = (save(repo, "issue.md", ISSUE), server.base_url());
    let flags = [&["-f", &issue, "-m", "chat/scripted", "--base-url", &url, "--json"], flags].concat();
    offshoot(repo).run(&words(&arguments(repo, patches, &flags)))
}
