//! Tests as evidence, through `offshoot select` on real repositories and sandboxes.

mod cross_runs;
mod final_run;
mod projects;
mod reach;
mod regressions;
mod removals;
mod runners;
mod tester;
mod time_limit;
mod toolchains;

use offshoot_history::Verdict;
use offshoot_history::store::Store;
use offshoot_testkit::{Offshoot, Outcome, Repo, buggy};

use crate::support::offshoot;

const TESTS: &str = "tests/test_stats.py";
const MEAN_OF_THREE: &str = "tests.test_stats.StatsTest.test_mean_of_three";

/// A file, the text to replace in it and the replacement. With no text to replace, the replacement is appended.
type Edit<'a> = (&'a str, &'a str, &'a str);

fn mean(expression: &str) -> Edit<'_> {
    (buggy::FILE, buggy::BUG, expression)
}

/// The buggy project with more code or tests.
fn buggy_with(edits: &[Edit]) -> Repo {
    let repo = Repo::buggy();
    edit(&repo, edits);
    repo.commit();
    repo
}

fn edit(repo: &Repo, edits: &[Edit]) {
    for &(path, old, new) in edits {
        let text = std::fs::read_to_string(repo.path().join(path)).unwrap_or_default();
        assert!(text.contains(old), "{path} lacks {old:?}");
        repo.write(path, if old.is_empty() { text + new } else { text.replacen(old, new, 1) });
    }
}

struct Chosen {
    outcome: Outcome,
    verdict: std::sync::Arc<Verdict>,
}

impl Chosen {
    fn checks(&self, candidate: usize) -> &offshoot_history::Checks {
        &self.verdict.assessments[candidate].checks
    }
}

fn select(repo: &Repo, patches: &[&[Edit]], arguments: &[&str]) -> Chosen {
    select_with(&offshoot(repo), repo, patches, arguments)
}

fn select_with(offshoot: &Offshoot, repo: &Repo, patches: &[&[Edit]], arguments: &[&str]) -> Chosen {
    let save = |name: &str, text: &str| {
        std::fs::write(repo.beside(name), text).expect("the file can be written");
        repo.beside(name).to_string_lossy().into_owned()
    };
    let mut words = vec!["select".to_owned(), "--json".into(), "-f".into(), save("issue", buggy::ISSUE)];
    for (index, edits) in patches.iter().enumerate() {
        edit(repo, edits);
        repo.git(&["add", "-A"]);
        words.push(save(&format!("{index}.patch"), &repo.git(&["diff", "--cached"])));
        repo.git(&["reset", "-q", "--hard"]);
    }
    let outcome = offshoot.run(&words.iter().map(String::as_str).chain(arguments.iter().copied()).collect::<Vec<_>>());
    let stored = Store::new(offshoot.home()).latest(repo.path()).and_then(|run| run.database()?.tree());
    let verdict = stored.ok().and_then(|tree| tree.verdict).unwrap_or_default();
    assert!(outcome.code == Some(2) || !verdict.assessments.is_empty(), "{}", outcome.stderr);
    Chosen { outcome, verdict }
}
