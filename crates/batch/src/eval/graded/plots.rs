//! Takes a batch's report, and gives its pictures.

use anyhow::Result;

use super::BatchReport;
use super::comparison::AsRun;
use super::curves::{Cost, Row};
use crate::eval::plot::{Curve, Dot, Plot};

impl BatchReport {
    /// Each picture's file name and SVG: resolve rate against attempts, against cost, and against any iterations.
    pub fn plots(&self) -> Result<Vec<(&'static str, String)>> {
        let by_size = |rows: &[Row]| curves(rows, |row, _| row.size as f64);
        let mut plots = vec![("attempts.svg", self.plot("attempts", "attempts", 1.0, by_size(&self.by_attempts)))];
        if !self.by_iterations.is_empty() {
            let axis = "iterations of tree search";
            plots.push(("iterations.svg", self.plot("iterations", axis, 1.0, by_size(&self.by_iterations))));
        }
        plots.push(("cost.svg", self.cost_plot()));
        plots.into_iter().map(|(name, plot)| Ok((name, plot.svg()?))).collect()
    }

    fn cost_plot(&self) -> Plot {
        let as_run: Vec<_> = [&self.as_run].into_iter().chain(self.against.iter().map(|it| &it.other)).collect();
        let of_selectors = self.by_attempts.iter().flat_map(|row| &row.selectors).map(|point| point.cost);
        let costs: Vec<_> = as_run.iter().map(|it| it.cost).chain(of_selectors).collect();
        let is_priced = costs.iter().all(|cost| cost.usd.is_some()) && costs[0].usd > Some(0.0);
        let amount = |cost: Cost| if is_priced { cost.usd.unwrap_or_default() } else { cost.tokens / 1e3 };
        let mut curves = curves(&self.by_attempts, |row, choosing| amount(row.cost) + amount(choosing));
        curves.extend(as_run.into_iter().map(|AsRun { batch, cost, resolved, .. }| Curve {
            name: format!("{batch}, as run"),
            is_reference: false,
            dots: vec![Dot { x: amount(*cost), resolved: *resolved, label: None }],
        }));
        let axis =
            if is_priced { "dollars a task, with selection" } else { "thousands of tokens a task, with selection" };
        self.plot("cost", axis, 1e-6, curves)
    }

    fn plot(&self, against: &str, axis: &'static str, least_step: f64, curves: Vec<Curve>) -> Plot {
        let title = format!("Resolve rate against {against}: {}, {} tasks", self.as_run.batch, self.tasks);
        Plot { title, axis, least_step, curves }
    }
}

/// The perfect and the random pick, and each selector. `x` is given a row, and the cost of choosing there.
fn curves(rows: &[Row], x: impl Fn(&Row, Cost) -> f64) -> Vec<Curve> {
    let curve = |name: &str, is_reference, point: &dyn Fn(&Row) -> (Option<f64>, Cost)| {
        let dot = |row: &Row| {
            let (resolved, cost) = point(row);
            Some(Dot { x: x(row, cost), resolved: resolved?, label: None })
        };
        Curve { name: name.into(), is_reference, dots: rows.iter().filter_map(dot).collect() }
    };
    let mut curves = vec![
        curve("perfect", true, &|row| (Some(row.perfect), Cost::default())),
        curve("random", true, &|row| (Some(row.random), Cost::default())),
    ];
    for (index, point) in rows.iter().take(1).flat_map(|row| &row.selectors).enumerate() {
        curves.push(curve(&point.selector, false, &|row| (row.selectors[index].resolved, row.selectors[index].cost)));
    }
    curves
}
