//! `cargo nextest run`, read from the status lines that it prints.

use offshoot_sandbox::SandboxError;
use offshoot_syntax::paths::file_name;
use regex::regex;

use super::cargo::Cargo;
use crate::project::Project;
use crate::report::{Results, Status};
use crate::runner::{Finished, Invocation, Profile, Runner, through};

struct Nextest;

inventory::submit!(&Nextest as &dyn Runner);

impl Runner for Nextest {
    fn profile(&self) -> Profile {
        Profile {
            name: "nextest",
            precedence: 2,
            conflicting_flags: "--fail-fast --ff --nff",
            conflicting_options: "--color --max-fail --status-level --final-status-level --failure-output \
                --success-output",
            ..Cargo.profile()
        }
    }

    fn detect(&self, _: &Project) -> Option<String> {
        None
    }

    fn recognise(&self, program: &str, arguments: &[&str], _: &Project) -> Option<usize> {
        let run = through(arguments, "nextest").filter(|_| ["cargo", "cargo-nextest"].contains(&file_name(program)))?;
        Some(run + arguments[run..].iter().position(|word| ["run", "r"].contains(word))? + 1)
    }

    fn is_target(&self, word: &str, previous: &str) -> bool {
        Cargo.is_target(word, previous)
    }

    fn options(&self, invocation: &Invocation) -> String {
        let mode = match invocation.build_only {
            true => "--no-run",
            false => {
                "--no-fail-fast --status-level=skip --final-status-level=none --failure-output=immediate --success-output=never"
            }
        };
        format!("{mode} --color=never {}", invocation.if_offline("--offline"))
    }

    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        Cargo.targets(invocation)
    }

    fn read(&self, run: &mut Finished, results: &mut Results) -> Result<(), SandboxError> {
        let result = regex!(
            r"(?m)^ *(?:TRY \d+ )?(PASS|LEAK|SKIP|FAIL|LEAK-FAIL|FAIL \+ LEAK|XFAIL|TIMEOUT|TMT|ABORT|SIG\w+|SEGV|ABRT) \[[ \d.s]+\] (?:\([^)]*\) )?(\S+) (\S+)$"
        );
        let lines: Vec<_> = result.captures_iter(&run.output).collect();
        for (at, line) in lines.iter().enumerate() {
            let status = match &line[1] {
                "PASS" | "LEAK" => Status::Passed,
                "SKIP" => Status::Skipped,
                _ => Status::Failed,
            };
            let name = format!("{}::{}", &line[2], &line[3]);
            let printed =
                line.get_match().end()..lines.get(at + 1).map_or(run.output.len(), |next| next.get_match().start());
            // A test that is tried again has a line for each try, and the last one counts.
            if !line[0].contains("TRY")
                || !lines[at + 1..].iter().any(|later| later[2] == line[2] && later[3] == line[3])
            {
                results.add(&name, status, None, &run.output[printed]);
            }
        }
        Ok(())
    }
}
