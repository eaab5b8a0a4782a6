//! A run, an attempt and a step in full, for `show`.

use offshoot_engine::outcome::CandidateOutcome;
use offshoot_history::store::Transcript;
use offshoot_history::{Attempt, BranchPoint, Ending, StepOutline, text};
use serde_json::Value;

use super::diff;
use super::fields::Fields;
use super::line::{ACCENT, BAD, BOLD, DIM, DOUBT, GOOD, Line, PLAIN, table};
use super::summary::Summary;
use super::terminal::Screen;
use super::{review, words};

pub fn run(summary: &Summary, screen: Option<Screen>) -> Vec<Line> {
    let settings = &summary.tree.settings;
    let mut fields = Fields::new(screen);
    fields.text(GOOD, "Run", format!("{} in {}", summary.outcome.run, settings.repository.display()));
    fields.text(GOOD, "Issue", words::title(&settings.issue));
    fields.text(GOOD, "Models", settings.coder_names().join(", "));
    let strategy = summary.tree.given.is_empty().then(|| format!("strategy {}, ", settings.strategy));
    let method = format!("{}selector {}, seed {}", strategy.unwrap_or_default(), settings.selector, settings.seed);
    fields.text(GOOD, "Method", method);
    paragraphs([fields.lines, coloured(summary.outcome.patch.as_deref()), summary.lines(screen)])
}

/// An attempt, or a patch that was handed to `select`, by its number from 1.
pub fn candidate(
    run: &str,
    transcript: &Transcript,
    candidate: &CandidateOutcome,
    number: usize,
    screen: Option<Screen>,
) -> Vec<Line> {
    let index = number - 1;
    let Some(attempt) = candidate.attempt.map(|_| &transcript.tree.attempts[index]) else {
        return given(run, candidate, number, screen);
    };
    let mut head = Fields::new(screen);
    head.text(GOOD, "Attempt", format!("{} {} with {}", number, words::origin(attempt), attempt.start.author()));
    head.text(GOOD, "Told", attempt.start.note.as_deref().unwrap_or_default());

    let mut tail = Fields::new(screen);
    tail.text(GOOD, "Says", attempt.summary().unwrap_or_default());
    match &attempt.ending {
        Some(Ending::Done) if !attempt.has_patch() => tail.text(DOUBT, "Ended", "done, with no patch"),
        Some(Ending::Done) => tail.text(GOOD, "Ended", "done"),
        Some(ending) => tail.text(DOUBT, "Ended", ending.to_string()),
        None => tail.text(DOUBT, "Unfinished", "it is still at work, or the run was cut short"),
    }
    if let Some((style, said)) = attempt.checks.as_ref().filter(|it| it.passed()).map(words::checks) {
        tail.text(style, "Checks", said);
    }
    findings(&mut tail, candidate);
    tail.verbatim(BAD, "Output", attempt.checks.as_ref().map_or("", |checks| checks.failure_output.trim()));
    tail.text(GOOD, "Cost", words::spent(&attempt.usage));
    let mut next = vec![(format!("offshoot show {run} --step {number}:STEP"), "see a step")];
    let can_apply = attempt.has_patch() && !transcript.tree.settings.is_task();
    next.extend(can_apply.then(|| (format!("offshoot apply {run} --attempt {number}"), "take it")));
    tail.next(&next);
    paragraphs([
        head.lines,
        steps(transcript, attempt, index, screen),
        coloured(attempt.patch().as_deref()),
        tail.lines,
    ])
}

fn given(run: &str, given: &CandidateOutcome, number: usize, screen: Option<Screen>) -> Vec<Line> {
    let mut fields = Fields::new(screen);
    fields.text(GOOD, "Patch", &given.label);
    fields.text(BAD, "Dropped", given.dropped.as_deref().unwrap_or_default());
    findings(&mut fields, given);
    fields.next(&[(format!("offshoot apply {run} --attempt {number}"), "take it")]);
    paragraphs([coloured(given.patch.as_deref()), fields.lines])
}

fn findings(fields: &mut Fields, candidate: &CandidateOutcome) {
    if candidate.accepted == Some(false) {
        fields.text(BAD, "Fails", "the acceptance command");
    }
    let lists = [
        (BAD, "Breaks", &candidate.regressions),
        (DOUBT, "Contested", &candidate.contested),
        (DOUBT, "Removed", &candidate.removed),
        (DOUBT, "Waived", &candidate.waived),
        (DOUBT, "Flaky", &candidate.flaky),
        (GOOD, "Fixes", &candidate.fixed),
        (DOUBT, "Stray", &candidate.strays),
        (DOUBT, "Left out", &candidate.left_out),
    ];
    for (style, label, names) in lists {
        fields.paragraphs(style, label, names.iter().map(Line::plain));
    }
    candidate.review.iter().for_each(|found| review::add(fields, found, false));
}

/// One line a step, numbered as `retry --from` takes them.
fn steps(transcript: &Transcript, attempt: &Attempt, index: usize, screen: Option<Screen>) -> Vec<Line> {
    let cells = |(kept, step): (usize, &std::sync::Arc<StepOutline>)| {
        let step = transcript.step(step).1;
        let is_inherited = kept < attempt.inherited();
        let mark = match step.edits.is_empty() {
            _ if is_inherited => Line::of(DIM, "inherited"),
            _ if step.has_error() => Line::of(BAD, "error"),
            false => Line::of(GOOD, "edit"),
            true => Line::default(),
        };
        let place = format!("{:>10}", BranchPoint { attempt: index, kept }.to_string());
        vec![Line::of(ACCENT, place), mark, Line::of(if is_inherited { DIM } else { PLAIN }, words::action(step))]
    };
    let rows = table(attempt.steps.iter().enumerate().map(cells).collect());
    rows.into_iter().map(|row| screen.map(|screen| row.cut(screen.columns)).unwrap_or(row)).collect()
}

pub fn step(run: &str, transcript: &Transcript, at: BranchPoint, screen: Option<Screen>) -> Vec<Line> {
    let tree = &transcript.tree;
    let (steps, author) = (&tree.attempts[at.attempt].steps, tree.author(at.attempt, at.kept));
    let step = transcript.step(&steps[at.kept]).1;
    let mut fields = Fields::new(screen);
    let inherited = (author != at.attempt).then(|| format!(", inherited from attempt {}", author + 1));
    let facts = format!("{at}, of {}{}", text::count(steps.len(), "step"), inherited.unwrap_or_default());
    fields.text(GOOD, "Step", facts);
    fields.text(DOUBT, "Told", step.note.as_deref().or(step.compaction.as_deref()).unwrap_or_default());
    fields.paragraphs(GOOD, "Reasoning", step.turn.reasoning.trim().lines().map(|line| Line::of(DIM, line)));
    fields.text(GOOD, "Says", step.turn.text.trim());
    for (position, call) in step.turn.calls.iter().enumerate() {
        fields.add(ACCENT, "Calls", [Line::of(BOLD, &call.name)].into_iter().chain(arguments(&call.arguments)));
        if let Some(result) = step.results.get(position) {
            let (style, label) = if result.is_error { (BAD, "Error") } else { (GOOD, "Output") };
            fields.verbatim(style, label, result.content.trim_end());
        }
    }
    fields.text(DOUBT, "Then told", step.nudge.as_deref().unwrap_or_default());
    let reverted = step.edits.iter().filter(|edit| edit.diff.is_none());
    fields.paragraphs(DOUBT, "Restores", reverted.map(|edit| Line::plain(&edit.path)));
    let edits: String = step.edits.iter().filter_map(|edit| edit.diff.as_deref()).collect();

    let mut tail = Fields::new(screen);
    tail.text(GOOD, "Cost", words::spent(&step.turn.usage));
    if !tree.settings.is_task() {
        tail.next(&[(format!("offshoot retry {run} --from {at} --hint TEXT"), "redo it")]);
    }
    paragraphs([fields.lines, diff::coloured(&edits), tail.lines])
}

/// Each argument by name, with text as it would be typed and not as JSON.
fn arguments(json: &str) -> Vec<Line> {
    let Ok(Value::Object(arguments)) = serde_json::from_str(json) else {
        return json.lines().map(Line::plain).collect();
    };
    let lines = |(name, value): (String, Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let name = Line::of(DIM, format!("{name}:"));
        match value.lines().collect::<Vec<_>>()[..] {
            [line] => vec![name.and(PLAIN, format!(" {line}"))],
            ref lines => [name].into_iter().chain(lines.iter().map(|line| Line::plain(format!("  {line}")))).collect(),
        }
    };
    arguments.into_iter().flat_map(lines).collect()
}

fn coloured(patch: Option<&str>) -> Vec<Line> {
    patch.map(diff::coloured).unwrap_or_default()
}

fn paragraphs<const COUNT: usize>(parts: [Vec<Line>; COUNT]) -> Vec<Line> {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&Line::default())
}
