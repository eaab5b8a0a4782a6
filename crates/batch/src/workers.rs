//! Takes the unfinished tasks and works through them, some number at a time, adding each result as it comes.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use offshoot_model::{Budget, Purse};

use crate::instance::Instance;
use crate::plan::{Batch, Progress};
use crate::record::{Failure, FailureKind, Record};
use crate::results::Results;
use crate::task::{self, Ended};

/// After this many tasks in a row have been failed by the provider, it is down, and the rest need not find that out.
const OUTAGE: usize = 10;
const TICK: Duration = Duration::from_millis(200);

impl Batch {
    /// Gives each unfinished task a turn in this process, and keeps the predictions up to date.
    pub fn run(&self, instances: &[Instance], results: &mut Results, progress: &dyn Progress) -> Result<()> {
        self.work(instances, results, progress, |results| results.publish_when_due(&self.directory));
        results.publish(&self.directory)
    }

    /// Returns when every task has had its turn, or the batch has halted. `on_tick` is called often.
    pub(crate) fn work(
        &self,
        instances: &[Instance],
        results: &mut Results,
        progress: &dyn Progress,
        mut on_tick: impl FnMut(&mut Results),
    ) {
        let budget = self.total_budget.map(|limit| Arc::new(Budget::new(Some(limit), results.spent(instances), 0.0)));
        let mut waiting: Vec<&Instance> = instances.iter().rev().filter(|it| !results.is_finished(it)).collect();
        // Taken from the end, so that tasks which already cost something are finished first.
        waiting.sort_by_key(|instance| results.get(instance).is_some_and(|record| record.attempts > 0));
        let mut images = Images::of(self, &waiting);
        let mut costs: Vec<f64> = results.finished(instances).map(Record::cost).collect();
        let (sender, receiver) = std::sync::mpsc::channel();
        let (mut running, mut provider_failures) = (0, 0);
        thread::scope(|scope| {
            loop {
                while running < self.workers
                    && can_afford(budget.as_deref(), running, &costs)
                    && let Some(instance) = waiting.pop()
                {
                    images.note_use(instance);
                    let (observer, budget, sender) = (progress.started(instance), budget.as_ref(), &sender);
                    let work = AssertUnwindSafe(move || task::work(self, instance, budget, observer));
                    scope.spawn(move || {
                        _ = sender.send((instance, catch_unwind(work).unwrap_or_else(|_| crashed(instance))))
                    });
                    running += 1;
                }
                if running == 0 {
                    return;
                }
                if let Ok((instance, Ended { record, halts_batch })) = receiver.recv_timeout(TICK) {
                    running -= 1;
                    let by_provider = record.failure.as_ref().is_some_and(|it| it.kind == FailureKind::Provider);
                    provider_failures = if by_provider { provider_failures + 1 } else { 0 };
                    progress.ended(&record);
                    costs.extend(record.finished.then(|| record.cost()));
                    if (halts_batch || provider_failures >= OUTAGE) && !waiting.is_empty() {
                        progress.say("No more tasks are started, since they would fail in the same way.");
                        waiting.clear();
                    }
                    images.release(instance).into_iter().for_each(|problem| progress.warn(&problem));
                    results.insert(record);
                }
                on_tick(results);
            }
        });
    }
}

fn crashed(instance: &Instance) -> Ended {
    let failure = Failure { kind: FailureKind::Setup, message: "Offshoot panicked; the message is above".into() };
    Ended { record: Record { failure: Some(failure), ..Record::unstarted(instance) }, halts_batch: false }
}

/// Near the end of the budget fewer tasks run at once, so that it buys whole results rather than many halves.
fn can_afford(budget: Option<&Budget>, running: usize, costs: &[f64]) -> bool {
    let usual_cost = || costs.iter().sum::<f64>() / costs.len().max(1) as f64;
    let remaining = budget.and_then(|budget| budget.remaining(Purse::Selection));
    running == 0 || remaining.is_none_or(|remaining| remaining > usual_cost() * (running + 1) as f64)
}

/// Knows which images this batch pulled, and when the last task that needs one is done.
struct Images<'a> {
    default: Option<&'a str>,
    users: HashMap<String, usize>,
    pulled: HashSet<String>,
}

impl<'a> Images<'a> {
    fn of(batch: &'a Batch, instances: &[&Instance]) -> Images<'a> {
        let (default, mut users) = (batch.template.sandbox.image.as_deref(), HashMap::new());
        for image in instances.iter().filter(|_| batch.remove_images).filter_map(|it| it.image_or(default)) {
            *users.entry(image).or_default() += 1;
        }
        Images { default, users, pulled: HashSet::new() }
    }

    fn note_use(&mut self, instance: &Instance) {
        let image = instance.image_or(self.default).filter(|image| self.users.contains_key(image));
        self.pulled.extend(image.filter(|image| offshoot_sandbox::has_image(image).is_ok_and(|has| !has)));
    }

    /// Returns what went wrong, if anything did.
    fn release(&mut self, instance: &Instance) -> Option<String> {
        let image = instance.image_or(self.default)?;
        let users = self.users.get_mut(&image)?;
        *users -= 1;
        let is_spent = *users == 0 && self.pulled.remove(&image) && offshoot_sandbox::has_image(&image).ok()?;
        is_spent.then(|| offshoot_sandbox::remove_image(&image))?.err().map(|error| error.to_string())
    }
}
