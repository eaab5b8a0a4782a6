//! Figures and states as people read them.

pub use offshoot_history::text::some_of;
use std::time::Duration;

use anstyle::Style;
use offshoot_engine::outcome::total_tokens;
use offshoot_history::{Attempt, Checks, Ending, Step, text, tool_calls};
use offshoot_history::{Settings, Tree};
use offshoot_model::{Model, ModelSpec, Usage};

use super::line::{BAD, DIM, DOUBT, GOOD};

pub fn cost(dollars: Option<f64>) -> String {
    match dollars {
        None => "unpriced".into(),
        Some(dollars) if dollars > 0.0 && dollars < 0.01 => format!("${dollars:.4}"),
        Some(dollars) => format!("${dollars:.2}"),
    }
}

pub fn tokens(count: u64) -> String {
    match count {
        ..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// In dollars, or in tokens if they have no price.
pub fn spent(usage: &Usage) -> String {
    match usage.cost_usd {
        Some(dollars) if dollars > 0.0 => cost(Some(dollars)),
        _ => format!("{} tokens", tokens(total_tokens(usage))),
    }
}

/// A saving, which is negative if more was spent than the baseline.
pub fn saving(dollars: Option<f64>, saved_tokens: i64, baseline_tokens: u64) -> String {
    let sign = |is_negative: bool| if is_negative { "-" } else { "" };
    let in_dollars = |saved: f64| format!("{}{} and ", sign(saved < 0.0), cost(Some(saved.abs())));
    let dollars = dollars.filter(|saved| *saved != 0.0).map(in_dollars).unwrap_or_default();
    let share = 100.0 * saved_tokens as f64 / baseline_tokens.max(1) as f64;
    format!("{dollars}{}{} tokens ({share:.0}%)", sign(saved_tokens < 0), tokens(saved_tokens.unsigned_abs()))
}

/// The run's models, each with its server if that is not the provider's own.
pub fn models(settings: &Settings) -> String {
    let others = settings.role_models.values().filter(|spec| settings.coders.iter().all(|it| it.name != spec.name));
    let named =
        |spec: &ModelSpec| spec.base_url.as_ref().map_or(spec.name.clone(), |url| format!("{} at {url}", spec.name));
    settings.coders.iter().chain(others).map(named).collect::<Vec<_>>().join(", ")
}

/// The limits that bind the run's models.
pub fn budget(settings: &Settings) -> String {
    let Some(dollars) = settings.budget_usd else { return "none".into() };
    let Some(most_tokens) = settings.budget_tokens else { return cost(Some(dollars)) };
    let priced: Vec<_> = settings.coders.iter().chain(settings.role_models.values()).map(Model::is_priced).collect();
    let in_dollars = priced.contains(&true).then(|| cost(Some(dollars)));
    let in_tokens = priced.contains(&false).then(|| format!("{} tokens at an unknown price", tokens(most_tokens)));
    let limits: Vec<_> = in_dollars.into_iter().chain(in_tokens).collect();
    format!("{} by default; --budget USD|none changes it", limits.join(" and "))
}

/// The limit to show beside what was spent. The default one says nothing of a model that costs no dollars.
pub fn dollar_limit(tree: &Tree) -> Option<f64> {
    let costs = tree.usage().cost_usd.is_some_and(|dollars| dollars > 0.0);
    tree.settings.budget_usd.filter(|_| costs || tree.settings.budget_tokens.is_none())
}

pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// The first line of an issue that says anything, without its Markdown.
pub fn title(issue: &str) -> String {
    let line = issue.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
    let heading = line.trim_start().trim_start_matches('#').strip_prefix(' ');
    text::headline(heading.unwrap_or(line), 200)
}

/// Where an attempt began, as `retry --from` takes it.
pub fn origin(attempt: &Attempt) -> String {
    match attempt.start.from {
        Some(from) if attempt.start.is_follow_up => format!("refining {}", from.attempt + 1),
        Some(from) => format!("from {from}"),
        None => "from scratch".into(),
    }
}

/// What a step did, in one line.
pub fn action(step: &Step) -> String {
    match &step.turn.calls[..] {
        _ if step.compaction.is_some() => "the conversation was shortened".into(),
        [] if !step.edits.is_empty() => {
            format!("rewrote {}", some_of(&step.edits.iter().map(|edit| edit.path.clone()).collect::<Vec<_>>(), 3))
        }
        [] => {
            let said = step.turn.text.lines().find(|line| !line.trim().is_empty() && !line.starts_with("```"));
            said.map_or("an empty reply".into(), |line| format!("replied: {}", text::headline(line, 200)))
        }
        calls => calls.iter().map(tool_calls::describe).collect::<Vec<_>>().join("; "),
    }
}

/// What the tests said of a patch.
pub fn checks(checks: &Checks) -> (Style, String) {
    let disputed = checks.contested.len() + checks.waived.len() + checks.removed.len();
    let accept = checks.accepted.map(|passed| if passed { "passes --accept" } else { "fails --accept" }.to_owned());
    let tests = match &checks.regressions[..] {
        [] if checks.fault.is_some() => checks.fault.clone(),
        [] if !checks.removed.is_empty() => checks.removal(),
        [] if disputed > 0 => Some(format!("changes what {} expected", text::count(disputed, "test"))),
        [] if checks.ran && !checks.ran_whole() => {
            let ran = checks.suites.iter().map(|suite| suite.ran_on_patch).sum();
            Some(format!("passes the {} that ran", text::count(ran, "test")))
        }
        [] => checks.ran.then(|| "breaks no test".into()),
        broken => Some(format!("breaks {}", some_of(broken, 1))),
    };
    match accept.into_iter().chain(tests).collect::<Vec<_>>().join(", ") {
        said if said.is_empty() => (DIM, "not tested".into()),
        said if !checks.passed() => (BAD, said),
        said => (if disputed > 0 { DOUBT } else { GOOD }, said),
    }
}

/// How an attempt came out; `None` until it has ended.
pub fn result(attempt: &Attempt) -> Option<(Style, String)> {
    let ending = attempt.ending.as_ref()?;
    let (style, verdict) = match &attempt.checks {
        _ if !attempt.is_finished() => return Some((DIM, ending.to_string())),
        _ if !attempt.has_patch() => (DOUBT, "no patch".into()),
        Some(found) => checks(found),
        None => (DIM, "made a patch".into()),
    };
    let (style, verdict) = match attempt.review.as_ref().map(super::review::confidence) {
        Some((opinion, confidence)) => (if style == BAD { BAD } else { opinion }, format!("{verdict}, {confidence}")),
        None => (style, verdict),
    };
    let ending = text::headline(&ending.to_string(), 300);
    Some((style, if attempt.ending == Some(Ending::Done) { verdict } else { format!("{verdict}; {ending}") }))
}
