//! Rewrites a runner's call so that it reports every test, carries on after failures, and runs only what is selected.

use std::collections::BTreeSet;
use std::ops::Range;

use super::recognise::Call;
use super::shell::{is_assignment, join, quote};
use super::{Project, Runner, directory, file_name};

pub struct Invocation<'a> {
    pub call: &'a Call,
    pub project: &'a Project,
    /// Empty for the whole suite.
    pub files: &'a BTreeSet<String>,
    /// The directory for hooks and reports.
    pub scratch: &'a str,
    pub offline: bool,
    pub build_only: bool,
}

impl Invocation<'_> {
    pub fn line(&self) -> String {
        let words = &self.call.words;
        let spaced = |words: Vec<String>| words.iter().map(|word| format!(" {}", quote(word))).collect::<String>();
        let after = |index: usize| words[index].span.end..words[index].span.end;
        let mut edits: Vec<(Range<usize>, String)> = vec![(after(self.call.arguments - 1), spaced(self.options()))];
        if let Some(targets) = self.targets() {
            edits.extend(self.call.targets.iter().map(|&at| (words[at].span.clone(), String::new())));
            // Cargo hands whatever follows `--` to the tests; the others want options before targets.
            let last = if self.call.runner == Runner::Cargo { self.call.arguments } else { words.len() };
            edits.push((after(last - 1), spaced(targets)));
        }
        edits.extend(self.conflicting_words().map(|at| (words[at].span.clone(), String::new())));
        if self.call.runner.is_python() {
            // After the command's own assignments, which may replace PYTHONPATH.
            let program = words.iter().find(|word| !is_assignment(&word.text) && !is_shell_prefix(&word.text));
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

    fn has(&self, option: &str) -> bool {
        self.call.words.iter().any(|word| word.text.split('=').next() == Some(option))
    }

    fn options(&self) -> Vec<String> {
        let scratch = self.scratch;
        let options = match self.call.runner {
            Runner::Pytest | Runner::Unittest | Runner::Sympy => String::new(),
            Runner::Django => "--noinput".into(),
            Runner::Cargo if self.build_only => "--no-run --color=never".into(),
            Runner::Cargo => "--no-fail-fast --color=never".into(),
            Runner::Go if self.build_only => "-json -run=^$".into(),
            Runner::Go => "-json -count=1".into(),
            Runner::Jest => format!("--ci --bail=0 --watchAll=false --json --outputFile={scratch}/jest.json"),
            Runner::Node => format!(
                "--test-reporter=spec --test-reporter-destination=stdout \
                 --test-reporter={scratch}/node_reporter.mjs --test-reporter-destination={scratch}/results.jsonl"
            ),
            Runner::Maven => "--batch-mode -Dmaven.test.failure.ignore=true".into(),
            // Gradle writes no report for a task that it takes to be up to date.
            Runner::Gradle => "--continue --no-daemon --no-build-cache cleanTest".into(),
        };
        let offline = self.offline && matches!(self.call.runner, Runner::Cargo | Runner::Maven | Runner::Gradle);
        let options = options.split_whitespace().chain(offline.then_some("--offline"));
        let is_new = |option: &&str| option.contains('=') || !self.has(option);
        options.filter(is_new).map(String::from).collect()
    }

    /// The user's options that would hide results, or that the runner refuses to be given twice.
    fn conflicting_words(&self) -> impl Iterator<Item = usize> {
        let (flags, with_values): (&[&str], &[&str]) = match self.call.runner {
            Runner::Cargo => (&["-q", "--quiet"], &["--color", "--format"]),
            Runner::Go => (&["-failfast"], &[]),
            Runner::Jest => (&["--bail", "-b", "--watch", "--watchAll"], &["--outputFile"]),
            Runner::Node => (&[], &["--test-reporter", "--test-reporter-destination"]),
            _ => (&[], &[]),
        };
        let words = &self.call.words;
        (self.call.arguments..words.len()).filter(move |&at| {
            let name = words[at].text.split('=').next().unwrap_or_default();
            let conflicts =
                flags.contains(&name) || with_values.contains(&name) || with_values.contains(&&*words[at - 1].text);
            conflicts && !self.call.targets.contains(&at)
        })
    }

    /// The words that select the files. `None` if the command stays as it is: pytest and unittest are narrowed by
    /// their hooks.
    fn targets(&self) -> Option<Vec<String>> {
        if self.files.is_empty() {
            return None;
        }
        let each = |name: &dyn Fn(&str) -> String| -> Vec<String> {
            self.files.iter().map(|file| name(file)).collect::<BTreeSet<_>>().into_iter().collect()
        };
        let absolute = |path: &str| format!("{}/{path}", self.project.root);
        let class = |path: &str| file_name(path).split('.').next().unwrap_or_default().to_owned();
        let flagged = |flag: &str, values: Vec<String>| values.into_iter().flat_map(|v| [flag.into(), v]).collect();
        Some(match self.call.runner {
            Runner::Pytest | Runner::Unittest => return None,
            Runner::Django => each(&|path| {
                let inside = path.strip_prefix(&self.call.top).unwrap_or(path).trim_start_matches('/');
                inside.trim_end_matches(".py").replace('/', ".")
            }),
            Runner::Sympy => each(&str::to_owned),
            Runner::Cargo => flagged("-p", self.packages()?.into_iter().collect()),
            Runner::Go => each(&|path| absolute(directory(path))),
            Runner::Jest => [vec!["--runTestsByPath".into()], each(&absolute)].concat(),
            Runner::Node => each(&absolute),
            Runner::Maven => vec![
                format!("-Dtest={}", each(&class).join(",")),
                "-DfailIfNoTests=false".into(),
                "-Dsurefire.failIfNoSpecifiedTests=false".into(),
            ],
            Runner::Gradle => flagged("--tests", each(&|path| format!("*{}", class(path)))),
        })
    }

    /// The cargo packages that hold the files.
    fn packages(&self) -> Option<BTreeSet<String>> {
        let package = |file: &String| {
            std::path::Path::new(file).ancestors().skip(1).find_map(|ancestor| {
                let manifest: toml::Table = self.project.text(&join(ancestor.to_str()?, "Cargo.toml")).parse().ok()?;
                Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
            })
        };
        self.files.iter().map(package).collect()
    }
}

fn is_shell_prefix(word: &str) -> bool {
    ["env", "exec", "time"].contains(&word)
}
