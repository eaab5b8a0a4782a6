//! Takes the report of `eval`, and gives it as tables.

use offshoot_batch::eval::{AutoReport, AutoScore, Point, Report, Score, SelectorReport};

const CAVEAT: &str = "\
A simulation: each new edit is the next patch of the pool, and costs what the recorded run did. It cannot show how
good a real model's branches are, and one model agrees with itself more than the pool's systems do.";

pub fn tables(report: &Report) -> String {
    let first = &report.selectors[0];
    let row = |name: &str, resolved: f64, rest: &str| format!("{name:<24}{:>9}{rest}", percent(resolved));
    let mut lines = vec![
        format!("{:<24}{:>9}{:>12}   95% interval", format!("{} tasks", report.tasks), "resolved", "gap closed"),
        row("random", first.score.random, ""),
    ];
    for SelectorReport { selector, score, choices, asked, judged, .. } in &report.selectors {
        let cost = choices.iter().filter_map(|choice| choice.cost_usd).reduce(|sum, cost| sum + cost);
        let cost = cost.map(|total| format!("   ${:.3} a task", total / report.tasks as f64));
        if judged < asked {
            let count = format!("judged only {judged} of the {asked} tasks that needed it");
            lines.push(format!("{selector:<24} {count}, because the budget ran out"));
            continue;
        }
        lines.push(row(selector, score.resolved, &(gap(score) + &cost.unwrap_or_default())));
    }
    lines.extend([row("perfect", first.score.perfect, ""), String::new()]);
    let whole = || report.selectors.iter().filter(|each| each.judged == each.asked);
    let names: String = whole().map(|each| format!("{:>22}", each.selector)).collect();
    lines.push(format!("{:<28}{:>6}{:>9}{:>9}{names}", "repository", "tasks", "random", "perfect"));
    for (repo, score) in &first.by_repository {
        let resolved = whole().map(|each| percent(each.by_repository[repo].resolved));
        let resolved: String = resolved.map(|figure| format!("{figure:>22}")).collect();
        let (random, perfect) = (percent(score.random), percent(score.perfect));
        lines.push(format!("{repo:<28}{:>6}{random:>9}{perfect:>9}{resolved}", score.tasks));
    }
    lines.extend(report.auto.iter().flat_map(auto_table));
    if !report.strategies.is_empty() {
        lines.push("\nstrategy  selector    -n  attempts  resolved    cost".into());
        for Point { strategy, selector, allowed, attempts, resolved, cost } in &report.strategies {
            let (resolved, cost) = (percent(*resolved), percent(*cost));
            lines.push(format!("{strategy:<10}{selector:<10}{allowed:>4}{attempts:>10.2}{resolved:>10}{cost:>8}"));
        }
        lines.push(format!("\n{CAVEAT}"));
    }
    lines.join("\n") + "\n"
}

fn auto_table(auto: &AutoReport) -> Vec<String> {
    let AutoScore { score, mean, .. } = &auto.by_review;
    let row = |name: &str, attempts: f64, cost: f64, resolved: f64, rest: String| {
        format!("{name:<24}{attempts:>9.2}{:>12}{:>10}{rest}", format!("${cost:.3}"), percent(resolved))
    };
    let of = |name, it: &AutoScore| row(name, it.mean.attempts, it.mean.cost_usd, it.score.resolved, gap(&it.score));
    let share = |part: f64, whole: f64| if whole > 0.0 { percent(part / whole) } else { "none".into() };
    let mut lines = vec![
        format!("\n{:<24} attempts     reviews  resolved  gap closed   95% interval", format!("-n {}", auto.allowed)),
        row("one attempt", 1.0, 0.0, score.random, String::new()),
        of("auto by agreement", &auto.by_agreement),
        of("auto by review", &auto.by_review),
        format!("{:<45}{:>10}", "perfect", percent(score.perfect)),
        format!(
            "\nIt says that it failed for {} of its wrong winners, and {} of its right ones.",
            share(mean.wrong_and_failed, 1.0 - mean.resolved),
            share(mean.right_and_failed, mean.resolved)
        ),
        "Each attempt is the next patch of the pool, so none is a repair. Costs are for one task.".into(),
    ];
    let caveats = [
        (auto.tasks_from_text, "had no clone, so the reviewer saw only the text of the patches"),
        (auto.tasks_with_missing_reviews, "lack a review that was unreadable or past the budget"),
    ];
    let said = caveats.into_iter().filter(|(tasks, _)| *tasks > 0);
    lines.extend(said.map(|(tasks, caveat)| format!("{tasks} of {} tasks {caveat}.", score.tasks)));
    lines
}

fn gap(score: &Score) -> String {
    score.gap_closed.map(|gap| format!("{:>12}   {}", percent(gap), gap_interval(score))).unwrap_or_default()
}

pub fn gap_interval(score: &Score) -> String {
    score.gap_closed_interval.map_or("unknown".into(), |[low, high]| format!("{} to {}", percent(low), percent(high)))
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
