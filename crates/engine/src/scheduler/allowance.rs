//! Who may spend what is left of the budget: running attempts before new ones, and older before younger.
//!
//! This only orders the spending. The limit itself is kept by the model crate, call by call.

use std::collections::BTreeSet;

use offshoot_history::{Attempt, Ending, Tree};

/// An attempt that is already dearer than usual is still given this share of the usual cost to finish with.
const LEAST_LEFT_TO_DO: f64 = 0.25;
/// A new attempt needs at least this share of the usual cost to be worth starting.
const WORTH_STARTING: f64 = 0.5;

pub(super) struct Allowance {
    remaining: f64,
    spent: Vec<f64>,
    /// The mean cost of the attempts that ran their course.
    usual: Option<f64>,
}

impl Allowance {
    pub fn of(tree: &Tree, remaining: f64) -> Allowance {
        let cost = |attempt: &Attempt| attempt.usage.cost_usd.unwrap_or_default();
        let ran_its_course = |attempt: &&Attempt| matches!(attempt.ending, Some(Ending::Done | Ending::StepLimit));
        let costs: Vec<_> = tree.attempts.iter().filter(ran_its_course).map(cost).collect();
        let usual = (!costs.is_empty()).then(|| costs.iter().sum::<f64>() / costs.len() as f64);
        Allowance { remaining, spent: tree.attempts.iter().map(cost).collect(), usual }
    }

    pub fn covers_a_start(&self, running: &BTreeSet<usize>) -> bool {
        self.remaining > self.kept_for(running.iter()) + self.usual.unwrap_or_default() * WORTH_STARTING
    }

    pub fn covers_a_step(&self, attempt: usize, running: &BTreeSet<usize>) -> bool {
        let older = running.range(..attempt);
        older.clone().next().is_none() || self.remaining > self.kept_for(older)
    }

    fn kept_for<'a>(&self, mut attempts: impl Iterator<Item = &'a usize>) -> f64 {
        match self.usual {
            Some(usual) => attempts.map(|&index| (usual - self.spent[index]).max(usual * LEAST_LEFT_TO_DO)).sum(),
            // Nothing says yet what an attempt costs, so two thirds of the whole are kept for the oldest.
            None => attempts.next().map_or(0.0, |&oldest| {
                let whole = self.remaining + self.spent.iter().sum::<f64>();
                (whole * 2.0 / 3.0 - self.spent[oldest]).max(whole / 3.0)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn younger_attempts_wait_once_the_eldest_might_need_the_rest() {
        let running = BTreeSet::from([0, 1]);
        let early = Allowance { remaining: 8.0, spent: vec![0.5, 0.5], usual: None };
        assert!(early.covers_a_step(1, &running) && early.covers_a_start(&running));
        let late = Allowance { remaining: 3.0, spent: vec![3.0, 3.0], usual: None };
        assert!(late.covers_a_step(0, &running));
        assert!(!late.covers_a_step(1, &running) && !late.covers_a_start(&running));
    }

    #[test]
    fn no_attempt_starts_that_could_not_get_half_way() {
        let with = |remaining| Allowance { remaining, spent: vec![2.0], usual: Some(2.0) };
        assert!(with(1.1).covers_a_start(&BTreeSet::new()));
        assert!(!with(0.9).covers_a_start(&BTreeSet::new()));
    }
}
