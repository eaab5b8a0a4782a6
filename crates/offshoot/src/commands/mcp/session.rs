//! Takes jobs, starts a worker for each, and keeps account of the budget that they share.

use std::process::Child;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use parking_lot::{Condvar, Mutex};

use super::permitted::{self, Amount, Permitted};
use super::worker::{self, Job, Report};
use crate::home;

/// Each run has several sandboxes, and one that calls no model is held back by no budget.
const MOST_AT_ONCE: usize = 4;

pub struct Session {
    pub permitted: Permitted,
    workers: Mutex<Vec<Worker>>,
    changed: Condvar,
}

/// What is known of one run's process.
#[derive(Clone, Default)]
pub struct Worker {
    /// `None` until the run is stored.
    pub run: Option<String>,
    pub process: u32,
    /// The last thing that it said it was doing.
    pub action: Option<String>,
    pub has_ended: bool,
    pub error: Option<String>,
    /// Its whole allowance until it is known to have spent less.
    taken: Amount,
}

impl Session {
    pub fn new(permitted: Permitted) -> Arc<Session> {
        Arc::new(Session { permitted, workers: Mutex::default(), changed: Condvar::new() })
    }

    /// Gives the run's id as soon as it has one.
    pub fn start(self: &Arc<Self>, mut job: Job, budget: Option<f64>) -> Result<String> {
        let mut workers = self.workers.lock();
        ensure!(
            workers.iter().filter(|worker| !worker.has_ended).count() < MOST_AT_ONCE,
            "{MOST_AT_ONCE} runs are in progress. Wait for one with `status`"
        );
        let taken = permitted::grant(&mut job.settings, workers.iter().map(|worker| worker.taken).sum(), budget)?;
        let (child, index, session) = (worker::spawn(job)?, workers.len(), Arc::clone(self));
        workers.push(Worker { process: child.id(), taken, ..Worker::default() });
        thread::spawn(move || session.follow(index, child));
        self.changed.wait_while(&mut workers, |workers| workers[index].run.is_none() && !workers[index].has_ended);
        let Worker { run, error, .. } = workers[index].clone();
        run.ok_or_else(|| anyhow!(error.unwrap_or("the run's process was ended before it began. Try again".into())))
    }

    /// The worker of a run that this server started.
    pub fn worker_of(&self, run: &str) -> Option<Worker> {
        self.workers.lock().iter().find(|worker| worker.run.as_deref() == Some(run)).cloned()
    }

    /// Waits for the run's worker to end, and gives its error.
    pub fn error_of(&self, run: &str) -> Option<String> {
        let mut workers = self.workers.lock();
        let index = workers.iter().position(|worker| worker.run.as_deref() == Some(run))?;
        self.changed.wait_while_for(&mut workers, |workers| !workers[index].has_ended, Duration::from_secs(10));
        workers[index].error.clone()
    }

    /// Returns when a worker reports anything, or after `patience`.
    pub fn wait_for_news(&self, patience: Duration) {
        self.changed.wait_for(&mut self.workers.lock(), patience);
    }

    pub fn budget_left(&self) -> Option<f64> {
        self.permitted.left(self.workers.lock().iter().map(|worker| worker.taken).sum())
    }

    fn follow(&self, index: usize, mut child: Child) {
        let change = |change: &dyn Fn(&mut Worker)| {
            change(&mut self.workers.lock()[index]);
            self.changed.notify_all();
        };
        // One that is killed may have been billed for calls that it never stored, so it gives nothing back.
        let settle = |worker: &mut Worker| worker.taken = spent_by(worker.run.as_deref()).unwrap_or(worker.taken);
        for report in worker::reports(&mut child) {
            change(&|worker| match &report {
                Report::Started { run } => worker.run = Some(run.clone()),
                Report::Action { action } | Report::Step { action } => worker.action = Some(action.clone()),
                Report::Finished => settle(worker),
                Report::Failed { message } => {
                    worker.error = Some(message.clone());
                    settle(worker);
                }
            });
            if matches!(report, Report::Finished | Report::Failed { .. }) {
                break;
            }
        }
        change(&|worker| worker.has_ended = true);
        _ = child.wait();
    }
}

/// A run is missing only if it was refused before it did any work.
fn spent_by(run: Option<&str>) -> Result<Amount> {
    let store = home::store()?;
    match store.runs()?.into_iter().find(|stored| Some(stored.id.as_str()) == run) {
        Some(stored) => Ok(Amount::spent_by(&stored.database()?.tree()?)),
        None => Ok(Amount::default()),
    }
}
