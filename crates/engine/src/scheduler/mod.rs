//! Carries out a strategy's waves, then has a patch chosen.

mod allowance;
mod wave;

use std::collections::BTreeSet;
use std::sync::Arc;

use allowance::Allowance;
use offshoot_history::{Attempt, Ending, Event, StopReason, Tree, Verdict};
use offshoot_model::Purse;

use crate::candidate::Candidate;
use crate::checks::Checker;
use crate::error::Result;
use crate::services::Services;
use crate::strategy::Decision;
use crate::{select, strategy};

/// Makes attempts until the strategy stops, and records the verdict.
pub fn search_and_choose(services: &Services, checker: &Checker) -> Result<()> {
    loop {
        search(services, checker)?;
        let verdict = choose(services, checker)?;
        if verdict.none_of_these && may_try_more(services) {
            services.journal.record(Event::Doubted)?;
            continue;
        }
        services.workspace.notices().into_iter().try_for_each(|notice| services.journal.notice(notice))?;
        return services.journal.record(Event::Chosen(Arc::new(verdict)));
    }
}

/// The selector's verdict on the candidates so far.
pub fn choose(services: &Services, checker: &Checker) -> Result<Verdict> {
    services.journal.doing(None, "choosing a patch")?;
    let mut candidates = Candidate::gather(services);
    candidates.iter_mut().for_each(|it| it.product_files = checker.product_files(&it.changes));
    select::choose(services, checker, &candidates)
}

fn may_try_more(services: &Services) -> bool {
    let tree = services.journal.tree();
    tree.stopped_early() && tree.attempts.len() < services.settings.attempts && can_afford_an_attempt(services, &tree)
}

fn search(services: &Services, checker: &Checker) -> Result<()> {
    let (journal, strategy) = (&services.journal, strategy::named(&services.settings.strategy)?);
    while journal.tree().stop.is_none() {
        wave::finish(services, checker)?;
        strategy.prepare(services, checker)?;
        let decision = decide(strategy, &journal.tree());
        journal.record(match decision {
            Decision::Wave(moves) => Event::Planned(moves),
            Decision::Stop(reason) => Event::Stopped(reason),
        })?;
    }
    Ok(())
}

fn decide(strategy: &dyn strategy::Strategy, tree: &Tree) -> Decision {
    let is_cut_short = |attempt: &Attempt| attempt.ending == Some(Ending::Budget);
    // Moves are left waiting only when they cannot be afforded.
    if !tree.waiting.is_empty() || (!tree.retried && tree.attempts.iter().any(is_cut_short)) {
        return Decision::Stop(StopReason::Budget);
    }
    match tree {
        Tree { retried: true, .. } => strategy::auto::repair::of_follow_up(tree)
            .map_or(Decision::Stop(StopReason::Attempts), |repair| Decision::Wave(vec![repair.into()])),
        Tree { given, .. } if !given.is_empty() => Decision::Stop(StopReason::Given),
        _ => strategy.next(tree),
    }
}

pub(crate) fn can_afford_an_attempt(services: &Services, tree: &Tree) -> bool {
    let remaining = services.models.budget.remaining(Purse::Attempts);
    remaining.is_none_or(|remaining| Allowance::of(tree, remaining).covers_a_start(&BTreeSet::new()))
}
