//! Every stage that needs no model: the checks, edit overlap, and the tests that the attempts wrote.

use offshoot_history::Verdict;

use super::{ModelUse, Selector};
use crate::error::Result;
use crate::select::Chooser;

struct Evidence;

inventory::submit!(&Evidence as &dyn Selector);

impl Selector for Evidence {
    fn name(&self) -> &'static str {
        "evidence"
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::Never
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        Ok(chooser.ranked_by_evidence(&[])?.into_verdict())
    }
}
