//! Going back to a finished run: to let its strategy make more attempts, or to choose again among those that it has.

use std::sync::Arc;

use offshoot_history::{Attempt, Event, Tree, Verdict};

use crate::checks::Checker;
use crate::error::{Error, Result};
use crate::scheduler;

impl super::Run {
    /// Takes back the end of the search, so that the strategy goes on once the run is reopened with more attempts.
    pub fn extend(&self) -> Result<()> {
        self.check_base()?;
        self.services.journal.record(Event::Planned(Vec::new()))
    }

    /// Has the run's selector choose from `tree`, which is an earlier state of this run. No attempt is made.
    ///
    /// The selector's work is added to the run, so this is for a copy.
    pub fn choose_from(&self, tree: Tree) -> Result<Verdict> {
        *self.tree() = Tree { settings: Arc::clone(&self.services.settings), ..tree };
        self.check_base()?;
        // The last choice's checker would remember its tester's plan.
        let checker = Checker::new(&self.services);
        checker.probe()?;
        scheduler::choose(&self.services, &checker)
    }

    /// A base that was made anew from a branch or an image may not be the one that the attempts worked on.
    fn check_base(&self) -> Result<()> {
        let patches: Vec<_> = self.tree().attempts.iter().filter_map(Attempt::patch).collect();
        let database = self.stored.database()?;
        let has_moved = |patch: &String| {
            let now = self.services.workspace.changes_of(patch.as_bytes()).ok();
            database.changes_of(patch).is_ok_and(|then| Some(then) != now)
        };
        if patches.iter().any(has_moved) {
            let advice = "the repository has changed since the attempts were made. Put its commit or its image back.";
            return Err(Error::Usage(advice.into()));
        }
        Ok(())
    }
}
