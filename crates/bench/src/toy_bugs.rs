//! The embedded model on small model-written bugs: one attempt, `sample -n 6` and `auto -n 6`, by hidden tests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use offshoot_testkit::Repo;
use serde::{Deserialize, Serialize};

use crate::support::{Context, Report, measure};

const ATTEMPTS: usize = 6;

#[derive(clap::Args)]
pub struct Options {
    /// Do not give the issue's example as --accept
    #[arg(long)]
    no_accept: bool,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Deserialize)]
struct Bug {
    code: String,
    #[cfg(test)]
    fix: (String, String),
    passes: String,
    example: String,
    hidden: Vec<String>,
}

/// One run of one strategy on one bug.
#[derive(Serialize, Deserialize)]
struct Trial {
    resolved: bool,
    /// Whether each attempt's patch would have resolved it.
    attempts: Vec<bool>,
    /// The same attempts' patches, for whoever reads the results.
    patches: Vec<Option<String>>,
    /// Prompts, cached or not, and replies.
    tokens: u64,
    uncached_tokens: u64,
    cpu_seconds: f64,
}

fn bugs() -> Result<BTreeMap<String, Bug>> {
    Ok(toml::from_str(include_str!("../data/toy_bugs.toml"))?)
}

impl Bug {
    fn project(&self) -> Repo {
        let test = format!(
            "import unittest\nfrom util import *\n\nclass T(unittest.TestCase):\n    def test(self):\n        assert {}\n",
            self.passes
        );
        Repo::with_files(&[("util.py", format!("{}\n", self.code)), ("test_util.py", test)])
    }

    fn issue(&self) -> Result<String> {
        let (call, expected) = self.example.rsplit_once(" == ").unwrap_or_default();
        let actual = python(&format!("{}\nprint(repr({call}))", self.code)).output()?.stdout;
        Ok(format!("{call} returns {}, but should return {expected}.", String::from_utf8(actual)?.trim()))
    }

    /// A script that fails unless every test holds, the hidden ones too.
    fn all_tests(&self) -> String {
        let tests = [&self.passes, &self.example].into_iter().chain(&self.hidden);
        tests.map(|test| format!("assert {test}\n")).collect()
    }

    /// The model's code is graded by `select`, so that it runs in a sandbox.
    fn is_resolved_by(&self, context: &Context, patch: &str) -> Result<bool> {
        let repo = self.project();
        repo.write("hidden.py", format!("import signal\nsignal.alarm(10)\nfrom util import *\n{}", self.all_tests()));
        let file = repo.beside("candidate.patch");
        fs::write(&file, patch)?;
        let select = ["select", &file.to_string_lossy(), "--selector", "vote", "--no-test", "--json"];
        let outcome = context.offshoot(repo.path())?.run(&[&select[..], &["--accept", "python3 hidden.py"]].concat());
        ensure!(matches!(outcome.code, Some(0 | 1)), "{}", outcome.stderr);
        Ok(outcome.json()["verified"] == "accept")
    }

    fn attempt(&self, context: &Context, options: &Options, strategy: &str) -> Result<Trial> {
        let repo = self.project();
        let mut solve = context.offshoot_with_model(repo.path())?.command(&["solve", &self.issue()?, "-m", "local/"]);
        // Inference threads wait for one another, which wastes a core that other benchmarks share.
        solve.env("OFFSHOOT_HOME", repo.beside("state")).env("CANDLE_NUM_THREADS", "1");
        solve.args(["--strategy", strategy, "-n", &ATTEMPTS.to_string(), "--seed", &options.seed.to_string()]);
        solve.args(["--selector", "evidence", "--test", "python3 -m unittest", "--json"]);
        if !options.no_accept {
            let example = format!("import signal; signal.alarm(10); from util import *; assert {}", self.example);
            solve.args(["--accept", &format!("python3 -c \"{example}\"")]);
        }
        let run = measure(&mut solve)?;
        ensure!(matches!(run.outcome.code, Some(0 | 1)), "{}", run.outcome.stderr);
        let result = run.outcome.json();
        let candidates = result["candidates"].as_array().into_iter().flatten();
        let patches: Vec<_> = candidates.map(|candidate| candidate["patch"].as_str().map(str::to_owned)).collect();
        let distinct: BTreeSet<_> = patches.iter().flatten().collect();
        let grade = |patch| Ok((patch, self.is_resolved_by(context, String::as_str(patch))?));
        let grades: BTreeMap<_, _> = distinct.into_iter().map(grade).collect::<Result<_>>()?;
        let attempts: Vec<_> = patches.iter().map(|patch| patch.as_ref().is_some_and(|patch| grades[patch])).collect();
        let used = |kind: &str| result["usage"][kind].as_u64().unwrap_or(0);
        let uncached_tokens = used("input_tokens") + used("output_tokens");
        Ok(Trial {
            resolved: run.outcome.code == Some(0) && result["winner"].as_u64().is_some_and(|i| attempts[i as usize]),
            attempts,
            patches,
            tokens: uncached_tokens + used("cache_read_tokens"),
            uncached_tokens,
            cpu_seconds: run.cpu.as_secs_f64(),
        })
    }
}

fn python(script: &str) -> Command {
    let mut command = Command::new("python3");
    command.args(["-S", "-c", script]).stderr(Stdio::null());
    command
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let results = context.results("toy-bugs")?;
    let mode = if options.no_accept { "no-accept" } else { "accept" };
    let (mut sample, mut auto) = (Vec::new(), Vec::new());
    for (name, bug) in bugs()? {
        for (strategy, trials) in [("sample", &mut sample), ("auto", &mut auto)] {
            let key = format!("{strategy}-{mode}-{}-{name}", options.seed);
            let trial = results.kept_or(&key, || bug.attempt(context, options, strategy))?;
            let marks: String = trial.attempts.iter().map(|&right| if right { '+' } else { '-' }).collect();
            let verdict = if trial.resolved { "resolved" } else { "" };
            report.note(format!("{name:<16}{strategy:<8}{marks:<8}{:>6} tokens  {verdict}", trial.tokens));
            trials.push(trial);
        }
    }
    let mean = |trials: &[Trial], of: fn(&Trial) -> f64| trials.iter().map(of).sum::<f64>() / trials.len() as f64;
    let resolved = |trials| mean(trials, |trial| 100.0 * f64::from(trial.resolved));
    let tokens = |trials| mean(trials, |trial| trial.tokens as f64);

    // Each of `sample`'s attempts is an independent single attempt, so their mean is the steadier estimate.
    let single =
        mean(&sample, |trial| 100.0 * trial.attempts.iter().filter(|&&ok| ok).count() as f64) / ATTEMPTS as f64;
    report.figure("bugs", sample.len());
    report.figure("one attempt: resolved", format!("{single:.1} %"));
    report.figure("one attempt: tokens a bug", format!("{:.0}", tokens(&sample) / ATTEMPTS as f64));
    for (name, trials) in [("sample", &sample), ("auto", &auto)] {
        let figure =
            |what, of| report.figure(&format!("{name} -n {ATTEMPTS}: {what}"), format!("{:.1}", mean(trials, of)));
        figure("resolved, %", |trial| 100.0 * f64::from(trial.resolved));
        figure("resolved by some attempt, %", |trial| 100.0 * f64::from(trial.attempts.contains(&true)));
        figure("attempts a bug", |trial| trial.attempts.len() as f64);
        figure("tokens a bug", |trial| trial.tokens as f64);
        figure("uncached tokens a bug", |trial| trial.uncached_tokens as f64);
        figure("CPU seconds a bug", |trial| trial.cpu_seconds);
    }

    let gain = resolved(&auto) - single;
    report.check("auto over one attempt", format!("{gain:+.1} points"), "above 0", gain > 0.0);
    let only = |a: &[Trial], b: &[Trial]| a.iter().zip(b).filter(|(a, b)| a.resolved && !b.resolved).count() as f64;
    let (wins, losses) = (only(&auto, &sample), only(&sample, &auto));
    // If the two are equal, each bug that they disagree on is a coin toss.
    let noise = (wins + losses).sqrt();
    let value = format!("{wins} : {losses}");
    report.check(
        "bugs that only auto : only sample resolves",
        value,
        "within a standard error",
        losses - wins <= noise,
    );
    report.at_most("auto's share of sample's tokens", 100.0 * tokens(&auto) / tokens(&sample), 60.0, "%");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bug_fails_its_example_and_its_fix_passes_everything() {
        let bugs = bugs().unwrap();
        assert!(bugs.len() >= 30);
        for (name, bug) in bugs {
            let fixed = bug.code.replace(&bug.fix.0, &bug.fix.1);
            let Bug { code, passes, example, .. } = &bug;
            let script = format!("{code}\nassert {passes}\nassert not {example}\n{fixed}\n{}", bug.all_tests());
            assert!(python(&script).status().unwrap().success(), "{name}");
        }
    }
}
