//! Takes the report of `eval`, and gives it as tables.

use offshoot_batch::eval::{Point, Report, SelectorReport};

const CAVEAT: &str = "\
A simulation: each new edit is the next patch of the pool, and costs what the recorded run did. It cannot show how
good a real model's branches are, and one model agrees with itself more than the pool's systems do.";

pub fn tables(report: &Report) -> String {
    let percent = |share: f64| format!("{:.1}%", 100.0 * share);
    let first = &report.selectors[0];
    let row = |name: &str, resolved: f64, rest: &str| format!("{name:<24}{:>9}{rest}", percent(resolved));
    let mut lines = vec![
        format!("{:<24}{:>9}{:>12}   95% interval", format!("{} tasks", report.tasks), "resolved", "gap closed"),
        row("random", first.score.random, ""),
    ];
    for SelectorReport { selector, score, .. } in &report.selectors {
        let gap = score
            .gap_closed
            .zip(score.gap_closed_interval)
            .map(|(gap, [low, high])| format!("{:>12}   {} to {}", percent(gap), percent(low), percent(high)));
        lines.push(row(selector, score.resolved, &gap.unwrap_or_default()));
    }
    lines.extend([row("perfect", first.score.perfect, ""), String::new()]);
    let names: String = report.selectors.iter().map(|each| format!("{:>22}", each.selector)).collect();
    lines.push(format!("{:<28}{:>6}{:>9}{:>9}{names}", "repository", "tasks", "random", "perfect"));
    for (repo, score) in &first.by_repository {
        let resolved = report.selectors.iter().map(|each| percent(each.by_repository[repo].resolved));
        let resolved: String = resolved.map(|figure| format!("{figure:>22}")).collect();
        let (random, perfect) = (percent(score.random), percent(score.perfect));
        lines.push(format!("{repo:<28}{:>6}{random:>9}{perfect:>9}{resolved}", score.tasks));
    }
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
