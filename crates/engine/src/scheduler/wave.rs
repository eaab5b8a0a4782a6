//! Runs the moves of one wave on a few threads.

use std::collections::{BTreeSet, VecDeque};
use std::thread;
use std::time::Duration;

use offshoot_history::{Actor, Attempt, Event, Move};
use offshoot_model::Purse;
use parking_lot::{Condvar, Mutex};

use super::allowance::Allowance;
use crate::candidate::Candidate;
use crate::checks::Checker;
use crate::coder;
use crate::error::{Error, Result};
use crate::services::Services;

/// Money also frees up as calls come in under their reserve, which nothing signals.
const RECHECK: Duration = Duration::from_millis(200);

struct Wave<'r> {
    services: &'r Services,
    checker: &'r Checker,
    progress: Mutex<Progress>,
    attempt_ended: Condvar,
}

struct Progress {
    /// Attempts that an earlier process left unended or unchecked.
    interrupted: VecDeque<usize>,
    running: BTreeSet<usize>,
    failure: Option<Error>,
}

/// Returns when every move has ended and been checked, or when the rest cannot be afforded.
pub(super) fn finish(services: &Services, checker: &Checker) -> Result<()> {
    let (interrupted, waiting) = {
        let tree = services.journal.tree();
        let is_open = |&index: &usize| tree.attempts[index].ending.is_none() || needs_checks(&tree.attempts[index]);
        ((0..tree.attempts.len()).filter(is_open).collect::<VecDeque<_>>(), tree.waiting.len())
    };
    let workers = services.workers.0.min(interrupted.len() + waiting);
    let progress = Mutex::new(Progress { interrupted, running: BTreeSet::new(), failure: None });
    let wave = Wave { services, checker, progress, attempt_ended: Condvar::new() };
    thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(|| wave.work()))));
    wave.progress.into_inner().failure.map_or(Ok(()), Err)
}

fn needs_checks(attempt: &Attempt) -> bool {
    attempt.is_finished() && attempt.checks.is_none() && attempt.has_patch()
}

impl Wave<'_> {
    /// After a failure no move begins, but those under way go on: what they have spent is not thrown away.
    fn work(&self) {
        let work_through_moves = || {
            while let Some(index) = self.take()? {
                self.attempt(index)?;
                self.check(index)?;
            }
            Ok(())
        };
        if let Err(error) = work_through_moves() {
            self.progress.lock().failure.get_or_insert(error);
            self.attempt_ended.notify_all();
        }
    }

    /// Moves begin in the order in which they were planned, so attempts get the same numbers on every run.
    fn take(&self) -> Result<Option<usize>> {
        let mut progress = self.progress.lock();
        let index = loop {
            if progress.failure.is_some() {
                return Ok(None);
            }
            if let Some(index) = progress.interrupted.pop_front() {
                break index;
            }
            let Some(index) = self.next_waiting() else { return Ok(None) };
            if self.allowance().is_none_or(|allowance| allowance.covers_a_start(&progress.running)) {
                self.services.journal.record(Event::Began)?;
                break index;
            }
            if progress.running.is_empty() {
                return Ok(None);
            }
            self.attempt_ended.wait_for(&mut progress, RECHECK);
        };
        progress.running.insert(index);
        Ok(Some(index))
    }

    fn next_waiting(&self) -> Option<usize> {
        let tree = self.services.journal.tree();
        Some(match tree.waiting.front()? {
            Move::Start { .. } => tree.attempts.len(),
            Move::Continue { attempt, .. } => *attempt,
        })
    }

    fn attempt(&self, index: usize) -> Result<()> {
        let has_ended = self.services.journal.tree().attempts[index].ending.is_some();
        let worked = if has_ended {
            Ok(())
        } else {
            coder::work(self.services, index, self.checker, &|| self.wait_for_budget(index))
        };
        self.progress.lock().running.remove(&index);
        self.attempt_ended.notify_all();
        worked
    }

    /// When money is short, one finished attempt is worth more than several halves.
    fn wait_for_budget(&self, index: usize) {
        let mut progress = self.progress.lock();
        while self.allowance().is_some_and(|allowance| !allowance.covers_a_step(index, &progress.running)) {
            self.attempt_ended.wait_for(&mut progress, RECHECK);
        }
    }

    fn allowance(&self) -> Option<Allowance> {
        let remaining = self.services.models.budget.remaining(Purse::Attempts)?;
        Some(Allowance::of(&self.services.journal.tree(), remaining))
    }

    fn check(&self, index: usize) -> Result<()> {
        if !needs_checks(&self.services.journal.tree().attempts[index]) {
            return Ok(());
        }
        self.services.journal.doing(Some(&Actor::Attempt(index)), "running the tests")?;
        let checks = self.checker.check(&Candidate::of_attempt(self.services, index))?;
        self.services.journal.record(Event::Checked { attempt: index, checks: Box::new(checks) })
    }
}
