//! Takes the tree, and gives what a branch is told about the attempts before it.

use std::collections::BTreeSet;

use offshoot_history::text::{clip, count};
use offshoot_history::{Attempt, Author, Row, Start, TestOutcome, Tree, path};

const MOST_ATTEMPTS_SHOWN: usize = 3;
const LONGEST_PATCH: usize = 2000;
const LONGEST_FAILURE: usize = 600;
const MOST_TESTS_NAMED: usize = 5;

/// `start` with a note on the latest distinct patches and how each fared, if there are any.
pub fn with_note(tree: &Tree, start: Start) -> Start {
    if !tree.settings.hindsight {
        return start;
    }
    let patches =
        (0..tree.attempts.len()).rev().filter_map(|index| Some((index, source_patch(&tree.attempts[index])?)));
    let (mut told, mut shown, mut entries) = (BTreeSet::new(), Vec::new(), Vec::new());
    for (index, patch) in patches {
        if told.len() < MOST_ATTEMPTS_SHOWN && told.insert(patch.clone()) {
            entries.push(format!("{}\n{}", clip(&patch, LONGEST_PATCH), results(tree, index).join("\n")));
        }
        shown.extend(told.contains(&patch).then_some(index));
    }
    let note = (!entries.is_empty()).then(|| {
        format!(
            "Other attempts at this issue made these changes. None of them is in your sandbox.\n\n{}\n\n\
             Work out from the code what the right fix is, and do not repeat a mistake.",
            entries.join("\n\n")
        )
    });
    Start { note, shown, ..start }
}

fn source_patch(attempt: &Attempt) -> Option<String> {
    let diffs = path::diffs(&attempt.steps).into_values().filter(|edit| !offshoot_syntax::is_test_path(&edit.path));
    Some(diffs.filter_map(|edit| edit.diff.as_deref()).collect::<String>()).filter(|patch| !patch.is_empty())
}

/// What the attempt's patch passed, and then whose tests it failed and how.
fn results(tree: &Tree, index: usize) -> Vec<String> {
    let (attempt, cross_run) = (&tree.attempts[index], &tree.cross_run);
    let checks = attempt.checks.clone().unwrap_or_default();
    let mut lines = vec![if !checks.regressions.is_empty() {
        let tests = &checks.regressions[..checks.regressions.len().min(MOST_TESTS_NAMED)];
        format!("That broke tests which passed before: {}.", tests.join(", "))
    } else if checks.breaks_nothing() {
        "That passes the project's existing tests.".into()
    } else {
        "The project's existing tests have not shown that to be safe.".into()
    }];
    let passed = cross_run.matrix.rows.iter().filter(|row| cross_run.outcome(row, index) == TestOutcome::Pass);
    let passed = passed.filter(|row| row.shows_fix()).count();
    lines.extend((passed > 0).then(|| format!("It passes {} that failed before it.", count(passed, "test"))));
    lines.extend((checks.accepted == Some(false)).then(|| "With it, the required command still fails.".into()));
    lines.extend(checks.other_failure().iter().map(|fault| format!("It {fault}.")));
    lines.extend((!checks.passed()).then(|| clip(checks.failure_output.trim(), LONGEST_FAILURE).into_owned()));
    lines.extend(cross_run.unfixed(index).take(MOST_TESTS_NAMED).map(|row| failed_test(tree, row, index)));
    if attempt.reproduction().is_some() && cross_run.finds_no_fix_in(index) {
        lines.push("Its author's own reproduction does not show that this fixes anything.".into());
    }
    lines.extend(attempt.review.iter().flat_map(|review| &review.faults).map(|fault| format!("A reviewer: {fault}")));
    lines.extend((index < tree.doubted).then(|| "Reviewers examined that and found it wrong.".into()));
    lines
}

fn failed_test(tree: &Tree, row: &Row, attempt: usize) -> String {
    let position = tree.cross_run.attempts.iter().position(|&compared| compared == attempt);
    let whose = match row.author {
        Author::Base => "one of the project's own tests",
        Author::Candidate(author) if Some(author) == position => "its own author's test",
        Author::Candidate(_) | Author::Tester if row.cannot_verify => {
            "as another attempt wrote or rewrote it to suit its own patch, so the test may be what is wrong"
        }
        Author::Candidate(_) | Author::Tester => "which another attempt wrote, so the test may be what is wrong",
    };
    let failure = position.and_then(|position| row.failures.get(position)).map_or("", |failure| failure.trim());
    format!("It fails {}, {whose}:\n{}", row.name, clip(failure, LONGEST_FAILURE))
}
