//! The default: the evidence, then the tester, then the voters, each only if the lead is still unclear.

use offshoot_history::{Role, Verdict};

use super::{ModelUse, Selector};
use crate::error::Result;
use crate::select::Chooser;

struct Auto;

inventory::submit!(&Auto as &dyn Selector);

impl Selector for Auto {
    fn name(&self) -> &'static str {
        "auto"
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::IfPresent
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        let ranked_set = chooser.ranked_by_evidence(&[])?;
        let Some(model) = chooser.services.models.of_role(Role::Selector).filter(|model| model.supports_tools()) else {
            return Ok(ranked_set.into_verdict());
        };
        let contenders = ranked_set.contenders();
        if contenders.len() == 1 && !chooser.may_need_a_waiver(&ranked_set) {
            return Ok(ranked_set.into_verdict());
        }
        let tests = chooser.consult_tester(&ranked_set.set, &contenders)?;
        let ranked_set = chooser.ranked_by_evidence(&tests)?;
        match ranked_set.contenders() {
            contenders if contenders.len() == 1 => Ok(ranked_set.into_verdict()),
            contenders => chooser.put_to_vote(model, ranked_set.set, &contenders, &tests),
        }
    }
}
