//! Finds the call to a known runner inside a command line.

use offshoot_syntax::paths::{directory, file_name};
use offshoot_syntax::shell::Word;
use offshoot_syntax::{Family, shell};

use crate::project::Project;
use crate::runner::Runner;

/// One simple command that starts a runner.
#[derive(Clone)]
pub struct Call {
    pub(crate) runner: &'static dyn Runner,
    /// The whole line, with a package script written out.
    pub(crate) line: String,
    pub(crate) words: Vec<Word>,
    /// The index of the first word that belongs to the runner, after `cargo test` or the like.
    pub(crate) arguments: usize,
    /// The indexes of the words that say which tests to run.
    pub(crate) targets: Vec<usize>,
    /// The directory that test labels are relative to, and outside which this call runs nothing.
    pub top: String,
}

impl Call {
    /// `None` unless the line starts exactly one runner: two would write over each other's reports.
    pub(crate) fn find(line: &str, project: &Project) -> Option<Call> {
        // A script may run further scripts.
        let written_out = std::iter::successors(Some(line.to_owned()), |line| write_out_package_script(line, project));
        written_out.take(8).find_map(|line| direct_call(&line, project))
    }

    /// Whether the runner can be pointed at this file.
    pub(crate) fn can_run(&self, path: &str) -> bool {
        let inside = self.top.is_empty() || path.strip_prefix(&self.top).is_some_and(|rest| rest.starts_with('/'));
        let profile = self.runner.profile();
        inside && Family::of(path) == Some(profile.family) && (profile.is_test_file)(path)
    }

    /// Whether the command names less than the whole project.
    pub(crate) fn names_a_part(&self) -> bool {
        let mut targets =
            self.targets.iter().map(|&at| self.words[at].text.trim_start_matches("./").trim_end_matches('/'));
        targets
            .any(|word| !["", ".", "...", "--workspace", "--all", "test", "tests", "spec", "__tests__"].contains(&word))
    }
}

fn direct_call(line: &str, project: &Project) -> Option<Call> {
    let mut calls = shell::commands(line).into_iter().filter_map(|command| {
        let texts = command.texts();
        let (runner, program, arguments) = runner_in(&texts, command.program()?, project)?;
        let top = match file_name(texts[program]) {
            // These scripts name tests from their own directory.
            "manage.py" | "runtests.py" => directory(&project.resolve(&command.directory, texts[program])).to_owned(),
            _ => project.resolve(&command.directory, ""),
        };
        let targets = (arguments..texts.len()).filter(|&at| runner.is_target(texts[at], texts[at - 1])).collect();
        Some(Call { runner, line: line.to_owned(), arguments, targets, top, words: command.words })
    });
    calls.next().filter(|_| calls.next().is_none())
}

/// Rewrites `runner && more` so that a red test does not keep the rest from running. A runner that fails writes its
/// status to `status_file` instead. `None` if the line is not of that kind.
pub(crate) fn carrying_on(line: &str, project: &Project, status_file: &str) -> Option<String> {
    let runners = shell::commands(line).into_iter().filter_map(|command| {
        runner_in(&command.texts(), command.program()?, project)?;
        Some(command.words.first()?.span.start..command.words.last()?.span.end)
    });
    let is_followed = |end: usize| line[end..].trim_start().starts_with("&&");
    let is_last = |end: usize| line[end..].chars().all(|c| c.is_whitespace() || c == ')');
    let spans: Vec<_> = runners.filter(|span| is_followed(span.end) || is_last(span.end)).collect();
    if line.contains("||") || !spans.iter().any(|span| is_followed(span.end)) {
        return None;
    }
    let mut rewritten = line.to_owned();
    for span in spans.into_iter().rev() {
        rewritten.insert_str(span.end, &format!(" || echo $? >{status_file}; }}"));
        rewritten.insert_str(span.start, "{ ");
    }
    Some(rewritten)
}

/// The runner, the index of the word that names it, and the index of its first argument.
fn runner_in(words: &[&str], start: usize, project: &Project) -> Option<(&'static dyn Runner, usize, usize)> {
    let first = file_name(words[start]);
    let launches = (LAUNCHERS.split_whitespace().any(|it| it == first)
        || first.starts_with("python")
        || first.starts_with("pypy"))
        && !words.iter().any(|word| ["install", "add"].contains(word));
    let end = if launches { words.len() } else { start + 1 };
    (start..end).filter(|&at| at == 0 || !["--with", "-c"].contains(&words[at - 1])).find_map(|at| {
        let recognise = |runner: &'static dyn Runner| {
            Some((runner, at, at + 1 + runner.recognise(words[at], &words[at + 1..], project)?))
        };
        super::all().into_iter().find_map(recognise)
    })
}

/// Programs that start the command given in their arguments, in the same environment.
const LAUNCHERS: &str = "env exec time timeout nice xvfb-run uv poetry pipenv pdm hatch pixi conda coverage npx yarn pnpm \
                         cross-env c8 nyc node sh bash bundle php mise micromamba mamba bunx";

/// Replaces `npm test` and its kin by the base's script, so that the runner in it can be seen.
fn write_out_package_script(line: &str, project: &Project) -> Option<String> {
    shell::commands(line).into_iter().find_map(|command| {
        let (texts, words, start) = (command.texts(), &command.words, command.program()?);
        let (script, extra) = match texts[start..] {
            ["npm" | "yarn" | "pnpm", "run", script, ..] => (script, start + 3),
            ["npm" | "yarn" | "pnpm", "test", ..] => ("test", start + 2),
            _ => return None,
        };
        let package = project.package_json(&project.resolve(&command.directory, ""))?;
        let before = package["scripts"][format!("pre{script}")].as_str().map(|before| format!("{before} && "));
        let after = package["scripts"][format!("post{script}")].as_str().map(|after| format!(" && {{ {after}\n}}"));
        // In a workspace, programs may be installed in any directory above the package.
        let depth = project.resolve(&command.directory, "").split_terminator('/').count();
        let programs: String =
            (0..=depth).map(|levels| format!("$PWD/{}node_modules/.bin:", "../".repeat(levels))).collect();
        let raw = |word: &Word| format!(" {}", &line[word.span.clone()]);
        let is_for_npm = |word: &&Word| ["--", "--silent", "-s"].contains(&word.text.as_str());
        // The script may end in a comment, so the bracket gets a line of its own.
        Some(format!(
            "{}( export{} PATH=\"{programs}$PATH\"; {}{}{}{}\n){}",
            &line[..words.first()?.span.start],
            words[..start].iter().map(raw).collect::<String>(),
            before.unwrap_or_default(),
            package["scripts"][script].as_str()?,
            words[extra..].iter().filter(|word| !is_for_npm(word)).map(raw).collect::<String>(),
            after.unwrap_or_default(),
            &line[words.last()?.span.end..],
        ))
    })
}
