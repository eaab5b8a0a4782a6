//! One attempt's sandbox, whatever the backend. It takes commands and edits, and gives output, checkpoints and changes.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::backend::{Instance, State};
use crate::changes::Tracker;
use crate::command_server::{Activity, Background, FileError, Interrupter, Request};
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
    pub(crate) pending_notes: Vec<String>,
    /// Paths that were touched and that the tracker has not seen yet.
    pub(crate) touched: Vec<String>,
    /// Python sources that may have bytecode from the second in which they were touched, and when that was seen.
    pub(crate) edited_sources: BTreeMap<String, Instant>,
    /// Whether the backend may know of more touched paths.
    pub(crate) is_behind: bool,
}

impl Sandbox {
    /// Runs `command` in a fresh `bash` at the root, and keeps at most 16,000 bytes of its output.
    pub fn run(&mut self, command: &str, timeout: Duration) -> Result<Output> {
        self.run_bounded(command, timeout, MAX_OUTPUT_BYTES)
    }

    /// The same, keeping at most `max_output` bytes.
    pub fn run_bounded(&mut self, command: &str, timeout: Duration, max_output: usize) -> Result<Output> {
        if command.contains('\0') {
            let mut output = Output { text: Vec::new(), exit: Exit::Code(2) };
            output.note("not run: a shell command cannot hold a NUL character");
            return Ok(output);
        }
        self.prepare_for_command()?;
        let mut output = self.instance.call(&Request::Run { command: command.to_owned(), timeout, max_output })?;
        self.instance.annotate(&mut output);
        self.pending_notes.drain(..).for_each(|note| output.note(&note));
        Ok(output)
    }

    /// Opens a port on the sandbox's loopback, and gives its number. [`Sandbox::watch`] gives what is sent to it.
    pub fn listen(&mut self) -> Result<u16> {
        self.instance.call(&Request::Listen)
    }

    /// Starts `command` and leaves it running. Until it has ended, checkpoints may be taken but no other command run.
    /// A fork does not start it again.
    pub fn launch(&mut self, command: &str) -> Result<()> {
        // No bytecode is removed: the program runs its own commands, and must find its files as it left them.
        self.is_behind = true;
        self.instance.call(&Request::Launch { command: command.to_owned(), max_output: MAX_OUTPUT_BYTES })
    }

    /// Waits until the launched command uses the port or ends. If it does neither in time, it is killed.
    pub fn watch(&mut self, timeout: Duration) -> Result<Activity> {
        self.is_behind = true;
        self.instance.call(&Request::Watch { timeout })
    }

    /// Answers on a connection to the port, and with `close` ends it.
    pub fn send(&mut self, connection: u64, bytes: Vec<u8>, close: bool) -> Result<()> {
        self.instance.call(&Request::Send { connection, bytes, close })
    }

    /// Whether any file below `directory`, which is absolute inside the sandbox, holds `text`.
    pub fn holds(&mut self, directory: &Path, text: &str) -> Result<bool> {
        self.instance.call(&Request::Holds { directory: names::from_path(directory), text: text.to_owned() })
    }

    fn prepare_for_command(&mut self) -> Result<()> {
        self.catch_up()?;
        if !self.edited_sources.is_empty() {
            let paths = self.edited_sources.keys().cloned().collect();
            self.instance.call::<()>(&Request::RemoveStaleBytecode { paths })?;
            // The next command may make more. A fork would remove that, and must find the files that we have.
            self.edited_sources.retain(|_, seen| seen.elapsed() < bytecode::SAME_SECOND);
        }
        self.is_behind = true;
        Ok(())
    }

    /// A handle by which another thread can end this sandbox.
    pub fn interrupter(&mut self) -> Result<Interrupter> {
        Interrupter::new().inspect(|interrupter| self.instance.server().interrupters.push(interrupter.clone()))
    }

    /// The backend names a touched path once, and two jobs need it.
    fn catch_up(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_behind) {
            let paths = self.instance.touched()?;
            let sources = paths.iter().filter(|path| bytecode::is_edited_source(path));
            self.edited_sources.extend(sources.map(|path| (path.clone(), Instant::now())));
            self.touched.extend(paths);
        }
        Ok(())
    }

    /// `path` is relative to the root, or absolute inside the sandbox. The inner error is the file's own.
    pub fn read(&mut self, path: &Path) -> Result<io::Result<Vec<u8>>> {
        let request = Request::Read { path: names::from_path(&self.root.join(path)) };
        Ok(self.instance.call::<Result<_, FileError>>(&request)?.map_err(io::Error::from))
    }

    /// Makes parents, keeps the file's mode, and writes through links, unless one leads out of the repository.
    pub fn write(&mut self, path: &Path, bytes: &[u8]) -> Result<io::Result<()>> {
        self.is_behind = true;
        let request = Request::Write { path: names::from_path(&self.root.join(path)), bytes: bytes.to_vec() };
        Ok(self.instance.call::<Result<_, FileError>>(&request)?.map_err(io::Error::from))
    }

    /// Saves the file system, and the list of commands that still have a process running.
    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        let state = Some(self.instance.checkpoint()?).filter(|state| *state != self.prepared).flatten();
        let commands: Vec<Background> = self.instance.call(&Request::Background)?;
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
        // A background process can write at any time.
        self.is_behind = true;
        self.catch_up()?;
        self.tracker.update(self.instance.as_mut(), std::mem::take(&mut self.touched))
    }

    /// Whether no change to `path`, which is relative to the root, can reach a patch, because git ignores it.
    pub fn ignores(&self, path: &Path) -> bool {
        let path = names::from_path(path);
        self.tracker.ignores(&path) && !self.tracker.may_be_needed(&path)
    }

    /// Makes each path hold its `after`, and any edits of the setup command, with a fresh modification time.
    pub fn apply(&mut self, changes: &[Change]) -> Result<()> {
        // Removals go first, because a file may be giving way to a directory of the same name.
        let (removals, writes): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.after.is_none());
        for change in removals.into_iter().chain(writes) {
            if !names::is_patchable(&change.path) {
                return Err(SandboxError::config(format!("{:?} is not a path in the repository", change.path)));
            }
            self.is_behind = true;
            self.instance
                .call::<()>(&Request::Put { path: change.path.clone(), blob: self.tracker.with_setup(change) })?;
        }
        Ok(())
    }

    /// Runs again the commands that had left processes behind, then undoes what that did to the repository's files,
    /// since the checkpoint already holds the effect of their first run.
    pub(crate) fn restart(&mut self, commands: &[Background]) -> Result<()> {
        let before = self.changes().map(|it| [it.files, it.scratch].concat())?;
        for command in commands {
            self.instance.rerun(command)?;
        }
        let running: Vec<Background> = self.instance.call(&Request::Background)?;
        for lost in commands.iter().filter(|earlier| running.iter().all(|now| now.command != earlier.command)) {
            let start: String = lost.command.trim().lines().next().unwrap_or_default().chars().take(80).collect();
            self.pending_notes
                .push(format!("what `{start}` started is no longer running; start it again if you need it"));
        }
        let after = self.changes().map(|it| [it.files, it.scratch].concat())?;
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
