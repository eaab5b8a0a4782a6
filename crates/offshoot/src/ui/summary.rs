//! A run's result on one screen: what won and why, what to check, what it cost and what to type next.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use anstyle::Style;
use offshoot_engine::outcome::{CandidateOutcome, Outcome, total_tokens};
use offshoot_history::{Ending, StopReason, Tree, Verified, text};

use super::diff::{self, Size};
use super::fields::Fields;
use super::line::{BAD, BOLD, DIM, DOUBT, GOOD, Line, PLAIN, table};
use super::terminal::Screen;
use super::{review, words};

/// At the end of a run, longer lists are cut to this. `show` has them whole.
const BRIEF_LIST: usize = 4;
/// A diff keeps this many rows however much else there is to say.
const LEAST_DIFF_ROWS: usize = 6;
/// Past this, a patch is seldom all its author's own writing.
const LARGE_PATCH_BYTES: usize = 1 << 20;
const LONGEST_CAVEAT: usize = 600;

pub struct Summary<'a> {
    pub outcome: &'a Outcome,
    pub tree: &'a Tree,
    pub occasion: Occasion,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// The run has just ended. It `took` that long in this process.
    Closing {
        took: Option<Duration>,
        is_applied: bool,
    },
    Shown {
        is_running: bool,
    },
    /// Others will read it, so it is whole and has no commands to type or notes on this machine.
    Quoted,
}

impl Summary<'_> {
    /// The summary below as much of the chosen diff as leaves it on the screen.
    pub fn with_diff(&self, screen: Screen) -> Vec<Line> {
        let lines = self.lines(Some(screen));
        let Some(patch) = &self.outcome.patch else { return lines };
        let room = Screen { rows: screen.rows.saturating_sub(lines.len() + 3).max(LEAST_DIFF_ROWS), ..screen };
        let rest = format!("offshoot show {}", self.outcome.run);
        [diff::excerpt(patch, room, &rest), vec![Line::default()], lines].concat()
    }

    pub fn lines(&self, screen: Option<Screen>) -> Vec<Line> {
        let mut fields = Fields::new(screen);
        self.choice(&mut fields);
        if let Some(winner) = self.winner() {
            super::evidence::add(&mut fields, self.outcome, winner, self.longest_list());
            self.doubts(&mut fields, winner);
        }
        self.disputed_tests(&mut fields);
        self.others(&mut fields);
        self.spending(&mut fields);
        if let Occasion::Shown { .. } = self.occasion {
            fields.paragraphs(DOUBT, "Notes", self.outcome.notices.iter().map(Line::plain));
        }
        fields.next(&self.next_commands());
        fields.lines
    }

    /// With no colours, and no line wrapped.
    pub fn text(&self) -> String {
        self.lines(None).iter().map(|line| line.render(false).into_owned() + "\n").collect()
    }

    fn winner(&self) -> Option<&CandidateOutcome> {
        self.outcome.candidates.get(self.outcome.winner?)
    }

    fn longest_list(&self) -> usize {
        if let Occasion::Closing { .. } = self.occasion { BRIEF_LIST } else { usize::MAX }
    }

    fn choice(&self, fields: &mut Fields) {
        let outcome = self.outcome;
        let Some(winner) = self.winner() else {
            return match self.occasion {
                _ if outcome.no_change.is_some() => fields.text(DOUBT, "No change", &outcome.reason),
                _ if self.tree.verdict.is_some() => fields.text(BAD, "No patch", &outcome.reason),
                Occasion::Shown { is_running: true } => fields.text(DOUBT, "Running", "no patch is chosen yet"),
                _ => fields.text(DOUBT, "Unfinished", "the run was cut short before a patch was chosen"),
            };
        };
        let size = Size::of(winner.patch.as_deref().unwrap_or_default());
        let path = self.origin(winner).map(|origin| format!("{origin}, {}, ", text::count(winner.steps, "step")));
        let facts = format!(": {}{}, ", path.unwrap_or_default(), text::count(size.files, "file"));
        let mut lines = vec![Line::of(BOLD, &winner.label).and(PLAIN, facts).then(size.line())];
        let said = winner.summary.as_deref().map(|said| text::headline(said, 200)).filter(|said| !said.is_empty());
        lines.extend(said.map(|said| Line::of(DIM, format!("“{said}”"))));
        let is_sound = outcome.failure.is_none() && !outcome.none_of_these;
        fields.paragraphs(if is_sound { GOOD } else { DOUBT }, if is_sound { "Chosen" } else { "Best" }, lines);
        fields.text(GOOD, "Because", &outcome.reason);
        match &outcome.failure {
            Some(failure) => fields.text(BAD, "But", format!("it {failure}")),
            None => {
                let (style, label, how) = verification(outcome.verified);
                fields.text(style, label, how);
            }
        }
    }

    /// What the reviewer and the author said, and what else to look at in the winner.
    fn doubts(&self, fields: &mut Fields, winner: &CandidateOutcome) {
        if let Some(found) = &winner.review {
            review::add(fields, found, matches!(self.occasion, Occasion::Closing { .. }));
        } else if self.outcome.failure.is_none() && offshoot_engine::asks_for_reviews(&self.tree.settings) {
            fields.text(DOUBT, "Review", "none: no model has judged this patch");
        }
        if !winner.caveats.is_empty() {
            let quoted = |said: &String| Line::plain(format!("“{}”", text::clip(said, LONGEST_CAVEAT)));
            fields.paragraphs(DOUBT, "Caveats", winner.caveats.iter().map(quoted));
        }
        if let Some(ending) = winner.ending.as_ref().filter(|ending| **ending != Ending::Done) {
            fields.text(DOUBT, "Cut short", format!("the attempt did not say that it was done: {ending}"));
        }
        if let Some(bytes) = winner.patch.as_ref().map(String::len).filter(|bytes| *bytes > LARGE_PATCH_BYTES) {
            fields.text(DOUBT, "Large", format!("the patch is {:.1} MB; look for generated files", bytes as f64 / 1e6));
        }
        let lists = [
            ("Stray", &winner.strays, "in the patch, but likely scratch"),
            ("Left out", &winner.left_out, "scratch, ignored, built or too large, so not in the patch"),
        ];
        for (label, files, meaning) in lists.into_iter().filter(|(_, files, _)| !files.is_empty()) {
            let line = Line::plain(words::some_of(files, self.longest_list())).and(DIM, format!(" ({meaning})"));
            fields.paragraphs(DOUBT, label, [line]);
        }
    }

    /// Never cut short: each is a test that no longer passes, and was not called a regression.
    fn disputed_tests(&self, fields: &mut Fields) {
        type Tests = fn(&CandidateOutcome) -> &Vec<String>;
        let kinds: [(_, Tests, _); 3] = [
            ("Waived", |it| &it.waived, "a model found that the issue contradicts it"),
            ("Contested", |it| &it.contested, "rewritten by the patch"),
            ("Removed", |it| &it.removed, "deleted or skipped by the patch"),
        ];
        for (label, tests_of, meaning) in kinds {
            let mut by_test: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for candidate in &self.outcome.candidates {
                tests_of(candidate)
                    .iter()
                    .for_each(|test| by_test.entry(test).or_default().push(candidate.label.clone()));
            }
            let line = |(test, labels): (&String, Vec<String>)| match self.winner() {
                Some(winner) if tests_of(winner).contains(test) => Line::plain(test).and(DIM, format!(" ({meaning})")),
                _ => Line::plain(test).and(DIM, format!(" (only for {})", words::some_of(&labels, 2))),
            };
            fields.paragraphs(DOUBT, label, by_test.into_iter().map(line));
        }
    }

    fn others(&self, fields: &mut Fields) {
        let is_winner = |it: &CandidateOutcome| self.winner().is_some_and(|winner| std::ptr::eq(it, winner));
        let mut others: Vec<_> = self.outcome.candidates.iter().filter(|it| !is_winner(it)).collect();
        if let Some(winner) = self.winner() {
            let tier = |it: &CandidateOutcome| (it.patch.is_none(), it.dropped.is_some(), it.cluster != winner.cluster);
            let score = |it: &CandidateOutcome| it.score.unwrap_or_default();
            let doubt = |it: &CandidateOutcome| Reverse(it.review.as_ref().map(|review| review.confidence));
            others.sort_by(|a, b| (tier(a), doubt(a)).cmp(&(tier(b), doubt(b))).then(score(b).total_cmp(&score(a))));
        }
        // The line that says how many are hidden might as well be the one that it would hide.
        let hidden = Some(others.len().saturating_sub(self.longest_list())).filter(|count| *count > 1).unwrap_or(0);
        let cells = |other: &&CandidateOutcome| {
            let size = other.patch.as_deref().map(|patch| Size::of(patch).line()).unwrap_or_default();
            let origin = Line::of(DIM, self.origin(other).unwrap_or_default());
            vec![Line::plain(&other.label), origin, size, self.standing(other)]
        };
        let mut rows = table(others.iter().take(others.len() - hidden).map(cells).collect());
        rows.extend(
            (hidden > 0).then(|| Line::of(DIM, format!("and {hidden} more: offshoot show {}", self.outcome.run))),
        );
        let label = if self.winner().is_some() { "Others" } else { "Tried" };
        match self.occasion {
            Occasion::Closing { .. } if self.winner().is_some() => fields.rows(GOOD, label, rows),
            _ => fields.add(GOOD, label, rows),
        }
    }

    fn origin(&self, candidate: &CandidateOutcome) -> Option<String> {
        Some(words::origin(&self.tree.attempts[candidate.attempt? - 1]))
    }

    fn standing(&self, other: &CandidateOutcome) -> Line {
        let attempt = other.attempt.map(|number| &self.tree.attempts[number - 1]);
        match (self.winner(), &other.dropped, attempt) {
            (_, _, Some(attempt)) if other.patch.is_none() || self.tree.verdict.is_none() => {
                let (style, result) = words::result(attempt).unwrap_or((DIM, format!("at step {}", other.steps + 1)));
                Line::of(style, result)
            }
            (_, Some(reason), _) => Line::of(BAD, reason),
            (Some(winner), ..) if other.regressions.len() > winner.regressions.len() => {
                Line::of(DOUBT, format!("leaves {} failing", words::some_of(&other.regressions, 2)))
            }
            (Some(winner), ..) if winner.cluster == other.cluster => Line::of(GOOD, "the same change"),
            (Some(winner), ..) => match (&other.review, other.score.zip(winner.score)) {
                (Some(found), _) => Line::plain(format!("another change, with {}", review::confidence(found).1)),
                (_, Some((theirs, ours))) => Line::plain(format!("another change, scoring {theirs:.2} to {ours:.2}")),
                _ => Line::plain("another change"),
            },
            (None, ..) => Line::of(DIM, "not judged yet"),
        }
    }

    fn spending(&self, fields: &mut Fields) {
        let (savings, settings) = (&self.outcome.savings, &self.tree.settings);
        if let Some(reason) = self.outcome.stopped.filter(|reason| *reason != StopReason::Given) {
            let spared = (savings.not_needed > 0).then(|| {
                format!(", after {} of {}", self.tree.attempts.len(), text::count(settings.attempts, "attempt"))
            });
            let style = if reason == StopReason::Budget { DOUBT } else { GOOD };
            fields.text(style, "Stopped", format!("{reason}{}", spared.unwrap_or_default()));
        }
        if savings.exploited > 0 || settings.strategy == "replay" {
            let (explored, exploited) =
                (words::tokens(savings.explored_tokens), words::tokens(savings.exploited_tokens));
            let split = format!(
                "{} explored ({explored} tokens), {} exploited ({exploited} tokens)",
                savings.explored, savings.exploited
            );
            fields.text(GOOD, "Attempts", split);
        }
        fields.text(GOOD, "Cost", self.cost());
        if self.tree.verdict.is_some() && savings.baseline_attempts > 1 && self.tree.follow_up().is_none() {
            fields.text(GOOD, "Saved", self.saving());
        }
    }

    fn cost(&self) -> String {
        let usage = &self.outcome.usage;
        let mut cost = match (total_tokens(usage), usage.cost_usd) {
            (0, _) => "no tokens".to_owned(),
            (tokens, None) => format!("{} tokens at an unknown price", words::tokens(tokens)),
            (tokens, dollars) => {
                let budget = words::dollar_limit(self.tree).map(|budget| format!(" of {}", words::cost(Some(budget))));
                format!("{}{}, {} tokens", words::cost(dollars), budget.unwrap_or_default(), words::tokens(tokens))
            }
        };
        if usage.cache_read_tokens > 0 {
            let share = usage.cache_read_tokens as f64 / usage.prompt_tokens() as f64;
            cost += &format!(", {:.0}% cached", 100.0 * share);
        }
        if let Occasion::Closing { took: Some(took), .. } = self.occasion {
            cost += &format!(", in {}", words::duration(took));
        }
        cost
    }

    fn saving(&self) -> String {
        let savings = &self.outcome.savings;
        let against = format!("against {} from scratch", text::count(savings.baseline_attempts, "attempt"));
        if savings.tokens == 0 {
            return format!("nothing {against}");
        }
        format!("about {} {against}", words::saving(savings.cost_usd, savings.tokens, savings.baseline_tokens))
    }

    fn next_commands(&self) -> Vec<(String, &'static str)> {
        let command = |name: &str, rest: &str| format!("offshoot {name} {}{rest}", self.outcome.run);
        let report = (command("report", ""), "see every step");
        let retry = match self.outcome.stopped {
            Some(StopReason::Budget) if self.tree.spent.unpriced_tokens > 0 => {
                (command("retry", " --budget none"), "allow more")
            }
            Some(StopReason::Budget) => (command("retry", " --budget USD"), "allow more"),
            _ => (command("retry", " --hint TEXT"), "try again"),
        };
        let refine = (format!("offshoot refine TEXT {}", self.outcome.run), "ask for more");
        match self.occasion {
            Occasion::Quoted => Vec::new(),
            Occasion::Shown { is_running: true } if self.tree.verdict.is_none() => vec![report],
            // Only its batch can take a task further, and it has no checkout to apply a patch to.
            _ if self.tree.settings.is_task() => vec![report],
            _ if self.tree.verdict.is_none() => vec![(command("resume", ""), "finish the run")],
            Occasion::Closing { is_applied: true, .. } => {
                vec![("git diff".into(), "review the change"), refine, report]
            }
            _ if self.outcome.good_patch().is_some() => vec![(command("apply", ""), "or add --branch NAME"), report],
            _ => {
                let anyway = self.winner().map(|_| (command("apply", ""), "take it anyway"));
                self.tree.given.is_empty().then_some(retry).into_iter().chain([anyway.unwrap_or(report)]).collect()
            }
        }
    }
}

/// A label, and what it rests on.
pub fn verification(verified: Verified) -> (Style, &'static str, &'static str) {
    match verified {
        Verified::Accept => (GOOD, "Verified", "the acceptance command passes"),
        Verified::Reproduction => (GOOD, "Verified", "a test that fails without the patch passes with it"),
        Verified::Regressions => (DOUBT, "Tested", "no regression found, but no test shows that the issue is resolved"),
        Verified::None => (DOUBT, "Unverified", "no test shows that it breaks nothing, or that the issue is resolved"),
    }
}
