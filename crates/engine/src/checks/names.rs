//! Reads the names that runners give to tests: it takes one or two, and gives what the source calls the test.

use std::collections::BTreeSet;

use offshoot_history::Checks;
use offshoot_sandbox::{Blob, Change};
use offshoot_syntax::words::identifiers;
use offshoot_testrun::Report;

/// A test's name as its source spells it, without its file, class or parameters.
pub fn own_name(test: &str) -> &str {
    let last = test.split('[').next().unwrap_or(test).rsplit("::").next().unwrap_or(test);
    match last.rsplit_once(" > ") {
        Some((_, title)) => title,
        None if last.contains(' ') => last,
        None => identifiers(last.split('/').next().unwrap_or(last)).last().unwrap_or(last),
    }
}

/// What comes before a test's own name: its file and its class.
pub fn place(test: &str) -> &str {
    &test[..own_name(test).as_ptr().addr() - test.as_ptr().addr()]
}

/// Whether `new` is the test `old` in a run under the patch's tests, by its own name or in place of it.
pub fn stands_for(old: &str, new: &str, run: &Report) -> bool {
    old == new || run.outcome(old).is_none() && (own_name(old) == own_name(new) || may_be_renamed(old, new))
}

/// Whether `name`, in a run under a patch's tests, is its rewriting of an existing test.
pub fn is_rewriting(name: &str, run: &Report, checks: &Checks) -> bool {
    checks.rewritten_as.iter().any(|new| new == name)
        || checks.contested.iter().chain(&checks.waived).any(|old| stands_for(old, name, run))
}

/// Whether `new` may be `old` with another value in its name: it is in the same place, and keeps half of the words.
fn may_be_renamed(old: &str, new: &str) -> bool {
    fn words(test: &str) -> impl Iterator<Item = &str> {
        own_name(test).split(|c: char| !c.is_alphanumeric()).filter(|word| !["", "test"].contains(word))
    }
    let kept = words(old).filter(|word| words(new).any(|other| other == *word)).count();
    place(old) == place(new) && 2 * kept >= words(old).count().max(1)
}

/// The functions that a patch's code loses and gains, after which their tests are often named.
pub struct RenamedFunctions([BTreeSet<String>; 2]);

impl RenamedFunctions {
    pub fn of(code: &[Change]) -> Self {
        let names = |side: fn(&Change) -> &Option<Blob>| -> BTreeSet<String> {
            let in_file = |it: &Change| side(it).as_ref().map(|blob| offshoot_syntax::functions(&it.path, &blob.bytes));
            code.iter().filter_map(in_file).flatten().map(|function| letters(&function.name)).collect()
        };
        let (before, after) = (names(|change| &change.before), names(|change| &change.after));
        Self([&before - &after, &after - &before])
    }

    /// Whether the test `new` is named like `old`, with a gained function in place of a lost one.
    pub fn explain(&self, old: &str, new: &str) -> bool {
        let ([lost, gained], old, new) = (&self.0, letters(own_name(old)), letters(own_name(new)));
        let mut named = lost.iter().filter(|lost| old.contains(*lost));
        named.any(|lost| gained.iter().any(|gained| old.replace(lost, gained) == new))
    }
}

/// So that `parse_url` is found in `TestParseURL`.
fn letters(name: &str) -> String {
    name.to_lowercase().replace('_', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_value_is_a_renaming_and_another_test_is_not() {
        for (old, new, expected) in [
            ("t.py::test_mean[1-2-1]", "t.py::test_mean[1-2-1.5]", true),
            ("a.js::mean > of 1 and 2 is 1", "a.js::mean > of 1 and 2 is 1.5", true),
            ("calc::TestMean/1", "calc::TestMean/1.5", true),
            ("t.T.test_pair_is_1", "t.T.test_pair_is_1_5", true),
            ("t.T.test_pair_is_1", "t.U.test_pair_is_1_5", false),
            ("t.T.test_mean_of_three", "t.T.test_half", false),
        ] {
            assert_eq!(may_be_renamed(old, new), expected, "{old}");
        }
    }
}
