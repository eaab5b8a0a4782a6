//! The process that stands outside one sandbox. It talks to the main process on its stderr, which is a socket.
//!
//! It has every capability in the sandbox's user namespace, so no file mode can hide anything from a checkpoint.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

use super::disk::Disk;
use super::layout::{Mount, REPOSITORY};
use super::rerun::{Repair, Stack};
use super::snapshot::{self, Node, Scanner};
use super::{confine, layers, mounts};
use crate::backend::State;
use crate::error::{Context, Result};
use crate::{Options, SandboxError, files, names};
use crate::{command_server, messages};

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub directory: PathBuf,
    pub mounts: Vec<Mount>,
    pub from: State,
    pub is_setup: bool,
    pub options: Options,
    pub max_processes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Answered with the state, and whether it is a new layer.
    Checkpoint {
        scan: bool,
    },
    Touched {
        scan: bool,
    },
    Repairs {
        ended: i128,
    },
}

pub(super) fn live_directory(sandbox_directory: &Path) -> PathBuf {
    sandbox_directory.join("live")
}

pub(crate) fn subprocess_main() -> io::Result<()> {
    let channel = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    messages::send(&channel, &confine::enter_user_namespace())?;
    let plan: Plan = messages::receive(&channel)?;
    let live = live_directory(&plan.directory).join(files::unique_name());
    let outcome = Supervisor::start(plan, &live, channel.try_clone()?).and_then(Supervisor::serve);
    // The processes are dead by now, and nothing can add to what is being removed.
    let removed = files::remove_tree(&live);
    outcome.or_else(|error| messages::send(&channel, &Err::<(), _>(error))).and(removed)
}

/// The sandbox's first process. Killing it kills all the others.
struct FirstProcess(Pid);

impl Drop for FirstProcess {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(self.0, Signal::KILL);
        let _ = rustix::process::waitpid(Some(self.0), WaitOptions::empty());
    }
}

struct Supervisor {
    channel: File,
    first: FirstProcess,
    layers: PathBuf,
    upper: PathBuf,
    scanner: Scanner,
    /// The upper directories as last scanned, saved, reported to be touched, and repaired.
    current: Rc<Node>,
    saved: Rc<Node>,
    reported: Rc<Node>,
    repaired: Rc<Node>,
    state: State,
    /// By mount.
    stacks: Vec<Stack>,
    /// The repository's lower layers, until what they touched has been reported.
    unreported: Vec<PathBuf>,
    disk: Disk,
    bytes_in_layers: u64,
}

impl Supervisor {
    fn start(plan: Plan, live: &Path, channel: File) -> Result<Self> {
        let layers = files::private_directory(&layers::directory(&plan.directory))?;
        let stacks = mounts::prepare(&plan, &layers, live)?;
        let upper = mounts::upper(live);
        let mut scanner = Scanner::default();
        let empty = Rc::new(scanner.scan(&upper, None)?);
        let Some(first) = confine::fork_into_process_namespace()? else {
            std::process::exit(i32::from(run_first_process(&plan, &stacks, live).is_err()));
        };
        let first = FirstProcess(first);
        // Only the first process may hold these, so that the main process notices when it dies.
        let null = File::open("/dev/null").doing("open /dev/null")?;
        rustix::stdio::dup2_stdin(&null)
            .and(rustix::stdio::dup2_stdout(&null))
            .doing("hand over the sandbox's pipes")?;
        let stack = |(number, names): (usize, &Vec<String>)| Stack {
            target: plan.mounts[number].target.clone(),
            upper: upper.join(number.to_string()),
            layers: names.iter().map(|name| layers.join(name)).collect(),
        };
        let stacks: Vec<Stack> = stacks.iter().enumerate().map(stack).collect();
        Ok(Self {
            channel,
            first,
            scanner,
            current: empty.clone(),
            saved: empty.clone(),
            reported: empty.clone(),
            repaired: empty,
            state: plan.from,
            unreported: stacks[REPOSITORY].layers.clone(),
            stacks,
            disk: Disk::new(&upper, plan.options.limits.disk_bytes)?,
            bytes_in_layers: 0,
            layers,
            upper,
        })
    }

    /// Returns when the main process or the sandbox has gone. An error ends the sandbox.
    fn serve(mut self) -> Result<()> {
        let exited = rustix::process::pidfd_open(self.first.0, PidfdFlags::empty()).doing("watch the sandbox")?;
        self.reply(())?;
        loop {
            let mut polled = [PollFd::new(&self.channel, PollFlags::IN), PollFd::new(&exited, PollFlags::IN)];
            let time_to_next_check = Timespec::try_from(self.disk.time_to_next_check()).ok();
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, time_to_next_check.as_ref()))
                .doing("watch the sandbox")?;
            match polled.map(|fd| !fd.revents().is_empty()) {
                [_, true] => return Ok(()),
                [true, _] => match messages::receive(&self.channel) {
                    Ok(request) => self.answer(request)?,
                    Err(_) => return Ok(()),
                },
                _ => self.watch_disk()?,
            }
        }
    }

    fn answer(&mut self, request: Request) -> Result<()> {
        if !matches!(request, Request::Checkpoint { scan: false } | Request::Touched { scan: false }) {
            self.scan(0)?;
        }
        match request {
            Request::Checkpoint { .. } => self.checkpoint().and_then(|saved| self.reply(saved)),
            Request::Touched { .. } => self.touched().and_then(|paths| self.reply(paths)),
            Request::Repairs { ended } => {
                let repairs = self.repairs(ended);
                self.reply(repairs)
            }
        }
    }

    fn reply(&self, answer: impl Serialize) -> Result<()> {
        messages::send(&self.channel, &Ok::<_, SandboxError>(answer)).doing("answer the main process")
    }

    fn checkpoint(&mut self) -> Result<(State, bool)> {
        let Some(delta) = snapshot::difference(Some(&self.saved), &self.current) else {
            return Ok((self.state.clone(), false));
        };
        let bytes = delta.bytes();
        self.disk.allow(self.scanner.bytes + self.bytes_in_layers, bytes)?;
        self.state = Some(layers::save(&self.layers, &self.upper, &delta, self.state.take())?);
        self.bytes_in_layers += bytes;
        self.saved = self.current.clone();
        Ok((self.state.clone(), true))
    }

    fn touched(&mut self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for layer in std::mem::take(&mut self.unreported) {
            let tree = Scanner::default().scan(&layer, None)?;
            snapshot::difference(None, &tree).inspect(|delta| delta.list("", &mut paths));
        }
        paths.extend(changed_in(REPOSITORY, &self.reported, &self.current));
        self.reported = self.current.clone();
        Ok(paths)
    }

    /// What undoes the harm done by the command that has just been run again.
    fn repairs(&mut self, ended: i128) -> Vec<Repair> {
        let open = self.open_files().filter_map(|descriptor| descriptor.read_link().ok()).collect();
        let mut repairs = Vec::new();
        for (number, stack) in self.stacks.iter().enumerate() {
            let changed = changed_in(number, &self.repaired, &self.current);
            repairs.extend(changed.iter().filter_map(|path| stack.repair(&names::to_path(path), ended, &open)));
        }
        self.repaired = self.current.clone();
        repairs
    }

    fn watch_disk(&mut self) -> Result<()> {
        if self.disk.needs_measuring() { self.scan(self.deleted_but_open_bytes()) } else { Ok(()) }
    }

    fn scan(&mut self, unseen_bytes: u64) -> Result<()> {
        self.current = Rc::new(self.scanner.scan(&self.upper, Some(&self.current))?);
        self.disk.allow(self.scanner.bytes + self.bytes_in_layers + unseen_bytes, 0)
    }

    /// Test runners capture output in such files, so an endless `print` fills one.
    fn deleted_but_open_bytes(&self) -> u64 {
        let open = self.open_files().filter_map(|descriptor| descriptor.metadata().ok());
        let deleted = open.filter(|file| file.is_file() && file.nlink() == 0);
        deleted.map(|file| (file.ino(), file.blocks() * 512)).collect::<HashMap<_, _>>().values().sum()
    }

    /// The entry in /proc of each descriptor of each process in the sandbox.
    fn open_files(&self) -> impl Iterator<Item = PathBuf> {
        let processes = files::list(format!("/proc/{}/root/proc", self.first.0.as_raw_pid()).as_ref());
        processes.flat_map(|process| files::list(&process.join("fd")))
    }
}

/// The paths in one mount that differ between two scans.
fn changed_in(mount: usize, old: &Node, new: &Node) -> Vec<String> {
    let (name, mut paths) = (mount.to_string(), Vec::new());
    if let Some(delta) = new.child(&name).and_then(|new| snapshot::difference(old.child(&name), new)) {
        delta.list("", &mut paths);
    }
    paths
}

fn run_first_process(plan: &Plan, stacks: &[Vec<String>], live: &Path) -> io::Result<()> {
    match confine::enter(plan, || mounts::build_root(plan, stacks, live)) {
        Ok(()) => command_server::serve(None),
        Err(error) => {
            messages::send(messages::pipes()?.1, &Err::<(), _>(error))?;
            // Wait to be dismissed, or the supervisor might report our death before the main process reads its cause.
            io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
        }
    }
}
