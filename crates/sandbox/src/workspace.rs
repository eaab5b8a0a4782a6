//! Takes a repository and the user's options, pins the repository, and gives sandboxes forked from it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::backend::{Driver, RunFiles, State};
use crate::base::Base;
use crate::changes::{Baseline, Tracker};
use crate::checkout;
use crate::command_server::{Background, Interrupter};
use crate::docker::{Docker, Launcher};
use crate::error::Result;
use crate::files::Found;
use crate::in_place::{self, InPlace};
use crate::options::Purpose;
use crate::overlay::Overlay;
use crate::{Backend, Change, Checkpoint, Exit, Options, PatchError, Sandbox, SandboxError, environment, files, patch};
use crate::{cleanup, task_checkout};

const SETUP_TIMEOUT: Duration = Duration::from_secs(3600);
const SETUP_OUTPUT_BYTES: usize = 4000;

/// A repository as it was when a run began, from which sandboxes are forked.
pub struct Workspace {
    base: Arc<Base>,
    driver: Box<dyn Driver>,
    directory: PathBuf,
    prepared: Prepared,
    /// What was undone of a run that crashed in the checkout.
    recovery: Option<String>,
    interrupter: Interrupter,
    issue: Arc<str>,
}

/// The outcome of the command that runs once, below every sandbox.
#[derive(Default)]
struct Prepared {
    state: State,
    baseline: Arc<Baseline>,
}

impl Workspace {
    /// Pins the base and runs the setup command. Opening the same `run_dir` again gives the same base.
    ///
    /// `home` is the state directory, in which runs share pinned bases.
    pub fn open(repository: &Path, home: &Path, run_dir: &Path, options: &Options) -> Result<Workspace> {
        environment::check_names(&options.env)?;
        let backend = options.chosen_backend();
        if backend != Backend::Docker && options.image.is_some() {
            return Err(SandboxError::config(format!("--image needs the docker sandbox; drop `--sandbox {backend}`")));
        }
        let home = files::private_directory(home)?;
        let directory = files::private_directory(&cleanup::sandbox_directory(run_dir))?;
        cleanup::forget_size(&directory)?;
        let (checkout_lock, recovery) = in_place::recover(repository, &home)?;
        let launcher = options.in_image.then(|| Launcher::open(&directory, options)).transpose()?;
        let staged = task_checkout::make(repository, launcher.as_ref(), &directory, options)?;
        let base = Arc::new(match &staged {
            Some(staged) => staged.pin(&directory, options)?,
            None => Base::open(repository, &home, &directory, options)?,
        });
        drop(checkout_lock);
        checkout::note_base(run_dir, base.uncommitted.committed_as.as_deref())?;
        checkout::note_masked(run_dir, base.masked().collect())?;
        let image_has_files = staged.is_some_and(|staged| staged.is_as_in_image);
        let run = RunFiles { base: base.clone(), home, directory: directory.clone(), options: options.clone() };
        let driver: Box<dyn Driver> = match backend {
            Backend::Overlay => Box::new(Overlay::open(run)),
            Backend::Docker => Box::new(Docker::open(run, launcher, image_has_files)?),
            Backend::None => Box::new(InPlace::open(run)),
        };
        let mut workspace = Workspace {
            base,
            driver,
            directory,
            prepared: Prepared::default(),
            recovery,
            interrupter: Interrupter::new()?,
            issue: Arc::default(),
        };
        workspace.prepared = workspace.prepare(options)?;
        Ok(workspace)
    }

    /// Gives it the issue, which may ask for a file that looks like scratch, or for uncommitted work to be taken back.
    pub fn for_issue(self, issue: &str) -> Workspace {
        Workspace { issue: issue.into(), ..self }
    }

    /// The files that the user had added, edited or deleted and not committed. In a sandbox they are in the last commit.
    pub fn uncommitted(&self) -> impl Iterator<Item = &str> {
        self.base.uncommitted.files.iter().filter(|(_, file)| file.is_edited).map(|(path, _)| path.as_str())
    }

    /// The files in which these changes drop uncommitted work, or put committed text back in its place.
    pub fn lost_work(&self, changes: &[Change]) -> Vec<String> {
        self.base.lost_work(changes, &self.issue)
    }

    /// The repository's path as commands see it.
    pub fn root(&self) -> &Path {
        self.base.repository()
    }

    /// A pristine copy of the base that the host may read, and must not write.
    pub fn base_dir(&self) -> &Path {
        self.base.tree()
    }

    /// A file of the base. Links are followed only as far as they stay in the repository.
    pub fn read_base(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.base.read(path)
    }

    /// With the `none` backend, this blocks until the previous sandbox is dropped.
    pub fn fork(&self, from: &Checkpoint) -> Result<Sandbox> {
        let mut sandbox = self.start(&from.state, Purpose::Attempt)?;
        if let Some(name) = &from.background {
            let commands: Option<Vec<Background>> = files::load(&sandbox.background_dir.join(name));
            sandbox.restart(&commands.unwrap_or_default())?;
        }
        Ok(sandbox)
    }

    /// Ends every sandbox, from any thread. Running commands and all later ones fail.
    pub fn interrupt(&self) {
        self.interrupter.interrupt();
    }

    /// How many sandboxes can exist at once, if there is a limit.
    pub fn max_sandboxes(&self) -> Option<usize> {
        self.driver.max_instances()
    }

    /// False if a crash or a clean-up lost part of the checkpoint.
    pub fn is_intact(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.state.as_ref().is_none_or(|state| self.driver.is_intact(state))
    }

    /// Applies a patch to the base, in memory.
    pub fn changes_of(&self, patch: &[u8]) -> Result<Vec<Change>, PatchError> {
        let changes = patch::changes(patch, |path| match self.base.inspect(path).map_err(io::Error::other)? {
            Found::TooLarge => Err(io::ErrorKind::FileTooLarge.into()),
            found => Ok(found.into_blob()),
        })?;
        let is_removed = |path: &str| changes.iter().any(|change| change.path == path && change.after.is_none());
        match changes.iter().find(|it| it.after.is_some() && !self.base.files_under(&it.path).all(is_removed)) {
            Some(it) => Err(PatchError::DoesNotApply { path: it.path.clone(), reason: "it is a directory".into() }),
            None => Ok(changes),
        }
    }

    /// The values in the checkout's withheld and masked files. Hide them in whatever is sent: a copy of one may lie
    /// where no rule looks, such as in an archive or among git's objects.
    pub fn secret_values(&self) -> Vec<String> {
        self.base.secret_values()
    }

    /// What the user should know about this run's sandboxes from the start.
    pub fn opening_notices(&self) -> Vec<String> {
        [self.driver.notices(), self.recovery.iter().cloned().collect()].concat()
    }

    /// The same as of now, which takes a look at every live directory.
    pub fn notices(&self) -> Vec<String> {
        [self.base.notices(), self.opening_notices()].concat()
    }

    fn start(&self, from: &State, purpose: Purpose) -> Result<Sandbox> {
        let mut instance = self.driver.start(&from.clone().or_else(|| self.prepared.state.clone()), purpose)?;
        instance.server().interrupters.push(self.interrupter.clone());
        Ok(Sandbox {
            instance,
            tracker: Tracker::new(self.base.clone(), self.prepared.baseline.clone(), self.issue.clone()),
            root: self.root().to_owned(),
            prepared: self.prepared.state.clone(),
            background_dir: self.directory.join("background"),
            pending_notes: Vec::new(),
            touched: Vec::new(),
            edited_sources: Default::default(),
            is_behind: from.is_some(),
        })
    }

    fn prepare(&self, options: &Options) -> Result<Prepared> {
        let Some(command) = &options.setup else { return Ok(Prepared::default()) };
        let record = self.directory.join("prepared");
        let is_usable = |prepared: &Prepared| prepared.state.as_ref().is_none_or(|state| self.driver.is_intact(state));
        let edits = self.directory.join("prepared-edits");
        let read = |(state, digests)| Prepared {
            state,
            baseline: Arc::new(Baseline { digests, edited: files::load(&edits).unwrap_or_default() }),
        };
        if let Some(prepared) = files::load(&record).map(read).filter(is_usable) {
            return Ok(prepared);
        }
        let mut sandbox = self.start(&None, Purpose::Setup)?;
        let output = sandbox.run_bounded(command, SETUP_TIMEOUT, SETUP_OUTPUT_BYTES)?;
        let failure = match output.exit {
            Exit::Code(0) => None,
            Exit::Code(code) => Some(format!("failed with status {code}")),
            Exit::TimedOut => Some("did not finish in an hour".to_owned()),
        };
        if let Some(failure) = failure {
            return Err(SandboxError::config(format!(
                "the --setup command {failure}; correct it, or give it what it lacks with --expose PATH or \
                 --env NAME:\n{}",
                String::from_utf8_lossy(&output.text).trim_end()
            )));
        }
        sandbox.changes()?;
        let (state, baseline) = (sandbox.checkpoint()?.state, Arc::new(sandbox.tracker.baseline()));
        files::save(&edits, &baseline.edited)?;
        files::save(&record, &(&state, &baseline.digests))?;
        Ok(Prepared { state, baseline })
    }
}
