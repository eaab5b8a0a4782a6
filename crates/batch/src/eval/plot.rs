//! Takes curves of resolve rate against some quantity, and gives them as SVG.

use std::collections::HashMap;

use anyhow::Result;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::json;

/// The plotting area, in the template's coordinates.
const LEFT: f64 = 64.0;
const WIDTH: f64 = 630.0;
const BOTTOM: f64 = 330.0;
const HEIGHT: f64 = 280.0;
const KEYS_IN_A_ROW: usize = 4;
/// How far a dot shows around one that is drawn over it.
const RIM: f64 = 2.0;

pub struct Plot {
    pub title: String,
    /// What the horizontal axis measures.
    pub axis: &'static str,
    /// The smallest distance between two of its ticks.
    pub least_step: f64,
    pub curves: Vec<Curve>,
}

pub struct Curve {
    pub name: String,
    /// It is there to compare with, as a random or a perfect pick is, and is drawn dashed.
    pub is_reference: bool,
    pub dots: Vec<Dot>,
}

pub struct Dot {
    pub x: f64,
    /// From 0 to 1.
    pub resolved: f64,
    pub label: Option<usize>,
}

impl Plot {
    pub fn svg(&self) -> Result<String> {
        let dots = || self.curves.iter().flat_map(|curve| &curve.dots);
        let low = dots().map(|dot| dot.resolved * 100.0).fold(99.0, f64::min);
        let high = dots().map(|dot| dot.resolved * 100.0).fold(low + 1.0, f64::max);
        let (rates, ticks) =
            (ticks(low, high, 1.0), ticks(0.0, dots().map(|dot| dot.x).fold(0.0, f64::max), self.least_step));
        let share = |value: f64, ticks: &[f64]| (value - ticks[0]) / (ticks[ticks.len() - 1] - ticks[0]);
        let x = |value: f64| (LEFT + share(value, &ticks) * WIDTH).round();
        let y = |percent: f64| (BOTTOM - share(percent, &rates) * HEIGHT).round();
        // Selectors often tie, and one that a later curve covered would seem to be missing.
        let mut widest_at = HashMap::<_, f64>::new();
        let curves = self.curves.iter().enumerate().rev().map(|(index, curve)| {
            let usual: f64 = if curve.dots.len() == 1 {
                6.0
            } else if curve.is_reference {
                2.0
            } else {
                3.5
            };
            let dots = curve.dots.iter().map(|dot| {
                let (x, y) = (x(dot.x), y(dot.resolved * 100.0));
                let widest = widest_at.entry((x as i64, y as i64)).or_insert(0.0);
                *widest = if curve.is_reference { usual } else { usual.max(*widest + RIM) };
                json!({ "x": x, "y": y, "radius": *widest, "label": dot.label })
            });
            json!({
                "name": curve.name,
                "is_reference": curve.is_reference,
                "dots": Vec::from_iter(dots),
                "key": { "x": 64 + index % KEYS_IN_A_ROW * 160, "y": 392 + index / KEYS_IN_A_ROW * 18 },
            })
        });
        let mut curves = Vec::from_iter(curves);
        curves.reverse();
        let values = json!({
            "title": self.title,
            "axis": self.axis,
            "height": 392 + self.curves.len().div_ceil(KEYS_IN_A_ROW) * 18,
            "curves": curves,
            "ticks": Vec::from_iter(ticks.iter().map(|tick| json!({ "at": x(*tick), "text": tick.to_string() }))),
            "rates": Vec::from_iter(rates.iter().map(|rate| json!({ "at": y(*rate), "percent": rate.to_string() }))),
        });
        Ok(Environment::new().render_str(include_str!("plot.svg.jinja"), Serde(&values))? + "\n")
    }
}

/// At least two round numbers, evenly spaced, that span `low` to `high`.
fn ticks(low: f64, high: f64, least_step: f64) -> Vec<f64> {
    let rough = ((high - low) / 10.0).max(least_step);
    let power = 10_f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|it| *it >= rough).unwrap_or(10.0 * power);
    // Sums of shares and prices are off in their last bits, which must not add a tick.
    let (first, last) = ((low / step + 1e-9).floor() as i64, (high / step - 1e-9).ceil() as i64);
    (first..=last.max(first + 1)).map(|index| (index as f64 * step * 1e9).round() / 1e9).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_that_ties_with_a_later_one_shows_around_it() {
        let curve = |rates: [f64; 2]| Curve {
            name: String::new(),
            is_reference: false,
            dots: [0, 1].map(|at| Dot { x: at as f64, resolved: rates[at], label: None }).into(),
        };
        let curves = vec![curve([0.2, 0.4]), curve([0.2, 0.6])];
        let svg = Plot { title: String::new(), axis: "", least_step: 1.0, curves }.svg().unwrap();
        let radii: Vec<_> = svg.split(" r=\"").skip(1).map(|rest| &rest[..3]).collect();
        assert_eq!(radii, ["5.5", "3.5", "3.5", "3.5"]);
    }

    #[test]
    fn ticks_are_round_and_span_the_values() {
        assert_eq!(ticks(0.0, 3.0, 1.0), [0.0, 1.0, 2.0, 3.0]);
        assert_eq!(ticks(0.0, 0.27, 1e-6), [0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3]);
        assert_eq!(ticks(57.0, 100.0, 1.0).into_iter().step_by(9).collect::<Vec<_>>(), [55.0, 100.0]);
        assert_eq!(ticks(0.0, 0.0, 1.0), [0.0, 1.0]);
    }
}
