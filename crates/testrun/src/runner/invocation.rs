//! Rewrites a runner's call so that it reports every test, carries on after failures, and runs only what is selected.

use std::collections::BTreeSet;
use std::ops::Range;

use offshoot_syntax::Family;
use offshoot_syntax::shell::{is_assignment, quote};

use crate::project::Project;
use crate::runner::Call;
use crate::runner::Profile;

/// One run of a runner, and the command line that makes it.
pub struct Invocation<'a> {
    /// The runner's place in the user's command.
    pub call: &'a Call,
    /// The project that it runs in.
    pub project: &'a Project,
    /// Empty for the whole suite.
    pub files: &'a BTreeSet<String>,
    /// The directory for hooks and reports.
    pub scratch: &'a str,
    /// The sandbox has no network.
    pub offline: bool,
    /// The tests are to be compiled and not run.
    pub build_only: bool,
}

impl Invocation<'_> {
    pub(crate) fn line(&self) -> String {
        let words = &self.call.words;
        let spaced = |words: Vec<String>| words.iter().map(|word| format!(" {}", quote(word))).collect::<String>();
        let after = |index: usize| words[index].span.end..words[index].span.end;
        let mut edits: Vec<(Range<usize>, String)> = vec![(after(self.call.arguments - 1), spaced(self.options()))];
        if let Some(targets) = (!self.files.is_empty()).then(|| self.call.runner.targets(self)).flatten() {
            edits.extend(self.call.targets.iter().map(|&at| (words[at].span.clone(), String::new())));
            // Cargo hands whatever follows `--` to the tests; the others want options before targets.
            let last =
                if self.call.runner.profile().family == Family::Rust { self.call.arguments } else { words.len() };
            edits.push((after(last - 1), spaced(targets)));
        }
        edits.extend(self.conflicting_words().map(|at| (words[at].span.clone(), String::new())));
        if self.call.runner.profile().hooks.iter().any(|(name, _)| *name == "hooked") {
            // After the command's own assignments, and a launcher's `--`, since either may replace PYTHONPATH.
            let launched = words[..self.call.arguments].iter().position(|word| word.text == "--");
            let program = words[launched.unwrap_or(0)..]
                .iter()
                .find(|word| !is_assignment(&word.text) && !is_shell_prefix(&word.text));
            edits
                .extend(program.map(|word| (word.span.start..word.span.start, format!("sh {}/hooked ", self.scratch))));
        }
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        let mut line = self.call.line.clone();
        for (span, text) in edits.into_iter().rev() {
            line.replace_range(span, &text);
        }
        line
    }

    /// `option`, unless the user allows the network.
    pub fn if_offline(&self, option: &'static str) -> &'static str {
        if self.offline { option } else { "" }
    }

    /// The distinct names that `name` gives to the files to run.
    pub fn each_file(&self, name: impl Fn(&str) -> String) -> Vec<String> {
        self.files.iter().map(|file| name(file)).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// A path of the repository as commands see it.
    pub fn absolute(&self, path: &str) -> String {
        format!("{}/{path}", self.project.root)
    }

    fn options(&self) -> Vec<String> {
        let is_given = |option: &str| self.call.words.iter().any(|word| word.text.split('=').next() == Some(option));
        let options = self.call.runner.options(self);
        options
            .split_whitespace()
            .filter(|option| option.contains('=') || !is_given(option))
            .map(String::from)
            .collect()
    }

    fn conflicting_words(&self) -> impl Iterator<Item = usize> {
        let Profile { conflicting_flags: flags, conflicting_options: with_values, .. } = self.call.runner.profile();
        let is_in = |options: &str, name: &str| options.split_whitespace().any(|option| option == name);
        let words = &self.call.words;
        (self.call.arguments..words.len()).filter(move |&at| {
            let name = words[at].text.split('=').next().unwrap_or_default();
            let conflicts = is_in(flags, name) || is_in(with_values, name) || is_in(with_values, &words[at - 1].text);
            conflicts && !self.call.targets.contains(&at)
        })
    }
}

fn is_shell_prefix(word: &str) -> bool {
    ["env", "exec", "time", "--"].contains(&word)
}
