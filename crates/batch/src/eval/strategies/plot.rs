//! The picture of resolve rate against cost.

use anyhow::Result;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::json;

use super::Point;

/// The plotting area, in the template's coordinates.
const LEFT: f64 = 64.0;
const WIDTH: f64 = 630.0;
const BOTTOM: f64 = 330.0;
const HEIGHT: f64 = 280.0;

/// Draws one curve for each strategy and selector.
pub fn svg(points: &[Point]) -> Result<String> {
    let percents = || points.iter().map(|point| point.resolved * 100.0);
    let low = percents().fold(100.0, f64::min).floor();
    let high = percents().fold(low + 1.0, f64::max).ceil();
    let x = |cost: f64| (LEFT + cost * WIDTH).round();
    let y = |percent: f64| (BOTTOM - (percent - low) / (high - low) * HEIGHT).round();
    let curves = points.chunk_by(|a, b| (a.strategy, a.selector) == (b.strategy, b.selector)).map(|curve| {
        let dots = curve.iter().map(|it| json!({ "x": x(it.cost), "y": y(it.resolved * 100.0), "n": it.allowed }));
        json!({ "name": format!("{} + {}", curve[0].strategy, curve[0].selector), "dots": Vec::from_iter(dots) })
    });
    let rates = (low as usize..=high as usize).step_by(((high - low) / 8.0).ceil() as usize);
    let values = json!({
        "curves": Vec::from_iter(curves),
        "costs": ([0, 25, 50, 75, 100].map(|percent| json!({ "at": x(f64::from(percent) / 100.0), "percent": percent }))),
        "rates": Vec::from_iter(rates.map(|percent| json!({ "at": y(percent as f64), "percent": percent }))),
    });
    Ok(Environment::new().render_str(include_str!("plot.svg.jinja"), Serde(&values))? + "\n")
}
