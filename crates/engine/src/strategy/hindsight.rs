//! What a branch is told about the attempts before it.

use std::collections::BTreeSet;

use offshoot_history::{Attempt, Tree, path, text};
use text::clip;

const MOST_ATTEMPTS_SHOWN: usize = 3;
const LONGEST_PATCH: usize = 2000;
const MOST_TESTS_NAMED: usize = 5;

/// The latest distinct patches and how each fared, or `None` if there are none.
pub fn note(tree: &Tree) -> Option<String> {
    let mut seen = BTreeSet::new();
    let latest = (0..tree.attempts.len()).rev().filter_map(|index| Some((index, source_patch(&tree.attempts[index])?)));
    let distinct = latest.filter(|(_, patch)| seen.insert(patch.clone())).take(MOST_ATTEMPTS_SHOWN);
    let entries: Vec<_> =
        distinct.map(|(it, patch)| format!("{}\n{}", clip(&patch, LONGEST_PATCH), fate(tree, it))).collect();
    (!entries.is_empty()).then(|| {
        format!(
            "Other attempts at this issue made these changes. None of them is in your sandbox.\n\n{}\n\n\
             Work out from the code what the right fix is, and do not repeat a mistake.",
            entries.join("\n\n")
        )
    })
}

fn source_patch(attempt: &Attempt) -> Option<String> {
    let diffs = path::diffs(&attempt.steps).into_values().filter(|edit| !offshoot_syntax::is_test_path(&edit.path));
    Some(diffs.filter_map(|edit| edit.diff.as_deref()).collect::<String>()).filter(|patch| !patch.is_empty())
}

fn fate(tree: &Tree, attempt: usize) -> String {
    let checks = tree.attempts[attempt].checks.clone().unwrap_or_default();
    let unfixed: Vec<_> = tree.cross_run.unfixed(attempt).map(|row| row.name.clone()).collect();
    let list = |tests: &[String]| tests[..tests.len().min(MOST_TESTS_NAMED)].join(", ");
    if !checks.regressions.is_empty() {
        format!("That broke tests which passed before: {}.", list(&checks.regressions))
    } else if checks.accepted == Some(false) {
        "With that, the required command still fails.".into()
    } else if !unfixed.is_empty() {
        format!("With that, these checks of the issue still fail: {}.", list(&unfixed))
    } else if tree.attempts[attempt].reproduction().is_some() && tree.cross_run.finds_no_fix_in(attempt) {
        "Its author's own reproduction does not show that this fixes anything.".into()
    } else if attempt < tree.doubted {
        "Reviewers examined that and found it wrong.".into()
    } else {
        "That broke no test, but it is not known to resolve the whole issue.".into()
    }
}
