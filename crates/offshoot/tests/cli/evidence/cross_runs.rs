use offshoot_history::TestOutcome::{self as Cell, Fail, NoEvidence, Pass};
use offshoot_history::Verified;
use offshoot_testkit::buggy::{FIX, NON_FIX, OTHER_FIX};
use offshoot_testkit::{Reply, Server};
use serde_json::json;

use super::*;

const PAIR: &str = "\n    def test_pair(self):\n        self.assertEqual(mean([1, 2]), 1.5)\n";

/// The cells of the row whose name ends with `name`: the base's, then each candidate's in the order given.
pub fn row(chosen: &Chosen, name: &str) -> Vec<Cell> {
    let cross_run = chosen.verdict.cross_run.as_ref().expect("tests were cross-run");
    let found = cross_run.matrix.rows.iter().find(|row| row.name.ends_with(name));
    let row = found.unwrap_or_else(|| panic!("no {name} in {:?}", cross_run.matrix));
    let mut cells: Vec<_> = cross_run.candidates.iter().zip(&row.outcomes).collect();
    cells.sort_by_key(|(candidate, _)| **candidate);
    [row.base].into_iter().chain(cells.into_iter().map(|(_, cell)| *cell)).collect()
}

#[test]
fn one_authors_new_test_runs_on_every_patch() {
    let patches: [&[Edit]; 3] = [&[mean(NON_FIX)], &[mean(FIX), (TESTS, "", PAIR)], &[mean(OTHER_FIX)]];
    let chosen = select(&Repo::buggy(), &patches, &[]);
    assert_eq!(row(&chosen, "test_pair"), [Fail, Fail, Pass, Pass]);
    assert_eq!(chosen.verdict.cross_run.as_ref().unwrap().matrix.rows.len(), 1);
    assert_eq!(chosen.verdict.verified, Verified::Reproduction);
}

#[test]
fn a_failure_on_a_name_that_only_the_author_defines_is_no_evidence() {
    let test = "\n    def test_helper(self):\n        self.assertEqual(__import__('stats').divide(3, 2), 1.5)\n";
    let author = [
        mean("divide(sum(values), len(values))"),
        (buggy::FILE, "", "\ndef divide(a, b):\n    return a / b\n"),
        (TESTS, "", test),
    ];
    let chosen = select(&Repo::buggy(), &[&author, &[mean(FIX)]], &[]);
    assert_eq!(row(&chosen, "test_helper"), [NoEvidence, Pass, NoEvidence]);
    assert_eq!(chosen.verdict.verified, Verified::Regressions);
}

#[test]
fn a_red_test_of_the_project_that_turns_green_shows_a_fix() {
    let chosen = select(&buggy_with(&[(TESTS, "", PAIR)]), &[&[mean(NON_FIX)], &[mean(FIX)]], &[]);
    assert_eq!(row(&chosen, "test_pair"), [Fail, Fail, Pass]);
    assert_eq!(chosen.verdict.winner, Some(1));
}

#[test]
fn a_script_left_at_the_root_counts_as_a_reproduction() {
    let script = ("reproduce.py", "", "import stats\nassert stats.mean([1, 2]) == 1.5\n");
    let chosen = select(&Repo::buggy(), &[&[mean(NON_FIX)], &[mean(FIX), script]], &[]);
    assert_eq!(row(&chosen, "reproduce.py"), [Fail, Fail, Pass]);
}

#[test]
fn a_declared_reproduction_verifies_only_if_it_fails_on_the_base() {
    for (expected_mean, verified) in [("== 1.5", "reproduction"), (">= 1", "regressions")] {
        // Declaring the fixed file must not carry the fix to the base.
        let reproduction = json!({"command": "PYTHONPATH=. python3 /tmp/r.py", "files": ["/tmp/r.py", "stats.py"]});
        let server = Server::scripted([
            Reply::create("/tmp/r.py", &format!("import stats\nassert stats.mean([1, 2]) {expected_mean}\n")),
            buggy::edit(FIX),
            Reply::call("task_done", json!({"reproduction": reproduction})),
        ]);
        let repo = Repo::buggy();
        let solved = offshoot(&repo).solve(&server, buggy::ISSUE, &["-n", "1", "--selector", "evidence", "--json"]);
        assert_eq!(solved.success().json()["verified"], verified);
    }
}
