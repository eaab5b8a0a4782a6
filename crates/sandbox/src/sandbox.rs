//! One attempt's sandbox, whatever the backend.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::backend::{Background, Instance, State};
use crate::changes::Tracker;
use crate::error::Result;
use crate::{Change, Changes, Exit, Output, SandboxError, bytecode, files, names};

const MAX_OUTPUT_BYTES: usize = 16_000;

/// A saved sandbox. The default is the base. Two checkpoints of one sandbox are equal if nothing changed in between.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checkpoint {
    pub(crate) state: State,
    /// The name of a stored list of the commands that had processes running.
    #[serde(default)]
    pub(crate) background: Option<String>,
}

/// Dropping it kills its processes.
pub struct Sandbox {
    pub(crate) instance: Box<dyn Instance>,
    pub(crate) tracker: Tracker,
    pub(crate) root: PathBuf,
    /// The backend's name for what callers know as the base: the state after setup.
    pub(crate) prepared: State,
    pub(crate) background_dir: PathBuf,
    /// Notes for the next command's output.
    pub(crate) unsaid: Vec<String>,
    pub(crate) touched: Touched,
}

/// The backend names a touched path once, and two jobs need it.
#[derive(Default)]
pub(crate) struct Touched {
    /// Whether commands, here or before the checkpoint, may have touched more.
    is_behind: bool,
    for_patch: Vec<PathBuf>,
    for_bytecode: Vec<PathBuf>,
}

impl Touched {
    pub fn at(checkpoint: &State) -> Self {
        Self { is_behind: checkpoint.is_some(), ..Self::default() }
    }

    fn catch_up(&mut self, instance: &mut dyn Instance) -> Result<()> {
        let paths = instance.touched()?;
        self.for_bytecode.extend(paths.iter().filter(|path| bytecode::is_concerned(path)).cloned());
        self.for_patch.extend(paths);
        self.is_behind = false;
        Ok(())
    }
}

impl Sandbox {
    /// Runs `command` in a fresh `bash` at the root, and keeps at most 16,000 bytes of its output.
    pub fn run(&mut self, command: &str, timeout: Duration) -> Result<Output> {
        self.run_bounded(command, timeout, MAX_OUTPUT_BYTES)
    }

    pub fn run_bounded(&mut self, command: &str, timeout: Duration, max_output: usize) -> Result<Output> {
        if command.contains('\0') {
            let mut output = Output { text: Vec::new(), exit: Exit::Code(2) };
            output.note("not run: a shell command cannot hold a NUL character");
            return Ok(output);
        }
        self.remove_doubtful_bytecode()?;
        self.touched.is_behind = true;
        let mut output = self.instance.run(command, timeout, max_output)?;
        self.unsaid.drain(..).for_each(|note| output.note(&note));
        Ok(output)
    }

    fn remove_doubtful_bytecode(&mut self) -> Result<()> {
        if self.touched.is_behind {
            self.touched.catch_up(self.instance.as_mut())?;
        }
        let paths = std::mem::take(&mut self.touched.for_bytecode);
        if paths.is_empty() { Ok(()) } else { self.instance.remove_doubtful_bytecode(&paths) }
    }

    /// `path` is relative to the root, or absolute inside the sandbox. The inner error is the file's own.
    pub fn read(&mut self, path: &Path) -> Result<io::Result<Vec<u8>>> {
        self.instance.read(&self.root.join(path))
    }

    /// Makes parents, keeps the file's mode, and writes through links, unless one leads out of the repository.
    pub fn write(&mut self, path: &Path, bytes: &[u8]) -> Result<io::Result<()>> {
        self.instance.write(&self.root.join(path), bytes)
    }

    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        let state = Some(self.instance.checkpoint()?).filter(|state| *state != self.prepared).flatten();
        let commands = self.instance.background()?;
        if commands.is_empty() {
            return Ok(Checkpoint { state, background: None });
        }
        let name = files::short_hash(format!("{commands:?}").as_bytes());
        let path = self.background_dir.join(&name);
        if !path.exists() {
            files::save(&path, &commands)?;
        }
        Ok(Checkpoint { state, background: Some(name) })
    }

    /// The repository against the base. The cost follows what changed since the last call.
    pub fn changes(&mut self) -> Result<Changes> {
        self.touched.catch_up(self.instance.as_mut())?;
        self.tracker.update(self.instance.as_mut(), &std::mem::take(&mut self.touched.for_patch))
    }

    /// Whether git ignores `path`, which is relative to the root, so that no change to it reaches a patch.
    pub fn ignores(&self, path: &Path) -> bool {
        self.tracker.ignores(&names::from_path(path))
    }

    /// Makes each path hold its `after`, with a fresh modification time.
    pub fn apply(&mut self, changes: &[Change]) -> Result<()> {
        // Removals go first, because a file may be giving way to a directory of the same name.
        let (removals, writes): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.after.is_none());
        for change in removals.into_iter().chain(writes) {
            if !names::is_patchable(&change.path) {
                return Err(SandboxError::config(format!("{:?} is not a path in the repository", change.path)));
            }
            self.instance.put(&names::to_path(&change.path), change.after.as_ref())?;
        }
        Ok(())
    }

    /// Runs again the commands that had left processes behind, then undoes what that did to the repository's files,
    /// since the checkpoint already holds the effect of their first run.
    pub(crate) fn restart(&mut self, commands: &[Background]) -> Result<()> {
        let before = self.changes()?.files;
        for command in commands {
            self.instance.rerun(command)?;
        }
        let running = self.instance.background()?;
        for lost in commands.iter().filter(|earlier| running.iter().all(|now| now.command != earlier.command)) {
            let start: String = lost.command.trim().lines().next().unwrap_or_default().chars().take(80).collect();
            self.unsaid.push(format!("what `{start}` started is no longer running; start it again if you need it"));
        }
        let after = self.changes()?.files;
        let mut repairs = BTreeMap::new();
        for change in after.iter().filter(|change| !before.contains(change)) {
            repairs.insert(&change.path, Change { after: change.before.clone(), ..change.clone() });
        }
        for change in before.iter().filter(|change| !after.contains(change)) {
            repairs.insert(&change.path, change.clone());
        }
        self.apply(&repairs.into_values().collect::<Vec<_>>())
    }
}
