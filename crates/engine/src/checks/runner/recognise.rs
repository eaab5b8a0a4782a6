//! Finds the call to a known runner inside a command line.

use super::shell::{self, Word};
use super::{Project, Runner, directory, file_name};

/// One simple command that starts a runner.
#[derive(Clone, Debug)]
pub struct Call {
    pub runner: Runner,
    /// The whole line, with a package script written out.
    pub line: String,
    pub words: Vec<Word>,
    /// The index of the first word that belongs to the runner, after `cargo test` or the like.
    pub arguments: usize,
    /// The indexes of the words that say which tests to run.
    pub targets: Vec<usize>,
    /// The directory that test labels are relative to, and outside which this call runs nothing.
    pub top: String,
}

impl Call {
    pub fn reaches(&self, path: &str) -> bool {
        let inside = self.top.is_empty() || path.strip_prefix(&self.top).is_some_and(|rest| rest.starts_with('/'));
        inside && (self.runner != Runner::Sympy || path.starts_with("sympy/") && path.contains("/tests/"))
    }

    /// Whether a target is less than the whole project.
    pub fn names_a_part(&self, target: usize) -> bool {
        let word = self.words[target].text.trim_start_matches("./").trim_end_matches('/');
        !["", ".", "...", "--workspace", "--all", "test", "tests"].contains(&word)
    }
}

/// `None` unless the line starts exactly one runner: two would write over each other's reports.
pub fn call(line: &str, project: &Project) -> Option<Call> {
    direct_call(line, project).or_else(|| direct_call(&write_out_package_script(line, project)?, project))
}

fn direct_call(line: &str, project: &Project) -> Option<Call> {
    let mut calls = shell::commands_with_directories(line, &project.root).into_iter().filter_map(|(cwd, words)| {
        let texts: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
        let (runner, program, arguments) = runner_in(&texts, project)?;
        let top = match file_name(texts[program]) {
            "manage.py" | "runtests.py" => directory(&shell::resolve(&project.root, &cwd, texts[program])).to_owned(),
            _ => cwd,
        };
        let targets = targets(runner, &texts, arguments);
        Some(Call { runner, line: line.to_owned(), arguments, targets, top, words })
    });
    calls.next().filter(|_| calls.next().is_none())
}

/// Programs that start the command given in their arguments, in the same environment.
const LAUNCHERS: &[&str] = &[
    "env",
    "exec",
    "time",
    "timeout",
    "nice",
    "xvfb-run",
    "uv",
    "poetry",
    "pipenv",
    "pdm",
    "hatch",
    "pixi",
    "conda",
    "coverage",
    "npx",
    "yarn",
    "pnpm",
    "cross-env",
    "c8",
    "nyc",
    "node",
    "sh",
    "bash",
];

/// The runner, the index of the word that names it, and the index of its first argument.
fn runner_in(words: &[&str], project: &Project) -> Option<(Runner, usize, usize)> {
    let start = words.iter().position(|word| !shell::is_assignment(word))?;
    let first = file_name(words[start]);
    let launches = (LAUNCHERS.contains(&first) || first.starts_with("python") || first.starts_with("pypy"))
        && !words.iter().any(|word| ["install", "add"].contains(word));
    let end = if launches { words.len() } else { start + 1 };
    (start..end).filter(|&at| at == 0 || !["--with", "-c"].contains(&words[at - 1])).find_map(|at| {
        let after = |wanted: &str| Some(at + 2 + words[at + 1..].iter().position(|word| *word == wanted)?);
        let (runner, arguments) = match file_name(words[at]) {
            "pytest" | "py.test" | "pytest-3" => (Runner::Pytest, at + 1),
            "unittest" => (Runner::Unittest, at + 1),
            "manage.py" | "django-admin" | "django" => (Runner::Django, after("test")?),
            "runtests.py" if project.has("django/__init__.py") => (Runner::Django, at + 1),
            "test" if words[at].ends_with("bin/test") && project.has("sympy/__init__.py") => (Runner::Sympy, at + 1),
            "cargo" => (Runner::Cargo, after("test")?),
            "go" => (Runner::Go, after("test")?),
            "jest" | "jest.js" => (Runner::Jest, at + 1),
            "react-scripts" => (Runner::Jest, after("test")?),
            "node" => (Runner::Node, after("--test")?),
            "mvn" | "mvnw" => (Runner::Maven, at + 1),
            "gradle" | "gradlew" => (Runner::Gradle, at + 1),
            _ => return None,
        };
        Some((runner, at, arguments))
    })
}

/// The options whose value is the next word, which is therefore not a test to run.
fn options_with_values(runner: Runner) -> &'static str {
    match runner {
        Runner::Pytest => {
            "-k -m -p -c -o -n -W -r --tb --maxfail --deselect --ignore --rootdir --cov --timeout --junitxml --durations"
        }
        Runner::Unittest => "-k -p -s -t --pattern --start-directory --top-level-directory",
        Runner::Django => {
            "-k -p -t -v --pattern --top-level-directory --verbosity --settings --pythonpath --parallel --tag \
             --exclude-tag --testrunner --shuffle --durations --start-at --start-after"
        }
        Runner::Sympy => "-k -t --seed --timeout --tb --split --types --rerun",
        Runner::Go => {
            "-run -skip -tags -timeout -count -p -parallel -cpu -bench -coverprofile -covermode -coverpkg -ldflags \
             -gcflags -mod -vet -shuffle -C -exec"
        }
        Runner::Jest => {
            "-c -t -w --config --testNamePattern --maxWorkers --env --rootDir --roots --testTimeout --reporters \
             --outputFile --testMatch --testEnvironment --testPathIgnorePatterns --selectProjects --projects"
        }
        Runner::Node => {
            "-r --require --import --loader --test-name-pattern --test-reporter --test-reporter-destination \
             --test-concurrency --test-timeout"
        }
        Runner::Cargo | Runner::Maven | Runner::Gradle => "",
    }
}

fn targets(runner: Runner, words: &[&str], arguments: usize) -> Vec<usize> {
    let is_target = |&at: &usize| {
        let (word, previous) = (words[at], words[at - 1]);
        match runner {
            Runner::Cargo => {
                ["--workspace", "--all", "-p", "--package", "--exclude"].contains(&word)
                    || ["-p", "--package", "--exclude"].contains(&previous)
            }
            Runner::Maven => word.starts_with("-Dtest="),
            Runner::Gradle => word == "--tests" || previous == "--tests",
            _ => {
                let is_value = options_with_values(runner).split_whitespace().any(|option| option == previous);
                !word.starts_with('-') && word != "discover" && !is_value
            }
        }
    };
    (arguments..words.len()).filter(is_target).collect()
}

/// Replaces `npm test` and its kin by the base's script, so that the runner in it can be seen.
fn write_out_package_script(line: &str, project: &Project) -> Option<String> {
    shell::commands_with_directories(line, &project.root).into_iter().find_map(|(cwd, words)| {
        let texts: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
        let start = texts.iter().position(|word| !shell::is_assignment(word))?;
        let (script, extra) = match texts[start..] {
            ["npm" | "yarn" | "pnpm", "run", script, ..] => (script, start + 3),
            ["npm" | "yarn" | "pnpm", "test", ..] => ("test", start + 2),
            _ => return None,
        };
        let package = project.package_json(&cwd)?;
        let before = package["scripts"][format!("pre{script}")].as_str().map(|before| format!("{before} && "));
        let raw = |word: &Word| format!(" {}", &line[word.span.clone()]);
        let is_for_npm = |word: &&Word| ["--", "--silent", "-s"].contains(&word.text.as_str());
        // The script may end in a comment, so the bracket gets a line of its own.
        Some(format!(
            "{}( export{} PATH=\"$PWD/node_modules/.bin:$PATH\"; {}{}{}\n){}",
            &line[..words.first()?.span.start],
            words[..start].iter().map(raw).collect::<String>(),
            before.unwrap_or_default(),
            package["scripts"][script].as_str()?,
            words[extra..].iter().filter(|word| !is_for_npm(word)).map(raw).collect::<String>(),
            &line[words.last()?.span.end..],
        ))
    })
}
