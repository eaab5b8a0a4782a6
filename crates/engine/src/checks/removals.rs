//! Takes the tests that a patch no longer runs though it does not break them, and tells a renaming from a loss.

use std::collections::{BTreeSet, HashMap};

use offshoot_sandbox::Change;
use offshoot_syntax::paths::is_test_configuration;
use offshoot_syntax::words::text_of;
use offshoot_syntax::{Family, is_test_path};
use offshoot_testrun::{Report, Status};

use super::names::{own_name, place};

/// A suite's runs, and the patch's changes to its tests.
pub struct Removals<'a> {
    pub base: &'a Report,
    /// The patch's code under the base's tests.
    pub patched: &'a Report,
    pub applied: &'a Report,
    pub tests: &'a [Change],
}

impl Removals<'_> {
    /// Those of `gone` that no new passing test stands for, by having its name or its lines. One stands for one.
    pub fn without_successor(&self, gone: BTreeSet<String>) -> Vec<String> {
        let mut successors: HashMap<&str, usize> = HashMap::new();
        for new in self.applied.named(Status::Passed).filter(|name| self.base.outcome(name).is_none()) {
            *successors.entry(own_name(new)).or_default() += 1;
        }
        let take_one = |count: &mut usize| count.checked_sub(1).inspect(|less| *count = *less).is_some();
        let is_skipped = |name: &str| self.applied.outcome(name).is_some();
        let mut removed = Vec::from_iter(gone);
        removed.retain(|name| is_skipped(name) || !successors.get_mut(own_name(name)).is_some_and(take_one));
        let (mut spare, lost_lines) = (successors.values().sum(), self.lost_lines());
        removed.retain(|name| is_skipped(name) || self.loses_a_line(name, &lost_lines) || !take_one(&mut spare));
        removed
    }

    /// Whether this is more than an edit of single tests: half of a file's tests go, or configuration leaves some out.
    pub fn is_wholesale(&self, removed: &[String]) -> bool {
        if removed.is_empty() {
            return false;
        }
        let function = |name| (place(name), own_name(name));
        let remaining: BTreeSet<_> = self.applied.named(Status::Passed).map(function).collect();
        // A case of a test that stays is left out here, and so is an example that went with its code.
        let whole_tests: Vec<_> =
            removed.iter().filter(|name| self.patched.passes(name) && !remaining.contains(&function(name))).collect();
        let sources: Vec<_> = self.tests.iter().map(|change| (change, text_of(change.before.as_ref()))).collect();
        let file_of = |name: &str| match self.base.tests.get(name).and_then(|test| test.file.as_deref()) {
            None => sources.iter().find(|(_, text)| text.contains(own_name(name))).map(|(it, _)| it.path.as_str()),
            file => file,
        };
        let mut files: HashMap<_, [usize; 2]> = HashMap::new();
        self.base.named(Status::Passed).for_each(|name| files.entry(file_of(name)).or_default()[0] += 1);
        whole_tests.iter().for_each(|name| files.entry(file_of(name)).or_default()[1] += 1);
        let is_edited_out = |name: &str| {
            self.tests.iter().filter(|change| Some(change.path.as_str()) == file_of(name)).any(|change| {
                self.applied.outcome(name).is_some() || !text_of(change.after.as_ref()).contains(own_name(name))
            })
        };
        // Tests that are made from data go with that data.
        let is_data = |Change { path, .. }: &Change| {
            is_test_path(path) && !is_test_configuration(path) && !Family::of(path).is_some_and(Family::is_code)
        };
        2 * removed.len() >= self.base.named(Status::Passed).count()
            || files.values().any(|[all, gone]| 2 * gone >= *all)
            || !self.tests.iter().all(is_data) && !whole_tests.iter().all(|name| is_edited_out(name))
    }

    /// The lines that the patch takes from its tests, and puts back nowhere.
    fn lost_lines(&self) -> BTreeSet<String> {
        let mut counts: HashMap<String, isize> = HashMap::new();
        for (blob, step) in self.tests.iter().flat_map(|change| [(&change.before, 1), (&change.after, -1)]) {
            text_of(blob.as_ref()).lines().for_each(|line| *counts.entry(line.trim().into()).or_default() += step);
        }
        counts.into_iter().filter(|(_, count)| *count > 0).map(|(line, _)| line).collect()
    }

    /// Whether a lost line is among those that are indented below the test's name.
    fn loses_a_line(&self, name: &str, lost_lines: &BTreeSet<String>) -> bool {
        let indent = |line: &str| line.len() - line.trim_start().len();
        self.tests.iter().any(|change| {
            let text = text_of(change.before.as_ref());
            let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
            (0..lines.len()).filter(|&at| lines[at].contains(own_name(name))).any(|at| {
                let mut body = lines[at + 1..].iter().take_while(|line| indent(line) > indent(lines[at]));
                body.any(|line| lost_lines.contains(line.trim()))
            })
        })
    }
}
