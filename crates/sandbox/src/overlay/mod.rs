//! The default backend: Linux namespaces and overlayfs, with no daemon, no root and no other program.
//!
//! Each sandbox is two processes. The *supervisor* stays outside, where it can see the overlays' upper directories: it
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
mod layers;
mod layout;
mod mounts;
mod opt;
mod rerun;
mod skeleton;
mod snapshot;
mod squash;
mod supervisor;
mod toolchains;

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use layers::Layers;
use layout::Layout;
use parking_lot::Mutex;
use rerun::Repair;
use rustix::process::{Pid, WaitOptions, waitpid};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use supervisor::subprocess_main;
use supervisor::{Plan, Request};

use crate::backend::{self, Driver, Instance, RunFiles, State};
use crate::command_server::{self, Background, Client, Request as ServerRequest};
use crate::error::{Context, Result};
use crate::options::Purpose;
use crate::{Output, SandboxError, environment, files, messages};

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
    run: RunFiles,
    layout: OnceLock<Result<Layout>>,
    layers: Arc<Layers>,
    exiting: Arc<ExitingSupervisors>,
}

/// Supervisors that are still unmounting and removing what their sandboxes wrote. The next sandbox does not wait for that,
/// and the end of the run does.
#[derive(Default)]
struct ExitingSupervisors(Mutex<Vec<Pid>>);

impl ExitingSupervisors {
    fn add(&self, supervisor: Pid) {
        let mut supervisors = self.0.lock();
        supervisors.retain(|supervisor| matches!(waitpid(Some(*supervisor), WaitOptions::NOHANG), Ok(None)));
        supervisors.push(supervisor);
    }
}

impl Drop for ExitingSupervisors {
    fn drop(&mut self) {
        for supervisor in self.0.get_mut() {
            let _ = rustix::io::retry_on_intr(|| waitpid(Some(*supervisor), WaitOptions::empty()));
        }
    }
}

impl Overlay {
    pub fn open(run: RunFiles) -> Self {
        // A supervisor cleans up after itself, unless it is killed too. What cannot be removed now, `gc` takes.
        let _ = files::remove_tree(&supervisor::live_directory(&run.directory));
        Self { layout: OnceLock::new(), layers: Arc::new(Layers::new(&run.directory)), exiting: Arc::default(), run }
    }
}

impl Driver for Overlay {
    fn start(&self, from: &State, purpose: Purpose) -> Result<Box<dyn Instance>> {
        let RunFiles { base, home, directory, options } = &self.run;
        let layout = self.layout.get_or_init(|| Layout::open(base, home, directory, options));
        let layout = layout.as_ref().map_err(Clone::clone)?;
        let plan = Plan {
            directory: directory.clone(),
            mounts: layout.mounts.clone(),
            from: from.clone(),
            is_setup: purpose == Purpose::Setup,
            options: options.clone(),
            max_processes: command_server::max_processes(&options.limits),
        };
        let (supervisor, far_end) = UnixStream::pair().doing("start the sandbox")?;
        let mut command = command_server::command(command_server::OVERLAY_ROLE);
        command.stderr(OwnedFd::from(far_end));
        let (layers, exiting) = (self.layers.clone(), self.exiting.clone());
        let mut running = Running { supervisor, server: Client::spawn(command)?, layers, exiting, is_stale: false };
        running.receive::<()>()?;
        confine::map_users(running.server.id())?;
        running.ask::<()>(&plan)?;
        let mut environment = layout.environment.clone();
        environment.extend(environment::for_commands(options, purpose));
        running.server.configure(base.repository(), environment, &options.limits)?;
        Ok(Box::new(running))
    }

    fn is_intact(&self, state: &str) -> bool {
        self.layers.is_intact(state)
    }

    fn notices(&self) -> Vec<String> {
        self.layout.get().and_then(|layout| layout.as_ref().ok()?.notice.clone()).into_iter().collect()
    }
}

struct Running {
    supervisor: UnixStream,
    server: Client,
    layers: Arc<Layers>,
    exiting: Arc<ExitingSupervisors>,
    /// Whether files may have changed since the supervisor last looked.
    is_stale: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        // This makes the supervisor kill everything.
        let _ = self.supervisor.shutdown(Shutdown::Both);
        self.exiting.add(self.server.dismiss());
    }
}

impl Running {
    fn ask<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<T> {
        // A supervisor that has gone may have said why first.
        let _ = messages::send(&self.supervisor, request);
        self.receive()
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        messages::receive(&self.supervisor)
            .unwrap_or_else(|_| Err(SandboxError::lost("the sandbox's processes were killed")))
    }

    fn needs_scan(&mut self) -> Result<bool> {
        let was_stale = self.is_stale;
        self.is_stale =
            was_stale && !Client::decode::<Vec<Background>>(&self.exchange(&ServerRequest::Background)?)?.is_empty();
        Ok(was_stale)
    }
}

impl Instance for Running {
    fn server(&mut self) -> &mut Client {
        &mut self.server
    }

    fn exchange(&mut self, request: &ServerRequest) -> Result<Vec<u8>> {
        self.is_stale |=
            !matches!(request, ServerRequest::Background | ServerRequest::Read { .. } | ServerRequest::Inspect { .. });
        // If the server has died, the supervisor knows why.
        self.server.exchange(request).map_err(|error| self.receive::<()>().err().unwrap_or(error))
    }

    fn annotate(&self, output: &mut Output) {
        for (symptoms, advice) in ADVICE {
            // The first wording is the system's own. The second is Node's, and also common in source code.
            if output.text.contains_str(symptoms[0]) || output.text.contains_str(format!("Error: {}:", symptoms[1])) {
                output.note(advice);
            }
        }
    }

    fn rerun(&mut self, earlier: &Background) -> Result<()> {
        Client::decode::<()>(&self.exchange(&ServerRequest::SkipProcessIds { until: earlier.shell })?)?;
        self.exchange(&backend::run_again(earlier))?;
        for (path, content) in self.ask::<Vec<Repair>>(&Request::Repairs { ended: earlier.ended })? {
            // The answer is not read: a file that the command has made read-only stays as the command left it.
            self.exchange(&match content {
                Some(bytes) => ServerRequest::Write { path, bytes },
                None => ServerRequest::Remove { path },
            })?;
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<State> {
        let request = Request::Checkpoint { scan: self.needs_scan()? };
        let (state, is_new): (State, bool) = self.ask(&request)?;
        if let Some(layer) = state.as_ref().filter(|_| is_new) {
            self.layers.sync_later(layer);
        }
        Ok(state)
    }

    fn touched(&mut self) -> Result<Vec<String>> {
        let request = Request::Touched { scan: self.needs_scan()? };
        self.ask(&request)
    }
}
