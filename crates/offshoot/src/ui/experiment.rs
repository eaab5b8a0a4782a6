//! Takes what `eval` found of a batch, and gives it as tables.

use offshoot_batch::eval::{AsRun, BatchReport, Comparison, Cost, Row, SelectorPoint};
use offshoot_history::text::count;

use super::line::{self, BOLD, DOUBT, Line};
use super::scores::{gap_interval, percent};
use super::words;

pub fn tables(report: &BatchReport) -> Vec<Line> {
    let parts = [
        as_run(report),
        curve("attempts", &report.by_attempts),
        curve("iterations", &report.by_iterations),
        selectors(report),
        report.against.as_ref().map(comparison).unwrap_or_default(),
        caveats(report),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&Line::default())
}

fn table(headings: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<Line> {
    let headings = headings.iter().map(|heading| Line::of(BOLD, heading)).collect();
    line::table(
        [headings].into_iter().chain(rows.into_iter().map(|row| row.iter().map(Line::plain).collect())).collect(),
    )
}

fn batch_headings(tasks: usize) -> Vec<String> {
    let others = ["strategy", "selector", "-n", "attempts", "resolved", "cost a task"];
    [count(tasks, "task")].into_iter().chain(others.map(String::from)).collect()
}

fn batch_row(AsRun { batch, strategy, selector, allowed, attempts, resolved, cost }: &AsRun) -> Vec<String> {
    let names = [batch, strategy, selector].map(String::clone);
    [names.to_vec(), vec![allowed.to_string(), format!("{attempts:.2}"), percent(*resolved), spent(*cost)]].concat()
}

fn as_run(report: &BatchReport) -> Vec<Line> {
    let mut lines = table(batch_headings(report.tasks), [batch_row(&report.as_run)]);
    let roles: Vec<_> = report.cost_by_role.iter().map(|(role, cost)| format!("{role} {}", spent(*cost))).collect();
    let saved = words::saving(report.saving.cost_usd, report.saving.tokens, report.saving.baseline_tokens);
    lines.push(Line::plain(format!("Cost a task by role: {}.", roles.join(", "))));
    lines.push(Line::plain(format!("Saved in all: {saved}, against making every attempt from scratch.")));
    lines
}

fn curve(unit: &str, rows: &[Row]) -> Vec<Line> {
    let Some(first) = rows.first() else { return Vec::new() };
    let mut headings = [unit, "cost a task", "random", "perfect"].map(String::from).to_vec();
    headings.extend(first.pass_at_k.map(|_| "pass@k".into()));
    headings.extend(first.selectors.iter().map(|point| point.selector.clone()));
    let point = |point: &SelectorPoint| match point.resolved {
        Some(resolved) if point.cost.tokens > 0.0 => format!("{} +{}", percent(resolved), spent(point.cost)),
        Some(resolved) => percent(resolved),
        None => format!("{} judged", point.judged),
    };
    let cells = |row: &Row| {
        let first = [row.size.to_string(), spent(row.cost), percent(row.random), percent(row.perfect)];
        first.into_iter().chain(row.pass_at_k.map(percent)).chain(row.selectors.iter().map(point)).collect()
    };
    table(headings, rows.iter().map(cells))
}

fn selectors(report: &BatchReport) -> Vec<Line> {
    let Some(last) = report.by_attempts.last().filter(|_| !report.selectors.is_empty()) else { return Vec::new() };
    let headings =
        [&format!("of {}", count(last.size, "attempt")), "resolved", "cost a task", "gap closed", "95% interval"];
    let rows = report.selectors.iter().zip(&last.selectors).map(|(selector, point)| {
        let Some(score) = &selector.score else {
            return vec![selector.selector.clone(), format!("{} of {} judged", point.judged, report.tasks)];
        };
        let gap = score.gap_closed.into_iter().flat_map(|gap| [percent(gap), gap_interval(score)]);
        [selector.selector.clone(), percent(score.resolved), spent(point.cost)].into_iter().chain(gap).collect()
    });
    table(headings.map(String::from).to_vec(), rows)
}

fn comparison(comparison: &Comparison) -> Vec<Line> {
    let Comparison { this, other, .. } = comparison;
    let signed = |share: f64| format!("{:+.1}", 100.0 * share);
    let figure = |value: f64, unit: &str, interval: Option<[f64; 2]>| {
        let interval = interval.map_or("unknown".into(), |[low, high]| format!("{} to {}", signed(low), signed(high)));
        format!("{}{unit} (95% interval {interval})", signed(value))
    };
    let mut lines = table(batch_headings(comparison.tasks), [batch_row(other), batch_row(this)]);
    let resolved = figure(comparison.difference, " points", Some(comparison.difference_interval));
    lines.push(Line::plain(format!("Resolved by {}: {resolved}.", this.batch)));
    let cost = comparison.cost_change.map(|change| figure(change, "%", comparison.cost_change_interval));
    lines.extend(cost.map(|change| Line::plain(format!("Its cost: {change}."))));
    for (batch, ids) in [(&this.batch, &comparison.only_this), (&other.batch, &comparison.only_other)] {
        lines.extend(
            (!ids.is_empty()).then(|| Line::plain(format!("Only {batch} resolves {}.", words::some_of(ids, 10)))),
        );
    }
    lines
}

fn caveats(report: &BatchReport) -> Vec<Line> {
    let points = report.by_attempts.iter().chain(&report.by_iterations).flat_map(|row| &row.selectors);
    let caveats = [
        (report.unfinished, "Unfinished tasks that are left out"),
        (report.outgrown, "Tasks that have not had the raised -n, and count only under --sizes within their own"),
        (report.cut_by_budget, "Tasks that their budget stopped, which count with the attempts that they made"),
        (report.harness_errors, "Candidates that the harness failed on, which count as unresolved"),
        (report.ungraded, "There are no curves until `offshoot export` has had every candidate graded. Still to grade"),
        (
            points.filter(|point| point.resolved.is_none()).count(),
            "The budget ran out. The same command goes on from here. Figures that lack some tasks",
        ),
    ];
    let said = caveats.into_iter().filter(|(count, _)| *count > 0);
    said.map(|(count, caveat)| Line::of(DOUBT, format!("{caveat}: {count}."))).collect()
}

/// In dollars, or in tokens if they have no price.
fn spent(cost: Cost) -> String {
    match cost.usd {
        Some(usd) if usd > 0.0 || cost.tokens == 0.0 => format!("${usd:.3}"),
        _ => format!("{} tokens", words::tokens(cost.tokens.round() as u64)),
    }
}
