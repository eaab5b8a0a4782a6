//! Takes the tests that a patch no longer runs and that were not seen to fail, and tells a renaming from a loss.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use offshoot_sandbox::{Blob, Change};
use offshoot_syntax::paths::is_test_configuration;
use offshoot_syntax::words::text_of;
use offshoot_syntax::{Family, is_test_path};
use offshoot_testrun::{Report, Status};

use super::names::{own_name, place};

/// A suite's runs, and the patch's changes to its code and its tests.
pub struct Removals<'a> {
    pub base: &'a Report,
    /// The patch's code under the base's tests.
    pub patched: &'a Report,
    pub applied: &'a Report,
    pub code: &'a [Change],
    pub tests: &'a [Change],
}

impl Removals<'_> {
    /// Those of `gone` that no new passing test stands for, by having its name or its lines. One stands for one.
    ///
    /// A test that goes with the code never ran on the patch. If it is an example in that code, one that comes with the
    /// code stands for it. Nothing stands for a case that was made from the code, such as from an entry of a table.
    pub fn without_successor(&self, gone: BTreeSet<String>) -> Vec<String> {
        let mut successors: BTreeMap<(&str, bool), usize> = BTreeMap::new();
        for new in self.applied.named(Status::Passed).filter(|name| self.base.outcome(name).is_none()) {
            *successors.entry((own_name(new), self.patched.passes(new))).or_default() += 1;
        }
        let take_one = |count: &mut usize| count.checked_sub(1).inspect(|less| *count = *less).is_some();
        let may_have_moved = |old: &&String| {
            let is_example = self.code.iter().any(|change| old.contains(&change.path));
            self.applied.outcome(old).is_none() && (self.patched.passes(old) || is_example)
        };
        let (mut removed, others): (Vec<_>, Vec<_>) = gone.iter().partition(may_have_moved);
        removed.retain(|old| !successors.get_mut(&(own_name(old), !self.patched.passes(old))).is_some_and(take_one));
        let mut spare = Vec::new();
        for ((name, is_of_code), count) in successors.into_iter().filter(|(_, count)| *count > 0 && !removed.is_empty())
        {
            spare.push((self.bodies(name, |change| &change.after), is_of_code, count));
        }
        removed.retain(|old| {
            let before = self.bodies(own_name(old), |change| &change.before);
            // A name that the runner makes up is in neither source.
            let has_its_lines = |after: &[BTreeSet<String>]| {
                before.is_empty() && after.is_empty()
                    || before.iter().any(|it| after.iter().any(|new| it.is_subset(new)))
            };
            !spare.iter_mut().any(|(after, is_of_code, count)| {
                *is_of_code != self.patched.passes(old) && has_its_lines(after) && take_one(count)
            })
        });
        BTreeSet::from_iter(others.into_iter().chain(removed)).into_iter().cloned().collect()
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

    /// For each line of the changed tests that has this name, the lines indented below it, or else the rest of it.
    fn bodies(&self, name: &str, side: fn(&Change) -> &Option<Blob>) -> Vec<BTreeSet<String>> {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let mut bodies = Vec::new();
        for change in self.tests {
            let text = text_of(side(change).as_ref());
            let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
            for (at, head) in lines.iter().enumerate().filter(|(_, line)| line.contains(name)) {
                let below = lines[at + 1..].iter().take_while(|line| indent(line) > indent(head));
                let body: BTreeSet<_> = below.map(|line| line.trim().to_owned()).collect();
                bodies.push(if body.is_empty() { [head.trim().replacen(name, "", 1)].into() } else { body });
            }
        }
        bodies
    }
}
