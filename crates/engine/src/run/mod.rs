//! Wires a run's services together, and is the engine's interface: settings go in, and events and a verdict come out.

mod again;
mod given;
mod refine;
mod retry;

use std::sync::Arc;

pub use given::Submission;
use offshoot_history::store::{RunLock, Store, StoredRun};
use offshoot_history::{Event, Settings, Tree, text};
use offshoot_model::Budget;
use offshoot_sandbox::Workspace;
use offshoot_syntax::CodeGraph;
use parking_lot::MappedMutexGuard;
pub use refine::FollowUp;
pub use retry::Retry;

use crate::checks::Checker;
use crate::error::{Error, Result};
use crate::prompt::Prompts;
use crate::services::{Connections, McpServers};
use crate::services::{Journal, Memos, Models, Observer, Services, Workers};
use crate::{coder, scheduler, select, strategy};

const LONGEST_FAILURE: usize = 8_000;

/// A run that this process is working on. Dropping it lets go of the run's files and of the checkout.
pub struct Run {
    /// Where it is stored.
    pub stored: StoredRun,
    services: Services,
    checker: Checker,
    _lock: RunLock,
}

impl Run {
    /// Finds what is wrong with the settings themselves, without starting anything.
    pub fn check(settings: &Settings) -> Result<()> {
        connect(settings).map(drop)
    }

    /// Checks the settings and pins the repository. If either fails, nothing is left in the store.
    pub fn create(store: &Store, settings: Settings, observer: Observer) -> Result<Run> {
        let settings = coder::find_programs(settings);
        let connections = connect(&settings)?;
        let stored = store.create()?;
        let open = || {
            let lock = stored.lock()?;
            let tree = Tree { settings: Arc::new(settings.clone()), ..Tree::default() };
            let journal = Journal::new(stored.clone(), stored.create_database()?, tree, observer);
            journal
                .record(Event::Configured(Arc::new(Settings { issue: journal.mask(settings.issue), ..settings })))?;
            Run::assemble(store, connections, journal, lock)
        };
        // The first error is the one to report, and `gc` takes whatever cannot be deleted now.
        open().inspect_err(|_| drop(stored.delete()))
    }

    /// Takes up a stored run again, with the changes that `adjust` makes to its settings.
    pub fn reopen(
        store: &Store,
        stored: &StoredRun,
        adjust: impl FnOnce(&mut Settings),
        observer: Observer,
    ) -> Result<Run> {
        let lock = stored.lock()?;
        let database = stored.database()?;
        let mut tree = database.tree()?;
        adjust(Arc::make_mut(&mut tree.settings));
        let settings = Settings::clone(&tree.settings);
        let connections = connect(&settings)?;
        let journal = Journal::new(stored.clone(), database, tree, observer);
        journal.propose(Event::Configured(Arc::new(Settings { issue: journal.mask(settings.issue), ..settings })))?;
        Run::assemble(store, connections, journal, lock)
    }

    fn assemble(store: &Store, connections: Connections, journal: Journal, lock: RunLock) -> Result<Run> {
        let (stored, settings) = (journal.stored.clone(), Arc::clone(&journal.tree().settings));
        let journal = Arc::new(journal);
        let mcp = McpServers::start(&settings, &journal)?;
        journal.doing(None, "preparing the sandbox")?;
        let options = coder::show_programs(&settings);
        let workspace = Workspace::open(&settings.repository, store.home(), &stored.dir, &options)?;
        let workspace = Arc::new(workspace.for_issue(&settings.issue));
        journal.add_secrets(workspace.secret_values());
        let memos = Arc::new(Memos::new(Arc::clone(&journal)));
        let selector_may_call = select::named(&settings.selector)?.model_use() != select::ModelUse::Never;
        let services = Services {
            models: Models::new(connections, Arc::clone(&journal), Arc::clone(&memos), selector_may_call),
            prompts: Prompts(settings.prompts.clone()),
            workers: Workers(settings.jobs.min(workspace.max_sandboxes().unwrap_or(usize::MAX))),
            graph: CodeGraph::open(workspace.base_dir(), &store.graph_cache()),
            settings,
            journal,
            memos,
            workspace,
            mcp,
        };
        coder::check_programs(&services)?;
        coder::starting_changes(&services)?;
        Run { stored, checker: Checker::new(&services), services, _lock: lock }.with_failure_in_issue()
    }

    /// An issue that only names the `--accept` command gets that command's output, for every model to see.
    fn with_failure_in_issue(mut self) -> Result<Run> {
        let Services { settings, journal, .. } = &self.services;
        if settings.issue_of_accept().as_ref() != Some(&settings.issue) {
            return Ok(self);
        }
        let failure = self.checker.failure_of_accept()?;
        let issue = journal.mask(format!(
            "{}\n\nFind why it fails, and correct the cause in the code that it runs. At present {}",
            settings.issue,
            text::clip(failure.trim_end(), LONGEST_FAILURE)
        ));
        let settings = Arc::new(Settings { issue, ..Settings::clone(settings) });
        journal.record(Event::Configured(Arc::clone(&settings)))?;
        self.services.settings = settings;
        self.checker = Checker::new(&self.services);
        Ok(self)
    }

    /// Takes the run from wherever it stands to its verdict. After an error, [`Run::reopen`] goes on from there.
    pub fn solve(&self) -> Result<()> {
        let Services { settings, journal, workspace, .. } = &self.services;
        if self.tree().verdict.is_some() {
            return Ok(());
        }
        if settings.only_chooses && self.tree().given.is_empty() {
            let advice = "this run was cut short before it had its patches. Run `offshoot select` again.";
            return Err(Error::Usage(advice.into()));
        }
        journal.confirm()?;
        let announce = || workspace.opening_notices().into_iter().try_for_each(|notice| journal.notice(notice));
        announce()?;
        // Some are known only once a sandbox has started, and may be why the tests cannot run.
        self.checker.probe().and(announce())?;
        std::thread::scope(|scope| {
            let base_tests = scope.spawn(|| self.checker.run_base_early());
            let solved = scheduler::search_and_choose(&self.services, &self.checker);
            if !base_tests.is_finished() {
                workspace.interrupt();
            }
            solved
        })
    }

    /// Runs the base's tests in the sandbox, and says how each suite did. It fails as [`Run::solve`] would at its start.
    pub fn try_tests(&self) -> Result<Vec<offshoot_history::SuiteCounts>> {
        self.checker.count_base()
    }

    /// The settings that the project seems to lack, judging by how its tests fail in [`Run::try_tests`].
    pub fn suggest_settings(&self) -> Result<crate::checks::Suggestions> {
        self.checker.suggest_settings()
    }

    /// The tree so far. The run waits until it is let go.
    pub fn tree(&self) -> MappedMutexGuard<'_, Tree> {
        self.services.journal.tree()
    }

    /// What the user decided.
    pub fn settings(&self) -> &Settings {
        &self.services.settings
    }

    /// The limit on the run's spending.
    pub fn budget(&self) -> &Budget {
        &self.services.models.budget
    }
}

fn connect(settings: &Settings) -> Result<Connections> {
    settings.validate().map_err(Error::Usage)?;
    strategy::named(&settings.strategy)?;
    select::named(&settings.selector)?.check(settings)?;
    coder::check_agents(settings)?;
    Connections::open(settings)
}
