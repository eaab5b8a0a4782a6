//! The server's descendants: which command each belongs to, what they use, and killing them.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};

use super::protocol::Background;
use crate::clock;

/// A process that is stuck in the kernel must not hold up the attempt for ever.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
/// Threads aside. A swarm much larger than this would leave its watcher no time to run in.
pub(super) const MOST_PROCESSES: usize = 1024;
const RECOUNT_AFTER: Duration = Duration::from_millis(20);
/// Skipping an id costs a thread, about 20 microseconds.
const MOST_SKIPPED_IDS: u64 = 10_000;

/// One command, as the owner of processes.
pub(super) struct Job {
    pub number: u64,
    pub command: String,
    /// The shell's id, which is also that of its process group.
    pub shell: i32,
    /// See [`Background::ended`].
    pub ended: Cell<i128>,
    /// Whether a fork runs it again for the sake of its processes.
    pub is_repeatable: bool,
}

struct Process {
    id: i32,
    parent: i32,
    group: i32,
    threads: u64,
    started: u64,
    resident_pages: u64,
}

#[derive(Default)]
pub(super) struct Processes {
    /// As of the last census, each parent before its children.
    living: Vec<(Process, Rc<Job>)>,
    latest: Option<Rc<Job>>,
    /// How the latest job's shell ended.
    status: Option<WaitStatus>,
    /// Whether a census has killed everything for being more than [`MOST_PROCESSES`].
    pub has_swarmed: bool,
}

impl Processes {
    pub fn begin(&mut self, job: Job) {
        self.latest = Some(Rc::new(job));
        self.status = None;
    }

    /// Called when the latest job's shell has gone.
    pub fn end(&mut self) {
        self.census();
        let survivor = self.living.iter().find(|(_, job)| self.latest.as_ref().is_some_and(|it| Rc::ptr_eq(it, job)));
        if let Some((_, job)) = survivor {
            job.ended.set(clock::next_tick());
        }
    }

    pub fn shell_status(&self) -> Option<WaitStatus> {
        self.status
    }

    /// Collects the children that have ended. Returns whether any are left.
    pub fn reap(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((id, status))) if self.latest.as_ref().is_some_and(|job| job.shell == id.as_raw_pid()) => {
                    self.status.get_or_insert(status);
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// Finds every descendant and its job. An orphan that left its process group is put down to the latest job.
    pub fn census(&mut self) {
        let earlier = std::mem::take(&mut self.living);
        let (true, Some(latest)) = (self.reap(), &self.latest) else { return };
        let known: HashMap<_, _> = earlier.iter().map(|(process, job)| ((process.id, process.started), job)).collect();
        let groups: HashMap<_, _> = earlier.iter().map(|(process, job)| (process.group, job)).collect();
        let mut owners: HashMap<i32, &Rc<Job>> = HashMap::new();
        let found = descendants();
        self.has_swarmed |= found.is_none();
        for process in found.unwrap_or_default() {
            let job = known.get(&(process.id, process.started));
            let job = job.or(owners.get(&process.parent)).or(groups.get(&process.group)).copied().unwrap_or(latest);
            owners.insert(process.id, job);
            self.living.push((process, job.clone()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.living.is_empty()
    }

    /// The commands that have living processes, oldest first.
    pub fn commands(&self) -> Vec<Background> {
        let jobs: std::collections::BTreeMap<_, _> = self.living.iter().map(|(_, job)| (job.number, job)).collect();
        let describe =
            |job: &Job| Background { command: job.command.clone(), shell: job.shell, ended: job.ended.get() };
        jobs.values().filter(|job| job.is_repeatable).map(|job| describe(job)).collect()
    }

    pub fn threads(&self) -> u64 {
        self.living.iter().map(|(process, _)| process.threads).sum()
    }

    pub fn use_more_memory_than(&self, bytes: u64) -> bool {
        // SAFETY: `sysconf` only reads a constant.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let resident = |process: &Process| process.resident_pages * page;
        let processes = || self.living.iter().map(|(process, _)| process);
        // The quick figure counts shared pages once for each process, so the slow one has the last word.
        processes().map(resident).sum::<u64>() > bytes
            && processes().map(|process| proportional_bytes(process.id).unwrap_or(resident(process))).sum::<u64>()
                > bytes
    }

    pub fn kill_latest(&mut self) {
        let Some(number) = self.latest.as_ref().map(|job| job.number) else { return };
        self.kill_where(|job| job.number == number);
    }

    pub fn kill_all(&mut self) {
        kill_namespace();
        self.kill_where(|_| true);
    }

    fn kill_where(&mut self, is_doomed: impl Fn(&Job) -> bool) {
        let start = Instant::now();
        while start.elapsed() < KILL_TIMEOUT {
            self.census();
            let doomed = |(_, job): &&(Process, Rc<Job>)| is_doomed(job);
            // A swarm that is still dying is not listed.
            if self.living.iter().find(doomed).is_none() && !(self.reap() && self.has_swarmed) {
                return;
            }
            for (process, job) in self.living.iter().filter(doomed) {
                let Some(id) = Pid::from_raw(process.id) else { continue };
                if let Some(group) = Pid::from_raw(job.shell).filter(|_| process.group == job.shell) {
                    let _ = rustix::process::kill_process_group(group, Signal::KILL);
                }
                let _ = rustix::process::kill_process(id, Signal::KILL);
            }
            thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.kill_all();
    }
}

/// Uses up the ids below `until`, so that a command which is run again gives its processes the ids that they had.
/// The conversation and any pid file still name those.
pub(super) fn skip_ids(until: i32) -> io::Result<()> {
    let last = super::machine::number("/proc/sys/kernel/ns_last_pid".as_ref()).unwrap_or(u64::MAX);
    let unused = u64::from(until.unsigned_abs()).saturating_sub(last).saturating_sub(1);
    if unused <= MOST_SKIPPED_IDS {
        for _ in 0..unused {
            let _ = thread::Builder::new().spawn(|| {})?.join();
        }
    }
    Ok(())
}

fn has_own_namespace() -> bool {
    std::process::id() == 1
}

fn kill_namespace() {
    if has_own_namespace() {
        // SAFETY: no memory is involved. For the first process of a namespace, this means every other process in it,
        // all at once, which is the only way to outrun a fork bomb.
        unsafe { libc::kill(-1, libc::SIGKILL) };
    }
}

fn ids() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `None` if there were too many, and they have been killed.
///
/// Among thousands of busy processes this one runs for a few milliseconds every few seconds. That is enough to count
/// them, and not to read about each, so it counts again whenever it has been kept waiting.
fn descendants() -> Option<Vec<Process>> {
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    let mut counted: Option<Instant> = None;
    for id in ids() {
        if has_own_namespace() && counted.is_none_or(|counted| counted.elapsed() > RECOUNT_AFTER) {
            if ids().nth(MOST_PROCESSES).is_some() {
                kill_namespace();
                return None;
            }
            counted = Some(Instant::now());
        }
        if let Some(process) = read_process(id) {
            children.entry(process.parent).or_default().push(process);
        }
    }
    let mut found = children.remove(&(std::process::id() as i32)).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&process.id).unwrap_or_default());
        next += 1;
    }
    Some(found)
}

/// The layout is that of proc_pid_stat(5). The name in parentheses may hold anything, so count from its end.
fn read_process(id: i32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let (parent, group) = (field(4)? as i32, field(5)? as i32);
    Some(Process { id, parent, group, threads: field(20)?, started: field(22)?, resident_pages: field(24)? })
}

fn proportional_bytes(id: i32) -> Option<u64> {
    let summary = fs::read_to_string(format!("/proc/{id}/smaps_rollup")).ok()?;
    let line = summary.lines().find_map(|line| line.strip_prefix("Pss:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}
