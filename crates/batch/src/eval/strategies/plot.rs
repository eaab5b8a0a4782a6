//! The picture of resolve rate against cost.

use anyhow::Result;

use super::Point;
use crate::eval::plot::{Curve, Dot, Plot};

/// Draws one curve for each strategy and selector.
pub fn svg(points: &[Point]) -> Result<String> {
    let dot =
        |it: &Point| Dot { x: it.cost * 100.0, resolved: it.resolved, label: Some(it.allowed).filter(|n| *n > 2) };
    let curves = points.chunk_by(|a, b| (a.strategy, a.selector) == (b.strategy, b.selector)).map(|curve| Curve {
        name: format!("{} + {}", curve[0].strategy, curve[0].selector),
        is_reference: false,
        dots: curve.iter().map(dot).collect(),
    });
    let plot = Plot {
        title: "Resolve rate against cost, simulated on labelled pools".into(),
        axis: "billed cost, in % of sample -n 10; the numbers on the curves are -n",
        least_step: 1.0,
        curves: curves.collect(),
    };
    plot.svg()
}
