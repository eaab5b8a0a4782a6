//! Runs one command at a time, and watches over whatever commands leave running.

use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Access, MemfdFlags};
use rustix::process::{Pid, PidfdFlags};

use super::port::Port;
use super::processes::{Job, MOST_PROCESSES, Processes};
use super::protocol::{Activity, Background, Settings};
use crate::error::{Context, Result};
use crate::output::HeadAndTail;
use crate::{Exit, Output, SandboxError, names};

/// The command arrives on stdin. As an argument it would be limited to 128 KB, and `pkill -f` would match its own shell.
const BOOTSTRAP: &str = r#"IFS= read -r -d '' __command; exec </dev/null; eval "$__command""#;
/// The same, for an image that has no `bash`.
const SH_BOOTSTRAP: &str = "exec 9<&0 </dev/null; . /proc/self/fd/9";

/// While this is a named pipe, the repository's history is being packed and git waits for it. See `ancestors`.
const ALTERNATES: &str = "/.offshoot/objects/0/info/alternates";

/// How often limits are checked while anything runs.
const TICK: Duration = Duration::from_millis(100);
/// How long to wait for more output after the shell has exited, if something else still holds the pipe.
const DRAIN: Duration = Duration::from_millis(25);

pub(super) struct Runner {
    settings: Settings,
    bash: PathBuf,
    processes: Processes,
    jobs_started: u64,
    /// Pipes that background processes still write to. They are read and discarded, so that no writer blocks or dies.
    abandoned: Vec<PipeReader>,
    buffer: Vec<u8>,
    next_check: Instant,
    /// Why processes were killed, for the next output.
    breach: Option<String>,
    launched: Option<Launched>,
}

/// A command that runs on while other requests are answered.
struct Launched {
    exited: OwnedFd,
    pipe: Option<PipeReader>,
    text: HeadAndTail,
}

impl Runner {
    pub fn new(settings: Settings) -> Result<Self> {
        let search_path = settings.environment.get("PATH").cloned().unwrap_or_default();
        let bash = std::env::split_paths(&search_path)
            .chain(["/bin".into(), "/usr/bin".into()])
            .map(|directory| directory.join("bash"))
            .chain(["/bin/sh".into()])
            .find(|path| path.is_absolute() && path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok())
            .ok_or_else(|| SandboxError::config("commands need `bash` or /bin/sh, and the sandbox has neither"))?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid())).doing("adopt orphaned processes")?;
        // Commands inherit this: if memory runs out between two checks, the kernel kills one of them and not the user's.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        Ok(Self {
            settings,
            bash,
            processes: Processes::default(),
            jobs_started: 0,
            abandoned: Vec::new(),
            buffer: vec![0; 1 << 16],
            next_check: Instant::now(),
            breach: None,
            launched: None,
        })
    }

    pub fn variable(&self, name: &str) -> Option<&std::ffi::OsString> {
        self.settings.environment.get(name)
    }

    /// Returns when stdin has a request or has closed.
    pub fn idle(&mut self) -> io::Result<()> {
        while !self.wait(&[io::stdin().as_fd()], self.is_busy().then_some(TICK))?[0] {}
        Ok(())
    }

    fn is_busy(&self) -> bool {
        !self.processes.is_empty() || self.launched.is_some()
    }

    pub fn background(&mut self) -> Vec<Background> {
        self.processes.census();
        self.processes.commands()
    }

    pub fn run(&mut self, command: String, timeout: Duration, max_output: usize) -> io::Result<Output> {
        self.processes.census();
        let (mut pipe, shell) = match self.spawn(command, true) {
            Ok((pipe, shell)) => (Some(pipe), shell),
            // Earlier commands can cause this, by locking the root directory or using up the processes.
            Err(error) => {
                let mut output = Output { text: Vec::new(), exit: Exit::Code(126) };
                output.note(&format!("bash could not start in {}: {error}", self.settings.root));
                return Ok(output);
            }
        };
        let mut text = HeadAndTail::new(max_output);
        let exit = self.follow(shell, &mut pipe, &mut text, timeout)?;
        let start = Instant::now();
        // The clock is read before the pipe, so the shell's last words are kept however long we are made to wait.
        while let Some(open) = &pipe {
            let left = DRAIN.saturating_sub(start.elapsed());
            if self.wait(&[open.as_fd()], Some(left))?[0] {
                read(&mut pipe, &mut self.buffer, &mut text);
            }
            if left.is_zero() {
                break;
            }
        }
        self.abandoned.extend(pipe);
        self.processes.end();
        if self.processes.has_swarmed {
            self.enforce_limits();
        }
        let mut output = Output { text: text.finish(), exit };
        self.breach.take().inspect(|breach| output.note(breach));
        Ok(output)
    }

    pub fn launch(&mut self, command: String, max_output: usize) -> io::Result<()> {
        self.processes.census();
        let (pipe, shell) = self.spawn(command, false)?;
        let exited = rustix::process::pidfd_open(shell, PidfdFlags::empty())?;
        self.launched = Some(Launched { exited, pipe: Some(pipe), text: HeadAndTail::new(max_output) });
        Ok(())
    }

    /// Waits until the launched command uses the port or ends.
    pub fn watch(&mut self, port: &mut Port, timeout: Duration) -> io::Result<Activity> {
        let (start, stdin) = (Instant::now(), io::stdin());
        let exited = self.launched.as_ref().ok_or(io::ErrorKind::NotFound)?.exited.try_clone()?;
        let exit = loop {
            self.processes.reap();
            if let Some(exit) = self.shell_exit() {
                break exit;
            }
            let Some(left) = timeout.checked_sub(start.elapsed()).filter(|left| !left.is_zero()) else {
                break Exit::TimedOut;
            };
            if let Some(activity) = port.receive() {
                return Ok(activity);
            }
            let watched: Vec<_> = [stdin.as_fd(), exited.as_fd()].into_iter().chain(port.descriptors()).collect();
            if self.wait(&watched, Some(left.min(TICK)))?[0] {
                return Err(io::Error::other("the main process has gone"));
            }
        };
        self.processes.kill_latest();
        // This reads its last words, since one read takes all that a pipe holds.
        self.wait(&[], Some(Duration::ZERO))?;
        let mut output = Output { text: self.launched.take().map(|it| it.text.finish()).unwrap_or_default(), exit };
        self.breach.take().inspect(|breach| output.note(breach));
        Ok(Activity::Ended(output))
    }

    fn shell_exit(&self) -> Option<Exit> {
        let status = self.processes.shell_status()?;
        Some(Exit::Code(status.exit_status().or(status.terminating_signal().map(|n| 128 + n)).unwrap_or(1)))
    }

    fn spawn(&mut self, command: String, is_repeatable: bool) -> io::Result<(PipeReader, Pid)> {
        let mut script = File::from(rustix::fs::memfd_create("command", MemfdFlags::CLOEXEC)?);
        script.write_all(command.as_bytes())?;
        script.rewind()?;
        let (reader, writer) = io::pipe()?;
        let (name, bootstrap) = if self.bash.ends_with("bash") { ("bash", BOOTSTRAP) } else { ("sh", SH_BOOTSTRAP) };
        let shell = Command::new(&self.bash)
            .arg0(name)
            .args(["-c", bootstrap])
            .current_dir(names::to_path(&self.settings.root))
            .env_clear()
            .envs(&self.settings.environment)
            .process_group(0)
            .stdin(script)
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let shell = Pid::from_child(&shell);
        self.jobs_started += 1;
        let number = self.jobs_started;
        self.processes.begin(Job { number, command, shell: shell.as_raw_pid(), ended: 0.into(), is_repeatable });
        self.next_check = Instant::now() + TICK;
        Ok((reader, shell))
    }

    /// Collects output until the shell exits or its time is up.
    fn follow(
        &mut self,
        shell: Pid,
        pipe: &mut Option<PipeReader>,
        text: &mut HeadAndTail,
        timeout: Duration,
    ) -> io::Result<Exit> {
        let (mut start, stdin) = (Instant::now(), io::stdin());
        let exited = rustix::process::pidfd_open(shell, PidfdFlags::empty())?;
        let mut may_be_waiting = true;
        loop {
            if let Some(exit) = self.shell_exit() {
                return Ok(exit);
            }
            // That wait is not the command's time.
            if may_be_waiting {
                start = Instant::now();
                may_be_waiting = std::fs::metadata(ALTERNATES).is_ok_and(|it| it.file_type().is_fifo());
            }
            let Some(left) = timeout.checked_sub(start.elapsed()) else {
                self.processes.kill_latest();
                return Ok(Exit::TimedOut);
            };
            let watched: Vec<_> =
                [stdin.as_fd(), exited.as_fd()].into_iter().chain(pipe.as_ref().map(AsFd::as_fd)).collect();
            let ready = self.wait(&watched, Some(left.min(TICK)))?;
            if ready[0] {
                return Err(io::Error::other("the main process has gone"));
            }
            if ready.get(2) == Some(&true) {
                read(pipe, &mut self.buffer, text);
            }
            if ready[1] {
                self.processes.reap();
            }
        }
    }

    /// Says which of `watched` can be read. Meanwhile it empties the other pipes and enforces the limits.
    fn wait(&mut self, watched: &[BorrowedFd<'_>], timeout: Option<Duration>) -> io::Result<Vec<bool>> {
        let pipes = self.abandoned.iter().chain(self.launched.iter().flat_map(|it| &it.pipe));
        let descriptors = watched.iter().copied().chain(pipes.map(AsFd::as_fd));
        let mut polled: Vec<_> = descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, timeout.as_ref()))?;
        let mut ready: Vec<bool> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
        let mut has_output = ready.split_off(watched.len()).into_iter();
        self.abandoned
            .retain_mut(|pipe| has_output.next() != Some(true) || pipe.read(&mut self.buffer).is_ok_and(|n| n > 0));
        if let Some(Launched { pipe, text, .. }) = self.launched.as_mut().filter(|_| has_output.next() == Some(true)) {
            read(pipe, &mut self.buffer, text);
        }
        if Instant::now() >= self.next_check {
            self.enforce_limits();
            self.next_check = Instant::now() + TICK;
        }
        Ok(ready)
    }

    fn enforce_limits(&mut self) {
        self.processes.census();
        let Settings { max_processes, max_memory_bytes, .. } = self.settings;
        let excess = if self.processes.has_swarmed {
            format!("{MOST_PROCESSES} processes")
        } else if self.processes.threads() > max_processes {
            format!("{max_processes} processes and threads")
        } else if self.processes.use_more_memory_than(max_memory_bytes) {
            format!("{} MB of memory", max_memory_bytes >> 20)
        } else {
            return;
        };
        self.processes.kill_all();
        self.processes.has_swarmed = false;
        self.breach = Some(format!("every process was killed for going past the limit of {excess}"));
    }
}

fn read(pipe: &mut Option<PipeReader>, buffer: &mut [u8], text: &mut HeadAndTail) {
    match pipe.as_mut().map(|pipe| pipe.read(buffer)) {
        Some(Ok(length @ 1..)) => text.push(&buffer[..length]),
        _ => *pipe = None,
    }
}
