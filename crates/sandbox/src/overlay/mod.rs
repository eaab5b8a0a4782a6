//! The default backend: Linux namespaces and overlayfs, with no daemon, no root and no other program.
//!
//! Each sandbox is two processes. The *keeper* stays outside, where it can see the overlays' upper directories: it
//! takes checkpoints, watches the disk and cleans up. Its child is the first process inside, and serves commands.
//!
//! ```text
//! RUN/sandbox/layout         what is mounted where, fixed for the run
//! RUN/sandbox/skeleton/N     the lowest layer or stand-in for mount N
//! RUN/sandbox/layers/ID/N    what one checkpoint changed in mount N
//! RUN/sandbox/live/ID        a running sandbox's upper and work directories
//! ```

mod confine;
mod disk;
mod keeper;
mod layers;
mod layout;
mod mounts;
mod opt;
mod rerun;
mod skeleton;
mod snapshot;
mod squash;
mod toolchains;

use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bstr::ByteSlice;
pub(crate) use keeper::keep;
use keeper::{Plan, Request};
use layers::Layers;
use layout::Layout;
use parking_lot::Mutex;
use rerun::Repair;
use rustix::process::{Pid, WaitOptions, waitpid};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backend::{Background, Driver, Found, Instance, Purpose, RERUN_TIMEOUT, State};
use crate::base::Base;
use crate::error::{Context, Result};
use crate::helper::{self, Shell, protocol};
use crate::{Blob, ErrorKind, Options, Output, SandboxError, environment, files, names};

/// Errors that only an overlay causes, and what to do about each.
const ADVICE: &[(&[&str], &str)] = &[
    (
        &["Invalid cross-device link", "EXDEV"],
        "here a directory that existed earlier cannot be renamed in one system call, nor can a file be renamed or \
         linked into or out of the repository; `mv` works, as does copying",
    ),
    (
        &["Device or resource busy", "EBUSY"],
        "here the repository and its largest ignored directories are mount points: they can be emptied, but not removed",
    ),
];

pub(crate) struct Overlay {
    base: Arc<Base>,
    home: PathBuf,
    directory: PathBuf,
    options: Options,
    layout: OnceLock<Result<Layout>>,
    layers: Arc<Layers>,
    leaving: Arc<Leaving>,
}

/// Keepers that are still unmounting and removing what their sandboxes wrote. The next sandbox does not wait for that,
/// and the end of the run does.
#[derive(Default)]
struct Leaving(Mutex<Vec<Pid>>);

impl Leaving {
    fn add(&self, keeper: Pid) {
        let mut keepers = self.0.lock();
        keepers.retain(|keeper| matches!(waitpid(Some(*keeper), WaitOptions::NOHANG), Ok(None)));
        keepers.push(keeper);
    }
}

impl Drop for Leaving {
    fn drop(&mut self) {
        for keeper in self.0.get_mut() {
            let _ = rustix::io::retry_on_intr(|| waitpid(Some(*keeper), WaitOptions::empty()));
        }
    }
}

impl Overlay {
    pub fn open(base: Arc<Base>, home: &Path, directory: &Path, options: &Options) -> Self {
        // A keeper cleans up after itself, unless it is killed too. What cannot be removed now, `gc` takes.
        let _ = files::remove_tree(&keeper::live_directory(directory));
        Self {
            base,
            home: home.to_owned(),
            directory: directory.to_owned(),
            options: options.clone(),
            layout: OnceLock::new(),
            layers: Arc::new(Layers::new(directory)),
            leaving: Arc::default(),
        }
    }
}

impl Driver for Overlay {
    fn root(&self) -> &Path {
        self.base.repository()
    }

    fn start(&self, from: &State, purpose: Purpose) -> Result<Box<dyn Instance>> {
        let layout = self.layout.get_or_init(|| Layout::open(&self.base, &self.home, &self.directory, &self.options));
        let layout = layout.as_ref().map_err(Clone::clone)?;
        let plan = Plan {
            directory: self.directory.clone(),
            mounts: layout.mounts.clone(),
            from: from.clone(),
            is_setup: purpose == Purpose::Setup,
            options: self.options.clone(),
            max_processes: helper::max_processes(&self.options.limits),
        };
        let (keeper, far_end) = UnixStream::pair().doing("start the sandbox")?;
        let mut command = helper::command(helper::OVERLAY_ROLE);
        command.stderr(OwnedFd::from(far_end));
        let (layers, leaving) = (self.layers.clone(), self.leaving.clone());
        let mut running = Running { keeper, shell: Shell::spawn(command)?, layers, leaving, is_stale: false };
        running.hear::<()>()?;
        confine::map_users(running.shell.id())?;
        running.ask::<()>(&plan)?;
        let mut environment = layout.environment.clone();
        environment.extend(environment::for_commands(&self.options, purpose));
        running.shell.configure(self.root(), environment, &self.options.limits)?;
        Ok(Box::new(running))
    }

    fn is_intact(&self, state: &str) -> bool {
        self.layers.is_intact(state)
    }
}

struct Running {
    keeper: UnixStream,
    shell: Shell,
    layers: Arc<Layers>,
    leaving: Arc<Leaving>,
    /// Whether files may have changed since the keeper last looked.
    is_stale: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        // This makes the keeper kill everything.
        let _ = self.keeper.shutdown(Shutdown::Both);
        self.leaving.add(self.shell.dismiss());
    }
}

impl Running {
    fn ask<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<T> {
        // A keeper that has gone may have said why first.
        let _ = protocol::send(&self.keeper, request);
        self.hear()
    }

    fn hear<T: DeserializeOwned>(&mut self) -> Result<T> {
        protocol::receive(&self.keeper)
            .unwrap_or_else(|_| Err(SandboxError::lost("the sandbox's processes were killed")))
    }

    /// Calls the shell. If it has died, the keeper knows why.
    fn inside<T>(&mut self, call: impl FnOnce(&mut Shell) -> Result<T>) -> Result<T> {
        match call(&mut self.shell) {
            Err(error) if error.kind() == ErrorKind::Lost => Err(self.hear::<()>().err().unwrap_or(error)),
            result => result,
        }
    }

    fn change<T>(&mut self, call: impl FnOnce(&mut Shell) -> Result<T>) -> Result<T> {
        self.is_stale = true;
        self.inside(call)
    }

    fn needs_scan(&mut self) -> Result<bool> {
        let was_stale = self.is_stale;
        self.is_stale = was_stale && !self.background()?.is_empty();
        Ok(was_stale)
    }
}

impl Instance for Running {
    fn run(&mut self, command: &str, timeout: Duration, max_output: usize) -> Result<Output> {
        let mut output = self.change(|shell| shell.run(command, timeout, max_output))?;
        for (symptoms, advice) in ADVICE {
            // The first wording is the system's own. The second is Node's, and also common in source code.
            if output.text.contains_str(symptoms[0]) || output.text.contains_str(format!("Error: {}:", symptoms[1])) {
                output.note(advice);
            }
        }
        Ok(output)
    }

    fn background(&mut self) -> Result<Vec<Background>> {
        self.inside(Shell::background)
    }

    fn rerun(&mut self, earlier: &Background) -> Result<()> {
        self.inside(|shell| shell.call::<()>(&protocol::Request::SkipProcessIds { until: earlier.shell }))?;
        self.change(|shell| shell.run(&earlier.command, RERUN_TIMEOUT, 0))?;
        for (path, content) in self.ask::<Vec<Repair>>(&Request::Repairs { ended: earlier.ended })? {
            let request = match content {
                Some(bytes) => protocol::Request::Write { path, bytes },
                None => protocol::Request::Remove { path },
            };
            // A file that the command has made read-only stays as the command left it.
            let _ = self.change(|shell| shell.call_on_file::<()>(&request))?;
        }
        Ok(())
    }

    fn read(&mut self, path: &Path) -> Result<io::Result<Vec<u8>>> {
        self.inside(|shell| shell.read(path))
    }

    fn write(&mut self, path: &Path, bytes: &[u8]) -> Result<io::Result<()>> {
        self.change(|shell| shell.write(path, bytes))
    }

    fn put(&mut self, path: &Path, blob: Option<&Blob>) -> Result<()> {
        self.change(|shell| shell.put(path, blob))
    }

    fn checkpoint(&mut self) -> Result<State> {
        let request = Request::Checkpoint { scan: self.needs_scan()? };
        let (state, is_new): (State, bool) = self.ask(&request)?;
        if let Some(layer) = state.as_ref().filter(|_| is_new) {
            self.layers.sync_later(layer);
        }
        Ok(state)
    }

    fn touched(&mut self) -> Result<Vec<PathBuf>> {
        let request = Request::Touched { scan: self.needs_scan()? };
        Ok(self.ask::<Vec<String>>(&request)?.iter().map(|name| names::to_path(name)).collect())
    }

    fn inspect(&mut self, paths: &[PathBuf]) -> Result<Vec<Found>> {
        self.inside(|shell| shell.inspect(paths))
    }

    fn remove_doubtful_bytecode(&mut self, paths: &[PathBuf]) -> Result<()> {
        self.change(|shell| shell.remove_doubtful_bytecode(paths))
    }
}
