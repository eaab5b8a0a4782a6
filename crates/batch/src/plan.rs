//! Takes the user's choices for a batch, checks them, and gives what every worker and shard shares.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use offshoot_engine::{Observer, Run};
use offshoot_history::Settings;

use crate::directory::Directory;
use crate::instance::Instance;
use crate::record::Record;
use crate::results::Results;
use crate::settings;

/// How a batch's tasks are to be run.
pub struct Batch {
    /// Where the results go.
    pub directory: Directory,
    /// Where in the directory new runs go.
    pub store: PathBuf,
    /// Each task's settings, less its issue and repository.
    pub template: Settings,
    /// How many tasks run at once.
    pub workers: usize,
    /// The most that all tasks together may cost, in dollars.
    pub total_budget: Option<f64>,
    /// Whether the template's budget replaces that of a task which has begun.
    pub replaces_budgets: bool,
    /// Whether an image that the batch pulled is removed after its last task.
    pub remove_images: bool,
}

/// Hears how a batch is going.
pub trait Progress {
    /// A task begins. The observer is given the events of its run.
    fn started(&self, instance: &Instance) -> Observer;
    /// A task has had its turn.
    fn ended(&self, record: &Record);
    /// News of the batch as a whole.
    fn say(&self, message: &str);
    /// Something went wrong, and the batch goes on.
    fn warn(&self, message: &str);
}

impl Batch {
    /// Checks the settings that all tasks share, so that a mistake is reported once and not by each of them.
    pub fn check(&self) -> Result<()> {
        let Settings { coders, role_models, .. } = &self.template;
        Run::check(&self.template)?;
        for spec in coders.iter().chain(role_models.values()).filter(|_| self.total_budget.is_some()) {
            ensure!(
                offshoot_model::Model::connect(spec)?.price().is_some(),
                "--total-budget cannot be kept, because the price of {} is unknown. Give it with --price IN,OUT",
                spec.name
            );
        }
        Ok(())
    }

    /// Hides from every task the answers, other tasks' work, and local repositories with their later history.
    pub fn hide_answers(&mut self, source: &Path, instances: &[Instance]) {
        let repositories: BTreeSet<&Path> = instances.iter().filter_map(|it| it.repo_path.as_deref()).collect();
        let existing = repositories.into_iter().chain([source]).filter_map(|path| path.canonicalize().ok());
        self.template.sandbox.hidden = existing.chain([self.directory.path().to_owned()]).collect();
    }

    /// Takes the seed that the directory's tasks were run with, if it has any.
    pub fn keep_seed(&mut self) {
        if let Some(recorded) = settings::recorded(&self.directory, Some(&self.template)) {
            self.template.seed = recorded.seed;
        }
    }

    /// Records the settings, and gives the results so far. Another method's are refused: they would pass for ours.
    pub fn results(&self, instances: &[Instance]) -> Result<Results> {
        settings::record(&self.directory, &self.template)?;
        Results::load(&self.directory, instances)
    }
}
