//! Takes one task from wherever it stands to its result.

use std::sync::Arc;

use offshoot_engine::{Error, Observer, Run};
use offshoot_history::store::{Store, StoreError, StoredRun};
use offshoot_history::{Settings, StopReason};
use offshoot_model::{Budget, ErrorKind};

use crate::instance::Instance;
use crate::plan::Batch;
use crate::record::{self, Failure, FailureKind, Record};

pub struct Ended {
    pub record: Record,
    /// The failure would befall every other task too: a bad key, a spent quota or the end of the total budget.
    pub halts_batch: bool,
}

pub fn work(batch: &Batch, instance: &Instance, budget: Option<&Arc<Budget>>, observer: Observer) -> Ended {
    let lock = batch.directory.lock_task(&instance.instance_id);
    if let Some(record) = batch.directory.saved_record(instance).filter(|record| record.finished) {
        return Ended { record, halts_batch: false };
    }
    let mut record = Record::unstarted(instance);
    record.model = record::model_name(&batch.template);
    let solved = match lock {
        Ok(_) => solve(batch, instance, budget, observer, &mut record),
        Err(ref error) => Err(anyhow::anyhow!("{error}")),
    };
    let engine_error = solved.as_ref().err().and_then(|error| error.downcast_ref::<Error>());
    let halts_batch = matches!(engine_error, Some(Error::Model(error)) if error.befalls_every_call());
    let kind = engine_error.map_or(FailureKind::Store, kind_of);
    record.failure = solved.err().map(|error| Failure::new(kind, &error.to_string())).or(record.failure);
    // The run holds everything that the result does, so nothing is lost if this fails.
    let _ = batch.directory.save_record(&record);
    Ended { record, halts_batch }
}

fn solve(
    batch: &Batch,
    instance: &Instance,
    budget: Option<&Arc<Budget>>,
    observer: Observer,
    record: &mut Record,
) -> anyhow::Result<()> {
    *record = batch.directory.record(instance).unwrap_or_else(|| record.clone());
    if record.finished {
        return Ok(());
    }
    let run = open(batch, instance, observer)?;
    // Before anything is spent: a run that nothing points to could not be resumed.
    batch.directory.save_run(instance, &run.stored)?;
    budget.into_iter().for_each(|budget| run.budget().draw_on(Arc::clone(budget)));
    let end = record::cut_short(&run.tree()).map(|(end, _)| end);
    if end.is_some() {
        run.retry(&offshoot_engine::Retry { from: end, hint: None, attempts: 1 })?;
    }
    let solved = run.solve();
    *record = Record::of(instance, &run.stored, &run.tree());
    let stored = run.stored.clone();
    drop(run);
    if record.finished {
        // A copy of the repository for each of hundreds of tasks would fill the disk. What cannot go does no harm.
        let _ = offshoot_sandbox::release_run(&stored.dir);
    }
    Ok(solved?)
}

fn open(batch: &Batch, instance: &Instance, mut observer: Observer) -> offshoot_engine::Result<Run> {
    let settings = settings(&batch.template, instance);
    if let Some(stored) = batch.directory.run(instance) {
        if is_worth_resuming(&stored)? {
            let store = Store::new(stored.dir.ancestors().nth(2).unwrap_or(&stored.dir));
            extend_if_outgrown(&store, &stored, &settings)?;
            let adjust = |old: &mut Settings| {
                old.attempts = old.attempts.max(settings.attempts);
                (old.coders, old.role_models) = (settings.coders, settings.role_models);
                old.host_commands = settings.host_commands;
                old.jobs = settings.jobs;
                if batch.replaces_budgets {
                    (old.budget_usd, old.budget_tokens) = (settings.budget_usd, settings.budget_tokens);
                }
                (old.sandbox.limits, old.sandbox.hidden) = (settings.sandbox.limits, settings.sandbox.hidden);
            };
            return Run::reopen(&store, &stored, adjust, observer);
        }
        // A program that the killed run had started may still be writing there, which is no reason to fail.
        let _ = stored.delete();
    }
    // Noted at its first event too, so that a kill while the image is copied leaves nothing that is never removed.
    let mut first = Some((batch.directory.clone(), instance.clone()));
    let noting: Observer = Box::new(move |run, event, tree| {
        first.take().inspect(|(directory, instance)| drop(directory.save_run(instance, run)));
        observer(run, event, tree);
    });
    Run::create(&Store::new(batch.directory.path().join(&batch.store)), settings, noting)
}

/// Hands a run that used up fewer attempts than `settings` allow back to its strategy.
///
/// This is stored before the new limit is, so that no kill leaves a run that seems to have reached it.
fn extend_if_outgrown(store: &Store, stored: &StoredRun, settings: &Settings) -> offshoot_engine::Result<()> {
    let tree = stored.database()?.tree()?;
    if tree.settings.attempts >= settings.attempts || !(tree.retried || tree.stop == Some(StopReason::Attempts)) {
        return Ok(());
    }
    offshoot_sandbox::renew_run(&stored.dir)?;
    let unstored = |old: &mut Settings| old.host_commands.selector.clone_from(&settings.host_commands.selector);
    let extended = Run::reopen(store, stored, unstored, Box::new(|_, _, _| {})).and_then(|run| run.extend());
    // The next try then makes the base anew, from whatever the user has corrected.
    extended.inspect_err(|_| drop(offshoot_sandbox::release_run(&stored.dir)))
}

/// A run that has spent nothing starts again instead, so that corrected flags apply to it.
fn is_worth_resuming(stored: &StoredRun) -> Result<bool, StoreError> {
    match stored.database().and_then(|database| database.tree()) {
        Ok(tree) => Ok(tree.holds_work()),
        Err(StoreError::Damaged { .. }) => Ok(false),
        Err(error) => Err(error),
    }
}

/// The settings of one task.
pub fn settings(template: &Settings, instance: &Instance) -> Settings {
    let mut settings = template.clone();
    settings.issue = instance.problem_statement.replace("\r\n", "\n");
    settings.repository = instance.repo_path.clone().or(instance.workdir.clone()).unwrap_or("/testbed".into());
    // The same seed for every task would make the same random choices in all of them.
    settings.seed = template.seed ^ instance.seed();
    instance.configure(&mut settings.sandbox);
    settings
}

fn kind_of(error: &Error) -> FailureKind {
    match error {
        Error::Model(error) if error.kind() == ErrorKind::SharedBudget => FailureKind::TotalBudget,
        Error::Model(_) => FailureKind::Provider,
        Error::Selector(_) => FailureKind::Selector,
        Error::Sandbox(_) => FailureKind::Sandbox,
        Error::Store(_) => FailureKind::Store,
        Error::Usage(_) | Error::OutOfTime(_) => FailureKind::Setup,
    }
}
