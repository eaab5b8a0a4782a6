//! Faults that show without running anything: a syntax error, or no change to code where the issue asks for one.

use std::sync::LazyLock;

use offshoot_history::Checks;
use offshoot_sandbox::Change;
use offshoot_syntax::paths::{file_name, is_prose};
use offshoot_syntax::words::pattern;
use offshoot_syntax::{Family, FileEdit, code_key, judge_edits};
use regex::Regex;

use super::setup::Setup;
use crate::candidate::Candidate;
use crate::footprint;

static ASKS_FOR_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) \b(?: comments? | docstrings? | typos? | \w*spell\w* | readme | changelog | licen[cs]e | copyright | reformat\w* | formatting
          | whitespace | indentation | lint\w* | (?:add|write|update|fix|improve|missing|wrong|outdated|clarify)\b[^.\n]{0,40}\b(?:docs?|documentation)
          | document | undocumented | (?:docs?|documentation)\b[^.\n]{0,40}\b(?:wrong|missing|outdated|unclear|broken|should) )\b",
    )
});
static ASKS_FOR_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(?:(?:add|write|missing|more|no|fix|update|remove|port|flaky)\b[^.\n]{0,40}\b(?:tests?|specs?)|flaky|coverage|untested)\b",
    )
});

/// What is wrong, as it completes "it …".
/// `checks` is what running the patch has shown.
pub fn find(setup: &Setup, changes: &[Change], issue: &str, checks: &Checks) -> Option<String> {
    let is_named = |change: &Change| issue.contains(file_name(&change.path));
    let scratch = footprint::strays(&Candidate { changes: changes.to_vec(), ..Candidate::default() }, issue);
    let is_scratch = |change: &Change| {
        let is_product = offshoot_syntax::is_test_path(&change.path) && !setup.splitter.is_test(change);
        scratch.contains(&change.path) && !is_product
    };
    let mut code = setup.splitter.code(changes);
    code.retain(|change| !is_scratch(change));
    let shows_a_fix = checks.accepted == Some(true) || !checks.fixed.is_empty();
    // A grammar can reject valid code, which tests that run it disprove. The readers of data are exact.
    let is_known_to_run =
        |change: &Change| (shows_a_fix || checks.ran) && Family::of(&change.path) != Some(Family::Data);
    let effects = judge_edits(&Vec::from_iter(code.iter().map(FileEdit::from)));
    if let Some((change, _)) =
        code.iter().zip(effects).find(|(change, effect)| effect.breaks_syntax && !is_known_to_run(change))
    {
        return Some(format!("leaves a syntax error in {}", change.path));
    }
    if shows_a_fix
        || code.iter().any(|change| !is_prose(&change.path) && code_key(std::slice::from_ref(change)).is_some())
    {
        return None;
    }
    let (has_words, has_prose) = (!code.is_empty(), code.iter().any(|change| is_prose(&change.path)));
    let tests = setup.splitter.tests(changes);
    let has_tests = tests.iter().any(|change| !is_scratch(change));
    // With no issue to go by, documentation and tests are taken as meant.
    let is_asked_for = issue.trim().is_empty() && (has_prose || has_tests)
        || has_words && ASKS_FOR_WORDS.is_match(issue)
        || has_tests && ASKS_FOR_TESTS.is_match(issue)
        || code.iter().filter(|change| is_prose(&change.path)).chain(&tests).any(is_named);
    (!is_asked_for).then(|| "changes no code, only comments, layout, tests, documentation or scratch files".into())
}
