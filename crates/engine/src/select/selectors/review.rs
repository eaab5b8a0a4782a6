//! One review of each distinct patch. The highest confidence wins, or a comparison if none is confident.

use offshoot_history::Verdict;

use super::{ModelUse, Selector};
use crate::error::{Error, Result};
use crate::select::Chooser;

struct ByReview;

inventory::submit!(&ByReview as &dyn Selector);

impl Selector for ByReview {
    fn name(&self) -> &'static str {
        "review"
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::Required
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        let no_model = || Error::Usage("--selector review needs a model. Name one with -m.".into());
        let reviewer = chooser.reviewer.as_ref().ok_or_else(no_model)?;
        Ok(chooser.ranked_by_evidence(&[])?.compare_finalists(reviewer)?.into_verdict())
    }
}
