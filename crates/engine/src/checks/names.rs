//! Reads the names that runners give to tests: it takes one or two, and gives what the source calls the test.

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

/// Whether `new` is the test `old` in a run under the patch's tests, by its own name or in place of it.
pub fn stands_for(old: &str, new: &str, run: &Report) -> bool {
    old == new || run.outcome(old).is_none() && may_be_renamed(old, new)
}

/// Whether `new` may be `old` with another value in its name: it is in the same place, and keeps half of the words.
fn may_be_renamed(old: &str, new: &str) -> bool {
    fn words(test: &str) -> impl Iterator<Item = &str> {
        own_name(test).split(|c: char| !c.is_alphanumeric()).filter(|word| !["", "test"].contains(word))
    }
    let kept = words(old).filter(|word| words(new).any(|other| other == *word)).count();
    // `own_name` gives a part of the same text, so what comes before it is the file and the class.
    let place = |test: &str| test[..own_name(test).as_ptr().addr() - test.as_ptr().addr()].to_owned();
    place(old) == place(new) && 2 * kept >= words(old).count().max(1)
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
