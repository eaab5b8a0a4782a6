//! SWE-Replay's selector: the change that most attempts made, among those that pass the checks.

use offshoot_history::Verdict;

use super::{ModelUse, Selector};
use crate::error::Result;
use crate::select::{Chooser, RegressionFilter, by_vote};

struct Vote;

inventory::submit!(&Vote as &dyn Selector);

impl Selector for Vote {
    fn name(&self) -> &'static str {
        "vote"
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::Never
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        Ok(by_vote(chooser.checked(RegressionFilter::Fewest)?))
    }
}
