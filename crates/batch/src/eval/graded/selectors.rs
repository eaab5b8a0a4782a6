//! Has selectors choose again from a task's stages, in a copy of its run. Nothing here sees a grade.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use offshoot_engine::select::{self, ModelUse};
use offshoot_engine::services::Workers;
use offshoot_engine::{Observer, Run};
use offshoot_history::store::{Store, StoredRun};
use offshoot_history::{Actor, Event, Settings};
use offshoot_model::{Budget, ErrorKind, Usage};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::tasks::{GradedBatch, GradedTask};
use crate::directory;
use crate::grades::digest;
use crate::stages::Stage;

/// Which selectors are to choose again, and how.
pub struct Selectors<'a> {
    /// As `--selector` takes them.
    pub names: Vec<&'a str>,
    /// Makes the user's changes to the settings that a task was run with.
    pub adjust: &'a (dyn Fn(&mut Settings) -> Result<()> + Sync),
    /// Where the copies of the runs are kept while they last.
    pub home: &'a Path,
    /// The most that all the choices together may cost, in place of a budget for each task and selector.
    pub total_budget: Option<f64>,
    /// How many tasks are worked on at once.
    pub workers: usize,
    /// Whether an image that had to be pulled is removed after its task.
    pub remove_images: bool,
    /// Is given each task's id, and what was paid for it this time.
    pub on_task: &'a (dyn Fn(&str, &Usage) + Sync),
}

/// What a selector chose at one stage.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pick {
    /// An index into the stage's candidates.
    pub winner: Option<usize>,
    pub reason: String,
    /// What it would have cost by itself, with no answer known from another choice.
    pub usage: Usage,
}

/// One selector's picks in one task, by stage. A stage that the budget did not cover has none.
pub type Picks = BTreeMap<usize, Pick>;

/// One task's choices while they are made.
struct Choosing<'a> {
    task: &'a GradedTask,
    stages: Vec<Stage>,
    store: Store,
    /// Made when first needed. Its sandbox and its stored answers serve every selector.
    copy: Option<StoredRun>,
    ledger: Arc<Mutex<Ledger>>,
    /// The picks that models were paid for, and their file.
    kept: (BTreeMap<String, Pick>, PathBuf),
}

impl Selectors<'_> {
    /// For each task, each selector's picks at the `wanted` stages. `reports` are kept out of the selectors' sight.
    pub(super) fn choose(
        &self,
        batch: &GradedBatch,
        reports: &[PathBuf],
        wanted: impl Fn(&GradedTask) -> BTreeSet<usize> + Sync,
    ) -> Result<Vec<Vec<Picks>>> {
        let total = self.total_budget.map(|limit| Arc::new(Budget::new(Some(limit), 0.0, 0.0)));
        let mut hidden: Vec<_> = reports.iter().filter_map(|path| path.canonicalize().ok()).collect();
        hidden.push(batch.directory.path().to_owned());
        let has_failed = AtomicBool::new(false);
        let choose = |task: &GradedTask| {
            if self.names.is_empty() || has_failed.load(Ordering::Relaxed) {
                return Ok(Vec::new());
            }
            let picks = self.in_task(batch, task, &wanted(task), &hidden, total.as_ref());
            has_failed.fetch_or(picks.is_err(), Ordering::Relaxed);
            picks.with_context(|| format!("cannot choose for {}", task.record.instance_id))
        };
        Workers(self.workers).map(&batch.tasks, |task| Ok(choose(task)))?.into_iter().collect()
    }

    fn in_task(
        &self,
        batch: &GradedBatch,
        task: &GradedTask,
        wanted: &BTreeSet<usize>,
        hidden: &[PathBuf],
        total: Option<&Arc<Budget>>,
    ) -> Result<Vec<Picks>> {
        let id = &task.record.instance_id;
        let (_lock, transcript) = (batch.directory.lock_task(id)?, task.run.database()?.transcript()?);
        let mut own = Settings::clone(&transcript.tree.settings);
        // The batch may have been resumed with another server or price since this task ended.
        (own.coders, own.role_models) = (batch.settings.coders.clone(), batch.settings.role_models.clone());
        (own.budget_usd, own.budget_tokens, own.agents) = (None, None, Vec::new());
        (self.adjust)(&mut own)?;
        own.sandbox.hidden.extend_from_slice(hidden);
        let is_missing = |image: &String| offshoot_sandbox::has_image(image).is_ok_and(|has| !has);
        let pulled = own.sandbox.image.clone().filter(|image| self.remove_images && is_missing(image));

        std::fs::create_dir_all(self.home)?;
        let (state, file) = (tempfile::tempdir_in(self.home)?, batch.directory.task(id).join("choices.json"));
        let mut choosing = Choosing {
            task,
            stages: Stage::all_of(&transcript.tree),
            store: Store::new(state.path()),
            copy: None,
            ledger: Arc::new(Mutex::new(Ledger { known: transcript.usage_by_actor, ..Ledger::default() })),
            kept: (directory::read_json(&file).unwrap_or_default(), file),
        };
        let picks_of =
            |name: &&str| choosing.picks(Settings { selector: name.to_string(), ..own.clone() }, wanted, total);
        let picks = self.names.iter().map(picks_of).collect::<Result<_>>();
        offshoot_sandbox::remove_tree(state.path())?;
        pulled.filter(|image| !is_missing(image)).map_or(Ok(()), |image| offshoot_sandbox::remove_image(&image))?;
        picks.inspect(|_| (self.on_task)(id, &choosing.ledger.lock().paid))
    }
}

impl Choosing<'_> {
    fn picks(
        &mut self,
        mut settings: Settings,
        wanted: &BTreeSet<usize>,
        total: Option<&Arc<Budget>>,
    ) -> Result<Picks> {
        let calls_models = select::named(&settings.selector)?.model_use() != ModelUse::Never;
        if !calls_models {
            (settings.coders, settings.role_models) = Default::default();
        }
        let (mut picks, mut open) = (Picks::new(), None);
        // The largest goes first: it reuses the answers of the run itself, whose costs a smaller one would replace.
        for &stage in wanted.iter().rev() {
            let key = self.key(&settings, stage)?;
            if let Some(pick) = self.kept.0.get(&key) {
                picks.insert(stage, pick.clone());
                continue;
            }
            let run = match &open {
                Some(run) => run,
                None => open.insert(self.open(&settings, total)?),
            };
            let chosen = run.choose_from(self.stages[stage].tree.clone());
            let usage = self.ledger.lock().settle();
            let pick = match chosen {
                Err(error) if error.model_kind() == Some(ErrorKind::SharedBudget) => continue,
                chosen => chosen.map(|verdict| Pick { winner: verdict.winner, reason: verdict.reason, usage })?,
            };
            // The others cost nothing to repeat, and an outside program may have been edited since.
            if calls_models {
                self.kept.0.insert(key, pick.clone());
                directory::write_json(&self.kept.1, &self.kept.0)?;
            }
            picks.insert(stage, pick);
        }
        Ok(picks)
    }

    /// Of all that a pick depends on.
    fn key(&self, settings: &Settings, stage: usize) -> Result<String> {
        let mut settings = Settings { attempts: 0, jobs: 0, budget_usd: None, budget_tokens: None, ..settings.clone() };
        settings.sandbox.hidden.clear();
        let stage = &self.stages[stage];
        let parts = (env!("CARGO_PKG_VERSION"), &self.task.run.id, settings, stage.iterations, stage.patches());
        Ok(digest(&serde_json::to_string(&parts)?))
    }

    /// The budget is a shared one, since at the end of a run's own a selector would fall back on the evidence.
    fn open(&mut self, settings: &Settings, total: Option<&Arc<Budget>>) -> Result<Run> {
        Run::check(settings)?;
        let copy = self.copy.take().map_or_else(|| self.task.run.copy_into(&self.store), Ok)?;
        let unlimited =
            |old: &mut Settings| *old = Settings { budget_usd: None, budget_tokens: None, ..settings.clone() };
        let run = Run::reopen(&self.store, self.copy.insert(copy), unlimited, Ledger::observer(&self.ledger))?;
        run.budget().draw_on(total.cloned().unwrap_or_else(|| Arc::new(Budget::new(settings.budget_usd, 0.0, 0.0))));
        Ok(run)
    }
}

/// Tells what each choice would cost by itself, though no answer is paid for twice.
#[derive(Default)]
struct Ledger {
    /// What each helper was billed when it last had to be asked.
    known: BTreeMap<Actor, Usage>,
    /// The helpers of the choice that is being made, and what they were billed for it.
    current: BTreeMap<Actor, Usage>,
    paid: Usage,
}

impl Ledger {
    fn observer(ledger: &Arc<Mutex<Ledger>>) -> Observer {
        let ledger = Arc::clone(ledger);
        Box::new(move |_, event, _| {
            let (actor, usage) = match event {
                Event::Doing { actor: Some(actor @ Actor::Helper { .. }), .. } => (actor, Usage::default()),
                Event::Charged { actor, usage } => (actor, *usage),
                _ => return,
            };
            *ledger.lock().current.entry(actor.clone()).or_default() += usage;
        })
    }

    /// The cost of the choice that has just ended.
    fn settle(&mut self) -> Usage {
        let mut total = Usage::default();
        for (actor, billed) in std::mem::take(&mut self.current) {
            let known = self.known.entry(actor).or_default();
            if billed != Usage::default() {
                *known = billed;
            }
            (total, self.paid) = (total + *known, self.paid + billed);
        }
        total
    }
}
